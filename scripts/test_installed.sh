#!/usr/bin/env bash
# Install the last commit as a user would, into a new environment outside the checkout, and run every command there.
# It takes about five minutes. The scores that it prints mean nothing.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
CHINESE_ELECTRA_VENV=$work/venv
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
cd "$work"
unset PYTHONPATH CHINESE_ELECTRA_DATA PYTHONDONTWRITEBYTECODE

"$(find_python)" -m venv "$VENV"
export PATH=$VENV_BIN:$PATH
install_torch  # the rest is not pinned: a wheel's users get the newest releases
installed_files() {
    find "$VENV"/lib/*/site-packages/chinese_electra -type f ! -name '*.pyc' -exec cksum {} + | sort
}

# The commands run once, since both ways in must give the very same files.
pip_install "git+file://$ROOT"
installed_files >from_git.txt
python -m pip uninstall --quiet --yes chinese-electra
git clone --quiet "$ROOT" clone
python -m pip wheel --quiet --disable-pip-version-check --no-deps ./clone
rm -rf clone
pip_install ./chinese_electra-*.whl
installed_files | diff from_git.txt -

run() {
    echo "== chinese-electra $*" >&2
    LC_ALL=C PYTHONCOERCECLOCALE=0 PYTHONUTF8=0 HF_HUB_OFFLINE=1 chinese-electra "$@"
}
python - <<'PYTHON'
from pathlib import Path

rows = [f"第{number}家酒店{words},{label}" for number in range(40) for words, label in (("很干净", "好评"), ("太吵了", "差评"))]
Path("comments.csv").write_text("\n".join(["text,label", *rows]), encoding="utf-8")
Path("new.txt").write_text("这家酒店很干净\n今天的天汽很好。\n", encoding="utf-8")
PYTHON
model=checkpoints/chinese-electra-tiny

run --version
run doctor
run tasks
run quickstart --steps 20 --seeds 1 --out quickstart
run prepare quickstart --vocab "$model" --out corpus
run inspect corpus
run pretrain --preset tiny --init-from "$model" --corpus corpus --steps 4 --out continued
run export continued --out exported --push me/continued --dry-run
run detect "$model" --file new.txt
run check-data comments.csv
run finetune --model "$model" --train comments.csv --epochs 1 --out tuned
run predict tuned comments.csv >predictions.jsonl
run score --gold comments.csv --predictions predictions.jsonl
run leaderboard quickstart/bench --published --out tables
run bench --suite quickstart --model majority --out scores
run study rtd-beats-mlm --scale small --dry-run
run pipeline corpus --preset tiny --steps 4 --until export --out job

if run export tuned --out served --int8 2>refusal.txt || ! grep -F '[onnx]' refusal.txt; then
    fail "The missing extra did not name itself."
fi
pip_install "chinese-electra[onnx]"  # as that message advises
run export tuned --out served --int8
run predict served new.txt --runtime onnx-int8
echo "Every command works from a wheel, and a git URL installs the same files."
