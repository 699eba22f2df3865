# Sourced by the other scripts: makes sure that .venv matches pyproject.toml and constraints.txt, and sets $VENV_BIN.
#
#   PYTHON                 the interpreter for a new environment (3.11 or later)
#   CHINESE_ELECTRA_VENV   where the environment lives, instead of .venv in the checkout
#   CHINESE_ELECTRA_TORCH  pip's arguments for torch, e.g. "torch --index-url https://download.pytorch.org/whl/cu126"

ROOT="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
VENV="${CHINESE_ELECTRA_VENV:-$ROOT/.venv}"
VENV_BIN="$VENV/bin"
TORCH_VERSION=2.13.0
PINS="$ROOT/scripts/constraints.txt"
TEST_EXTRAS=dev,ray,ltp,onnx,probes,modelscope,wandb,swanlab,mlflow

fail() {
    echo "Error: $*" >&2
    exit 2
}

find_python() {
    local candidate
    for candidate in ${PYTHON:-python3 python3.12 python3.11 python3.13 python}; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$candidate"
            return
        fi
    done
    return 1
}

pip_install() {
    "$VENV_BIN/python" -m pip install --quiet --no-compile --disable-pip-version-check "$@" >&2
}

pinned_install() {
    pip_install --constraint "$PINS" "$@"
}

# pip would do this on one core, for the libraries' own tests too. A file that does not compile is none that we import.
compile_packages() {
    "$VENV_BIN/python" -m compileall -qq -x '/tests/' "$@" >/dev/null 2>&1 || true
}

has_gpu() {
    command -v nvidia-smi >/dev/null && nvidia-smi -L 2>/dev/null | grep -q '^GPU'
}

install_torch() {
    if [ -n "${CHINESE_ELECTRA_TORCH:-}" ]; then
        # shellcheck disable=SC2086  # several arguments
        pip_install $CHINESE_ELECTRA_TORCH
    elif has_gpu || command -v sbatch >/dev/null; then  # a cluster's login node has no GPU, but its jobs will
        # "===" excludes the "+cpu" build, which pip would otherwise prefer wherever it can see one.
        pinned_install "torch===$TORCH_VERSION"
    else
        # The CPU build is a tenth of the size. Look where pip already looks, then in PyTorch's own index,
        # which has other versions of torch's dependencies than the pinned ones: those come with the package.
        pinned_install "torch==$TORCH_VERSION+cpu" 2>/dev/null ||
            pip_install --no-deps --retries 1 --timeout 15 --index-url https://download.pytorch.org/whl/cpu \
                "torch==$TORCH_VERSION" 2>/dev/null ||
            pinned_install "torch==$TORCH_VERSION"
    fi
}

torch_version() {
    "$VENV_BIN/python" -c 'from importlib.metadata import version; print(version("torch"))' 2>/dev/null
}

# set_up [EXTRAS]: their stamp is separate, so that the quickstart does not install the test tools.
set_up() {
    local extra="${1:-}" installed=true compiling python wanted
    local stamp="$VENV/.installed${extra:+-$extra}"
    wanted="$ROOT $(cat "$ROOT/pyproject.toml" "$PINS" | cksum)"
    if [ ! -x "$VENV_BIN/pip" ]; then
        python="$(find_python)" || fail "Python 3.11 or later was not found. Install it, or name it in \$PYTHON."
        "$python" -m venv "$VENV" >&2 || fail "$python could not create $VENV. On Debian, install python3-venv."
        pinned_install --upgrade pip || true  # the one that comes with Python 3.11 takes twice as long
    fi
    if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
        echo "Installing into $VENV. This takes a few minutes, once." >&2
        torch_version >/dev/null || install_torch || fail "torch could not be installed; see above."
        compile_packages "$VENV"/lib/*/site-packages/{torch,sympy} &  # pip leaves the other cores idle
        compiling=$!
        pinned_install --editable "$ROOT${extra:+[$extra]}" || installed=false
        wait "$compiling"
        "$installed" || fail "The installation failed; see above."
        # Little of the rest is ever imported, and the tests compile that little as they go.
        [ "$extra" = "$TEST_EXTRAS" ] || compile_packages -j 0 "$VENV/lib"
        echo "$wanted" | tee "$stamp" >"$VENV/.installed"
    fi
    if has_gpu && [[ "$(torch_version)" == *+cpu ]]; then
        echo "Warning: this machine has a GPU, but $VENV has torch's CPU build. Remove it and run again." >&2
    fi
}
