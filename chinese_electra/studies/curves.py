"""Arms named `fast@1` and `fast@4` are points of the curve `fast`. How much sooner does one curve reach a score?"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from chinese_electra.studies.estimates import mean_score
from chinese_electra.studies.store import Findings, Replicate

_CURVE_MARK = "@"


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
    """What a point cost, over what another curve needs for its score."""

    ratio: float
    bound: str
    """`≥` if the curve's cheapest point already scores more, `<` if none does, and otherwise empty."""


def seconds_by_device(replicates: Sequence[Replicate], gpu_clock: str = "seconds") -> dict[str, float]:
    """A study may be resumed on another machine, and times from two are never averaged. The most used comes first.

    On a CPU it is CPU time, which other jobs do not add to. That says nothing of a GPU, which gets the wall's.
    """
    times = defaultdict(list)
    for run in (each.run for each in replicates if each.run):
        times[run["device"]].append(run["cost"][gpu_clock if run.get("on_gpu") else "cpu_seconds"])
    return {device: fmean(times[device]) for device in sorted(times, key=lambda device: -len(times[device]))}


def curves(findings: Findings) -> dict[str, list[Point]]:
    """Each curve's points, the cheapest first. A stock start costs nothing, and has no place on a log scale."""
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
