"""What int8 costs in score: fine-tune a model on tasks of the `cpu` suite, and score that one model in each runtime.

python -m benchmarks.experiments.int8_scores MODEL [--task NAME...] [--out benchmarks/results/int8_scores.csv]
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from benchmarks.speed.report import report
from chinese_electra.bench.eval_jobs import (
    EvalJob,
    ModelRef,
    TaskConfig,
    load_suite,
    load_task_configs,
    resolve_model_ref,
)
from chinese_electra.finetuning.model_folder import ONNX_FILES, OnnxNetwork
from chinese_electra.release.onnx_files import write_onnx


def measure(model_ref: ModelRef, task_config: TaskConfig, folder: Path) -> dict[str, object]:
    task, examples = task_config.task, task_config.task.splits[task_config.split]
    trained = EvalJob(model_ref, task_config, 0).fine_tuned()
    model = trained.model.cpu()
    model.save_pretrained(folder)
    trained.feature_encoder.tokenizer.save_pretrained(folder)
    write_onnx(folder, list(ONNX_FILES))
    networks: dict[str, Any] = {name: OnnxNetwork(folder / path, model.config) for name, path in ONNX_FILES.items()}
    settings = replace(trained.settings, precision="fp32")
    row: dict[str, object] = {"task": task.name, "metric": task.spec.headline, "examples": len(examples)}
    for name, network in ({"torch": model} | networks).items():
        runner = replace(trained, model=network, settings=settings, device=torch.device("cpu"))
        row[name] = round(task.kind.score(examples, runner.predict(examples))[task.spec.headline], 2)
    return row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--task", nargs="+", help="by default, all")
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    path, suite = load_suite("cpu")
    entries = [entry for entry in suite.tasks if not arguments.task or entry.name in arguments.task]
    task_configs = load_task_configs(path, entries, None, {})
    with tempfile.TemporaryDirectory() as scratch:
        located = resolve_model_ref("model", arguments.model)
        report(
            [measure(located, task_config, Path(scratch, task_config.task.name)) for task_config in task_configs],
            arguments.out,
        )
