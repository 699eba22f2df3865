"""Run an exported model on ONNX Runtime, with its saved tokenizer. Imports neither torch nor Transformers."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
from tokenizers import Tokenizer

from chinese_electra.common.errors import UserError
from chinese_electra.common.machine import import_extra, usable_cores
from chinese_electra.finetuning.inference import Runner
from chinese_electra.tasks.features import BareTokenizer, FeatureEncoder
from chinese_electra.tasks.kinds.base import Kind
from chinese_electra.tasks.settings import FinetuneSettings


class OnnxSession:
    """Any number of threads may call `run` at once."""

    def __init__(self, path: Path, threads: int | None = None) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or its official builds send usage data to Microsoft
        runtime = import_extra("onnxruntime", "Running an ONNX file")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = threads or _default_threads()
        options.log_severity_level = 3
        try:
            self._session = runtime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
        except Exception as error:  # the runtime's errors have no common base
            raise UserError(f"{path} cannot be run ({type(error).__name__}). Delete it, and export again.") from error
        self.input_names = [each.name for each in self._session.get_inputs()]
        self._output_names = [each.name for each in self._session.get_outputs()]

    def run(self, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        inputs = {"attention_mask": np.ones_like(inputs["input_ids"]), **inputs}
        return dict(zip(self._output_names, self._session.run(None, inputs), strict=True))


def _default_threads() -> int:
    """As many as PyTorch would use. The runtime itself ignores OMP_NUM_THREADS."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal() and int(asked):
        return int(asked)
    return min(usable_cores(), psutil.cpu_count(logical=False) or usable_cores())


def load_bare_tokenizer(folder: Path, model_input_names: Sequence[str]) -> BareTokenizer:
    """From the files that Transformers saved. It pads on the right: only XLNet does not, and that has no ONNX form."""
    try:
        backend = Tokenizer.from_str((folder / "tokenizer.json").read_text(encoding="utf-8"))
        config = json.loads((folder / "tokenizer_config.json").read_bytes())
        cls, sep, unk, pad = (
            backend.token_to_id(token) if (token := config.get(f"{role}_token")) else None
            for role in ("cls", "sep", "unk", "pad")
        )
    except Exception as error:  # `tokenizers` raises the base class
        raise UserError(f"{folder}: its tokenizer is missing or damaged ({error}). Export it again.") from error
    return BareTokenizer(backend, cls, sep, unk, pad, model_input_names=model_input_names)


@dataclass
class OnnxRunner(Runner):
    session: OnnxSession
    feature_encoder: FeatureEncoder
    kind: Kind
    labels: Sequence[str]
    settings: FinetuneSettings

    def run(self, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return self.session.run(inputs)
