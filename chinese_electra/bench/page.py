"""One HTML page that needs no network. It holds both languages, and its style sheet hides one."""

from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from chinese_electra.bench import plots
from chinese_electra.bench.comparison import DRAWS
from chinese_electra.bench.result_tables import measured_tables, runs_table, tasks_table
from chinese_electra.bench.summary import Report, lacking_tasks, table_name
from chinese_electra.bench.tables import Phrase, Table, wording

GENERATOR = '<meta name="generator" content="chinese-electra leaderboard">'


def to_page(report: Report, language: str | None) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(Phrase=Phrase, wording=wording, frame=plots, reach=_reach)
    parts = report.summary.groupby("table", sort=False) if report.results else []
    return environment.get_template("page.html").render(
        generator=GENERATOR,
        language=language,
        boards=[_board(name, summary, report) for name, summary in parts],
        published=report.published_tables(),
        claims=report.claims,
        failures=report.failures,
        draws=f"{DRAWS:,}",
    )


def _board(name: str, summary: pd.DataFrame, report: Report) -> dict[str, Any]:
    results = [result for result in report.results if table_name(result) == name]
    english, chinese = (" ".join(results[0]["suite"][key].split()) for key in ("description", "description_zh"))
    return {
        "name": name,
        "description": Phrase(english, chinese or english),
        "partial": bool(lacking_tasks(results)),
        "baseline": summary["baseline"].iloc[0],
        "tables": {table.kind: table for table in (*measured_tables(summary), tasks_table(results))},
        "runs": runs_table(results),
        "plots": plots.cost_plots(summary),
    }


def _reach(table: Table, column: int) -> float:
    """The largest absolute end of a column's intervals, so that they can be drawn to one scale."""
    return max(abs(end) for row in table.rows for end in row.cells[column].interval or (0,)) or 1.0
