"""CSV, TSV and `_!_`-separated tables. Cells stay as written.

Many tables are written by joining cells without quoting. `csv.reader` alone would merge all the rows between two stray
quotes into one cell, so `split_rows` checks each multi-line cell, and a stray quote loses at most its own line.
"""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice

from chinese_electra.common.errors import UserError
from chinese_electra.readers import records
from chinese_electra.readers.columns import header_names, repeats_like_labels
from chinese_electra.readers.formats.headers import (
    Row,
    heads_a_lone_column,
    layout_of,
    named_header,
    records_of,
    shape_of,
    shows_columns,
)
from chinese_electra.readers.inputs import Input, Layout, Piece, Quoting
from chinese_electra.readers.opening import text_blocks
from chinese_electra.readers.records import SAMPLE_SIZE, Parsed, Skipped, cut_lines, quote

_TOUTIAO = "_!_"
"""The delimiter of the Toutiao news set and of CLUE's first files, which never quote."""
_DELIMITERS = (_TOUTIAO, "\t", ",", ";", "|")
_NO_DELIMITER = "\x1f"
"""Used for a table of one column, whose commas are text."""
_EXCEL_HINT = re.compile(r'"?sep=(.)"?[,;\t]*\n')
_TOUTIAO_ROW = re.compile(r"\d{9,}_!_\d+_!_[a-z_]+_!_")
_TOUTIAO_COLUMNS = ("id", "code", "label", "text", "keywords")
_PADDED_QUOTE = re.compile(' +"')
_ROWS_JUDGED = 200


@dataclass(frozen=True)
class _Candidate:
    delimiter: str
    width: int
    rank: tuple[bool, bool, bool, float]


def sample_table(text: str, input: Input, expected: str | None, *, whole: bool) -> tuple[Layout, list[Row]] | None:
    """The layout and first rows. Prose has commas too, so a file that is not said to be a table must show it."""
    purpose = input.purpose
    known = header_names([*purpose.given, *purpose.likely])
    is_table = bool(expected or input.suffixes & {".csv", ".tsv", ".xlsx", ".xls", ".ods"})
    delimiters: Sequence[str] = ("\t",) if expected == "tsv" else _DELIMITERS
    if hint := _EXCEL_HINT.match(text):
        text, delimiters, is_table = text[hint.end() - 1 :], (hint[1],), True
    if not whole:
        text += '\n"'  # the sample may end inside a quoted cell
    trusted = is_table or purpose.labels or bool(purpose.given)
    candidates = [
        candidate
        for delimiter in delimiters
        if delimiter in text
        and (candidate := _score_delimiter(text, delimiter, input, known, trusted=trusted, whole=whole))
    ]
    if candidates:
        best = max(candidates, key=lambda candidate: candidate.rank)
        delimiter, width = best.delimiter, best.width
    elif is_table or heads_a_lone_column(text, purpose):
        delimiter, width = ",", 1
    else:
        return None
    quoting = _find_quoting(text, delimiter, width)
    rows = _first_rows(text, delimiter, width, quoting, SAMPLE_SIZE)
    layout = replace(layout_of(rows, width, purpose, "line"), delimiter=delimiter, quoting=quoting)
    if hint and not layout.header_lines:
        layout = replace(layout, header_lines=1)
    if width == len(_TOUTIAO_COLUMNS) and _TOUTIAO_ROW.match(text):
        layout = replace(layout, columns=_TOUTIAO_COLUMNS)
    return layout, [row for row in rows if row[0] > layout.header_lines]


def _score_delimiter(
    text: str, delimiter: str, input: Input, known: set[str], *, trusted: bool, whole: bool
) -> _Candidate | None:
    rows = [cells for _, _, cells in _first_rows(text, delimiter, None, Quoting(), _ROWS_JUDGED)]
    if not whole and 1 < len(rows) < _ROWS_JUDGED:
        del rows[max(len(rows) - 2, 1) :]  # the row that was cut, and the quote put after it
    if not rows:
        return None
    header = named_header(rows, known)
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda width: (widths[width], width)) if header is None else len(rows[header])
    regularity = sum(len(cells) == width for cells in rows[header:]) / len(rows[header:])
    is_rare_in_text, is_even = delimiter in (_TOUTIAO, "\t"), widths[width] >= 0.9 * len(rows)
    if width == 1:
        return None
    if trusted:
        is_plausible = header is not None or regularity > (0.5 if input.purpose.labels else 0.79)
    elif header is not None and regularity >= 0.5 and shows_columns(rows, header, known):
        is_plausible = True
    elif is_rare_in_text:
        is_plausible = is_even and (len(rows) >= 3 or delimiter == _TOUTIAO or input.purpose.every_row)
    else:
        is_plausible = is_even and len(rows) >= 3 and shows_columns(rows, None, known)
    rank = (header is not None, delimiter == _TOUTIAO, is_rare_in_text and regularity > 0.5, regularity)
    return _Candidate(delimiter, width, rank) if is_plausible else None


def _first_rows(text: str, delimiter: str, width: int | None, quoting: Quoting, count: int) -> list[Row]:
    """The first `count` rows that are not blank."""
    rows: list[Row] = []
    with suppress(UserError):  # it is raised again when the file is read
        found = split_rows(cut_lines([text], 1, keep_ends=True), delimiter, width, quoting, "")
        rows += islice((row for row in found if isinstance(row[2], list) and "".join(row[2]).strip()), count)  # type: ignore[misc]
    return rows


def _find_quoting(text: str, delimiter: str, width: int) -> Quoting:
    """What is needed to tell a quoted cell of several lines from rows that lie between two stray quotes."""
    lines = text.split("\n", SAMPLE_SIZE)[:SAMPLE_SIZE]
    whole_rows = [cells for line in lines if len(cells := line.split(delimiter)) == width]
    if width == 1 or not whole_rows:
        return Quoting()
    labels = []
    for column in zip(*whole_rows, strict=True):
        shapes = [shape_of(cell) for cell in column if len(cell) <= 40]
        recurring = frozenset(
            shape for shape, count in Counter(shapes).items() if shape and count > 1 and '"' not in shape
        )
        is_labels = 2 * len(shapes) > len(column) and repeats_like_labels(shapes, 0.75)
        labels.append(recurring if is_labels else frozenset())
    proper = stray = 0
    for first, last, cells in _first_rows(text, delimiter, None, Quoting(), SAMPLE_SIZE) if '"' in text else ():
        written = "\n".join(lines[first - 1 : last])
        if any('"' in cell and cell.replace('"', '""') not in written for cell in cells) and last <= len(lines):
            stray += 1
        elif '"' in written:
            proper += first == last or any(line.count(delimiter) != width - 1 for line in lines[first - 1 : last])
    return Quoting(True if proper > stray else False if stray else None, tuple(labels))


def parse_table(piece: Piece) -> Parsed:
    return records_of(table_rows(piece), piece.input)


def table_rows(piece: Piece) -> Iterator[tuple[int, int, list[str] | Skipped]]:
    """The rows below the header."""
    input, layout = piece.input, piece.input.layout
    lines = cut_lines(text_blocks(piece, keep_line_ends=True), piece.first_line, keep_ends=True)
    lines = islice(lines, max(layout.header_lines + 1 - piece.first_line, 0), None)
    return split_rows(lines, layout.delimiter, len(layout.columns), layout.quoting, input.name)


def split_rows(
    lines: Iterator[tuple[int, str | Skipped]], delimiter: str, width: int | None, quoting: Quoting, name: str
) -> Iterator[tuple[int, int, list[str] | Skipped]]:
    """Each row's first line, the last line that its reading depends on, and its cells. `lines` keep their ends."""
    csv.field_size_limit(max(csv.field_size_limit(), records.MAX_RECORD_CHARACTERS))
    delimiter = _NO_DELIMITER if width == 1 else delimiter
    again: deque[tuple[int, str | Skipped]] = deque()
    taken: list[tuple[int, str]] = []
    wasted = 0

    def continuation(length: int) -> Iterator[str]:
        while length <= records.MAX_RECORD_CHARACTERS and (item := again.popleft() if again else next(lines, None)):
            number, text = item
            if isinstance(text, Skipped):
                again.appendleft(item)
                return
            taken.append((number, text))
            length += len(text) + 100  # what a line costs in memory
            yield text

    def give_back() -> None:
        again.extendleft(reversed(taken))
        taken.clear()

    while item := (again.popleft() if again else next(lines, None)):
        line, written = item
        if isinstance(written, Skipped):
            yield line, line, written
            continue
        text = written.rstrip("\r\n")
        if '"' not in text or delimiter == _TOUTIAO:
            yield line, line, text.split(delimiter)
            continue
        taken.clear()
        cells = _quoted_cells(chain([written], continuation(len(text))), delimiter, padded=False)
        if f'{delimiter} "' in text and (cells is None or _has_padded_quote(cells, text, delimiter)):
            give_back()
            cells = _quoted_cells(chain([written], continuation(len(text))), delimiter, padded=True)
        literal = text.split(delimiter)
        verdict = "cell" if cells is not None else "broken"
        if cells is not None and taken and width and width > 1:
            below = [each.rstrip("\r\n").split(delimiter) for _, each in taken if each.strip()]
            verdict = _classify_quoted_lines([literal, *below], cells, delimiter, width, quoting)
        if cells is not None and verdict == "cell":
            yield line, line + len(taken), cells
            continue
        wasted += len(taken)
        if wasted > 100_000 + 20 * (line + len(taken)):
            raise UserError(f"{name}, line {line}: quotes are unbalanced on line after line. Save it again as CSV.")
        last = line if verdict == "broken" else line + len(taken)
        give_back()
        # Many tables are written by joining cells, so a quote that opens a cell may simply be part of the text.
        is_text = verdict == "rows" or (verdict == "broken" and (delimiter == "\t" or text.count('"') % 2 == 0))
        if is_text and width in (None, len(literal)):
            yield line, last, literal
        else:
            yield line, last, Skipped("bad_record", text, _quote_problem(text, is_unclear=verdict == "unclear"))


def _quoted_cells(lines: Iterable[str], delimiter: str, *, padded: bool) -> list[str] | None:
    try:
        return next(csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=padded))
    except csv.Error:
        return None


def _has_padded_quote(cells: list[str], line: str, delimiter: str) -> bool:
    """As in `1, "text"`. Otherwise a space that opens a cell is part of it, and offsets count it."""
    return any(_PADDED_QUOTE.match(cell) and delimiter + cell in line for cell in cells)


def _classify_quoted_lines(
    rows: list[list[str]], cells: list[str], delimiter: str, width: int, quoting: Quoting
) -> str:
    """Whether lines between two quotes are one `cell`, several `rows`, `broken` or `unclear`.

    `rows` are the lines split as if there were no quotes, and `cells` the one row that the quotes make of them.
    """
    whole = [row for row in rows if len(row) == width]
    labelled = (sum(shape_of(row[at]) in labels for row in whole) for at, labels in enumerate(quoting.labels))
    have_labels = max(labelled, default=0) > 0.75 * len(rows)
    # Commas are common inside a text, and tabs are not.
    look_like_rows = have_labels or (len(whole) == len(rows) and (delimiter == "\t" or not any(quoting.labels)))
    if look_like_rows and quoting.is_used is False:
        return "rows"
    if len(rows) > 2 and (have_labels or (look_like_rows and delimiter == "\t" and not quoting.is_used)):
        return "rows"
    if any(cells[width:]) or (len(cells) < width and len(rows[0]) == width):
        return "broken"
    return "unclear" if have_labels and not quoting.is_used else "cell"


def _quote_problem(text: str, *, is_unclear: bool) -> str:
    if is_unclear:
        return (
            f"the quote in {quote(text)} may open a text of two lines, or be a stray one in a row of its own. "
            "Save the table with every cell in quotes, or as JSON Lines."
        )
    return f'a quoted text is not closed properly in {quote(text)}. Close it, and write a quote inside it as "".'
