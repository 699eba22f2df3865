"""A bilingual table and its renderers: terminal, Markdown and LaTeX. Each renderer escapes the text itself."""

import html
import io
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from rich.box import Box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from chinese_electra.common.log import printable

LANGUAGES = ("en", "zh")


class Phrase(NamedTuple):
    en: str
    zh: str


AnyText = str | Phrase


def wording(text: AnyText, language: str) -> str:
    return printable(text if isinstance(text, str) else getattr(text, language))


def paragraph(sentences: Sequence[AnyText], language: str) -> str:
    return (" " if language == "en" else "").join(wording(sentence, language) for sentence in sentences)


@dataclass(frozen=True)
class Cell:
    text: AnyText
    value: float | None = None
    """What a column of numbers sorts by."""
    mark: str = ""
    verdict: str = ""
    interval: tuple[float, float] | None = None
    strong: bool = False

    def show(self, language: str) -> str:
        return f"{wording(self.text, language)} {self.mark}" if self.mark else wording(self.text, language)


MISSING = Cell("–")
NOT_CLEARED = Phrase(
    "‡ No record shows that this model's corpus was cleared of the scored text, so the score may be too high. "
    "Only models pretrained with chinese-electra are checked.",
    "‡ 没有记录表明该模型的预训练语料已剔除评测文本，得分可能偏高。只检查用 chinese-electra 预训练的模型。",
)


@dataclass(frozen=True)
class Column:
    name: AnyText
    detail: AnyText = ""
    numeric: bool = True
    low_is_good: bool = False


MODEL = Column(Phrase("Model", "模型"), numeric=False)


@dataclass(frozen=True)
class Row:
    cells: Sequence[Cell]
    role: str = "model"
    """`model`, `baseline`, `derived` or `published`."""


@dataclass(frozen=True)
class Table:
    kind: str
    """Such as `scores` or `costs`. It is the table's CSS class on the page."""
    title: AnyText
    columns: Sequence[Column]
    rows: Sequence[Row]
    notes: Sequence[AnyText] = ()
    name_column: int = 0
    """The column that names the row."""


_METRICS: dict[str, AnyText] = {
    "accuracy": Phrase("accuracy", "准确率"),
    "f1": "F1",
    "em": "EM",
    "macro_f1": Phrase("macro F1", "宏平均 F1"),
    "micro_f1": Phrase("micro F1", "微平均 F1"),
    "spearman": "Spearman",
    "pearson": "Pearson",
    "mention_macro_f1": Phrase("macro F1", "宏平均 F1"),
}
_SPLITS = {"dev": "开发集", "test": "测试集", "tune": "调参集", "challenge": "挑战集", "unstated": "未注明划分"}


def measure(split: str, metric: str) -> Phrase:
    """As in `dev accuracy`."""
    english, chinese = (wording(_METRICS.get(metric, metric), language) for language in LANGUAGES)
    where = "unstated split" if split == "unstated" else split
    return Phrase(f"{where} {english}", _SPLITS.get(split, split) + (" " if chinese[:1].isascii() else "") + chinese)


def flagged(text: str, flags: Mapping[str, object]) -> str:
    """`text`, followed by each flag whose condition holds."""
    return text + "".join(flag for flag, applies in flags.items() if applies)


def model_cell(name: str, teacher: str) -> Cell:
    return Cell(Phrase(f"{name} (distilled)", f"{name}（蒸馏）") if teacher else name)


def teacher_notes(models: Iterable[tuple[str, str]]) -> list[Phrase]:
    """One note for each teacher among these (model, teacher) pairs, naming its students."""
    students: dict[str, list[str]] = {}
    for name, teacher in dict(models).items():
        if teacher:
            students.setdefault(teacher, []).append(name)
    return [
        Phrase(
            f"{', '.join(names)} {'was' if len(names) == 1 else 'were'} distilled from {teacher}, "
            f"whose own pretraining is not in {'its' if len(names) == 1 else 'their'} cost.",
            f"{'、'.join(names)} 由 {teacher} 蒸馏而来，其开销不含教师模型自身的预训练。",
        )
        for teacher, names in students.items()
    ]


def with_spread(mean: float, spread: float) -> str:
    return f"{mean:.1f} ± {spread:.1f}" if spread >= 0 else f"{mean:.1f}"  # NaN for one run


# --- Terminal. Every string goes to rich as `Text`, so that none is read as markup.

# A rule under the heading and nothing else. Rich's own rules are not ASCII, and a Chinese terminal draws them wide.
_RULE = Box("\n".join(["    ", "    ", "----", *["    "] * 5]), ascii=True)
_GAP = 3


def to_terminal(tables: Sequence[Table], language: str) -> str:
    output, width = io.StringIO(), shutil.get_terminal_size((120, 24)).columns
    console = Console(file=output, width=width, color_system=None, force_terminal=False, force_jupyter=False)
    for table in tables:
        _print_table(console, table, language)
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines()).rstrip()


def _print_table(console: Console, table: Table, language: str) -> None:
    headings = [f"{wording(each.name, language)}\n{wording(each.detail, language)}".rstrip() for each in table.columns]
    body = [[cell.show(language) for cell in row.cells] for row in table.rows]
    grid = [list(map(Text, row)) for row in (headings, *body)]
    widths = [max(line.cell_len for text in column for line in text.split()) for column in zip(*grid, strict=True)]
    console.print(Text(wording(table.title, language)), end="\n\n")
    for block in _blocks(widths, table.name_column, console.width):
        heading, *rows = ([row[index] for index in block] for row in grid)
        # With its width given, rich cuts no cell short, even where one alone is wider than the terminal.
        whole = sum(widths[index] + _GAP for index in block) - _GAP
        shown = RichTable(box=_RULE, show_edge=False, pad_edge=False, width=whole)
        for text in heading:
            shown.add_column(text, no_wrap=True)
        for row in rows:
            shown.add_row(*row)
        console.print(shown, "", crop=False)
    for note in table.notes:
        console.print(Text(wording(note, language)))
    if table.notes:
        console.print()


def _blocks(widths: Sequence[int], name_column: int, width: int) -> Iterator[list[int]]:
    """Columns that do not fit go into a further block, with the names again."""
    block = list(range(name_column + 1))
    for index in range(name_column + 1, len(widths)):
        if block[-1] != name_column and sum(widths[each] + _GAP for each in block) + widths[index] > width:
            yield block
            block = [name_column]
        block.append(index)
    yield block


# --- GitHub's Markdown, short enough for a README: scores and costs show, and the other tables are folded.

# An underscore inside a word, and a bracket that no link can follow, mean nothing, and are left legible.
_MARKUP = re.compile(r"[\\`*|~$<>&@]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|:(?=//|\w+:)|(?<=www)\.")


def to_markdown(tables: Sequence[Table], language: str) -> str:
    folds = any(table.kind == "scores" for table in tables)
    parts = []
    for table in tables:
        title, body = wording(table.title, language), markdown_table(table, language)
        if folds and table.kind not in ("scores", "costs"):
            parts.append(f"<details><summary>{html.escape(title)}</summary>\n\n{body}\n\n</details>")
        else:
            parts.append(f"**{escape(title.strip())}**\n\n{body}")
    return "\n\n".join(parts)


def markdown_table(table: Table, language: str) -> str:
    headings = [
        "<br>".join(escape(wording(text, language)) for text in (column.name, column.detail) if text)
        for column in table.columns
    ]
    rule = ["--:" if column.numeric else "---" for column in table.columns]
    grid = [headings, rule, *([_markdown_cell(cell, language) for cell in row.cells] for row in table.rows)]
    lines = "\n".join(f"| {' | '.join(row)} |" for row in grid)
    # Inside a tag, a note that opens with a name cannot be taken for a heading or a list.
    return f"{lines}\n\n<sub>{escape(paragraph(table.notes, language))}</sub>" if table.notes else lines


def _markdown_cell(cell: Cell, language: str) -> str:
    text = escape(cell.show(language))
    return f"**{text}**" if cell.strong else text


def escape(text: str) -> str:
    return _MARKUP.sub(lambda found: "\\" + found[0], text)


# --- LaTeX floats that a paper can `\input`.

_ROWS_ON_A_PAGE = 36
_ESCAPES = str.maketrans(
    {special: "\\" + special for special in "&%$#_{}"}
    # After \\ or \midrule, a bracket or a star would be read as an argument. The rest form ligatures.
    | {special: f"{{{special}}}" for special in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "±": r"$\pm$",
        "−": "$-$",
        "–": r"\textendash{}",
        "↑": r"$\uparrow$",
        "↓": r"$\downarrow$",
        "≈": r"$\approx$",
        "†": r"$^\dagger$",
        "‡": r"$^\ddagger$",
        "§": r"\S{}",
    }
)


def to_latex(tables: Sequence[Table], language: str) -> str:
    floats = enumerate((part for table in tables for part in _floats(table)), start=1)
    body = "\n\n".join("\n".join(_latex_lines(table, language, number)) for number, table in floats)
    chinese = "" if body.isascii() else " Its Chinese text needs ctex or xeCJK."
    return f"% Needs \\usepackage{{booktabs,graphicx}}.{chinese}\n{body}"


def _floats(table: Table) -> Iterator[Table]:
    if table.kind == "sources":  # without the sections' Chinese titles, which would stop pdfLaTeX
        table = replace(table, columns=table.columns[:-1], rows=[Row(row.cells[:-1]) for row in table.rows])
    for start in range(0, len(table.rows), _ROWS_ON_A_PAGE):
        yield replace(table, rows=table.rows[start : start + _ROWS_ON_A_PAGE])


def _latex_lines(table: Table, language: str, number: int) -> Iterator[str]:
    title = wording(table.title, language) + ("." if language == "en" else "。")
    yield r"\begin{table*}[tp]"
    yield r"\centering\small"
    yield rf"\caption{{{_escape_latex(paragraph([title, *table.notes], language))}}}"
    name = re.sub(r"[^a-z0-9]+", "-", wording(table.title, "en").lower()).strip("-")
    yield rf"\label{{tab:{number}-{name}}}"
    yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    yield rf"\begin{{tabular}}{{{''.join('r' if column.numeric else 'l' for column in table.columns)}}}"
    yield r"\toprule"
    yield _latex_row([_escape_latex(wording(column.name, language)) for column in table.columns])
    if any(column.detail for column in table.columns):
        yield _latex_row([_escape_latex(wording(column.detail, language)) for column in table.columns])
    for _, rows in groupby(table.rows, key=lambda row: row.role == "published"):
        yield r"\midrule"
        yield from (_latex_row([_latex_cell(cell, language) for cell in row.cells]) for row in rows)
    yield r"\bottomrule"
    yield r"\end{tabular}}"
    yield r"\end{table*}"
    if number % 10 == 0:  # LaTeX can queue only a limited number of floats
        yield r"\clearpage"


def _latex_row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _latex_cell(cell: Cell, language: str) -> str:
    text = _escape_latex(cell.show(language))
    return rf"\textbf{{{text}}}" if cell.strong else text


def _escape_latex(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", text.translate(_ESCAPES))
