"""From rows of cells to records: find the header, if there is one, below any title."""

import ast
import json
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.readers.columns import (
    LABEL_NAMES,
    QUESTION_NAMES,
    TEXT_NAMES,
    fold,
    is_named,
    repeats_like_labels,
)
from chinese_electra.readers.records import SAMPLE_SIZE, Cells, Note, Record, quote

_MOST_TITLE_ROWS = 10
_LONGEST_NAME = 30
_NUMBER_OR_PROSE = re.compile(r"^[-\d.]+$|[，。！]")
_LONGEST_LIST = 1 << 20
_LIST_OR_OBJECT = re.compile(r"""\[\s*([\[({"'].*)?\]|\{\s*["'].*\}""", re.DOTALL)


def read_rows(
    path: Path, rows: Iterable[Cells], width: int, known: set[str], note: Note, delimiter: str | None = None
) -> Iterator[Record]:
    """Without a `delimiter`, the rows are a sheet's."""
    unit = "line" if delimiter else "row"
    empty: list[int] = []
    filled = _without_empty(rows, empty)
    head = list(islice(filled, SAMPLE_SIZE))
    header, start = _find_header([cells for _, cells in head], width, known)
    if titles := head[: start - bool(header)]:
        shown = quote(" ".join(filter(None, titles[0][1])))
        note(f"all above {unit} {head[len(titles)][0]} is taken as a title ({shown}), and left out.")
    if header and (width == 1 or known.isdisjoint(map(fold, header))):
        note(f"{unit} {head[start - 1][0]} is taken as the header ({quote(' '.join(header))}), and not as an example.")
    names = _column_names(header or [""] * width)
    structured = _structured_columns(names, [cells for _, cells in head[start:]])
    number = 0
    for number, cells in chain(head[start:], filled):
        if width > 1 and cells == header:  # as where files were joined
            continue
        if delimiter and any(cells[len(names) :]):
            raise UserError(
                f"{path}, line {number}: found {len(cells)} columns where the others have {len(names)}, in "
                f"{quote(delimiter.join(cells))}. Put double quotes round a text that holds {quote(delimiter)}."
            )
        fields: dict[str, Any] = dict(zip(names, cells, strict=False))
        fields |= {name: _parsed(fields[name]) for name in structured if name in fields}
        yield Record(path, f"{unit} {number}", fields)
    # A lone column has no id to join results on.
    if width == 1 and (gaps := sum(at < number for at in empty if at > (head[start - 1][0] if start else 0))):
        note(f"empty rows are left out ({gaps:,}), so the results do not match it row for row.")


def _without_empty(rows: Iterable[Cells], empty: list[int]) -> Iterator[Cells]:
    for number, cells in rows:
        if any(cells):
            yield number, cells
        else:
            empty.append(number)


def holds_examples(rows: Sequence[Cells], known: set[str], *, labelled: bool) -> bool:
    """Whether a sheet could be the data, as against notes, totals or a key to the labels."""
    filled = [cells for _, cells in rows if any(cells)]
    at = named_header(filled, known)
    names, body = ([], filled) if at is None else (filled[at], filled[at + 1 :])
    columns = [column for column in zip(*body, strict=True) if any(column)]
    if body and any(is_named(name, TEXT_NAMES, QUESTION_NAMES) for name in names):
        return not labelled or len(columns) > 1
    if len(columns) > 1 and any(map(repeats_like_labels, columns)):
        return True
    return not labelled and len(body) > _MOST_TITLE_ROWS and not any(is_named(name, LABEL_NAMES) for name in names)


def named_header(rows: Sequence[list[str]], known: set[str]) -> int | None:
    """The row with the most known names: a title may happen to be one."""
    counts = [sum(fold(cell) in known for cell in row) for row in rows[: _MOST_TITLE_ROWS + 1]]
    if not any(counts):
        return None
    best = max(range(len(counts)), key=lambda index: (counts[index], sum(map(bool, rows[index])) > 1))
    # A cell that comes again in its column is a label: "评论" among kinds of article, or "好评" beside the text "内容".
    others = [row for row in rows if row != rows[best]]
    recurs = {cell: any(row[at : at + 1] == [cell] for row in others) for at, cell in enumerate(rows[best]) if cell}
    names = [cell for cell in recurs if fold(cell) in known]
    is_data = all(recurs[cell] for cell in names) or any(recurs[cell] for cell in recurs if cell not in names)
    return None if is_data else best


def _find_header(rows: Sequence[list[str]], width: int, known: set[str]) -> tuple[list[str] | None, int]:
    """The header, if there is one, and the index of the first row of data."""
    if (named := named_header(rows, known)) is not None:
        return rows[named], named + 1
    titles = range(min(_MOST_TITLE_ROWS, len(rows)))
    start = next((index for index in titles if sum(map(bool, rows[index])) >= min(width, 2)), 0)
    if len(rows) < start + 2:
        return None, start
    # With no known name, a header gives itself away by a value that its column of labels never takes again.
    rows = rows[start:]
    columns = [[row[place] if place < len(row) else "" for row in rows] for place in range(len(rows[0]))]
    labels = [column for column in columns if repeats_like_labels(column[1:])]
    uses = [Counter(column) for column in labels]
    odd = [all(used[column[at]] == 1 for column, used in zip(labels, uses, strict=True)) for at in range(len(rows))]
    if not labels or not odd[0]:
        return None, start
    # So do lines such as "Author, …" above it. But where rare labels occur further down, those may be examples.
    run = next((at for at in range(_MOST_TITLE_ROWS) if at == len(odd) or not odd[at]), 1)
    for last in (0,) if any(odd[run:]) else (run - 1, 0):
        if all(len(cell) <= _LONGEST_NAME and not _NUMBER_OR_PROSE.search(cell) for cell in rows[last]):
            return rows[last], start + last + 1
    return None, start


def _column_names(header: Sequence[str]) -> list[str]:
    """A column without a name goes by its number. A repeated name differs only in spaces, and so is ambiguous."""
    names: list[str] = []
    for place, cell in enumerate(header, 1):
        name = cell or str(place)
        while name in names:
            name += " "
        names.append(name)
    return names


def _structured_columns(names: Sequence[str], rows: Sequence[list[str]]) -> list[str]:
    """Those into which pandas or an annotation tool has written lists: of spans, answers, choices or tags."""
    found = []
    for place, name in enumerate(names):
        cells = [row[place] for row in rows if place < len(row) and row[place]]
        if not is_named(name, TEXT_NAMES) and 2 * sum(not isinstance(_parsed(c), str) for c in cells) > len(cells):
            found.append(name)
    return found


def _parsed(cell: str) -> Any:
    """The list or object that a cell spells in JSON or in Python, else the cell itself."""
    if len(cell) <= _LONGEST_LIST and _LIST_OR_OBJECT.fullmatch(cell):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of unknown escapes
            return json.loads(json.dumps(ast.literal_eval(cell)))
    return cell
