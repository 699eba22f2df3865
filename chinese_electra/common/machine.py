"""What a result records about where it was measured. Imports no torch."""

import os
import platform
import subprocess
from pathlib import Path

from chinese_electra import __version__


def usable_cores() -> int:
    """Cores that this process may use, which under Slurm or taskset is fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def cpu_name(cpuinfo: Path = Path("/proc/cpuinfo")) -> str:
    lines = cpuinfo.read_text(encoding="utf-8", errors="replace").splitlines() if cpuinfo.exists() else []
    facts = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in reversed(lines))}
    name = facts.get("model name") or platform.processor() or platform.machine()
    # A virtual machine may call every generation "AMD EPYC", and times are compared wherever the name is the same.
    has_model_number = any(character.isdigit() for character in name.partition("@")[0])
    if has_model_number or not {"cpu family", "model"} <= facts.keys():
        return name
    return f"{name} (family {facts['cpu family']} model {facts['model']})"


def code_version() -> str:
    """The release, and the commit too when run from a checkout."""
    checkout = Path(__file__).resolve().parents[2]
    if not (checkout / ".git").exists():
        return __version__
    try:
        command = ["git", "describe", "--always", "--dirty", "--exclude=*"]
        commit = subprocess.run(command, cwd=checkout, capture_output=True, check=True).stdout.decode().strip()
    except (OSError, subprocess.CalledProcessError):
        return __version__
    return f"{__version__}+{commit}"
