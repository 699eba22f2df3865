"""An exported ONNX file, called as the stock model would be. Importing this imports neither torch nor the runtime."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.common.extras import import_extra

ONNX_FILES = {"onnx": Path("onnx/model.onnx"), "onnx-int8": Path("onnx/model_int8.onnx")}


class OnnxNetwork:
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
