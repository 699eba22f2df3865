"""A study's plot: scores against FLOPs where its arms form curves, and else each arm's seeds side by side."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure

from chinese_electra.common.storage import atomic_file
from chinese_electra.studies.estimates import mean_score
from chinese_electra.studies.store import Findings, Replicate

CURVE_MARK = "@"
"""Arms named `fast@1` and `fast@4` are points of the curve `fast`."""


def curves(findings: Findings) -> dict[str, list[list[Replicate]]]:
    """Each curve's points, the cheapest first."""
    found = defaultdict(list)
    for arm, replicates in findings.arms.items():
        if CURVE_MARK in arm and replicates[0].run:
            found[arm.partition(CURVE_MARK)[0]].append(replicates)
    return {name: sorted(points, key=lambda point: mean_cost(point, "flops")) for name, points in found.items()}


def mean_cost(point: list[Replicate], measure: str) -> float:
    return fmean(each.run["cost"][measure] for each in point if each.run)


def draw_study(path: Path, findings: Findings) -> None:
    listing = findings.listing
    has_curves = listing["tasks"] and any(len(points) > 1 for points in curves(findings).values())
    figure = Figure(figsize=(7, 4.2 if has_curves else 1.3 + 0.3 * len(findings.arms)), layout="constrained")
    axes = figure.subplots()
    (_draw_curves if has_curves else _draw_arms)(axes, findings)
    axes.set_title(f"{listing['name']} ({listing['scale']})", parse_math=False)
    axes.grid(alpha=0.3)
    with atomic_file(path) as partial:
        figure.savefig(partial, format="png", dpi=110)


def _draw_curves(axes: Any, findings: Findings) -> None:
    for name, points in curves(findings).items():
        points = [point for point in points if mean_cost(point, "flops")]
        costs = [mean_cost(point, "flops") for point in points]
        (line,) = axes.plot(
            costs, [fmean(map(mean_score, point)) for point in points], "o-", label=name.replace("$", r"\$")
        )
        for cost, point in zip(costs, points, strict=True):
            axes.plot([cost] * len(point), list(map(mean_score, point)), ".", color=line.get_color(), alpha=0.4)
    axes.set(xscale="log", xlabel="Pretraining FLOPs", ylabel=f"Mean score on {findings.listing['suite']}")
    axes.legend()


def _draw_arms(axes: Any, findings: Findings) -> None:
    figure_name = next((name for found in findings.arms.values() for name in found[0].probes), None)
    for place, found in enumerate(findings.arms.values()):
        if findings.listing["tasks"]:
            values = list(map(mean_score, found))
        else:
            values = [each.probes[figure_name] for each in found if figure_name and figure_name in each.probes]
        if values:
            axes.plot(values, [place] * len(values), ".", color="grey")
            axes.plot([fmean(values)], [place], "D", color="tab:blue")
    axes.set_yticks(range(len(findings.arms)), list(findings.arms), parse_math=False)
    axes.invert_yaxis()
    axes.set_xlabel(
        f"Mean score on {findings.listing['suite']}; dots are seeds" if findings.listing["tasks"] else figure_name
    )
