"""The job runner of `bench` and `study`: in this process, or in single-threaded workers. A failure costs one job."""

import os
import traceback
from collections import deque
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

import psutil

from chinese_electra.common.errors import Interrupted, UserError
from chinese_electra.common.log import NOTICE, Advance, logger, progress
from chinese_electra.common.machine import usable_cores
from chinese_electra.common.pool import Worker, finished_workers, tell_parent
from chinese_electra.finetuning.batches import GPU_SHARE_FOR_A_PASS

_BYTES_PER_PROCESS = 800 << 20
_HOST_BYTES_PER_GPU_PROCESS = 3 << 30  # CUDA's libraries, a task's features, and a model as it is loaded
_BYTES_PER_WEIGHT_BYTE = 12  # weights, gradients and Adam's two moments, and twice as much for activations
_ASSUMED_WEIGHT_BYTES = 400 << 20  # for a model on the hub: the size of BERT-base
# Fine-tuning waits on kernel launches, so one process leaves a card mostly idle.
_MAX_WORKERS_PER_GPU = 8
_GPU_FULL_MESSAGES = ("CUDA out of memory", "CUDA error: out of memory", "ALLOC_FAILED", "busy or unavailable")


@dataclass(frozen=True)
class Failure:
    message: str
    details: str = ""
    """The traceback, unless the failure was a `UserError`."""


class Job(Protocol):
    def run(self, advance: Advance) -> dict[str, Any]: ...


AnyJob = TypeVar("AnyJob", bound=Job)
Outcomes = Generator[tuple[AnyJob, dict[str, Any] | Failure], None, None]


def visible_gpus() -> list[str]:
    """Each as CUDA_VISIBLE_DEVICES would name it, which under Slurm is not its position."""
    import torch

    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    count = torch.cuda.device_count()
    return [name.strip() for name in named.split(",")][:count] if named else list(map(str, range(count)))


def default_workers(weight_bytes: Iterable[int], gpus: Sequence[str]) -> int:
    """One for each core, as far as memory goes for the largest of the models. Each GPU gets from one to eight."""
    needed = _BYTES_PER_PROCESS + _BYTES_PER_WEIGHT_BYTE * max(weight_bytes, default=0)
    on_host = psutil.virtual_memory().available // (_HOST_BYTES_PER_GPU_PROCESS if gpus else needed)
    workers = min(usable_cores(), on_host)
    if not gpus:
        return max(1, workers)
    import torch

    # Total memory, since asking how much is free would create a CUDA context on every card.
    card = min(torch.cuda.get_device_properties(index).total_memory for index in range(len(gpus)))
    on_card = int(card // (needed + GPU_SHARE_FOR_A_PASS * card))
    return len(gpus) * max(1, min(_MAX_WORKERS_PER_GPU, on_card, workers // len(gpus)))


def stored_weight_bytes(source: str) -> int:
    files = [path for pattern in ("*.safetensors", "*.bin") for path in Path(source).glob(pattern)]
    return sum(path.stat().st_size for path in files) or _ASSUMED_WEIGHT_BYTES


def run_jobs(title: str, jobs: Sequence[AnyJob], workers: int, gpus: Sequence[str]) -> Outcomes[AnyJob]:
    """`dispatch` with a progress bar and a message for each failure."""
    logger.info(f"{title}: {len(jobs)} to run, {workers} at a time.")
    with progress(title, len(jobs)) as advance, closing(dispatch(jobs, workers, advance, gpus)) as finished:
        for job, outcome in finished:
            if isinstance(outcome, Failure):
                logger.log(NOTICE, f"  {job} failed: {outcome.message}")
            yield job, outcome


def dispatch(jobs: Sequence[AnyJob], workers: int, advance: Advance, gpus: Sequence[str] = ()) -> Outcomes[AnyJob]:
    """Yield jobs as they finish. Each adds 1 in all to `advance`. One that a shared GPU had no room for runs alone."""
    if min(workers, len(jobs)) == 1:
        for position, job in enumerate(jobs, 1):
            yield job, (outcome := _attempt(job, advance))
            if gpus and _may_have_broken_cuda(outcome):
                yield from _run_in_processes(jobs[position:], 1, advance, gpus)
                return
        return
    crowded_out = []
    with closing(_run_in_processes(jobs, workers, advance, gpus)) as finished:
        for job, outcome in finished:
            if workers > len(gpus) > 0 and _found_gpu_full(outcome):
                crowded_out.append(job)
                advance(-1)
            else:
                yield job, outcome
    yield from _run_in_processes(crowded_out, len(gpus), advance, gpus)


def _may_have_broken_cuda(outcome: dict[str, Any] | Failure) -> bool:
    """After a device-side assert, every later CUDA call in the process fails too."""
    return isinstance(outcome, Failure) and bool(outcome.details)


def _found_gpu_full(outcome: dict[str, Any] | Failure) -> bool:
    """Other workers may hold the memory, or the card may be in exclusive-process mode."""
    return isinstance(outcome, Failure) and any(words in outcome.message for words in _GPU_FULL_MESSAGES)


def _attempt(job: Job, advance: Advance) -> dict[str, Any] | Failure:
    done = 0.0

    def count(amount: float = 1, note: str = "") -> None:
        nonlocal done
        done += amount
        advance(amount)

    try:
        outcome: dict[str, Any] | Failure = job.run(count)
    except UserError as error:
        outcome = Failure(str(error))
    except Exception as error:
        outcome = Failure(f"{type(error).__name__}: {error}", traceback.format_exc())
    advance(max(1 - done, 0))
    return outcome


def _attempt_in_worker(job: Job) -> dict[str, Any] | Failure:
    return _attempt(job, lambda amount=1, note="": tell_parent(amount))


def _run_in_processes(jobs: Sequence[AnyJob], workers: int, advance: Advance, gpus: Sequence[str]) -> Outcomes[AnyJob]:
    waiting = deque(jobs)
    placed: dict[Worker, str | None] = {}
    running: dict[Worker, AnyJob] = {}
    try:
        while waiting or running:
            while len(placed) < min(workers, len(waiting) + len(running)):
                gpu = min(gpus, key=list(placed.values()).count, default=None)
                placed[Worker(1, {"CUDA_VISIBLE_DEVICES": gpu} if gpu else None)] = gpu
            for worker in placed:
                if waiting and worker not in running:
                    running[worker] = waiting.popleft()
                    worker.submit(_attempt_in_worker, running[worker])
            for worker in finished_workers(running, advance):
                if worker.future.exception() or _may_have_broken_cuda(worker.future.result()):
                    del placed[worker]
                    worker.close()
                yield running.pop(worker), _outcome(worker)
    finally:
        for worker in running:
            worker.process.terminate()  # all at once, so that they save their checkpoints in parallel
        for worker in placed:
            worker.close()


def _outcome(worker: Worker) -> dict[str, Any] | Failure:
    try:
        return worker.future.result()
    except Interrupted:
        return Failure("its process was told to stop, and saved its work.")
    except BrokenProcessPool:
        return Failure(f"its process died with status {worker.process.exitcode}. If memory ran out, lower --workers.")
