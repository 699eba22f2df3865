"""What a model's folder holds beside its weights: fine-tuning record, ONNX files and defaults. Imports no torch."""

from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from chinese_electra.common.errors import UserError
from chinese_electra.common.resolver import FINETUNE_DEFAULTS_FILE
from chinese_electra.common.storage import RecordFormat
from chinese_electra.finetuning.onnx_runner import OnnxSession

if TYPE_CHECKING:
    from chinese_electra.tasks.catalog import CheckpointDefaults

FINETUNED = RecordFormat("fine-tuned model", "finetune.json", 1, "chinese-electra finetune")


def read_finished(folder: Path) -> dict[str, Any]:
    record = FINETUNED.read(folder)
    if "metrics" not in record:
        raise UserError(f"{folder}: its fine-tuning did not finish. Run the same `finetune` command again.")
    if missing := {"kind", "settings", "columns", "reshaping", "labels"} - record.keys():
        raise UserError(f"{folder / FINETUNED.file_name} lacks '{min(missing)}'. Restore it, or fine-tune again.")
    return record


ONNX_FILES = {"onnx": Path("onnx/model.onnx"), "onnx-int8": Path("onnx/model_int8.onnx")}


class OnnxNetwork:
    """An exported ONNX file, called with tensors as the stock model would be, for comparing the two."""

    training = False

    def __init__(self, path: Path, config: Any) -> None:
        import torch

        self._session, self.config = OnnxSession(path, torch.get_num_threads()), config

    def eval(self) -> "OnnxNetwork":
        return self

    def __call__(self, **inputs: Any) -> SimpleNamespace:
        import torch

        outputs = self._session.run({name: values.contiguous().numpy() for name, values in inputs.items()})
        return SimpleNamespace(**{name: torch.from_numpy(values) for name, values in outputs.items()})


def load_defaults(source: str) -> "CheckpointDefaults":
    from chinese_electra.model.stock_files import read_finetune_defaults  # which imports torch
    from chinese_electra.tasks.catalog import CheckpointDefaults  # which would slow the start of a Predictor

    return CheckpointDefaults.parse(read_finetune_defaults(source), f"{source}/{FINETUNE_DEFAULTS_FILE}")
