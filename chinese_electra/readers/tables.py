"""CSV and TSV. An unbalanced quote costs its own line, not every row up to the next quote."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from chinese_electra.readers import framing
from chinese_electra.readers.compression import UnreadableError
from chinese_electra.readers.fields import BODY_NAMES, join_parts, plain_name
from chinese_electra.readers.framing import Parsed, Skipped, cut_lines
from chinese_electra.readers.inputs import Layout, Piece

_SAMPLE_ROWS = 100
_MAX_TITLE_ROWS = 10
_NUMBER = re.compile(r"\s*[-+]?\d[\d.:/ -]*")
_COLUMN_NAME = re.compile(r"[A-Za-z_#][\w .:()/#-]{0,60}|[\w ()（）/]{0,8}", re.UNICODE)

Row = tuple[int, int, list[str] | Skipped]
"""The first line, the last line and the cells."""


@dataclass(frozen=True)
class TableSample:
    delimiter: str
    columns: tuple[str, ...]
    header_lines: int
    records: list[dict[str, str]]


def sample_table(text: str, name: str, *, expected: str | None, named_table: bool) -> TableSample | None:
    """Prose has commas too, so a file that is not said to be a table must show the evidence."""
    candidates = []
    for delimiter in "\t" if expected == "tsv" else "\t,;|":
        if delimiter in text or delimiter == ("\t" if expected == "tsv" else ","):
            rows = [
                (first, last, cells)
                for first, last, cells in islice(_rows(cut_lines([text], 1), delimiter, name), _SAMPLE_ROWS)
                if isinstance(cells, list)
            ]
            if rows and (candidate := _judge(rows, delimiter, trusted=bool(expected) or named_table)):
                candidates.append(candidate)
    return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def _judge(
    rows: list[tuple[int, int, list[str]]], delimiter: str, *, trusted: bool
) -> tuple[tuple[bool, bool, float], TableSample] | None:
    widths = Counter(len(cells) for _, _, cells in rows)
    width = max(widths, key=lambda width: (widths[width], width))
    top = [cells for _, _, cells in rows[:_MAX_TITLE_ROWS]]
    header = next((index for index, cells in enumerate(top) if _names_a_body(cells, index)), None)
    named = header is not None
    if header is None:
        # A spreadsheet pads a title above the header to the table's width.
        full = next((index for index, cells in enumerate(top) if len(cells) == width and any(cells[1:])), 0)
        header = full if _is_header(top[full], [cells for _, _, cells in rows[full + 1 :]]) else None
    if header is not None:
        width = len(top[header])
    body = [cells for _, _, cells in rows[0 if header is None else header + 1 :]]
    regular = [cells for cells in body if len(cells) == width]
    judged = body if len(regular) == len(body) or not named else body[:-1]  # a sample's last row may be cut
    regularity = sum(len(cells) == width for cells in judged) / len(judged) if judged else 1.0

    if trusted:
        plausible = named or width == 1 or regularity >= 0.8
    elif named:
        plausible = regularity >= 0.5 if width > 1 else regularity >= 0.9 and top[0][0].isascii()
    else:
        numbered = any(all(_NUMBER.fullmatch(cell) for cell in column) for column in zip(*regular, strict=True))
        headed = header is not None and "".join(top[header]).isascii()
        plausible = width > 1 and len(body) >= 3 and regularity >= 0.9 and (numbered or headed or delimiter == "\t")
    if not plausible:
        if not (trusted and delimiter == ","):
            return None
        header, width, body, regularity = None, 1, [cells for _, _, cells in rows], 0.0  # sentences with bare commas

    names = [] if header is None else [cell.strip() for cell in top[header]]
    columns = tuple(
        names[index] if names and names[index] and names[index] not in names[:index] else str(index + 1)
        for index in range(width)
    )
    records = [dict(zip(columns, cells, strict=False)) for cells in body]
    sample = TableSample(delimiter, columns, 0 if header is None else rows[header][1], records)
    return (named, width > 1, regularity), sample


def _names_a_body(cells: list[str], row: int) -> bool:
    if row and len(cells) == 1:
        return False
    return any(plain_name(cell) in BODY_NAMES for cell in cells) and not any(
        len(cell) > 100 or re.search("[。，！]", cell) for cell in cells
    )


def _is_header(cells: list[str], below: list[list[str]]) -> bool:
    """Names, and unlike the cells under them: a word above numbers, Latin above Chinese, or short above long."""
    if not all(_COLUMN_NAME.fullmatch(cell.strip()) for cell in cells):
        return False
    columns = list(zip(*(row for row in below if len(row) == len(cells)), strict=True))
    pairs = [(cell.strip(), column) for cell, column in zip(cells, columns, strict=False) if cell.strip()]
    if any(cell in column or (_NUMBER.fullmatch(cell) and len(cell) > 1) for cell, column in pairs):
        return False
    return any(
        (not _NUMBER.fullmatch(cell) and all(_NUMBER.fullmatch(value) for value in column))
        or (cell.isascii() and sum(not value.isascii() for value in column) > len(column) / 2)
        or (len(cells) > 1 and min(map(len, column)) > 3 * len(cell))
        for cell, column in pairs
    )


def parse_table(blocks: Iterable[str], piece: Piece) -> Parsed:
    layout = piece.input.layout
    width, header = len(layout.columns), list(layout.columns)
    wanted = [layout.columns.index(path[0]) for path in layout.text_paths]
    text_is_last = width - 1 in wanted
    for line, _, cells in table_rows(blocks, piece):
        if isinstance(cells, Skipped):
            yield line, cells
            continue
        if len(cells) > width and text_is_last:  # written without quotes, though the text holds the delimiter
            while len(cells) > width and not cells[-1]:
                cells.pop()
            cells[width - 1 :] = [layout.delimiter.join(cells[width - 1 :])]
        if any(cells[width:]) or len(cells) <= max(wanted, default=0):
            yield line, Skipped("bad_record", layout.delimiter.join(cells))
        elif cells != header:  # which comes again where files were concatenated
            yield line, join_parts([cells[index] for index in wanted]) or _no_text(cells, layout)


def _no_text(cells: list[str], layout: Layout) -> Skipped:
    return Skipped("no_text", layout.delimiter.join(cells))


def table_rows(blocks: Iterable[str], piece: Piece) -> Iterator[Row]:
    """The rows below the header."""
    layout = piece.input.layout
    lines = islice(cut_lines(blocks, piece.first_line), max(layout.header_lines + 1 - piece.first_line, 0), None)
    return _rows(lines, layout.delimiter, piece.input.name, len(layout.columns))


def _rows(lines: Parsed, delimiter: str, name: str, width: int | None = None) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), framing.MAX_RECORD_CHARACTERS))
    again: deque[tuple[int, str | Skipped]] = deque()
    taken: list[tuple[int, str | Skipped]] = []
    wasted = 0

    def continued(text: str) -> Iterator[str]:
        length = len(text)
        yield text + "\n"
        while length <= framing.MAX_RECORD_CHARACTERS and (item := again.popleft() if again else next(lines, None)):
            taken.append(item)
            if isinstance(item[1], Skipped):
                return
            length += len(item[1]) + 100  # what a line costs in memory
            yield item[1] + "\n"

    while item := (again.popleft() if again else next(lines, None)):
        line, text = item
        if isinstance(text, Skipped):
            yield line, line, text
            continue
        taken.clear()
        cells: list[str] | None
        if '"' not in text:
            cells = text.split(delimiter)
        else:
            try:
                cells = next(csv.reader(continued(text), delimiter=delimiter, strict=True, skipinitialspace=True))
            except csv.Error:
                cells = None
        if cells is None or (taken and width and (any(cells[width:]) and width > 1)):
            wasted += len(taken)
            if wasted > 100_000 + 20 * (line + len(taken)):
                raise UnreadableError(name, "quotes are unbalanced on line after line. Save it again as CSV.").at_line(
                    line
                )
            again.extendleft(reversed(taken))
            yield line, line, _without_quoting(text, delimiter, width)
        elif any(cells) and not "".join(cells).isspace():
            yield line, line + len(taken), cells


def _without_quoting(text: str, delimiter: str, width: int | None) -> list[str] | Skipped:
    """Many tables are written by joining cells, so a quote that opens a cell may simply be part of the text."""
    cells = text.split(delimiter)
    literal = delimiter == "\t" or text.count('"') % 2 == 0
    return cells if literal and width in (None, len(cells)) else Skipped("bad_record", text)
