#!/usr/bin/env bash
# Train the pair in checkpoints/, and score it. Needs $CHINESE_ELECTRA_TEXT, $CHINESE_ELECTRA_DATA, an activated .venv and
# two cores. The same command again resumes.
#
#     bash benchmarks/experiments/shipped_model.sh [WORK [OUT]]
#
# OUT gets checkpoints/ and benchmarks/results/. It is WORK by default, and was the checkout for the committed files.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
# Scoring comes last, so a missing folder would otherwise show only after the training.
: "${CHINESE_ELECTRA_DATA:?Set it to the folder of task data.}"
work=${1:-runs/shipped}
out=${2:-$work}
results=$out/benchmarks/results
export OMP_NUM_THREADS=1

chinese-electra prepare benchmarks/development_corpus.yaml --out "$work/corpus"
# Twice tiny's batch halves Muon's share of the work. The run is far longer than any that the recipe was chosen on, so
# the weights are decayed five times as hard, to keep them from growing past what fine-tuning's updates can move.
# Positions past 128 go stale on short sequences, so long ones begin while the learning rate is still high enough to mend them.
# The peak logit comes to 6 at this length.
torchrun --standalone --nproc-per-node 2 -m chinese_electra pretrain --preset tiny --corpus "$work/corpus" --out "$work/run" \
    --steps 18000 --batch-size 8 --seq-len 512 --set ramp.short_rows_share=0.75 --set optimizer.weight_decay=0.05 \
    --set optimizer.warmup_steps=462 --set optimizer.hold_share=0.7 --set optimizer.hold_end_rate=0.55 \
    --recipe lean --set start.peak_logit=3.5 --set keep_checkpoints=10

# The scores are measured on the fp16 files themselves, and only then written on their card.
model=$out/checkpoints/chinese-electra-tiny
chinese-electra export "$work/run" --out "$model" --fp16
chinese-electra bench --suite cpu --model "chinese-electra-tiny=$model" --out "$results/cpu"
chinese-electra export "$work/run" --out "$model" --fp16 --scores "$results/cpu"

cp "$work/run/curves.png" "$results/shipped_model.png"
python - "$work/run/metrics.jsonl" "$results/shipped_model.csv" <<'PYTHON'
import sys
import pandas as pd

pd.read_json(sys.argv[1], lines=True).dropna(subset="heldout_auc").to_csv(sys.argv[2], index=False, float_format="%.6g")
PYTHON
