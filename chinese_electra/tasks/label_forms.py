"""Tell plain classes from two other things that a label column may hold: several labels in a cell, and scores."""

import re
from collections import defaultdict
from collections.abc import Collection

_LIST_SEPARATORS = re.compile(r"[|｜,，;；、\n]")
# These also occur within one class's name, as in 体育/足球 or "very good", so they take more evidence.
_LOOSE_SEPARATORS = tuple(map(re.compile, (r"[/／]", r"[+&#]", r"\s")))
# With these, order may be the meaning, as in zh-en and en-zh, so each part must also occur alone.
_JOINERS = re.compile(r"[_@:：~-]")
_ROUND_A_LIST_ITEM = " \t\r[](){}'\""
_UNITS = "%％分星"
_NUMBER = re.compile(rf"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)? ?[{_UNITS}]?")
_SCORE_NAMES = re.compile(r"(?i)score|rating|similarity|price|分数|分數|分值|得分|评分|評分|打分|相似度|价格|價格")
_MOST_GRADES = 11
"""Whole numbers up to a scale of 0 to 10 serve as classes, whatever their column is called."""
_MOST_FRACTIONAL_GRADES = 3
"""As in 0, 0.5 and 1."""
_LEAST_SHARE_OF_NUMBERS = 0.8


def find_several_labels(labels: Collection[str]) -> str | None:
    """The first label whose parts behave as labels: they also occur alone, or in another order or place."""
    for separator in (_LIST_SEPARATORS, *_LOOSE_SEPARATORS, _JOINERS):
        parts_of = {
            label: [part for piece in separator.split(label) if (part := piece.strip(_ROUND_A_LIST_ITEM))]
            for label in labels
        }
        alone = {parts[0] for parts in parts_of.values() if len(parts) == 1}
        places, orders = defaultdict(set), defaultdict(set)
        for parts in parts_of.values():
            orders[frozenset(parts)].add(tuple(parts))
            for place, part in enumerate(parts):
                places[part].add(place)
        for label, parts in parts_of.items():
            if len(set(parts)) < 2:
                continue
            if alone.issuperset(parts) or (separator is not _JOINERS and len(orders[frozenset(parts)]) > 1):
                return label
            if separator is _LIST_SEPARATORS and any(part in alone or len(places[part]) > 1 for part in parts):
                return label
    return None


def find_score(labels: Collection[str], column: str) -> str | None:
    """One of the values, if they are numbers on a scale. Many whole numbers may as well be the classes' codes."""
    numbers = [label for label in labels if _NUMBER.fullmatch(label)]
    if len(numbers) < _LEAST_SHARE_OF_NUMBERS * len(labels):
        return None
    fractions = [label for label in numbers if not float(label.rstrip(_UNITS)).is_integer()]
    if fractions and len(numbers) > _MOST_FRACTIONAL_GRADES:
        return fractions[0]
    if len(numbers) > _MOST_GRADES and (_SCORE_NAMES.search(column) or numbers[0][-1] in _UNITS):
        return numbers[0]
    return None
