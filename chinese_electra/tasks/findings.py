"""What `check-data` works on and reports: a file read with each example's place, findings, and their display."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from chinese_electra.common.errors import UserError
from chinese_electra.readers.columns import Columns
from chinese_electra.readers.data_file import DataFile
from chinese_electra.readers.records import Record, quote
from chinese_electra.tasks.kinds.base import Kind

# --- What a check reports.

PLACES_SHOWN = 5
Level = Literal["error", "warning", "note"]
"""An error stops `finetune`. A warning can spoil the model or its score. A note is worth knowing."""


@dataclass(frozen=True)
class Place:
    file: str
    place: str
    found: str


@dataclass(frozen=True)
class Finding:
    check: str
    level: Level
    count: int
    message: str
    """What `count` counts."""
    remedy: str
    places: Sequence[Place]


def finding(
    check: str, level: Level, places: Sequence[Place], message: str, remedy: str, count: int | None = None
) -> Iterator[Finding]:
    """Nothing, if there are no places. Errors keep all theirs, since each has to be corrected."""
    if places:
        shown = places if level == "error" or check == "bad_spans" else places[:PLACES_SHOWN]
        yield Finding(check, level, len(places) if count is None else count, message, remedy, list(shown))


def share(part: float, whole: float) -> str:
    rate = part / max(whole, 1)
    return f"{rate:.1%}" if rate >= 0.001 else f"{rate:.3%}"


def texts_of(example: Any) -> list[str]:
    """The pieces of an example's input, of whichever kind it is."""
    pieces = [getattr(example, name, None) for name in ("text", "pair", "question", "passage")]
    return [piece for piece in (*pieces, *getattr(example, "choices", ())) if piece]


def answer_of(example: Any) -> Any:
    if hasattr(example, "choices"):
        return example.choices[example.answer]
    if hasattr(example, "answers"):
        return sorted(set(example.answers))
    return example.entities if hasattr(example, "entities") else example.label


# --- Read a file as `finetune` does, but keep each example's place and go on past a bad record.


@dataclass(frozen=True)
class CheckedExample:
    example: Any
    record: Record


@dataclass
class CheckedFile:
    file: DataFile
    kind: Kind
    columns: Columns
    items: list[CheckedExample] = field(default_factory=list)
    """The examples that have a text and a label, less any bad spans."""
    rows: list[CheckedExample] = field(default_factory=list)
    """The same before the rows of one example are merged."""
    unlabelled: list[Place] = field(default_factory=list)
    bad_rows: list[Place] = field(default_factory=list)
    bad_spans: list[Place] = field(default_factory=list)

    @cached_property
    def examples(self) -> list[Any]:
        return [item.example for item in self.items]

    @cached_property
    def by_input(self) -> dict[str, list[CheckedExample]]:
        groups: dict[str, list[CheckedExample]] = {}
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


def read_all(file: DataFile, kind: Kind, columns: Columns) -> CheckedFile:
    reading = CheckedFile(file, kind, columns)
    for record, outcome in _outcomes(file, kind, columns):
        if isinstance(outcome, UserError):
            if (mended := _without_bad_spans(reading, record)) is None:
                reading.bad_rows.append(reading.refusal(record, outcome))
                continue
            outcome = mended
        if kind.is_labelled(outcome):
            reading.items.append(CheckedExample(outcome, record))
        else:
            shown = [record.fields.get(name) for name in (columns.label, columns.pair, columns.text) if name]
            reading.unlabelled.append(reading.place(record, quote(shown)))
    merged = kind.merged([item.example for item in reading.items])
    reading.rows = reading.items
    reading.items = [CheckedExample(example, reading.rows[index].record) for index, example in merged.items()]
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


def _without_bad_spans(reading: CheckedFile, record: Record) -> Any:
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


# --- A report as lines for a terminal. Users' text is quoted, so that no control character reaches it.

_LABELS_SHOWN = 20
_ERRORS_SHOWN = 50


def view(report: dict[str, Any]) -> Iterator[str]:
    yield from _understood(report)
    for found in report["findings"]:
        yield ""
        yield f"[{found['level']}: {found['check']}] {found['message']}: {found['count']:,}"
        shown = found["places"][: _ERRORS_SHOWN if found["level"] == "error" else PLACES_SHOWN]
        yield from (f"  {place['file']}, {place['place']}: {place['found']}" for place in shown)
        if len(shown) < len(found["places"]):
            yield f"  … and {len(found['places']) - len(shown):,} more, which --json lists."
        yield f"  {found['remedy']}"
    if not report["findings"]:
        yield "\nNothing found."
    if "dev" in report:
        yield "\n"
        yield from view(report["dev"])


def _understood(report: dict[str, Any]) -> Iterator[str]:
    tokens, labels = report["tokens"], report["labels"]
    columns = ", ".join(f"{role} {quote(name)}" for role, name in report["columns"].items() if name)
    saved_as = report["encoding"] if report["sheet"] is None else f"sheet {quote(report['sheet'])}"
    token_counter = f"by the vocabulary of {tokens['tokenizer']}"
    if tokens["unknown_rate"] is None:
        token_counter = "counting characters; give --model to count its tokens and find unknown characters"
    yield report["file"]
    yield f"  format   {', '.join(filter(None, (report['format'], saved_as)))}"
    yield f"  kind     {report['kind']} ({columns})"
    yield f"  rows     {report['rows']:,}" + f", and {report['rows_left_out']:,} left out" * bool(
        report["rows_left_out"]
    )
    yield f"  tokens   median {tokens['median']:,}, longest {tokens['longest']:,} ({token_counter})"
    total = sum(labels.values())
    for index, (label, count) in enumerate(list(labels.items())[:_LABELS_SHOWN]):
        yield f"  {'' if index else 'labels':8} {count:>{len(f'{total:,}')},} {share(count, total):>7}  {quote(label)}"
    if len(labels) > _LABELS_SHOWN:
        yield f"           … and {len(labels) - _LABELS_SHOWN:,} more, which --json lists."
    yield from (f"  note     {note}" for note in report["notes"])
