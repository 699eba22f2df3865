"""Exact and near-duplicate removal across a whole corpus, in stages that meet only at the files of one folder.

Chunks are numbered from 0 in the corpus's order, and a position counts a chunk's cleaned documents from 0. A document
is dropped when it repeats an earlier one, so the result depends neither on the cuts nor on the number of partitions.

    write_signatures(folder, chunk, texts, settings)                          # every chunk, empty ones too
    partitions = count_partitions(documents)
    find_candidates(folder, partition, partitions=partitions, chunks=chunks)  # every partition
    decide_duplicates(folder, settings, partitions=partitions, chunks=chunks) # once
    read_duplicates(folder, chunk)                                            # {position: reason}

The calls of one line are independent of each other. Each writes one file, whole or not at all, and may be run again
after a kill. The folder is created when needed, and can be deleted once every chunk's duplicates have been read.
"""

import math
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import numpy as np
from xxhash import xxh3_64_intdigest

from chinese_electra.common.errors import UserError
from chinese_electra.common.storage import atomic_file
from chinese_electra.corpus.cleaning.batch import Letters, TextBatch, in_batches, letter_table, ngram_hashes, splitmix64
from chinese_electra.corpus.cleaning.settings import CleaningSettings

# --- MinHash of character n-grams, hashing each n-gram once.
#
# One-permutation hashing (Li, Owen and Zhang, 2012) splits the hashes into bins and keeps each bin's minimum. Two
# texts agree in a bin with a probability equal to their Jaccard similarity. A short text leaves bins empty. Optimal
# densification (Shrivastava, 2017) fills each from another bin, in a way that keeps that probability.

NGRAM = 5
# In a shorter text a word or two decide the meaning, so only an exact copy is a duplicate.
MIN_LETTERS = 50
BIN_BITS = 7
BINS = 1 << BIN_BITS
# A pair shares a band with probability 1 - (1 - s**6)**21: 93% at similarity 0.7, 99.8% at 0.8, 1.5% at 0.3.
BANDS = 21
BINS_PER_BAND = 6
_EMPTY = np.iinfo(np.uint32).max


def minhashes(batch: TextBatch) -> tuple[np.ndarray, np.ndarray]:
    """Return which texts are long enough to compare, and their MinHash signatures: (texts, BINS)."""
    letters = Letters(batch, letter_table())
    is_long = letters.counts >= MIN_LETTERS
    long_texts = np.flatnonzero(is_long)
    hashes = ngram_hashes(letters.hashes, NGRAM)
    hashes ^= hashes >> 15
    hashes *= np.uint32(0x2C1B3C6D)

    # The n-grams of short texts, and those that run from one text into the next, go to a spare last row.
    spare = len(long_texts) * BINS
    rows = np.where(is_long, (np.cumsum(is_long) - 1) * BINS, spare)
    bins = np.repeat(rows, letters.counts)
    bins[letters.bounds[long_texts + 1, None] - np.arange(1, NGRAM)] = spare
    bins = bins[: len(hashes)]
    bins += hashes >> (32 - BIN_BITS)
    minima = np.full(spare + BINS, _EMPTY, np.uint32)
    np.minimum.at(minima, bins, hashes)
    return long_texts, _densify(minima[:spare]).reshape(-1, BINS)


def _densify(minima: np.ndarray) -> np.ndarray:
    filled = minima.copy()
    empty = np.flatnonzero(minima == _EMPTY)
    for steps in _steps_to_donors():
        if not len(empty):
            break
        offered = minima.take(empty + steps.take(empty & (BINS - 1)))
        filled[empty] = offered
        empty = empty.compress(offered == _EMPTY)
    return filled


@cache
def _steps_to_donors() -> np.ndarray:
    """(attempt, bin) -> how far away the bin to copy is. Every bin tries every other in the end."""
    return splitmix64(np.arange(BINS * BINS)).reshape(BINS, BINS).argsort(axis=0) - np.arange(BINS)


def band_keys(minima: np.ndarray) -> np.ndarray:
    """One 64-bit key for each band: (texts, BANDS). Texts that share a key are worth comparing."""
    used = BANDS * BINS_PER_BAND
    weighted = minima[:, :used] * (splitmix64(np.arange(used)) | 1)
    return splitmix64(weighted.reshape(-1, BANDS, BINS_PER_BAND).sum(axis=2))


def make_sketches(minima: np.ndarray) -> np.ndarray:
    """A byte of each bin, which is enough to estimate a similarity: (texts, BINS)."""
    return (minima ^ (minima >> 8)).astype(np.uint8)


def estimate_similarity(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The Jaccard similarity of each pair of sketches, allowing for bytes that agree by chance."""
    chance = 1 / 256
    return (np.count_nonzero(first == second, axis=1) / BINS - chance) / (1 - chance)


# --- The one kind of file that de-duplication writes: rows in numbered groups, any range of which costs one read.
#
# Layout: the rows, then an index of where each group starts (int64, with the end of the last), then the number of
# groups, the index's own start and a label that holds the format version. The index comes last so that rows can be
# written as they are found.

_LABEL = b"CEDEDUP1"
_OFFSET = np.dtype("<i8")
_FOOTER = struct.Struct(f"<qq{len(_LABEL)}s")


class TableWriter:
    def __init__(self, file: BinaryIO, groups: int) -> None:
        self._file = file
        self.sizes = np.zeros(groups, _OFFSET)

    def append(self, rows: np.ndarray, groups: np.ndarray | int) -> None:
        """Add rows, each in the group given for it. Groups must not decrease, within a call or between calls."""
        self._file.write(rows.tobytes())
        if isinstance(groups, int):
            self.sizes[groups] += rows.nbytes
        else:
            self.sizes += np.bincount(groups.astype(np.intp), minlength=len(self.sizes)) * rows.itemsize


@contextmanager
def write_table(path: Path, groups: int) -> Iterator[TableWriter]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_file(path) as partial, partial.open("wb") as file:
        writer = TableWriter(file, groups)
        yield writer
        offsets = np.concatenate(([0], np.cumsum(writer.sizes))).astype(_OFFSET)
        file.write(offsets.tobytes() + _FOOTER.pack(groups, offsets[-1], _LABEL))


def read_groups(path: Path, first: int, stop: int, row: np.dtype) -> np.ndarray:
    with _open_table(path, first, stop) as (file, offsets):
        file.seek(offsets[0])
        return np.frombuffer(file.read(offsets[-1] - offsets[0]), row)


def read_rows(path: Path, group: int, numbers: np.ndarray, row_bytes: int) -> bytes:
    """Some rows of one group, without reading the others."""
    rows = []
    with _open_table(path, group, group + 1) as (file, offsets):
        for start in (offsets[0] + numbers * row_bytes).tolist():
            file.seek(start)
            rows.append(file.read(row_bytes))
    return b"".join(rows)


def group_bytes(path: Path, groups: int) -> np.ndarray:
    with _open_table(path, 0, groups) as (_, offsets):
        return np.diff(offsets)


@contextmanager
def _open_table(path: Path, first: int, stop: int) -> Iterator[tuple[BinaryIO, np.ndarray]]:
    remedy = "Delete the unfinished corpus and prepare it again."
    try:
        file = path.open("rb")
    except FileNotFoundError as error:
        raise UserError(f"{path}, a working file of de-duplication, is missing. {remedy}") from error
    with file:
        damaged = UserError(f"{path} is damaged, or was written by another release. {remedy}")
        footer_start = file.seek(max(file.seek(0, 2) - _FOOTER.size, 0))
        groups, index_start, label = _FOOTER.unpack(file.read().ljust(_FOOTER.size))
        if label != _LABEL or index_start + (groups + 1) * _OFFSET.itemsize != footer_start or stop > groups:
            raise damaged
        file.seek(index_start + first * _OFFSET.itemsize)
        offsets = np.frombuffer(file.read((stop - first + 1) * _OFFSET.itemsize), _OFFSET)
        if not 0 <= offsets[0] <= offsets[-1] <= index_start:
            raise damaged
        yield file, offsets


# --- Stage 1: one file for each chunk, with its documents' keys grouped by value, and their sketches.

# Keys are grouped by their top bits into slots, and a partition is a range of slots.
SLOT_BITS = 12
SLOTS = 1 << SLOT_BITS
# A key's lowest bit says what it is a hash of: the whole text (1) or a band (0).
WHOLE_TEXT = np.uint64(1)
KEY = np.dtype([("key", "<u8"), ("position", "<u4")])
_POSITION = np.dtype("<u4")
# After the slots come the positions of the documents that have a sketch, and then those sketches.
_POSITION_GROUP, _SKETCH_GROUP = SLOTS, SLOTS + 1


def write_signatures(folder: Path, chunk: int, texts: Iterable[str], settings: CleaningSettings) -> None:
    """Record the cleaned `texts` of a chunk. Memory grows with their number (about 1 kB each), not their length."""
    keys, sketched, sketches = [np.empty(0, KEY)], [], []
    done = 0
    for some in in_batches(texts if settings.deduplicate != "none" else [], len):
        batch = TextBatch(some)
        keys.append(_key_rows(_whole_text_keys(batch), done + np.arange(len(some))))
        if settings.deduplicate == "near":
            long_texts, minima = minhashes(batch)
            bands = band_keys(minima).ravel() & ~WHOLE_TEXT
            keys.append(_key_rows(bands, np.repeat(done + long_texts, BANDS)))
            sketched.append((done + long_texts).astype(_POSITION))
            sketches.append(make_sketches(minima))
        done += len(some)

    rows = np.concatenate(keys)
    slots = (rows["key"] >> (64 - SLOT_BITS)).astype(np.uint16)
    order = slots.argsort(kind="stable")
    with write_table(_signatures_path(folder, chunk), _SKETCH_GROUP + 1) as table:
        table.append(rows.take(order), slots[order])
        for group, parts in ((_POSITION_GROUP, sketched), (_SKETCH_GROUP, sketches)):
            for part in parts:
                table.append(part, group)


def read_keys(folder: Path, chunk: int, first_slot: int, stop_slot: int) -> np.ndarray:
    return read_groups(_signatures_path(folder, chunk), first_slot, stop_slot, KEY)


def read_sketches(folder: Path, chunk: int, positions: np.ndarray) -> np.ndarray:
    path = _signatures_path(folder, chunk)
    sketched = read_groups(path, _POSITION_GROUP, _POSITION_GROUP + 1, _POSITION)
    distinct, copies = np.unique(sketched.searchsorted(positions.astype(_POSITION)), return_inverse=True)
    sketches = np.frombuffer(read_rows(path, _SKETCH_GROUP, distinct, BINS), np.uint8)
    return sketches.reshape(-1, BINS)[copies]


def _whole_text_keys(batch: TextBatch) -> np.ndarray:
    codes, bounds = batch.codes.data, batch.bounds.tolist()
    digests = [xxh3_64_intdigest(codes[start:stop]) for start, stop in pairwise(bounds)]
    return np.array(digests, np.uint64) | WHOLE_TEXT


def _key_rows(keys: np.ndarray, positions: np.ndarray) -> np.ndarray:
    rows = np.empty(len(keys), KEY)
    rows["key"], rows["position"] = keys, positions
    return rows


def _signatures_path(folder: Path, chunk: int) -> Path:
    return folder / "signatures" / f"{chunk:06d}.bin"


# --- Stage 2: within one partition of the keys, pair every document with the first that has the same key.

# A document's id is its chunk, then 32 bits of position, so ids rise in the corpus's order.
POSITION_BITS = 32
PAIR = np.dtype([("later", "<i8"), ("earlier", "<i8")])
# Stands in for the earlier document of an exact duplicate, which needs no similarity check.
SAME_TEXT = -1

# Each partition opens every chunk's file, so their number stops rising at _MANY_PARTITIONS until memory requires more.
_USUAL_KEYS = 1 << 20
_MOST_KEYS = 8 << 20
_MANY_PARTITIONS = 256
KEYS_PER_ROUND = 1 << 19


def count_partitions(documents: int) -> int:
    """Enough partitions to bound a task's memory. Any number from 1 to 4,096 gives the same result."""
    keys = max(documents, 1) * (BANDS + 1)
    return min(max(min(math.ceil(keys / _USUAL_KEYS), _MANY_PARTITIONS), math.ceil(keys / _MOST_KEYS)), SLOTS)


def find_candidates(folder: Path, partition: int, *, partitions: int, chunks: int) -> None:
    """Search one partition. Memory grows with its distinct keys only, however often one text was copied."""
    slots = SLOTS * partition // partitions, SLOTS * (partition + 1) // partitions
    seen = _FirstOwners()
    with write_table(_candidates_path(folder, partition, partitions), chunks) as table:
        for keys, owners in _key_rounds(folder, chunks, slots):
            firsts = seen.update(keys, owners)
            repeats = np.flatnonzero(firsts != owners)
            repeats = repeats[owners[repeats].argsort(kind="stable")]
            pairs = np.empty(len(repeats), PAIR)
            pairs["later"] = owners[repeats]
            pairs["earlier"] = np.where(keys[repeats] & WHOLE_TEXT, SAME_TEXT, firsts[repeats])
            table.append(pairs, pairs["later"] >> POSITION_BITS)


def count_candidates(folder: Path, partitions: int, chunks: int) -> np.ndarray:
    """How many pairs have their later document in each chunk."""
    total = np.zeros(chunks, np.int64)
    for partition in range(partitions):
        total += group_bytes(_candidates_path(folder, partition, partitions), chunks)
    return total // PAIR.itemsize


def read_candidates(folder: Path, partitions: int, first_chunk: int, stop_chunk: int) -> np.ndarray:
    paths = [_candidates_path(folder, partition, partitions) for partition in range(partitions)]
    return np.concatenate([read_groups(path, first_chunk, stop_chunk, PAIR) for path in paths])


class _FirstOwners:
    """The first document to have each key so far, as two arrays in the order of the keys."""

    def __init__(self) -> None:
        self._keys = np.empty(0, np.uint64)
        self._owners = np.empty(0, np.int64)

    def update(self, keys: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """Take in sorted `keys`, whose owners follow all earlier ones, and return each key's first owner."""
        starts = np.flatnonzero(np.concatenate(([True], keys[1:] != keys[:-1])))
        distinct, firsts = keys[starts], np.minimum.reduceat(owners, starts)
        places = self._keys.searchsorted(distinct)
        known = places < len(self._keys)
        known[known] = self._keys[places[known]] == distinct[known]
        firsts[known] = self._owners[places[known]]
        self._keys = np.insert(self._keys, places[~known], distinct[~known])
        self._owners = np.insert(self._owners, places[~known], firsts[~known])
        return np.repeat(firsts, np.diff(starts, append=len(keys)))


def _key_rounds(folder: Path, chunks: int, slots: tuple[int, int]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The sorted keys, and their owners' ids, of a few chunks at a time."""
    keys, owners, waiting = [], [], 0
    for chunk in range(chunks):
        rows = read_keys(folder, chunk, *slots)
        keys.append(rows["key"])
        owners.append(rows["position"].astype(np.int64) | chunk << POSITION_BITS)
        waiting += len(rows)
        if waiting >= KEYS_PER_ROUND or (waiting and chunk == chunks - 1):
            joined = np.concatenate(keys)
            order = joined.argsort()
            yield joined[order], np.concatenate(owners)[order]
            keys, owners, waiting = [], [], 0


def _candidates_path(folder: Path, partition: int, partitions: int) -> Path:
    return folder / "candidates" / f"{partition:04d}-of-{partitions:04d}.bin"


# --- Stage 3: check the candidate pairs against their sketches, and list each chunk's duplicates in one file.

VERDICT = np.dtype([("position", "<u4"), ("exact", "?")])
PAIRS_PER_ROUND = 1 << 19
_FILE_NAME = "duplicates.bin"
_POSITION_MASK = (1 << POSITION_BITS) - 1


def decide_duplicates(folder: Path, settings: CleaningSettings, *, partitions: int, chunks: int) -> None:
    """Merge the partitions' findings. A shared band makes a candidate, and the estimated similarity decides."""
    with write_table(folder / _FILE_NAME, chunks) as table:
        for first, stop in _pair_rounds(count_candidates(folder, partitions, chunks)):
            pairs = read_candidates(folder, partitions, first, stop)
            exact = np.sort(pairs["later"][pairs["earlier"] == SAME_TEXT])
            pairs = _distinct(pairs[~np.isin(pairs["later"], exact)])
            near = np.unique(_confirmed(folder, pairs, settings.near_duplicate_similarity))

            dropped = np.concatenate((exact, near))
            order = dropped.argsort()
            verdicts = np.empty(len(dropped), VERDICT)
            verdicts["position"] = dropped[order] & _POSITION_MASK
            verdicts["exact"] = order < len(exact)
            table.append(verdicts, dropped[order] >> POSITION_BITS)


def read_duplicates(folder: Path, chunk: int) -> dict[int, str]:
    """Position in the chunk -> `exact_duplicate` or `near_duplicate`, for the documents to drop, in order."""
    verdicts = read_groups(folder / _FILE_NAME, chunk, chunk + 1, VERDICT).tolist()
    return {position: "exact_duplicate" if exact else "near_duplicate" for position, exact in verdicts}


def _pair_rounds(pairs_per_chunk: np.ndarray) -> Iterator[tuple[int, int]]:
    """Ranges of chunks with about PAIRS_PER_ROUND pairs each."""
    first = waiting = 0
    for stop, pairs in enumerate(pairs_per_chunk.tolist(), start=1):
        waiting += pairs
        if waiting >= PAIRS_PER_ROUND or stop == len(pairs_per_chunk):
            yield first, stop
            first, waiting = stop, 0


def _distinct(pairs: np.ndarray) -> np.ndarray:
    """Each pair once, though it may share many bands, in the order of the earlier documents."""
    pairs = pairs[np.lexsort((pairs["later"], pairs["earlier"]))]
    is_new = np.ones(len(pairs), bool)
    is_new[1:] = pairs[1:] != pairs[:-1]
    return pairs[is_new]


def _confirmed(folder: Path, pairs: np.ndarray, similarity: float) -> np.ndarray:
    """The later documents of the pairs that are similar enough."""
    if not len(pairs):
        return pairs["later"]
    later, rows = np.unique(pairs["later"], return_inverse=True)
    later_sketches = np.concatenate([sketches for _, sketches in _sketches_by_chunk(folder, later)])
    similar = [
        estimate_similarity(sketches, later_sketches[rows[span]]) >= similarity
        for span, sketches in _sketches_by_chunk(folder, pairs["earlier"])
    ]
    return pairs["later"][np.concatenate(similar)]


def _sketches_by_chunk(folder: Path, sorted_ids: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    chunks, starts, counts = np.unique(sorted_ids >> POSITION_BITS, return_index=True, return_counts=True)
    for chunk, start, count in zip(chunks.tolist(), starts.tolist(), counts.tolist(), strict=True):
        span = slice(start, start + count)
        yield span, read_sketches(folder, chunk, sorted_ids[span] & _POSITION_MASK)
