"""Files that are whole or absent, versioned records, and output folders that are never someone else's."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from chinese_electra.common.errors import UserError

PARTIAL_SUFFIX = ".partial"
_LOCK_NAME = ".lock"


def flush_to_disk(path: Path) -> None:
    """Make a file's contents, or a folder's list of names, survive a power cut."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block finishes."""
    partial = path.with_name(path.name + PARTIAL_SUFFIX)
    try:
        yield partial
        flush_to_disk(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, ensure_ascii=False, indent=2) + "\n")


@dataclass(frozen=True)
class RecordFormat:
    """The JSON file that says what a folder holds, with a format version."""

    kind: str
    file_name: str
    version: int
    made_by: str
    """The command to suggest when the record is missing."""

    def write(self, folder: Path, fields: Mapping[str, Any]) -> None:
        write_json(folder / self.file_name, {"format": self._label, "version": self.version, **fields})

    def exists(self, folder: Path) -> bool:
        return (folder / self.file_name).is_file()

    def read(self, folder: Path) -> dict[str, Any]:
        path = folder / self.file_name
        if not folder.exists():
            raise UserError(f"{folder}: no such folder. Check the path, or make it with `{self.made_by}`.")
        if not path.is_file():
            raise UserError(f"{folder} holds no {self.kind} ({self.file_name} is missing). Run `{self.made_by}`.")
        try:
            record = json.loads(path.read_text(encoding="utf-8-sig"))
        except (ValueError, RecursionError) as error:
            raise UserError(f"{path} is damaged ({error}). Restore it, or use another folder.") from error
        if not isinstance(record, dict) or record.get("format") != self._label:
            raise UserError(f"{path} was not written by `{self.made_by}`. Use another folder.")
        if not isinstance(record.get("version"), int) or record["version"] > self.version:
            raise UserError(
                f"{path} has format version {record.get('version')}; this release reads up to {self.version}. "
                "Upgrade chinese-electra."
            )
        return record

    @property
    def _label(self) -> str:
        return f"chinese-electra {self.kind}"


def check_output_folder(folder: Path, record: RecordFormat) -> dict[str, Any] | None:
    """Return the record of earlier work in `folder`, or None if it is new or empty. Refuse anything else."""
    if not folder.exists():
        return None
    if not folder.is_dir():
        raise UserError(f"{folder} is a file. Give --out a new or empty folder.")
    if record.exists(folder):
        return record.read(folder)
    leftovers = {_LOCK_NAME, record.file_name + PARTIAL_SUFFIX, "lost+found", ".DS_Store"}
    foreign = sorted(entry.name for entry in folder.iterdir() if entry.name not in leftovers)
    if foreign:
        raise UserError(
            f"{folder} holds something else ({foreign[0]}), and no {record.kind}. Nothing was changed. "
            "Give --out a new or empty folder."
        )
    return None


@contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """Create `folder` and keep other processes out. The system frees the lock when its holder dies."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK_NAME)
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        raise UserError(f"Another process is working in {folder}. Wait for it, or use another --out.") from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def claimed_folder(folder: Path, record: RecordFormat, earlier: Mapping[str, Any] | None) -> Iterator[None]:
    """Lock a folder in which `check_output_folder` found `earlier`. Another run may have come and gone since then."""
    with locked_folder(folder):
        if check_output_folder(folder, record) != earlier:
            raise UserError(f"Another process has just written to {folder}. Nothing was changed. Use another --out.")
        yield


def describe_changes(stored: Mapping[str, Any], wanted: Mapping[str, Any], prefix: str = "") -> list[str]:
    """Name each setting that differs, as in `optimizer.learning_rate: 0.001 → 0.002`."""
    wanted = json.loads(json.dumps(wanted))  # so that a tuple equals the list it was stored as
    changes = []
    for key in {**stored, **wanted}:
        before, after = stored.get(key), wanted.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            changes += describe_changes(before, after, f"{prefix}{key}.")
        elif before != after:
            changes.append(f"{prefix}{key}: {before} → {after}")
    return changes
