#!/bin/sh
# sbatch pipelines/slurm/merge.sbatch N
# Sums the N shards and tunes the result. It refuses if a shard is missing.
#SBATCH --job-name=streamnb-merge
#SBATCH --cpus-per-task=2
#SBATCH --mem=8G
#SBATCH --time=01:00:00
set -eu

n_shards=${1:?give the number of shards}
exec streamnb merge "shards/of-$n_shards"/* --config configs/job_array.toml \
    --workers "$SLURM_CPUS_PER_TASK"
