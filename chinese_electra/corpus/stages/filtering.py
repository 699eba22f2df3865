"""The stages that remove text: cleaning, de-duplication, and decontamination."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from chinese_electra.common.errors import UserError
from chinese_electra.common.log import logger
from chinese_electra.corpus import dedup
from chinese_electra.corpus.cleaning import Cleaner, CleaningSettings, build_overlap_index, evaluation_sets
from chinese_electra.corpus.cleaning.overlap import named_sets, read_clearance
from chinese_electra.corpus.clearance import Clearance
from chinese_electra.corpus.shards import Corpus
from chinese_electra.corpus.stages.chunking import Chunk
from chinese_electra.corpus.stages.stage import (
    CorpusStats,
    Executor,
    InProcess,
    Result,
    Stage,
    log_to_json,
    run_stage,
    write_documents,
)
from chinese_electra.readers.records import Document, DropLog

_NAMES_SHOWN = 6


@dataclass(frozen=True)
class DeduplicatedChunk(Chunk):
    """Its file still holds the duplicates; they are skipped as it is read."""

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
        kept = self._cleaner.clean(chunk.read(), drops, trims)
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
    executor: Executor, work: Path, chunks: list[Chunk], settings: CleaningSettings, stats: CorpusStats
) -> list[Chunk]:
    jobs = {str(number): (number, chunk) for number, chunk in enumerate(chunks)}
    stage = Clean(work, settings, overlap_index(work) if overlap_index(work).exists() else None)

    cleaned = []
    for (number, chunk), result in zip(jobs.values(), run_stage(executor, "Cleaning", stage, jobs), strict=True):
        stats.add(chunk.source, result)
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


def begin_decontamination(
    settings: CleaningSettings | None, more_files: Sequence[Path], work: Path
) -> Clearance | None:
    """Index the evaluation text before any other work, so that the corpus keeps this list however long it takes.

    Return what it will be cleared of, or None if its cleaning began without a record.
    """
    if settings is None or not settings.remove_benchmark_overlap:
        return {}
    index = overlap_index(work)
    if not index.exists() and not has_cleaned(work):
        build_overlap_index(evaluation_sets(settings, more_files), index)
    if cleared_of := read_clearance(index) if index.exists() else None:
        logger.info(f"Keeping out the text of {_listed(list(cleared_of.values()))}.")
    return cleared_of


def check_decontamination(settings: CleaningSettings | None, more_files: Sequence[Path], corpus: Corpus) -> None:
    """A finished corpus stays as it is when more tasks appear, but a file that was named must be in its record."""
    cleared_of = corpus.cleared_of
    if settings is None or cleared_of is None:
        return
    if changed := [each.name for each in named_sets(settings) if each.key not in cleared_of]:
        raise UserError(
            f"{corpus.folder} holds a corpus that was not cleared of {_listed(changed)}, which `benchmarks` now holds. "
            "Nothing was changed. Use another --out, or add --overwrite to replace it."
        )
    if later := [each.name for each in evaluation_sets(settings, more_files) if each.key not in cleared_of]:
        logger.warning(f"{corpus.folder} was not cleared of {_listed(later)}. Scores on those will be marked.")


def _listed(names: Sequence[str]) -> str:
    more = f", and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    what = "1 evaluation set" if len(names) == 1 else f"{len(names):,} evaluation sets"
    return f"{what} ({', '.join(names[:_NAMES_SHOWN])}{more})"
