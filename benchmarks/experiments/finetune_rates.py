"""Check on dev that the tiny defaults favour no model: scale every learning rate down and up, for each alike.

python -m benchmarks.experiments.finetune_rates MODEL...
"""

import argparse
import csv
from pathlib import Path

from chinese_electra import finetune

LEARNING_RATES = ("learning_rate", "head_learning_rate", "token_learning_rate")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path, nargs="+", metavar="MODEL", help="its folder's name is shown")
    parser.add_argument("--tasks", nargs="+", default=["ner", "sentiment"])
    parser.add_argument("--table", type=Path, default=Path(__file__).parents[1] / "results" / "finetune_rates.csv")
    arguments = parser.parse_args()

    with arguments.table.open("w", encoding="utf-8", newline="", buffering=1) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["task", "model", "pretraining_steps", "metric", "halved", "default", "doubled", "hardware"])
        for task in arguments.tasks:
            for model in arguments.models:
                default = finetune(model, task=task, split="dev", precision="fp32")
                lrs = {name: default["settings"][name] for name in LEARNING_RATES if default["settings"][name]}
                halved, doubled = (
                    finetune(model, task=task, split="dev", precision="fp32", settings=scaled)
                    for scaled in ({name: lr * factor for name, lr in lrs.items()} for factor in (0.5, 2))
                )
                metric = next(iter(default["metrics"]))
                scores = [f"{result['metrics'][metric]:.1f}" for result in (halved, default, doubled)]
                steps = (default["pretraining"] or {}).get("steps")
                writer.writerow([task, model.name, steps, metric, *scores, default["hardware"]])
                print(task, model.name, *scores, flush=True)


if __name__ == "__main__":
    main()
