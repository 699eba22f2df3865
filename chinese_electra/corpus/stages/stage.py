"""What all stages share: resumable jobs, their counts, and their intermediate files."""

import json
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from chinese_electra.common.errors import UserError
from chinese_electra.common.log import progress
from chinese_electra.common.storage import atomic_file, write_text
from chinese_electra.readers.records import SAMPLES_PER_REASON, Document, DropLog

Result = dict[str, Any]
"""What a job returns. The job is done once this is on disk."""
# Python converts Chinese to and from UTF-16 several times faster than UTF-8, and it is a third smaller.
_ENCODING = "utf-16-le"


@dataclass(frozen=True)
class Stage:
    """Subclasses are pickled for workers, so they build heavy things on first use."""

    work: Path

    def do(self, job: Any) -> Result:
        """Write the job's files, each whole or not at all. After a kill it is called again."""
        raise NotImplementedError

    def consumes(self, job: Any) -> Path | None:
        """A file that no one needs once this job is done."""
        return None

    @property
    def results(self) -> Path:
        return self.work / "done" / type(self).__name__

    def is_done(self, key: str) -> bool:
        return (self.results / f"{key}.json").exists()

    def complete(self, key: str, job: Any) -> None:
        if not self.is_done(key):  # a cluster may start a task twice
            write_text(self.results / f"{key}.json", json.dumps(self.do(job)))
        if spent := self.consumes(job):
            spent.unlink(missing_ok=True)


class Executor(Protocol):
    def run(self, stage: Stage, jobs: list[tuple[str, Any]]) -> None:
        """Complete every job, or raise."""


class InProcess:
    def run(self, stage: Stage, jobs: list[tuple[str, Any]]) -> None:
        for key, job in jobs:
            stage.complete(key, job)


def run_stage(executor: Executor, label: str, stage: Stage, jobs: Mapping[str, Any]) -> Iterator[Result]:
    """Return the results in the order of `jobs`, whoever made them and when; each is loaded as it is asked for."""
    stage.results.mkdir(parents=True, exist_ok=True)

    def finished() -> set[str]:
        return {name.removesuffix(".json") for name in os.listdir(stage.results)} & jobs.keys()  # noqa: PTH208

    done = finished()
    if pending := [(key, job) for key, job in jobs.items() if key not in done]:
        with _showing_progress(label, len(jobs), lambda: len(finished())):
            executor.run(stage, pending)
    return (json.loads((stage.results / f"{key}.json").read_bytes()) for key in jobs)


@contextmanager
def _showing_progress(label: str, total: int, count_done: Callable[[], int]) -> Iterator[None]:
    """Progress is read from the disk, which is all that a cluster's workers share with this process."""
    stop = threading.Event()

    def watch() -> None:
        if stop.wait(1):
            return
        with progress(label, total, shown := count_done()) as advance:
            while not stop.wait(1):
                done = count_done()
                advance(done - shown)
                shown = done

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        stop.set()
        watcher.join()


def log_to_json(log: DropLog) -> Result:
    return {
        reason: {
            "count": count,
            "characters": log.characters[reason],
            "samples": [asdict(sample) for sample in log.samples[reason]],
        }
        for reason, count in log.documents.most_common()
    }


def _add_to_log(log: DropLog, stored: Result) -> None:
    for reason, entry in stored.items():
        log.documents[reason] += entry["count"]
        log.characters[reason] += entry["characters"]
        samples = log.samples.setdefault(reason, [])
        samples += [Document(**sample) for sample in entry["samples"][: SAMPLES_PER_REASON - len(samples)]]


@dataclass
class CorpusStats:
    """Each job stores its counts as JSON, and they are summed here."""

    drops: DropLog = field(default_factory=DropLog)
    trims: DropLog = field(default_factory=DropLog)
    """Lines cut out of documents."""
    dropped_by_source: Counter[str] = field(default_factory=Counter)
    counts: Counter[str] = field(default_factory=Counter)
    lengths: Counter[str] = field(default_factory=Counter)
    """Documents by their tokens, rounded up to a power of two."""
    unknown: Counter[str] = field(default_factory=Counter)
    short_sources: dict[str, dict[str, int]] = field(default_factory=dict)
    """Those that ended before their share of the budget was read."""

    def add(self, source: str, result: Result) -> None:
        _add_to_log(self.drops, result.get("drops", {}))
        _add_to_log(self.trims, result.get("trims", {}))
        self.dropped_by_source[source] += sum(entry["count"] for entry in result.get("drops", {}).values())
        for name in ("counts", "lengths", "unknown"):
            getattr(self, name).update(result.get(name, {}))

    def report(self) -> Result:
        commonest = sorted(self.unknown.items(), key=lambda item: (-item[1], item[0]))
        return {
            **{name: self.counts[name] for name in ("characters", "words", "segmenter_fallbacks")},
            "unknown_tokens": self.unknown.total(),
            "unknown_characters": dict(commonest[:100]),
            "lengths": {bound: self.lengths[bound] for bound in sorted(self.lengths, key=int)},
            "drops": log_to_json(self.drops),
            "trims": log_to_json(self.trims),
            "dropped_by_source": dict(self.dropped_by_source),
            "short_sources": self.short_sources,
        }


def write_documents(path: Path, documents: Sequence[Document]) -> None:
    files: dict[str, int] = {}
    rows = [(len(each.text), files.setdefault(each.file, len(files)), each.line) for each in documents]
    text = b"".join([document.text.encode(_ENCODING) for document in documents])
    _write_blocks(path, [json.dumps(list(files)).encode(), np.array(rows, "<i8").tobytes(), text])


def read_documents(path: Path) -> list[Document]:
    names, table, encoded = _read_blocks(path)
    files, text = json.loads(bytes(names)), str(encoded, _ENCODING)
    lengths, file_numbers, lines = np.frombuffer(table, "<i8").reshape(-1, 3).T.tolist()
    spans = pairwise(accumulate(lengths, initial=0))
    return [
        Document(text[start:end], files[file], line)
        for (start, end), file, line in zip(spans, file_numbers, lines, strict=True)
    ]


def write_tokens(path: Path, ids: NDArray[Any], starts: NDArray[np.bool_]) -> None:
    _write_blocks(path, [ids.view(np.uint8).data, np.packbits(starts).data])


def read_tokens(path: Path, dtype: np.dtype[Any]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    stored_ids, bits = _read_blocks(path)
    ids = np.frombuffer(stored_ids, dtype)
    return ids, np.unpackbits(np.frombuffer(bits, np.uint8), count=len(ids)).view(np.bool_)


def _write_blocks(path: Path, blocks: Sequence[bytes | memoryview]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_file(path) as partial, partial.open("wb") as file:
        file.write(json.dumps([len(block) for block in blocks]).encode() + b"\n")
        file.writelines(blocks)


def _read_blocks(path: Path) -> list[memoryview]:
    try:
        with path.open("rb") as file:
            sizes = json.loads(file.readline(200))
            data = memoryview(file.read(sum(sizes)))
        if len(data) == sum(sizes):
            return [data[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]
    except (FileNotFoundError, ValueError):
        pass
    raise UserError(f"{path}, a file of unfinished work, is missing or damaged. Add --overwrite to start again.")
