"""Messages and progress, always on standard error: a bar in a terminal, occasional lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

_SECONDS_BETWEEN_LINES = 20.0


class Advance(Protocol):
    def __call__(self, amount: float = 1, note: str = "") -> None: ...


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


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


@contextmanager
def progress(label: str, total: float, done: float = 0) -> Iterator[Advance]:
    """Yield `advance(amount, note)`. `done` is work finished earlier, which must not count towards the pace."""
    started, completed = time.monotonic(), done

    with _bar(total) if sys.stderr.isatty() else _lines() as show:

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
            say(text)

    yield show


@contextmanager
def _bar(total: float) -> Iterator[Callable[[float, str], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = BarColumn(bar_width=20), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total)
        yield lambda completed, text: bar.update(task, completed=completed, description=text)
