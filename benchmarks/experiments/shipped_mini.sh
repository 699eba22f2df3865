#!/usr/bin/env bash
# Train and score checkpoints/chinese-electra-mini, and its twin. Needs $CHINESE_ELECTRA_TEXT, $CHINESE_ELECTRA_DATA and an
# activated .venv. MORE_TASKS is the folder of the other task data, which is also removed from the text. The same command
# again resumes.
#
#     bash benchmarks/experiments/shipped_mini.sh MORE_TASKS [WORK [OUT]]
#
# OUT gets checkpoints/ and benchmarks/results/. It is WORK by default, and was the checkout for the committed files.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../.."
: "${CHINESE_ELECTRA_DATA:?Set it to the folder of task data.}"
more_tasks=${1:?Give the folder of the other task data.}
work=${2:-runs/shipped-mini}
out=${3:-$work}
results=$out/benchmarks/results
export OMP_NUM_THREADS=1

# The teacher reads only two million tokens, so the sources with the most varied words get more of them. These weights
# are a judgement made before the run.
chinese-electra prepare benchmarks/development_corpus.yaml --out "$work/corpus" --vocab google-bert/bert-base-chinese \
    --set "benchmarks=$more_tasks" --set sources.web_articles_sogou.weight=90 --set sources.wikipedia_zh.weight=28 \
    --set sources.reviews_shopping.weight=12 --set sources.reviews_books.weight=5 --set sources.dialogue_kdconv.weight=5
chinese-electra pretrain --preset mini --objective distil --teacher google-bert/bert-base-chinese --corpus "$work/corpus" \
    --out "$work/run" --set "teacher_cache=$work/teacher_states"

# The scores are measured on the fp16 files themselves, and only then written on their card.
model=$out/checkpoints/chinese-electra-mini
chinese-electra export "$work/run" --out "$model" --fp16
chinese-electra bench --suite cpu --model "chinese-electra-mini=$model" --out "$results/cpu"
chinese-electra export "$work/run" --out "$model" --fp16 --scores "$results/cpu"
cp "$work/run/curves.png" "$results/shipped_mini.png"

# Its twin ends with masked language modelling in place of detection. It has no generator, so equal FLOPs buy more steps.
chinese-electra pretrain --preset mini --objective distil-mlm --teacher google-bert/bert-base-chinese --corpus "$work/corpus" \
    --steps 1570 --out "$work/twin" --set "teacher_cache=$work/teacher_states"
chinese-electra export "$work/twin" --out "$work/mini-mlm" --fp16
chinese-electra bench --suite cpu --model "mini-mlm=$work/mini-mlm" --out "$results/cpu"
