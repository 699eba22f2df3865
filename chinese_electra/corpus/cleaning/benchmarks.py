"""Gather the evaluation text that a corpus is kept clear of: that of every task which can be seen from here."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from chinese_electra.common.arguments import user_path
from chinese_electra.common.errors import UserError
from chinese_electra.common.task_folders import data_folder, download_folder
from chinese_electra.corpus.cleaning.settings import BUILT_IN_ONLY, CleaningSettings
from chinese_electra.corpus.clearance import built_in_key, file_key
from chinese_electra.readers import texts_in
from chinese_electra.text import starter

_EVALUATION_WORD = re.compile(
    "(?:dev|devel|test|val|valid|validation|eval)(?:set)?|test[ab]|(?:测试|測試|验证|驗證|开发|開發)集"
)
_WORD = re.compile("[a-z]+|..集")
_NOT_DATA = {".md", ".py", ".pyc", ".sh", ".log", ".lock", ".yaml", ".yml", ".partial", ".pkl", ".pt", ".npy"}
_WHY_READ = (
    "It is read to keep a benchmark's text out of the corpus; "
    "the settings benchmarks and remove_benchmark_overlap control that."
)


@dataclass(frozen=True)
class EvaluationSet:
    """One file, or one split of a built-in task."""

    key: str
    name: str
    read: Callable[[], Iterable[str]]

    def texts(self) -> set[str]:
        try:
            return set(self.read())
        except UserError as error:
            raise UserError(f"{error} {_WHY_READ}") from error


def evaluation_sets(settings: CleaningSettings, more_files: Sequence[Path] = ()) -> list[EvaluationSet]:
    """The built-in tasks', those of `benchmarks` and `more_files`, and those in the data folder and download cache."""
    if not settings.remove_benchmark_overlap:
        return []
    folders = [] if settings.remove_benchmark_overlap == BUILT_IN_ONLY else [data_folder(), download_folder()]
    found = [
        *_built_in_sets(),
        *(each for folder in folders if folder for each in _sets_in(folder)),
        *named_sets(settings),
        *(_file_set(path, path.name) for path in more_files),
    ]
    distinct: dict[str, EvaluationSet] = {}
    for each in found:
        distinct.setdefault(each.key, each)
    return list(distinct.values())


def named_sets(settings: CleaningSettings) -> list[EvaluationSet]:
    """The files in `benchmarks`, and those in its folders that are called dev, test or alike."""
    sets = []
    for name in settings.benchmarks if settings.remove_benchmark_overlap else ():
        path = user_path(name)
        if not name or not path.exists():
            raise UserError(f"benchmarks: '{name}' is no file or folder. Check the path.")
        found = list(_sets_in(path)) if path.is_dir() else [_file_set(path, path.name)]
        if not found:
            raise UserError(
                f"benchmarks: no file in {path} has dev, test or validation in its name. Name the files themselves."
            )
        sets += found
    return sets


def _built_in_sets() -> Iterator[EvaluationSet]:
    for task in starter.TASKS if starter.is_installed() else ():
        for split in starter.EVALUATION_SPLITS:
            key = built_in_key(task, split)
            yield EvaluationSet(key, key.removeprefix("starter-"), partial(starter.evaluation_texts, task, split))


def _file_set(path: Path, name: str) -> EvaluationSet:
    try:
        key = file_key(path)
    except UserError as error:
        raise UserError(f"{error} {_WHY_READ}") from error
    return EvaluationSet(key, name.encode("utf-8", "replace").decode(), partial(texts_in, path))


def _sets_in(folder: Path) -> Iterator[EvaluationSet]:
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:  # a link back up the tree
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        inside = Path(parent).relative_to(folder)
        in_split_folder = any(_EVALUATION_WORD.fullmatch(part.lower()) for part in inside.parts)
        for name in sorted(names):
            is_split = in_split_folder or any(map(_EVALUATION_WORD.fullmatch, _WORD.findall(name.lower())))
            if is_split and not name.startswith(".") and Path(name).suffix not in _NOT_DATA:
                yield _file_set(Path(parent, name), (inside / name).as_posix())
