"""Arms named `fast@1` and `fast@4` are points of the curve `fast`. How much sooner does one curve reach a score?"""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from chinese_electra.studies.estimates import mean_score
from chinese_electra.studies.store import Findings

_CURVE_MARK = "@"


class Point(NamedTuple):
    arm: str
    scores: list[float]
    flops: float
    cpu_seconds: float

    @property
    def score(self) -> float:
        return fmean(self.scores)


class Saving(NamedTuple):
    """What a point cost, over what another curve needs for its score."""

    flops: float
    cpu_seconds: float
    bound: str
    """`≥` if the curve's cheapest point already scores more, `<` if none does, and otherwise empty."""


def curves(findings: Findings) -> dict[str, list[Point]]:
    """Each curve's points, the cheapest first. A stock start costs nothing, and has no place on a log scale."""
    found = defaultdict(list)
    for arm, replicates in findings.arms.items():
        if _CURVE_MARK in arm and replicates[0].run and replicates[0].cells:
            costs = [each.run["cost"] for each in replicates if each.run]
            flops, seconds = (fmean(cost[name] for cost in costs) for name in ("flops", "cpu_seconds"))
            if flops and seconds:
                found[arm.partition(_CURVE_MARK)[0]].append(Point(arm, [*map(mean_score, replicates)], flops, seconds))
    return {name: sorted(points, key=lambda point: point.flops) for name, points in found.items()}


def saving(point: Point, curve: Sequence[Point]) -> Saving:
    """Between two points, the score is taken to rise with the logarithm of the cost. Nothing is extrapolated."""
    reached = next((index for index, each in enumerate(curve) if each.score >= point.score), None)
    if not reached:
        end, bound = (curve[-1], "<") if reached is None else (curve[0], "≥")
        return Saving(point.flops / end.flops, point.cpu_seconds / end.cpu_seconds, bound)
    below, above = curve[reached - 1], curve[reached]
    share = (point.score - below.score) / (above.score - below.score)
    return Saving(
        point.flops / (below.flops ** (1 - share) * above.flops**share),
        point.cpu_seconds / (below.cpu_seconds ** (1 - share) * above.cpu_seconds**share),
        "",
    )
