#!/usr/bin/env bash
# Prepare, pretrain, export and bench: on the files given, or else on the 180g corpus recipe. The default size is base.
# Run it again to resume. --help lists the flags and their environment variables.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
set_up
exec "$VENV_BIN/chinese-electra" pipeline --default-corpus 180g --default-preset base "$@"
