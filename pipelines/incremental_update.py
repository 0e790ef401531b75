"""python pipelines/incremental_update.py configs/incremental_update.toml"""

from job import Steps, run

import streamnb


def incremental_update(config: str) -> Steps:
    """Learn what is new unless it hurts accuracy on the holdout, then drop old versions."""
    # A failed check raises, so the job ends with status 3 and every version is still there.
    yield "update", streamnb.update(config=config)
    yield "prune", streamnb.prune(config=config)


if __name__ == "__main__":
    run(incremental_update)
