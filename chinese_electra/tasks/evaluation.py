"""Evaluate predictions without a model: the recorded scores, error analysis, and the `score` command."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.common.log import logger
from chinese_electra.common.paths import user_path
from chinese_electra.readers.columns import Columns
from chinese_electra.readers.data_file import DataFile
from chinese_electra.tasks.catalog import Task, load_task
from chinese_electra.tasks.kinds import detect_kind, find_kind
from chinese_electra.tasks.kinds.base import Confusion, Kind, Prediction
from chinese_electra.tasks.own_files import confirm_detected_kind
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
    strict: bool = False,
) -> dict[str, float]:
    """Score a file of predictions by the official metrics, from 0 to 100. Needs no model.

    Args:
        gold: A labelled file in any format that `finetune` reads. Examples without a label are left out.
        predictions: The output of `predict`, or the task's official form: a JSON object from id to answer, a CoNLL
            file, or a label for each row.
        task: In place of `gold`, a named task. Its reported split is the gold, unless `split` names another.
        kind: `classification`, `ner`, `mrc` or `choice`, where it should not be told from `gold`.
        text_column, pair_column, label_column, encoding, offsets: Of `gold`, as for `finetune`.
        strict: In CoNLL files, count only well-formed tag sequences. By default tags are read as conlleval does.

    Returns:
        `accuracy` and `macro_f1`; for NER `f1`, `precision`, `recall` and CLUENER's `mention_macro_f1`; for reading
        comprehension `em` and `f1`; for multiple choice `accuracy`.

    Raises:
        UserError: A file cannot be read, or the two do not belong together.
    """
    if task is not None and not (gold or kind or text_column or pair_column or label_column or encoding or offsets):
        loaded, split = with_split(load_task(task), split)
        return _score(loaded.kind, loaded.splits[split], user_path(predictions), strict)
    if gold is None or task is not None or split is not None:
        raise UserError("Give either --task NAME (with --split), or --gold FILE (with --kind and the column flags).")
    is_one_file = user_path(gold).resolve() == user_path(predictions).resolve()
    columns = Columns(text_column, pair_column, label_column)
    file = DataFile(
        gold, columns, encoding=encoding, offsets=offsets, strict_tags=strict, holds_predictions_too=is_one_file
    )
    task_kind = find_kind(kind) if kind else detect_kind(file)
    columns = task_kind.find_columns(file, labelled=True)
    examples = list(task_kind.merged(list(task_kind.read(file, columns))).values())
    if not kind:
        confirm_detected_kind(task_kind, file, columns, examples)
    if not any(map(task_kind.is_labelled, examples)):
        raise UserError(f"{gold} has no labels, so nothing can be scored. Give a labelled split, such as dev.")
    metrics = _score(task_kind, examples, user_path(predictions), strict)
    if is_one_file and metrics[task_kind.metrics[0]] == 100:
        logger.warning(
            f"{gold} was probably scored against its own labels. Name the column of predictions 'prediction'."
        )
    return metrics


def _score(kind: Kind, examples: list[Any], predictions: Path, strict: bool) -> dict[str, float]:
    found = kind.read_predictions(DataFile(predictions, plain_lines=True, strict_tags=strict), examples)
    return kind.score(list(filter(kind.is_labelled, examples)), found)
