#!/bin/sh
# sbatch pipelines/slurm/dask.sbatch
# This job is the driver and the Dask scheduler. It submits the workers as jobs of their own.
#SBATCH --job-name=streamnb
#SBATCH --cpus-per-task=2
#SBATCH --mem=4G
#SBATCH --time=04:00:00
set -eu

exec python pipelines/cluster_batch_on_slurm.py configs/cluster_batch.toml
