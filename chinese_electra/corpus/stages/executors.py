"""Where jobs run. datatrove is imported only when there is more than one process, as it takes a third of a second."""

import pickle
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from concurrent import futures
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError, require_choice, require_positive
from chinese_electra.common.machine import require_extra
from chinese_electra.common.pool import worker_pool
from chinese_electra.corpus.stages.stage import Executor, InProcess, Stage

EXECUTORS = ("local", "slurm", "ray")
_ADAPTER = "chinese_electra.corpus.stages.datatrove_adapter"
_JOBS, _FAILURE = "jobs.pickle", "failure.txt"


@dataclass(frozen=True)
class ExecutorConfig:
    """The user's choice of where to run, checked before anything is written."""

    executor: str
    workers: int
    sbatch: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_choice("executor", self.executor, EXECUTORS)
        require_positive("--workers", self.workers)
        if self.sbatch and self.executor != "slurm":
            raise UserError("--sbatch sets options of Slurm jobs. Add --executor slurm.")
        for key, value in self.sbatch.items():
            if not re.fullmatch(r"[a-z][a-z-]*", key) or not str(value).isprintable() or key in ("array", "wrap"):
                raise UserError(f"--sbatch {key!r}={value!r} cannot be set. Write, for example, partition=cpu.")

    def check_available(self, out: Path) -> None:
        if self.executor == "ray":
            require_extra("ray", "--executor ray")
        if self.executor == "slurm":
            if not shutil.which("sbatch"):
                raise UserError("--executor slurm needs `sbatch`, which was not found. Run this on a login node.")
            # datatrove writes the path into its job script unquoted.
            if shlex.quote(plain := re.sub(r"\w", "a", str(out))) != plain or "%" in plain:
                raise UserError(f"Slurm's job script cannot name {out}. Give --out a path without spaces or symbols.")


@dataclass(frozen=True)
class JobStep:
    """A datatrove pipeline step: each task completes its share of the jobs listed in `folder`."""

    folder: Path

    def __call__(self, data: None, rank: int, world_size: int) -> None:
        stage, jobs = _load_jobs(self.folder)
        for key, job in jobs[rank::world_size]:
            # A new run deletes the job list, which stops any task that is left over from an earlier run.
            if not (self.folder / _JOBS).exists() or (self.folder / _FAILURE).exists():
                return
            try:
                stage.complete(key, job)
            except (UserError, OSError) as error:
                with suppress(OSError):
                    (self.folder / _FAILURE).write_text(str(error), encoding="utf-8", errors="replace")
                raise


@lru_cache(maxsize=1)
def _load_jobs(folder: Path) -> tuple[Stage, list[tuple[str, Any]]]:
    return pickle.loads((folder / _JOBS).read_bytes())  # written by this run, never by an earlier one


@dataclass(frozen=True)
class _OnDatatrove:
    config: ExecutorConfig
    pool: futures.Executor | None = None

    def run(self, stage: Stage, jobs: list[tuple[str, Any]]) -> None:
        if self.pool and len(jobs) == 1:
            return InProcess().run(stage, jobs)
        folder = Path(tempfile.mkdtemp(prefix=f"{type(stage).__name__}-", dir=stage.work / "tasks"))
        (folder / _JOBS).write_bytes(pickle.dumps((stage, jobs)))
        adapter = import_module(_ADAPTER)
        if self.pool:
            adapter.run_local(JobStep(folder), len(jobs), self.pool)
        else:
            run = adapter.run_slurm if self.config.executor == "slurm" else adapter.run_ray
            run(JobStep(folder), min(len(jobs), self.config.workers), self.config)

        if (folder / _FAILURE).exists():
            raise UserError((folder / _FAILURE).read_text(encoding="utf-8"))
        if unfinished := sum(not stage.is_done(key) for key, _ in jobs):
            raise UserError(
                f"{unfinished:,} of {len(jobs):,} jobs did not finish on {self.config.executor}. "
                f"Read the logs in {folder}, then run the same command again to resume."
            )


@contextmanager
def open_executor(config: ExecutorConfig, work: Path) -> Iterator[Executor]:
    shutil.rmtree(work / "tasks", ignore_errors=True)
    (work / "tasks").mkdir(parents=True, exist_ok=True)
    if config.executor == "ray":
        with import_module(_ADAPTER).ray_cluster(config.workers):
            yield _OnDatatrove(config)
    elif config.executor == "slurm":
        yield _OnDatatrove(config)
    elif config.workers == 1:
        yield InProcess()
    else:
        with worker_pool(config.workers, _ADAPTER) as pool:
            yield _OnDatatrove(config, pool)
