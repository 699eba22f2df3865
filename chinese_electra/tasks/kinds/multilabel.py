"""Any number of labels for a text, or for a pair of texts."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from chinese_electra.common.errors import UserError
from chinese_electra.readers.columns import LABEL_NAMES, Columns, is_named, names_an_outcome, repeats_like_labels
from chinese_electra.readers.data_file import DataFile
from chinese_electra.readers.exports import chosen_labels, parse_cell
from chinese_electra.readers.records import Record, quote
from chinese_electra.tasks import rare_classes
from chinese_electra.tasks.findings import CheckedFile, Finding, finding, share
from chinese_electra.tasks.heads import MultilabelHead
from chinese_electra.tasks.kinds.base import BaselineResult, Comparison, Confusion, Outputs, Prediction, as_records
from chinese_electra.tasks.kinds.texts import (
    MISSING,
    TextExample,
    TextKind,
    normalise_label,
    read_probabilities,
    sorted_labels,
    unguarded,
)
from chinese_electra.tasks.label_forms import LIST_SEPARATORS, UNUSUAL_SEPARATORS, find_separators, split_labels
from chinese_electra.tasks.metrics import MetricTerm
from chinese_electra.tasks.settings import FinetuneSettings, SettingsTable, raised_head_learning_rates

if TYPE_CHECKING:
    from chinese_electra.tasks.catalog import Task

_ANY_SEPARATOR = tuple(separator for family in LIST_SEPARATORS for separator in family)
_LIST_NAMES = ("tags topics categories aspects 标签列表 主题 话题",)
_YES_OR_NO = dict.fromkeys(("1", "true", "yes", "y", "是", "√", "✓"), True) | dict.fromkeys(
    ("0", "false", "no", "n", "否", "×", ""), False
)
_MOST_STRAY_VALUES = 0.05
LabelReader = Callable[[Record], list[str] | None]
"""A record's labels, or None if it was not annotated."""


def _is_yes(value: Any) -> bool | None:
    """None for a value that is neither yes nor no."""
    cell = "" if value is None else normalise_label(str(value))
    return False if MISSING.fullmatch(cell) else _YES_OR_NO.get(cell.lower())


def _as_list(value: Any) -> Any:
    """A table's cell may spell out a list, or Label Studio's object of choices."""
    value = parse_cell(value)
    return (chosen_labels(value) or value) if isinstance(value, dict) else value


def _is_list_of_labels(value: Any) -> bool:
    return isinstance(value, list) and not any(isinstance(item, list | dict) for item in value)


def _cell_labels(record: Record, name: str, value: Any, separators: Sequence[str]) -> list[str] | None:
    value = _as_list(value)
    if _is_list_of_labels(value):
        parts = [record.as_text(item, name) for item in value]
    elif value is None or value != value or MISSING.fullmatch((cell := record.as_text(value, name)).strip()):
        return None
    else:
        parts = split_labels(cell, separators)
    return [label for part in parts if (label := normalise_label(part))]


def _is_mostly_yes_or_no(cells: Sequence[str]) -> bool:
    """A stray value is then reported with its line, and does not make a label's column go unread."""
    filled = list(filter(None, cells))
    return sum(_is_yes(cell) is None for cell in filled) <= _MOST_STRAY_VALUES * len(filled)


def indicator_columns(file: DataFile, taken: Sequence[str | None]) -> list[str]:
    """The columns that hold yes or no, if at least two of them hold both."""
    finder = file.finder
    names = [name for name in finder.usable(taken) if is_named(name, LABEL_NAMES) or not names_an_outcome(name)]
    names = [name for name in names if _is_mostly_yes_or_no(finder.values(name))]
    if len(names) < 2:  # known from the sample, without reading the whole file
        return []
    answers = {name: set(map(_is_yes, file.distinct_values[name])) for name in names}
    names = [name for name in names if True in answers[name] or None not in answers[name]]
    names = [name for name in names if any(file.distinct_values[name])]
    return names if sum({True, False} <= answers[name] for name in names) >= 2 else []


def _looks_like_label_lists(file: DataFile, name: str) -> bool:
    values = [_as_list(record.fields.get(name)) for record in file.sample]
    lists = [value if isinstance(value, list) else split_labels(str(value or ""), _ANY_SEPARATOR) for value in values]
    return repeats_like_labels([str(label) for labels in lists for label in labels])


def _text_cells(file: DataFile, name: str) -> list[str]:
    """A column's distinct cells. Beside real lists, as in Label Studio's exports, a text is one label, so none."""
    values = list(map(_as_list, file.distinct_values[name]))
    if any(isinstance(value, list) and value for value in values):
        return []
    return [str(value) for value in values if value not in (None, "", []) and not MISSING.fullmatch(str(value))]


def _label_reader(file: DataFile, columns: Columns) -> LabelReader:
    name = columns.label
    if name is None:
        return lambda record: None
    if name not in file.finder.names:
        return _indicator_reader([each for each in file.finder.names if f",{each}," in f",{name},"])

    def read_cell(record: Record) -> list[str] | None:
        return _cell_labels(record, name, record.fields.get(name), file.label_separators)

    def read_vector(record: Record) -> list[str] | None:
        flags = read_cell(record)
        return flags and [str(position) for position, flag in enumerate(flags) if flag == "1"]

    lists = [labels for labels in map(read_cell, filter(_has_plain_value(name), file.sample)) if labels]
    is_multi_hot = len(set(map(len, lists))) == 1 and {label for labels in lists for label in labels} == {"0", "1"}
    return read_vector if is_multi_hot and any(len(set(labels)) < len(labels) for labels in lists) else read_cell


def _has_plain_value(name: str) -> Callable[[Record], bool]:
    return lambda record: isinstance(value := record.fields.get(name), str) or _is_list_of_labels(value)


def _indicator_reader(names: Sequence[str]) -> LabelReader:
    def read(record: Record) -> list[str]:
        answers = {name: _is_yes(record.fields.get(name)) for name in names}
        if unclear := [name for name, answer in answers.items() if answer is None]:
            found = quote(record.fields[unclear[0]])
            raise record.error(f"{quote(unclear[0])} should be 0 or 1; found {found}. Correct it.")
        return [normalise_label(name) for name, answer in answers.items() if answer]

    return read


def _as_known_labels(part: str, known: Sequence[str]) -> list[str]:
    """Predictions may be separated as their gold file is, such as by doccano's #."""
    if part not in known:
        for separator in UNUSUAL_SEPARATORS:
            if len(labels := split_labels(part, separator)) > 1 and all(label in known for label in labels):
                return labels
    return [part]


class Multilabel(TextKind):
    """An example's label is the sorted tuple of the labels that apply to it, which may be empty."""

    name = "multilabel"
    head = MultilabelHead()
    metrics = ("micro_f1", "macro_f1")
    scoring = "micro F1; macro F1 over the labels in the gold or the predictions"
    no_prediction: ClassVar[Prediction] = {"text": "", "labels": [], "scores": [], "truncated": False}
    mistake_headings = ("missed", "wrongly given", "text")
    task_keys = ("label_separator",)
    has_named_labels = True
    has_classes = True

    def recognises(self, file: DataFile) -> bool:
        if file.label_separators:
            return True
        with suppress(UserError):  # classification then says what is unclear about the columns
            name, *others = self.find_label_columns(file, self.named_texts(file))
            values = map(_as_list, file.distinct_values[name])
            has_lists = any(_is_list_of_labels(value) and len(value) > 1 for value in values)
            return bool(others or has_lists or find_separators(_text_cells(file, name)))
        return False

    def find_label_columns(self, file: DataFile, taken: Sequence[str | None]) -> list[str]:
        finder, given = file.finder, file.columns.label
        if given:
            names = [given] if given in finder.names else split_labels(given, ",，")
            return [str(finder.by_name("--label-column", name, ())) for name in names or [given]]
        if named := finder.by_name("--label-column", None, LABEL_NAMES, taken):
            return [named]
        indicators = indicator_columns(file, taken)
        others = [name for name in finder.label_like(taken) if name not in indicators]
        if indicators and not others:
            return indicators
        if not others:
            others = [name for name in finder.usable(taken) if _looks_like_label_lists(file, name)]
            others = [name for name in others if is_named(name, _LIST_NAMES)] or others
        return [finder.only("--label-column", [*others, *indicators])]

    def find_columns(self, file: DataFile, *, labelled: bool, paired: bool | None = None) -> Columns:
        columns = super().find_columns(file, labelled=labelled, paired=paired)
        if columns.label in file.finder.names and not file.label_separators:
            self._choose_separators(file, _text_cells(file, str(columns.label)))
        return columns

    def _choose_separators(self, file: DataFile, cells: list[str]) -> None:
        def occurs(separators: Sequence[str]) -> bool:
            return any(separator in cell for cell in cells for separator in separators)

        file.label_separators = find_separators(cells) or next(filter(occurs, LIST_SEPARATORS), ())
        if used := [separator for separator in file.label_separators if occurs([separator])]:
            example = next(cell for cell in cells if used[0] in cell)
            file.note(
                f"labels are separated by {' and '.join(map(quote, used))}, as in {quote(example)}. If that is part of "
                "one label's name, give the real separator with --label-separator, or pass --kind classification."
            )

    def read(self, file: DataFile, columns: Columns) -> Iterator[TextExample]:
        labels_of = _label_reader(file, columns)
        for record in file:
            labels = labels_of(record)
            yield self.example(record, columns, None if labels is None else tuple(sorted_labels(set(labels))))

    def doubts(self, file: DataFile, columns: Columns, examples: Sequence[TextExample]) -> Iterator[str]:
        if columns.label not in file.finder.names:
            yield "each column of 0 and 1 is read as a label. Choose with --label-column, as in --label-column A,B."
        elif whole := [label for label in self.labels(examples) if len(split_labels(label, _ANY_SEPARATOR)) > 1]:
            yield f"{quote(whole[0])} is read as one label. If it is several, correct it or pass --label-separator."
        if empty := sum(example.label == () for example in examples):
            yield f"{empty:,} examples have no label, and teach that none applies. Delete any that nobody annotated."

    def read_predictions(self, file: DataFile, examples: Sequence[TextExample]) -> list[Prediction]:
        """A list or a cell of labels for each example, or a column of 0 and 1 for each label."""
        file, known = as_records(file, examples), self.labels(examples)
        finder = file.finder
        if not finder.predicted() and not finder.has(LABEL_NAMES[:1]) and set(known) <= set(finder.names):
            labels_of: LabelReader = _indicator_reader(indicator_columns(file, ()) or known)
        else:
            name = self.prediction_column(file, "labels", LABEL_NAMES)
            separators = [each for each in _ANY_SEPARATOR if not any(each in label for label in known)]

            def labels_of(record: Record) -> list[str] | None:
                parts = _cell_labels(record, name, record.fields.get(name), separators) or ()
                return [label for part in parts for label in _as_known_labels(unguarded(part, known), known)]

        records = list(self.matched_records(file, examples))
        found = [set(labels_of(record) or ()) for record in records]
        if (given := set().union(*found)) and given.isdisjoint(known):
            raise file.sample[0].error(
                f"no prediction is one of the gold labels, {quote(known)}; found {quote(min(given))}. "
                "Use the same names."
            )
        return [
            {"labels": sorted_labels(labels)} | read_probabilities(record, known)
            for labels, record in zip(found, records, strict=True)
        ]

    def stratum(self, example: TextExample) -> str:
        """Most combinations of labels are too rare to be strata of their own."""
        return example.label[0] if example.label else ""

    def label_counts(self, examples: Sequence[TextExample]) -> Counter[str]:
        return Counter(label for example in examples for label in example.label or ())

    def classes_of(self, example: TextExample) -> Sequence[str]:
        return example.label

    def defaults_for(self, examples: Sequence[TextExample]) -> SettingsTable:
        # Each label is a problem of its own with few positive examples, which takes longer to learn than one softmax.
        every_text_has_one = all(example.label for example in examples)
        return {**super().defaults_for(examples), "all": {"epochs": 6, "fewest_labels": int(every_text_has_one)}}

    def adapted_learning_rates(self, examples: Sequence[TextExample]) -> SettingsTable:
        return raised_head_learning_rates(5e-3)

    def labels(self, examples: Sequence[TextExample]) -> list[str]:
        return sorted_labels(self.label_counts(examples))

    def nothing_to_learn(self, examples: Sequence[TextExample]) -> str | None:
        is_constant = len({example.label for example in examples}) < 2
        return f"every training example has the labels {list(examples[0].label)}" if is_constant else None

    def targets(self, example: TextExample, label_ids: Mapping[str, int]) -> list[int]:
        return [label_ids[label] for label in example.label]

    def output_scaling(self, examples: Sequence[TextExample], labels: Sequence[str]) -> tuple[float, np.ndarray]:
        """Start at each label's frequency, so that the first updates are not spent on learning that most are rare."""
        positives = self.counts_in_order(examples, labels)
        return 1.0, np.log((positives + 0.5) / (len(examples) - positives + 0.5))

    def class_weights(self, examples: Sequence[TextExample], labels: Sequence[str], rule: str) -> np.ndarray:
        """The weight of each label's positive examples, against 1 for its negative ones."""
        positives = self.counts_in_order(examples, labels).clip(min=1)
        return rare_classes.weights_by_rule(rule, labels, (len(examples) - positives).clip(min=1) / positives)

    def choose_thresholds(
        self, train: Sequence[TextExample], labels: Sequence[str], probs: np.ndarray, truth: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        probs = probs.astype(np.float64).clip(1e-12, 1 - 1e-12)
        cutoffs = rare_classes.best_cutoffs(np.log(probs / (1 - probs)), truth)
        return self.head.activation(cutoffs), -cutoffs

    def probabilities(self, example: TextExample, outputs: Outputs) -> np.ndarray:
        """A label applies to a long text if it applies to any of its windows."""
        return np.max([probs for _, probs in outputs], axis=0)

    def decode(
        self, example: TextExample, outputs: Outputs, labels: Sequence[str], settings: FinetuneSettings
    ) -> Prediction:
        probs = self.probabilities(example, outputs)
        chosen = np.argsort(-probs, kind="stable")[: max(int((probs > 0.5).sum()), settings.fewest_labels)]
        return self.echo(example) | {
            "labels": [labels[index] for index in chosen],
            "scores": [round(float(probs[index]), 4) for index in chosen],
            "truncated": outputs[0][0].truncated,
        }

    def stock_example(self, *, paired: bool, options: str = ", top_k=None") -> str:
        return super().stock_example(paired=paired, options=options) + "  # a label applies from a score of 0.5"

    def metric_terms(self, metric: str, example: TextExample, prediction: Prediction) -> list[MetricTerm]:
        gold, predicted = set(example.label), set(prediction["labels"])
        if metric == "micro_f1":
            return [("", 2 * len(gold & predicted), len(gold) + len(predicted))]
        return [(label, label in gold & predicted, 1) for side in (gold, predicted) for label in sorted(side)]

    def compare(self, example: TextExample, prediction: Prediction) -> Comparison:
        """One missed label beside one spurious label is a confusion of the two. Others are confused with nothing."""
        predicted = dict(zip(prediction["labels"], prediction["scores"], strict=True))
        missed = [label for label in example.label if label not in predicted]
        spurious = [label for label in predicted if label not in example.label]
        confusions: list[Confusion] = [(label, label) for label in example.label if label in predicted]
        if len(missed) == len(spurious) == 1:
            confusions.append((missed[0], spurious[0]))
        else:
            confusions += [*((label, None) for label in missed), *((None, label) for label in spurious)]
        severity = len(missed) + sum(1 + predicted[label] for label in spurious)
        return Comparison(", ".join(missed), ", ".join(spurious), severity, confusions)

    def majority(self, train: Sequence[TextExample], examples: Sequence[TextExample]) -> list[Prediction]:
        """The commonest labels: as many as give the best micro F1 on train."""
        counts = self.label_counts(train).most_common()
        hits = list(accumulate((count for _, count in counts), initial=0))
        size = max(range(len(hits)), key=lambda size: hits[size] / (size * len(train) + hits[-1] or 1))
        return [{"labels": [label for label, _ in counts[:size]]} for _ in examples]

    def fit_baseline(self, task: "Task", split: str) -> BaselineResult:
        from chinese_electra.tasks import tf_idf  # scikit-learn is slow to import

        return tf_idf.fit_and_predict(tf_idf.MultilabelClassifier, task, split)

    def check_training_data(self, checked: CheckedFile) -> Iterator[Finding]:
        empty = [
            checked.place(item.record, quote(item.example.text)) for item in checked.items if not item.example.label
        ]
        yield from finding(
            "no_labels",
            "note",
            empty,
            f"Rows to which no label applies ({share(len(empty), len(checked.items))})",
            "They teach that a text may have none. If they were not annotated, delete them.",
        )
        yield from self.check_for_one_label(checked)
