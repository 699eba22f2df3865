"""A study's plot: scores against FLOPs where its arms form curves, and else each arm's seeds side by side."""

from itertools import cycle
from pathlib import Path
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure

from chinese_electra.common.storage import atomic_file
from chinese_electra.studies.curves import curves
from chinese_electra.studies.estimates import failed_to_learn, mean_score
from chinese_electra.studies.store import Findings

_NOT_LEARNT = "did not clearly learn"


def draw_study(path: Path, findings: Findings) -> None:
    with atomic_file(path) as partial:
        study_figure(findings).savefig(partial, format="png", dpi=110)


def study_figure(findings: Findings) -> Figure:
    listing = findings.listing
    has_curves = any(len(points) > 1 for points in curves(findings).values())
    figure = Figure(figsize=(7, 4.2 if has_curves else 1.3 + 0.3 * len(findings.arms)), layout="constrained")
    axes = figure.subplots()
    (_draw_curves if has_curves else _draw_arms)(axes, findings)
    axes.set_title(f"{listing['name']} ({listing['scale']})", parse_math=False)
    axes.grid(alpha=0.3)
    return figure


def _arm_label(findings: Findings, arm: str) -> str:
    """A plot is often shown without its table, so it carries the table's warning too."""
    return f"{arm} ({_NOT_LEARNT})" if failed_to_learn(findings.arms[arm]) else arm


def _draw_curves(axes: Any, findings: Findings) -> None:
    """An arm that is on no curve, such as the starting weights, is a level line."""
    on_curves, crossed = set(), []
    for name, points in curves(findings).items():
        on_curves |= {point.arm for point in points}
        crossed += [(point.flops, point.score) for point in points if failed_to_learn(findings.arms[point.arm])]
        costs, scores = [point.flops for point in points], [point.score for point in points]
        (line,) = axes.plot(costs, scores, "o-", label=name.replace("$", r"\$"))
        for point in points:
            axes.plot([point.flops] * len(point.scores), point.scores, ".", color=line.get_color(), alpha=0.4)
    if crossed:
        axes.plot(*zip(*crossed, strict=True), "x", color="black", markersize=9, label=_NOT_LEARNT)
    others = [arm for arm, found in findings.arms.items() if arm not in on_curves and found[0].cells]
    for arm, style in zip(others, cycle([":", "--", "-."])):
        score = fmean(map(mean_score, findings.arms[arm]))
        label = _arm_label(findings, arm).replace("$", r"\$")
        axes.axhline(score, color="grey", linestyle=style, linewidth=1, label=label)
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
    axes.set_yticks(range(len(findings.arms)), [_arm_label(findings, arm) for arm in findings.arms], parse_math=False)
    axes.invert_yaxis()
    axes.set_xlabel(
        f"Mean score on {findings.listing['suite']}; dots are seeds" if findings.listing["tasks"] else figure_name
    )
