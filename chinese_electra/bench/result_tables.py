"""The leaderboard's tables of what was measured: costs, scores, tasks and runs."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pandas as pd

from chinese_electra.bench.store import Result, headline_score, teacher_of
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
from chinese_electra.tasks.catalog import is_marked

PARAMETERS = Phrase("Parameters", "参数量")
PRETRAINING = Phrase("Pretraining FLOPs", "预训练 FLOPs")
INFERENCE = Phrase("Inference FLOPs", "推理 FLOPs")
LATENCY = Phrase("Latency (ms)", "延迟（毫秒）")


def format_count(count: float) -> str:
    """Three significant digits, as in 12.3M."""
    count = float(f"{count:.3g}")
    size, suffix = next((pair for pair in ((1e9, "B"), (1e6, "M"), (1e3, "K")) if count >= pair[0]), (1, ""))
    return f"{count / size:g}{suffix}"


def format_flops(flops: float) -> str:
    return f"{flops:.1e}".replace("e+0", "e").replace("e+", "e") if flops else "0"


def format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def machine(model: Any) -> str:
    """Timings are comparable only where this and the sequence length are equal."""
    return f"{model.hardware}, {model.precision}"


def costs_table(summary: pd.DataFrame) -> Table:
    models = list(summary.drop_duplicates("model").dropna(subset="parameters").itertuples())
    setups = list(dict.fromkeys((machine(model), model.row_tokens) for model in models))
    tags = {setup: f"({number})" if len(setups) > 1 else "" for number, setup in enumerate(setups, start=1)}
    one_length = len({tokens for _, tokens in setups}) == 1
    rows = []
    for model in models:
        tag = tags[machine(model), model.row_tokens]
        cells = [
            model_cell(model.model, model.teacher),
            _cost_cell(model.parameters, format_count),
            _cost_cell(
                model.pretraining_flops, format_flops, "§" if model.pretraining_flops_source == "estimated" else ""
            ),
            _cost_cell(model.inference_flops, format_flops, "" if one_length else tag),
            _cost_cell(model.latency_ms, format_number, tag),
            _cost_cell(model.rows_per_second, format_number, tag),
            _cost_cell(model.memory_bytes / 1e6, format_number, tag),
        ]
        rows.append(Row(cells, model.role))
    notes = [
        Phrase(
            f"{tag} Sequences of {tokens:.0f} tokens, timed on {where}.".lstrip(),
            f"{tag} 每条输入 {tokens:.0f} 个词元，测速环境：{where}。".lstrip(),
        )
        for (where, tokens), tag in tags.items()
    ]
    if len(setups) > 1:
        notes.append(Phrase("Timings from different set-ups are not comparable.", "不同环境下测得的数字不可直接比较。"))
    if any(model.pretraining_flops_source == "estimated" for model in models):
        notes.append(
            Phrase("§ Estimated from a published schedule, not recorded.", "§ 按已发表的训练配置估算，并非实际记录。")
        )
    notes += teacher_notes((model.model, model.teacher) for model in models)
    for teacher, flops in {model.teacher: model.teacher_pretraining_flops for model in models}.items():
        if flops > 0:
            shown = format_flops(flops)
            notes.append(
                Phrase(
                    f"Pretraining {teacher} took an estimated {shown} FLOPs.",
                    f"{teacher} 的预训练估计耗费 {shown} FLOPs。",
                )
            )
    columns = [
        MODEL,
        *(Column(name, low_is_good=True) for name in (PARAMETERS, PRETRAINING, INFERENCE, LATENCY)),
        Column(Phrase("Sequences/s", "吞吐（条/秒）")),
        Column(Phrase("Memory (MB)", "内存（MB）"), low_is_good=True),
    ]
    name = summary["table"].iloc[0]
    return Table("costs", Phrase(f"{name}: costs", f"{name}：开销"), columns, rows, notes)


def _cost_cell(value: float, show: Callable[[float], str], mark: str = "") -> Cell:
    return MISSING if pd.isna(value) else Cell(show(value), value, mark)


_MARKS = {"better": "↑", "worse": "↓", "tie": "≈", "": ""}
_RANK = Column(Phrase("Rank", "名次"), low_is_good=True)
_AVERAGE = Column(Phrase("Average", "平均"))
_ONE_SEED = Phrase(
    "† One seed: the variation between runs is unknown, so intervals and ranks look surer than they are.",
    "† 只有一个随机种子：无法估计多次微调之间的波动，区间和名次会显得比实际更确定。",
)


def measured_tables(summary: pd.DataFrame) -> list[Table]:
    """For each table of the summary: scores, differences, scores without leaked examples, and costs."""
    tables = []
    for _, part in summary.groupby("table", sort=False):
        board = _Board(part)
        tables += [_scores(board), _differences(board), _unseen(board), costs_table(part)]
    return [table for table in tables if table.rows]


class _Board:
    def __init__(self, summary: pd.DataFrame) -> None:
        self.cells: dict[tuple[str, str], Any] = {(row.model, row.task): row for row in summary.itertuples()}
        self.models: list[Any] = list(summary.drop_duplicates("model").itertuples())
        self.tasks: list[Any] = list(summary.drop_duplicates("task").sort_values("task_order").itertuples())
        self.name, self.baseline, self.lacks = self.models[0].table, self.models[0].baseline, self.models[0].lacks
        self.task_columns = [Column(task.task, measure(task.split, task.metric)) for task in self.tasks]
        self.teacher_notes = teacher_notes((model.model, model.teacher) for model in self.models)

    def row(self, model: Any) -> list[Any]:
        """The model's row of the summary for each task, or None."""
        return [self.cells.get((model.model, task.task)) for task in self.tasks]


def _scores(board: _Board) -> Table:
    sharing = Counter(model.rank for model in board.models)
    rows = []
    for model in board.models:
        cells = board.row(model)
        seeds = max(cell.seeds for cell in cells if cell)
        rank, average, count = MISSING, MISSING, MISSING
        if pd.notna(model.rank):
            rank = Cell(flagged(f"{model.rank:.0f}", {"=": sharing[model.rank] > 1}), model.rank)
            text, verdict = with_spread(model.average, model.average_std), model.average_verdict
            flags = {"‡": any(cell.not_cleared for cell in cells), " !": any(cell.collapsed for cell in cells)}
            average = Cell(flagged(text, flags), model.average, _MARKS[verdict], verdict, strong=model.rank == 1)
        if model.role == "model":
            count = Cell(_seed_count(seeds), seeds)
        rows.append(
            Row(
                [
                    rank,
                    model_cell(model.model, model.teacher),
                    average,
                    *(_score(cell, seeds) for cell in cells),
                    count,
                ],
                model.role,
            )
        )
    partial = Phrase(" (partial)", "（不完整）") if board.lacks else Phrase("", "")
    title = Phrase(f"{board.name}{partial.en}: scores", f"{board.name}{partial.zh}：得分")
    columns = [_RANK, MODEL, _AVERAGE, *board.task_columns, Column(Phrase("Seeds", "种子数"))]
    return Table("scores", title, columns, rows, [*_score_notes(board), *board.teacher_notes], name_column=1)


def _score(cell: Any, seeds: int) -> Cell:
    if cell is None:
        return MISSING
    flags = {"‡": cell.not_cleared, f" ({_seed_count(cell.seeds)})": cell.seeds < seeds, " !": cell.collapsed}
    return Cell(flagged(with_spread(cell.mean, cell.std), flags), cell.mean, _MARKS[cell.verdict], cell.verdict)


def _seed_count(seeds: int) -> str:
    return "1†" if seeds == 1 else str(seeds)


def _score_notes(board: _Board) -> Iterator[Phrase]:
    cells = list(board.cells.values())
    if any(cell.seeds > 1 for cell in cells):
        yield Phrase("Mean ± standard deviation over seeds.", "表中为各随机种子的均值 ± 标准差。")
    if any(cell.verdict for cell in cells):
        yield Phrase(
            f"↑ better than {board.baseline}, ↓ worse, ≈ a tie, at 95% confidence.",
            f"在 95% 置信水平下，↑ 优于 {board.baseline}，↓ 不如它，≈ 与它持平。",
        )
    places = [model.rank for model in board.models if pd.notna(model.rank)]
    if len(set(places)) < len(places):
        yield Phrase("= marks a rank shared by models whose averages tie.", "= 表示平均分持平，名次并列。")
    if any(cell.role == "model" and cell.seeds == 1 for cell in cells):
        yield _ONE_SEED
    if any(cell.not_cleared for cell in cells):
        yield NOT_CLEARED
    if any(len({cell.seeds for cell in board.row(model) if cell}) > 1 for model in board.models):
        yield Phrase("(n): only n seeds have finished.", "(n) 表示该项只完成了 n 个种子。")
    if any(cell.collapsed for cell in cells):
        yield Phrase(
            "! includes a run that is hardly above the majority guess.", "! 表示其中有运行与多数类基线几乎无异。"
        )
    if len(places) < len(board.models):
        yield Phrase(
            "A model that lacks a task (–) has no average or rank.", "缺少某项任务（–）的模型不计平均分和名次。"
        )
    if derived := [cell for cell in cells if cell.role == "derived"]:
        name, parts = derived[0].model, list(dict.fromkeys(cell.run_by for cell in derived))
        yield Phrase(
            f"{name} is derived: the best baseline on each task ({', '.join(parts)}).",
            f"{name} 并非单独运行，而是取每项任务上最好的基线（{'、'.join(parts)}）。",
        )
    if cut := [task.task for task in board.tasks if task.subset]:
        every = len(cut) == len(board.tasks)
        yield Phrase(
            f"Subsets, not comparable with published scores: {'every task' if every else ', '.join(cut)}.",
            f"{'所有任务' if every else '、'.join(cut) + ' '}使用的是子集，不能与已发表的成绩比较。",
        )
    if board.lacks:
        yield Phrase(
            f"The table lacks {board.lacks}, so its average is not the whole suite's.",
            f"本表缺少 {board.lacks.replace(', ', '、')}，平均分不代表完整套件的成绩。",
        )


def _differences(board: _Board) -> Table:
    rows = [
        Row(
            [
                model_cell(model.model, model.teacher),
                _average_difference(model, board),
                *map(_difference, board.row(model)),
            ],
            model.role,
        )
        for model in board.models
        if any(cell and cell.verdict for cell in board.row(model)) and _is_of_interest(model, board)
    ]
    notes = [
        Phrase(
            "In brackets, the 95% interval of a paired bootstrap over the evaluation set, widened for the variation "
            "between seeds. If it includes 0, the two tie (≈).",
            "方括号内是 95% 置信区间，由评测集上的配对自助法（bootstrap）得到，并计入种子之间的波动。"
            "区间包含 0 即为持平（≈）。",
        )
    ]
    if any(cell.one_seed for cell in board.cells.values()):
        notes.append(_ONE_SEED)
    notes += _not_cleared_notes(rows) + board.teacher_notes
    title = Phrase(f"{board.name}: difference from {board.baseline}", f"{board.name}：与 {board.baseline} 的分差")
    return Table("differences", title, [MODEL, _AVERAGE, *(Column(task.task) for task in board.tasks)], rows, notes)


def _is_of_interest(model: Any, board: _Board) -> bool:
    """That a baseline falls short of the best baseline is true by construction."""
    against_derived = any(each.model == board.baseline and each.role == "derived" for each in board.models)
    return model.role == "model" or not against_derived


def _not_cleared_notes(rows: list[Row]) -> list[Phrase]:
    is_used = any("‡" in str(cell.text) for row in rows for cell in row.cells[1:])
    return [NOT_CLEARED] if is_used else []


def _average_difference(model: Any, board: _Board) -> Cell:
    return _difference(
        model._replace(not_cleared=any(cell and cell.not_cleared for cell in board.row(model))), "average_"
    )


def _difference(row: Any, prefix: str = "") -> Cell:
    if row is None or not (verdict := getattr(row, f"{prefix}verdict")):
        return MISSING
    value, low, high, one_seed = (getattr(row, prefix + name) for name in ("difference", "low", "high", "one_seed"))
    text = flagged(f"{_signed(value)} [{_signed(low)}, {_signed(high)}]", {"†": one_seed, "‡": row.not_cleared})
    return Cell(text, value, _MARKS[verdict], verdict, (low, high))


def _signed(value: float) -> str:
    """Never a rounded zero, since the verdict turns on which side of zero an end lies."""
    if value == 0:
        return "0.0"
    return (f"{value:+.1f}" if abs(value) >= 0.05 else f"{value:+.1g}").replace("-", "−")


def _unseen(board: _Board) -> Table:
    tasks = [task for task in board.tasks if pd.notna(task.unseen_rows)]
    columns = [
        Column(
            task.task,
            Phrase(
                f"{task.unseen_rows:,.0f} of {task.rows:,} examples", f"{task.rows:,} 条中的 {task.unseen_rows:,.0f} 条"
            ),
        )
        for task in tasks
    ]
    rows = []
    for model in board.models:
        cells = [_unseen_score(board.cells.get((model.model, task.task))) for task in tasks]
        if any(cell is not MISSING for cell in cells):
            rows.append(Row([model_cell(model.model, model.teacher), *cells], model.role))
    title = Phrase(f"{board.name}: scores without leaked examples", f"{board.name}：剔除泄漏样本后的得分")
    note = Phrase(
        "Evaluation examples that also occur in the training set are left out. In brackets, the change in the score.",
        "不计同时出现在训练集中的评测样本。括号内是得分的变化。",
    )
    return Table("unseen", title, [MODEL, *columns], rows, [note, *_not_cleared_notes(rows), *board.teacher_notes])


def _unseen_score(cell: Any) -> Cell:
    if cell is None or pd.isna(cell.unseen_mean):
        return MISSING
    change = _signed(round(cell.unseen_mean - cell.mean, 1))
    score = flagged(with_spread(cell.unseen_mean, cell.unseen_std), {"‡": cell.not_cleared})
    return Cell(f"{score} ({change})", cell.unseen_mean)


_TASK = Column(Phrase("Task", "任务"), numeric=False)


def tasks_table(results: Sequence[Result]) -> Table:
    columns = [
        _TASK,
        Column(Phrase("Scored by", "评测方式"), numeric=False),
        Column(Phrase("Data", "数据"), numeric=False),
        Column(Phrase("Training examples", "训练样本")),
        Column(Phrase("Scored examples", "评测样本")),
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


def runs_table(results: Sequence[Result]) -> Table:
    words = (
        *(Phrase("All metrics", "全部指标"), Phrase("Masking", "掩码方式")),
        *(Phrase("Hardware", "硬件"), Phrase("Code", "代码版本"), Phrase("Settings", "设置")),
    )
    numbers = Phrase("Seed", "种子"), Phrase("Score", "得分"), Phrase("Seconds", "耗时（秒）")
    columns = [MODEL, _TASK, *map(Column, numbers), *(Column(name, numeric=False) for name in words)]
    rows = []
    for run in sorted(results, key=lambda run: (run["task"], run["model"], run["seed"])):
        score = headline_score(run)
        cells = [
            model_cell(run["model"], teacher_of(run)),
            Cell(run["task"]),
            MISSING if run["baseline"] else Cell(str(run["seed"]), run["seed"]),
            Cell(flagged(f"{score:.2f}", {"‡": is_marked(run)}), score, "!" if run.get("collapsed") else ""),
            Cell(f"{run['seconds']:,.0f}", run["seconds"]),
            Cell(", ".join(f"{name} {value:.2f}" for name, value in run["metrics"].items())),
            Cell(run["masking"]) if run.get("masking") else MISSING,
            Cell(run["hardware"]),
            Cell(run["code"]),
            Cell(", ".join(f"{name}={value}" for name, value in run["settings"].items()) or "–"),
        ]
        rows.append(Row(cells, "baseline" if run["baseline"] else "model"))
    return Table("runs", Phrase(f"Every run ({len(rows)})", f"全部运行记录（{len(rows)}）"), columns, rows)
