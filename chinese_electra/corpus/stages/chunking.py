"""Read every input into chunks of even size, so that the later stages can share out even one compressed file."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain
from pathlib import Path

from chinese_electra.common.log import format_bytes, logger
from chinese_electra.corpus.cleaning.personal_data import mask_personal_data
from chinese_electra.corpus.plan import digest, stable_name
from chinese_electra.corpus.stages.stage import (
    CorpusStats,
    Executor,
    Result,
    Stage,
    log_to_json,
    read_documents,
    run_stage,
    write_documents,
)
from chinese_electra.readers import Input, Piece, read_piece, split_input
from chinese_electra.readers.records import Document, DropLog

# Small pieces keep workers evenly loaded, and large ones keep the files of a large corpus few.
PIECE_BYTES = 4 << 20
_PIECE_GROWTH = 4
_LARGE_CORPUS_BYTES = 16 << 30
_MOST_DOCUMENTS_PER_CHUNK = 100_000
_NOTABLE_JOB_BYTES = 1 << 30
_MOST_FILES_PER_JOB = 2_000
_ASSUMED_EXPANSION = 4.0  # text per stored byte, until a source has shown its own; too high only costs another round


@dataclass(frozen=True)
class Chunk:
    source: str
    path: Path
    documents: int
    budget_bytes: int | None = None
    """Set on the chunk in which its source's budget runs out."""

    def read(self, drops: DropLog | None = None) -> list[Document]:
        documents = read_documents(self.path)
        if self.budget_bytes is None:
            return documents
        before = accumulate((len(document.text.encode()) for document in documents), initial=0)
        return [document for document, used in zip(documents, before, strict=False) if used < self.budget_bytes]


@dataclass(frozen=True)
class ReadJob:
    source: str
    pieces: tuple[Piece, ...]
    chunk_characters: int
    budget_bytes: int | None = None

    @property
    def key(self) -> str:
        """A hash of what the job reads, so that its result stays valid when another input is repaired or added."""
        pieces = [
            replace(each, input=replace(each.input, name="", location=stable_name(each.input))) for each in self.pieces
        ]
        return digest(repr(replace(self, pieces=tuple(pieces))))

    @property
    def size(self) -> int:
        return sum(piece.size for piece in self.pieces)


class ChunksChangedError(Exception):
    """Later stages began on chunks that the inputs no longer split into, as after an upgrade of the readers."""


class Read(Stage):
    def do(self, job: ReadJob) -> Result:
        drops, key = DropLog(), job.key
        chunks: list[Result] = []
        for documents, size in self._chunks(job, drops):
            chunks.append({"name": f"{key}-{len(chunks)}", "documents": len(documents), "bytes": size})
            write_documents(self.work / "read" / chunks[-1]["name"], documents)
        return {"chunks": chunks, "drops": log_to_json(drops)}

    def _chunks(self, job: ReadJob, drops: DropLog) -> Iterator[tuple[list[Document], int]]:
        """Bytes are counted only under a budget."""
        documents: list[Document] = []
        characters = size = earlier_size = 0
        for document in (document for piece in job.pieces for document in read_piece(piece, drops, mask_personal_data)):
            documents.append(document)
            characters += len(document.text)
            if job.budget_bytes is not None:
                size += len(document.text.encode())
                if earlier_size + size >= job.budget_bytes:
                    break
            if characters >= job.chunk_characters or len(documents) == _MOST_DOCUMENTS_PER_CHUNK:
                yield documents, size
                documents, characters, size, earlier_size = [], 0, 0, earlier_size + size
        if documents:
            yield documents, size


@dataclass
class _SourceProgress:
    jobs: Iterator[ReadJob]
    budget_bytes: int | None
    chunks: list[Chunk] = field(default_factory=list)
    text_bytes: int = 0
    stored_bytes: int = 0

    @property
    def is_full(self) -> bool:
        return self.budget_bytes is not None and self.text_bytes >= self.budget_bytes

    def next_round(self) -> list[ReadJob]:
        """All the jobs; under a budget, only as many as should fit in it, so that the rest is never downloaded."""
        if self.budget_bytes is None:
            return list(self.jobs)
        expansion = self.text_bytes / self.stored_bytes if self.text_bytes and self.stored_bytes else _ASSUMED_EXPANSION
        left = self.budget_bytes - self.text_bytes
        jobs: list[ReadJob] = []
        expected = 0.0
        while left > 0 and (job := next(self.jobs, None)):
            expected += job.size * expansion or left  # a stream of unknown size may fill it alone
            if jobs and expected > left:  # alone in a later round, it can stop at the very byte
                self.jobs = chain([job], self.jobs)
                break
            jobs.append(replace(job, budget_bytes=left))
        return jobs

    def take(self, job: ReadJob, result: Result, folder: Path) -> None:
        self.stored_bytes += job.size
        for chunk in result["chunks"]:
            if not self.is_full:
                left = self.budget_bytes and self.budget_bytes - self.text_bytes
                self.text_bytes += chunk["bytes"]
                limit = left if self.is_full else None
                self.chunks.append(Chunk(job.source, folder / chunk["name"], chunk["documents"], limit))


def read_sources(
    executor: Executor, work: Path, inputs: dict[str, list[Input]], budgets: dict[str, int | None], stats: CorpusStats
) -> list[Chunk]:
    stored = sum(min(sum(found.size for found in inputs[name]), budgets[name] or float("inf")) for name in inputs)
    piece_bytes = PIECE_BYTES * (_PIECE_GROWTH if stored > _LARGE_CORPUS_BYTES else 1)
    sources = {name: _SourceProgress(_group_pieces(name, inputs[name], piece_bytes), budgets[name]) for name in inputs}
    while jobs := [job for source in sources.values() for job in source.next_round()]:
        by_key = {job.key: job for job in jobs}
        if (largest := max(jobs, key=lambda job: job.size)).size > _NOTABLE_JOB_BYTES:
            name = largest.pieces[-1].input.name
            logger.info(
                f"{name} ({format_bytes(largest.size)}) is read by one worker, from its start. Later stages use all."
            )
        if not has_only_read(work) and not all(map(Read(work).is_done, by_key)):
            raise ChunksChangedError
        results = run_stage(executor, "Reading", Read(work), by_key)
        for job, result in zip(by_key.values(), results, strict=True):
            if not sources[job.source].is_full:
                sources[job.source].take(job, result, work / "read")
                stats.add(job.source, result)
    for name, source in sources.items():
        if source.budget_bytes is not None and not source.is_full:
            stats.short_sources[name] = {"text_bytes": source.text_bytes, "budget_bytes": source.budget_bytes}
    return [chunk for source in sources.values() for chunk in source.chunks]


def has_only_read(work: Path) -> bool:
    """Whether no later stage has begun. Reading jobs are keyed by content, so they survive a change of settings."""
    results = Read(work).results
    return not results.parent.exists() or all(stage == results for stage in results.parent.iterdir())


def _group_pieces(source: str, inputs: Iterable[Input], piece_bytes: int) -> Iterator[ReadJob]:
    """Cut large files, and gather small ones."""
    group: list[Piece] = []
    size = 0
    for piece in (piece for found in inputs for piece in split_input(found, piece_bytes)):
        group.append(piece)
        size += piece.size
        if size >= piece_bytes // 2 or not piece.size or len(group) == _MOST_FILES_PER_JOB:
            yield ReadJob(source, tuple(group), piece_bytes // 2)
            group, size = [], 0
    if group:
        yield ReadJob(source, tuple(group), piece_bytes // 2)
