"""Verify an export: a new process, which imports none of our code, reloads it and compares its outputs with ours."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor

from chinese_electra.release import stock_reload

SAMPLE_TEXTS = ("Hello，我们用中文预训练了１２个模型。", "臺灣的 Café 賣 3.5 元𠮷")
_TOLERANCE, _FP16_TOLERANCE = 1e-3, 5e-2


@dataclass(frozen=True)
class ExpectedOutputs:
    stock_class: str
    """The Transformers class that is to load the folder."""
    token_ids: list[list[int]]
    """Of `SAMPLE_TEXTS`."""
    inputs: Mapping[str, Tensor]
    logits: Tensor


def random_inputs(
    vocabulary_size: int, batch_size: int, length: int, model: Any = None, tokenizer: Any = None
) -> dict[str, Tensor]:
    """Random tokens in two segments, shaped for a stock `model` and its `tokenizer` if they are given."""
    ids = torch.randint(vocabulary_size, (batch_size, length), generator=torch.Generator().manual_seed(length))
    inputs = {"input_ids": ids}
    if tokenizer is None or "token_type_ids" in tokenizer.model_input_names:
        inputs["token_type_ids"] = (torch.arange(length) > length // 2).long().repeat(batch_size, 1)
    if type(model).__name__.endswith("ForMultipleChoice"):
        return {name: torch.stack([tensor, tensor.flip(0)], 1) for name, tensor in inputs.items()}
    return inputs


def verify_folders(folders: Mapping[Path, ExpectedOutputs], fp16: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        checks = []
        for number, (folder, expected) in enumerate(folders.items()):
            tensors = Path(scratch, f"{number}.safetensors")
            save_file({**expected.inputs, "logits": expected.logits.contiguous()}, tensors)
            checks.append(
                {
                    "folder": str(folder),
                    "stock_class": expected.stock_class,
                    "texts": SAMPLE_TEXTS,
                    "token_ids": expected.token_ids,
                    "tensors": str(tensors),
                    "tolerance": _FP16_TOLERANCE if fp16 else _TOLERANCE,
                }
            )
        if mismatch := reload_in_new_process(json.dumps(checks)):
            raise RuntimeError(f"The export failed its own check, and nothing was put in place: {mismatch}")


def reload_in_new_process(checks: str) -> str | None:
    """Return what went wrong, if anything did."""
    result = subprocess.run(
        [sys.executable, "-P", stock_reload.__file__],  # without -P, the modules beside it would shadow libraries
        input=checks,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env=os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONIOENCODING": "utf-8"},
        check=False,
    )
    if result.returncode == 0:
        return None
    return result.stderr.strip()[-1000:] or f"exit status {result.returncode}"
