"""python pipelines/scheduled_reclassify.py configs/scheduled_reclassify.toml"""

from job import Steps, run

import streamnb


def scheduled_reclassify(config: str) -> Steps:
    """Label what is due under the newest version, and list the documents whose label changed."""
    # To act on the changes, read the result's `changes_file` here, once for each `version`.
    yield "reclassify", streamnb.reclassify(config=config)


if __name__ == "__main__":
    run(scheduled_reclassify)
