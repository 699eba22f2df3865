"""A bench folder: `bench.json` lists the current cells, `cells/KEY/` holds each result, and `costs/` each model's."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile
from zlib import error as DamagedStream

from chinese_electra.common.errors import UserError
from chinese_electra.common.storage import RecordFormat, atomic_file
from chinese_electra.tasks.metrics import MetricStats

BENCH = RecordFormat("benchmark", "bench.json", 1, "chinese-electra bench")
_CELL = RecordFormat("benchmark cell", "cell.json", 1, "chinese-electra bench")
_COSTS = RecordFormat("model's costs", "costs.json", 1, "chinese-electra bench")
_TALLIES = "tallies.npz"


def save_result(folder: Path, key: str, result: dict[str, Any]) -> None:
    place = folder / "cells" / key
    place.mkdir(parents=True, exist_ok=True)
    with atomic_file(place / _TALLIES) as partial:
        result["tallies"].save(partial)
    _CELL.write(place, {name: value for name, value in result.items() if name != "tallies"})


def load_result(folder: Path, key: str) -> dict[str, Any] | None:
    place = folder / "cells" / key
    if not _CELL.exists(place):
        return None
    try:
        return _CELL.read(place) | {"tallies": MetricStats.load(place / _TALLIES)}
    except (OSError, EOFError, KeyError, ValueError, BadZipFile, DamagedStream) as error:
        raise UserError(
            f"{place / _TALLIES} is missing or damaged. Restore it, or delete {place} and run the same `bench` again."
        ) from error


def save_costs(folder: Path, fingerprint: str, costs: dict[str, Any]) -> None:
    place = folder / "costs" / fingerprint
    place.mkdir(parents=True, exist_ok=True)
    _COSTS.write(place, {"costs": costs})


def load_costs(folder: Path, fingerprint: str) -> dict[str, Any] | None:
    place = folder / "costs" / fingerprint
    return _COSTS.read(place)["costs"] if _COSTS.exists(place) else None


def read_results(folder: Path) -> list[dict[str, Any]]:
    """Each finished cell that the folder lists, with its model's name and costs, and its suite."""
    with _opened(folder) as (place, record):
        return [
            result
            | {name: entry[name] for name in ("model", "task", "conditions")}
            | {"suite": record["suite"], "costs": load_costs(place, result["model_fingerprint"])}
            for entry in record["cells"]
            if (result := load_result(place, entry["key"]))
        ]


def in_suite_order(results: Sequence[Any]) -> list[Any]:
    """One suite's results. A folder lists a task that was run again after the others."""
    places = {task: place for place, task in enumerate(results[0]["suite"]["tasks"])}
    return sorted(results, key=lambda result: places.get(result["task"], len(places)))


def read_failures(folder: Path) -> list[str]:
    with _opened(folder) as (_, record):
        return failure_messages(record.get("failures", []))


def failure_messages(failures: Iterable[Mapping[str, str]]) -> list[str]:
    return [f"{failure['cell']}: {failure['message']}" for failure in failures]


@contextmanager
def _opened(folder: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """The bench folder and its record, which is called damaged if the block misses a key in it."""
    if not BENCH.exists(folder) and BENCH.exists(folder / "bench"):  # a whole pipeline's folder
        folder /= "bench"
    record = BENCH.read(folder)
    try:
        yield folder, record
    except (KeyError, TypeError) as error:
        raise UserError(f"{folder / BENCH.file_name} is damaged ({error}). Run the same `bench` again.") from error
