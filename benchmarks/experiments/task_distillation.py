"""How much of a student's gap to its teacher does `finetune --teacher` close, on TNEWS and CLUENER?

    python -m benchmarks.experiments.task_distillation STUDENT --work DIR [--teacher MODEL] [--unlabelled FILE]
        [--train-rows N] [--seeds 3] [--split tune] [--out benchmarks/results/task_distillation.csv]

The teacher is fine-tuned once on each task, on the student's labelled examples, and kept in DIR. The unlabelled text is
the rest of the task's training split where --train-rows leaves any, and the lines of FILE. `finetune` removes what also
occurs in the scored split, and the table gives that count. Choose settings on `--split tune`.

The student runs alone, with the teacher, with the unlabelled text too, and alone for as many updates as that took.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.speed.report import report
from chinese_electra import finetune
from chinese_electra.common.storage import write_text
from chinese_electra.tasks.catalog import load_task
from chinese_electra.tasks.subsets import with_split


def write_unlabelled(name: str, arguments: argparse.Namespace, sample: dict[str, int]) -> Path | None:
    task, _ = with_split(load_task(name), arguments.split)
    labelled = set(task.sliced(sample).splits["train"])
    texts = [example.text for example in task.splits["train"] if example not in labelled]
    texts += [example.text for _, example in task.read_unlabelled(arguments.unlabelled)] if arguments.unlabelled else []
    path = arguments.work / f"{name}-unlabelled.jsonl"
    write_text(path, "".join(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts))
    return path if texts else None


def measure(name: str, arguments: argparse.Namespace) -> Iterator[dict[str, Any]]:
    sample = {"train": arguments.train_rows} if arguments.train_rows else {}
    common = {"task": name, "rows": sample, "split": arguments.split}
    teacher = arguments.work / f"{name}-teacher"

    def student(**options: Any) -> list[dict[str, Any]]:
        return [finetune(arguments.student, **common, **options, seed=seed) for seed in range(arguments.seeds)]

    runs = {"teacher": [finetune(arguments.teacher, **common, out=teacher)], "student alone": student()}
    runs["student with teacher"] = student(teacher=teacher)
    if unlabelled := write_unlabelled(name, arguments, sample):
        runs["student with teacher and unlabelled text"] = distilled = student(teacher=teacher, unlabelled=unlabelled)
        alone = runs["student alone"][0]["training"]
        epochs = alone["epochs"] * distilled[0]["training"]["steps"] / alone["steps"]
        runs["student alone, as many updates"] = student(epochs=epochs)
    scores = {run: [each["metrics"][each["headline"]] for each in results] for run, results in runs.items()}
    start, gap = fmean(scores["student alone"]), fmean(scores["teacher"]) - fmean(scores["student alone"])
    for run, (first, *_) in runs.items():
        yield {
            "task": name,
            "split": first["split"],
            "train_rows": first["data"]["train"]["rows"],
            "run": run,
            "mean": round(fmean(scores[run]), 2),
            "by_seed": " ".join(f"{score:.2f}" for score in scores[run]),
            "gap_closed": round((fmean(scores[run]) - start) / gap, 2) if gap > 0 else None,
            "unlabelled_rows": (first["unlabelled"] or {}).get("rows"),
            "removed_as_scored": (first["unlabelled"] or {}).get("removed_as_scored"),
            "hardware": first["hardware"],
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("student", metavar="STUDENT")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--teacher", default="google-bert/bert-base-chinese")
    parser.add_argument("--tasks", nargs="+", default=["tnews", "cluener"])
    parser.add_argument("--unlabelled", type=Path)
    parser.add_argument("--train-rows", type=int)
    parser.add_argument("--split")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    report([row for name in arguments.tasks for row in measure(name, arguments)], arguments.out)


if __name__ == "__main__":
    main()
