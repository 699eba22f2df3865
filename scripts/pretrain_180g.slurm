#!/usr/bin/env bash
# Pretrain under Slurm. From the checkout, on a file system that every node shares:
#
#   bash scripts/pretrain_180g.sh --until prepare --out /shared/180g     # needs no GPU
#   sbatch --partition=gpu scripts/pretrain_180g.slurm /shared/180g/corpus --out /shared/180g
#
# Given the prepared corpus, the nodes need no network.
# sbatch's own flags override the lines below. Submit it again to resume, on any number of nodes.
# One node suits base's batch. With --nodes, raise --batch-size to keep 16,000 tokens or more on each GPU.
#SBATCH --job-name=chinese-electra
#SBATCH --nodes=1
#SBATCH --gpus-per-node=8
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=32
#SBATCH --time=48:00:00
#SBATCH --requeue
# Five minutes before the limit, the training processes are told to save and exit.
#SBATCH --signal=TERM@300
set -euo pipefail

cd "$SLURM_SUBMIT_DIR"
source scripts/setup.sh
nodes="$(scontrol show hostnames "$SLURM_JOB_NODELIST")"
launcher=(
    srun --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" "$VENV_BIN/python" -m chinese_electra.workflows.torchrun
    --nnodes="$SLURM_JOB_NUM_NODES" --nproc-per-node="$SLURM_GPUS_ON_NODE"
    --rdzv-backend=c10d --rdzv-id="$SLURM_JOB_ID" --rdzv-endpoint="${nodes%%$'\n'*}:${MASTER_PORT:-29500}"
)
exec bash scripts/pretrain_180g.sh "$@" \
    --processes "$((SLURM_JOB_NUM_NODES * SLURM_GPUS_ON_NODE))" --launcher "$(printf '%q ' "${launcher[@]}")"
