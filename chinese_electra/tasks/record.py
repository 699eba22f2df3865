"""The record that `finetune` leaves beside a model, and that `predict` and `export` read."""

from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.common.storage import RecordFormat

FINETUNED = RecordFormat("fine-tuned model", "finetune.json", 1, "chinese-electra finetune")


def read_finished(folder: Path) -> dict[str, Any]:
    record = FINETUNED.read(folder)
    if "metrics" not in record:
        raise UserError(f"{folder}: its fine-tuning did not finish. Run the same `finetune` command again.")
    if missing := {"kind", "settings", "columns", "reshaping", "labels"} - record.keys():
        raise UserError(f"{folder / FINETUNED.file_name} lacks '{min(missing)}'. Restore it, or fine-tune again.")
    return record
