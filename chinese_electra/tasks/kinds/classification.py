"""One label for a text, or for a pair of texts."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from chinese_electra.common.errors import UserError
from chinese_electra.readers.columns import LABEL_NAMES, Columns, is_named
from chinese_electra.readers.data_file import DataFile
from chinese_electra.readers.records import Record, quote
from chinese_electra.tasks import rare_classes
from chinese_electra.tasks.findings import CheckedFile, Finding, finding
from chinese_electra.tasks.heads import Head
from chinese_electra.tasks.kinds.base import BaselineResult, Comparison, Outputs, Prediction, as_records
from chinese_electra.tasks.kinds.multilabel import indicator_columns
from chinese_electra.tasks.kinds.texts import (
    MISSING,
    TextExample,
    TextKind,
    are_pairs,
    normalise_label,
    read_probabilities,
    sorted_labels,
    unguarded,
)
from chinese_electra.tasks.label_forms import (
    LIST_SEPARATORS,
    SCORE_NAMES,
    UNUSUAL_SEPARATORS,
    combinations,
    find_score,
    find_several_labels,
    read_number,
    split_labels,
)
from chinese_electra.tasks.metrics import MetricTerm
from chinese_electra.tasks.settings import FinetuneSettings, SettingsTable, raised_head_learning_rates

if TYPE_CHECKING:
    from chinese_electra.tasks.catalog import Task

_MAY_BE_MISSING = ("NA", "None")
"""R and Python write these for no value, and relation extraction uses them for the class of no relation."""
# Among these, `nan` is the ISO 639-3 code of Min Nan.
_LANGUAGE_CODE = re.compile(r"(cmn|yue|wuu|hak|gan|hsn|cjy|cdo|cpx|mnp|lzh|zho|zh|eng|en|jpn|ja|kor|ko)([-_]\w+)*")
_MANY_CLASSES = 10
_RARE_CLASS_SETTINGS: dict[str, Any] = {"class_weights": "balanced"}
"""The best in benchmarks/experiments/rare_classes.py."""
_FEWEST_GIVEAWAYS = 3
_GIVEAWAY_PRECISION = 0.95


def _read_label(record: Record, name: str, *, is_language: bool = False) -> str:
    value = record.fields.get(name)
    # Annotation tools give a list even for one label.
    is_list_of_one = isinstance(value, list) and len(value) == 1
    label = normalise_label(record.as_text(record.fields[name][0], name) if is_list_of_one else record.text(name))
    return "" if MISSING.fullmatch(label) and not (is_language and label == "nan") else label


class Classification(TextKind):
    name = "classification"
    head = Head()
    metrics = ("accuracy", "macro_f1")
    scoring = "accuracy; macro F1 over the labels in the gold or the predictions"
    no_prediction: ClassVar[Prediction] = {"text": "", "label": None, "score": None, "truncated": False}
    task_keys = ("rename_labels", "segmented", "prompt")
    has_named_labels = True
    has_classes = True

    def recognises(self, file: DataFile) -> bool:
        return True

    def find_columns(self, file: DataFile, *, labelled: bool, paired: bool | None = None) -> Columns:
        columns = super().find_columns(file, labelled=labelled, paired=paired)
        if columns.label and (found := [each for each in _MAY_BE_MISSING if each in file.finder.values(columns.label)]):
            file.note(f"the labels {quote(found)} are read as classes. If they mean no label, empty those cells.")
        return columns

    def read(self, file: DataFile, columns: Columns) -> Iterator[TextExample]:
        values = file.finder.values(columns.label) if columns.label else []
        # SNLI and OCNLI mark a pair on which their annotators disagreed with "-".
        no_label = {"", "-"} if columns.pair and "entailment" in values else {""}
        is_language = any(map(_LANGUAGE_CODE.fullmatch, values))
        for record in file:
            label = _read_label(record, columns.label, is_language=is_language) if columns.label else ""
            yield self.example(record, columns, None if label in no_label else label)

    def confirm_kind(self, file: DataFile, columns: Columns, examples: Sequence[TextExample], remedy: str) -> None:
        """Several labels in a cell, or scores, would train without complaint, with a class for each distinct value."""
        column, labels = columns.label or "", list(self.label_counts(examples))
        if several := find_several_labels(labels):
            label, separator = several
            flags = f"--kind multilabel with --label-separator {separator!r}"
            problem = f"several labels in one cell, {quote(label)}. If so, use {flags}"
        elif label := find_score(labels, column) or "":
            problem = f"continuous scores, such as {quote(label)}. If so, use --kind regression"
        else:
            return
        message = f"{quote(column)} seems to hold {problem}. If each value really is one class, {remedy}."
        record = next((each for each in file.from_the_start() if str(each.fields.get(column)).strip() == label), None)
        raise record.error(message) if record else UserError(f"{file.path}: {message}")

    def doubts(self, file: DataFile, columns: Columns, examples: Sequence[TextExample]) -> Iterator[str]:
        labels, finder = self.labels(examples), file.finder
        if not file.columns.label and not is_named(str(columns.label), LABEL_NAMES):
            for name in filter(SCORE_NAMES.search, finder.usable(columns.given())):
                if find_score(set(filter(None, finder.values(name))), name):
                    yield f"{quote(columns.label)} is predicted. For the scores in {quote(name)}, use --label-column."
        if not file.columns.label and not is_named(str(columns.label), LABEL_NAMES[:1]):
            indicators = indicator_columns(file, [columns.text, columns.pair])
            if columns.label in indicators:
                flag = f"--label-column {quote(','.join(indicators))}"
                yield f"only {quote(columns.label)} is predicted. If each column of 0 and 1 is a label, pass {flag}."
        if len(labels) > 2 and all(read_number(label) is not None for label in labels):
            yield "the labels are numbers, and each is read as a class. For ratings on a scale, pass --kind regression."
            return
        usual = (each for family in LIST_SEPARATORS for each in family)
        joined = chain(
            ((label, each) for each in usual for label in labels if len(split_labels(label, each)) > 1),
            ((label, each) for each in UNUSUAL_SEPARATORS for label in combinations(labels, each)),
        )
        for label, separator in islice(joined, 1):
            yield (
                f"{quote(label)} is read as one class, with {quote(separator)} as part of its name. If it is "
                f"several labels, pass --label-separator {separator!r}."
            )

    def read_predictions(self, file: DataFile, examples: Sequence[TextExample]) -> list[Prediction]:
        file, labels = as_records(file, examples), self.labels(examples)
        name = self.prediction_column(file, "label", LABEL_NAMES)
        predictions = [
            {"label": unguarded(_read_label(record, name, is_language="nan" in labels), labels)}
            | read_probabilities(record, labels)
            for record in self.matched_records(file, examples)
        ]
        if {prediction["label"] for prediction in predictions}.isdisjoint(labels):
            raise file.sample[0].error(
                f"no prediction is one of the gold labels, {quote(labels)}; found {quote(predictions[0]['label'])}. "
                "Use the same names."
            )
        return predictions

    def stratum(self, example: TextExample) -> str:
        return example.label or ""

    def label_counts(self, examples: Sequence[TextExample]) -> Counter[str]:
        return Counter(example.label for example in examples if example.label is not None)

    def adapted_settings(self, examples: Sequence[TextExample], metric: str) -> dict[str, Any]:
        """Favouring rare classes costs accuracy, so a task that is ranked by accuracy stays as it is."""
        return _RARE_CLASS_SETTINGS if metric == self.default_metric(examples) == "macro_f1" else {}

    def adapted_learning_rates(self, examples: Sequence[TextExample]) -> SettingsTable:
        return raised_head_learning_rates(2e-3) if len(self.label_counts(examples)) >= _MANY_CLASSES else {}

    def default_metric(self, examples: Sequence[TextExample]) -> str:
        """With very unequal classes, a model that never predicts the rare ones has a high accuracy."""
        return "macro_f1" if rare_classes.are_very_unequal(self.label_counts(examples).values()) else "accuracy"

    @property
    def sections(self) -> tuple[str, ...]:
        return "single_texts", "pairs"

    def section_for(self, examples: Sequence[TextExample]) -> str:
        return "pairs" if are_pairs(examples) else "single_texts"

    def labels(self, examples: Sequence[TextExample]) -> list[str]:
        return sorted_labels(self.label_counts(examples))

    def targets(self, example: TextExample, label_ids: Mapping[str, int]) -> list[int]:
        return [label_ids[example.label]]

    def probabilities(self, example: TextExample, outputs: Outputs) -> np.ndarray:
        """The most confident window's. In a mean, it would be outweighed by many windows with no evidence."""
        return max((probs for _, probs in outputs), key=np.max)

    def decode(
        self, example: TextExample, outputs: Outputs, labels: Sequence[str], settings: FinetuneSettings
    ) -> Prediction:
        probs = self.probabilities(example, outputs)
        label, score = labels[int(probs.argmax())], round(float(probs.max()), 4)
        return self.echo(example) | {"label": label, "score": score, "truncated": outputs[0][0].truncated}

    def classes_of(self, example: TextExample) -> Sequence[str]:
        return [example.label]

    def class_weights(self, examples: Sequence[TextExample], labels: Sequence[str], rule: str) -> np.ndarray:
        """Their mean over the examples is 1, so that the loss keeps its scale."""
        counts = self.counts_in_order(examples, labels)
        weights = rare_classes.weights_by_rule(rule, labels, 1 / counts.clip(min=1))
        return weights * counts.sum() / (weights @ counts)

    def choose_thresholds(
        self, train: Sequence[TextExample], labels: Sequence[str], probs: np.ndarray, truth: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The thresholds add up to 1, and the class with the highest ratio of probability to threshold wins."""
        offsets = rare_classes.best_offsets(np.log(probs.clip(min=1e-30)), truth, self.counts_in_order(train, labels))
        return self.head.activation(-offsets), offsets

    def metric_terms(self, metric: str, example: TextExample, prediction: Prediction) -> list[MetricTerm]:
        is_right = example.label == prediction["label"]
        if metric == "accuracy":
            return [("", is_right, 1)]
        return [(str(label), is_right, 1) for label in (example.label, prediction["label"])]

    def compare(self, example: TextExample, prediction: Prediction) -> Comparison:
        gold, predicted = example.label, prediction["label"]
        return Comparison(gold, predicted, 0 if gold == predicted else 1 + prediction["score"], [(gold, predicted)])

    def majority(self, train: Sequence[TextExample], examples: Sequence[TextExample]) -> list[Prediction]:
        ((commonest, _),) = self.label_counts(train).most_common(1)
        return [{"label": commonest} for _ in examples]

    def fit_baseline(self, task: "Task", split: str) -> BaselineResult:
        from chinese_electra.tasks import tf_idf  # scikit-learn is slow to import

        if task.adapted_settings:
            return tf_idf.fit_rare_classes(task, split)
        return tf_idf.fit_and_predict(tf_idf.Classifier, task, split)

    def check_training_data(self, checked: CheckedFile) -> Iterator[Finding]:
        counts = self.label_counts(checked.examples)
        yield from self._check_giveaways(checked, counts) if len(counts) > 1 else self.check_for_one_label(checked)
        if rare_classes.are_very_unequal(counts.values()):
            (_, most), *_, (rarest, fewest) = counts.most_common()
            record = next(item.record for item in checked.items if item.example.label == rarest)
            yield from finding(
                "unequal_classes",
                "note",
                [checked.place(record, quote(rarest))],
                f"Rows of the rarest class, against {most:,} of the commonest",
                "finetune then aims for macro F1, not accuracy. See its --class-weights and --tune-thresholds.",
                fewest,
            )

    def _check_giveaways(self, checked: CheckedFile, counts: Counter[str]) -> Iterator[Finding]:
        """A label gives itself away if half of its texts contain it, and hardly any other texts do."""
        examples = checked.examples
        texts = ["\n".join(self.texts(example)) for example in examples]
        patterns = {label: _mention(label) for label in counts if counts[label] >= _FEWEST_GIVEAWAYS}
        mentions: dict[str, list[int]] = {label: [] for label in patterns}
        for index, example in enumerate(examples):
            if example.label in patterns and patterns[example.label].search(texts[index]):
                mentions[example.label].append(index)
        giveaways = sorted(
            index
            for label, own in mentions.items()
            if len(own) >= max(counts[label] / 2, _FEWEST_GIVEAWAYS)
            and len(own) >= _GIVEAWAY_PRECISION * sum(bool(patterns[label].search(text)) for text in texts)
            for index in own
        )
        return finding(
            "label_in_text",
            "warning",
            [
                checked.place(checked.items[index].record, f"{quote(examples[index].label)} in {quote(texts[index])}")
                for index in giveaways
            ],
            "Texts that hold their own label, which texts of other labels hardly ever do",
            "The model will copy it. Unless new texts hold it too, remove it, or check --text-column.",
        )


def _mention(label: str) -> re.Pattern[str]:
    """A number or a single character is a mention only where it is not part of a longer word."""
    if len(label) > 1 and not label.isascii():
        return re.compile(re.escape(label))
    word = r"\w" if len(label) == 1 or label.isdecimal() else "A-Za-z"
    return re.compile(f"(?<![{word}]){re.escape(label)}(?![{word}])", re.IGNORECASE)
