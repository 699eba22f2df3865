"""The results store, which `bench` and `study` share. Each result is a folder named by its key.

bench.json           a benchmark's suite, its current cells and their failures
cells/KEY/           one model fine-tuned on one task with one seed: cell.json and tallies.npz
costs/FINGERPRINT/   a model's size, speed and memory
runs/KEY/            a study's pretraining run: its settings, cost and held-out metrics
probes/KEY/          a study's probe
predictions/KEY/     a cell's predictions for withheld test sets, from `bench --submit`
packed/*.zip         cells, runs and probes that `Store.pack` has archived, under the same paths
"""

import io
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.common.storage import RecordFormat, atomic_file, short_digest
from chinese_electra.tasks.metrics import MetricStats

BENCH = RecordFormat("benchmark", "bench.json", 1, "chinese-electra bench")
_RECORDS = {
    "cells": RecordFormat("benchmark cell", "cell.json", 1, "chinese-electra bench"),
    "costs": RecordFormat("model's costs", "costs.json", 1, "chinese-electra bench"),
    "runs": RecordFormat("study's run", "run.json", 1, "chinese-electra study"),
    "probes": RecordFormat("probe", "probe.json", 1, "chinese-electra study"),
}
_PACKED_KINDS = ("cells", "runs", "probes")  # not costs, which a user deletes to have them measured again
_STATS_FILE = "tallies.npz"

Result = Mapping[str, Any]


@dataclass(frozen=True)
class Store:
    folder: Path

    def save(self, kind: str, key: str, record: Result) -> None:
        """The record is written last, so a result that has one is whole."""
        place = self.folder / kind / key
        place.mkdir(parents=True, exist_ok=True)
        if kind == "cells":
            with atomic_file(place / _STATS_FILE) as partial:
                record["tallies"].save(partial)
        _RECORDS[kind].write(place, {name: value for name, value in record.items() if name != "tallies"})

    def load(self, kind: str, key: str) -> dict[str, Any] | None:
        """A cell's `MetricStats` are under "tallies". A result in its own folder comes before a packed one."""
        roots = (self.folder, *map(_open_archive, sorted(self.folder.glob("packed/*.zip"))))
        place = next(filter(_RECORDS[kind].exists, (root / kind / key for root in roots)), None)
        if place is None:
            return None
        path = place / _RECORDS[kind].file_name
        try:
            record = _RECORDS[kind].read(place)
            if kind == "cells":
                path = place / _STATS_FILE
                record["tallies"] = MetricStats.load(io.BytesIO(path.read_bytes()))
        except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile, zlib.error) as error:
            raise UserError(
                f"{path} is missing or damaged. Restore it, or delete {place} and run the same command again."
            ) from error
        return record

    def pack(self) -> int:
        """Move the finished results that have folders of their own into one new archive, and return how many.

        Archives are named by their contents and never rewritten, so two checkouts can add them without a conflict.
        """
        places = [
            record.parent
            for kind in _PACKED_KINDS
            for record in sorted(self.folder.glob(f"{kind}/*/{_RECORDS[kind].file_name}"))
        ]
        if not places:
            return 0
        files = {path.relative_to(self.folder).as_posix(): path for place in places for path in sorted(place.iterdir())}
        name = short_digest({name: zlib.crc32(path.read_bytes()) for name, path in files.items()})
        (self.folder / "packed").mkdir(exist_ok=True)
        with atomic_file(self.folder / "packed" / f"{name}.zip") as partial, zipfile.ZipFile(partial, "w") as archive:
            for member, path in files.items():
                archive.writestr(zipfile.ZipInfo(member), path.read_bytes(), zipfile.ZIP_DEFLATED, 9)
        for place in places:
            shutil.rmtree(place)
        return len(places)


@cache
def _open_archive(path: Path) -> Any:
    try:
        return zipfile.Path(path)
    except zipfile.BadZipFile as error:
        raise UserError(f"{path} is damaged. Restore it, or delete it and run the same command again.") from error


def read_results(folder: Path) -> list[dict[str, Any]]:
    """Each finished cell that a `bench` folder lists, with its model's name and costs, and its suite."""
    with _opened(folder) as (store, record):
        costs = cache(lambda fingerprint: (store.load("costs", fingerprint) or {}).get("costs"))
        return [
            result
            | {name: entry[name] for name in ("model", "task", "conditions")}
            | {"suite": record["suite"], "costs": costs(result["model_fingerprint"])}
            for entry in record["cells"]
            if (result := store.load("cells", entry["key"]))
        ]


def read_failures(folder: Path) -> list[str]:
    with _opened(folder) as (_, record):
        return failure_messages(record.get("failures", []))


def failure_messages(failures: Iterable[Mapping[str, str]]) -> list[str]:
    return [f"{failure['cell']}: {failure['message']}" for failure in failures]


@contextmanager
def _opened(folder: Path) -> Iterator[tuple[Store, dict[str, Any]]]:
    """A key that the block misses in the record is reported as damage."""
    if not BENCH.exists(folder) and BENCH.exists(folder / "bench"):  # a whole pipeline's folder
        folder /= "bench"
    record = BENCH.read(folder)
    try:
        yield Store(folder), record
    except (KeyError, TypeError) as error:
        raise UserError(f"{folder / BENCH.file_name} is damaged ({error}). Run the same `bench` again.") from error


def in_suite_order(results: Sequence[Any]) -> list[Any]:
    """Sort one suite's results by task. A folder lists a task that was run again after the others."""
    positions = {task: position for position, task in enumerate(results[0]["suite"]["tasks"])}
    return sorted(results, key=lambda result: positions.get(result["task"], len(positions)))


def headline_score(result: Result) -> float:
    return result["metrics"][result["headline"]]


def teacher_of(record: Mapping[str, Any]) -> str:
    """What a model was distilled from, by one of its results or its config. Empty if nothing is known."""
    pretraining = record.get("pretraining") or {}
    # The first exports recorded only the objective.
    unrecorded = "an unrecorded teacher" if pretraining.get("objective") == "distil" else ""
    return pretraining.get("teacher") or record.get("published_teacher") or unrecorded
