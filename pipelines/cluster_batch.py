"""python pipelines/cluster_batch.py configs/cluster_batch.toml"""

from typing import Any

from job import Steps, run

import streamnb


def cluster_batch(config: str, scheduler: Any = None) -> Steps:
    """Train, evaluate and classify on a Dask cluster. After a kill, run it again to resume."""
    trained = streamnb.train(config=config, scheduler=scheduler)
    yield "train", trained
    # Pinned, so that both steps use this version even if another job publishes meanwhile.
    yield "evaluate", streamnb.evaluate(config=config, scheduler=scheduler, at=trained.version)
    yield "classify", streamnb.classify(config=config, scheduler=scheduler, at=trained.version)


if __name__ == "__main__":
    run(cluster_batch)
