"""Tell plain classes from two other things that a label column may hold: several labels in a cell, and scores."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence

LIST_SEPARATORS = (("|", "｜"), (",", "，"), (";", "；"), ("、",), ("\n",))
_PROSE_SEPARATORS = ",，、"
"""Those that ordinary names contain too, as in 同意，但有保留."""
_DOCCANO_SEPARATOR = ("#",)
# These occur within one label's name more often than between two, as in 体育/足球 or "very good".
_LOOSE_SEPARATORS = (("/", "／"), ("+",), ("&",), (" ", "\u3000"))
# With these, order may be the meaning, as in zh-en and en-zh, so they are never taken as separators unasked.
_JOINERS = "_@:：~-"
UNUSUAL_SEPARATORS = (*_DOCCANO_SEPARATOR, *(each for family in _LOOSE_SEPARATORS for each in family), *_JOINERS)
_FEWEST_COMBINATIONS = 3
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
    candidates: list[tuple[str, ...]] = [family for family in LIST_SEPARATORS if _separates_labels(cells, family)]
    if not candidates and _has_combination(cells, _DOCCANO_SEPARATOR):
        candidates = [_DOCCANO_SEPARATOR]
    candidates = candidates or [family for family in _LOOSE_SEPARATORS if _are_mostly_combinations(cells, family)]
    if not candidates:
        return ()

    def labels_left(separators: Sequence[str]) -> set[str]:
        return {part for cell in cells for part in split_labels(cell, separators)}

    # One that merely occurs within names leaves more distinct parts than the real separator does.
    found = min(candidates, key=lambda family: len(labels_left(family)))
    for family in LIST_SEPARATORS:  # a file that was typed by hand may mix several
        if _has_combination(labels_left(found), family):
            found += family
    return found


def _separates_labels(cells: Collection[str], separators: Sequence[str]) -> bool:
    """Whether the parts of some cell behave as labels: they also occur alone, or at another position."""
    parts_of = {cell: split_labels(cell, separators) for cell in cells}
    joined = {cell: set(parts) for cell, parts in parts_of.items() if len(set(parts)) > 1}
    if all(read_number(cell) is not None for cell in joined):  # 1,200 is a number, and 101,102 may be two codes
        return _are_mostly_combinations(cells, separators)
    places = defaultdict(set)
    for parts in parts_of.values():
        for position, part in enumerate(parts):
            places[part].add(position if len(parts) > 1 else None)
    free = {part for part, found in places.items() if None in found or len(found) > 1}
    in_prose = separators[0] in _PROSE_SEPARATORS
    return any(
        len(parts & free) >= (2 if in_prose and not _BRACKETED.fullmatch(cell.strip()) else 1)
        for cell, parts in joined.items()
    )


def combinations(cells: Collection[str], separators: Sequence[str]) -> list[str]:
    """The cells of several parts, all of which also occur alone."""
    parts_of = {cell: set(split_labels(cell, separators)) for cell in cells}
    alone = {part for parts in parts_of.values() if len(parts) == 1 for part in parts}
    return [cell for cell, parts in parts_of.items() if len(parts) > 1 and parts <= alone]


def _has_combination(cells: Collection[str], separators: Sequence[str]) -> bool:
    """Whether the parts of some cell all occur alone, or in another order."""
    orders = {tuple(split_labels(cell, separators)) for cell in cells}
    joined = [frozenset(parts) for parts in orders if len(set(parts)) > 1]
    return bool(combinations(cells, separators)) or len(set(joined)) < len(joined)


def _are_mostly_combinations(cells: Collection[str], separators: Sequence[str]) -> bool:
    """One or two prove little: 买入/卖出 may be a class of its own, and 体育/其他 a part of 体育."""
    joined = sum(len(split_labels(cell, separators)) > 1 for cell in cells)
    return len(combinations(cells, separators)) >= max(_FEWEST_COMBINATIONS, joined // 2 + 1)


def find_several_labels(cells: Collection[str]) -> tuple[str, str] | None:
    """A cell that seems to hold several labels, and the separator in it."""
    if separators := find_separators(cells):
        cell = next(cell for cell in cells if len(split_labels(cell, separators)) > 1)
        return cell, next(separator for separator in separators if separator in cell)
    joiner = next((each for each in _JOINERS if _are_mostly_combinations(cells, each)), None)
    return (combinations(cells, joiner)[0], joiner) if joiner else None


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
