"""The user's choice of where to run, checked before anything is written."""

import re
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from chinese_electra.common.errors import UserError, require_choice, require_positive
from chinese_electra.common.extras import require_extra

EXECUTORS = ("local", "slurm", "ray")


@dataclass(frozen=True)
class Placement:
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
