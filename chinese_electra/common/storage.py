"""Atomic writes, checksums, versioned records, and the opening and locking of output folders."""

import copy
import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from chinese_electra.common.errors import UserError
from chinese_electra.common.log import logger

PARTIAL_SUFFIX = ".partial"
_LOCK_NAME = ".lock"


def flush_to_disk(path: Path) -> None:
    """`fsync` a file or a folder, so that it survives a power cut."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` only if the block finishes."""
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


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def short_digest(value: object, *, sort_keys: bool = True) -> str:
    """Stored results are named and matched by this hash, so the encoding must never change."""
    return hashlib.sha256(json.dumps(value, sort_keys=sort_keys).encode()).hexdigest()[:16]


def short_digest_of_list(items: Iterable[object]) -> str:
    """`short_digest` of the list, with keys unsorted, for one that is too large to write out whole."""
    digest = hashlib.sha256(b"[")
    for index, item in enumerate(items):
        digest.update(f"{', ' if index else ''}{json.dumps(item)}".encode())
    digest.update(b"]")
    return digest.hexdigest()[:16]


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


class OutputFolder:
    """The folder given to `--out`: new, empty, or holding one of `formats`. Anything else is refused.

    Opening it writes nothing, so a command does that first, and locks it once its other inputs have been checked.
    """

    def __init__(self, path: Path, *formats: RecordFormat) -> None:
        self.path, self._formats = path, formats
        self._record_when_opened = self._read_record()
        self.earlier = copy.deepcopy(self._record_when_opened)
        """The record of earlier work in the folder, or None if it is new or empty."""

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder and keep other processes out. Refuse if one has written to it since it was opened."""
        with locked_folder(self.path):
            if self._read_record() != self._record_when_opened:
                raise UserError(
                    f"Another process has just written to {self.path}. Nothing was changed. "
                    "Run the command again, or use another --out."
                )
            yield

    def _read_record(self) -> dict[str, Any] | None:
        if not self.path.exists():
            return None
        if not self.path.is_dir():
            raise UserError(f"{self.path} is a file. Give --out a new or empty folder.")
        for record in self._formats:
            if record.exists(self.path):
                return record.read(self.path)
        ignored = {_LOCK_NAME, "lost+found", ".DS_Store", *(each.file_name + PARTIAL_SUFFIX for each in self._formats)}
        if foreign := sorted(entry.name for entry in self.path.iterdir() if entry.name not in ignored):
            raise UserError(
                f"{self.path} holds something else ({foreign[0]}), and no {self._formats[0].kind}. "
                "Nothing was changed. Give --out a new or empty folder."
            )
        return None


@contextmanager
def locked_folder(folder: Path, *, wait: bool = False) -> Iterator[None]:
    """Create `folder` and lock it. If another process holds the lock, refuse or `wait`. A crash releases it."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK_NAME)
    try:
        lock.acquire(timeout=0)
    except Timeout as error:
        if not wait:
            raise UserError(f"Another process is working in {folder}. Wait for it, or use another --out.") from error
        logger.info(f"Waiting for another process, which is working in {folder}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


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
