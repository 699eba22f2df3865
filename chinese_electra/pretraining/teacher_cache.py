"""Keep the teacher's hidden states on disk, so that it reads each sequence once however often the student does.

Each sequence has one fp16 file, named by a hash of its tokens. So processes need no coordination, a killed run loses
nothing, and runs that share a folder share whatever sequences they have in common.
"""

import hashlib
import os
import shutil
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from chinese_electra.common.errors import UserError
from chinese_electra.common.log import NOTICE, format_bytes, logger
from chinese_electra.common.paths import user_path
from chinese_electra.common.storage import short_digest
from chinese_electra.objectives.base import TeacherStates
from chinese_electra.pretraining.phases import phases
from chinese_electra.pretraining.settings import Settings
from chinese_electra.pretraining.teacher import Teacher

_RUN_CACHE_FOLDER = "teacher_states"


def cache_bytes(settings: Settings) -> int:
    """What the states of all the run's training sequences take, or 0 if they are not kept."""
    config = settings.distillation
    if not settings.objective_class.needs_teacher or (config.passes == 1 and settings.teacher_cache is None):
        return 0
    own_phases = [phase for phase in phases(settings) if phase.steps.start >= settings.first_step]
    tokens = sum(phase.distinct_batches * phase.batch_size * phase.seq_len for phase in own_phases)
    return 2 * tokens * len(config.target_layers) * config.hidden


def within_cache_budget(settings: Settings, given: Collection[str]) -> Settings:
    """Repeating text only pays while its states are kept. Past the budget, a run reads new text at every step."""
    if settings.distillation.passes == 1 or cache_bytes(settings) <= settings.teacher_cache_gb * 1e9:
        return settings
    problem = (
        f"The teacher's hidden states would take {format_bytes(cache_bytes(settings))}, and teacher_cache_gb is "
        f"{settings.teacher_cache_gb:g}."
    )
    if "distillation.passes" in given:
        raise UserError(f"{problem} Raise it, or set distillation.passes=1, which keeps none.")
    logger.log(NOTICE, f"{problem} So distillation.passes is 1: the teacher reads new text at every step.")
    return replace(settings, distillation=replace(settings.distillation, passes=1))


def check_cache_folder(settings: Settings) -> None:
    if settings.teacher_cache:
        folder = user_path(settings.teacher_cache)
        if file := next((path for path in (folder, *folder.parents) if path.is_file()), None):
            raise UserError(f"teacher_cache should be a folder, but {file} is a file. Choose another.")


def with_cache(teacher: Teacher, settings: Settings, run: Path, device: torch.device, processes: int) -> TeacherStates:
    if not cache_bytes(settings):
        return teacher.on(device)
    root = user_path(settings.teacher_cache) if settings.teacher_cache else run / _RUN_CACHE_FOLDER
    used = sum(path.stat().st_size for path in root.glob("*/*/*.fp16"))
    folder = root / short_digest([teacher.fingerprint, teacher.config.target_layers])
    return _TeacherCache(teacher, device, folder, int(settings.teacher_cache_gb * 1e9 - used) // processes)


def remove_run_cache(settings: Settings, run: Path) -> None:
    """A folder that `teacher_cache` names is the user's, and stays."""
    own = (run / _RUN_CACHE_FOLDER).resolve()
    if not (settings.teacher_cache and user_path(settings.teacher_cache).resolve().is_relative_to(own)):
        shutil.rmtree(run / _RUN_CACHE_FOLDER, ignore_errors=True)


class _TeacherCache:
    def __init__(self, teacher: Teacher, device: torch.device, folder: Path, free_bytes: int) -> None:
        self._compute, self._teacher_ids = teacher.on(device), teacher.ids
        self._token_shape = len(teacher.config.target_layers), teacher.config.hidden
        self._folder, self._free_bytes = folder, free_bytes
        self._has_warned = False

    def __call__(self, ids: Tensor, segments: Tensor) -> Tensor:
        sequences = torch.stack([self._teacher_ids[ids.cpu()], segments.cpu()], 1).numpy()
        names = [hashlib.sha256(sequence.tobytes()).hexdigest()[:32] for sequence in sequences]
        paths = [self._folder / name[:2] / f"{name}.fp16" for name in names]
        states = torch.empty(*ids.shape, *self._token_shape, dtype=torch.float16)
        missing = [index for index, path in enumerate(paths) if not _read(path, states[index])]
        if missing:
            states[missing] = self._compute(ids[missing], segments[missing]).half().cpu()
        for index in missing:
            self._write(paths[index], states[index])
        return states.to(ids.device)

    def _write(self, path: Path, states: Tensor) -> None:
        if states.nbytes > self._free_bytes:
            if not self._has_warned:
                self._has_warned = True
                logger.warning(
                    f"{self._folder.parent} has reached teacher_cache_gb. The teacher reads further sequences again at "
                    "each pass, which the run's FLOPs do not count. Raise it, or delete other runs' states there."
                )
            return
        self._free_bytes -= states.nbytes
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.urandom(4).hex()}")  # another process may be writing the same sequence
        states.numpy().tofile(partial)
        partial.replace(path)


def _read(path: Path, states: Tensor) -> bool:
    """Files are not flushed, so a power cut can leave a short one. It counts as missing."""
    if not path.exists() or path.stat().st_size != states.nbytes:
        return False
    states.view(-1).numpy()[:] = np.fromfile(path, np.float16)
    return True
