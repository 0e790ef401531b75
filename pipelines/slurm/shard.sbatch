#!/bin/sh
# sbatch --array=1-N pipelines/slurm/shard.sbatch N     (or --array=0-M, where M is N-1)
# N is an argument, not the array's size, so that one failed task can be submitted again alone.
#SBATCH --job-name=streamnb-shard
#SBATCH --cpus-per-task=8
#SBATCH --mem=8G
#SBATCH --time=04:00:00
set -eu

n_shards=${1:?give the number of shards}
exec streamnb train --config configs/job_array.toml \
    --shard "$SLURM_ARRAY_TASK_ID/$n_shards" \
    --model "shards/of-$n_shards/$((SLURM_ARRAY_TASK_ID % n_shards))" \
    --workers "$SLURM_CPUS_PER_TASK"
