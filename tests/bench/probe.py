"""A stand-in for a cell, in a module that a worker can import without torch."""

import os
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Probe:
    meeting: Path | None = None
    dies: bool = False

    def run(self, advance):
        if self.dies:
            os._exit(9)
        # Wait for the other worker, so that a quick one cannot take every cell.
        (self.meeting / str(os.getpid())).touch()
        deadline = time.monotonic() + 60
        while len(list(self.meeting.iterdir())) < 2 and time.monotonic() < deadline:
            time.sleep(0.05)
        return {
            "process": os.getpid(),
            "gpu": os.environ["CUDA_VISIBLE_DEVICES"],
            "threads": os.environ["OMP_NUM_THREADS"],
        }


@dataclass
class GpuProbe:
    """As with CUDA, a fault fails every later cell in its process. A `crowded` one lacks room at its first try."""

    faults: bool = False
    crowded: Path | None = None

    def run(self, advance):
        advance(0.25)
        if self.faults:
            os.environ["SPOILED_PROCESS"] = str(os.getpid())
        if os.environ.get("SPOILED_PROCESS") == str(os.getpid()):
            raise RuntimeError("CUDA error: device-side assert triggered")
        if self.crowded and not self.crowded.exists():
            self.crowded.touch()
            raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return {}
