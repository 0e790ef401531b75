"""sbatch pipelines/slurm/dask.sbatch, which needs dask-jobqueue."""

import tomllib
from pathlib import Path

from cluster_batch import cluster_batch
from dask_jobqueue import SLURMCluster
from distributed import Client
from job import Steps, run


def cluster_batch_on_slurm(config: str) -> Steps:
    """Run the batch job on the Slurm jobs that slurm_workers.toml, beside CONFIG, describes."""
    workers = tomllib.loads(Path(config).with_name("slurm_workers.toml").read_text())
    n_jobs = workers.pop("jobs")
    with SLURMCluster(**workers) as cluster, Client(cluster) as client:
        cluster.scale(jobs=n_jobs)
        yield from cluster_batch(config, client)


if __name__ == "__main__":
    run(cluster_batch_on_slurm)
