"""From stored results to the summary of scores, ranks and costs that every format shows, and its CSV files."""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import nan
from statistics import fmean, stdev
from typing import Any

import pandas as pd

from chinese_electra.bench.comparison import ScoreEstimate, average, compare, estimate_task, ranks
from chinese_electra.bench.published import comparable_scores, published_scores, published_tables
from chinese_electra.bench.result_tables import measured_tables
from chinese_electra.bench.store import Result, headline_score, in_suite_order, teacher_of
from chinese_electra.bench.tables import Table, to_terminal
from chinese_electra.common.errors import UserError, require_choice
from chinese_electra.common.log import printable
from chinese_electra.tasks.catalog import is_marked

BEST_BASELINE = "best-baseline"
_COST_NUMBERS = (
    "parameters",
    "pretraining_flops",
    "inference_flops",
    "row_tokens",
    "latency_ms",
    "rows_per_second",
    "memory_bytes",
    "teacher_pretraining_flops",
)
_COST_WORDS = ("pretraining_flops_source", "precision", "hardware")
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")

Grid = dict[str, dict[str, ScoreEstimate]]
"""By model, then by task."""


def table_name(result: Result) -> str:
    """Results are averaged and ranked together only if this is equal. Merging names a second table of one suite."""
    return result.get("table") or result["suite"]["name"]


def lacking_tasks(results: Sequence[Result]) -> list[str]:
    """The official suite's tasks that a table lacks: left out of our suite, or without any result yet."""
    suite, done = results[0]["suite"], {result["task"] for result in results}
    return [*suite["lacks"], *(task for task in suite["tasks"] if task not in done)]


def summarise(results: Sequence[Result], baseline: str | None = None) -> pd.DataFrame:
    """A row for each table, model and task, best model first. `leaderboard` describes the columns."""
    tables = _group(results, map(table_name, results))
    if baseline not in (None, BEST_BASELINE):
        require_choice("baseline", baseline, list(dict.fromkeys(result["model"] for result in results)))
    elif baseline and not any(result["baseline"] or result["model"] == baseline for result in results):
        raise UserError(f"There is no {BEST_BASELINE}, since no baseline was run. Give --baseline a model's name.")
    return pd.DataFrame(row for name, cells in tables.items() for row in _rows(name, cells, baseline))


def format_leaderboard(summary: pd.DataFrame) -> str:
    """Plain text for a terminal."""
    return to_terminal(measured_tables(summary), "en")


def _group(results: Iterable[Result], keys: Iterable[str]) -> dict[str, list[Result]]:
    groups = defaultdict(list)
    for key, result in zip(keys, results, strict=True):
        groups[key].append(result)
    return dict(groups)


def _rows(table: str, results: Sequence[Result], wanted: str | None) -> Iterator[dict[str, Any]]:
    results = in_suite_order(results)
    runs = {
        task: _group(cells, (cell["model"] for cell in cells))
        for task, cells in _group(results, (result["task"] for result in results)).items()
    }
    grid: Grid = defaultdict(dict)
    for task, by_model in runs.items():
        if len({(run["conditions"], run["tallies"].units) for each in by_model.values() for run in each}) > 1:
            raise UserError(f"The results for {task!r} were not scored on the same examples. Run `bench` again.")
        for model, estimate in estimate_task(by_model).items():
            grid[model][task] = estimate
    roles = {result["model"]: "baseline" if result["baseline"] else "model" for result in results}
    best_baseline = _add_best_baseline(grid, runs, roles)
    averages = {model: average(list(row.values())) for model, row in grid.items() if len(row) == len(runs)}
    ranked = ranks(averages)
    order = [*ranked, *sorted(grid.keys() - ranked.keys(), key=lambda model: (roles[model] != "model", model))]
    if wanted in grid:
        baseline = str(wanted)
    elif best_baseline and (best_baseline in averages or wanted == BEST_BASELINE):
        baseline = best_baseline
    else:
        baseline = order[0]
    costs, lacks = _costs(results), ", ".join(lacking_tasks(results))

    for model in order:
        own = {task: by_model[model] for task, by_model in runs.items() if model in by_model}
        for task, cells in own.items():
            first, scores = cells[0], [headline_score(cell) for cell in cells]
            unseen = [cell["unseen"]["metrics"][cell["headline"]] for cell in cells if cell["unseen"]]
            yield {
                "model": model,
                "task": task,
                "split": first["split"],
                "metric": first["headline"],
                "mean": fmean(scores),
                "std": _spread(scores),
                "seeds": len(cells),
                "collapsed": sum(bool(cell.get("collapsed")) for cell in cells),
                "not_cleared": any(map(is_marked, cells)),
                "teacher": teacher_of(first),
                "average": averages[model].mean if model in averages else nan,
                "average_std": _average_spread(own.values()) if model in averages else nan,
                "rank": ranked.get(model, nan),
                "baseline": baseline,
                **_comparison("", grid[model][task], grid[baseline].get(task)),
                **_comparison("average_", averages.get(model), averages.get(baseline)),
                "unseen_mean": fmean(unseen) if unseen else nan,
                "unseen_std": _spread(unseen),
                "unseen_rows": first["unseen"]["rows"] if first["unseen"] else nan,
                "rows": first["data"][first["split"]]["rows"],
                "role": roles[model],
                "run_by": first["model"],
                "subset": first["subset"],
                "table": table,
                "task_order": list(runs).index(task),
                "lacks": lacks,
                **{name: nan if (value := costs[model].get(name)) is None else value for name in _COST_NUMBERS},
                **{name: costs[model].get(name) or "" for name in _COST_WORDS},
            }


def _add_best_baseline(grid: Grid, runs: Mapping[str, dict[str, list[Result]]], roles: dict[str, str]) -> str | None:
    """Add a row with each task's best baseline, unless one is best on all. Return the name of the row to beat."""
    baselines = sorted(model for model, role in roles.items() if role == "baseline")
    winners = {
        task: max(entered, key=lambda model: grid[model][task].mean)
        for task in runs
        if (entered := [model for model in baselines if task in grid[model]])
    }
    if len(set(winners.values())) < 2:
        return next(iter(winners.values()), None)
    name = BEST_BASELINE
    while name in grid:
        name += "'"
    roles[name] = "derived"
    for task, winner in winners.items():
        grid[name][task], runs[task][name] = grid[winner][task], runs[task][winner]
    return name


def _spread(scores: Sequence[float]) -> float:
    return stdev(scores) if len(scores) > 1 else nan


def _average_spread(tasks: Iterable[Sequence[Result]]) -> float:
    """The spread of each seed's own average, over the seeds that have every task."""
    by_seed = [{run["seed"]: headline_score(run) for run in runs} for runs in tasks]
    complete = sorted(set(by_seed[0]).intersection(*by_seed))
    return _spread([fmean(scores[seed] for scores in by_seed) for seed in complete])


def _comparison(prefix: str, model: ScoreEstimate | None, baseline: ScoreEstimate | None) -> dict[str, Any]:
    values: tuple[Any, ...] = (nan, nan, nan, "", False)
    if model is not None and baseline is not None and model is not baseline:
        found = compare(model, baseline)
        values = (found.value, found.low, found.high, found.verdict, found.one_seed)
    names = ("difference", "low", "high", "verdict", "one_seed")
    return {prefix + name: value for name, value in zip(names, values, strict=True)}


def _costs(results: Sequence[Result]) -> defaultdict[str, Mapping[str, Any]]:
    """Where a model was timed on several machines, take the one on which most models were."""
    measured: dict[str, dict[tuple[str, str, int], Mapping[str, Any]]] = defaultdict(dict)
    for result in results:
        if costs := result["costs"]:
            measured[result["model"]].setdefault((costs["hardware"], costs["precision"], costs["row_tokens"]), costs)
    models_on = Counter(machine for machines in measured.values() for machine in machines)
    chosen = {model: found[max(sorted(found), key=models_on.__getitem__)] for model, found in measured.items()}
    return defaultdict(dict, chosen)


@dataclass(frozen=True)
class Report:
    """Everything that a leaderboard says, in no format yet."""

    results: Sequence[Result]
    summary: pd.DataFrame
    published: pd.DataFrame
    failures: Sequence[str]
    claims: Sequence[Table]
    """Shown on the page alone."""
    lists_published: bool
    """Whether `records` has the published rows. A script must ask for them, or it might average them in."""

    @classmethod
    def of(
        cls,
        results: Sequence[Result],
        *,
        baseline: str | None = None,
        published: bool | None = None,
        failures: Sequence[str] = (),
        claims: Sequence[Table] = (),
    ) -> "Report":
        if not results:
            return cls(results, pd.DataFrame(), published_scores(), failures, claims, lists_published=True)
        summary = summarise(results, baseline)
        beside = pd.DataFrame() if published is False else comparable_scores(summary)
        return cls(results, summary, beside, failures, claims, lists_published=bool(published))

    def published_tables(self) -> list[Table]:
        return published_tables(self.published, self.summary if self.results else None)

    def tables(self) -> list[Table]:
        return (measured_tables(self.summary) if self.results else []) + self.published_tables()

    def records(self) -> pd.DataFrame:
        """The summary, and below it any published rows. Their score is in `value`, never in `mean`."""
        if not self.lists_published or self.published.empty:
            return self.summary
        published = self.published.assign(role="published")
        return pd.concat([self.summary, published], ignore_index=True) if self.results else published


def results_csv(results: Sequence[Result]) -> str:
    """A line for each run and metric."""
    heading = "model,task,seed,metric,value,split,rows,checksum,unseen_value,subset,collapsed,table,hardware,code"
    lines: list[Sequence[object]] = [[*heading.split(","), "not_cleared", "teacher"]]
    for run in results:
        scored, unseen = run["data"][run["split"]], run["unseen"]["metrics"] if run["unseen"] else {}
        data = run["split"], scored["rows"], scored["checksum"]
        origin = (
            run["subset"],
            bool(run.get("collapsed")),
            table_name(run),
            run["hardware"],
            run["code"],
            is_marked(run),
            teacher_of(run),
        )
        lines += (
            [run["model"], run["task"], run["seed"], metric, float(value), *data, unseen.get(metric), *origin]
            for metric, value in run["metrics"].items()
        )
    return _csv(lines)


def records_csv(records: pd.DataFrame) -> str:
    return _csv([list(records.columns), *records.itertuples(index=False)])


def _csv(lines: Iterable[Sequence[object]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(map(_field, line) for line in lines)
    return buffer.getvalue()


def _field(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if isinstance(value, str):
        return ("'" if _FORMULA.match(value) else "") + printable(value)
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:.15g}" if abs(value) < 0.001 else f"{round(value, 3):.15g}"
    return value
