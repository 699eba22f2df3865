"""Metrics as terms that can be summed and resampled, and the official metric of CMRC 2018."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from difflib import SequenceMatcher
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

# --- Every metric here is a mean of ratios of sums over examples. Keeping the terms lets a score be resampled later.

MetricTerm = tuple[str, float, float]
"""A part, what an example earned in it, and what it could have. A macro average has a part for each label."""


def score_terms(marks: Iterable[MetricTerm]) -> float:
    """From 0 to 100. A part in which nothing was possible does not count."""
    totals: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for part, earned, possible in marks:
        totals[part][0] += earned
        totals[part][1] += possible
    return fmean([100 * earned / possible for earned, possible in totals.values() if possible] or [0.0])


@dataclass(frozen=True)
class MetricStats:
    """The marks of one metric, each with its unit. Examples that share a text or a passage are one unit."""

    units: int
    unit: np.ndarray
    part: np.ndarray
    earned: np.ndarray
    possible: np.ndarray

    @classmethod
    def of(cls, groups: Sequence[str], marks: Sequence[Iterable[MetricTerm]]) -> "MetricStats":
        """From each example's group and marks."""
        units = {group: index for index, group in enumerate(dict.fromkeys(groups))}
        parts: dict[str, int] = {}
        rows = [
            (units[group], parts.setdefault(part, len(parts)), earned, possible)
            for group, own in zip(groups, marks, strict=True)
            for part, earned, possible in own
        ]
        unit, part, earned, possible = np.array(rows, dtype=np.float64).reshape(-1, 4).T
        return cls(len(units), unit.astype(np.int32), part.astype(np.int32), earned, possible)

    def score(self) -> float:
        return float(self.resampled_scores(np.ones((1, self.units)))[0])

    def resampled_scores(self, weights: np.ndarray) -> np.ndarray:
        """A score for each row of `weights`, which says how often each unit was drawn."""
        from scipy import sparse  # `score` needs none of it, and should start at once

        shape = (self.units, int(self.part.max(initial=0)) + 1)
        earned, possible = (
            weights @ sparse.csr_array((values, (self.unit, self.part)), shape)
            for values in (self.earned, self.possible)
        )
        ratios = np.divide(earned, possible, out=np.zeros_like(earned), where=possible > 0)
        return 100 * ratios.sum(1) / np.maximum((possible > 0).sum(1), 1)

    def save(self, path: Path) -> None:
        # Steps between units compress to almost nothing, and the units themselves do not.
        arrays: dict[str, Any] = vars(self) | {"unit": np.diff(self.unit, prepend=0)}
        with path.open("wb") as file:
            np.savez_compressed(file, **arrays)

    @classmethod
    def load(cls, path: Path) -> "MetricStats":
        with np.load(path, allow_pickle=False) as stored:
            units, steps, *rest = (stored[field.name] for field in fields(cls))
        return cls(int(units), steps.cumsum(), *rest)


# --- The official metric of CMRC 2018 (ymcui/cmrc2018, cmrc2018_evaluate.py, v6), which DRCD uses too.

_DELETED = str.maketrans("", "", "-:_*^/\\~`+=，。：？！“”；’《》·、「」（）－～『』")
_CHINESE_CHARACTER = re.compile("([\u4e00-\u9fa5])")

# The official script hands each run of other characters to NLTK's word tokenizer. These are the Penn Treebank
# conventions as NLTK 3.10 applies them, less those for characters that are deleted first; a test holds the two equal.
_TREEBANK_RULES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"[«‘„]", r" \g<0> "),
        (r'^"', " `` "),
        (r"""(?<=[ (\[{<])(?:"|'')""", " `` "),
        (r"(?<!\w)'(?!(?:re|ve|ll|[mtsdn])\b)(?=\w)", "' "),
        (r"""(?<=[^.])\.([\])}>"'» ]*+)\s*$""", r" . \1 "),
        (r",(\D|$)", r" , \1"),
        (r"\.{2,}|[;@#$%&?!\u2012-\u2015]", r" \g<0> "),
        (r"([^'])' ", r"\1 ' "),
        (r"[\[\](){}<>»]|^|\Z", r" \g<0> "),
        (r"''|\"", " '' "),
        (r"\s+", " "),
        (r"([^' ])('[smd]?) ", r"\1 \2 "),
        (r"([^' ])('ll|'re|'ve|n't) ", r"\1 \2 "),
        *(
            (rf"\b({first})({second})\b", r" \1 \2 ")
            for first, second in map(str.split, ("can not", "d 'ye", "gim me", "gon na", "got ta", "lem me", "more 'n"))
        ),
        (r"\b(wan)(na)(?=\s)", r" \1 \2 "),
        (r" ('t)(is|was)\b", r" \1 \2 "),
    )
]


def clean(answer: str) -> str:
    return answer.lower().strip().translate(_DELETED)


def segment(cleaned: str) -> list[str]:
    tokens: list[str] = []
    for piece in _CHINESE_CHARACTER.split(cleaned):
        if piece and not _CHINESE_CHARACTER.match(piece):
            for pattern, replacement in _TREEBANK_RULES:
                piece = pattern.sub(replacement, piece)
        tokens += piece.split()
    return tokens


def exact_match(prediction: str, references: Sequence[str]) -> bool:
    return clean(prediction) in map(clean, references)


def f1(prediction: str, references: Sequence[str]) -> float:
    """By the longest common run of tokens, against the best reference."""
    guessed, best = segment(clean(prediction)), 0.0
    for reference in set(references):
        gold = segment(clean(reference))
        if common := SequenceMatcher(None, gold, guessed, autojunk=False).find_longest_match().size:
            best = max(best, 2 * common / (len(gold) + len(guessed)))
    return best
