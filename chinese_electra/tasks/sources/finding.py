"""Find a split on disk: beside the YAML file, under $CHINESE_ELECTRA_DATA, or among earlier downloads."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

from chinese_electra.common.digests import file_sha256
from chinese_electra.common.task_folders import data_folder, download_folder
from chinese_electra.readers.columns import Columns
from chinese_electra.tasks.sources.spec import Download, HubCopy, TaskFile

_KEY_LENGTH = 16


@dataclass(frozen=True)
class Found:
    paths: list[Path]
    columns: Columns


def find_split(task: TaskFile, split: str, *, verify: bool = False) -> Found | None:
    """No file is read unless `verify` is set, which passes over a download that has changed since."""
    spec = task.spec
    if spec.built_in:
        return Found([], spec.columns)
    paths = [find_file(task, relative, verify=verify) for relative in spec.paths(split)]
    if paths and all(paths):
        return Found([path for path in paths if path], spec.columns)
    if spec.hub and split in spec.hub.splits and (path := hub_copy_path(spec.hub, split)).is_file():
        return Found([path], spec.hub.columns or spec.columns)
    return None


def find_file(task: TaskFile, relative: str, *, verify: bool = False) -> Path | None:
    roots = [root for root in (task.path.parent, data_folder()) if root]
    candidates = (root / (relative + suffix) for root in roots for suffix in ("", ".gz"))
    if own := next((candidate for candidate in candidates if candidate.is_file()), None):
        return own
    if (download := task.spec.downloads.get(relative)) is None:
        return None
    path = download_path(relative, download)
    return path if path.is_file() and (not verify or file_sha256(path) == download.sha256) else None


def download_path(relative: str, download: Download) -> Path:
    """Under its checksum, so that two tasks' `train.csv` never meet, and a new pin never finds the old file."""
    return download_folder() / download.sha256[:_KEY_LENGTH] / Path(relative).name


def hub_copy_path(hub: HubCopy, split: str) -> Path:
    request = json.dumps([hub.repository, hub.revision, hub.config, hub.splits[split], hub.classes])
    return download_folder() / hashlib.sha256(request.encode()).hexdigest()[:_KEY_LENGTH] / f"{split}.jsonl"
