#!/bin/bash
#SBATCH --job-name=digits
#SBATCH --ntasks=4
#SBATCH --time=30
#
# Trains on a cluster under Slurm. The program and the folder must be at the same paths on every node.
#   sbatch deploy/train.sbatch target/release/examples/parameter_server logs/digits --sync
# PS_TASKS of the tasks are parameter servers, 2 by default, and the others are workers.
set -euo pipefail
usage="usage: sbatch train.sbatch PROGRAM LOGDIR [FLAG...]"
program="$(realpath "${1:?$usage}")"
mkdir -p "${2:?$usage}"
logdir="$(realpath "$2")"
servers="${PS_TASKS:-2}"

# Other users can reach the nodes' ports, so the tasks share a secret. Only its owner can read a file of mktemp.
token="$(mktemp "$logdir/token.XXXXXX")"
trap 'rm -f "$token"' EXIT
head -c 24 /dev/urandom | base64 >"$token"

# Jobs that share a node need ports of their own. These stay below the range of outgoing connections.
first_port=$((10000 + SLURM_JOB_ID % 100 * 200))

# Slurm restarts no single task, so one that fails ends the job. The next job goes on from the last checkpoint.
srun --label --distribution=block --kill-on-bad-exit "$program" \
    --slurm "$servers" $((SLURM_NTASKS - servers)) --first-port "$first_port" \
    --logdir "$logdir" --token-file "$token" "${@:3}"
