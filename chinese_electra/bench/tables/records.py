"""What the scores rest on: each task's data, and every run."""

from collections.abc import Mapping, Sequence
from typing import Any

from chinese_electra.bench.tables.table import (
    MISSING,
    MODEL,
    Cell,
    Column,
    Phrase,
    Row,
    Table,
    measure,
    not_cleared_mark,
)
from chinese_electra.tasks.clearance import is_marked

_TASK = Column(Phrase("Task", "任务"), numeric=False)


def tasks_table(results: Sequence[Mapping[str, Any]]) -> Table:
    columns = [
        _TASK,
        Column(Phrase("Scored by", "评测方式"), numeric=False),
        Column(Phrase("Data", "数据"), numeric=False),
        Column(Phrase("Training rows", "训练样本")),
        Column(Phrase("Scored rows", "评测样本")),
        Column(Phrase("Resampled units", "重抽样单元")),
        Column(Phrase("Checksums", "校验和"), Phrase("training, scored", "训练集、评测集"), numeric=False),
        Column(Phrase("Scoring", "计分规则"), numeric=False),
    ]
    rows = []
    for name, result in {result["task"]: result for result in results}.items():
        trained, scored = result["data"]["train"], result["data"][result["split"]]
        cells = [
            Cell(name),
            Cell(measure(result["split"], result["headline"])),
            Cell(Phrase("subset", "子集") if result["subset"] else Phrase("whole", "完整")),
            *(Cell(f"{count:,}", count) for count in (trained["rows"], scored["rows"], result["tallies"].units)),
            Cell(f"{trained['checksum']}, {scored['checksum']}"),
            Cell(result["scoring"]),
        ]
        rows.append(Row(cells))
    return Table("tasks", Phrase("Tasks", "任务"), columns, rows)


def runs_table(results: Sequence[Mapping[str, Any]]) -> Table:
    words = (
        *(Phrase("All metrics", "全部指标"), Phrase("Masking", "掩码方式")),
        *(Phrase("Hardware", "硬件"), Phrase("Code", "代码版本"), Phrase("Settings", "设置")),
    )
    numbers = Phrase("Seed", "种子"), Phrase("Score", "得分"), Phrase("Seconds", "耗时（秒）")
    columns = [MODEL, _TASK, *map(Column, numbers), *(Column(name, numeric=False) for name in words)]
    rows = []
    for run in sorted(results, key=lambda run: (run["task"], run["model"], run["seed"])):
        score = run["metrics"][run["headline"]]
        cells = [
            Cell(run["model"]),
            Cell(run["task"]),
            MISSING if run["baseline"] else Cell(str(run["seed"]), run["seed"]),
            Cell(f"{score:.2f}{not_cleared_mark(is_marked(run))}", score, "!" * bool(run.get("collapsed"))),
            Cell(f"{run['seconds']:,.0f}", run["seconds"]),
            Cell(", ".join(f"{name} {value:.2f}" for name, value in run["metrics"].items())),
            Cell(run["masking"]) if run.get("masking") else MISSING,
            Cell(run["hardware"]),
            Cell(run["code"]),
            Cell(", ".join(f"{name}={value}" for name, value in run["settings"].items()) or "–"),
        ]
        rows.append(Row(cells, "baseline" if run["baseline"] else "model"))
    return Table("runs", Phrase(f"Every run ({len(rows)})", f"全部运行记录（{len(rows)}）"), columns, rows)
