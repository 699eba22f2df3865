"""The `chinese-electra` program. Command files import their work inside the function, to keep `--help` quick."""

import atexit
import errno
import gc
import io
import os
import sys
import threading
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Annotated, Any

import typer

from chinese_electra import __version__
from chinese_electra.common.errors import Interrupted, UserError, is_disk_full
from chinese_electra.common.log import logger

COMMANDS = (
    "quickstart",
    "prepare",
    "inspect",
    "pretrain",
    "export",
    "tasks",
    "check-data",
    "finetune",
    "predict",
    "score",
    "bench",
    "leaderboard",
    "study",
    "pipeline",
    "detect",
    "doctor",
)


def _with_signal_status(command: Callable[..., None]) -> Callable[..., None]:
    """Exit with the status of the signal that stopped the command. Typer would report every one as Ctrl-C."""

    @wraps(command)
    def run(*arguments: Any, **options: Any) -> None:
        try:
            command(*arguments, **options)
        except Interrupted as stop:
            raise typer.Exit(stop.exit_status) from None

    return run


app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for _name in COMMANDS:
    _module = import_module(f"chinese_electra.cli.{_name.replace('-', '_')}")
    app.command(_name)(_with_signal_status(_module.command))


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Pretrain Chinese ELECTRA encoders, and measure them fairly."""


def _explain(error: Exception) -> str | None:
    """The message for an expected error. None for a bug, which keeps its traceback."""
    if isinstance(error, UserError):
        return str(error)
    if is_disk_full(error):
        target = getattr(error, "filename2", None) or getattr(error, "filename", None)  # a copy names its source first
        place = f"{target}: " if target else ""
        return f"{place}the disk is full. Free some space, then run the same command again."
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror or error}. Check the path and its permissions."
    return None


def _report_thread_failure(failure: threading.ExceptHookArgs) -> None:
    """TensorBoard re-raises its writer thread's error in the main thread, so a full disk would be reported twice."""
    if not is_disk_full(failure.exc_value):
        threading.__excepthook__(failure)


def _flush_output() -> None:
    """Flush now, because a failure during the interpreter's exit would look like a crash."""
    try:
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno != errno.EPIPE:  # a closed pipe, as after `| head`, is no error
            raise


def _restart_in_utf8() -> None:
    """An ASCII locale cannot decode Chinese arguments, so restart in UTF-8 mode. Other locales are trusted."""
    if sys.getfilesystemencoding() == "ascii" and not all(map(str.isascii, sys.argv)):
        os.execve(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"})


def main() -> None:
    _restart_in_utf8()
    atexit.register(gc.freeze)  # otherwise the garbage collector walks all of torch and Transformers on exit
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    threading.excepthook = _report_thread_failure
    try:
        try:
            app(prog_name="chinese-electra")
        finally:
            _flush_output()
    except Exception as error:
        if (message := _explain(error)) is None:
            raise
        logger.error(message)
        sys.exit(2)
