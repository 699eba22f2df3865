"""What a run's folder records, and reading it back. Imports no torch.

run.json        settings, the corpus's fingerprint, how the steps are computed and, once finished, the result
tokenizer/      the corpus's vocabulary
metrics.jsonl   with tensorboard/ and curves.png
checkpoints/
"""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from chinese_electra.common.storage import RecordFormat

RUN_RECORD = RecordFormat("run", "run.json", 1, "chinese-electra pretrain")
METRICS_FILE = "metrics.jsonl"
TOKENIZER_FOLDER = "tokenizer"


def read_metrics(run: Path) -> list[dict[str, Any]]:
    """Every whole line. The last may be unfinished while the run goes on."""
    with (run / METRICS_FILE).open("rb") as file:
        return [json.loads(line) for line in file if line.endswith(b"\n")]


def logged_step(run: Path) -> int:
    """The last step logged so far, read from the end of the file."""
    try:
        with (run / METRICS_FILE).open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 8192))
            return json.loads(file.read().split(b"\n")[-2])["step"]
    except (FileNotFoundError, IndexError, ValueError):
        return 0


def longest_row(record: Mapping[str, Any]) -> int:
    """The longest sequence that a run's model can use. Continuing on shorter ones keeps the length of its parent."""
    return max(record["settings"]["seq_len"], (record.get("parent") or {}).get("longest_row", 0))
