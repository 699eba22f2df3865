"""A task's splits: find them on disk, read them, check their labels, and carve new ones."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import tee
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.common.paths import data_folder, download_folder
from chinese_electra.common.storage import file_sha256
from chinese_electra.readers.columns import Columns
from chinese_electra.readers.data_file import DataFile
from chinese_electra.readers.records import Record, quote
from chinese_electra.tasks.kinds import find_kind
from chinese_electra.tasks.kinds.base import Kind
from chinese_electra.tasks.task_file import Download, HubCopy, Reshaping, SpanMarker, TaskFile, TaskSpec

# --- Find a split on disk: beside the YAML file, under $CHINESE_ELECTRA_DATA, or among earlier downloads.

_KEY_LENGTH = 16


@dataclass(frozen=True)
class Found:
    paths: list[Path]
    columns: Columns


def find_split(task: TaskFile, split: str, *, verify: bool = False) -> Found | None:
    """No file is read unless `verify` is set, which passes over a download that has changed since."""
    spec = task.spec
    if spec.built_in:
        return Found([], spec.columns)
    paths = [find_file(task, relative, verify=verify) for relative in spec.paths(split)]
    if paths and all(paths):
        return Found([path for path in paths if path], spec.columns)
    if spec.hub and split in spec.hub.splits and (path := hub_copy_path(spec.hub, split)).is_file():
        return Found([path], spec.hub.columns or spec.columns)
    return None


def find_file(task: TaskFile, relative: str, *, verify: bool = False) -> Path | None:
    roots = [root for root in (task.path.parent, data_folder()) if root]
    candidates = (root / (relative + suffix) for root in roots for suffix in ("", ".gz"))
    if own := next((candidate for candidate in candidates if candidate.is_file()), None):
        return own
    if (download := task.spec.downloads.get(relative)) is None:
        return None
    path = download_path(relative, download)
    return path if path.is_file() and (not verify or file_sha256(path) == download.sha256) else None


def download_path(relative: str, download: Download) -> Path:
    """Under its checksum, so that two tasks' `train.csv` never meet, and a new pin never finds the old file."""
    return download_folder() / download.sha256[:_KEY_LENGTH] / Path(relative).name


def hub_copy_path(hub: HubCopy, split: str) -> Path:
    request = json.dumps([hub.repository, hub.revision, hub.config, hub.splits[split], hub.classes])
    return download_folder() / hashlib.sha256(request.encode()).hexdigest()[:_KEY_LENGTH] / f"{split}.jsonl"


# --- Label columns that hold no plain classes: several labels in a cell, or scores on a scale.
#
# Either would train without complaint, with a class for each combination or each value, and be scored by exact match.

_LIST_SEPARATORS = re.compile(r"[|｜,，;；、\n]")
# These also occur within one class's name, as in 体育/足球 or "very good", so they take more evidence.
_LOOSE_SEPARATORS = tuple(map(re.compile, (r"[/／]", r"[+&#]", r"\s")))
# With these, order may be the meaning, as in zh-en and en-zh, so each part must also occur alone.
_JOINERS = re.compile(r"[_@:：~-]")
_ROUND_A_LIST_ITEM = " \t\r[](){}'\""
_UNITS = "%％分星"
_NUMBER = re.compile(rf"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)? ?[{_UNITS}]?")
_SCORE_NAMES = re.compile(r"(?i)score|rating|similarity|price|分数|分數|分值|得分|评分|評分|打分|相似度|价格|價格")
_MOST_GRADES = 11
"""Whole numbers up to a scale of 0 to 10 serve as classes, whatever their column is called."""
_MOST_FRACTIONAL_GRADES = 3
"""As in 0, 0.5 and 1."""
_LEAST_SHARE_OF_NUMBERS = 0.8

BY_FLAG = "pass --kind classification"


def require_plain_classes(kind: Kind, file: DataFile, columns: Columns, examples: Sequence[Any], how: str) -> None:
    """`how` tells the user how to say that each value is a class after all."""
    if kind.name != "classification" or (column := columns.label) is None:
        return
    labels = list(kind.label_counts(examples))
    if label := find_several_labels(labels):
        problem = f"several labels in one cell, {quote(label)}. Multi-label classification is not supported"
        remedy = "Make a yes-or-no column for each label, and train on each"
    elif label := find_score(labels, column):
        problem = f"continuous scores, such as {quote(label)}. Regression is not supported"
        remedy = "Group the scores into a few named classes"
    else:
        return
    message = f"{quote(column)} holds {problem}. {remedy}. If each value really is one class, {how}."
    record = next((each for each in file.from_the_start() if str(each.fields.get(column)).strip() == label), None)
    raise record.error(message) if record else UserError(f"{file.path}: {message}")


def find_several_labels(labels: Collection[str]) -> str | None:
    """The first label whose parts behave as labels: they also occur alone, or in another order or place."""
    for separator in (_LIST_SEPARATORS, *_LOOSE_SEPARATORS, _JOINERS):
        parts_of = {
            label: [part for piece in separator.split(label) if (part := piece.strip(_ROUND_A_LIST_ITEM))]
            for label in labels
        }
        alone = {parts[0] for parts in parts_of.values() if len(parts) == 1}
        places, orders = defaultdict(set), defaultdict(set)
        for parts in parts_of.values():
            orders[frozenset(parts)].add(tuple(parts))
            for place, part in enumerate(parts):
                places[part].add(place)
        for label, parts in parts_of.items():
            if len(set(parts)) < 2:
                continue
            if alone.issuperset(parts) or (separator is not _JOINERS and len(orders[frozenset(parts)]) > 1):
                return label
            if separator is _LIST_SEPARATORS and any(part in alone or len(places[part]) > 1 for part in parts):
                return label
    return None


def find_score(labels: Collection[str], column: str) -> str | None:
    """One of the values, if they are numbers on a scale. Many whole numbers may as well be the classes' codes."""
    numbers = [label for label in labels if _NUMBER.fullmatch(label)]
    if len(numbers) < _LEAST_SHARE_OF_NUMBERS * len(labels):
        return None
    fractions = [label for label in numbers if not float(label.rstrip(_UNITS)).is_integer()]
    if fractions and len(numbers) > _MOST_FRACTIONAL_GRADES:
        return fractions[0]
    if len(numbers) > _MOST_GRADES and (_SCORE_NAMES.search(column) or numbers[0][-1] in _UNITS):
        return numbers[0]
    return None


# --- Read a split as its task's YAML file says: join lists, mark spans, rename labels and check them.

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


def _marked(record: Record, text: str, marks: Sequence[SpanMarker]) -> str:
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


# --- Carve a dev split, or a slice, out of a list of examples. Both ignore the training seed, so runs stay comparable.

DEV_SHARE = 0.1
_SMALLEST_STRATUM = 5


def _shuffle_key(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def hold_out(
    kind: Kind, examples: Sequence[Any], origin: str, *, near_copies: bool = True
) -> tuple[list[Any], list[Any]]:
    """A tenth of each stratum; very small ones share a tenth among them. Copies of a text stay on one side.

    With `near_copies`, so do those that differ only in spacing, punctuation, case, width or the order of a pair.
    """
    strata: dict[str, str] = {}
    first_spellings: dict[str, str] = {}
    group_of = []
    for example in examples:
        text = kind.group(example)
        group_of.append(first_spellings.setdefault(kind.near_copy_key(example), text) if near_copies else text)
        strata.setdefault(group_of[-1], kind.stratum(example))
    members = defaultdict(list)
    for group in sorted(strata, key=_shuffle_key):
        members[strata[group]].append(group)
    held: set[str] = set()
    spare = []
    for groups in members.values():
        if len(groups) >= _SMALLEST_STRATUM:
            held.update(groups[: max(round(len(groups) * DEV_SHARE), 1)])
        elif len(groups) > 1:
            spare.append(groups)
    count = max(round(sum(map(len, spare)) * DEV_SHARE), 0 if held else 2)
    held.update(groups[0] for groups in spare[:count])
    if not held:
        raise UserError(
            f"{origin} has too few distinct examples ({len(strata)}) to spare any. Add more, or give --dev."
        )
    train = [example for example, group in zip(examples, group_of, strict=True) if group not in held]
    return train, [example for example, group in zip(examples, group_of, strict=True) if group in held]


def take(examples: Sequence[Any], count: int) -> list[Any]:
    """A fixed random sample in the original order: files are often sorted by label."""
    chosen = sorted(range(len(examples)), key=lambda index: _shuffle_key(str(index)))[:count]
    return [examples[index] for index in sorted(chosen)]
