"""Sentences a second for mini, ELECTRA-small and bert-base-chinese, in stock PyTorch, in ONNX and in int8 ONNX.

    OMP_NUM_THREADS=1 python -m benchmarks.speed.serving [--out benchmarks/results/serving.csv]

Every arm classifies the same TNEWS headlines in the same batches, from text to logits. The arms take turns, and each
one's median CPU time is kept. The two ELECTRAs have random weights, which do not change their speed.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

import torch
import transformers

from benchmarks.speed.report import report
from chinese_electra.common.machine import cpu_name
from chinese_electra.finetuning.model_folder import ONNX_FILES, OnnxNetwork
from chinese_electra.model.devices import resolve_precision
from chinese_electra.pretraining.presets import PRESETS, Preset
from chinese_electra.release.onnx_files import write_onnx
from chinese_electra.tasks.catalog import load_task

_BERT = "google-bert/bert-base-chinese"
_SENTENCES = {1: 32, 16: 96}
"""For each size of batch."""
_TURNS = 3

Network = Callable[..., Any]


def electra_classifier(preset: Preset, vocabulary_size: int) -> Any:
    config = transformers.ElectraConfig(
        vocab_size=vocabulary_size,
        embedding_size=preset.embedding_width,
        hidden_size=preset.model.hidden,
        num_hidden_layers=preset.model.layers,
        num_attention_heads=preset.model.heads,
        intermediate_size=preset.model.feed_forward,
    )
    return transformers.AutoModelForSequenceClassification.from_config(config).eval()


def classifiers(vocabulary_size: int) -> dict[str, Any]:
    return {
        "bert-base-chinese": transformers.AutoModelForSequenceClassification.from_pretrained(_BERT),
        "electra-small": electra_classifier(PRESETS["small"], vocabulary_size),
        "mini": electra_classifier(PRESETS["mini"], vocabulary_size),
    }


def runtimes(model: Any, tokenizer: Any, folder: Path) -> dict[str, Network]:
    # An untrained head's logits can be near zero, where the export's check of relative error would refuse int8.
    *_, output_bias = model.classifier.parameters()
    torch.nn.init.ones_(output_bias)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    write_onnx(folder, list(ONNX_FILES))
    found: dict[str, Network] = {"torch": model}
    if resolve_precision("auto", torch.device("cpu")) == "bf16":  # the baseline gets the best that stock can do
        found["torch-bf16"] = type(model).from_pretrained(folder, dtype=torch.bfloat16)
    return found | {runtime: OnnxNetwork(folder / path, model.config) for runtime, path in ONNX_FILES.items()}


@torch.inference_mode()
def seconds(network: Network, tokenizer: Any, batches: Sequence[list[str]]) -> float:
    network(**tokenizer(batches[0], padding=True, return_tensors="pt"))  # brings its weights back into the cache
    started = time.process_time()
    for batch in batches:
        network(**tokenizer(batch, padding=True, return_tensors="pt"))
    return time.process_time() - started


def measure(scratch: Path) -> list[dict[str, object]]:
    texts = [example.text for example in load_task("tnews").splits["dev"]]
    tokenizer = transformers.AutoTokenizer.from_pretrained(_BERT)
    arms = {
        (name, runtime): network
        for name, model in classifiers(len(tokenizer)).items()
        for runtime, network in runtimes(model, tokenizer, scratch / name).items()
    }
    rows: list[dict[str, object]] = []
    for size, count in _SENTENCES.items():
        batches = [texts[start : start + size] for start in range(0, count, size)]
        turns = [{arm: seconds(network, tokenizer, batches) for arm, network in arms.items()} for _ in range(_TURNS)]
        rates = {arm: count / median(turn[arm] for turn in turns) for arm in arms}
        stock = max(rate for (name, runtime), rate in rates.items() if name.startswith("bert") and "torch" in runtime)
        rows += [
            {
                "batch": size,
                "model": name,
                "runtime": runtime,
                "sentences_a_second": round(rate, 1),
                "against_stock_bert": round(rate / stock, 1),
                "against_bert_in_this_runtime": round(rate / rates["bert-base-chinese", runtime], 1),
                "hardware": cpu_name(),
            }
            for (name, runtime), rate in rates.items()
        ]
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path)
    out = parser.parse_args().out
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        report(measure(Path(folder)), out)
