"""Worker processes. All of them ignore Ctrl-C, exit with their parent, and leave the caller's main script unimported.

`worker_pool` is for interchangeable jobs that fail together. `Worker` is for jobs that must be placed on a GPU,
stopped or replaced one at a time.
"""

import logging
import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from types import ModuleType
from typing import Any, Self

import psutil

from chinese_electra.common.log import logger

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")
_UNSAFE_TO_FORK = {"torch", "pyarrow", "ray", "huggingface_hub.file_download", "huggingface_hub.hf_api"}
_OWNER_VARIABLE = "CHINESE_ELECTRA_OWNER"
_POLL_SECONDS = 0.25
_to_parent: Connection | None = None


@contextmanager
def worker_pool(size: int, preload: str) -> Iterator[Executor]:
    """Single-threaded processes that import the module `preload`. Jobs still running on exit are killed."""
    if forking := _can_fork():
        import_module(preload)  # once, for all the workers
    pool, processes = _start_pool(size, "fork" if forking else "spawn", _thread_limit(1), preload=preload)
    try:
        yield pool
    finally:
        for process in processes:
            process.kill()
        pool.shutdown(cancel_futures=True)


class Worker:
    """A pool of one process, because a crash in a larger pool fails every job in it.

    If the process dies, the future of its job raises `BrokenProcessPool`.
    """

    def __init__(self, threads: int | None, environment: Mapping[str, str] | None = None) -> None:
        self._messages, self._child_end = multiprocessing.Pipe(duplex=False)
        environment = {**(_thread_limit(threads) if threads else {}), **(environment or {})}
        self._pool, (self.process,) = _start_pool(1, "spawn", environment, to_parent=self._child_end)
        self.future: Future[Any]
        """Of the latest job. The first one finishes when the process is ready."""
        self.submit(os.getpid)

    def submit(self, function: Callable[..., Any], /, *arguments: Any) -> Future[Any]:
        try:
            self.future = self._pool.submit(function, *arguments)
        except RuntimeError as error:  # it died while it was idle
            self.future = Future()
            self.future.set_exception(error)
        return self.future

    def messages(self) -> Iterator[Any]:
        """What it has sent with `tell_parent` since the last call."""
        while self._messages.poll():
            yield self._messages.recv()

    def close(self) -> None:
        """Send SIGTERM to a running job, on which pretraining saves a checkpoint, and wait for it."""
        if not self.future.done():
            self.process.terminate()
        self._pool.shutdown(cancel_futures=True)
        self._messages.close()
        self._child_end.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def finished_workers(workers: Collection[Worker], on_message: Callable[[Any], None] | None = None) -> list[Worker]:
    """Wait briefly for a job to finish, and deliver the workers' messages and forwarded logs. The list may be empty."""
    done, _ = wait([worker.future for worker in workers], _POLL_SECONDS, FIRST_COMPLETED)
    for worker in workers:
        for message in worker.messages():
            if isinstance(message, _LogMessage):
                logger.log(message.level, message.text, extra={"job": message.job})
            elif on_message:
                on_message(message)
    return [worker for worker in workers if worker.future in done]


def tell_parent(message: object) -> None:
    """Send a message from inside a `Worker`."""
    assert _to_parent
    _to_parent.send(message)


def forward_log(job: str, level: int) -> None:
    """From inside a `Worker`: have the parent log messages of `level` and above under the name `job`. Drop the rest."""

    class Forwarder(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            tell_parent(_LogMessage(job, record.levelno, record.getMessage()))

    logger.handlers = [Forwarder()]
    logger.setLevel(level)


@dataclass(frozen=True)
class _LogMessage:
    job: str
    level: int
    text: str


def _thread_limit(threads: int) -> dict[str, str]:
    return dict.fromkeys(_THREAD_VARIABLES, str(threads))


def _can_fork() -> bool:
    """Forking saves each worker's imports. It is safe only before anything has started threads or connections."""
    return sys.platform == "linux" and threading.active_count() == 1 and _UNSAFE_TO_FORK.isdisjoint(sys.modules)


def _start_pool(
    size: int, method: str, environment: Mapping[str, str], preload: str = "", to_parent: Connection | None = None
) -> tuple[ProcessPoolExecutor, list[BaseProcess]]:
    arguments = environment, logger.level, preload, to_parent
    pool = ProcessPoolExecutor(size, multiprocessing.get_context(method), _initialise_worker, arguments)
    # A spawned process would run the main script again, and a caller's script may have no `if __name__` guard.
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        for _ in range(size):
            pool.submit(int)  # each starts a process
    finally:
        sys.modules["__main__"] = main
    return pool, list(pool._processes.values())  # a pool has no public way to signal them before Python 3.14


def _initialise_worker(environment: Mapping[str, str], level: int, preload: str, to_parent: Connection | None) -> None:
    global _to_parent
    _to_parent = to_parent
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent stops its workers itself
    exit_with_parent()
    os.environ.update(environment)
    logger.setLevel(level)
    if preload:
        import_module(preload)


def owner_environment() -> dict[str, str]:
    """Identifies this process to `exit_with_parent` in those that it starts through a launcher such as torchrun."""
    return {_OWNER_VARIABLE: f"{os.getpid()}@{socket.gethostname()}"}


def exit_with_parent() -> None:
    """End this process when the one that started it is killed. An orphan would keep its output folder locked."""
    pid, _, host = os.environ.get(_OWNER_VARIABLE, "").partition("@")
    parent = multiprocessing.parent_process()  # known even if it has died already, when getppid() would name another
    watched = []
    for candidate in (os.getppid(), *([int(pid)] if host == socket.gethostname() else [])):
        with suppress(psutil.Error):  # not visible from inside a container
            watched.append(psutil.Process(candidate))

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            while all(map(_is_alive, watched)) and (parent is None or parent.is_alive()):
                time.sleep(_POLL_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _is_alive(process: psutil.Process) -> bool:
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
