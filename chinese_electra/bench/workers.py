"""Run cells here, or in one-thread processes that each take one cell after another. A failure costs only its cell."""

import multiprocessing
import os
import signal
import sys
import traceback
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, Protocol, TypeVar

import psutil

from chinese_electra.common.errors import Interrupted, UserError
from chinese_electra.common.machine import usable_cores
from chinese_electra.common.orphans import exit_with_parent
from chinese_electra.common.progress import Advance

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")
_BYTES_PER_PROCESS = 800 << 20
_BYTES_PER_WEIGHT_BYTE = 12  # weights, gradients and two moments, and twice that again for activations
_ASSUMED_WEIGHT_BYTES = 400 << 20  # of a model on the hub: base size


@dataclass(frozen=True)
class Failure:
    message: str
    details: str = ""


class Work(Protocol):
    """A cell, or a study's job."""

    def run(self, advance: Advance) -> dict[str, Any]: ...


Item = TypeVar("Item", bound=Work)
Finished = tuple[Item, dict[str, Any] | Failure]


def visible_gpus() -> list[str]:
    """Each as CUDA_VISIBLE_DEVICES would name it, which under Slurm is not its position."""
    import torch

    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    count = torch.cuda.device_count()
    return [name.strip() for name in named.split(",")][:count] if named else list(map(str, range(count)))


def default_workers(weight_bytes: Iterable[int], gpus: Sequence[str]) -> int:
    """One for each GPU; without any, one for each core, as far as memory goes for the largest of the models."""
    needed = _BYTES_PER_PROCESS + _BYTES_PER_WEIGHT_BYTE * max(weight_bytes, default=0)
    return len(gpus) or max(1, min(usable_cores(), psutil.virtual_memory().available // needed))


def stored_weight_bytes(source: str) -> int:
    files = [path for pattern in ("*.safetensors", "*.bin") for path in Path(source).glob(pattern)]
    return sum(path.stat().st_size for path in files) or _ASSUMED_WEIGHT_BYTES


def run_cells(
    cells: Sequence[Item], workers: int, advance: Advance, gpus: Sequence[str] = ()
) -> Generator[Finished[Item], None, None]:
    """Yield cells as they finish. Each adds 1 to `advance`, bit by bit. Workers are spread over `gpus`."""
    if min(workers, len(cells)) > 1:
        yield from _run_in_processes(cells, workers, advance, gpus)
    else:
        for cell in cells:
            yield cell, _attempt(cell, advance)


def _attempt(cell: Work, advance: Advance) -> dict[str, Any] | Failure:
    done = 0.0

    def count(amount: float = 1, note: str = "") -> None:
        nonlocal done
        done += amount
        advance(amount)

    try:
        outcome: dict[str, Any] | Failure = cell.run(count)
    except UserError as error:
        outcome = Failure(str(error))
    except Exception as error:
        outcome = Failure(f"{type(error).__name__}: {error}", traceback.format_exc())
    advance(max(1 - done, 0))
    return outcome


def _serve(connection: Connection, gpu: str | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers itself
    exit_with_parent()
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))
    if gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    if "torch" in sys.modules:  # the caller's main module brought it in before the variables were set
        sys.modules["torch"].set_num_threads(1)
    with suppress(EOFError, ConnectionError, Interrupted):  # the parent is gone, or has asked a run to save and stop
        while True:
            cell = connection.recv()
            connection.send(_attempt(cell, lambda amount=1, note="": connection.send(float(amount))))


def _run_in_processes(
    cells: Sequence[Item], workers: int, advance: Advance, gpus: Sequence[str]
) -> Iterator[Finished[Item]]:
    context = multiprocessing.get_context("spawn")
    waiting = deque(cells)
    processes: dict[Any, Any] = {}
    running: dict[Any, Item] = {}
    placed: dict[Any, str | None] = {}
    try:
        while waiting or running:
            while len(processes) < min(workers, len(waiting) + len(running)):
                ours, theirs = context.Pipe()
                placed[ours] = min(gpus, key=[placed[other] for other in processes].count, default=None)
                processes[ours] = context.Process(target=_serve, args=(theirs, placed[ours]), daemon=True)
                processes[ours].start()
                theirs.close()
            for connection in processes:
                if waiting and connection not in running:
                    running[connection] = waiting.popleft()
                    with suppress(ConnectionError):  # its death shows below
                        connection.send(running[connection])
            readable: list[Any] = wait(list(running))
            for ready in readable:
                try:
                    message = ready.recv()
                except (EOFError, ConnectionError):
                    process = processes.pop(ready)
                    process.join()
                    message = Failure(
                        f"its process died with status {process.exitcode}. If memory ran out, lower --workers. "
                        'A script must make this call under `if __name__ == "__main__":`.'
                    )
                if isinstance(message, float):
                    advance(message)
                else:
                    yield running.pop(ready), message
    finally:
        for connection, process in processes.items():
            process.terminate()
            process.join()
            connection.close()
