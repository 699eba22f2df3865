"""Choose the defaults for very unequal classes: class weights and tuned thresholds, for a network and for TF-IDF.

    python -m benchmarks.experiments.rare_classes MODEL [--seeds 1] [--out benchmarks/results/rare_classes.csv]

Each problem is sampled from a task's training split, and scored on another sample of that split with the same class
shares. No split that the project reports is read. The settings are otherwise those of a user's own file.
"""

import argparse
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from random import Random
from typing import Any

import pandas as pd

from benchmarks.speed.report import report, store
from chinese_electra.common.resolver import find_model
from chinese_electra.finetuning.model_folder import load_defaults
from chinese_electra.finetuning.training import Experiment
from chinese_electra.tasks import tf_idf
from chinese_electra.tasks.catalog import Task, load_task
from chinese_electra.tasks.evaluation import average_precisions
from chinese_electra.tasks.own_files import OWN_FILE_SETTINGS

_KEYS = ("problem", "learner", "class_weights", "tune_thresholds", "seed")
_CLASS_WEIGHTS = ("none", "sqrt", "balanced")
_NETWORK_CHOICES = (*((rule, False) for rule in _CLASS_WEIGHTS), ("none", True))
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
    settings = {"all": OWN_FILE_SETTINGS | {"max_length": _MAX_LENGTH}}
    return Task(name, replace(task.spec, metric="macro_f1", settings=settings, adapt_to_data=True), splits)


def problems() -> Iterator[Task]:
    tnews, reviews = load_task("tnews"), load_task("chnsenticorp")
    yield sampled(tnews, "education 2%", lambda label: str(label == "108"), {"True": 40, "False": 1960}, 2)
    yield sampled(reviews, "bad reviews 4%", str, {"0": 50, "1": 1200}, 1.5)
    tail = {label: round(500 * 0.75**rank) for rank, label in enumerate(tnews.spec.labels)}
    yield sampled(tnews, "15 topics, 500 to 9", str, tail, 2)


def tf_idf_scores(task: Task, class_weights: str, thresholds: bool) -> dict[str, Any]:
    kind, tune = task.kind, task.splits["tune"]
    predictions, _ = tf_idf.fit_rare_classes(task, "tune", class_weights, thresholds)
    margins = [prediction["margins"] for prediction in predictions]
    precision, _ = average_precisions(kind, tune, kind.labels(task.splits["train"]), margins)
    return kind.score(tune, predictions) | {"average_precision": precision}


def plain_tf_idf_scores(task: Task) -> dict[str, Any]:
    predictions, _ = tf_idf.fit_and_predict(
        tf_idf.Classifier, replace(task, spec=replace(task.spec, metric=None)), "tune"
    )
    return task.kind.score(task.splits["tune"], predictions)


def network_scores(task: Task, source: str, class_weights: str, thresholds: bool, seed: int) -> dict[str, Any]:
    changes = {"class_weights": class_weights, "tune_thresholds": thresholds}
    result = (
        Experiment(source, task, "tune", seed, changes, load_defaults(source))
        .run(lambda amount=1, note="": None)
        .result
    )
    return result["metrics"] | {"average_precision": result["average_precision"], "hardware": result["hardware"]}


def runs(task: Task, model: str, seeds: int) -> Iterator[tuple[tuple[Any, ...], Callable[[], dict[str, Any]]]]:
    """Each run's values of `_KEYS` after the problem's name, and the function that scores it."""
    yield ("tf-idf, as for equal classes", "none", False, 0), partial(plain_tf_idf_scores, task)
    for choice in product(_CLASS_WEIGHTS, (False, True)):
        yield ("tf-idf", *choice, 0), partial(tf_idf_scores, task, *choice)
    for seed, choice in product(range(100, 100 + seeds), _NETWORK_CHOICES):
        yield (Path(model).name, *choice, seed), partial(network_scores, task, find_model(model), *choice, seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--out", type=Path, help="runs that this file already holds are not repeated")
    arguments = parser.parse_args()
    out = arguments.out
    rows = pd.read_csv(out).to_dict("records") if out and out.exists() else []
    done = {tuple(row[name] for name in _KEYS) for row in rows}
    for task in problems():
        for choice, measure in runs(task, arguments.model, arguments.seeds):
            if (key := (task.name, *choice)) not in done:
                scores = {name: round(each, 1) if isinstance(each, float) else each for name, each in measure().items()}
                rows.append(dict(zip(_KEYS, key, strict=True)) | scores)
                rows.sort(key=lambda row: [row[name] for name in _KEYS])
                if out:
                    store(rows, out)
    report(rows, None)


if __name__ == "__main__":
    main()
