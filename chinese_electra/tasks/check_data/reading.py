"""Read a file as `finetune` does, but keep each example's place and go on past a bad record."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.readers.columns import Columns
from chinese_electra.readers.data_file import DataFile
from chinese_electra.readers.records import Record, quote
from chinese_electra.tasks.check_data.findings import Place
from chinese_electra.tasks.kinds.base import Kind


@dataclass(frozen=True)
class Item:
    example: Any
    record: Record


@dataclass
class Reading:
    file: DataFile
    kind: Kind
    columns: Columns
    items: list[Item] = field(default_factory=list)
    """The examples that have a text and a label, less any bad spans."""
    rows: list[Item] = field(default_factory=list)
    """The same before the rows of one example are merged."""
    unlabelled: list[Place] = field(default_factory=list)
    bad_rows: list[Place] = field(default_factory=list)
    bad_spans: list[Place] = field(default_factory=list)

    @cached_property
    def examples(self) -> list[Any]:
        return [item.example for item in self.items]

    @cached_property
    def by_input(self) -> dict[str, list[Item]]:
        groups: dict[str, list[Item]] = {}
        for item in self.items:
            groups.setdefault(self.kind.input_of(item.example), []).append(item)
        return groups

    def place(self, record: Record, found: str) -> Place:
        """In JSON that is one value, an id is easier to search for than a number is to count to."""
        name = record.fields.get("id")
        has_use = record.place.startswith("item") and isinstance(name, str | int)
        return Place(str(self.file.path), f"{record.place}, id {quote(name)}" if has_use else record.place, found)

    def refusal(self, record: Record, error: UserError) -> Place:
        return self.place(record, str(error).removeprefix(str(record.error(""))))


def read_all(file: DataFile, kind: Kind, columns: Columns) -> Reading:
    reading = Reading(file, kind, columns)
    for record, outcome in _outcomes(file, kind, columns):
        if isinstance(outcome, UserError):
            if (mended := _without_bad_spans(reading, record)) is None:
                reading.bad_rows.append(reading.refusal(record, outcome))
                continue
            outcome = mended
        if kind.is_labelled(outcome):
            reading.items.append(Item(outcome, record))
        else:
            shown = [record.fields.get(name) for name in (columns.label, columns.pair, columns.text) if name]
            reading.unlabelled.append(reading.place(record, quote(shown)))
    merged = kind.merged([item.example for item in reading.items])
    reading.rows = reading.items
    reading.items = [Item(example, reading.rows[index].record) for index, example in merged.items()]
    reading.unlabelled += [reading.place(record, "no annotation") for record in file.unannotated]
    if not reading.items:
        if bad := reading.bad_rows:
            raise UserError(f"{bad[0].file}, {bad[0].place}: {bad[0].found}")
        raise UserError(f"{file.path}: no row has both {columns.text!r} and {columns.label!r}. Check those columns.")
    return reading


def _outcomes(file: DataFile, kind: Kind, columns: Columns) -> Iterator[tuple[Record, Any]]:
    """Each record with its example, or with the kind's refusal. A fault of the format itself ends the reading."""
    source, in_hand = iter(file), list[Record]()

    def handed_over() -> Iterator[Record]:
        for record in source:
            in_hand.append(record)
            yield record

    while True:
        try:
            for example in kind.read(file.narrowed_to(handed_over()), columns):
                yield in_hand.pop(), example
            return
        except UserError as error:
            if not in_hand:
                raise
            yield in_hand.pop(), error


def _without_bad_spans(reading: Reading, record: Record) -> Any:
    """Give the kind a record's spans one at a time, to learn all that are bad. None if the fault lies elsewhere."""
    name = reading.columns.label
    if reading.kind.predicts != "token" or name is None:
        return None

    def read(spans: Any) -> Any:
        one = replace(record, fields=record.fields | {name: spans})
        return next(reading.kind.read(reading.file.narrowed_to(iter([one])), reading.columns))

    try:
        bare = read([])
    except UserError:
        return None
    reading.file.offset_count(reading.columns.text or "", name)  # a doubt about the whole file is no fault of one span
    good = set()
    for spans in _one_at_a_time(record.fields.get(name)):
        try:
            good.update(read(spans).entities)
        except UserError as error:
            reading.bad_spans.append(reading.refusal(record, error))
    return replace(bare, entities=tuple(sorted(good)))


def _one_at_a_time(spans: Any) -> list[Any]:
    if isinstance(spans, list):
        return [[span] for span in spans]
    try:  # CLUENER: type → mention → offsets
        return [{kind: {text: [at]}} for kind, found in spans.items() for text in found for at in found[text]]
    except (AttributeError, TypeError, IndexError):
        return [spans]
