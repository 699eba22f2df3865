#!/usr/bin/env bash
# Set up, then run ruff, mypy, the import-direction check and the tests.
# --quick leaves out the tests marked slow. Other arguments go to pytest.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
set_up "$TEST_EXTRAS"
cd "$ROOT"

quick=false
arguments=()
paths=()
for argument in "$@"; do
    if [ "$argument" = --quick ]; then
        quick=true
        arguments+=(-m "not slow")
    else
        arguments+=("$argument")
        [[ "$argument" != *tests* || ! -e "${argument%%::*}" ]] || paths+=("${argument%%::*}")
    fi
done

# A second environment, in which exports are loaded by Transformers 4. It borrows torch and the rest from the first.
older="$VENV/transformers-4"
set_up_older() {
    ! "$quick" && [ ! -e "$older/.installed" ] || return 0
    grep -rq --include='*.py' transformers-4 "${paths[@]:-tests}" || return 0  # none of the chosen tests uses it
    packages='import sysconfig; print(sysconfig.get_path("purelib"))'
    "$VENV_BIN/python" -m venv --without-pip "$older"
    "$VENV_BIN/python" -c "$packages" >"$("$older/bin/python" -c "$packages")/first.pth"
    VENV_BIN="$older/bin" pip_install --no-warn-conflicts transformers==4.57.6 datasets==4.4.0
    touch "$older/.installed"
}
set_up_older &
installing=$!
trap wait EXIT  # a failed check must not leave pip running

"$VENV_BIN/ruff" check .
"$VENV_BIN/ruff" format --check .
"$VENV_BIN/lint-imports"
"$VENV_BIN/mypy"
wait "$installing"
# Tests start many processes. If Python may not write bytecode, each compiles all that it imports again.
unset PYTHONDONTWRITEBYTECODE
# The tests' models are too small to gain from threads, so the cores go to two test processes instead.
OMP_NUM_THREADS=1 "$VENV_BIN/pytest" -q --numprocesses 2 --dist loadfile --no-loadscope-reorder ${arguments[@]+"${arguments[@]}"}
