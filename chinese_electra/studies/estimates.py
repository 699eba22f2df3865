"""Each arm's score with its error, and how much compute one curve of arms saves over another."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, variance
from typing import NamedTuple

import numpy as np

from chinese_electra.bench.comparison import DRAWS, Difference, ScoreEstimate, average, compare, estimate_task
from chinese_electra.bench.store import headline_score
from chinese_electra.studies.folder import Findings, Replicate

# The bars that pretraining must clear, as shares of the error of a guess that ignores the context.
_MAX_MISRANKED_SHARE = 0.6  # against chance, an AUC of 70
_MAX_FREQUENCY_LOSS_SHARE = 0.8  # copying the selected tokens that stay unmasked already gives 0.88
_MAX_COPYING_LOSS_SHARE = 0.9  # the same margin over a guess that does copy: 0.8 / 0.88
_CURVE_MARK = "@"
"""Arms named `fast@1` and `fast@4` are points of the curve `fast`."""
_ZERO = ScoreEstimate(0.0, np.zeros(DRAWS), (), one_seed=False)


@dataclass(frozen=True, eq=False)
class ArmEstimate:
    """Like `ScoreEstimate`, but a seed is a pretraining run, so its scores on all tasks rise and fall together.

    The variance over seeds is left to `weighted_sum`, since it depends on which runs two arms share.
    """

    mean: float
    deviations: np.ndarray
    one_seed: bool
    by_origin: Mapping[str, float]
    """The value of each seed, by `Replicate.origin`."""


def task_score(replicate: Replicate, task: str) -> float:
    return headline_score(replicate.cells[task])


def mean_score(replicate: Replicate, tasks: Sequence[str] = ()) -> float:
    return fmean(task_score(replicate, task) for task in tasks or replicate.cells)


def arm_estimates(findings: Findings, tasks: Sequence[str] = ()) -> dict[str, ArmEstimate]:
    """Of the mean over `tasks`, or over all."""
    tasks = tasks or findings.listing["tasks"]
    if not (tasks and findings.arms):
        return {}
    by_task = [
        estimate_task({arm: [each.cells[task] for each in found] for arm, found in findings.arms.items()})
        for task in tasks
    ]
    estimates = {}
    for arm, found in findings.arms.items():
        estimate = average([each[arm] for each in by_task])
        scores = {each.origin: mean_score(each, tasks) for each in found}
        estimates[arm] = ArmEstimate(estimate.mean, estimate.deviations, estimate.one_seed, scores)
    return estimates


def sample_estimate(by_origin: Mapping[str, float]) -> ArmEstimate:
    """For a metric with no evaluation set to resample."""
    return ArmEstimate(fmean(by_origin.values()), _ZERO.deviations, len(by_origin) == 1, by_origin)


def weighted_sum(terms: Sequence[tuple[float, ArmEstimate]]) -> Difference:
    """Terms that come from the same pretraining runs are paired: summed run by run, before their variance is taken."""
    sums: dict[frozenset[str], dict[str, float]] = {}
    for weight, term in terms:
        paired = sums.setdefault(frozenset(term.by_origin), dict.fromkeys(term.by_origin, 0.0))
        for origin, value in term.by_origin.items():
            paired[origin] += weight * value
    total = ScoreEstimate(
        sum(weight * term.mean for weight, term in terms),
        np.sum([weight * term.deviations for weight, term in terms], axis=0),
        # All of the seeds' variance, though the resampling already holds a little of it.
        tuple((variance(runs.values()) / len(runs), len(runs) - 1) for runs in sums.values() if len(runs) > 1),
        any(term.one_seed for _, term in terms),
    )
    return compare(total, _ZERO)


def failed_to_learn(replicates: Sequence[Replicate]) -> bool:
    """True if any seed failed. One without held-out metrics has not."""
    return any(has_learnt(each) is False for each in replicates)


def has_learnt(replicate: Replicate) -> bool | None:
    """Whether pretraining clearly beat a guess that ignores the context, on held-out text. None if unknown."""
    heldout = replicate.run["heldout"] if replicate.run and replicate.run["cost"]["tokens"] else {}
    if "auc" in heldout:
        return 100 - heldout["auc"] <= _MAX_MISRANKED_SHARE * (100 - max(50, heldout.get("rarity_guess_auc", 50)))
    if "copying_guess_loss" in heldout:
        return heldout["all_tokens_loss"] <= _MAX_COPYING_LOSS_SHARE * heldout["copying_guess_loss"]
    if "mlm_loss" in heldout:
        return heldout["mlm_loss"] <= _MAX_FREQUENCY_LOSS_SHARE * heldout["frequency_guess_loss"]
    return None


class Point(NamedTuple):
    arm: str
    scores: list[float]
    flops: float
    seconds: Mapping[str, float]
    """By device."""

    @property
    def score(self) -> float:
        return fmean(self.scores)


class Saving(NamedTuple):
    """A point's cost, divided by what another curve needs to reach its score."""

    ratio: float
    bound: str
    """`≥` if the curve's cheapest point already scores more, `<` if none does, and otherwise empty."""


def seconds_by_device(replicates: Sequence[Replicate], gpu_clock: str = "seconds") -> dict[str, float]:
    """A study may be resumed on another machine, and times from two are never averaged. The most used comes first.

    On a CPU it is CPU time, which other jobs do not add to. On a GPU it is wall time.
    """
    times = defaultdict(list)
    for run in (each.run for each in replicates if each.run):
        times[run["device"]].append(run["cost"][gpu_clock if run.get("on_gpu") else "cpu_seconds"])
    return {device: fmean(times[device]) for device in sorted(times, key=lambda device: -len(times[device]))}


def curves(findings: Findings) -> dict[str, list[Point]]:
    """Each curve's points, the cheapest first. Untrained weights of no cost have no place on a log scale."""
    found = defaultdict(list)
    for arm, replicates in findings.arms.items():
        if _CURVE_MARK in arm and replicates[0].run and replicates[0].cells:
            flops = fmean(each.run["cost"]["flops"] for each in replicates if each.run)
            seconds = seconds_by_device(replicates)
            if flops and all(seconds.values()):
                found[arm.partition(_CURVE_MARK)[0]].append(Point(arm, [*map(mean_score, replicates)], flops, seconds))
    return {name: sorted(points, key=lambda point: point.flops) for name, points in found.items()}


def flops_saving(point: Point, curve: Sequence[Point]) -> Saving:
    return _saving(point.score, point.flops, [(each.score, each.flops) for each in curve])


def time_saving(point: Point, curve: Sequence[Point]) -> Saving | None:
    """Against the curve's points that were timed on the same device. None if there are none."""
    timed = {
        device: [(each.score, each.seconds[device]) for each in curve if device in each.seconds]
        for device in point.seconds
    }
    device = max(timed, key=lambda device: len(timed[device]))
    return _saving(point.score, point.seconds[device], timed[device]) if timed[device] else None


def _saving(score: float, cost: float, curve: Sequence[tuple[float, float]]) -> Saving:
    """Between two points, the score is taken to rise with the logarithm of the cost. Nothing is extrapolated."""
    scores, costs = zip(*curve, strict=True)
    reached = next((index for index, each in enumerate(scores) if each >= score), None)
    if reached is None:
        return Saving(cost / costs[-1], "<")
    if reached == 0:
        return Saving(cost / costs[0], "≥")
    share = (score - scores[reached - 1]) / (scores[reached] - scores[reached - 1])
    return Saving(cost / (costs[reached - 1] ** (1 - share) * costs[reached] ** share), "")
