"""The script that proves an export. It stands for a stranger's program, so it must import nothing of this package."""

import gc
import json
import sys
from typing import Any

import torch
import transformers
from safetensors.torch import load_file


def first_fault(claims: str) -> str | None:
    return next(filter(None, map(_fault, json.loads(claims))), None)


@torch.no_grad()
def _fault(claim: dict[str, Any]) -> str | None:
    folder, inputs = claim["folder"], load_file(claim["tensors"])
    expected = inputs.pop("logits")
    if transformers.AutoTokenizer.from_pretrained(folder)(claim["texts"])["input_ids"] != claim["token_ids"]:
        return f"{folder}: the stock tokenizer gives other ids."
    model, report = getattr(transformers, claim["factory"]).from_pretrained(folder, output_loading_info=True)
    if any(report.values()):
        return f"{folder} does not load cleanly: {report}."
    logits = model(**inputs)[0]
    if not torch.allclose(logits, expected, rtol=claim["tolerance"], atol=claim["tolerance"]):
        return f"{folder}: the stock model's logits differ by up to {(logits - expected).abs().max():.2g}."
    return None


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    fault = first_fault(sys.stdin.read())
    gc.freeze()  # or the collector walks all of torch and Transformers as the process ends
    sys.exit(fault)
