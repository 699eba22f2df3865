"""Pretrain and export several small models at once. A lane is a process that runs its jobs in turn."""

import io
from collections.abc import Mapping, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import Interrupted, UserError
from chinese_electra.common.log import NOTICE, progress
from chinese_electra.common.machine import usable_cores
from chinese_electra.common.pool import Worker, finished_workers, forward_log
from chinese_electra.pretraining.checkpoints import saved_step
from chinese_electra.pretraining.run_folder import logged_step
from chinese_electra.pretraining.stopping import catch_stop_signals

# A tiny model's matrices are too small to keep more threads busy.
_MAX_THREADS = 4


@dataclass(frozen=True)
class Job:
    name: str
    run: Path
    export: Path
    options: Mapping[str, Any]
    """For `pretrain`, with `steps`."""


def run_lanes(lanes: Sequence[Sequence[Job]]) -> None:
    """The lanes share the cores equally. A signal, or a failure in one lane, stops them all."""
    threads = min(max(1, usable_cores() // len(lanes)), _MAX_THREADS)
    jobs = [job for lane in lanes for job in lane]
    done = sum(saved_step(job.run) or 0 for job in jobs)
    failure: BaseException | None = None
    total = sum(job.options["steps"] for job in jobs)
    with catch_stop_signals() as stop, progress("Pretraining", total, done) as advance, ExitStack() as stack:
        running = [stack.enter_context(Worker(threads)) for _ in lanes]
        for worker, lane in zip(running, lanes, strict=True):
            worker.submit(_run_lane, lane)
        while running:
            if stop.signal_number or failure:
                for worker in running:
                    worker.process.terminate()  # a lane that is training saves first
            for worker in finished_workers(running):
                running.remove(worker)
                worker.close()
                error = worker.future.exception()
                if isinstance(error, BrokenProcessPool):
                    status = worker.process.exitcode
                    error = UserError(f"A pretraining process died (status {status}). Run again to resume.")
                failure = failure or error
            if (now := sum(logged_step(job.run) for job in jobs)) > done:
                advance(now - done)
                done = now
    if stop.signal_number:
        raise Interrupted(stop.signal_number)
    if failure:
        raise failure


def _run_lane(jobs: Sequence[Job]) -> None:
    from chinese_electra.pretraining.pretrain import pretrain
    from chinese_electra.release.export import export

    for job in jobs:
        forward_log(job.name, NOTICE)
        with redirect_stderr(io.StringIO()):  # libraries' own output would garble the parent's progress bar
            pretrain(out=job.run, **job.options)
            export(job.run, out=job.export)
