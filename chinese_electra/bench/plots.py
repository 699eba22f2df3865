"""The geometry of the page's plots of score against cost. The template draws it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from rich.cells import cell_len
from scipy.optimize import isotonic_regression

from chinese_electra.bench import result_tables
from chinese_electra.bench.tables import NOT_CLEARED, AnyText, Phrase, with_spread
from chinese_electra.common.log import printable

WIDTH, LEFT, RIGHT, TOP, BELOW = 460, 34, 290, 12, 26
"""Labels stand in the margin beyond RIGHT, one under another, so that they cannot cover each other or a point."""
_HEIGHT, _LINE, _LABEL_CELLS, _COLOURS, _MOST_TICKS = 200, 17, 18, 8, 6


@dataclass(frozen=True)
class Series:
    name: str
    label: str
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
    lines = list(ranked[ranked["role"] != "model"].itertuples())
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
            points = [(model, getattr(model, column)) for model in known if _setup(model, column) == where]
            plots.append(_plot(title, notes, points, lines, colours, show))
    return plots


def _setup(model: Any, column: str) -> AnyText:
    """What must be equal for two models' costs to share an axis."""
    tokens, machine = f"{model.row_tokens:.0f}", result_tables.machine(model)
    if column == "latency_ms":
        return Phrase(f"One row of {tokens} tokens on {machine}.", f"单条 {tokens} 词元的输入，测速环境：{machine}。")
    return Phrase(f"One row of {tokens} tokens.", f"单条 {tokens} 词元的输入。") if column == "inference_flops" else ""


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
    bottom = TOP + max(_HEIGHT, _LINE * len(drawn))
    per_point = (bottom - TOP) / (scores[-1] - scores[0])

    def to_x(cost: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * math.log(cost / amounts[0]) / math.log(amounts[-1] / amounts[0]), 1)

    def to_y(score: float) -> float:
        return round(bottom - per_point * (score - scores[0]), 1)

    label_ys = _spread_out([to_y(model.average) for model, _ in drawn], bottom)
    series = []
    for (model, cost), spread, label_y in zip(drawn, spreads, label_ys, strict=True):
        name, colour = printable(model.model), colours.get(model.model)
        tooltip = f"{name}: {with_spread(model.average, model.average_std)}"
        x, tooltip = (LEFT, tooltip) if colour is None else (to_x(cost), f"{tooltip}; {show(cost)}")
        y, bar = to_y(model.average), round(spread * per_point, 1)
        series.append(Series(name, _shorten(name), colour, x, y, bar, label_y, tooltip))
    x_ticks = [(to_x(amount), show(amount)) for amount in amounts]
    return Plot(title, notes, bottom, x_ticks, [(to_y(score), f"{score:g}") for score in scores], series)


def _linear_ticks(low: float, high: float) -> list[float]:
    margin = max(0.04 * (high - low), 0.2)
    low, high = max(low - margin, min(low, 0)), min(high + margin, max(high, 100))
    step = next((step for step in (0.5, 1, 2, 5, 10, 20) if (high - low) / step <= _MOST_TICKS), 50)
    return [step * index for index in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _log_ticks(amounts: Sequence[float]) -> list[float]:
    first, last = math.floor(math.log10(min(amounts) / 1.1)), math.ceil(math.log10(max(amounts) * 1.1))
    step = math.ceil((last - first) / (_MOST_TICKS - 1))
    return [10.0**power for power in range(first, last + step, step)]


def _spread_out(wanted: Sequence[float], bottom: float) -> list[float]:
    """Heights a line apart, in the same order, with each crowd of them centred on where its members belong."""
    highest_start = bottom - _LINE * (len(wanted) - 1)
    starts = [height - _LINE * index for index, height in enumerate(wanted)]
    fitted = isotonic_regression(starts).x.clip(TOP, highest_start)
    return [round(float(start) + _LINE * index, 1) for index, start in enumerate(fitted)]


def _shorten(name: str) -> str:
    """From the middle, since paths and hub names differ at their ends."""
    if cell_len(name) <= _LABEL_CELLS:
        return name
    head, tail = name[:_LABEL_CELLS], name[-_LABEL_CELLS:]
    while cell_len(head + tail) >= _LABEL_CELLS:
        head, tail = (head[:-1], tail) if 2 * len(head) > len(tail) else (head, tail[1:])
    return f"{head}…{tail}"
