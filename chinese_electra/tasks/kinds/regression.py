"""A continuous score for a text, or for a pair of texts."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from chinese_electra.common.errors import UserError
from chinese_electra.readers.columns import LABEL_NAMES, Columns, names_an_outcome
from chinese_electra.readers.data_file import DataFile
from chinese_electra.readers.records import Record, quote
from chinese_electra.tasks.findings import CheckedFile, Finding, finding
from chinese_electra.tasks.heads import RegressionHead
from chinese_electra.tasks.kinds.base import BaselineResult, Comparison, Outputs, Prediction, as_records
from chinese_electra.tasks.kinds.texts import MISSING, TextExample, TextKind
from chinese_electra.tasks.label_forms import SCORE_NAMES, find_score, read_number
from chinese_electra.tasks.metrics import CorrelationStats
from chinese_electra.tasks.settings import FinetuneSettings

if TYPE_CHECKING:
    from chinese_electra.tasks.catalog import Task

_PREDICTED = re.compile(r"(?i)pred|预测|預測")
_SCORE_BANDS = 5
_OUTLIER_DISTANCE = 5
"""In units of the range between the 5th and the 95th percentile."""


def _read_score(record: Record, name: str) -> float | None:
    value = record.fields.get(name)
    # Annotation tools give a list even for one rating.
    cell = record.as_text(value[0], name) if isinstance(value, list) and len(value) == 1 else record.text(name)
    if not cell.strip() or MISSING.fullmatch(cell.strip()) or cell.strip() in ("NA", "None"):
        return None
    if (score := read_number(cell)) is None:
        raise record.error(f"{quote(name)} should be a number, such as 3.5; found {quote(cell)}. Correct or empty it.")
    return score


def _cells(values: Sequence[Any]) -> list[str]:
    cells = (str(value[0] if isinstance(value, list) and len(value) == 1 else value).strip() for value in values)
    return [cell for cell in cells if cell not in ("", "[]", "None") and not MISSING.fullmatch(cell)]


def _is_numeric(file: DataFile, name: str) -> bool:
    cells = _cells(file.finder.values(name))
    return 2 * sum(read_number(cell) is not None for cell in cells) > len(cells)


def _scores(examples: Sequence[TextExample]) -> np.ndarray:
    return np.array([example.label for example in examples], float)


def _outliers(scores: np.ndarray) -> tuple[np.ndarray, str]:
    """The indices of the scores far outside the usual range, and that range in words."""
    low, high = np.percentile(scores, [5, 95], method="nearest")
    margin = _OUTLIER_DISTANCE * (high - low) or np.inf
    return np.flatnonzero((scores < low - margin) | (scores > high + margin)), f"{low:g} to {high:g}"


def _predicted(predictions: Sequence[Prediction]) -> np.ndarray:
    return np.array([prediction["score"] for prediction in predictions], float)


class Regression(TextKind):
    """An example's label is its score."""

    name = "regression"
    head = RegressionHead()
    metrics = ("spearman", "pearson", "mae")
    errors = ("mae",)
    scoring = "Spearman and Pearson correlation, times 100; mean absolute error, in the scores' own unit"
    no_prediction: ClassVar[Prediction] = {"text": "", "score": None, "truncated": False}

    def recognises(self, file: DataFile) -> bool:
        """By the column that classification would take. If there is none, or it is constant, by a numeric one."""
        for find in (super().find_label_columns, self.find_label_columns):
            with suppress(UserError):
                (name,) = find(file, self.named_texts(file))
                if len(cells := _cells(file.distinct_values[name])) > 1:
                    return _is_numeric(file, name) and bool(find_score(cells, name))
        return False

    def find_label_columns(self, file: DataFile, taken: Sequence[str | None]) -> list[str]:
        finder = file.finder
        named = finder.by_name("--label-column", file.columns.label, LABEL_NAMES, taken)
        if named and (file.columns.label or _is_numeric(file, named)):
            return [named]
        numeric = [name for name in finder.usable(taken) if _is_numeric(file, name) and not names_an_outcome(name)]
        if len(numeric) > 1:
            continuous = [name for name in numeric if find_score(set(_cells(finder.values(name))), name)]
            numeric = list(filter(SCORE_NAMES.search, numeric)) or continuous or numeric
        return [finder.only("--label-column", numeric or ([named] if named else []))]

    def read(self, file: DataFile, columns: Columns) -> Iterator[TextExample]:
        for record in file:
            yield self.example(record, columns, _read_score(record, columns.label) if columns.label else None)

    def doubts(self, file: DataFile, columns: Columns, examples: Sequence[TextExample]) -> Iterator[str]:
        scores = _scores(examples)
        yield (
            f"{quote(columns.label)} is read as continuous scores, from {scores.min():g} to {scores.max():g}. "
            "If each value is a class, pass --kind classification."
        )
        outliers, usual = _outliers(scores)
        for example in (examples[index] for index in outliers[:1]):
            yield (
                f"{quote(example.text)} has the score {example.label:g}, far outside the usual {usual}. If that is a "
                "total or a code for no score, delete it. `check-data` finds all such rows."
            )

    def read_predictions(self, file: DataFile, examples: Sequence[TextExample]) -> list[Prediction]:
        file = as_records(file, examples)
        named = list(filter(_PREDICTED.search, file.finder.names))  # such as predicted_score
        named = ["prediction"] if "prediction" in named else named
        name = named[0] if len(named) == 1 else self.prediction_column(file, "score", LABEL_NAMES)
        predictions = []
        for record in self.matched_records(file, examples):
            if (score := _read_score(record, name)) is None:
                raise record.error(f"{quote(name)} is empty. Give a score for each labelled example.")
            predictions.append({"score": score})
        return predictions

    def labels(self, examples: Sequence[TextExample]) -> list[str]:
        return ["score"]

    def nothing_to_learn(self, examples: Sequence[TextExample]) -> str | None:
        return None if np.ptp(_scores(examples)) else f"every training example has the score {examples[0].label:g}"

    def targets(self, example: TextExample, label_ids: Mapping[str, int]) -> list[float]:
        return [example.label]

    def output_scaling(self, examples: Sequence[TextExample], labels: Sequence[str]) -> tuple[float, np.ndarray]:
        """The head learns standardised scores, so one learning rate suits every unit."""
        scores = _scores(examples)
        return float(scores.std()), scores.mean(keepdims=True)

    def decode(
        self, example: TextExample, outputs: Outputs, labels: Sequence[str], settings: FinetuneSettings
    ) -> Prediction:
        score = np.mean([values[0] for _, values in outputs])
        return self.echo(example) | {"score": float(f"{score:.6g}"), "truncated": outputs[0][0].truncated}

    def stock_example(self, *, paired: bool, options: str = ', function_to_apply="none"') -> str:
        return super().stock_example(paired=paired, options=options)

    def score(self, examples: Sequence[TextExample], predictions: Sequence[Prediction]) -> dict[str, float]:
        correlations = {name: self.metric_stats(name, examples, predictions).score() for name in self.metrics[:2]}
        return correlations | {"mae": float(np.abs(_scores(examples) - _predicted(predictions)).mean())}

    def metric_stats(
        self, metric: str, examples: Sequence[TextExample], predictions: Sequence[Prediction]
    ) -> CorrelationStats:
        groups = list(map(self.group, examples))
        return CorrelationStats.of(groups, _scores(examples), _predicted(predictions), by_rank=metric == "spearman")

    def compare(self, example: TextExample, prediction: Prediction) -> Comparison:
        return Comparison(f"{example.label:g}", f"{prediction['score']:g}", abs(example.label - prediction["score"]))

    def analysis(self, examples: Sequence[TextExample], predictions: Sequence[Prediction]) -> dict[str, Any]:
        """The error in each fifth of the gold scores' range, which shows a model that stays near the mean."""
        gold, predicted = _scores(examples), _predicted(predictions)
        bands = np.digitize(gold, np.linspace(gold.min(), gold.max(), _SCORE_BANDS + 1)[1:-1])
        return {
            "by_score": [
                {
                    "from": float(gold[members].min()),
                    "to": float(gold[members].max()),
                    "mean_prediction": float(predicted[members].mean()),
                    "mae": float(np.abs(gold - predicted)[members].mean()),
                    "support": int(members.sum()),
                }
                for members in (bands == band for band in np.unique(bands))
            ]
        }

    def majority(self, train: Sequence[TextExample], examples: Sequence[TextExample]) -> list[Prediction]:
        """The median, which is the constant with the least absolute error."""
        median = float(np.median(_scores(train)))
        return [{"score": median} for _ in examples]

    def fit_baseline(self, task: "Task", split: str) -> BaselineResult:
        from chinese_electra.tasks import tf_idf  # scikit-learn is slow to import

        return tf_idf.fit_and_predict(tf_idf.Regressor, task, split)

    def check(self, checked: CheckedFile) -> Iterator[Finding]:
        indices, usual = _outliers(_scores(checked.examples))
        outliers = [checked.items[index] for index in indices]
        return finding(
            "outlying_scores",
            "warning",
            [checked.place(item.record, f"{item.example.label:g}") for item in outliers],
            f"Scores far outside the usual range of {usual}",
            "They dominate a squared error. Look for a code such as 999, or train on the scores' logarithms.",
        )

    def check_training_data(self, checked: CheckedFile) -> Iterator[Finding]:
        return self.check_for_one_label(checked)
