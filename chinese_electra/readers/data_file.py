"""Open a task file: tell its format from its first lines, then stream its records."""

import re
from collections.abc import Iterator, Sequence
from copy import copy
from itertools import chain, islice
from pathlib import Path

from chinese_electra.common.arguments import user_path
from chinese_electra.common.errors import UserError
from chinese_electra.common.progress import say
from chinese_electra.readers import exports, workbooks
from chinese_electra.readers.columns import (
    ColumnFinder,
    Columns,
    fold,
    header_names,
    names_an_outcome,
    repeats_like_labels,
)
from chinese_electra.readers.conll import find_tag_column, read_conll, with_tabs
from chinese_electra.readers.delimited import find_layout, split_rows
from chinese_electra.readers.fasttext import is_fasttext, read_fasttext
from chinese_electra.readers.files import iter_lines, open_binary, read_sample, require_encoding
from chinese_electra.readers.headers import holds_examples, read_rows
from chinese_electra.readers.json_files import read_json
from chinese_electra.readers.records import SAMPLE_SIZE, Line, Record, quote

_JSON_START = re.compile(r'\s*(\{\s*("|$)|\[\s*(\{|$|\[\s*[\["]|"[^"]*"\s*,\s*\{))')
_MARKUP_START = re.compile(r"(?i)\s*<(\?xml|!doctype|html|table|meta)")
_CODE_FENCE = re.compile(r"```[a-z]*")
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_WORKBOOK_SUFFIXES = {".xlsx", ".xls", ".ods"}
_TABLE_SUFFIXES = {".csv", ".tsv", *_WORKBOOK_SUFFIXES}
_CONLL_SUFFIXES = {".conll", ".bio", ".bmes", ".bioes", ".iob", ".iob2"}


class DataFile:
    """Can be iterated once. Each guess that costs a line, such as a title, is said and kept in `notes`.

    `plain_lines` is for a file that needs no labels. It is taken as one text on each line unless its name, a header
    or tabs show columns: commas alone do not. `likely_names` are further names by which to know a header.
    """

    def __init__(
        self,
        path: str | Path,
        columns: Columns | None = None,
        *,
        encoding: str | None = None,
        plain_lines: bool = False,
        strict_tags: bool = False,
        holds_predictions_too: bool = False,
        likely_names: Sequence[str] = (),
        quiet: bool = False,
    ) -> None:
        self.path, self.columns = user_path(path), columns or Columns()
        self.format = ""
        self.sheet: str | None = None
        self.notes: list[str] = []
        self.unannotated: list[Record] = []
        """Tasks of an annotation tool that nobody did. They are left out, unless `plain_lines`."""
        self._encoding, self._plain_lines, self._strict_tags, self._quiet = encoding, plain_lines, strict_tags, quiet
        self._holds_predictions_too = holds_predictions_too
        self._known = header_names([*self.columns.given(), *likely_names])
        self._rest = self._records()
        self.sample = list(islice(self._rest, SAMPLE_SIZE))
        if not self.sample:
            raise UserError(f"{path} holds no examples. Check the path.")
        self.finder = ColumnFinder(self.path, self.sample)
        self._ahead = self.sample

    def __iter__(self) -> Iterator[Record]:
        return chain(self._ahead, self._rest)

    def narrowed_to(self, records: Iterator[Record]) -> "DataFile":
        """The same file to a kind, but for the records that it yields."""
        other = copy(self)
        other._ahead, other._rest = [], records
        return other

    def made_of(self, records: list[Record]) -> "DataFile":
        """The same file, with these records and their columns in place of its own."""
        other = self.narrowed_to(iter(records))
        other.sample, other.finder = records, ColumnFinder(self.path, records)
        return other

    def find_encoding(self) -> str | None:
        """None for a workbook, and for a pipe, which cannot be read again."""
        if self.sheet is not None or not self.path.is_file():
            return None
        with open_binary(self.path) as stream:
            return require_encoding(read_sample(stream), self.path, self._encoding)

    def note(self, message: str) -> None:
        self.notes.append(message)
        if not self._quiet:
            say(f"{self.path}: {message}")

    def _records(self) -> Iterator[Record]:
        book, sheet = workbooks.split_sheet(self.path)
        if sheet and not workbooks.is_workbook(book):
            raise UserError(f"{book} is not a workbook, so it has no sheet {quote(sheet)}. Give its name alone.")
        found = self._read_sheet(book, sheet) if workbooks.is_workbook(book) else self._read_text()
        for record in exports.in_plain_form(found):
            if record.annotated or self._plain_lines:
                yield record
            else:
                self.unannotated.append(record)
        if self.unannotated:
            first = self.unannotated[0].place
            self.note(f"tasks that nobody annotated are left out ({len(self.unannotated):,}, from {first}).")

    def _read_sheet(self, book: Path, sheet: str | None) -> Iterator[Record]:
        self.format, labelled = "workbook", not self._plain_lines
        self.sheet, rows = workbooks.read_sheet(
            book, sheet, lambda head: holds_examples(head, self._known, labelled=labelled), self.note
        )
        used = [place for place, column in enumerate(zip(*(cells for _, cells in rows), strict=True)) if any(column)]
        sample = [with_tabs((number, "\t".join(cells).strip())) for number, cells in rows[:SAMPLE_SIZE]]
        if tag_column := find_tag_column(sample):
            lines = (with_tabs((number, "\t".join(cells).rstrip())) for number, cells in rows)
            return read_conll(self.path, lines, sample, tag_column, strict=self._strict_tags, unit="row")
        if len(used) == 1:  # to have a header, a lone column need not be the first
            rows = [(number, [cells[used[0]]]) for number, cells in rows]
        return read_rows(self.path, rows, len(rows[0][1]) if rows else 1, self._known, self.note)

    def _read_text(self) -> Iterator[Record]:
        path, known = self.path, self._known
        suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
        rest = _without_fence(iter_lines(path, self._encoding))
        sample = list(islice(rest, SAMPLE_SIZE))
        lines = chain(sample, rest)
        texts = [text for _, text in sample if text.strip()] or [""]

        if suffixes & _WORKBOOK_SUFFIXES and _MARKUP_START.match(texts[0]):
            raise UserError(f"{path} is a web page or XML under a workbook's name. Open it, and save it as .xlsx.")
        if suffixes & _JSON_SUFFIXES or _JSON_START.match(texts[0]):
            self.format = "json"
            return read_json(path, lines)
        if is_fasttext(sample):
            self.format = "fasttext"
            return read_fasttext(path, lines, sample, known, labelled=not self._plain_lines)
        tabbed = list(map(with_tabs, sample))
        if (tag_column := find_tag_column(tabbed)) or suffixes & _CONLL_SUFFIXES:
            self.format = "conll"
            if tag_column and self._holds_predictions_too:  # conlleval's form: token, gold, prediction
                tag_column = find_tag_column(tabbed, before=tag_column) or tag_column
            plain = lines if tabbed == sample else map(with_tabs, lines)
            return read_conll(path, plain, tabbed, tag_column or -1, strict=self._strict_tags)
        is_table = bool(suffixes & _TABLE_SUFFIXES)
        if layout := find_layout(sample, known):
            delimiter, width, has_header = layout
            if has_header or delimiter == "\t" or is_table or self.columns.given() or not self._plain_lines:
                return self._read_table(lines, delimiter, width)
        is_asked_for = fold(texts[0]) in map(fold, self.columns.given())
        if is_table or is_asked_for or (names_an_outcome(texts[0]) and repeats_like_labels(texts[1:])):
            return self._read_table(lines, "\t", 1)  # one column, in which a comma is only a comma
        if fold(texts[0]) in known:
            self.note(f"{quote(texts[0])} is read as a text. If it is a header, name it with --text-column.")
        self.format = "text"
        return self._read_plain(lines)

    def _read_table(self, lines: Iterator[Line], delimiter: str, width: int) -> Iterator[Record]:
        self.format = "tsv" if delimiter == "\t" and width > 1 else "csv"
        rows = split_rows(self.path, lines, delimiter, width)
        return read_rows(self.path, rows, width, self._known, self.note, delimiter)

    def _read_plain(self, lines: Iterator[Line]) -> Iterator[Record]:
        count = last = 0
        for last, text in (line for line in lines if line[1].strip()):
            count += 1
            yield Record(self.path, f"line {last}", {"text": text})
        if count < last:
            self.note(f"empty lines are left out ({last - count:,}), so the results do not match it line for line.")


def _without_fence(lines: Iterator[Line]) -> Iterator[Line]:
    """Data pasted from a chat comes inside a Markdown fence. Anywhere else, three backticks are text."""
    fenced = None
    for number, text in lines:
        if fenced is None and text.strip():
            fenced = bool(_CODE_FENCE.fullmatch(text))
        if not (fenced and _CODE_FENCE.fullmatch(text)):
            yield number, text
