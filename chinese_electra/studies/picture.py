"""A study's plot: scores against FLOPs where its arms form curves, and else each arm's seeds side by side."""

from itertools import cycle
from pathlib import Path
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure

from chinese_electra.common.storage import atomic_file
from chinese_electra.studies.curves import curves
from chinese_electra.studies.estimates import mean_score
from chinese_electra.studies.store import Findings


def draw_study(path: Path, findings: Findings) -> None:
    listing = findings.listing
    has_curves = any(len(points) > 1 for points in curves(findings).values())
    figure = Figure(figsize=(7, 4.2 if has_curves else 1.3 + 0.3 * len(findings.arms)), layout="constrained")
    axes = figure.subplots()
    (_draw_curves if has_curves else _draw_arms)(axes, findings)
    axes.set_title(f"{listing['name']} ({listing['scale']})", parse_math=False)
    axes.grid(alpha=0.3)
    with atomic_file(path) as partial:
        figure.savefig(partial, format="png", dpi=110)


def _draw_curves(axes: Any, findings: Findings) -> None:
    """An arm that is on no curve, such as the starting weights, is a level line."""
    on_curves = set()
    for name, points in curves(findings).items():
        on_curves |= {point.arm for point in points}
        costs, scores = [point.flops for point in points], [point.score for point in points]
        (line,) = axes.plot(costs, scores, "o-", label=name.replace("$", r"\$"))
        for point in points:
            axes.plot([point.flops] * len(point.scores), point.scores, ".", color=line.get_color(), alpha=0.4)
    others = [arm for arm, found in findings.arms.items() if arm not in on_curves and found[0].cells]
    for arm, style in zip(others, cycle([":", "--", "-."])):
        score = fmean(map(mean_score, findings.arms[arm]))
        axes.axhline(score, color="grey", linestyle=style, linewidth=1, label=arm.replace("$", r"\$"))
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
