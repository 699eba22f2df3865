"""Fine-tune the exports on the quick suite and on the whole tasks, with several workers on the card."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.speed.gpu.packing import archive, unpack
from benchmarks.speed.gpu.scale import Scale, choose_scale
from benchmarks.speed.gpu.supervisor import Options, failure_of, kill, wait_for_calls
from benchmarks.speed.report import store
from chinese_electra.bench.bench import bench
from chinese_electra.bench.eval_jobs import load_suite, task_location
from chinese_electra.bench.store import BENCH, read_results
from chinese_electra.bench.workers import default_workers, stored_weight_bytes, visible_gpus
from chinese_electra.common.errors import UserError
from chinese_electra.common.pool import Worker
from chinese_electra.common.resolver import locate_model
from chinese_electra.common.storage import atomic_file, short_digest, write_json
from chinese_electra.release.card import EXPORT_RECORD
from chinese_electra.tasks.catalog import is_marked
from chinese_electra.tasks.task_file import TaskFile

RESULTS_FILE = "scores.csv"
BENCH_FILE = "bench.tar.gz"
CONTINUED = "continued"
_SECONDS_BETWEEN_WRITES = 5
_REHEARSAL_ROWS = 16


class Scoring:
    """`bench`, in a process that can be ended at a deadline, leaving the cells that it has finished."""

    def __init__(self, suite: str, scale: Scale, work: Path) -> None:
        self._suite = _shortened(suite, work) if scale.is_rehearsal else suite
        self.name = Path(self._suite).stem
        self._folder: Path | None = None
        self.worker = Worker(1)
        self.worker.submit(_import_libraries)

    def start(self, models: Mapping[str, Path], folder: Path, **options: Any) -> None:
        self._folder = folder / self.name
        self.worker.submit(_bench, self._suite, models, self._folder, options)

    def rows(self) -> list[dict[str, Any]]:
        if self._folder is None or not BENCH.exists(self._folder):
            return []
        return [
            {"suite": self.name, **{name: result[name] for name in ("model", "task", "split", "seed")}}
            | {"metric": result["headline"], "value": round(result["metrics"][result["headline"]], 2)}
            | {name: result[name] for name in ("collapsed", "subset", "seconds", "hardware")}
            | {"not_cleared": is_marked(result)}
            for result in read_results(self._folder)
        ]

    def passed(self) -> bool:
        """Cells that there was no time for are missed, but are no failure."""
        done, listed = len(self.rows()), 0
        if self._folder and BENCH.exists(self._folder):
            listed = len(BENCH.read(self._folder)["cells"])
        failure = failure_of(self.worker)
        print(f"{self.name}: {done} of {listed} cells are done" + (f" ({failure})." if failure else "."))
        return done > 0 and (not self.worker.future.done() or not (failure or self.worker.future.result()))


def follow(scorings: Sequence[Scoring], deadline: float, write: Callable[[], None]) -> bool:
    """Call `write` every few seconds until all are done or the time is up. Return whether they passed."""
    workers = [scoring.worker for scoring in scorings]
    while time.monotonic() < deadline and not all(worker.future.done() for worker in workers):
        wait_for_calls(workers, min(deadline, time.monotonic() + _SECONDS_BETWEEN_WRITES))
        write()
    verdicts = [scoring.passed() for scoring in scorings]
    kill(workers)
    write()
    return all(verdicts)


def _import_libraries() -> None:
    from transformers import AutoModel, AutoTokenizer  # noqa: F401


def _bench(suite: str, models: Mapping[str, Path], folder: Path, options: Mapping[str, Any]) -> list[str]:
    return bench(suite, models, out=folder, costs=False, **options).failures


def _shortened(suite: str, work: Path) -> str:
    """The same tasks, files and settings, with a few rows of each and one seed."""
    path, loaded = load_suite(suite)
    tasks = []
    for entry in loaded.tasks:
        location = task_location(path, entry)
        rows = dict.fromkeys(("train", entry.report or TaskFile.open(location).spec.report), _REHEARSAL_ROWS)
        tasks.append(asdict(entry) | {"task": str(location), "rows": rows})
    write_json(shortened := work / f"{path.stem}-rehearsal.yaml", {"seeds": 1, "tasks": tasks})
    return str(shortened)


def trainings(work: Path) -> list[Path]:
    """The folder of each time that `train` has run, the latest last."""
    return sorted(work.glob("train-*"))


def exports_in(training: Path) -> dict[str, Path]:
    """The pairs first, since the last model's cells are those that the time may run out on."""
    folders = sorted(training.glob("exports/*"), key=lambda folder: (not (folder / "generator").is_dir(), folder.name))
    return {
        folder.name: folder
        for folder in folders
        if EXPORT_RECORD.exists(folder)
        and all((folder / part).is_dir() for part in EXPORT_RECORD.read(folder)["folders"])
    }


def run(options: Options, deadline: float) -> bool:
    scale, unpacked = choose_scale(options), unpack(options.pack, options.work)
    trained = next(filter(None, map(exports_in, reversed(trainings(options.work)))), {})
    given = options.model or unpacked.model
    models = (
        {"given": given} | {name: path for name, path in trained.items() if name == CONTINUED} if given else trained
    )
    if not models:
        raise UserError(f"{options.work} holds no export. Run `train` first, give --model, or pack a model.")
    print("Scoring " + ", ".join(f"{name} ({path})" for name, path in models.items()))
    located = {name: locate_model(path) for name, path in models.items()}
    folder = options.work / f"bench-{short_digest({name: found[1] for name, found in located.items()})}"

    # The whole tasks have few, long cells, so each starts at once. The quick suite goes seed by seed beside them.
    quick, whole = (Scoring(suite, scale, options.work) for suite in unpacked.suites)
    workers = default_workers([stored_weight_bytes(source) for source, _ in located.values()], visible_gpus())
    for_whole = min(len(models) * len(load_suite(unpacked.suites[1])[1].tasks), math.ceil(2 * workers / 3))
    whole.start(models, folder, workers=for_whole)
    quick.start(models, folder, workers=max(1, workers - for_whole, min(3, workers // 2)))

    def write() -> None:
        if rows := whole.rows() + quick.rows():
            store(rows, options.out / RESULTS_FILE)

    passed = follow([whole, quick], deadline, write)
    if rows := whole.rows() + quick.rows():
        with atomic_file(options.out / BENCH_FILE) as partial:
            partial.write_bytes(archive(folder, "bench"))
        table = pd.DataFrame(rows).pivot_table("value", ["suite", "task"], "model", ["mean", "count"], sort=False)
        print(table.round(1).to_string())
    return passed
