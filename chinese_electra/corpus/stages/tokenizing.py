"""The stages that turn clean documents into shards of tokens: counting, encoding and packing."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest, xxh3_128

from chinese_electra.common.storage import atomic_file, flush_to_disk
from chinese_electra.corpus.cleaning.batch import in_batches
from chinese_electra.corpus.plan import digest
from chinese_electra.corpus.shards import SPLITS, Shard, id_dtype
from chinese_electra.corpus.stages.chunking import Chunk
from chinese_electra.corpus.stages.stage import (
    CorpusStats,
    Executor,
    Result,
    Stage,
    log_to_json,
    read_tokens,
    run_stage,
    write_tokens,
)
from chinese_electra.readers.records import Document, DropLog
from chinese_electra.text.segmenters import Segmenter, SegmenterSettings, load_segmenter
from chinese_electra.text.vocabulary import LookupTokenizer, Vocabulary
from chinese_electra.text.vocabulary_building import TextCounts, build_vocabulary

# Large enough to hide NumPy's cost per call, small enough for the arrays to stay in the processor's cache.
_BATCH_CHARACTERS = 1 << 16
# A longer document is taken in sections, so that memory stays flat. One ends before a line feed or a mark; if there is
# none for as long again, before a space or a Han character, which may split a word but never changes an id.
_SECTION = re.compile(rf"(?s:.{{1,{_BATCH_CHARACTERS}}})[^\n。，]{{0,{_BATCH_CHARACTERS}}}[^\n。， \u4e00-\u9fff]*")
SHARD_FOLDER = "shards"
SHARD_TOKENS = 1 << 28

Span = tuple[Path, int, int]


@dataclass(frozen=True)
class Encoded:
    ids: NDArray[Any]
    """[SEP] follows each document that has a token."""
    starts: NDArray[np.bool_]
    lengths: NDArray[np.intp]
    """Each document's tokens, without its [SEP]."""
    unknown: Counter[str]
    """How many [UNK] tokens each missing character caused."""


class DocumentEncoder:
    """A token starts a word if the segmenter starts one there or a space precedes it. A ## piece never does."""

    def __init__(self, vocabulary: Vocabulary, segmenter: Segmenter) -> None:
        self.segmenter = segmenter
        self._tokenizer = LookupTokenizer(vocabulary)
        self._separator = vocabulary.special.sep
        self._dtype = id_dtype(len(vocabulary))
        self._may_start = np.array([not token.startswith("##") for token in vocabulary.tokens])

    def encode(self, texts: Sequence[str]) -> Encoded:
        sections = [_SECTION.findall(text) if len(text) > _BATCH_CHARACTERS else [text] for text in texts]
        ids, starts, section_ends = [np.empty(0, self._dtype)], [np.empty(0, np.bool_)], [np.zeros(1, np.intp)]
        unknown: Counter[str] = Counter()
        for batch in in_batches(chain.from_iterable(sections), len, _BATCH_CHARACTERS):
            text = "\n".join(batch)
            tokens = self._tokenizer.encode(text)
            at_character = self.segmenter.word_starts(text)
            at_character[1:] |= tokens.spaces[:-1]
            ids.append(tokens.ids.astype(self._dtype))
            starts.append(at_character.take(tokens.offsets) & self._may_start.take(tokens.ids))
            character_ends = np.cumsum([len(section) + 1 for section in batch])
            section_ends.append(section_ends[-1][-1] + np.searchsorted(tokens.offsets, character_ends))
            unknown.update(tokens.unknown)

        ends = np.concatenate(section_ends)[np.cumsum(list(map(len, sections)), dtype=np.intp)]
        lengths = np.diff(ends, prepend=0)
        missing: Counter[str] = Counter()
        for text, count in unknown.items():
            missing[self._tokenizer.missing_character(text)] += count
        return Encoded(
            np.insert(np.concatenate(ids), ends[lengths > 0], self._separator),
            np.insert(np.concatenate(starts), ends[lengths > 0], True),
            lengths,
            missing,
        )


@dataclass(frozen=True)
class Part:
    """One chunk's tokens for one split."""

    source: str
    split: str
    path: Path
    length: int


def is_held_out(text: str, share: float) -> bool:
    """Decided by the text alone, so a document and its copies fall in the same split in every corpus."""
    return xxh3_64_intdigest(text.encode("utf-16-le")) < share * 2**64


class Count(Stage):
    """Counts the text for a built vocabulary."""

    def do(self, job: Chunk) -> Result:
        counts = TextCounts()
        counts.count("\n".join(document.text for document in job.read()))
        return vars(counts)


@dataclass(frozen=True)
class Encode(Stage):
    """Turns a chunk into the tokens of its two splits."""

    vocabulary: Vocabulary
    segmenter: SegmenterSettings
    heldout_share: float

    @cached_property
    def _encoder(self) -> DocumentEncoder:
        return DocumentEncoder(self.vocabulary, load_segmenter(self.segmenter))

    def do(self, job: Chunk) -> Result:
        drops = DropLog()
        splits: dict[str, list[Document]] = {split: [] for split in SPLITS}
        for document in job.read(drops):
            splits["heldout" if is_held_out(document.text, self.heldout_share) else "train"].append(document)

        stored = {}
        counts, lengths, unknown = Counter[str](), Counter[int](), Counter[str]()
        earlier_fallbacks = self._encoder.segmenter.fallbacks
        for split, documents in splits.items():
            encoded = self._encoder.encode([document.text for document in documents])
            for document, length in zip(documents, encoded.lengths.tolist(), strict=True):
                if length:
                    lengths[1 << (length - 1).bit_length()] += 1
                    counts["characters"] += len(document.text)
                else:
                    drops.add("no_text", document)
            counts["words"] += int(np.count_nonzero(encoded.starts) - np.count_nonzero(encoded.lengths))
            unknown.update(encoded.unknown)
            if len(encoded.ids):
                write_tokens(self.part_path(job, split), encoded.ids, encoded.starts)
                stored[split] = len(encoded.ids)
        counts["segmenter_fallbacks"] = self._encoder.segmenter.fallbacks - earlier_fallbacks
        return {"stored": stored, "counts": counts, "lengths": lengths, "unknown": unknown, "drops": log_to_json(drops)}

    def consumes(self, job: Chunk) -> Path:
        return job.path

    def part_path(self, chunk: Chunk, split: str) -> Path:
        return self.work / "tokens" / f"{chunk.path.name}.{split}"


def vocabulary_of(executor: Executor, work: Path, chunks: list[Chunk]) -> Vocabulary:
    total = TextCounts()
    for result in run_stage(executor, "Counting characters", Count(work), _by_name(chunks)):
        total.merge(TextCounts(**{name: Counter(counts) for name, counts in result.items()}))
    return build_vocabulary(total)


def encode_chunks(executor: Executor, stage: Encode, chunks: list[Chunk], stats: CorpusStats) -> list[Part]:
    parts = []
    for chunk, result in zip(chunks, run_stage(executor, "Tokenizing", stage, _by_name(chunks)), strict=True):
        stats.add(chunk.source, result)
        for split, length in result["stored"].items():
            parts.append(Part(chunk.source, split, stage.part_path(chunk, split), length))
    return parts


def _by_name(chunks: list[Chunk]) -> dict[str, Chunk]:
    return {chunk.path.name: chunk for chunk in chunks}


@dataclass(frozen=True)
class PackJob:
    source: str
    split: str
    name: str
    spans: list[Span]


@dataclass(frozen=True)
class Pack(Stage):
    """Joins the chunks' tokens into shards of a fixed length, so that the output does not depend on the chunking."""

    out: Path
    vocabulary: Vocabulary

    def do(self, job: PackJob) -> Result:
        id_hash, start_hash = xxh3_128(), xxh3_128()
        length = documents = 0
        spare_bits = np.empty(0, np.bool_)
        with (
            atomic_file(self.out / f"{job.name}.ids") as partial_ids,
            atomic_file(self.out / f"{job.name}.starts") as partial_starts,
            partial_ids.open("wb") as id_file,
            partial_starts.open("wb") as start_file,
        ):
            for number, (path, first, stop) in enumerate(job.spans, 1):
                ids, starts = (array[first:stop] for array in read_tokens(path, id_dtype(len(self.vocabulary))))
                bits = np.concatenate((spare_bits, starts))
                ready = len(bits) if number == len(job.spans) else len(bits) // 8 * 8
                packed, spare_bits = np.packbits(bits[:ready], bitorder="little"), bits[ready:]
                for file, running_hash, array in ((id_file, id_hash, ids), (start_file, start_hash, packed)):
                    file.write(array.data)
                    running_hash.update(array.view(np.uint8).data)
                length += len(ids)
                documents += int(np.count_nonzero(ids == self.vocabulary.special.sep))
        return {"length": length, "documents": documents, "hash": id_hash.hexdigest() + start_hash.hexdigest()}


def pack_parts(
    executor: Executor, stage: Pack, parts: list[Part]
) -> tuple[dict[str, dict[str, tuple[Shard, ...]]], str]:
    """Return the shards by source and split, and a fingerprint of all that they hold."""
    jobs = {}
    names = list(dict.fromkeys(part.source for part in parts))
    for number, source in enumerate(names):
        train, heldout = ([part for part in parts if (part.source, part.split) == (source, split)] for split in SPLITS)
        # A source of a few documents may have them all fall on the held-out side.
        for split, chosen in zip(SPLITS, (train, heldout) if train else (heldout, []), strict=True):
            for index, spans in enumerate(_cut(chosen)):
                key = f"{number:02d}-{split}-{index:04d}"
                jobs[key] = PackJob(source, split, f"{SHARD_FOLDER}/{key}", spans)

    (stage.out / SHARD_FOLDER).mkdir(exist_ok=True)
    shards: dict[str, dict[str, tuple[Shard, ...]]] = {source: dict.fromkeys(SPLITS, ()) for source in names}
    hashes = [stage.vocabulary.fingerprint]
    for job, result in zip(jobs.values(), run_stage(executor, "Writing shards", stage, jobs), strict=True):
        shards[job.source][job.split] += (Shard(job.name, result["length"], result["documents"]),)
        hashes += [job.name, result["hash"]]
    flush_to_disk(stage.out / SHARD_FOLDER)
    return shards, digest(hashes)


def _cut(parts: list[Part]) -> Iterator[list[Span]]:
    spans: list[Span] = []
    room = SHARD_TOKENS
    for part in parts:
        first = 0
        while first < part.length:
            stop = min(part.length, first + room)
            spans.append((part.path, first, stop))
            first, room = stop, room - (stop - first)
            if not room:
                yield spans
                spans, room = [], SHARD_TOKENS
    if spans:
        yield spans
