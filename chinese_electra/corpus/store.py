"""The stored corpus: for each source and split, one flat token stream spread over memory-mapped shards.

corpus.json      the manifest, written last
tokenizer/       vocab.txt and tokenizer_config.json
NAME.ids         little-endian token ids, 16 bits each if the vocabulary allows; [SEP] ends each document
NAME.starts      one bit a token, lowest bit first: 1 where a word (or a [SEP]) starts
"""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache, partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chinese_electra.common.arguments import user_path
from chinese_electra.common.errors import UserError
from chinese_electra.common.schema import build
from chinese_electra.common.storage import RecordFormat, atomic_file
from chinese_electra.text.vocabulary import Vocabulary

CORPUS_RECORD = RecordFormat("corpus", "corpus.json", 1, "chinese-electra prepare")
SHORTEST_ROW = 8
SPLITS = ("train", "heldout")
_OPEN_SHARDS = 64
_MappedShard = tuple[NDArray[Any], NDArray[np.uint8]]


@dataclass(frozen=True)
class Shard:
    name: str
    """Path below the corpus folder, without a suffix."""
    length: int
    """Stored ids, the [SEP] after each document included."""
    documents: int


@dataclass(frozen=True)
class Source:
    name: str
    train: tuple[Shard, ...]
    heldout: tuple[Shard, ...] = ()
    weight: float | None = None
    """Relative share of pretraining rows. None, on every source alike, mixes them by size."""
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
    folder: Path, sources: Sequence[Source], fingerprint: str, seq_len: int | None, details: Mapping[str, Any]
) -> None:
    """Mark the corpus as complete. `fingerprint` must change whenever a stored token or word start does."""
    fields = {"fingerprint": fingerprint, "seq_len": seq_len, "sources": [asdict(source) for source in sources]}
    CORPUS_RECORD.write(folder, {**fields, **details})


class TokenStream:
    """Shards read as one array. Opening it touches no token."""

    def __init__(self, shards: Sequence[Shard], mapped: Callable[[str], _MappedShard]) -> None:
        self._shards, self._mapped = shards, mapped
        self._offsets = [0, *accumulate(shard.length for shard in shards)]

    def __len__(self) -> int:
        return self._offsets[-1]

    def first(self, count: int) -> "TokenStream":
        shards = [
            replace(shard, length=min(shard.length, count - offset))
            for shard, offset in zip(self._shards, self._offsets, strict=False)
            if offset < count
        ]
        return TokenStream(shards, self._mapped)

    def read(self, start: int, count: int) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """Return ids and word starts. Past its end, the stream goes on from its beginning."""
        ids, starts = np.empty(count, np.int64), np.empty(count, np.bool_)
        filled = 0
        while filled < count:
            position = (start + filled) % len(self)
            index = bisect_right(self._offsets, position) - 1
            first = position - self._offsets[index]
            taken = min(count - filled, self._shards[index].length - first)
            shard_ids, shard_bits = self._mapped(self._shards[index].name)
            ids[filled : filled + taken] = shard_ids[first : first + taken]
            bits = np.unpackbits(shard_bits[first // 8 : (first + taken + 7) // 8], bitorder="little")
            starts[filled : filled + taken] = bits[first % 8 : first % 8 + taken]
            filled += taken
        return ids, starts


def _map_shard(folder: Path, dtype: np.dtype[Any], name: str) -> _MappedShard:
    ids = np.memmap(folder / f"{name}.ids", dtype, "r")
    bits = np.memmap(folder / f"{name}.starts", np.uint8, "r")
    return ids.view(np.ndarray), bits.view(np.ndarray)  # slicing a memmap subclass is several times slower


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
        self.sources = [build(Source, source, origin) for source in self.manifest["sources"]]
        self.vocabulary = Vocabulary.load(self.folder / "tokenizer")
        self._dtype = id_dtype(len(self.vocabulary))
        # One bound for all streams, because each mapping holds a file descriptor.
        self._mapped = lru_cache(_OPEN_SHARDS)(partial(_map_shard, self.folder, self._dtype))
        for source in self.sources:
            for shard in source.train + source.heldout:
                self._check_size(f"{shard.name}.ids", shard.length * self._dtype.itemsize)
                self._check_size(f"{shard.name}.starts", (shard.length + 7) // 8)

    def stream(self, source: Source, split: str) -> TokenStream:
        return TokenStream(getattr(source, split), self._mapped)

    def _check_size(self, name: str, expected: int) -> None:
        path = self.folder / name
        found = f"has {path.stat().st_size:,} bytes" if path.is_file() else "is missing"
        if not path.is_file() or path.stat().st_size != expected:
            raise UserError(f"{path} {found}; it should have {expected:,}. Copy or prepare the corpus again.")
