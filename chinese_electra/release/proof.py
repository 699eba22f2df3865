"""Have a new process, which imports none of our code, reload the exported folders and compare them with ours."""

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

PROBE_TEXTS = ("Hello，我们用中文预训练了１２个模型。", "臺灣的 Café 賣 3.5 元𠮷")
_TOLERANCE, _FP16_TOLERANCE = 1e-3, 5e-2


@dataclass(frozen=True)
class Expected:
    factory: str
    """The stock class that is to load the folder."""
    token_ids: list[list[int]]
    inputs: Mapping[str, Tensor]
    logits: Tensor


def probe_inputs(
    vocabulary_size: int, rows: int, length: int, model: Any = None, tokenizer: Any = None
) -> dict[str, Tensor]:
    """Random tokens in two segments, shaped as a stock `model` and its `tokenizer` want them if they are given."""
    ids = torch.randint(vocabulary_size, (rows, length), generator=torch.Generator().manual_seed(length))
    inputs = {"input_ids": ids}
    if tokenizer is None or "token_type_ids" in tokenizer.model_input_names:
        inputs["token_type_ids"] = (torch.arange(length) > length // 2).long().repeat(rows, 1)
    is_choice = type(model).__name__.endswith("ForMultipleChoice")
    return {name: torch.stack([each, each.flip(0)], 1) if is_choice else each for name, each in inputs.items()}


def prove(folders: Mapping[Path, Expected], fp16: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        claims = []
        for number, (folder, expected) in enumerate(folders.items()):
            tensors = Path(scratch, f"{number}.safetensors")
            save_file({**expected.inputs, "logits": expected.logits.contiguous()}, tensors)
            claim: dict[str, Any] = {"folder": str(folder), "factory": expected.factory, "tensors": str(tensors)}
            claim |= {"tolerance": _FP16_TOLERANCE if fp16 else _TOLERANCE}
            claims.append(claim | {"texts": PROBE_TEXTS, "token_ids": expected.token_ids})
        if fault := reload_in_new_process(json.dumps(claims)):
            raise RuntimeError(f"The export failed its own check, and nothing was put in place: {fault}")


def reload_in_new_process(claims: str) -> str | None:
    """Return what went wrong, if anything did."""
    result = subprocess.run(
        [sys.executable, "-P", stock_reload.__file__],  # -P: or the modules beside it would shadow others
        input=claims,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env=os.environ | {"HF_HUB_OFFLINE": "1", "PYTHONIOENCODING": "utf-8"},
        check=False,
    )
    return (result.stderr.strip()[-1000:] or f"exit status {result.returncode}") if result.returncode else None
