#!/bin/sh
# sh pipelines/slurm/submit_array.sh N [SBATCH_OPTION...]
# Trains N shards as a job array, and merges them once all have succeeded.
set -eu

n_shards=${1:?give the number of shards}
shift
array=$(sbatch --parsable --array="1-$n_shards" "$@" pipelines/slurm/shard.sbatch "$n_shards")
# On a federated cluster the id is followed by a semicolon and the cluster's name.
sbatch --dependency="afterok:${array%%;*}" --kill-on-invalid-dep=yes "$@" \
    pipelines/slurm/merge.sbatch "$n_shards"
