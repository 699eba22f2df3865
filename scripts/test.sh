#!/usr/bin/env bash
# Set up, then run ruff, mypy, the import-direction check and the tests. Arguments go to pytest.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
set_up dev,ray,ltp,onnx,probes
cd "$ROOT"
"$VENV_BIN/ruff" check .
"$VENV_BIN/ruff" format --check .
"$VENV_BIN/lint-imports"
"$VENV_BIN/mypy"
# The tests' models are too small to gain from threads, so the cores go to two test processes instead.
OMP_NUM_THREADS=1 "$VENV_BIN/pytest" -q --numprocesses 2 --dist loadfile "$@"
