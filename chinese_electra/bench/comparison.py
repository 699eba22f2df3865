"""Whether one model is better than another: a paired bootstrap over evaluation units, widened for the seeds.

A mean score is uncertain because the evaluation set is a sample, and because the seeds are. The first is found by
resampling. The second is not, since resampling two or three seeds understates their variance and cannot reach beyond
them: it enters through Student's t, as in Welch's test.
"""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, variance

import numpy as np
from scipy.special import ndtri, stdtrit

from chinese_electra.bench.store import Result, headline_score

DRAWS = 5000
CONFIDENCE = 0.95
_MAX_WEIGHTS_IN_MEMORY = 1_000_000
_TAIL = (1 - CONFIDENCE) / 2


@dataclass(frozen=True, eq=False)
class ScoreEstimate:
    """A model's mean over seeds, on a task or on average, and what is known of its error."""

    mean: float
    deviations: np.ndarray
    """How far the mean moves in each draw of the evaluation units."""
    seed_noise: tuple[tuple[float, int], ...]
    """Independent variances from the seeds that `deviations` does not hold, each with its degrees of freedom."""
    one_seed: bool
    """Some of it rests on a single run of a random process, whose variance is unknown and so left out."""


@dataclass(frozen=True)
class Difference:
    value: float
    low: float
    high: float
    one_seed: bool

    @property
    def verdict(self) -> str:
        return "better" if self.low > 0 else "worse" if self.high < 0 else "tie"


def estimate_task(runs: Mapping[str, Sequence[Result]], draws: int = DRAWS) -> dict[str, ScoreEstimate]:
    """An estimate for each model from its runs on one task. Every run is scored on the same draws."""
    first = next(iter(runs.values()))[0]
    scored: dict[str, list[list[np.ndarray]]] = {model: [] for model in runs}
    for weights in _resampling_counts(first["data"][first["split"]]["checksum"], first["tallies"].units, draws):
        for model, results in runs.items():
            scored[model].append([result["tallies"].resampled_scores(weights) for result in results])
    return {model: _estimate(results, np.hstack(scored[model])) for model, results in runs.items()}


def _resampling_counts(checksum: str, units: int, draws: int) -> Iterator[np.ndarray]:
    # Seeded by the examples, so that an interval does not depend on what else is in the table, and so that two tasks
    # which share an evaluation set are not taken for independent evidence in the average.
    generator = np.random.default_rng(list(hashlib.sha256(checksum.encode()).digest()))
    step = max(1, _MAX_WEIGHTS_IN_MEMORY // units)
    for start in range(0, draws, step):
        count = min(step, draws - start)
        # Unit-major, so that the product with a sparse matrix needs no copy.
        picks = count * generator.integers(units, size=(count, units)) + np.arange(count)[:, None]
        yield np.bincount(picks.ravel(), minlength=count * units).reshape(units, count).astype(np.float64).T


def _estimate(results: Sequence[Result], resampled: np.ndarray) -> ScoreEstimate:
    scores = [headline_score(result) for result in results]
    deviations = resampled - np.array([[result["tallies"].score()] for result in results])  # (seeds, draws)
    seeds = len(scores)
    if seeds == 1:
        return ScoreEstimate(scores[0], deviations[0], (), one_seed=not results[0]["baseline"])
    # Part of the variance between seeds comes from single units. The draws include that part: do not add it twice.
    in_draws = deviations.var(axis=0, ddof=1).mean()
    beyond = max(0.0, variance(scores) - in_draws) / seeds
    return ScoreEstimate(fmean(scores), deviations.mean(axis=0), ((beyond, seeds - 1),), one_seed=False)


def average(estimates: Sequence[ScoreEstimate]) -> ScoreEstimate:
    """The unweighted mean over tasks."""
    return ScoreEstimate(
        fmean(each.mean for each in estimates),
        np.mean([each.deviations for each in estimates], axis=0),
        tuple((noise / len(estimates) ** 2, degrees) for each in estimates for noise, degrees in each.seed_noise),
        any(each.one_seed for each in estimates),
    )


def compare(model: ScoreEstimate, baseline: ScoreEstimate) -> Difference:
    """`model` minus `baseline`. Where the seeds add no noise, this is the plain percentile interval."""
    deviations = model.deviations - baseline.deviations
    parts = model.seed_noise + baseline.seed_noise
    seed_variance = sum(noise for noise, _ in parts)
    normal = student = ndtri(1 - _TAIL)
    if denominator := sum(noise**2 / degrees for noise, degrees in parts):
        student = stdtrit((deviations.var() + seed_variance) ** 2 / denominator, 1 - _TAIL)  # Welch-Satterthwaite
    down, up = np.quantile(deviations, [_TAIL, 1 - _TAIL])
    below, above = (
        student * math.sqrt((max(half_width, 0) / normal) ** 2 + seed_variance) for half_width in (-down, up)
    )
    value = model.mean - baseline.mean
    # Rounded, because an end that is exactly 0 must not become a win by floating-point error.
    value, low, high = (round(float(each), 9) + 0.0 for each in (value, value - below, value + above))
    return Difference(value, low, high, model.one_seed or baseline.one_seed)


def ranks(averages: Mapping[str, ScoreEstimate]) -> dict[str, int]:
    """Going down from the best, a model shares the rank above it if it ties with every model that has that rank."""
    ranked: dict[str, int] = {}
    group: list[str] = []
    for place, model in enumerate(sorted(averages, key=lambda name: (-averages[name].mean, name)), start=1):
        if any(compare(averages[model], averages[other]).verdict != "tie" for other in group):
            group = []
        ranked[model] = ranked[group[0]] if group else place
        group.append(model)
    return ranked
