"""Decontamination: gather the evaluation text of the tasks, index it, and find it in a corpus."""

import json
import os
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from chinese_electra.common.errors import UserError
from chinese_electra.common.paths import data_folder, download_folder, user_path
from chinese_electra.common.storage import atomic_file
from chinese_electra.corpus import starter
from chinese_electra.corpus.cleaning.batch import (
    Letters,
    TextBatch,
    converter,
    in_batches,
    letter_table,
    ngram_hashes,
    span_hashes,
    splitmix64,
)
from chinese_electra.corpus.cleaning.settings import BUILT_IN_ONLY, CleaningSettings
from chinese_electra.corpus.clearance import Clearance, built_in_key, file_key
from chinese_electra.readers import texts_in
from chinese_electra.text.letters import code_points

# --- Gather the evaluation text of every task on this machine.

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


# --- Find text that a benchmark will later test on, whatever its punctuation, width or script.

INDEX_VERSION = 2
# An evaluation text is indexed as n-grams of letters ("windows"), with the greatest of these widths that fits it. So a
# headline must match nearly whole, and a passage in a run longer than the names of most offices and treaties.
WIDTHS = (12, 16, 20, 24)
# From this length, a text is also looked for as a whole line or sentence. Shorter ones, like 谢谢你, occur anywhere.
SHORTEST_TEXT = 6
# A window is known by the hashes of its first and last _ANCHOR letters, which between them cover it.
_ANCHOR = WIDTHS[0]
_KEY_MARK = 1 << len(WIDTHS)
_HAN = range(0x4E00, 0xA000)
_SENTENCE_ENDS = code_points("\n。！？!?")
_NO_KEYS = np.empty(0, np.uint64)


def build_overlap_index(sets: Sequence[EvaluationSet], index: Path) -> None:
    """Write all that is needed to keep these out, and their record, into the file `index`."""
    simplified = _simplified_forms()
    table = _script_blind_table(simplified)
    windows = [[np.empty((0, 3), np.uint64)] for _ in WIDTHS]
    whole_texts = [_NO_KEYS]
    for each in sets:
        texts = [text for text in each.texts() if len(text) >= SHORTEST_TEXT and not text.isascii()]
        for some in in_batches(texts, len):
            batch = TextBatch(some)
            letters = Letters(batch, table)
            for found, ends in zip(windows, _window_ends(batch, letters), strict=True):
                found.append(ends)
            hashes = span_hashes(letters.hashes, letters.bounds[:-1], letters.bounds[1:])
            whole_texts.append(hashes[letters.counts >= SHORTEST_TEXT])

    # A Bloom filter avoids nearly all of the binary searches. For each width, one bit marks anchors and one marks keys.
    total = sum(len(ends) for found in windows for ends in found)
    # A sparse one is faster, for as long as it fits in the processor's cache.
    bits = max((2 * total).bit_length(), min((8 * total).bit_length(), 21), 16)
    bloom = np.zeros(1 << bits, np.uint8)
    keys = []
    for bit, found in enumerate(windows):
        for ends in found:
            bloom[_bloom_slots(ends.ravel(), bloom)] |= 1 << bit
            keys.append(_keys(ends[:, 0], ends[:, -1], WIDTHS[bit]))
            bloom[_bloom_slots(keys[-1], bloom)] |= _KEY_MARK << bit
    index.parent.mkdir(parents=True, exist_ok=True)
    with atomic_file(index) as partial, partial.open("wb") as file:
        np.savez(
            file,
            version=INDEX_VERSION,
            simplified=simplified,
            sieve=bloom,
            keys=np.sort(np.concatenate(keys)),
            whole_texts=np.sort(np.concatenate(whole_texts)),
            cleared_of=json.dumps({each.key: each.name for each in sets}),
        )


def read_clearance(index: Path) -> Clearance | None:
    """None for an index of format version 1, which has no record."""
    with _opened(index) as stored:
        return json.loads(stored["cleared_of"].item()) if "cleared_of" in stored else None


@contextmanager
def _opened(index: Path) -> Iterator[Mapping[str, np.ndarray]]:
    try:
        with np.load(index) as stored:
            if stored["version"] > INDEX_VERSION:
                raise ValueError(f"format version {stored['version']}")
            yield stored
    except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise UserError(
            f"{index} is no usable index of benchmarks ({error}). Delete the unfinished corpus and prepare it again."
        ) from error


class OverlapIndex:
    def __init__(self, path: Path) -> None:
        with _opened(path) as stored:
            self._table = _script_blind_table(stored["simplified"])
            self._bloom, self._keys = stored["sieve"], stored["keys"]
            self._whole_texts = stored.get("whole_texts", _NO_KEYS)
        self._whole_bloom = np.zeros(1 << max((16 * len(self._whole_texts)).bit_length(), 8), bool)
        self._whole_bloom[_bloom_slots(self._whole_texts, self._whole_bloom)] = True

    def find(self, batch: TextBatch) -> dict[int, list[tuple[int, int]]]:
        """Text's number -> the start and end of each stretch of sentences that holds a benchmark's text."""
        letters = Letters(batch, self._table)
        ends = np.flatnonzero(np.logical_or.reduce([batch.codes == end for end in _SENTENCE_ENDS])) + 1
        shared = np.hstack((self._shared_windows(letters), self._shared_sentences(batch, letters, ends)))
        first, last = letters.positions[shared]
        in_one_text = batch.owners(first) == batch.owners(last)
        first, last = first[in_one_text], last[in_one_text]
        if not len(first):
            return {}
        opened = np.bincount(ends.searchsorted(first, "right"), minlength=len(ends) + 1)
        closed = np.bincount(ends.searchsorted(last, "right") + 1, minlength=len(ends) + 1)
        edges = np.flatnonzero(np.diff(np.cumsum(opened - closed) > 0, prepend=False))
        spans = np.insert(ends, 0, 0)[edges].reshape(-1, 2)

        found = defaultdict(list)
        owners = batch.owners(spans - [0, 1])
        for (start, end), (first_owner, last_owner) in zip(spans.tolist(), owners.tolist(), strict=True):
            for owner in range(first_owner, last_owner + 1):
                offset = int(batch.bounds[owner])
                found[owner].append((max(start - offset, 0), min(end - offset, len(batch.texts[owner]))))
        return found

    def _shared_windows(self, letters: Letters) -> np.ndarray:
        """The windows that an evaluation text shares, as [2, windows]: the index of their first and last letters."""
        anchors = ngram_hashes(letters.hashes.astype(np.uint64), _ANCHOR)
        marks = self._bloom.take(_bloom_slots(anchors, self._bloom))
        found = []
        for bit, width in enumerate(WIDTHS):
            gap = width - _ANCHOR
            count = max(len(marks) - gap, 0)
            starts = np.flatnonzero(marks[:count] & marks[gap // 2 :][:count] & marks[gap:] & (1 << bit) != 0)
            keys = _keys(anchors[starts], anchors[starts + gap], width)
            likely = self._bloom.take(_bloom_slots(keys, self._bloom)) & (_KEY_MARK << bit) != 0
            starts = starts[likely][_is_among(keys[likely], self._keys)]
            found.append((starts, starts + width - 1))
        return np.hstack(found)

    def _shared_sentences(self, batch: TextBatch, letters: Letters, ends: np.ndarray) -> np.ndarray:
        """The same for the lines, sentences and runs of sentences too short for a window that are a text whole."""
        breaks = np.concatenate(([0], letters.positions.searchsorted(ends)))
        lines = breaks[np.concatenate(([True], batch.codes[ends - 1] == ord("\n")))]
        breaks = breaks[np.diff(breaks, prepend=-1) > 0]
        spans = [np.stack((each[:-1], each[1:])) for each in (lines, breaks)]
        for sentences in range(2, _ANCHOR):
            if not len(short := np.flatnonzero(breaks[sentences:] - breaks[:-sentences] < _ANCHOR)):
                break
            spans.append(np.stack((breaks[short], breaks[short + sentences])))
        starts, stops = np.hstack(spans)
        hashes = span_hashes(letters.hashes, starts, stops)
        likely = np.flatnonzero(self._whole_bloom.take(_bloom_slots(hashes, self._whole_bloom)))
        shared = likely[_is_among(hashes[likely], self._whole_texts)]
        return np.stack((starts[shared], stops[shared] - 1))


def _is_among(keys: np.ndarray, known: np.ndarray) -> np.ndarray:
    """`known` is sorted."""
    return known.take(known.searchsorted(keys), mode="clip") == keys if len(known) else np.zeros(len(keys), bool)


def _window_ends(batch: TextBatch, letters: Letters) -> Iterator[np.ndarray]:
    """For each width, the first, middle and last anchor of every window of the texts that have that width."""
    anchors = ngram_hashes(letters.hashes.astype(np.uint64), _ANCHOR)
    letters_left = np.repeat(letters.bounds[1:], letters.counts) - np.arange(len(letters.hashes))
    widest = np.repeat(np.searchsorted(WIDTHS, letters.counts, "right") - 1, letters.counts)
    # Strings of digits and Latin letters (dates, addresses, pi) occur anywhere.
    han_before = np.concatenate(([0], np.cumsum(batch.codes[letters.positions] - _HAN.start < len(_HAN))))
    for bit, width in enumerate(WIDTHS):
        starts = np.flatnonzero((widest == bit) & (letters_left >= width))
        starts = starts[han_before[starts + width] - han_before[starts] >= width // 2]
        gap = width - _ANCHOR
        yield np.stack([anchors[starts + offset] for offset in (0, gap // 2, gap)], axis=1)


def _keys(first: np.ndarray, last: np.ndarray, width: int) -> np.ndarray:
    return splitmix64(first + np.uint64(width)) + last


def _bloom_slots(hashes: np.ndarray, bloom: np.ndarray) -> np.ndarray:
    return (hashes >> (65 - len(bloom).bit_length())).view(np.int64)


@cache
def _simplified_forms() -> np.ndarray:
    """One character at a time, so that a character's form never depends on its neighbours."""
    return code_points(converter("simplified")("\n".join(map(chr, _HAN))))[::2]


def _script_blind_table(simplified: np.ndarray) -> np.ndarray:
    table = letter_table().copy()
    table[_HAN.start : _HAN.stop] = table[simplified]
    return table
