#!/usr/bin/env bash
# Run the tests on Python 3.12, with every dependency at its lower bound in pyproject.toml. Arguments go to pytest.
# It needs uv, and downloads a CUDA build of torch: several gigabytes.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
export UV_COMPILE_BYTECODE=1  # the tests start many processes, and each might otherwise compile torch again
export VIRTUAL_ENV="${CHINESE_ELECTRA_VENV:-$PWD/build/oldest}"
uv venv --quiet --allow-existing --python "${PYTHON:-3.12}" "$VIRTUAL_ENV"
uv pip install --quiet --resolution lowest-direct -r pyproject.toml \
    --extra ltp --extra modelscope --extra onnx --extra probes --extra ray
uv pip install --quiet --editable '.[dev]' pip  # this keeps what is there, and adds the test tools at their newest
OMP_NUM_THREADS=1 "$VIRTUAL_ENV/bin/pytest" -q "$@"
