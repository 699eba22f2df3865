"""Run each stage in a process of its own, keep its log, and end it when its time is up. Imports no torch."""

import importlib
import os
import sys
import time
import traceback
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from chinese_electra.common.errors import UserError
from chinese_electra.common.machine import code_version
from chinese_electra.common.pool import Worker, finished_workers

MINUTES = {"check": 4.0, "speed": 6.0, "train": 8.5, "score": 5.5}
LOG_FILE = "log.txt"
_ENVIRONMENT = {"HF_HUB_OFFLINE": "1", "CHINESE_ELECTRA_OFFLINE": "1", "PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1"}
# A stage aims to end this long before it would be killed.
_SECONDS_TO_WIND_UP = 10


@dataclass(frozen=True, kw_only=True)
class Options:
    out: Path
    work: Path
    pack: Path
    model: Path | None = None
    minutes: float | None = None
    changes: Mapping[str, Any] = field(default_factory=dict)
    """Settings of `pretrain`, by their dotted names."""
    compile: bool = False
    """Whether a rehearsal runs the compiler. Without it, a compiled function runs as it is written."""


def run_stages(names: Sequence[str], options: Options, package: str = __package__) -> bool:
    """A stage is a module with `run(options, deadline)`, which returns whether all went well."""
    options.out.mkdir(parents=True, exist_ok=True)
    options.work.mkdir(parents=True, exist_ok=True)
    log_path, passed, verdicts = options.out / LOG_FILE, True, []
    with log_path.open("a", encoding="utf-8") as log, log_path.open(encoding="utf-8", errors="replace") as shown:
        shown.seek(0, os.SEEK_END)

        def show(line: str = "") -> None:
            if line:
                print(line, file=log, flush=True)
            print(shown.read(), end="", flush=True)

        for name in names:
            started, seconds = time.monotonic(), 60 * (options.minutes or MINUTES[name])
            show(f"\n== {name}: at most {seconds:.0f} s, code {code_version()}")
            worker = Worker(1, _ENVIRONMENT)
            try:
                worker.submit(_run_stage, f"{package}.{name}", options, started + seconds - _SECONDS_TO_WIND_UP)
                while not finished_workers([worker], print) and time.monotonic() < started + seconds:
                    show()
                verdict = "ran out of time"
                if worker.future.done():
                    verdict = "died" if worker.future.exception() else "passed" if worker.future.result() else "failed"
            finally:
                kill([worker])
            passed &= verdict == "passed"
            verdicts.append(f"{name} {verdict} after {time.monotonic() - started:.0f} s")
            show(f"== {verdicts[-1]}")
        show(f"\n{'; '.join(verdicts)}. The results are in {options.out}.")
    return passed


def _run_stage(module: str, options: Options, deadline: float) -> bool:
    """`deadline` is on the monotonic clock, which the processes of one machine share."""
    with (options.out / LOG_FILE).open("ab") as log:  # by descriptor, so that every process below writes there too
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
            stream.reconfigure(encoding="utf-8", line_buffering=True)  # type: ignore[union-attr]
    try:
        return importlib.import_module(module).run(options, deadline)
    except UserError as error:
        print(f"Error: {error}")
    except Exception:
        traceback.print_exc()
    return False


def wait_for_calls(workers: Iterable[Worker], deadline: float) -> None:
    running = list(workers)
    while running and time.monotonic() < deadline:
        finished = finished_workers(running, print)
        running = [worker for worker in running if worker not in finished]


def failure_of(worker: Worker) -> str | None:
    """Why its latest call has no result, if it has none. A traceback goes to the log."""
    if not worker.future.done():
        return "out of time"
    if (error := worker.future.exception()) is None:
        return None
    if not isinstance(error, UserError):
        traceback.print_exception(error)
    return f"{type(error).__name__}: {error}".strip().partition("\n")[0][:300]


def kill(workers: Iterable[Worker]) -> None:
    """With all that they started. A hung process answers no gentler signal, and a clean exit from CUDA is slow."""
    workers, family = list(workers), []
    for worker in workers:
        with suppress(psutil.NoSuchProcess):
            if worker.process.is_alive():
                process = psutil.Process(worker.process.pid)
                family += [process, *process.children(recursive=True)]
    for process in family:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    for worker in workers:
        worker.close()
