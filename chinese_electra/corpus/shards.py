"""The stored corpus: for each source and split, one flat token stream spread over shards.

corpus.json      the manifest, written last
tokenizer/       vocab.txt and tokenizer_config.json
NAME.ids         little-endian token ids, 16 bits each if the vocabulary allows; [SEP] ends each document
NAME.starts      one bit a token, lowest bit first: 1 where a word (or a [SEP]) starts
"""

import os
import weakref
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache, partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from chinese_electra.common.errors import UserError
from chinese_electra.common.paths import user_path
from chinese_electra.common.schema import build
from chinese_electra.common.storage import RecordFormat, atomic_file
from chinese_electra.text.vocabulary import Vocabulary

CORPUS_RECORD = RecordFormat("corpus", "corpus.json", 1, "chinese-electra prepare")
MIN_SEQ_LEN = 8
SPLITS = ("train", "heldout")
_READS_IN_FLIGHT = 32
_HAS_PREAD, _HAS_FADVISE = hasattr(os, "pread"), hasattr(os, "posix_fadvise")
_Tokens = tuple[NDArray[np.int64], NDArray[np.bool_]]


@dataclass(frozen=True)
class Shard:
    name: str
    """Path below the corpus folder, without a suffix."""
    length: int
    """Stored ids, the [SEP] after each document included."""
    documents: int


@dataclass(frozen=True)
class CorpusSource:
    name: str
    train: tuple[Shard, ...]
    heldout: tuple[Shard, ...] = ()
    weight: float | None = None
    """Relative share of pretraining sequences. None, on every source alike, mixes them by size."""
    licence: str | None = None


def id_dtype(vocabulary_size: int) -> np.dtype[Any]:
    return np.dtype("<u2" if vocabulary_size <= 1 << 16 else "<u4")


def write_shard(folder: Path, name: str, ids: NDArray[Any], starts: NDArray[np.bool_], vocabulary: Vocabulary) -> Shard:
    """Store whole documents, each already ended by [SEP]."""
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    stored_ids = np.ascontiguousarray(ids, dtype=id_dtype(len(vocabulary)))
    for suffix, array in ((".starts", np.packbits(starts, bitorder="little")), (".ids", stored_ids)):
        with atomic_file(folder / (name + suffix)) as scratch:
            scratch.write_bytes(array.data)
    return Shard(name, len(ids), int(np.count_nonzero(stored_ids == vocabulary.special.sep)))


def write_manifest(
    folder: Path, sources: Sequence[CorpusSource], fingerprint: str, seq_len: int | None, details: Mapping[str, Any]
) -> None:
    """Mark the corpus as complete. `fingerprint` must change whenever a stored token or word start does."""
    fields = {"fingerprint": fingerprint, "seq_len": seq_len, "sources": [asdict(source) for source in sources]}
    CORPUS_RECORD.write(folder, {**fields, **details})


class _OpenFile:
    """Closed on garbage collection, so that one thread may evict it from the cache while another is reading.

    It is not memory-mapped: a page fault would hold the GIL, and stop the thread that launches the GPU's kernels.
    """

    def __init__(self, folder: Path, name: str) -> None:
        self._path = f"{folder}/{name}"
        self.descriptor = os.open(self._path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        weakref.finalize(self, os.close, self.descriptor)

    def read(self, offset: int, size: int) -> bytes:
        if _HAS_PREAD:
            data = os.pread(self.descriptor, size, offset)
        else:
            data = np.fromfile(self._path, np.uint8, size, offset=offset).tobytes()
        if len(data) < size:
            raise UserError(f"{self._path} was cut short while in use. Copy or prepare the corpus again.")
        return data


class TokenStream:
    """Shards read as one array. Opening it touches no token."""

    def __init__(self, shards: Sequence[Shard], dtype: np.dtype[Any], opened: Callable[[str], _OpenFile]) -> None:
        self._shards, self._dtype, self._opened = shards, dtype, opened
        self._offsets = [0, *accumulate(shard.length for shard in shards)]

    def __len__(self) -> int:
        return self._offsets[-1]

    def first(self, count: int) -> "TokenStream":
        shards = [
            replace(shard, length=min(shard.length, count - offset))
            for shard, offset in zip(self._shards, self._offsets, strict=False)
            if offset < count
        ]
        return TokenStream(shards, self._dtype, self._opened)

    def read(self, start: int, count: int) -> _Tokens:
        """Return ids and word starts. Past its end, the stream goes on from its beginning."""
        ids, starts = np.empty(count, np.int64), np.empty(count, np.bool_)
        filled = 0
        while filled < count:
            position = (start + filled) % len(self)
            index = bisect_right(self._offsets, position) - 1
            first = position - self._offsets[index]
            taken = min(count - filled, self._shards[index].length - first)
            ids[filled : filled + taken], starts[filled : filled + taken] = self._read_inside([index], [first], taken)
            filled += taken
        return ids, starts

    def read_many(self, positions: Sequence[int], count: int) -> _Tokens:
        """What `read` gives at each position, as [positions, count], at a fraction of its cost."""
        ids, starts = np.empty((len(positions), count), np.int64), np.empty((len(positions), count), np.bool_)
        offsets, wrapped = np.array(self._offsets), np.array(positions, np.int64) % len(self)
        shards = offsets.searchsorted(wrapped, "right") - 1
        is_inside = wrapped + count <= offsets[shards + 1]
        order = wrapped.argsort()  # so that a shard is opened once at most, however few may stay open
        if len(inside := order[is_inside[order]]):
            firsts = wrapped[inside] - offsets[shards[inside]]
            ids[inside], starts[inside] = self._read_inside(shards[inside].tolist(), firsts.tolist(), count)
        for sequence in np.flatnonzero(~is_inside).tolist():
            ids[sequence], starts[sequence] = self.read(positions[sequence], count)
        return ids, starts

    def _read_inside(self, shards: list[int], firsts: list[int], count: int) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """Read `count` tokens of each shard, which must hold them all."""
        names, size = [self._shards[index].name for index in shards], self._dtype.itemsize
        places = list(zip(names, firsts, strict=True))
        ids = self._read_files([(f"{name}.ids", first * size, count * size) for name, first in places])
        bits = self._read_files(
            [(f"{name}.starts", first // 8, (first % 8 + count + 7) // 8) for name, first in places]
        )
        padded = np.frombuffer(b"".join(each.ljust(count // 8 + 2) for each in bits), np.uint8).reshape(len(bits), -1)
        unpacked = np.unpackbits(padded, 1, bitorder="little").view(np.bool_)
        starts = sliding_window_view(unpacked, count, 1)[np.arange(len(bits)), np.array(firsts) % 8]
        return np.frombuffer(b"".join(ids), self._dtype).reshape(len(ids), count), starts

    def _read_files(self, pieces: list[tuple[str, int, int]]) -> list[bytes]:
        """Each piece is a file's name, an offset and a size."""
        found = []
        for start in range(0, len(pieces), _READS_IN_FLIGHT):
            some = pieces[start : start + _READS_IN_FLIGHT]
            reads = [(self._opened(name), offset, size) for name, offset, size in some]
            if _HAS_FADVISE:  # the disk then fetches all that are not in memory at once, and not in turn
                for file, offset, size in reads:
                    os.posix_fadvise(file.descriptor, offset, size, os.POSIX_FADV_WILLNEED)
            found += [file.read(offset, size) for file, offset, size in reads]
        return found


def _most_open_files() -> int:
    """Half of what the process may hold, which is all of 256 shards under the usual limit of 1,024."""
    return os.sysconf("SC_OPEN_MAX") // 2 if hasattr(os, "sysconf") else 512


class Corpus:
    """A prepared corpus, opened for reading."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = user_path(folder)
        self.manifest = CORPUS_RECORD.read(self.folder)
        origin = self.folder / CORPUS_RECORD.file_name
        if missing := {"fingerprint", "seq_len", "sources"} - set(self.manifest):
            raise UserError(f"{origin} lacks '{min(missing)}'. Restore it, or prepare the corpus again.")
        self.fingerprint: str = self.manifest["fingerprint"]
        self.seq_len: int | None = self.manifest["seq_len"]
        self.cleared_of: dict[str, str] | None = self.manifest.get("cleared_of")
        """See `corpus.clearance`. None if the corpus has no record."""
        self.sources = [build(CorpusSource, source, origin) for source in self.manifest["sources"]]
        self.vocabulary = Vocabulary.load(self.folder / "tokenizer")
        self._dtype = id_dtype(len(self.vocabulary))
        # One bound for all streams. Files stay open, since opening one on a network's disk is slow.
        self._opened = lru_cache(_most_open_files())(partial(_OpenFile, self.folder))
        for source in self.sources:
            for shard in source.train + source.heldout:
                self._check_size(f"{shard.name}.ids", shard.length * self._dtype.itemsize)
                self._check_size(f"{shard.name}.starts", (shard.length + 7) // 8)

    def stream(self, source: CorpusSource, split: str) -> TokenStream:
        return TokenStream(getattr(source, split), self._dtype, self._opened)

    def _check_size(self, name: str, expected: int) -> None:
        path = self.folder / name
        found = f"has {path.stat().st_size:,} bytes" if path.is_file() else "is missing"
        if not path.is_file() or path.stat().st_size != expected:
            raise UserError(f"{path} {found}; it should have {expected:,}. Copy or prepare the corpus again.")
