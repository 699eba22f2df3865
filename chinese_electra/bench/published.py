"""Scores that others have published, from `benchmarks/published/`. They are shown below measured ones, unranked."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd
import yaml

from chinese_electra.bench.result_tables import PARAMETERS, format_count
from chinese_electra.bench.tables import (
    MISSING,
    MODEL,
    NOT_CLEARED,
    Cell,
    Column,
    Phrase,
    Row,
    Table,
    flagged,
    measure,
    model_cell,
    teacher_notes,
    with_spread,
)
from chinese_electra.common.paths import shipped_files


@dataclass(frozen=True)
class Publication:
    label: str
    repository: str
    """On GitHub; or, for a paper, its title."""
    commit: str
    section: str
    note: str = ""
    note_zh: str = ""


def published_sources() -> dict[str, Publication]:
    listed = yaml.safe_load(shipped_files("benchmarks/published")["sources"].read_text(encoding="utf-8"))
    return {name: Publication(**fields) for name, fields in listed["sources"].items()}


def published_scores() -> pd.DataFrame:
    """A row for each score: `model`, `task`, `split`, `metric`, `statistic`, `value`, `std`, `parameters`, `source`."""
    folder = shipped_files("benchmarks/published")["sources"].parent
    tables = (pd.read_csv(folder / f"{name}.csv").assign(source=name) for name in published_sources())
    return pd.concat(tables, ignore_index=True)


def comparable_scores(summary: pd.DataFrame) -> pd.DataFrame:
    """Those on a task, split and metric that the summary has in full. A best run is not set beside a mean."""
    keys = ["task", "split", "metric"]
    scores = published_scores().merge(summary.loc[~summary["subset"], keys].drop_duplicates(), on=keys)
    return scores[~scores["statistic"].str.startswith("best")].reset_index(drop=True)


_STATISTICS = ("mean", "best", "unstated")
_NOT_RANKED = Phrase(
    "Published scores come from their authors' code, settings and copies of the data, so they are not ranked or tested "
    "against measured ones. Compare a mean with a mean: an unstated statistic may be the best of several runs.",
    "已发表的成绩出自原作者的代码、设置和数据副本，因此不与实测成绩一起排名，也不做显著性检验。"
    "请用均值比均值：未注明统计方式的数字可能是多次运行中的最好成绩。",
)


def published_tables(scores: pd.DataFrame, summary: pd.DataFrame | None = None) -> list[Table]:
    """`scores` by task, each under the rows of `summary` that are comparable with it, and then their sources."""
    if scores.empty:
        return []
    sources = published_sources()
    tables = [_task_table(task, rows, summary, sources) for task, rows in scores.groupby("task", sort=False)]
    used = set(scores["source"])
    return [*tables, _sources_table([source for name, source in sources.items() if name in used])]


def _task_table(
    task: str, scores: pd.DataFrame, summary: pd.DataFrame | None, sources: Mapping[str, Publication]
) -> Table:
    measures = list(dict.fromkeys(zip(scores["split"], scores["metric"], strict=True)))
    rows = []
    measured = []
    if summary is not None:
        whole = summary[(summary["task"] == task) & ~summary["subset"] & (summary["role"] == "model")]
        measured = [run for run in whole.itertuples() if (run.split, run.metric) in measures]
    for run in measured:
        origin = Phrase(f"measured: {run.table}", f"实测：{run.table}")
        text = flagged(with_spread(run.mean, run.std), {"‡": run.not_cleared, " !": run.collapsed})
        values = [
            Cell(text, run.mean, strong=True) if each == (run.split, run.metric) else MISSING for each in measures
        ]
        rows.append(
            _row(model_cell(run.model, run.teacher), origin, f"mean of {run.seeds}", run.parameters, values, "model")
        )
    notes = [NOT_CLEARED] if any(run.not_cleared for run in measured) else []
    notes += teacher_notes((run.model, run.teacher) for run in measured)
    ordered = scores.sort_values(
        "statistic", key=lambda names: names.str.split().str[0].map(_STATISTICS.index), kind="stable"
    )
    for (model, source, statistic), group in ordered.groupby(["model", "source", "statistic"], sort=False):
        found = {(score.split, score.metric): _published_cell(score.value, score.std) for score in group.itertuples()}
        origin = Phrase(f"published: {sources[source].label}", f"已发表：{sources[source].label}")
        values = [found.get(each, MISSING) for each in measures]
        rows.append(_row(Cell(model), origin, statistic, group["parameters"].iloc[0], values, "published"))
    columns = [
        MODEL,
        Column(Phrase("Origin", "来源"), numeric=False),
        Column(Phrase("Statistic", "统计方式"), numeric=False),
        *(Column(measure(*each)) for each in measures),
        Column(PARAMETERS, low_is_good=True),
    ]
    return Table("published", Phrase(f"{task}: published scores", f"{task}：已发表的成绩"), columns, rows, notes)


def _published_cell(value: float, spread: float) -> Cell:
    return Cell(f"{value} ± {spread}" if spread >= 0 else f"{value}", value)  # with every digit that was published


def _row(model: Cell, origin: Phrase, statistic: str, parameters: float, values: list[Cell], role: str) -> Row:
    size = MISSING if pd.isna(parameters) else Cell(format_count(parameters), parameters)
    return Row([model, Cell(origin), Cell(_statistic(statistic)), *values, size], role)


def _statistic(name: str) -> Phrase:
    kind, _, runs = name.partition(" of ")
    if runs == "1":
        return Phrase("one run", "单次运行")
    return Phrase(name, {"mean": f"{runs} 次均值", "best": f"{runs} 次最好", "unstated": "未注明"}[kind])


def _sources_table(sources: list[Publication]) -> Table:
    headings = Phrase("Source", "来源"), Phrase("Where", "出处"), Phrase("Commit", "提交"), Phrase("Section", "章节")
    rows = [
        Row([Cell(source.label), Cell(source.repository), Cell(source.commit or "–"), Cell(source.section)])
        for source in sources
    ]
    notes = [
        _NOT_RANKED,
        *(Phrase(f"{each.label}: {each.note}", f"{each.label}：{each.note_zh}") for each in sources if each.note),
    ]
    title = Phrase("Sources of the published scores", "已发表成绩的出处")
    return Table("sources", title, [Column(heading, numeric=False) for heading in headings], rows, notes)
