"""Fine-tuning on ChnSentiCorp, against a stock `Trainer` with dynamic padding.

    OMP_NUM_THREADS=1 python -m benchmarks.speed.finetune MODEL --epochs 1 --out benchmarks/results/finetune_tiny.csv

Each arm runs in a new process, and is timed from loading the weights to the last prediction. All have the same data,
epochs, batch size, learning rates, schedule, dropout and precision. The stock arms get fused AdamW and whichever
attention is faster here; `trainer-grouped` also groups examples by length, which `Trainer` does not do unless asked.
"""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch
import transformers

from benchmarks.speed.report import report
from chinese_electra.common.resolver import find_model
from chinese_electra.finetuning import loading
from chinese_electra.finetuning.training import Experiment, make_optimizer
from chinese_electra.model.devices import describe_device
from chinese_electra.tasks.catalog import load_task

PUBLISHED_MAX_LENGTH = 256


def trainer_accuracy(plan: Experiment, *, grouped: bool) -> float:
    settings, device = plan.settings, plan.accelerator.device
    torch.manual_seed(plan.seed)
    auto_class = plan.task.kind.auto_class
    model, head = loading.load_with_new_head(plan.source, plan.config, auto_class, plan.labels, settings.dropout)
    if device.type == "cpu" and settings.precision == "bf16":
        model.set_attn_implementation("eager")

    def features(split: str) -> list[dict[str, Any]]:
        examples = plan.task.splits[split]
        encoded = plan.tokenizer([each.text for each in examples], truncation=True, max_length=settings.max_length)
        return [
            {"input_ids": ids, "label": plan.labels.index(example.label)}
            for ids, example in zip(encoded["input_ids"], examples, strict=True)
        ]

    with tempfile.TemporaryDirectory() as scratch:
        arguments = transformers.TrainingArguments(
            scratch,
            num_train_epochs=settings.epochs,
            per_device_train_batch_size=settings.batch_size,
            warmup_steps=settings.warmup_share,
            bf16=settings.precision == "bf16",
            fp16=settings.precision == "fp16",
            use_cpu=device.type == "cpu",
            train_sampling_strategy="group_by_length" if grouped else "random",
            seed=plan.seed,
            save_strategy="no",
            logging_strategy="no",
            disable_tqdm=True,
        )
        optimizer = make_optimizer(model.to(device), head, settings)
        trainer = transformers.Trainer(
            model,
            arguments,
            data_collator=transformers.DataCollatorWithPadding(plan.tokenizer),
            train_dataset=features("train"),
            optimizers=(optimizer, None),
        )
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
        output = trainer.predict(features(plan.split))
    return 100 * float((output.predictions.argmax(-1) == output.label_ids).mean())


def measure(arm: str, options: argparse.Namespace) -> dict[str, Any]:
    sizes = {"train": options.train_rows, "test": options.test_rows}
    task = load_task("chnsenticorp").sliced({split: count for split, count in sizes.items() if count})
    changes = {"epochs": options.epochs, "max_length": PUBLISHED_MAX_LENGTH, "precision": options.precision}
    plan = Experiment(find_model(options.model), task, "test", options.seed, changes)
    _ = transformers.Trainer, getattr(transformers, task.kind.auto_class)  # imported on first use: not to be timed

    started, started_cpu = time.perf_counter(), time.process_time()
    if arm == "ours":
        accuracy = plan.run(lambda amount=1, note="": None).result["metrics"]["accuracy"]
    else:
        accuracy = trainer_accuracy(plan, grouped=arm == "trainer-grouped")
    return {
        "model": Path(options.model).name,
        "arm": arm,
        "train_rows": len(task.splits["train"]),
        "test_rows": len(task.splits["test"]),
        "epochs": options.epochs,
        "accuracy": round(accuracy, 2),
        "seconds": round(time.perf_counter() - started, 1),
        "cpu_seconds": round(time.process_time() - started_cpu, 1),
        "precision": plan.settings.precision,
        "hardware": describe_device(plan.accelerator.device),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--epochs", type=float, default=3)
    parser.add_argument("--train-rows", type=int, help="a sample, in place of all 9,600")
    parser.add_argument("--test-rows", type=int, help="a sample, in place of all 1,200")
    parser.add_argument("--grouped", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--at-once", type=int, default=1, help="arms to run side by side, each on a core of its own")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    arms = ("trainer", "trainer-grouped", "ours") if options.grouped else ("trainer", "ours")
    with ProcessPoolExecutor(options.at_once, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = list(pool.map(measure, arms, [options] * len(arms)))
    # On one thread, CPU time is the wall time of a machine that does nothing else.
    clock = "cpu_seconds" if torch.get_num_threads() == 1 and not torch.cuda.is_available() else "seconds"
    report([row | {"speed": round(rows[0][clock] / row[clock], 2), "by": clock} for row in rows], options.out)


if __name__ == "__main__":
    main()
