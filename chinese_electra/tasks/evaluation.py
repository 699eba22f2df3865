"""Evaluate predictions without a model: the recorded scores, error analysis, and the `score` command."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from chinese_electra.common.errors import UserError
from chinese_electra.common.log import logger
from chinese_electra.common.paths import user_path
from chinese_electra.readers.columns import Columns
from chinese_electra.readers.data_file import DataFile
from chinese_electra.tasks.catalog import Task, load_task
from chinese_electra.tasks.kinds import choose_kind
from chinese_electra.tasks.kinds.base import Confusion, Kind, Prediction
from chinese_electra.tasks.rare_classes import average_precision
from chinese_electra.tasks.subsets import with_split

_LEAST_SHARE_OF_HEADROOM = 0.02
"""A collapsed model still gets a few examples right by chance."""


def assess(task: Task, split: str, predictions: Sequence[Prediction]) -> dict[str, Any]:
    """`unseen` scores the examples whose input is not in train. It is None where that is all of them, or none."""
    kind, train, examples = task.kind, task.splits["train"], task.splits[split]
    seen = set(map(kind.input_of, train))
    fresh = [pair for pair in zip(examples, predictions, strict=True) if kind.input_of(pair[0]) not in seen]
    unseen = None
    if 0 < len(fresh) < len(examples):
        unseen = {"rows": len(fresh), "metrics": kind.score(*zip(*fresh, strict=True))}
    return {
        "metrics": kind.score(examples, predictions),
        "scoring": kind.scoring,
        "rows_in_train": len(examples) - len(fresh),
        "unseen": unseen,
    }


def has_collapsed(score: float, floor: float, predictions: Sequence[Prediction]) -> bool:
    """Whether a run is hardly better than `floor`, the best constant guess, or gives every example one label."""
    labels = {prediction["label"] for prediction in predictions if "label" in prediction}
    return len(labels) == 1 or score - floor <= _LEAST_SHARE_OF_HEADROOM * (100 - floor)


def average_precisions(
    kind: Kind, examples: Sequence[Any], labels: Sequence[str], scores: Any
) -> tuple[float | None, dict[str, float]]:
    """Overall, and for each label that occurs. `scores` has a row for each example, with a score for each label.

    The overall one is their mean. Of two classes that exclude each other, it is the rarer one's.
    """
    scores, truth = np.asarray(scores), kind.truth(examples, labels)
    counts = truth.sum(0)
    by_label = {labels[at]: average_precision(scores[:, at], truth[:, at]) for at in np.flatnonzero(counts).tolist()}
    if len(by_label) == len(labels) == 2 and (truth.sum(1) == 1).all():
        return by_label[labels[int(counts[1] <= counts[0])]], by_label
    return fmean(by_label.values()) if by_label else None, by_label


def analyse(kind: Kind, examples: Sequence[Any], predictions: Sequence[Prediction]) -> dict[str, list[dict[str, Any]]]:
    """`per_class`, commonest first; `confusion`, the matrix's cells that are not 0; and `mistakes`, worst first."""
    compared = [kind.compare(*pair) for pair in zip(examples, predictions, strict=True)]
    cells = Counter(confusion for each in compared for confusion in each.confusions)
    wrong = [index for index, each in enumerate(compared) if each.severity]
    return {
        "per_class": _per_class(cells),
        "confusion": [
            {"gold": gold, "predicted": predicted, "count": count}
            for (gold, predicted), count in sorted(cells.items(), key=lambda cell: (-cell[1], str(cell[0])))
        ],
        **kind.analysis(examples, predictions),
        "mistakes": [
            {
                "example": index + 1,
                "text": kind.shown_text(examples[index]),
                "gold": compared[index].gold,
                "predicted": compared[index].predicted,
                "score": predictions[index].get("score"),
            }
            for index in sorted(wrong, key=lambda index: -compared[index].severity)
        ],
    }


def _per_class(cells: Counter[Confusion]) -> list[dict[str, Any]]:
    support, predicted = Counter[str | None](), Counter[str | None]()
    for (gold, predicted_label), count in cells.items():
        support[gold] += count
        predicted[predicted_label] += count
    labels = sorted((label for label in {*support, *predicted} if label is not None), key=lambda n: (-support[n], n))
    return [
        {
            "label": label,
            "precision": 100 * cells[label, label] / max(predicted[label], 1),
            "recall": 100 * cells[label, label] / max(support[label], 1),
            "f1": 200 * cells[label, label] / (support[label] + predicted[label]),
            "support": support[label],
        }
        for label in labels
    ]


def score(
    *,
    predictions: str | Path,
    gold: str | Path | None = None,
    task: str | Path | None = None,
    split: str | None = None,
    kind: str | None = None,
    text_column: str | None = None,
    pair_column: str | None = None,
    label_column: str | None = None,
    encoding: str | None = None,
    offsets: str | None = None,
    label_separator: str | None = None,
    strict: bool = False,
) -> dict[str, float]:
    """Score a file of predictions by the official metrics, from 0 to 100. Needs no model.

    Args:
        gold: A labelled file in any format that `finetune` reads. Examples without a label are left out.
        predictions: The output of `predict`, or the task's official form: a JSON object from id to answer, a CoNLL
            file, or a label for each row.
        task: In place of `gold`, a named task. Its reported split is the gold, unless `split` names another.
        kind: As for `finetune`, where it should not be detected from `gold`.
        text_column, pair_column, label_column, label_separator, encoding, offsets: Of `gold`, as for `finetune`.
        strict: In CoNLL files, count only well-formed tag sequences. By default tags are read as conlleval does.

    Returns:
        `accuracy` and `macro_f1`; for NER `f1`, `precision`, `recall` and CLUENER's `mention_macro_f1`; for reading
        comprehension `em` and `f1`; for multiple choice `accuracy`; for multi-label classification `micro_f1` and
        `macro_f1`; for regression `spearman`, `pearson` and `mae`, which is in the scores' own unit. Predictions of
        classes that have their `probabilities` also get `average_precision`.

    Raises:
        UserError: A file cannot be read, or the two do not belong together.
    """
    columns = Columns(text_column, pair_column, label_column)
    if task is not None and not (gold or kind or columns.given() or label_separator or encoding or offsets):
        loaded, split = with_split(load_task(task), split)
        return _score(loaded.kind, loaded.splits[split], user_path(predictions), strict)
    if gold is None or task is not None or split is not None:
        raise UserError("Give either --task NAME (with --split), or --gold FILE (with --kind and the column flags).")
    is_one_file = user_path(gold).resolve() == user_path(predictions).resolve()
    file = DataFile(
        gold,
        columns,
        encoding=encoding,
        offsets=offsets,
        label_separator=label_separator,
        strict_tags=strict,
        holds_predictions_too=is_one_file,
    )
    task_kind = choose_kind(kind, file)
    columns = task_kind.find_columns(file, labelled=True)
    examples = list(task_kind.merged(list(task_kind.read(file, columns))).values())
    if not kind:
        task_kind.confirm_kind(file, columns, examples, f"pass --kind {task_kind.name}")
    if not any(map(task_kind.is_labelled, examples)):
        raise UserError(f"{gold} has no labels, so nothing can be scored. Give a labelled split, such as dev.")
    metrics = _score(task_kind, examples, user_path(predictions), strict)
    if is_one_file and round(metrics[task_kind.metrics[0]], 6) == 100:
        logger.warning(
            f"{gold} was probably scored against its own labels. Name the column of predictions 'prediction'."
        )
    return metrics


def _score(kind: Kind, examples: list[Any], predictions: Path, strict: bool) -> dict[str, float]:
    found = kind.read_predictions(DataFile(predictions, plain_lines=True, strict_tags=strict), examples)
    labelled = list(filter(kind.is_labelled, examples))
    metrics = kind.score(labelled, found)
    if kind.has_classes and all(probabilities := [each.get("probabilities") for each in found]):
        labels = kind.labels(labelled)
        overall, _ = average_precisions(
            kind, labelled, labels, [[(each or {}).get(label, 0) for label in labels] for each in probabilities]
        )
        metrics |= {} if overall is None else {"average_precision": overall}
    return metrics
