"""A task's file as a stream of records with named fields, stopping at the first that is bad."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import chain, count, islice
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from chinese_electra.common.errors import UserError, require_choice
from chinese_electra.common.log import NOTICE, logger
from chinese_electra.common.paths import user_path
from chinese_electra.readers import exports
from chinese_electra.readers.columns import ColumnFinder, Columns, fold, header_names
from chinese_electra.readers.finding import local_file
from chinese_electra.readers.formats import binary_tables, tagged
from chinese_electra.readers.formats.tagged import Sentence
from chinese_electra.readers.inputs import Input, Piece, ReadOptions, ReadPurpose
from chinese_electra.readers.opening import open_stored
from chinese_electra.readers.parsing import detect, parse
from chinese_electra.readers.records import SAMPLE_SIZE, Parsed, Record, Skipped, quote
from chinese_electra.readers.spans import COUNTS, choose_count

_REPORTED_FORMATS = {"jsonl": "json", "lines": "text"}
_MOST_DISTINCT_VALUES = 5000
_FORMATS_OF_ROWS = ("workbook", "parquet", "arrow")


class DataFile:
    """Can be iterated once. A guess that leaves a line out, such as a title, is logged and kept in `notes`.

    `plain_lines` is for a file that needs no labels. Every row gives a record, blank ones too, and the file is taken
    as one text on each line unless its name, a header, tabs or a column of numbers show columns: commas alone do not.
    `likely_names` are further names by which to know a header. `offsets` is one of `spans.COUNTS`.
    """

    def __init__(
        self,
        path: str | Path,
        columns: Columns | None = None,
        *,
        encoding: str | None = None,
        offsets: str | None = None,
        label_separator: str | None = None,
        plain_lines: bool = False,
        strict_tags: bool = False,
        holds_predictions_too: bool = False,
        likely_names: Sequence[str] = (),
        quiet: bool = False,
    ) -> None:
        if offsets is not None:
            require_choice("--offsets", offsets, COUNTS)
        self.path, self.columns, self.offsets = user_path(path), columns or Columns(), offsets
        self.label_separators: tuple[str, ...] = (label_separator,) if label_separator else ()
        """What separates the labels in a cell. If none is given, the multi-label kind fills in those that it finds."""
        self.notes: list[str] = []
        self.unannotated: list[Record] = []
        """Tasks of an annotation tool that nobody did. They are left out, unless `plain_lines`."""
        self._plain_lines, self._quiet = plain_lines, quiet
        self._counts: dict[tuple[str, str], str | UserError] = {}
        purpose = ReadPurpose(
            exact=True,
            labels=not plain_lines,
            every_row=plain_lines,
            given=tuple(self.columns.given()),
            likely=tuple(likely_names),
            strict_tags=strict_tags,
            holds_predictions_too=holds_predictions_too,
        )
        self._inputs = self._find_inputs(purpose, ReadOptions(encoding=encoding))
        first = self._inputs[0]
        self.format = _REPORTED_FORMATS.get(first.format, first.format)
        self.encoding, self.sheet = first.encoding, first.layout.sheet
        for message in first.layout.notes:
            self.note(message)
        self._rest = self._annotated()
        self._ahead = list(islice(self._rest, SAMPLE_SIZE))
        self._sample_is_whole = len(self._ahead) < SAMPLE_SIZE
        self.sample = [record for record in self._ahead if not record.is_blank] or self._ahead
        if not self.sample:
            raise UserError(f"{path} holds no examples. Check the path.")
        self.finder = ColumnFinder(self.path, self.sample)
        if self.format == "text" and fold(opening := self.sample[0].text("text")[:100]) in header_names(likely_names):
            self.note(f"{quote(opening)} is read as a text. If it is a header, name it with --text-column.")

    @classmethod
    def of_records(cls, records: list[Record], columns: Columns) -> "DataFile":
        """Unlabelled records that are already in memory."""
        file = cls.__new__(cls)
        file.path, file.columns, file.offsets, file.format = records[0].path, columns, "characters", "json"
        file.notes, file._quiet, file.label_separators, file._sample_is_whole = [], True, (), True
        return file.made_of(records)

    def __iter__(self) -> Iterator[Record]:
        return chain(self._ahead, self._rest)

    def narrowed_to(self, records: Iterator[Record]) -> "DataFile":
        """A copy that yields `records`, and keeps the sample and columns of the whole file."""
        other = copy(self)
        other._ahead, other._rest = [], records
        return other

    def made_of(self, records: list[Record]) -> "DataFile":
        """The same file, with these records and their columns in place of its own."""
        other = self.narrowed_to(iter(records))
        other.sample, other.finder = records, ColumnFinder(self.path, records)
        return other

    @cached_property
    def distinct_values(self) -> dict[str, list[Any]]:
        """Each column's first few thousand distinct values, from the whole file, which may be sorted by label."""
        found: dict[str, dict[str, Any]] = defaultdict(dict)
        for record in self.sample if self._sample_is_whole else self.from_the_start():
            for name, value in record.fields.items():
                if len(values := found[name]) < _MOST_DISTINCT_VALUES:
                    values.setdefault(value if isinstance(value, str) else repr(value), value)
        return {name: list(values.values()) for name, values in found.items()}

    def offset_count(self, text: str, spans: str) -> str:
        """How the offsets in the column `spans` count. Unless that was given, the whole file is read to find out."""
        if self.offsets:
            return self.offsets
        if (text, spans) not in self._counts:
            try:
                self._counts[text, spans] = choose_count(self.from_the_start(), text, spans)
            except UserError as error:
                self._counts[text, spans] = error
        if isinstance(found := self._counts[text, spans], UserError):
            raise found
        return found

    def note(self, message: str) -> None:
        self.notes.append(message)
        if not self._quiet:
            logger.log(NOTICE, f"{self.path}: {message}")

    def _find_inputs(self, purpose: ReadPurpose, options: ReadOptions) -> list[Input]:
        """One input, except that a brat folder has one for each document."""
        if self.path.is_dir() and (annotations := sorted(self.path.rglob("[!.]*.ann"))):
            files = [replace(local_file(tagged.text_of(each)), purpose=purpose) for each in annotations]
            return [detect(file, replace(options, format="brat"))[0].input for file in files]
        path, sheet = binary_tables.split_sheet(tagged.text_of(self.path))
        if path.is_file():
            file = local_file(path)
        else:  # a pipe can be read only once
            with open_stored(path) as stream:
                self._copy = NamedTemporaryFile(prefix="chinese-electra-")  # noqa: SIM115
                shutil.copyfileobj(stream, self._copy)
            self._copy.flush()
            file = replace(local_file(Path(self._copy.name)), name=str(path))
        found = detect(replace(file, purpose=purpose), options, sheet)
        if not found:
            raise UserError(f"{path} holds no examples. Check the path.")
        return [binary_tables.choose_sheet(found, self.note) if len(found) > 1 else found[0].input]

    def _annotated(self) -> Iterator[Record]:
        for record in self.from_the_start():
            if record.annotated or self._plain_lines:
                yield record
            else:
                self.unannotated.append(record)
        if self.unannotated:
            first = self.unannotated[0].place
            self.note(f"tasks that nobody annotated are left out ({len(self.unannotated):,}, from {first}).")

    def as_written(self) -> Iterator[Record]:
        """Read every record again, before lists in cells are parsed and annotation tools' exports converted."""
        return chain.from_iterable(map(self._records_of, self._inputs))

    def from_the_start(self) -> Iterator[Record]:
        """Read every record again, whatever has been iterated so far."""
        records = self.as_written()
        if self._inputs[0].format in ("csv", "tsv", "workbook"):
            records = exports.with_lists_parsed(records)
        return exports.in_plain_form(records)

    def _records_of(self, input: Input) -> Iterator[Record]:
        path = Path(input.name) if len(self._inputs) > 1 else self.path
        unit = "row" if input.format in _FORMATS_OF_ROWS else "line"
        items = count(1)
        for line, value in self._parse(input):
            if isinstance(value, Skipped):
                if value.reason in ("no_text", "not_an_article"):
                    continue
                raise UserError(f"{path}, {unit} {line}: {value.problem}")
            if input.format not in ("json", "jsonl"):
                broken = value.broken_tags if isinstance(value, Sentence) else ()
                yield Record(path, f"{unit} {line}", _as_fields(value), broken_tags=broken)
                continue
            if input.format == "jsonl":
                items = count(1)
            for fields in exports.flatten(value):
                is_whole_line = fields is value and input.format == "jsonl"
                place = f"line {line}" if is_whole_line else f"item {next(items)} of the JSON at line {line}"
                if not isinstance(fields, dict | str):
                    raise UserError(
                        f'{path}, {place}: expected an object such as {{"text": …}}; found {quote(fields)}.'
                    )
                yield Record(path, place, _as_fields(fields))

    def _parse(self, input: Input) -> Parsed:
        parsed = parse(Piece(input, input.size))
        return tagged.by_line(next(parsed)[1]) if input.format == "brat" and len(self._inputs) == 1 else parsed


def _as_fields(value: Any) -> dict[str, Any]:
    return {"text": value} if isinstance(value, str) else value
