"""Metrics as each example's terms, so that a score can be resampled later without the examples or the model."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from statistics import fmean
from typing import IO, Any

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
class Resamplable:
    """What a metric is computed from, by unit of resampling. Examples that share a text or a passage are one unit."""

    units: int
    unit: np.ndarray

    def score(self) -> float:
        return float(self.resampled_scores(np.ones((1, self.units)))[0])

    def resampled_scores(self, weights: np.ndarray) -> np.ndarray:
        """A score for each row of `weights`, which says how often each unit was drawn."""
        raise NotImplementedError

    def arrays(self) -> dict[str, Any]:
        """The form that is stored. The differences between units compress far better than the units themselves."""
        return vars(self) | {"unit": np.diff(self.unit, prepend=0)}

    @staticmethod
    def from_arrays(stored: Mapping[str, Any]) -> Any:
        """An instance of the subclass that has these fields."""
        for subclass in Resamplable.__subclasses__():
            if set(names := [field.name for field in fields(subclass)]) == set(stored):
                units, steps, *rest = (stored[name] for name in names)
                return subclass(int(units), steps.cumsum(), *rest)
        raise KeyError(f"no metric is stored as {sorted(stored)}")

    def save(self, path: Path) -> None:
        with path.open("wb") as file:
            np.savez_compressed(file, **self.arrays())

    @staticmethod
    def load(file: Path | IO[bytes]) -> Any:
        with np.load(file, allow_pickle=False) as stored:
            return Resamplable.from_arrays(stored)


@dataclass(frozen=True)
class MetricStats(Resamplable):
    """The terms of a metric that is a mean of ratios."""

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

    def resampled_scores(self, weights: np.ndarray) -> np.ndarray:
        from scipy import sparse  # slow to import, and the `score` command does not need it

        shape = (self.units, int(self.part.max(initial=0)) + 1)
        earned, possible = (
            weights @ sparse.csr_array((values, (self.unit, self.part)), shape)
            for values in (self.earned, self.possible)
        )
        ratios = np.divide(earned, possible, out=np.zeros_like(earned), where=possible > 0)
        return 100 * ratios.sum(1) / np.maximum((possible > 0).sum(1), 1)


@dataclass(frozen=True)
class CorrelationStats(Resamplable):
    """Each example's gold and predicted score, for Pearson's correlation or, `by_rank`, Spearman's."""

    gold: np.ndarray
    predicted: np.ndarray
    by_rank: bool

    @classmethod
    def of(cls, groups: Sequence[str], gold: np.ndarray, predicted: np.ndarray, *, by_rank: bool) -> "CorrelationStats":
        units = {group: index for index, group in enumerate(dict.fromkeys(groups))}
        return cls(len(units), np.array([units[group] for group in groups], np.int32), gold, predicted, by_rank)

    def resampled_scores(self, weights: np.ndarray) -> np.ndarray:
        """From -100 to 100. Where either side is constant, the correlation counts as 0."""
        counts = weights[:, self.unit].astype(np.float64)
        gold, predicted = (self._centred(values, counts) for values in (self.gold, self.predicted))
        spread = np.sqrt((counts * gold**2).sum(1) * (counts * predicted**2).sum(1))
        return 100 * np.divide((counts * gold * predicted).sum(1), spread, out=np.zeros_like(spread), where=spread > 0)

    def _centred(self, values: np.ndarray, counts: np.ndarray) -> np.ndarray:
        if self.by_rank:  # tied values, an example's repeats among them, share their mean rank
            order = np.argsort(values)
            distinct, starts = np.unique(values[order], return_index=True)
            ties = np.add.reduceat(counts[:, order], starts, axis=1)
            values = (ties.cumsum(1) - ties / 2)[:, np.searchsorted(distinct, values)]
        else:
            values = values - values[0]  # so that a constant is exactly 0
        return values - (counts * values).sum(1, keepdims=True) / counts.sum(1, keepdims=True)
