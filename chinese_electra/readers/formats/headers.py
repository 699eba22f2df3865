"""From rows of cells, a CSV file's or a sheet's, to records: find the header, if there is one, below any title."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from chinese_electra.readers.columns import (
    INDEX_NAMES,
    PAIR_NAMES,
    TEXT_NAMES,
    fold,
    header_names,
    is_named,
    names_an_outcome,
    repeats_like_labels,
)
from chinese_electra.readers.inputs import Input, Layout, ReadPurpose
from chinese_electra.readers.records import SAMPLE_SIZE, Parsed, Skipped, quote

Row = tuple[int, int, list[str]]
"""The first line, the last line and the cells."""

MOST_TITLE_ROWS = 10
_LONGEST_NAME = 30
_NUMBER_OR_PROSE = re.compile(r"^[-\d.]+$|[，。！]")
_NUMBER = re.compile(r"\s*[-+]?\d[\d.:/ -]*")
_DIGITS = re.compile(r"-?\d+(\.\d+)?")
_COLUMN_NAME = re.compile(r"[A-Za-z_#][\w .:()/#-]{0,60}|[\w ()（）/]{0,8}")


def shape_of(cell: str) -> str:
    """The cell with each number replaced by 0, so that all the ids, dates or scores of a column are equal."""
    return _DIGITS.sub("0", cell.strip())


def layout_of(rows: Sequence[Row], width: int, purpose: ReadPurpose, unit: str) -> Layout:
    """Find the header and column names, given the first rows that are not blank."""
    known = header_names([*purpose.given, *purpose.likely])
    stripped = [[cell.strip() for cell in cells] for _, _, cells in rows]
    header, start = _find_header(stripped, width, known)
    if header is None and not purpose.labels and any(len(cells) == width for cells in stripped[:start]):
        start = 0  # a row with an empty cell is no title
    notes = []
    if titles := stripped[: start - bool(header)]:
        shown = quote(" ".join(filter(None, titles[0])))
        notes.append(f"all above {unit} {rows[len(titles)][0]} is taken as a title ({shown}), and left out.")
    if header and (width == 1 or known.isdisjoint(map(fold, header))):
        shown = quote(" ".join(header))
        notes.append(f"{unit} {rows[start - 1][0]} is taken as the header ({shown}), and not as an example.")
    columns = _column_names(header or [""] * width)
    texts = [name for name in columns if is_named(name, TEXT_NAMES, PAIR_NAMES)]
    return Layout(
        columns=columns,
        header_lines=rows[start - 1][1] if start else 0,
        header=tuple(header or ()),
        ends_in_text=texts == [columns[-1]],
        notes=tuple(notes),
    )


def records_of(rows: Iterable[tuple[int, int, list[str] | Skipped]], input: Input) -> Parsed:
    """A dictionary for each row below the header."""
    layout, every_row = input.layout, input.purpose.every_row
    names, width, header = layout.columns, len(layout.columns), list(layout.header)
    wanted = [names.index(path[0]) for path in layout.text_paths]
    ends_in_text, needed = layout.ends_in_text or width - 1 in wanted, max(wanted, default=0)
    empty_lines: list[int] = []
    for line, _, cells in rows:
        if isinstance(cells, Skipped):
            yield line, cells
            continue
        is_blank = not any(map(str.strip, cells))
        if every_row and is_blank and len(cells) == 1 < width:
            empty_lines.append(line)  # rows, unless they only end the file
            continue
        yield from ((number, dict.fromkeys(names, "")) for number in empty_lines)
        empty_lines.clear()
        if is_blank:
            if every_row:
                yield line, dict.fromkeys(names, "")
            continue
        if len(cells) > width and ends_in_text:  # written without quotes, though the text holds the delimiter
            while len(cells) > width and not cells[-1]:
                cells.pop()
            cells[width - 1 :] = [layout.delimiter.join(cells[width - 1 :])]
        if len(cells) <= needed or (len(cells) > width and "".join(cells[width:]).strip()):
            written = layout.delimiter.join(cells)
            problem = (
                f"found {len(cells)} columns where the others have {width}, in {quote(written)}. "
                f"Put double quotes round a text that holds {quote(layout.delimiter)}."
            )
            yield line, Skipped("bad_record", written, problem)
        elif width == 1 or not _is_repeated_header(header, cells):
            yield line, dict(zip(names, cells, strict=False))


def _is_repeated_header(header: list[str], cells: list[str]) -> bool:
    """Whether a row repeats the header, as happens where files were concatenated."""
    return bool(header) and cells[-1].strip() == header[-1] and [cell.strip(" \ufeff") for cell in cells] == header


def named_header(rows: Sequence[list[str]], known: set[str]) -> int | None:
    """The row with the most known names: a title may happen to be one."""
    counts = [sum(fold(cell) in known for cell in row if len(cell) <= 100) for row in rows[: MOST_TITLE_ROWS + 1]]
    if not any(counts):
        return None
    best = max(range(len(counts)), key=lambda index: (counts[index], sum(map(bool, rows[index])) > 1))
    if best and counts[best] == 1 and not _could_follow_a_title(rows[best], rows[:best]):
        return None
    # A cell that comes again in its column is a label: "评论" among kinds of article, or "好评" beside the text "内容".
    others = [row for row in rows if row != rows[best]]
    recurs = {cell: any(row[at : at + 1] == [cell] for row in others) for at, cell in enumerate(rows[best]) if cell}
    names = [cell for cell in recurs if fold(cell) in known]
    is_data = all(recurs[cell] for cell in names) or any(recurs[cell] for cell in recurs if cell not in names)
    return None if is_data else best


def _could_follow_a_title(row: list[str], above: Sequence[list[str]]) -> bool:
    """Below the first row, one known name may well be a text that happens to be a name."""
    if len(row) > 1:
        return not any(map(_NUMBER_OR_PROSE.search, row))
    title = "".join(above[0])
    return len(above) == 1 and len(title) > 3 and not _NUMBER_OR_PROSE.search(title)


def shows_columns(rows: Sequence[list[str]], header: int | None, known: set[str]) -> bool:
    """Whether lines that all have as many commas are a table, and not sentences."""
    names = [cell.strip() for cell in rows[header or 0]]
    columns = list(zip(*(row for row in rows[(header or 0) + 1 :] if len(row) == len(names)), strict=True))
    if any(all(map(_NUMBER.fullmatch, column)) for column in columns):
        return True
    if header is None:
        return "".join(names).isascii() and _looks_like_header(names, rows[1:])
    named = sum(fold(name) in known or fold(name) in INDEX_NAMES for name in names)
    is_keyed = header == 0 and any(repeats_like_labels(list(map(shape_of, column))) for column in columns)
    return named > 1 or "".join(names).isascii() or is_keyed


def heads_a_lone_column(text: str, purpose: ReadPurpose) -> bool:
    """Whether the first line of a file that nothing else shows to be a table is a header."""
    first, *rest = text.lstrip().split("\n", SAMPLE_SIZE)[:SAMPLE_SIZE]
    if len(first) > 100:
        return False
    if fold(first) in map(fold, purpose.given) or (names_an_outcome(first) and repeats_like_labels(rest)):
        return True
    return not purpose.exact and first.isascii() and is_named(first, TEXT_NAMES)


def _find_header(rows: Sequence[list[str]], width: int, known: set[str]) -> tuple[list[str] | None, int]:
    """The header, if there is one, and the index of the first row of data."""
    if (named := named_header(rows, known)) is not None:
        return rows[named], named + 1
    titles = range(min(MOST_TITLE_ROWS, len(rows)))
    start = next((index for index in titles if sum(map(bool, rows[index])) >= min(width, 2)), 0)
    if len(rows) < start + 2:
        return None, start
    rows = rows[start:]
    if (last := _header_above_labels(rows)) is not None:
        return rows[last], start + last + 1
    if width > 1 and len(rows[0]) == width and _looks_like_header(rows[0], rows[1:]):
        return rows[0], start + 1
    return None, start


def _header_above_labels(rows: Sequence[list[str]]) -> int | None:
    """Find a header without a known name: its cell in the label column never occurs again."""
    columns = [[row[place] if place < len(row) else "" for row in rows] for place in range(len(rows[0]))]
    labels = [column for column in columns if repeats_like_labels(column[1:])]
    uses = [Counter(column) for column in labels]
    odd = [all(used[column[at]] == 1 for column, used in zip(labels, uses, strict=True)) for at in range(len(rows))]
    if not labels or not odd[0]:
        return None
    # The same holds for lines such as "Author, …" above it, unless rare labels occur further down too.
    run = next((at for at in range(MOST_TITLE_ROWS) if at == len(odd) or not odd[at]), 1)
    for last in (0,) if any(odd[run:]) else (run - 1, 0):
        if all(len(cell) <= _LONGEST_NAME and not _NUMBER_OR_PROSE.search(cell) for cell in rows[last]):
            return last
    return None


def _looks_like_header(names: list[str], below: Sequence[list[str]]) -> bool:
    """Whether a row differs from those below as a header does: words over numbers, Latin over Chinese, or shorter."""
    if not all(map(_COLUMN_NAME.fullmatch, names)):
        return False
    columns = zip(*(row for row in below if len(row) == len(names)), strict=True)
    pairs = [(name, column) for name, column in zip(names, columns, strict=False) if name]
    if any(shape_of(name) in map(shape_of, column) for name, column in pairs if name != "0"):  # pandas' default name
        return False
    return any(
        (not _NUMBER.fullmatch(name) and all(map(_NUMBER.fullmatch, column)))
        or (name.isascii() and name != "0" and sum(not cell.isascii() for cell in column) > len(column) / 2)
        or (len(column) > 1 and not name.isdecimal() and min(map(len, column)) > 3 * len(name) > 3)
        for name, column in pairs
    )


def _column_names(header: Sequence[str]) -> tuple[str, ...]:
    """A column without a name goes by its number. A repeated name differs only in spaces, and so is ambiguous."""
    names: dict[str, None] = {}
    for place, cell in enumerate(header, 1):
        name = cell or str(place)
        while name in names:
            name += " "
        names[name] = None
    return tuple(names)
