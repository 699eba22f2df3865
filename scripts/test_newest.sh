#!/usr/bin/env bash
# Run the tests against the newest release of every dependency, in a new build/newest. Arguments go to pytest.
# The newest torch is often a CUDA build of several gigabytes: CHINESE_ELECTRA_TORCH chooses another, as in setup.sh.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
CHINESE_ELECTRA_VENV=$PWD/build/newest
CHINESE_ELECTRA_TORCH=${CHINESE_ELECTRA_TORCH:-torch}
source scripts/setup.sh
pinned=$PINS
PINS=/dev/null
rm -rf "$VENV"
set_up "$TEST_EXTRAS"

unset PYTHONDONTWRITEBYTECODE  # the tests start many processes, and each would compile its imports again
OMP_NUM_THREADS=1 "$VENV_BIN/pytest" -q --numprocesses 2 --dist loadfile --no-loadscope-reorder "$@"

{
    grep '^#' "$pinned"
    "$VENV_BIN/pip" freeze --all --exclude-editable | grep -Ev '^(torch|triton|setuptools|(nvidia|cuda)-.*)=='
} >"$VENV/constraints.txt"
echo "The tests pass. To pin these versions: cp $VENV/constraints.txt $pinned"
