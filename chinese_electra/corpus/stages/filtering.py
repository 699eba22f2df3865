"""Clean each chunk, then find the duplicates among all of them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from chinese_electra.corpus import dedup
from chinese_electra.corpus.cleaning import Cleaner, CleaningSettings
from chinese_electra.corpus.stages.jobs import Executor, InProcess, Stage, run_stage
from chinese_electra.corpus.stages.reading import Chunk
from chinese_electra.corpus.stages.spool import write_documents
from chinese_electra.corpus.stages.tally import Result, Tally, log_to_json
from chinese_electra.readers.documents import Document, DropLog


@dataclass(frozen=True)
class DeduplicatedChunk(Chunk):
    """Its file still holds the duplicates; they are passed over as it is read."""

    number: int = 0
    verdicts: Path = Path()

    def read(self, drops: DropLog | None = None) -> list[Document]:
        documents, duplicates = super().read(), dedup.read_duplicates(self.verdicts, self.number)
        if drops is not None:
            for position, reason in duplicates.items():
                drops.add(reason, documents[position])
        return [document for position, document in enumerate(documents) if position not in duplicates]


@dataclass(frozen=True)
class Clean(Stage):
    settings: CleaningSettings
    overlap_index: Path | None

    @cached_property
    def _cleaner(self) -> Cleaner:
        return Cleaner(self.settings, self.overlap_index)

    def do(self, job: tuple[int, Chunk]) -> Result:
        number, chunk = job
        drops, trims = DropLog(), DropLog()
        kept = list(self._cleaner.clean(chunk.read(), drops, trims))
        write_documents(self.work / "cleaned" / str(number), kept)
        if self.settings.deduplicate != "none":
            dedup.write_signatures(self.work / "dedup", number, [document.text for document in kept], self.settings)
        return {"documents": len(kept), "drops": log_to_json(drops), "trims": log_to_json(trims)}

    def consumes(self, job: tuple[int, Chunk]) -> Path:
        return job[1].path


@dataclass(frozen=True)
class FindCandidates(Stage):
    partitions: int
    chunks: int

    def do(self, job: int) -> Result:
        dedup.find_candidates(self.work / "dedup", job, partitions=self.partitions, chunks=self.chunks)
        return {}


@dataclass(frozen=True)
class DecideDuplicates(Stage):
    partitions: int
    chunks: int

    def do(self, job: CleaningSettings) -> Result:
        dedup.decide_duplicates(self.work / "dedup", job, partitions=self.partitions, chunks=self.chunks)
        return {}


def overlap_index(work: Path) -> Path:
    return work / "overlap-index"


def has_cleaned(work: Path) -> bool:
    return any(Clean(work, CleaningSettings(), None).results.glob("*.json"))


def clean_chunks(
    executor: Executor, work: Path, chunks: list[Chunk], settings: CleaningSettings, tally: Tally
) -> list[Chunk]:
    jobs = {str(number): (number, chunk) for number, chunk in enumerate(chunks)}
    stage = Clean(work, settings, overlap_index(work) if overlap_index(work).exists() else None)

    cleaned = []
    for (number, chunk), result in zip(jobs.values(), run_stage(executor, "Cleaning", stage, jobs), strict=True):
        tally.add(chunk.source, result)
        cleaned.append(Chunk(chunk.source, work / "cleaned" / str(number), result["documents"]))
    return cleaned if settings.deduplicate == "none" else _deduplicate(executor, work, cleaned, settings)


def _deduplicate(executor: Executor, work: Path, chunks: list[Chunk], settings: CleaningSettings) -> list[Chunk]:
    partitions = dedup.count_partitions(sum(chunk.documents for chunk in chunks))
    jobs = {str(partition): partition for partition in range(partitions)}
    run_stage(executor, "Finding duplicates", FindCandidates(work, partitions, len(chunks)), jobs)
    run_stage(InProcess(), "Checking duplicates", DecideDuplicates(work, partitions, len(chunks)), {"all": settings})
    return [
        DeduplicatedChunk(chunk.source, chunk.path, chunk.documents, number=number, verdicts=work / "dedup")
        for number, chunk in enumerate(chunks)
    ]
