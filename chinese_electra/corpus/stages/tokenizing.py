"""Count the text for a built vocabulary, and turn each chunk into the tokens of its two splits."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from xxhash import xxh3_64_intdigest

from chinese_electra.corpus.encoding import DocumentEncoder
from chinese_electra.corpus.stages.jobs import Executor, Stage, run_stage
from chinese_electra.corpus.stages.reading import Chunk
from chinese_electra.corpus.stages.spool import write_tokens
from chinese_electra.corpus.stages.tally import Result, Tally, log_to_json
from chinese_electra.corpus.store import SPLITS
from chinese_electra.readers.documents import Document, DropLog
from chinese_electra.text.segmenters import SegmenterSettings, load_segmenter
from chinese_electra.text.vocabulary import Vocabulary
from chinese_electra.text.vocabulary_building import TextCounts, build_vocabulary


@dataclass(frozen=True)
class Part:
    """One chunk's tokens for one split."""

    source: str
    split: str
    path: Path
    length: int


def is_held_out(text: str, share: float) -> bool:
    """Decided by the text alone, so a document keeps its side in every corpus, and its copies go with it."""
    return xxh3_64_intdigest(text.encode("utf-16-le")) < share * 2**64


class Count(Stage):
    def do(self, job: Chunk) -> Result:
        counts = TextCounts()
        counts.count("\n".join(document.text for document in job.read()))
        return vars(counts)


@dataclass(frozen=True)
class Encode(Stage):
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


def encode_chunks(executor: Executor, stage: Encode, chunks: list[Chunk], tally: Tally) -> list[Part]:
    parts = []
    for chunk, result in zip(chunks, run_stage(executor, "Tokenizing", stage, _by_name(chunks)), strict=True):
        tally.add(chunk.source, result)
        for split, length in result["stored"].items():
            parts.append(Part(chunk.source, split, stage.part_path(chunk, split), length))
    return parts


def _by_name(chunks: list[Chunk]) -> dict[str, Chunk]:
    return {chunk.path.name: chunk for chunk in chunks}
