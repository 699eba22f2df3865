"""Terminal output: the package's logger and progress reports, on standard error, and text formatted for display."""

import logging
import sys
import time
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

NOTICE = 25
"""Between INFO and WARNING: no fault, but worth showing where routine progress is hidden, such as a resumed run."""

_PREFIXES = {logging.WARNING: "Warning: ", logging.ERROR: "Error: "}
_SECONDS_BETWEEN_LINES = 20.0


class _StderrHandler(logging.Handler):
    """Looks `sys.stderr` up for each message, because a progress bar or the caller may have replaced it."""

    def emit(self, record: logging.LogRecord) -> None:
        job = f"  {record.job}: " if hasattr(record, "job") else ""
        print(f"{job}{_PREFIXES.get(record.levelno, '')}{record.getMessage()}", file=sys.stderr, flush=True)


# The Python API reports as the commands do. A level or a handler that the caller has set beforehand is kept.
logger = logging.getLogger("chinese_electra")
logger.setLevel(logger.level or logging.INFO)
if not logger.handlers:
    logger.addHandler(_StderrHandler())
    logger.propagate = False


def format_duration(seconds: float, units: Sequence[str] = ("s", "min", "h", "days")) -> str:
    for limit, size, unit in ((100, 1, units[0]), (6000, 60, units[1])):
        if seconds < limit:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds / 3600:.1f} {units[2]}" if seconds < 48 * 3600 else f"{seconds / 86400:,.1f} {units[3]}"


def format_bytes(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.0f} {unit}" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


class Advance(Protocol):
    def __call__(self, amount: float = 1, note: str = "") -> None: ...


@contextmanager
def progress(label: str, total: float, done: float = 0) -> Iterator[Advance]:
    """Yield `advance(amount, note)`, which draws a bar in a terminal and logs an occasional line elsewhere.

    `done` is work that an earlier run finished. It is left out of the estimate of the remaining time.
    """
    started, completed = time.monotonic(), done

    with _bar(total) if sys.stderr.isatty() and logger.isEnabledFor(logging.INFO) else _lines() as show:

        def advance(amount: float = 1, note: str = "") -> None:
            nonlocal completed
            completed += amount
            if completed > done and total > 0:
                left = (time.monotonic() - started) / (completed - done) * max(total - completed, 0)
                show(completed, f"{label}: {completed / total:.0%}, {format_duration(left)} left  {note}".rstrip())

        yield advance


@contextmanager
def _lines() -> Iterator[Callable[[float, str], None]]:
    last_shown = time.monotonic()

    def show(completed: float, text: str) -> None:
        nonlocal last_shown
        if time.monotonic() - last_shown >= _SECONDS_BETWEEN_LINES:
            last_shown = time.monotonic()
            logger.info(text)

    yield show


@contextmanager
def _bar(total: float) -> Iterator[Callable[[float, str], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = BarColumn(bar_width=20), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total)
        yield lambda completed, text: bar.update(task, completed=completed, description=text)


def printable(text: str) -> str:
    """Escape control characters, so that a user's text cannot move the cursor, recolour the screen or break a line."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def blank_unprintable(text: str) -> str:
    """Like `printable`, with a space in place of each control character."""
    return "".join(character if character.isprintable() else " " for character in text)


def table_lines(rows: Sequence[Sequence[str]], right_aligned: Container[int] = ()) -> list[str]:
    """Align columns for a terminal, where a Chinese character is two cells wide. No text is cut or read as markup."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table.grid(padding=(0, 2, 0, 0))
    for index in range(len(rows[0])):
        table.add_column(justify="right" if index in right_aligned else "left")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    lines = Console(width=sys.maxsize).render_lines(table, pad=False)
    return ["".join(segment.text for segment in line).rstrip() for line in lines]
