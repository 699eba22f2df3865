#!/usr/bin/env bash
# Measure the committed leaderboards. Needs $CHINESE_ELECTRA_DATA and an activated .venv.
# Cells that are already in benchmarks/results/ are not run again: give another folder to start afresh.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
results=${1:-benchmarks/results}
bert=bert-base-chinese=google-bert/bert-base-chinese
mini=chinese-electra-mini=checkpoints/chinese-electra-mini
shipped=chinese-electra-tiny=checkpoints/chinese-electra-tiny
tiny=(tiny-electra=runs/tiny/electra tiny-bert=runs/tiny/bert)
rivals=(bert-3-layers=runs/bert-3-layers multilingual-minilm=sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2)
export OMP_NUM_THREADS=1

python -m benchmarks.experiments.tiny_models runs/tiny
chinese-electra bench --suite cpu --model "$mini" "$shipped" "${tiny[@]}" baselines --out "$results/cpu"
python -m benchmarks.experiments.first_layers google-bert/bert-base-chinese --layers 3 --out runs/bert-3-layers
chinese-electra bench --suite cpu --model "$bert" "${rivals[@]}" --out "$results/cpu"
chinese-electra bench --suite cpu-full --model "$shipped" baselines --seeds 1 --out "$results/cpu-full"
chinese-electra bench --suite reproduction --model "$bert" --seeds 1 --no-costs --out "$results/reproduction"
