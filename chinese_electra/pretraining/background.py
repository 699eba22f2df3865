"""Work beside the training, in a process of its own, so that it can neither stall nor change nor end the run."""

import os
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from typing import Any, Protocol

from chinese_electra.common.pool import Worker

# Accelerate would take a process that has these for one of the training's, and wait for the others.
_LAUNCHER_PREFIXES = (
    *("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "MASTER_"),
    *("TORCHELASTIC_", "ACCELERATE_", "PMI_", "OMPI_", "MV2_", "MPI_"),
)


class Watcher(Protocol):
    def poll(self) -> None:
        """Called whenever the loop logs a line. It never waits."""

    def finish(self) -> None:
        """Wait for what is left to do, once the training has ended."""

    def close(self) -> None: ...


class Background:
    """Runs one job at a time. The process starts with the first job, and again after a job has failed."""

    def __init__(self, threads: int, environment: Mapping[str, str]) -> None:
        self._threads, self._environment = threads, environment
        self._worker: Worker | None = None
        self._job: Future[Any] | None = None

    @property
    def is_idle(self) -> bool:
        return self._job is None

    def start(self, function: Callable[..., Any], *arguments: Any) -> None:
        try:
            self._worker = self._worker or Worker(self._threads, self._environment)
            self._job = self._worker.submit(_outside_the_launch, function, *arguments)
        except OSError as error:  # no memory or no processes left
            self._job = Future()
            self._job.set_exception(error)

    def collect(self, timeout: float | None = 0) -> Future[Any] | None:
        """The job, if it has ended or does within `timeout`."""
        if self._job is None or not wait([self._job], timeout).done:
            return None
        job, self._job = self._job, None
        if job.exception():
            self.close()
        return job

    def close(self) -> None:
        if self._worker:
            self._worker.process.kill()  # a job that hangs may not answer SIGTERM
            self._worker.close()
        self._worker = self._job = None


def describe_failure(job: Future[Any]) -> str:
    error = job.exception()
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"


def _outside_the_launch(function: Callable[..., Any], *arguments: Any) -> Any:
    for name in [name for name in os.environ if name.startswith(_LAUNCHER_PREFIXES)]:
        del os.environ[name]
    return function(*arguments)
