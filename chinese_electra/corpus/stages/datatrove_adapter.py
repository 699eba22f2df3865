"""Run one pipeline step on datatrove's local, Slurm or Ray executor, and return when its tasks have ended."""

import os
import shlex
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor, as_completed
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any
from unittest.mock import patch

from datatrove.executor import LocalPipelineExecutor, RayPipelineExecutor, SlurmPipelineExecutor
from loguru import logger

from chinese_electra.common.errors import UserError
from chinese_electra.corpus.stages.executors import ExecutorConfig, JobStep

# It would print every task's start and end, and a traceback for a user's mistake. Under Slurm those go to log files.
if "SLURM_ARRAY_TASK_ID" not in os.environ:
    logger.disable("datatrove")


class _PooledLocalExecutor(LocalPipelineExecutor):
    """The stock `run` starts new processes for every stage, and waits for ever if the system kills one of them."""

    def run_in(self, pool: Executor) -> None:
        for task in as_completed([pool.submit(self._run_for_rank, rank) for rank in range(self.tasks)]):
            task.result()


class _SlurmExecutor(SlurmPipelineExecutor):
    def launch_merge_stats(self) -> None:
        """Our jobs report their own statistics, so datatrove's job that merges them is not submitted."""

    def get_sbatch_args(self, max_array: int = 1) -> dict[str, Any]:
        """Without a partition, the cluster's default is used."""
        return {key: value for key, value in super().get_sbatch_args(max_array).items() if value is not None}


def run_local(step: JobStep, tasks: int, pool: Executor) -> None:
    # Not in the corpus's folder, whose name fsspec might take for a URL.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as logs:
        try:
            _PooledLocalExecutor([step], tasks=tasks, logging_dir=logs).run_in(pool)
        except BrokenExecutor as error:
            raise UserError(
                "A worker was killed, perhaps for lack of memory. Run the same command again to resume, "
                "with fewer --workers if it happens twice."
            ) from error


def run_slurm(step: JobStep, tasks: int, config: ExecutorConfig) -> None:
    executor = _SlurmExecutor(
        [step],
        tasks=tasks,
        time="12:00:00",
        partition=None,
        qos=None,
        job_name="chinese-electra-prepare",
        logging_dir=str(step.folder),
        env_command=f'export PATH={shlex.quote(sysconfig.get_path("scripts"))}:"$PATH" OMP_NUM_THREADS=1',
        sbatch_args={**config.sbatch, "wait": ""},
        tasks_per_job=-(-tasks // 1000),  # one array, within Slurm's usual limit
    )
    with suppress(subprocess.CalledProcessError):  # the caller finds out which jobs are missing, and why
        executor.launch_job()


def run_ray(step: JobStep, tasks: int, config: ExecutorConfig) -> None:
    RayPipelineExecutor([step], tasks=tasks, logging_dir=str(step.folder), mem_per_cpu_gb=1).run()


@contextmanager
def ray_cluster(workers: int) -> Iterator[None]:
    """Use the caller's connection, else the cluster at $RAY_ADDRESS, else one of our own on loopback."""
    import ray

    if ray.is_initialized():
        yield
        return
    quiet: dict[str, Any] = {"log_to_driver": False, "logging_level": "ERROR"}
    with ExitStack() as stack:
        if address := os.environ.get("RAY_ADDRESS"):
            try:
                ray.init(address, **quiet)
            except (ConnectionError, ValueError) as error:
                raise UserError(f"No Ray cluster answers at {address} ({error}). Check $RAY_ADDRESS.") from error
        else:
            for change in _private_ray():
                stack.enter_context(change)
            ray.init("local", num_cpus=workers, num_gpus=0, object_store_memory=100 << 20, **quiet)
        stack.callback(ray.shutdown)
        yield


def _private_ray() -> list[AbstractContextManager[Any]]:
    """Keep a cluster of our own off the network.

    Ray 2.61 has no public option for this, so pyproject.toml pins it. If a patched name goes away, `patch` raises
    before Ray starts.
    """
    return [
        # Despite its name, this switch selects loopback on any system. Ray has already read it in this process.
        patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0"),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # Ray always starts its API server, which queries the cloud metadata addresses even with usage statistics off.
        patch("ray._private.node.Node.start_api_server"),
    ]
