"""Evaluate predictions without a model: the recorded scores, error analysis, and the `score` command."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.common.log import logger
from chinese_electra.common.paths import user_path
from chinese_electra.readers.columns import Columns
from chinese_electra.readers.data_file import DataFile
from chinese_electra.tasks import metrics
from chinese_electra.tasks.catalog import Task, load_task
from chinese_electra.tasks.kinds import detect_kind, find_kind
from chinese_electra.tasks.kinds.base import Kind, Prediction
from chinese_electra.tasks.kinds.choice import ChoiceQuestion
from chinese_electra.tasks.kinds.classification import TextExample
from chinese_electra.tasks.kinds.mrc import Question
from chinese_electra.tasks.kinds.ner import TaggedText
from chinese_electra.tasks.subsets import with_split
from chinese_electra.tasks.task_data import BY_FLAG, require_plain_classes

# --- The scores that every result records, whether a network or a baseline made the predictions.

# A collapsed model still gets a few rows right by luck.
_LEAST_SHARE_OF_HEADROOM = 0.02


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


# --- Where a model goes wrong: scores for each class, what it takes for what, and its worst mistakes.

Confusion = tuple[str | None, str | None]
"""The gold class and the predicted one. None where the other side has no entity at those characters."""


@dataclass(frozen=True)
class _Verdict:
    confusions: list[Confusion]
    text: str
    gold: str
    predicted: str
    severity: float
    """0 for no mistake."""


def _judge_label(example: TextExample, prediction: Prediction) -> _Verdict:
    gold, guess = str(example.label), prediction["label"]
    text = example.text if example.pair is None else f"{example.text} | {example.pair}"
    return _Verdict([(gold, guess)], text, gold, guess, (gold != guess) * (1 + prediction["score"]))


def _judge_entities(example: TaggedText, prediction: Prediction) -> _Verdict:
    gold = set(example.entities)
    guessed = {(entity["start"], entity["end"], entity["type"]) for entity in prediction["entities"]}
    missed, spurious = sorted(gold - guessed), sorted(guessed - gold)
    confusions: list[Confusion] = [(kind, kind) for *_, kind in gold & guessed]
    unmatched = {(start, end): kind for start, end, kind in spurious}
    confusions += [(kind, unmatched.pop((start, end), None)) for start, end, kind in missed]
    confusions += [(None, kind) for kind in unmatched.values()]
    shown = (", ".join(f"{example.text[a:b]}/{kind}" for a, b, kind in spans) for spans in (missed, spurious))
    return _Verdict(confusions, example.text, next(shown), next(shown), len(missed) + len(spurious))


def _judge_span(example: Question, prediction: Prediction) -> _Verdict:
    answer = prediction["answer"]
    shortfall = 0 if metrics.exact_match(answer, example.answers) else 1 - metrics.f1(answer, example.answers)
    return _Verdict([], example.question, example.answers[0], answer, shortfall * (1 + prediction["score"]))


def _judge_choice(example: ChoiceQuestion, prediction: Prediction) -> _Verdict:
    assert example.answer is not None
    gold, guess = example.choices[example.answer], prediction["answer"]
    return _Verdict([], example.question, gold, guess, (gold != guess) * (1 + prediction["score"]))


_JUDGES: dict[str, Callable[[Any, Prediction], _Verdict]] = {
    "row": _judge_label,
    "token": _judge_entities,
    "span": _judge_span,
    "choice": _judge_choice,
}


def analyse(kind: Kind, examples: Sequence[Any], predictions: Sequence[Prediction]) -> dict[str, list[dict[str, Any]]]:
    """`per_class`, commonest first; `confusion`, its cells that are not 0; and all `mistakes`, worst first.

    The worst are those that the model was surest of; in NER, the texts with the most wrong entities.
    """
    verdicts = [_JUDGES[kind.predicts](*pair) for pair in zip(examples, predictions, strict=True)]
    cells = Counter(confusion for verdict in verdicts for confusion in verdict.confusions)
    wrong = sorted((index for index, each in enumerate(verdicts) if each.severity), key=lambda i: -verdicts[i].severity)
    return {
        "per_class": _per_class(cells),
        "confusion": [
            {"gold": gold, "predicted": guess, "count": count}
            for (gold, guess), count in sorted(cells.items(), key=lambda cell: (-cell[1], str(cell[0])))
        ],
        "mistakes": [
            {
                "example": index + 1,
                **{part: getattr(verdicts[index], part) for part in ("text", "gold", "predicted")},
                "score": predictions[index].get("score"),
            }
            for index in wrong
        ],
    }


def _per_class(cells: Counter[Confusion]) -> list[dict[str, Any]]:
    support, guessed = Counter[str | None](), Counter[str | None]()
    for (gold, guess), count in cells.items():
        support[gold] += count
        guessed[guess] += count
    labels = sorted((label for label in {*support, *guessed} if label is not None), key=lambda n: (-support[n], n))
    return [
        {
            "label": label,
            "precision": 100 * cells[label, label] / max(guessed[label], 1),
            "recall": 100 * cells[label, label] / max(support[label], 1),
            "f1": 200 * cells[label, label] / (support[label] + guessed[label]),
            "support": support[label],
        }
        for label in labels
    ]


# --- Score a file of predictions against a labelled file, by the official metrics. Needs no model and no torch.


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
    """Return the metrics, from 0 to 100.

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
    scorer = find_kind(kind) if kind else detect_kind(file)
    columns = scorer.find_columns(file, labelled=True)
    examples = list(scorer.merged(list(scorer.read(file, columns))).values())
    if not kind:
        require_plain_classes(scorer, file, columns, examples, BY_FLAG)
    if not any(map(scorer.is_labelled, examples)):
        raise UserError(f"{gold} has no labels, so nothing can be scored. Give a labelled split, such as dev.")
    metrics = _score(scorer, examples, user_path(predictions), strict)
    if is_one_file and metrics[scorer.metrics[0]] == 100:
        logger.warning(
            f"{gold} was probably scored against its own labels. Name the column of predictions 'prediction'."
        )
    return metrics


def _score(kind: Kind, examples: list[Any], predictions: Path, strict: bool) -> dict[str, float]:
    guesses = kind.read_predictions(DataFile(predictions, plain_lines=True, strict_tags=strict), examples)
    return kind.score(list(filter(kind.is_labelled, examples)), guesses)
