"""CSV files in which a name stays text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

import pandas as pd

from chinese_electra.bench.comparison import Result
from chinese_electra.bench.summary import table_name
from chinese_electra.common.printable import printable
from chinese_electra.tasks.clearance import is_marked

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")


def results_csv(results: Sequence[Result]) -> str:
    """A line for each run and metric."""
    heading = "model,task,seed,metric,value,split,rows,checksum,unseen_value,subset,collapsed,table,hardware,code"
    lines: list[Sequence[object]] = [[*heading.split(","), "not_cleared"]]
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
    if isinstance(value, str):
        return "'" * bool(_FORMULA.match(value)) + printable(value)
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:.15g}" if abs(value) < 0.001 else f"{round(value, 3):.15g}"
    return value
