"""Checkpoints: each is whole or absent, checked by checksum, and free of pickled code.

`checkpoints/step-N/` holds the last few, from which a run resumes. `kept/step-N/` holds those that are never pruned.
"""

import hashlib
import json
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from chinese_electra.common.errors import UserError
from chinese_electra.common.log import logger
from chinese_electra.common.storage import PARTIAL_SUFFIX, RecordFormat, file_sha256, flush_to_disk

CHECKPOINT_RECORD = RecordFormat("checkpoint", "state.json", 1, "chinese-electra pretrain")
_FOLDER = "checkpoints"
_KEPT_FOLDER = "kept"
_DAMAGED_SUFFIX = ".damaged"

Parts = Mapping[str, Mapping[str, Tensor]]


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    state: dict[str, Any]
    weights_sha256: str

    @property
    def step(self) -> int:
        return self.state["step"]

    def has(self, part: str) -> bool:
        return (self.folder / f"{part}.safetensors").exists()

    def load(self, part: str, targets: Mapping[str, Tensor]) -> None:
        """Copy a stored part into `targets`. Tensors are filled in place, so whatever shares them still does."""
        path = self.folder / f"{part}.safetensors"
        with safetensors.safe_open(path, "pt") as stored, torch.no_grad():
            if set(stored.keys()) != set(targets):
                raise UserError(f"{path} belongs to a run with other settings. Remove {self.folder}.")
            for name, target in targets.items():
                target.copy_(stored.get_tensor(name))


def save_checkpoint(run: Path, state: Mapping[str, Any], parts: Parts, keep: int) -> None:
    """Older checkpoints are pruned only once the new one is safely on disk."""
    _write(run / _FOLDER, state, parts)
    for old in saved_folders(run)[keep:]:
        _remove(old)


def keep_checkpoint(run: Path, state: Mapping[str, Any], parts: Parts) -> None:
    _write(run / _KEPT_FOLDER, state, parts)


def copy_checkpoint(checkpoint: Checkpoint, run: Path) -> None:
    with _new_folder(run / _FOLDER, checkpoint.step) as folder:
        for path in checkpoint.folder.iterdir():
            flush_to_disk(Path(shutil.copyfile(path, folder / path.name)))


def saved_folders(run: Path) -> list[Path]:
    """Those that the run can resume from, newest first."""
    return _step_folders(run / _FOLDER)


def checkpoint_folders(run: Path) -> dict[int, Path]:
    """Every checkpoint by its step. Of two at one step it is the kept one, which a live run will not prune."""
    return {_step_of(folder): folder for folder in (*saved_folders(run), *_step_folders(run / _KEPT_FOLDER))}


def saved_step(run: Path) -> int | None:
    """How far a run has got, going by names alone."""
    return max(map(_step_of, saved_folders(run)), default=None)


def newest_checkpoint(run: Path) -> Checkpoint | None:
    """The newest checkpoint that passes its checksums, or None if the run has saved none. Changes nothing."""
    folders = saved_folders(run)
    for folder in folders:
        try:
            return _verified(folder)
        except (FileNotFoundError, KeyError, AttributeError, UserError) as error:
            logger.warning(f"skipping the damaged checkpoint {folder.name}: {error}")
    if folders:
        raise UserError(f"Every checkpoint in {run / _FOLDER} is damaged. Restore one, or start a new run elsewhere.")
    return None


def checkpoint_at(run: Path, step: int, prefer_optimizer: bool = False) -> Checkpoint:
    folders = checkpoint_folders(run)
    if prefer_optimizer and step in folders and not (folders[step] / "optimizer.safetensors").exists():
        folders |= {_step_of(folder): folder for folder in saved_folders(run)}
    if step not in folders:
        raise UserError(
            f"{run} has no checkpoint of step {step}. Choose from: {', '.join(map(str, sorted(folders))) or 'none'}. "
            "A run keeps more with --set keep_every=STEPS."
        )
    try:
        return _verified(folders[step])
    except (FileNotFoundError, KeyError, AttributeError, UserError) as error:
        raise UserError(f"{folders[step]} is damaged ({error}). Restore it, or choose another step.") from error


def discard_after(run: Path, step: int) -> None:
    """Before resuming from `step`: remove unfinished saves, and set aside the damaged checkpoints that follow it.

    Later kept ones go too. The run is about to write them again, and after skipping batches it writes other weights.
    """
    for parent in (_FOLDER, _KEPT_FOLDER):
        for partial in (run / parent).glob(f"step-*{PARTIAL_SUFFIX}"):
            shutil.rmtree(partial)
    for folder in _step_folders(run / _KEPT_FOLDER):
        if _step_of(folder) > step:
            _remove(folder)
    for folder in saved_folders(run):
        if _step_of(folder) > step:
            aside = folder.with_name(folder.name + _DAMAGED_SUFFIX)
            shutil.rmtree(aside, ignore_errors=True)
            folder.rename(aside)


def _write(parent: Path, state: Mapping[str, Any], parts: Parts) -> None:
    with _new_folder(parent, state["step"]) as folder:
        checksums = {}
        for part, tensors in parts.items():
            # Written by Python rather than by safetensors, so that a full disk is an OSError with its errno.
            data = safetensors.torch.save({name: value.detach().cpu().contiguous() for name, value in tensors.items()})
            path = folder / f"{part}.safetensors"
            path.write_bytes(data)
            flush_to_disk(path)
            checksums[path.name] = hashlib.sha256(data).hexdigest()
        CHECKPOINT_RECORD.write(folder, {"state": state, "state_sha256": _digest(state), "sha256": checksums})


@contextmanager
def _new_folder(parent: Path, step: int) -> Iterator[Path]:
    """Yield a temporary folder, which gets the step's name only if the block finishes."""
    final = parent / f"step-{step:08d}"
    partial = final.with_name(final.name + PARTIAL_SUFFIX)
    shutil.rmtree(partial, ignore_errors=True)
    try:
        partial.mkdir(parents=True)
        yield partial
        flush_to_disk(partial)
        partial.rename(final)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    flush_to_disk(parent)


def _remove(folder: Path) -> None:
    """Renamed first, so that a kill in mid-removal leaves nothing that looks like a checkpoint."""
    shutil.rmtree(folder.rename(folder.with_name(folder.name + PARTIAL_SUFFIX)))


def _step_folders(parent: Path) -> list[Path]:
    folders = [path for path in parent.glob("step-*") if re.fullmatch(r"step-\d+", path.name)]
    return sorted(folders, key=_step_of, reverse=True)


def _step_of(folder: Path) -> int:
    return int(folder.name.removeprefix("step-"))


def _verified(folder: Path) -> Checkpoint:
    record = CHECKPOINT_RECORD.read(folder)
    if _digest(record["state"]) != record["state_sha256"]:
        raise UserError(f"{CHECKPOINT_RECORD.file_name} fails its checksum.")
    for name, expected in record["sha256"].items():
        if file_sha256(folder / name) != expected:
            raise UserError(f"{name} fails its checksum.")
    return Checkpoint(folder, record["state"], record["sha256"]["weights.safetensors"])


def _digest(state: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(state, sort_keys=True).encode()).hexdigest()
