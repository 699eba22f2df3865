#!/usr/bin/env bash
# Set up, then run the whole job on text that installs with pip. Run it again to resume.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
set_up
exec "$VENV_BIN/chinese-electra" quickstart "$@"
