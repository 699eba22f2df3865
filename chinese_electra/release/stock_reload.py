"""The script that verifies an export. It stands in for a user's program, so it imports nothing of this package."""

import gc
import json
import sys
from typing import Any

import torch
import transformers
from safetensors.torch import load_file


def first_mismatch(checks: str) -> str | None:
    return next(filter(None, map(_mismatch, json.loads(checks))), None)


@torch.no_grad()
def _mismatch(check: dict[str, Any]) -> str | None:
    folder, inputs = check["folder"], load_file(check["tensors"])
    expected = inputs.pop("logits")
    if transformers.AutoTokenizer.from_pretrained(folder)(check["texts"])["input_ids"] != check["token_ids"]:
        return f"{folder}: the stock tokenizer gives other ids."
    model, report = getattr(transformers, check["stock_class"]).from_pretrained(folder, output_loading_info=True)
    if any(report.values()):
        return f"{folder} does not load cleanly: {report}."
    logits = model(**inputs)[0]
    if not torch.allclose(logits, expected, rtol=check["tolerance"], atol=check["tolerance"]):
        return f"{folder}: the stock model's logits differ by up to {(logits - expected).abs().max():.2g}."
    return None


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    mismatch = first_mismatch(sys.stdin.read())
    gc.freeze()  # otherwise the garbage collector walks all of torch and Transformers as the process ends
    sys.exit(mismatch)
