"""The claims that a folder of studies has judged, read from its `claims.csv`, as a table for the page."""

import csv
from pathlib import Path

from chinese_electra.bench.tables import Cell, Column, Phrase, Row, Table
from chinese_electra.common.errors import UserError

CLAIMS_FILE = "claims.csv"

_VERDICTS = {
    "holds": ("成立", "better"),
    "reversed": ("相反", "worse"),
    "not resolved": ("未有定论", ""),
    "needs GPU scale": ("需要 GPU 规模", ""),
}
_SCALES = {"published tables": "已发表的表格", "none": "无"}
_HEADINGS = (
    ("Claim", "说法"),
    ("Verdict", "结论"),
    ("Published", "已发表的证据"),
    ("Measured", "实测"),
    ("95% interval", "95% 区间"),
    ("Holds if", "成立条件"),
    ("Seeds", "种子数"),
    ("Scale", "规模"),
    ("Study", "实验"),
    ("Note", "备注"),
)
_NOTE = Phrase(
    "A claim holds if every interval lies above its threshold, and is reversed if any lies below, over three seeds or "
    "more. An interval from published tables is over their tasks instead. "
    "The scale cpu is a model of 4 layers of 128, except for costs: it cannot tell what a large one would do.",
    "在至少三个种子上，所有区间都高于阈值则判为成立，任一区间低于阈值则判为相反。"
    "依据已发表表格的说法没有种子，区间按其中的各项任务计算。"
    "除开销类说法外，cpu 规模指 4 层、128 维的模型，"
    "其结论不能直接推广到大模型。",
)


def claims_table(path: Path) -> Table:
    try:
        with path.open(encoding="utf-8", newline="") as file:
            rows = list(map(_row, csv.DictReader(file, restval="")))
    except (KeyError, ValueError, csv.Error) as error:
        raise UserError(f"{path} is damaged ({error}). `study NAME --report-only` writes it again.") from error
    columns = [Column(Phrase(*heading), numeric=False) for heading in _HEADINGS]
    return Table("claims", Phrase("Published claims, tested", "论文结论复现"), columns, rows, [_NOTE])


def _row(claim: dict[str, str]) -> Row:
    chinese, colour = _VERDICTS[claim["verdict"]]
    cells = [
        Cell(Phrase(claim["statement"], claim["statement_zh"])),
        Cell(Phrase(claim["verdict"], chinese), verdict=colour),
        *(Cell(claim[name]) for name in ("published", "measured", "interval", "rule", "seeds")),
        Cell(Phrase(claim["scale"], _SCALES.get(claim["scale"], claim["scale"]))),
        *(Cell(claim[name]) for name in ("study", "note")),
    ]
    return Row(cells)
