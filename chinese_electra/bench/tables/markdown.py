"""Tables as GitHub's Markdown, short enough for a README: scores and costs show, and the rest folds away."""

import html
import re
from collections.abc import Sequence

from chinese_electra.bench.tables.table import Cell, Table, paragraph, wording

# An underscore inside a word, and a bracket that no link can follow, mean nothing, and are left legible.
_MARKUP = re.compile(r"[\\`*|~$<>&@]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|:(?=//|\w+:)|(?<=www)\.")


def to_markdown(tables: Sequence[Table], language: str) -> str:
    folds = any(table.kind == "scores" for table in tables)
    parts = []
    for table in tables:
        title, body = wording(table.title, language), _table(table, language)
        if folds and table.kind not in ("scores", "costs"):
            parts.append(f"<details><summary>{html.escape(title)}</summary>\n\n{body}\n\n</details>")
        else:
            parts.append(f"**{escape(title.strip())}**\n\n{body}")
    return "\n\n".join(parts)


def _table(table: Table, language: str) -> str:
    headings = [
        "<br>".join(escape(wording(text, language)) for text in (column.name, column.detail) if text)
        for column in table.columns
    ]
    rule = ["--:" if column.numeric else "---" for column in table.columns]
    grid = [headings, rule, *([_cell(cell, language) for cell in row.cells] for row in table.rows)]
    lines = "\n".join(f"| {' | '.join(row)} |" for row in grid)
    # Inside a tag, a note that opens with a name cannot be taken for a heading or a list.
    return f"{lines}\n\n<sub>{escape(paragraph(table.notes, language))}</sub>" if table.notes else lines


def _cell(cell: Cell, language: str) -> str:
    text = escape(cell.show(language))
    return f"**{text}**" if cell.strong else text


def escape(text: str) -> str:
    return _MARKUP.sub(lambda found: "\\" + found[0], text)
