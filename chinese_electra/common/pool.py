"""Worker processes that can be placed, heard from, stopped and replaced one by one."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from multiprocessing.connection import Connection
from typing import Any, Self

from chinese_electra.common.orphans import exit_with_parent

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")
_SECONDS_BETWEEN_MESSAGES = 0.25
_to_parent: Connection


class Worker:
    """A pool of one process, since a death in a larger pool fails all of its work.

    If the process dies, the future of its call raises `BrokenProcessPool`.
    """

    def __init__(self, threads: int, environment: Mapping[str, str] | None = None) -> None:
        context = multiprocessing.get_context("spawn")
        self._messages, self._their_end = context.Pipe(duplex=False)
        self._pool = ProcessPoolExecutor(1, context, _start, (self._their_end, threads, dict(environment or {})))
        self.future: Future[Any] = self._pool.submit(os.getpid)
        """Of the latest call. The first one only starts the process."""
        (self.process,) = self._pool._processes.values()  # a pool has no public way to signal one before Python 3.14

    def submit(self, function: Callable[..., Any], /, *arguments: Any) -> Future[Any]:
        try:
            self.future = self._pool.submit(function, *arguments)
        except RuntimeError as error:  # it died while it was idle
            self.future = Future()
            self.future.set_exception(error)
        return self.future

    def messages(self) -> list[Any]:
        """What it has sent with `tell_parent` since this was last asked."""
        found = []
        while self._messages.poll():
            found.append(self._messages.recv())
        return found

    def close(self) -> None:
        """Work in hand gets SIGTERM, which a pretraining run answers by saving, and is waited for."""
        if not self.future.done():
            self.process.terminate()
        self._pool.shutdown(cancel_futures=True)
        self._messages.close()
        self._their_end.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def finished_workers(workers: Collection[Worker], hear: Callable[[Any], None]) -> list[Worker]:
    """Wait a moment for a call to finish, and pass the workers' messages to `hear`. The list may be empty."""
    done, _ = wait([worker.future for worker in workers], _SECONDS_BETWEEN_MESSAGES, FIRST_COMPLETED)
    for worker in workers:
        for message in worker.messages():
            hear(message)
    return [worker for worker in workers if worker.future in done]


def tell_parent(message: object) -> None:
    """From inside a worker."""
    _to_parent.send(message)


def _start(to_parent: Connection, threads: int, environment: Mapping[str, str]) -> None:
    global _to_parent
    _to_parent = to_parent
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers itself
    exit_with_parent()
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)), **environment)
    if "torch" in sys.modules:  # the caller's main module brought it in before the variables were set
        sys.modules["torch"].set_num_threads(threads)
