"""Tell plain classes from two other things that a label column may hold: several labels in a cell, and scores."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence

LIST_SEPARATORS = (("|", "｜"), (",", "，"), (";", "；"), ("、",), ("\n",))
# These often occur within one label's name, as in 体育/足球 or "very good", so they need stronger evidence.
_LOOSE_SEPARATORS = (("#",), ("/", "／"), ("+",), ("&",), (" ", "\u3000"))
# With these, order may be the meaning, as in zh-en and en-zh, so they are never taken as separators unasked.
_JOINERS = "_@:：~-"
_BRACKETED = re.compile(r"""\[.*\]|\{.*\}|\(\s*['"].*\)""", re.DOTALL)
_UNITS = "%分星"
_NUMBER = re.compile(
    rf"([-+]?(?:[1-9]\d{{0,2}}(?:,\d{{3}})+\.?\d*|\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{{1,2}})?) ?([{_UNITS}]?)"
)
SCORE_NAMES = re.compile(r"(?i)score|rating|similarity|price|分数|分數|分值|得分|评分|評分|打分|相似度|价格|價格")
_MOST_GRADES = 11
"""Whole numbers up to a scale of 0 to 10 are classes, whatever their column is called."""
_MOST_FRACTIONAL_GRADES = 3
"""As in 0, 0.5 and 1."""
_LEAST_SHARE_OF_NUMBERS = 0.8


def split_labels(cell: str, separators: Sequence[str]) -> list[str]:
    """The labels in a cell, which may be written as a list, with brackets and quotes."""
    is_bracketed = _BRACKETED.fullmatch(cell := cell.strip())
    parts = [cell[1:-1] if is_bracketed else cell]
    for separator in separators:
        parts = [piece for part in parts for piece in part.split(separator)]
    stripped = (part.strip().strip("'\"") if is_bracketed else part.strip() for part in parts)
    return [part for part in stripped if part]


def find_separators(cells: Collection[str]) -> tuple[str, ...]:
    """The characters that separate several labels in these distinct cells. Empty if each cell looks like one class."""
    if all(read_number(cell) is not None for cell in cells if cell.strip()):
        return ()
    candidates = [family for family in LIST_SEPARATORS if find_combination(cells, family)]
    candidates = candidates or [each for each in _LOOSE_SEPARATORS if find_combination(cells, each, strictly=True)]
    if not candidates:
        return ()

    def labels_left(separators: Sequence[str]) -> set[str]:
        return {part for cell in cells for part in split_labels(cell, separators)}

    # One that merely occurs within names leaves more distinct parts than the real separator does.
    found: tuple[str, ...] = min(candidates, key=lambda family: len(labels_left(family)))
    for family in LIST_SEPARATORS:  # a file that was typed by hand may mix several
        if find_combination(labels_left(found), family, strictly=True):
            found += family
    return found


def find_combination(cells: Collection[str], separators: Sequence[str], *, strictly: bool = False) -> str | None:
    """The first cell whose parts behave as labels: all of them also occur alone, or they occur in another order.

    Unless `strictly`, it is enough that one part occurs alone, or at another position.
    """
    parts_of = {cell: split_labels(cell, separators) for cell in cells}
    alone = {parts[0] for parts in parts_of.values() if len(parts) == 1}
    positions, orders = defaultdict(set), defaultdict(set)
    for parts in parts_of.values():
        orders[frozenset(parts)].add(tuple(parts))
        for position, part in enumerate(parts):
            positions[part].add(position)
    for cell, parts in parts_of.items():
        if len(set(parts)) < 2:
            continue
        if alone.issuperset(parts) or len(orders[frozenset(parts)]) > 1:
            return cell
        if not strictly and any(part in alone or len(positions[part]) > 1 for part in parts):
            return cell
    return None


def find_several_labels(cells: Collection[str]) -> tuple[str, str] | None:
    """A cell that seems to hold several labels, and the separator in it."""
    if separators := find_separators(cells):
        cell = next(cell for cell in cells if len(split_labels(cell, separators)) > 1)
        return cell, next(separator for separator in separators if separator in cell)
    for joiner in _JOINERS:
        for cell in cells:
            if len(parts := set(split_labels(cell, joiner))) > 1 and all(part in cells for part in parts):
                return cell, joiner
    return None


def read_number(cell: str) -> float | None:
    """Also with full-width digits, thousands separators, or a unit such as 分, which is ignored."""
    found = _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell.strip()).replace("\u2212", "-"))
    return float(found[1].replace(",", "")) if found else None


def find_score(cells: Collection[str], column: str) -> str | None:
    """One of these distinct cells, if they are continuous scores. Many whole numbers may as well be class codes."""
    numbers = {cell: number for cell in cells if (number := read_number(cell)) is not None}
    if not numbers or len(numbers) < _LEAST_SHARE_OF_NUMBERS * len(cells):
        return None
    distinct, first = len(set(numbers.values())), next(iter(numbers))
    fractions = [cell for cell, number in numbers.items() if not number.is_integer()]
    if fractions and distinct > _MOST_FRACTIONAL_GRADES:
        return fractions[0]
    if distinct > _MOST_GRADES and (SCORE_NAMES.search(column) or first[-1] in _UNITS + "％"):
        return first
    return None
