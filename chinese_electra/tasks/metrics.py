"""Metrics as each example's terms, so that a score can be resampled later without the examples or the model."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

MetricTerm = tuple[str, float, float]
"""A part of a metric, with what one example adds to its numerator (`earned`) and denominator (`possible`).

A metric is the mean of its parts' ratios. Accuracy has one part, and a macro average has one for each label.
"""


def score_terms(terms: Iterable[MetricTerm]) -> float:
    """From 0 to 100. A part whose denominator is 0 does not count."""
    totals: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
    for part, earned, possible in terms:
        totals[part][0] += earned
        totals[part][1] += possible
    return fmean([100 * earned / possible for earned, possible in totals.values() if possible] or [0.0])


@dataclass(frozen=True)
class MetricStats:
    """The terms of one metric, each with its unit of resampling. Examples that share a text or passage are one unit."""

    units: int
    unit: np.ndarray
    part: np.ndarray
    earned: np.ndarray
    possible: np.ndarray

    @classmethod
    def of(cls, groups: Sequence[str], terms: Sequence[Iterable[MetricTerm]]) -> "MetricStats":
        """From each example's group and terms."""
        units = {group: index for index, group in enumerate(dict.fromkeys(groups))}
        parts: dict[str, int] = {}
        rows = [
            (units[group], parts.setdefault(part, len(parts)), earned, possible)
            for group, own in zip(groups, terms, strict=True)
            for part, earned, possible in own
        ]
        unit, part, earned, possible = np.array(rows, dtype=np.float64).reshape(-1, 4).T
        return cls(len(units), unit.astype(np.int32), part.astype(np.int32), earned, possible)

    def score(self) -> float:
        return float(self.resampled_scores(np.ones((1, self.units)))[0])

    def resampled_scores(self, weights: np.ndarray) -> np.ndarray:
        """A score for each row of `weights`, which says how often each unit was drawn."""
        from scipy import sparse  # slow to import, and the `score` command does not need it

        shape = (self.units, int(self.part.max(initial=0)) + 1)
        earned, possible = (
            weights @ sparse.csr_array((values, (self.unit, self.part)), shape)
            for values in (self.earned, self.possible)
        )
        ratios = np.divide(earned, possible, out=np.zeros_like(earned), where=possible > 0)
        return 100 * ratios.sum(1) / np.maximum((possible > 0).sum(1), 1)

    def arrays(self) -> dict[str, Any]:
        """The form that is stored. The differences between units compress far better than the units themselves."""
        return vars(self) | {"unit": np.diff(self.unit, prepend=0)}

    @staticmethod
    def from_arrays(stored: Mapping[str, Any]) -> "MetricStats":
        units, steps, *rest = (stored[field.name] for field in fields(MetricStats))
        return MetricStats(int(units), steps.cumsum(), *rest)

    def save(self, path: Path) -> None:
        with path.open("wb") as file:
            np.savez_compressed(file, **self.arrays())

    @staticmethod
    def load(path: Path) -> "MetricStats":
        with np.load(path, allow_pickle=False) as stored:
            return MetricStats.from_arrays(stored)
