"""A batch of documents on its way through cleaning."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from chinese_electra.corpus.cleaning.batch import TextBatch, code_points
from chinese_electra.corpus.cleaning.characters import kinds_of

_CONTEXT_BEFORE = 20
_CONTEXT_AFTER = 80
_HAN = re.compile("[\u4e00-\u9fff]")


class Cut(NamedTuple):
    reason: str
    shown: str
    """What was cut; for a repair, the text around its first change."""
    characters: int


class Draft:
    """The present texts, what has been cut from them, and the first reason found to drop each.

    A text changes only through `cut` and `rewrite`, so its cuts add up to all that it has lost.
    """

    def __init__(self, texts: list[str]) -> None:
        self.reasons: dict[int, str] = {}
        self.cuts: defaultdict[int, list[Cut]] = defaultdict(list)
        self._set(texts)

    def drop(self, reason: str, marked: np.ndarray) -> None:
        for number in np.flatnonzero(marked).tolist():
            self.reasons.setdefault(number, reason)

    def cut(self, changed: Mapping[int, str], parts: Mapping[int, Sequence[tuple[str, str]]]) -> None:
        """Put in new texts, given the reason and text of each part that they lack.

        The blank lines and outer spaces that a removal leaves go too, and are counted with the first part.
        """
        if not changed:
            return
        texts = list(self.batch.texts)
        for number, text in changed.items():
            tidied = "\n".join(filter(None, map(str.strip, text.split("\n"))))
            first, *others = parts[number]
            rest = [Cut(reason, part, len(part)) for reason, part in others]
            lost = len(texts[number]) - len(tidied) - sum(cut.characters for cut in rest)
            self.cuts[number] += [Cut(*first, lost), *rest]
            texts[number] = tidied
        self._set(texts)

    def rewrite(self, reason: str, changed: Mapping[int, str]) -> None:
        texts = self.batch.texts
        self.cut(changed, {number: [(reason, first_change(texts[number], new))] for number, new in changed.items()})

    def repair(self, kind: int, repair: Callable[[str], str]) -> None:
        """Repair the texts that hold a character of this kind."""
        owners = np.unique(self.batch.owners(np.flatnonzero(self.kinds & kind != 0)))
        self.rewrite("invisible_characters", {number: repair(self.batch.texts[number]) for number in owners.tolist()})

    def _set(self, texts: list[str]) -> None:
        self.batch = TextBatch(texts)
        self.kinds = kinds_of(self.batch)


def first_change(text: str, other: str) -> str:
    """The stretch of `text` around the first place where `other` differs from it."""
    shared = min(len(text), len(other))
    differences = np.flatnonzero(code_points(text[:shared]) != code_points(other[:shared]))
    place = int(differences[0]) if len(differences) else shared
    start, end = max(place - _CONTEXT_BEFORE, 0), place + _CONTEXT_AFTER
    # Half of a phone number or an address would not be masked, so each end moves out to a Han character.
    return text[start - _distance_to_han(text[:start][::-1]) : end + _distance_to_han(text[end:])]


def _distance_to_han(text: str) -> int:
    return len(text) if (han := _HAN.search(text)) is None else han.start()
