"""The geometry of the page's plots of score against cost. The template draws it."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import pandas as pd
from rich.cells import cell_len, chop_cells
from scipy.optimize import isotonic_regression

from chinese_electra.bench import result_tables
from chinese_electra.bench.tables import NOT_CLEARED, AnyText, Phrase, teacher_notes, with_spread
from chinese_electra.common.log import printable

WIDTH, LEFT, RIGHT, TOP, BELOW, LINE = 510, 34, 290, 12, 26, 17
"""Labels stand in the margin beyond RIGHT, one under another, so that they cannot cover each other or a point."""
_HEIGHT, _COLOURS, _MAX_TICKS = 200, 8, 6
_LABEL_WIDTH = 24
"""In terminal cells, of which a Chinese character takes two. A longer name is wrapped."""
_NEAR_POINTS = 5


@dataclass(frozen=True)
class Series:
    label: list[str]
    colour: int | None
    """None for a baseline, which has no cost and is drawn as a line."""
    x: float
    y: float
    spread: float
    label_y: float
    tooltip: str


@dataclass(frozen=True)
class Plot:
    title: AnyText
    notes: list[AnyText]
    bottom: float
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    series: list[Series]


def cost_plots(summary: pd.DataFrame) -> list[Plot]:
    """Average score against each cost. Timings get a plot for each machine, since they are not comparable across."""
    ranked = summary.drop_duplicates("model").dropna(subset="average")
    models = list(ranked[ranked["role"] == "model"].itertuples())
    baselines = list(ranked[ranked["role"] != "model"].itertuples())
    lines = _baseline_to_draw(baselines, models)
    left_out = ", ".join(f"{each.model} {each.average:.1f}" for each in baselines[len(lines) :])
    colours = {model.model: index % _COLOURS for index, model in enumerate(models)}
    marked = set(summary.loc[summary["not_cleared"], "model"])
    plots = []
    for column, title, show in (
        ("parameters", result_tables.PARAMETERS, result_tables.format_count),
        ("pretraining_flops", result_tables.PRETRAINING, _short_flops),
        ("inference_flops", result_tables.INFERENCE, _short_flops),
        ("latency_ms", result_tables.LATENCY, result_tables.format_number),
    ):
        known = [model for model in models if getattr(model, column) > 0]
        absent = ", ".join(model.model for model in models if not getattr(model, column) > 0)
        for where in dict.fromkeys(_setup(model, column) for model in known):
            notes: list[AnyText] = [where] if where else []
            if absent:
                notes.append(Phrase(f"Zero or unknown: {absent}.", f"为零或未知，未画出：{absent}。"))
            estimated = ", ".join(model.model for model in known if model.pretraining_flops_source == "estimated")
            if estimated and column == "pretraining_flops":
                notes.append(Phrase(f"Estimated: {estimated}.", f"估算值：{estimated}。"))
            if names := ", ".join(model.model for model in known if model.model in marked):
                notes.append(Phrase(f"{names}: {NOT_CLEARED.en}", f"{names}：{NOT_CLEARED.zh}"))
            notes += teacher_notes((model.model, model.teacher) for model in known)
            if left_out:
                notes.append(Phrase(f"Baselines not drawn: {left_out}.", f"未画出的基线：{left_out}。"))
            points = [(model, getattr(model, column)) for model in known if _setup(model, column) == where]
            plots.append(_plot(title, notes, points, lines, colours, show))
    return plots


def _baseline_to_draw(baselines: Sequence[Any], models: Sequence[Any]) -> list[Any]:
    """The best one, unless it lies so far below the models that they would be squeezed into a corner."""
    scores = [model.average for model in models] or [0]
    floor = min(scores) - max(_NEAR_POINTS, (max(scores) - min(scores)) / 2)
    return [baseline for baseline in baselines[:1] if baseline.average >= floor]


def _setup(model: Any, column: str) -> AnyText:
    """What must be equal for two models' costs to share an axis."""
    tokens, machine = f"{model.row_tokens:.0f}", result_tables.machine(model)
    if column == "latency_ms":
        return Phrase(
            f"One sequence of {tokens} tokens on {machine}.", f"单条 {tokens} 词元的输入，测速环境：{machine}。"
        )
    return (
        Phrase(f"One sequence of {tokens} tokens.", f"单条 {tokens} 词元的输入。")
        if column == "inference_flops"
        else ""
    )


def _short_flops(flops: float) -> str:
    return result_tables.format_flops(flops).replace(".0e", "e")


def _plot(
    title: AnyText,
    notes: list[AnyText],
    points: Sequence[tuple[Any, float]],
    lines: Sequence[Any],
    colours: dict[str, int],
    show: Callable[[float], str],
) -> Plot:
    drawn = sorted([*points, *((line, math.nan) for line in lines)], key=lambda each: -each[0].average)
    spreads = [model.average_std if model.average_std > 0 else 0.0 for model, _ in drawn]
    ends = [
        model.average + side * spread for (model, _), spread in zip(drawn, spreads, strict=True) for side in (-1, 1)
    ]
    scores, amounts = _linear_ticks(min(ends), max(ends)), _log_ticks([cost for _, cost in points])
    labels = [_wrap(printable(model.model)) for model, _ in drawn]
    bottom = TOP + max(_HEIGHT, LINE * sum(map(len, labels)))
    per_point = (bottom - TOP) / (scores[-1] - scores[0])

    def to_x(cost: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * math.log(cost / amounts[0]) / math.log(amounts[-1] / amounts[0]), 1)

    def to_y(score: float) -> float:
        return round(bottom - per_point * (score - scores[0]), 1)

    label_ys = _spread_out([to_y(model.average) for model, _ in drawn], labels, bottom)
    series = []
    for (model, cost), spread, label, label_y in zip(drawn, spreads, labels, label_ys, strict=True):
        name, colour = printable(model.model), colours.get(model.model)
        tooltip = f"{name}: {with_spread(model.average, model.average_std)}"
        x, tooltip = (LEFT, tooltip) if colour is None else (to_x(cost), f"{tooltip}; {show(cost)}")
        y, bar = to_y(model.average), round(spread * per_point, 1)
        series.append(Series(label, colour, x, y, bar, label_y, tooltip))
    x_ticks = [(to_x(amount), show(amount)) for amount in amounts]
    return Plot(title, notes, bottom, x_ticks, [(to_y(score), f"{score:g}") for score in scores], series)


def _linear_ticks(low: float, high: float) -> list[float]:
    margin = max(0.04 * (high - low), 0.2)
    low, high = max(low - margin, min(low, 0)), min(high + margin, max(high, 100))
    step = next((step for step in (0.5, 1, 2, 5, 10, 20) if (high - low) / step <= _MAX_TICKS), 50)
    return [step * index for index in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _log_ticks(amounts: Sequence[float]) -> list[float]:
    first, last = math.floor(math.log10(min(amounts) / 1.1)), math.ceil(math.log10(max(amounts) * 1.1))
    step = math.ceil((last - first) / (_MAX_TICKS - 1))
    return [10.0**power for power in range(first, last + step, step)]


def _spread_out(wanted: Sequence[float], labels: Sequence[list[str]], bottom: float) -> list[float]:
    """The y of each label's first line: in order, without overlap, and as near to `wanted` as that allows."""
    *offsets, total = accumulate((LINE * len(lines) for lines in labels), initial=0)
    # Less its offset, each label must lie at or below the one before, which is an isotonic regression.
    fitted = isotonic_regression([y - offset for y, offset in zip(wanted, offsets, strict=True)]).x
    starts = fitted.clip(TOP, bottom + LINE - total)
    return [round(float(start) + offset, 1) for start, offset in zip(starts, offsets, strict=True)]


def _wrap(name: str) -> list[str]:
    """Break after a separator where there is one. No character is dropped."""
    lines = [""]
    for word in re.split(r"(?<=[/_ -])", name):
        for piece in chop_cells(word, _LABEL_WIDTH):
            if cell_len(lines[-1] + piece) > _LABEL_WIDTH:
                lines.append("")
            lines[-1] += piece
    return lines
