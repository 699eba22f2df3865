"""The command line for torchrun, failing if Gloo's threads outlive the command.

Such a thread aborts the process if it frees a tensor while Python shuts down, which happens only now and then.
"""

import sys
from pathlib import Path

from chinese_electra.cli.main import main

if __name__ == "__main__":
    try:
        main()
    finally:
        if any("gloo" in name.read_text() for name in Path("/proc/self/task").glob("*/comm")):
            sys.exit("Gloo's threads are still running.")
