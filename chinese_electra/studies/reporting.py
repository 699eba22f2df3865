"""A study's results as a table, as rows of `results.csv`, and as a plot."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from chinese_electra.bench.summary import records_csv
from chinese_electra.bench.tables import (
    Cell,
    Column,
    Row,
    Table,
    escape,
    flagged,
    markdown_table,
    model_cell,
    teacher_notes,
)
from chinese_electra.common.storage import atomic_file
from chinese_electra.studies.estimates import (
    Saving,
    arm_estimates,
    curves,
    failed_to_learn,
    flops_saving,
    has_learnt,
    mean_score,
    seconds_by_device,
    task_score,
    time_saving,
    weighted_sum,
)
from chinese_electra.studies.folder import Findings, Replicate

_HELDOUT = {"mlm_accuracy": "MLM accuracy", "auc": "AUC"}
_RESULT_COLUMNS = [
    "model",
    "task",
    "seed",
    "metric",
    "value",
    "study",
    "scale",
    "split",
    "flops",
    "tokens",
    "code",
    "teacher",
]
_NOT_LEARNT = "did not clearly learn"


def summarise(findings: Findings) -> pd.DataFrame:
    """A row for each arm. `difference`, `low` and `high` are against the first arm; the time is on `device`."""
    estimates, rows = arm_estimates(findings), []
    for arm, found in findings.arms.items():
        row: dict[str, Any] = {"arm": arm, "seeds": len(found), "teacher": found[0].teacher}
        if runs := [each.run for each in found if each.run]:
            row |= {name: fmean(run["cost"][name] for run in runs) for name in ("flops", "tokens")}
            row["device"], row["seconds"] = next(iter(seconds_by_device(found).items()))
            row["cpu_seconds"] = seconds_by_device(found, "cpu_seconds")[row["device"]]
            row |= {
                name: fmean(run["heldout"][name] for run in runs) for name in _HELDOUT if name in runs[0]["heldout"]
            }
            learnt = [has_learnt(each) for each in found]
            row["learnt"] = None if None in learnt else all(learnt)
        row |= {task: fmean(task_score(each, task) for each in found) for task in findings.listing["tasks"]}
        if estimates:
            row |= {"mean": estimates[arm].mean, "spread": stdev(map(mean_score, found)) if len(found) > 1 else None}
            if (baseline := findings.listing["baseline"]) != arm and baseline in estimates:
                difference = weighted_sum([(1, estimates[arm]), (-1, estimates[baseline])])
                row |= {"difference": difference.value, "low": difference.low, "high": difference.high}
                row["one_seed"] = difference.one_seed
        rows.append(row | {name: fmean(each.probes[name] for each in found) for name in found[0].probes})
    return pd.DataFrame(rows)


def markdown(findings: Findings, summary: pd.DataFrame) -> str:
    listing = findings.listing
    heading = [f"# {escape(listing['name'])}, at the scale {listing['scale']}", escape(listing["description"])]
    rows = [{name: value for name, value in row.items() if pd.notna(value)} for row in summary.to_dict("records")]
    marks = _device_marks(findings)
    labels = {row["arm"]: _arm_label(row) for row in rows}
    tables = [[_main_cells(row, findings, marks) for row in rows], list(_savings(findings, labels))]
    metrics = dict.fromkeys(name for found in findings.arms.values() for name in found[0].probes)
    tables.append(
        [{"Probe": name} | {labels[row["arm"]]: f"{row[name]:.4g}" for row in rows if name in row} for name in metrics]
    )
    notes = "\n".join(f"- {escape(note)}" for note in _notes(findings, rows))
    return "\n\n".join([*heading, *(markdown_table(_table(each), "en") for each in tables if each), notes]) + "\n"


def _device_marks(findings: Findings) -> dict[str, str]:
    devices = sorted({device for each in findings.replicates for device in each.devices})
    return {device: f" [{number}]" if len(devices) > 1 else "" for number, device in enumerate(devices, 1)}


def _has_gpu_run(findings: Findings) -> bool:
    return any(each.run and each.run.get("on_gpu") for each in findings.replicates)


def _arm_label(row: dict[str, Any]) -> str:
    return flagged(model_cell(row["arm"], row["teacher"]).show("en"), {" ‡": row.get("learnt") is False})


def _collapsed(replicates: Sequence[Replicate], task: str) -> bool:
    return any(each.cells[task].get("collapsed") for each in replicates)


def _main_cells(row: dict[str, Any], findings: Findings, device_marks: dict[str, str]) -> dict[str, str]:
    listing, replicates = findings.listing, findings.arms[row["arm"]]
    cells = {"Arm": _arm_label(row), "Seeds": str(row["seeds"])}
    if "flops" in row:
        cells |= {"FLOPs": f"{row['flops']:.2g}", "Tokens": f"{row['tokens'] / 1e6:,.1f}M"}
        title = "Minutes" if _has_gpu_run(findings) else "CPU minutes"
        cells[title] = f"{row['seconds'] / 60:.1f}" + device_marks[row["device"]]
    cells |= {title: f"{row[name]:.1f}" for name, title in _HELDOUT.items() if name in row}
    cells |= {task: flagged(f"{row[task]:.1f}", {" !": _collapsed(replicates, task)}) for task in listing["tasks"]}
    if "mean" in row:
        cells["Mean"] = f"{row['mean']:.1f}" + (f" ± {row['spread']:.1f}" if "spread" in row else "")
    if "difference" in row:
        interval = f"{row['difference']:+.1f} ({row['low']:+.1f} to {row['high']:+.1f})"
        cells[f"Against {listing['baseline']}"] = flagged(interval, {" †": row["one_seed"]})
    return cells


def _savings(findings: Findings, labels: dict[str, str]) -> Iterator[dict[str, str]]:
    """Each point of the later curves, against the first curve."""
    found = curves(findings)
    first = next(iter(found), "")
    for point in (point for name, points in found.items() if name != first for point in points):
        yield {
            "Point": labels[point.arm],
            "Mean": f"{point.score:.1f}",
            f"Its FLOPs ÷ {first}'s for that score": _ratio(flops_saving(point, found[first])),
            f"The same in {'time' if _has_gpu_run(findings) else 'CPU time'}": _ratio(time_saving(point, found[first])),
        }


def _ratio(saving: Saving | None) -> str:
    """A bound is rounded outwards, so that it stays true."""
    if saving is None:
        return "timed on different devices"
    if not saving.bound:
        return f"{saving.ratio:,.2f}"
    outwards = math.floor if saving.bound == "≥" else math.ceil
    return f"{saving.bound} {outwards(saving.ratio * 100) / 100:,.2f}"


def _table(rows: Sequence[dict[str, str]]) -> Table:
    names = list(dict.fromkeys(name for row in sorted(rows, key=len, reverse=True) for name in row))
    columns = [Column(name, numeric=index > 0) for index, name in enumerate(names)]
    return Table("study", "", columns, [Row([Cell(row.get(name, "")) for name in names]) for row in rows])


def _notes(findings: Findings, rows: Sequence[dict[str, Any]]) -> Iterator[str]:
    listing, replicates = findings.listing, findings.replicates
    if listing["tasks"]:
        splits = ", ".join(sorted({cell["split"] for each in replicates for cell in each.cells.values()}))
        yield f"Suite {listing['suite']}, split {splits}. ± is the standard deviation over seeds; intervals are 95%."
    if any(each.run for each in replicates):
        yield "FLOPs and time include the generator, the optimiser and the initialisation."
    if marks := _device_marks(findings):
        yield f"Timed on: {'; '.join(device + mark for device, mark in marks.items())}."
    if _has_gpu_run(findings):
        yield "Minutes are wall time on a GPU, and CPU time on a CPU."
    if len(marks) > 1 and any(each.run for each in replicates):
        yield "An arm's time is the mean of its seeds on the device marked. A ratio of times stays on one device."
    if any(row.get("one_seed") for row in rows):
        yield "† One side has a single seed, so the interval leaves out the noise between seeds, and is too narrow."
    if any(row.get("learnt") is False for row in rows):
        yield "‡ Pretraining did not clearly beat a guess that ignores the context. A comparison with it is no result."
    if any(_collapsed(replicates, task) for task in listing["tasks"]):
        yield "! With at least one seed, fine-tuning did hardly better than always giving the commonest answer."
    yield from (note.en for note in teacher_notes((row["arm"], row["teacher"]) for row in rows))
    if factors := listing["rate_factors"]:
        yield "Learning rates, chosen on the tune split: " + ", ".join(
            f"{arm} ×{factor:g}" for arm, factor in factors.items()
        )
    if passes := listing.get("passes"):
        yield describe_passes(passes)
    if waiting := len(listing["replicates"]) - len(replicates):
        yield f"Not finished, and left out: {waiting} of {len(listing['replicates'])} runs."


def describe_passes(passes: Mapping[str, float]) -> str:
    counts = ", ".join(f"{arm} {count:,g}" for arm, count in passes.items())
    return f"Text is repeated, since a run is longer than its corpus. Passes over it: {counts}."


def results_csv(studies: Sequence[Findings]) -> str:
    rows = [row for findings in studies for each in findings.replicates for row in _result_rows(each, findings.listing)]
    return records_csv(pd.DataFrame(rows, columns=_RESULT_COLUMNS))


def _result_rows(replicate: Replicate, listing: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    common = {"model": replicate.arm, "seed": replicate.seed, "teacher": replicate.teacher}
    common |= {"study": listing["name"], "scale": listing["scale"]}
    if replicate.run:
        common |= {name: float(replicate.run["cost"][name]) for name in ("flops", "tokens")}
    for task, cell in replicate.cells.items():
        for metric, value in cell["metrics"].items():
            yield common | {
                "task": task,
                "metric": metric,
                "value": value,
                "split": cell["split"],
                "code": cell["code"],
            }
    for metric, value in replicate.probes.items():
        yield common | {"task": "probe", "metric": metric, "value": value}


def draw_study(path: Path, findings: Findings) -> None:
    with atomic_file(path) as partial:
        study_figure(findings).savefig(partial, format="png", dpi=110)


def study_figure(findings: Findings) -> Figure:
    """Score against FLOPs if the arms form curves, and otherwise each arm's seeds side by side."""
    listing = findings.listing
    has_curves = any(len(points) > 1 for points in curves(findings).values())
    figure = Figure(figsize=(8, 4.2 if has_curves else 1.3 + 0.3 * len(findings.arms)), layout="constrained")
    axes = figure.subplots()
    (_draw_curves if has_curves else _draw_arms)(axes, findings)
    axes.set_title(f"{listing['name']} ({listing['scale']})", parse_math=False)
    axes.grid(alpha=0.3)
    return figure


def _axis_label(findings: Findings, arm: str) -> str:
    """A plot is often shown without its table, so it carries the table's marks too."""
    found = findings.arms[arm]
    return flagged(model_cell(arm, found[0].teacher).show("en"), {f" ({_NOT_LEARNT})": failed_to_learn(found)})


def _draw_curves(axes: Any, findings: Findings) -> None:
    """An arm that is on no curve, such as the untrained model, is a horizontal line."""
    on_curves, crossed = set(), []
    for name, points in curves(findings).items():
        on_curves |= {point.arm for point in points}
        crossed += [(point.flops, point.score) for point in points if failed_to_learn(findings.arms[point.arm])]
        costs, scores = [point.flops for point in points], [point.score for point in points]
        label = model_cell(name, findings.arms[points[0].arm][0].teacher).show("en")
        (line,) = axes.plot(costs, scores, "o-", label=label.replace("$", r"\$"))
        for point in points:
            axes.plot([point.flops] * len(point.scores), point.scores, ".", color=line.get_color(), alpha=0.4)
    if crossed:
        axes.plot(*zip(*crossed, strict=True), "x", color="black", markersize=9, label=_NOT_LEARNT)
    others = [arm for arm, found in findings.arms.items() if arm not in on_curves and found[0].cells]
    for arm, style in zip(others, cycle([":", "--", "-."])):
        score = fmean(map(mean_score, findings.arms[arm]))
        label = _axis_label(findings, arm).replace("$", r"\$")
        axes.axhline(score, color="grey", linestyle=style, linewidth=1, label=label)
    axes.set(xscale="log", xlabel="Pretraining FLOPs", ylabel=f"Mean score on {findings.listing['suite']}")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _draw_arms(axes: Any, findings: Findings) -> None:
    probe_metric = next((name for found in findings.arms.values() for name in found[0].probes), None)
    for position, found in enumerate(findings.arms.values()):
        if findings.listing["tasks"]:
            values = list(map(mean_score, found))
        else:
            values = [each.probes[probe_metric] for each in found if probe_metric and probe_metric in each.probes]
        if values:
            axes.plot(values, [position] * len(values), ".", color="grey")
            axes.plot([fmean(values)], [position], "D", color="tab:blue")
    axes.set_yticks(range(len(findings.arms)), [_axis_label(findings, arm) for arm in findings.arms], parse_math=False)
    axes.invert_yaxis()
    axes.set_xlabel(
        f"Mean score on {findings.listing['suite']}; dots are seeds" if findings.listing["tasks"] else probe_metric
    )
