"""Run `pretrain` in one process for each GPU, on this machine or through a cluster's launcher."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import Interrupted, UserError
from chinese_electra.common.log import NOTICE, logger
from chinese_electra.common.pool import owner_environment
from chinese_electra.pretraining.run_folder import RUN_RECORD
from chinese_electra.pretraining.stopping import catch_stop_signals
from chinese_electra.workflows import torchrun
from chinese_electra.workflows.watched_pretraining import pretrain


def launch_pretraining(
    options: Mapping[str, Any], settings: Mapping[str, Any], processes: int, launcher: str | None
) -> None:
    """`launcher` is a command such as `srun torchrun --nnodes 4 ...`, to which `-m chinese_electra ...` is added."""
    if processes == 1 and launcher is None:
        pretrain(**options, settings=settings)
        return
    command = split_launcher(launcher) if launcher else local_launcher(processes)
    command += ["-m", "chinese_electra", "pretrain"]
    flags = {f"--{name.replace('_', '-')}": value for name, value in options.items()}
    command += [flag for flag, value in flags.items() if value is True]
    command += [f"{flag}={value}" for flag, value in flags.items() if not isinstance(value, bool | None)]
    command += [f"--set={key}={'null' if value is None else value}" for key, value in settings.items()]
    time_to_save = {torchrun.TIME_TO_SAVE_VARIABLE: str(torchrun.SECONDS_TO_SAVE)}  # for a user's own torchrun
    environment = time_to_save | dict(os.environ) | owner_environment()
    # In its own session, the launcher gets a signal only once, from here. A second one would interrupt the save.
    with catch_stop_signals() as stop, subprocess.Popen(command, env=environment, start_new_session=True) as process:
        while process.poll() is None and not stop.signal_number:
            with suppress(subprocess.TimeoutExpired):
                process.wait(timeout=0.5)
        if stop.signal_number and Path(command[0]).name == "srun":
            # srun answers SIGTERM by killing its tasks outright, and Slurm signals them itself.
            logger.log(
                NOTICE,
                "Waiting for the job step to save. If Slurm has not signalled it, run `scancel --signal=TERM JOB`.",
            )
        elif stop.signal_number:
            process.terminate()
    if stop.signal_number:
        raise Interrupted(stop.signal_number)
    if process.returncode:
        run = Path(options["out"])
        has_diverged = RUN_RECORD.exists(run) and "diverged_by_step" in RUN_RECORD.read(run)
        remedy = "With --skip-bad-batches, the same command" if has_diverged else "The same command"
        raise UserError(f"Pretraining stopped with status {process.returncode}; see above. {remedy} resumes it.")


def local_launcher(processes: int) -> list[str]:
    rendezvous = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return [sys.executable, "-m", torchrun.__name__, f"--nproc-per-node={processes}", *rendezvous]


def split_launcher(launcher: str) -> list[str]:
    try:
        words = shlex.split(launcher)
    except ValueError as error:
        raise UserError(f"--launcher {launcher}: {error}. Check its quotes.") from error
    if not words or shutil.which(words[0]) is None:
        raise UserError(f"--launcher '{launcher}' does not start with a program on the PATH. Check it.")
    return words
