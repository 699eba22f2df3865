"""Tables as plain text, laid out by rich. Every string goes to it as `Text`, so none is taken for markup."""

import io
import shutil
from collections.abc import Iterator, Sequence

from rich.box import Box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from chinese_electra.bench.tables.table import Table, wording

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
