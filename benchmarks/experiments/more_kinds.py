"""Score models and the baselines on the multi-label and regression tasks, at their default settings.

    python -m benchmarks.experiments.more_kinds MODEL... [--train-rows N] [--epochs N] [--seeds 3] [--out FILE.csv]

With --train-rows, the models and the baselines all get the same sample. With no model, only the baselines are fitted.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.speed.report import report
from chinese_electra import finetune
from chinese_electra.tasks.baselines import baselines_for, run_baseline
from chinese_electra.tasks.catalog import load_task


def measure(name: str, arguments: argparse.Namespace) -> Iterator[dict[str, Any]]:
    sample = {"train": arguments.train_rows} if arguments.train_rows else {}
    task = load_task(name).sliced(sample)
    split = task.spec.report

    def row(model: str, metrics: dict[str, float], **details: Any) -> dict[str, Any]:
        scores = {metric: round(value, 2) for metric, value in metrics.items()}
        return {"task": name, "train_rows": len(task.splits["train"]), "model": model, **scores, **details}

    for baseline in baselines_for(task):
        yield row(baseline, task.kind.score(task.splits[split], run_baseline(baseline, task, split)[0]))
    for model in arguments.models:
        for seed in range(arguments.seeds):
            result = finetune(model, task=name, rows=sample, epochs=arguments.epochs, seed=seed)
            details = {"seed": seed, "epochs": result["training"]["epochs"], "hardware": result["hardware"]}
            yield row(Path(model).name, result["metrics"], **details)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="MODEL")
    parser.add_argument("--tasks", nargs="+", default=["duee_labels", "sts_b"])
    parser.add_argument("--train-rows", type=int)
    parser.add_argument("--epochs", type=float)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    report([row for name in arguments.tasks for row in measure(name, arguments)], arguments.out)


if __name__ == "__main__":
    main()
