"""What a model's folder holds beside its weights: fine-tuning record, ONNX files and defaults. Imports no torch."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.common.machine import import_extra
from chinese_electra.common.resolver import FINETUNE_DEFAULTS_FILE
from chinese_electra.common.storage import RecordFormat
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
    """An exported ONNX file, called as the stock model would be."""

    training = False

    def __init__(self, path: Path, config: Any) -> None:
        import torch

        runtime = import_extra("onnxruntime", "Running an ONNX file")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()  # it would otherwise ignore OMP_NUM_THREADS
        options.log_severity_level = 3
        try:
            self._session = runtime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
        except Exception as error:  # the runtime's errors have no common base
            raise UserError(f"{path} cannot be run ({type(error).__name__}). Delete it, and export again.") from error
        self.config = config
        self._outputs = [output.name for output in self._session.get_outputs()]

    def eval(self) -> "OnnxNetwork":
        return self

    def __call__(self, **inputs: Any) -> SimpleNamespace:
        import torch

        inputs.setdefault("attention_mask", torch.ones_like(inputs["input_ids"]))
        outputs = self._session.run(None, {name: values.contiguous().numpy() for name, values in inputs.items()})
        return SimpleNamespace(**dict(zip(self._outputs, map(torch.from_numpy, outputs), strict=True)))


def load_defaults(source: str) -> CheckpointDefaults:
    from chinese_electra.model.stock_files import read_finetune_defaults  # which imports torch

    return CheckpointDefaults.parse(read_finetune_defaults(source), f"{source}/{FINETUNE_DEFAULTS_FILE}")
