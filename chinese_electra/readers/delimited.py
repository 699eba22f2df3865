"""CSV and TSV as rows of cells, whatever the delimiter and despite stray quotes."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from chinese_electra.common.errors import UserError
from chinese_electra.readers.headers import named_header
from chinese_electra.readers.records import SAMPLE_SIZE, Cells, Line, quote

MAX_CELL_CHARACTERS = 1 << 24
MAX_LINES_IN_A_ROW = 2000
_DELIMITERS = "\t,;|"
_EXCEL_HINT = re.compile(r'"?sep=(.)"?')


def find_layout(sample: Sequence[Line], known: set[str]) -> tuple[str, int, bool] | None:
    """The delimiter, the number of columns and whether a known header shows them; None if nothing splits the lines."""
    best, best_rank = None, (False, False, 0.5)
    for delimiter in _DELIMITERS:
        rows = _loose_rows(sample, delimiter)
        if not rows:
            continue
        header = named_header(rows, known)
        width = Counter(map(len, rows)).most_common(1)[0][0] if header is None else len(rows[header])
        regularity = sum(len(row) == width for row in rows) / len(rows)
        # Commas are at home in a text and tabs are not, so regular tabs win.
        rank = (header is not None, delimiter == "\t" and regularity > 0.5, regularity)
        if width > 1 and rank > best_rank:
            best, best_rank = (delimiter, width, header is not None and regularity > 0.5), rank
    return best


def _loose_rows(sample: Sequence[Line], delimiter: str) -> list[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_CHARACTERS))
    texts = [text for _, text in sample if text.strip()]
    if delimiter == "\t" and all("\t" in text for text in texts):
        return [[cell.strip(' "') for cell in text.split("\t")] for text in texts]
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows += csv.reader(texts, delimiter=delimiter, skipinitialspace=True)
    return rows


def split_rows(path: Path, lines: Iterable[Line], delimiter: str, width: int) -> Iterator[Cells]:
    """Quotes count only where they make a proper row. A text that merely opens with one must not swallow the next."""
    source, ahead = iter(lines), deque[Line]()

    seen: list[set[str]] = [set() for _ in range(width)]

    def next_line() -> Line | None:
        return ahead.popleft() if ahead else next(source, None)

    def feed(taken: list[Line]) -> Iterator[str]:
        yield taken[0][1] + "\n"
        while len(taken) < MAX_LINES_IN_A_ROW and (line := next_line()):
            taken.append(line)
            yield line[1] + "\n"

    while line := next_line():
        number, text = line
        cells = text.split(delimiter)
        if '"' in text:
            taken = [line]
            try:
                quoted = next(csv.reader(feed(taken), delimiter=delimiter, strict=True, skipinitialspace=True))
            except csv.Error:
                quoted = None
            are_whole_rows = quoted is not None and _are_whole_rows(taken, delimiter, quoted, seen)
            if quoted is not None and not are_whole_rows:
                cells = quoted
            elif len(cells) == width and (delimiter == "\t" or are_whole_rows or text.count('"') % 2 == 0):
                ahead.extendleft(reversed(taken[1:]))
            else:
                raise UserError(
                    f"{path}, line {number}: a quoted text is not closed properly in {quote(text)}. "
                    'Close it, and write a quote inside it as "".'
                )
        if not (number == 1 and _EXCEL_HINT.fullmatch(text)):
            cells = [cell.strip() for cell in cells]
            if number <= SAMPLE_SIZE:
                for values, cell in zip(seen, cells, strict=False):
                    values.add(cell)
            yield number, cells


def _are_whole_rows(taken: Sequence[Line], delimiter: str, quoted: list[str], seen: Sequence[set[str]]) -> bool:
    """Whether a quoted text of several lines is really rows between two stray quotes.

    Tabs are rare in a text. Commas are not, so there each line must also have an earlier row's label, or its own.
    """
    rows = [[cell.strip() for cell in text.split(delimiter)] for _, text in taken]
    if len(rows) == 1 or len(seen) == 1 or any(len(row) != len(seen) for row in rows):
        return False
    columns = zip(zip(*rows, strict=True), quoted, seen, strict=False)
    return delimiter == "\t" or any(all(column) and set(column) <= {own, *known} for column, own, known in columns)
