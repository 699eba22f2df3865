"""Run the jobs of a stage that are not done yet. A job is done once its result is on disk."""

import json
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from chinese_electra.common.progress import progress
from chinese_electra.common.storage import write_text
from chinese_electra.corpus.stages.tally import Result


@dataclass(frozen=True)
class Stage:
    """Subclasses are pickled for workers, so they build heavy things on first use."""

    work: Path

    def do(self, job: Any) -> Result:
        """Write the job's files, each whole or not at all. After a kill it is called again."""
        raise NotImplementedError

    def consumes(self, job: Any) -> Path | None:
        """A file that no one needs once this job is done."""
        return None

    @property
    def results(self) -> Path:
        return self.work / "done" / type(self).__name__

    def is_done(self, key: str) -> bool:
        return (self.results / f"{key}.json").exists()

    def complete(self, key: str, job: Any) -> None:
        if not self.is_done(key):  # a cluster may start a task twice
            write_text(self.results / f"{key}.json", json.dumps(self.do(job)))
        if spent := self.consumes(job):
            spent.unlink(missing_ok=True)


class Executor(Protocol):
    def run(self, stage: Stage, jobs: list[tuple[str, Any]]) -> None:
        """Complete every job, or raise."""


class InProcess:
    def run(self, stage: Stage, jobs: list[tuple[str, Any]]) -> None:
        for key, job in jobs:
            stage.complete(key, job)


def run_stage(executor: Executor, label: str, stage: Stage, jobs: Mapping[str, Any]) -> Iterator[Result]:
    """Return the results in the order of `jobs`, whoever made them and when; each is loaded as it is asked for."""
    stage.results.mkdir(parents=True, exist_ok=True)

    def finished() -> set[str]:
        return {name.removesuffix(".json") for name in os.listdir(stage.results)} & jobs.keys()  # noqa: PTH208

    done = finished()
    if pending := [(key, job) for key, job in jobs.items() if key not in done]:
        with _watched(label, len(jobs), lambda: len(finished())):
            executor.run(stage, pending)
    return (json.loads((stage.results / f"{key}.json").read_bytes()) for key in jobs)


@contextmanager
def _watched(label: str, total: int, count_done: Callable[[], int]) -> Iterator[None]:
    """Progress is read from the disk, which is all that a cluster's workers share with this process."""
    stop = threading.Event()

    def watch() -> None:
        if stop.wait(1):
            return
        with progress(label, total, shown := count_done()) as advance:
            while not stop.wait(1):
                done = count_done()
                advance(done - shown)
                shown = done

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        stop.set()
        watcher.join()
