"""Tables as LaTeX floats that a paper can `\\input`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from chinese_electra.bench.tables.table import Cell, Column, Row, Table, paragraph, wording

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
    body = "\n\n".join("\n".join(_lines(table, language, number)) for number, table in floats)
    chinese = "" if body.isascii() else " Its Chinese text needs ctex or xeCJK."
    return f"% Needs \\usepackage{{booktabs,graphicx}}.{chinese}\n{body}"


def _floats(table: Table) -> Iterator[Table]:
    if table.kind == "sources":  # without the sections' Chinese titles, which would stop pdfLaTeX
        table = replace(table, columns=table.columns[:-1], rows=[Row(row.cells[:-1]) for row in table.rows])
    for start in range(0, len(table.rows), _ROWS_ON_A_PAGE):
        yield replace(table, rows=table.rows[start : start + _ROWS_ON_A_PAGE])


def _lines(table: Table, language: str, number: int) -> Iterator[str]:
    title = wording(table.title, language) + ("." if language == "en" else "。")
    yield r"\begin{table*}[tp]"
    yield r"\centering\small"
    yield rf"\caption{{{_escape(paragraph([title, *table.notes], language))}}}"
    name = re.sub(r"[^a-z0-9]+", "-", wording(table.title, "en").lower()).strip("-")
    yield rf"\label{{tab:{number}-{name}}}"
    yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    yield rf"\begin{{tabular}}{{{''.join(map(_alignment, table.columns))}}}"
    yield r"\toprule"
    yield _row([_escape(wording(column.name, language)) for column in table.columns])
    if any(column.detail for column in table.columns):
        yield _row([_escape(wording(column.detail, language)) for column in table.columns])
    for _, rows in groupby(table.rows, key=lambda row: row.role == "published"):
        yield r"\midrule"
        yield from (_row([_cell(cell, language) for cell in row.cells]) for row in rows)
    yield r"\bottomrule"
    yield r"\end{tabular}}"
    yield r"\end{table*}"
    if number % 10 == 0:  # LaTeX holds back only so many floats
        yield r"\clearpage"


def _alignment(column: Column) -> str:
    return "r" if column.numeric else "l"


def _row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _cell(cell: Cell, language: str) -> str:
    text = _escape(cell.show(language))
    return rf"\textbf{{{text}}}" if cell.strong else text


def _escape(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", text.translate(_ESCAPES))
