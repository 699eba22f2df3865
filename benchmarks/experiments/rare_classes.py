"""Choose the defaults for very unequal classes: class weights and tuned thresholds, for a network and for TF-IDF.

    python -m benchmarks.experiments.rare_classes MODEL [--seeds 1] [--out benchmarks/results/rare_classes.csv]

Each problem is sampled from a task's training split, and scored on another sample of that split with the same class
shares. No split that the project reports is read. The settings are otherwise those of a user's own file.
"""

import argparse
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from random import Random
from typing import Any

from benchmarks.speed.report import report, store
from chinese_electra.common.resolver import find_model
from chinese_electra.finetuning.model_folder import load_defaults
from chinese_electra.finetuning.training import Experiment
from chinese_electra.tasks import tf_idf
from chinese_electra.tasks.catalog import Task, load_task
from chinese_electra.tasks.evaluation import average_precisions
from chinese_electra.tasks.own_files import OWN_FILE_SETTINGS

_CHOICES = list(product(("none", "sqrt", "balanced"), (False, True)))
_MAX_LENGTH = 48


def sampled(task: Task, name: str, relabel: Callable[[str], str], counts: Mapping[str, int], tune_size: float) -> Task:
    """`counts` gives each class's training examples. The tune split has `tune_size` times as many."""
    distinct = list({task.kind.near_copy_key(example): example for example in task.splits["train"]}.values())
    Random(0).shuffle(distinct)
    splits: dict[str, list[Any]] = {"train": [], "tune": []}
    for label, count in counts.items():
        members = [replace(example, label=label) for example in distinct if relabel(example.label) == label]
        splits["train"] += members[:count]
        splits["tune"] += members[count : count + round(count * tune_size)]
    spec = replace(task.spec, metric="macro_f1", settings={"all": OWN_FILE_SETTINGS | {"max_length": _MAX_LENGTH}})
    return Task(name, spec, splits)


def problems() -> Iterator[Task]:
    tnews, reviews = load_task("tnews"), load_task("chnsenticorp")
    yield sampled(tnews, "education 2%", lambda label: str(label == "108"), {"True": 40, "False": 1960}, 2)
    yield sampled(reviews, "bad reviews 4%", str, {"0": 50, "1": 1200}, 1.5)
    tail = {label: round(500 * 0.75**rank) for rank, label in enumerate(tnews.spec.labels)}
    yield sampled(tnews, "15 topics, 500 to 9", str, tail, 2)


def measure(task: Task, model: str, seeds: int) -> Iterator[dict[str, Any]]:
    kind, tune, labels = task.kind, task.splits["tune"], task.kind.labels(task.splits["train"])

    def row(learner: str, class_weights: str, thresholds: bool, seed: int | None, **scores: Any) -> dict[str, Any]:
        choice = {"class_weights": class_weights, "tune_thresholds": thresholds, "seed": seed}
        return {"problem": task.name, "learner": learner, **choice} | {k: round(v, 1) for k, v in scores.items()}

    plain, _ = tf_idf.fit_and_predict(tf_idf.Classifier, replace(task, spec=replace(task.spec, metric=None)), "tune")
    yield row("tf-idf, as for equal classes", "none", False, None, **kind.score(tune, plain))
    for class_weights, thresholds in _CHOICES:
        predictions, _ = tf_idf.fit_rare_classes(task, "tune", class_weights, thresholds)
        precision, _ = average_precisions(kind, tune, labels, [each["margins"] for each in predictions])
        yield row(
            "tf-idf", class_weights, thresholds, None, **kind.score(tune, predictions), average_precision=precision
        )
    source = find_model(model)
    for seed, (class_weights, thresholds) in product(range(100, 100 + seeds), _CHOICES):
        changes = {"class_weights": class_weights, "tune_thresholds": thresholds}
        experiment = Experiment(source, task, "tune", seed, changes, load_defaults(source))
        result = experiment.run(lambda amount=1, note="": None).result
        scores = result["metrics"] | {"average_precision": result["average_precision"]}
        yield row(Path(model).name, class_weights, thresholds, seed, **scores) | {"hardware": result["hardware"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("--problems", nargs="+", help="the first words of their names; by default, all")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    rows = []
    for task in problems():
        if arguments.problems and task.name.split()[0] not in arguments.problems:
            continue
        for row in measure(task, arguments.model, arguments.seeds):
            rows.append(row)
            if arguments.out:
                store(rows, arguments.out)
    report(rows, None)


if __name__ == "__main__":
    main()
