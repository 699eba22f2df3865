"""Read a split as its task's YAML file says: join lists, mark spans, rename labels and check them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import tee
from typing import Any

from chinese_electra.readers.columns import Columns
from chinese_electra.readers.data_file import DataFile
from chinese_electra.readers.records import Record, quote
from chinese_electra.tasks.kinds import find_kind
from chinese_electra.tasks.label_forms import require_plain_classes
from chinese_electra.tasks.sources.finding import Found
from chinese_electra.tasks.sources.spec import Mark, Reshaping, TaskSpec

_LABELS_SHOWN = 20


def read_split(spec: TaskSpec, found: Found) -> tuple[list[Any], Columns]:
    """The labelled examples of each file in turn, and the columns that they came from."""
    kind, examples, columns = find_kind(spec.kind), [], found.columns
    for path in found.paths:
        file = DataFile(path, found.columns)
        columns = kind.find_columns(file, labelled=True)
        in_file = kind.read_labelled(file.narrowed_to(reshaped(file, spec, columns)), columns, quiet=True)
        if spec.labels and not kind.label_counts(in_file).keys() <= set(spec.labels):
            _refuse_first_unknown_label(DataFile(path, found.columns, quiet=True), spec, columns)
        examples += in_file
        if not spec.labels:
            require_plain_classes(kind, file, columns, examples, "list them under `labels` in the task's YAML file")
    return examples, columns


def reshaped(file: DataFile, spec: Reshaping, columns: Columns) -> Iterator[Record]:
    if spec.join or spec.marks or spec.rename_labels:
        return (_reshape(record, spec, columns) for record in file)
    return iter(file)


def _refuse_first_unknown_label(file: DataFile, spec: TaskSpec, columns: Columns) -> None:
    kind = find_kind(spec.kind)
    shown = ", ".join(spec.labels[:_LABELS_SHOWN]) + (", …" if len(spec.labels) > _LABELS_SHOWN else "")
    records, to_read = tee(reshaped(file, spec, columns))
    for record, example in zip(records, kind.read(file.narrowed_to(to_read), columns), strict=True):
        unknown = [label for label in kind.label_counts([example]) if label not in spec.labels]
        if unknown and kind.is_labelled(example):
            raise record.error(
                f"found the label {quote(unknown[0])}, and the task has {shown}. Correct it, or see `labels` and "
                "`rename_labels` in the task's YAML file."
            )


def _reshape(record: Record, spec: Reshaping, columns: Columns) -> Record:
    fields = dict(record.fields)
    for name, separator in spec.join.items():
        if isinstance(items := fields.get(name), list):
            fields[name] = separator.join(record.as_text(item, name) for item in items)
    if spec.marks and columns.text:
        fields[columns.text] = _marked(record, replace(record, fields=fields).text(columns.text), spec.marks)
    if spec.rename_labels and columns.label and isinstance(fields.get(columns.label), str | int):
        label = record.text(columns.label).strip()
        fields[columns.label] = spec.rename_labels.get(label, label)
    return replace(record, fields=fields)


def _marked(record: Record, text: str, marks: Sequence[Mark]) -> str:
    # Where signs meet, those that close come first, and a span inside another stays inside it.
    signs = []
    for order, mark in enumerate(marks):
        start = record.as_offset(_nested(record, mark.start))
        mention = record.as_text(_nested(record, mark.mention), mark.mention)
        end = start + len(mention)
        if start < 0 or not mention or text[start:end] != mention:
            raise record.error(
                f"{quote(mention)} is not at {start}, where the text has {quote(text[start:end])}. "
                f"Correct {quote(mark.start)}, which counts characters from 0."
            )
        signs += [(start, 1, -end, order, mark.before), (end, 0, -start, -order, mark.after)]
    for position, *_, sign in sorted(signs, reverse=True):
        text = text[:position] + sign + text[position:]
    return text


def _nested(record: Record, name: str) -> Any:
    value: Any = record.fields
    for part in [name] if name in value else name.split("."):
        if not isinstance(value, dict) or part not in value:
            raise record.error(f"{quote(name)} is missing from {quote(record.fields)}. Complete the row, or delete it.")
        value = value[part]
    return value
