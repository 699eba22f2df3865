#!/usr/bin/env bash
# Train the pair in checkpoints/, and score it. Needs $CHINESE_ELECTRA_TEXT, $CHINESE_ELECTRA_DATA, an activated .venv and
# two cores. The same command again resumes.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
work=${1:-runs/shipped}
export OMP_NUM_THREADS=1

chinese-electra prepare benchmarks/development_corpus.yaml --out "$work/corpus"
# Twice tiny's batch halves Muon's share of the work. The run is five times as long as any that the recipe was chosen on,
# so the weights are decayed five times as hard, to keep them from growing past what fine-tuning's rates can move.
torchrun --standalone --nproc-per-node 2 -m chinese_electra pretrain --preset tiny --corpus "$work/corpus" --out "$work/run" \
    --steps 24000 --batch-size 8 --seq-len 512 --set ramp.short_rows_share=0.8 --set optimizer.weight_decay=0.05 \
    --set keep_checkpoints=10
