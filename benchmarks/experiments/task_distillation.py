"""How much of a student's gap to its teacher does `finetune --teacher` close, on a suite's TNEWS and CLUENER?

    python -m benchmarks.experiments.task_distillation STUDENT --work DIR [--teacher MODEL] [--unlabelled-rows N]
        [--seeds 3] [--split tune] [--out benchmarks/results/task_distillation.csv]

Each model gets the suite's settings and sample sizes, and the teacher is fine-tuned once on each task. The unlabelled
text is from the rest of the task's training split. `finetune` removes what also occurs in the scored split, and the
table gives that count. Choose settings on `--split tune`.

The student runs alone, with the teacher, with the unlabelled text too, and alone for as many updates as that took.
The same command again resumes.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.speed.report import report
from chinese_electra import finetune
from chinese_electra.bench.eval_jobs import SuiteTask, configure_task, load_suite, resolve_model_ref, task_location
from chinese_electra.common.storage import write_text
from chinese_electra.tasks.catalog import Task, load_task
from chinese_electra.tasks.subsets import with_split
from chinese_electra.tasks.task_data import take


def write_unlabelled(path: Path, task: Task, labelled_rows: int, most: int) -> Path:
    labelled = set(take(task.splits["train"], labelled_rows))
    texts = take([example.text for example in task.splits["train"] if example not in labelled], most)
    write_text(path, "".join(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts))
    return path


def measure(location: str | Path, entry: SuiteTask, arguments: argparse.Namespace) -> Iterator[dict[str, Any]]:
    whole, work = load_task(location), arguments.work / entry.name
    config = configure_task(whole, entry, arguments.split, {})
    rows = {split: len(config.task.splits[split]) for split in ("train", config.split)}
    common = {"task": location, "rows": rows, "split": config.split}

    def fine_tuned(model: str, folder: str, seeds: int, **options: Any) -> list[dict[str, Any]]:
        traits = resolve_model_ref(folder, model).traits
        assert traits
        options |= common | {"settings": config.changes_for(traits)}
        return [finetune(model, out=work / f"{folder}-seed{seed}", seed=seed, **options) for seed in range(seeds)]

    def student(folder: str, **options: Any) -> list[dict[str, Any]]:
        return fine_tuned(arguments.student, folder, arguments.seeds, **options)

    runs, teacher = {"teacher": fine_tuned(arguments.teacher, "teacher", 1)}, work / "teacher-seed0"
    runs["student alone"] = student("alone")
    runs["student with teacher"] = student("taught", teacher=teacher)
    task, _ = with_split(whole, config.split)
    unlabelled = write_unlabelled(work / "unlabelled.jsonl", task, rows["train"], arguments.unlabelled_rows)
    distilled = student("unlabelled", teacher=teacher, unlabelled=unlabelled, epochs=arguments.unlabelled_epochs)
    runs["student with teacher and unlabelled text"] = distilled
    alone = runs["student alone"][0]["training"]
    epochs = alone["epochs"] * distilled[0]["training"]["steps"] / alone["steps"]
    runs["student alone, as many updates"] = student("longer", epochs=epochs)

    scores = {run: [each["metrics"][each["headline"]] for each in results] for run, results in runs.items()}
    start, gap = fmean(scores["student alone"]), fmean(scores["teacher"]) - fmean(scores["student alone"])
    for run, (first, *_) in runs.items():
        yield {
            "task": entry.name,
            "split": first["split"],
            "train_rows": first["data"]["train"]["rows"],
            "run": run,
            "steps": first["training"]["steps"],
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
    parser.add_argument("--suite", default="cpu")
    parser.add_argument("--tasks", nargs="+", default=["tnews", "cluener"])
    parser.add_argument("--unlabelled-rows", type=int, default=6000)
    parser.add_argument("--unlabelled-epochs", type=float, default=3, help="over the labelled and unlabelled text")
    parser.add_argument("--split")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    path, suite = load_suite(arguments.suite)
    entries = [{entry.name: entry for entry in suite.tasks}[name] for name in arguments.tasks]
    report([row for entry in entries for row in measure(task_location(path, entry), entry, arguments)], arguments.out)


if __name__ == "__main__":
    main()
