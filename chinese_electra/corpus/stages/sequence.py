"""The stages in order, from a plan to everything that the manifest records."""

import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from chinese_electra.common.errors import UserError, require_choice
from chinese_electra.common.progress import say
from chinese_electra.corpus.plan import Plan
from chinese_electra.corpus.recipes import STARTER_PREFIX
from chinese_electra.corpus.stages.filtering import clean_chunks
from chinese_electra.corpus.stages.jobs import Executor
from chinese_electra.corpus.stages.packing import Pack, pack_parts
from chinese_electra.corpus.stages.reading import Chunk, DividedOtherwiseError, read_sources
from chinese_electra.corpus.stages.tally import Result, Tally
from chinese_electra.corpus.stages.tokenizing import Encode, encode_chunks, vocabulary_of
from chinese_electra.corpus.store import Source
from chinese_electra.corpus.views import describe_shortfall
from chinese_electra.readers import Input, ReadOptions, find_inputs
from chinese_electra.text.starter import write_starter_corpus


class EmptyCorpusError(UserError):
    """Not one document was left."""


@dataclass(frozen=True)
class Outcome:
    sources: list[Source]
    fingerprint: str
    report: Result


def run_stages(plan: Plan, executor: Executor, out: Path, work: Path) -> Outcome:
    chunks, tally = _read(plan, executor, work)
    for name, sizes in tally.short_sources.items():
        say(f"Warning: {describe_shortfall(name, **sizes)} The corpus will be that much smaller.")
    if chunks and plan.cleaning:
        chunks = clean_chunks(executor, work, chunks, plan.cleaning, tally)
    vocabulary = plan.vocabulary or vocabulary_of(executor, work, chunks)
    parts = encode_chunks(executor, Encode(work, vocabulary, plan.segmenter, plan.recipe.heldout_share), chunks, tally)
    if not parts:
        raise EmptyCorpusError(_explain_emptiness(plan, tally))

    shards, fingerprint = pack_parts(executor, Pack(work, out, vocabulary), parts)
    vocabulary.save(out / "tokenizer")
    sources = [Source(name, splits["train"], splits["heldout"]) for name, splits in shards.items()]
    kept = {source.name: sum(shard.documents for shard in source.train + source.heldout) for source in sources}
    for name in plan.inputs:
        _warn_of_heavy_loss(name, kept.get(name, 0), tally.dropped_by_source[name])
    return Outcome(sources, fingerprint, tally.report())


def _warn_of_heavy_loss(source: str, kept: int, dropped: int) -> None:
    if not kept:
        say(f"Warning: no document of the source '{source}' was kept, so the corpus does not list it.")
    elif dropped > kept:
        say(
            f"Warning: {dropped:,} of the {kept + dropped:,} documents of the source '{source}' were dropped. "
            "Read them with `inspect --drops`; if they were misread, set --format, --encoding or --text-field."
        )


def _read(plan: Plan, executor: Executor, work: Path) -> tuple[list[Chunk], Tally]:
    tally = Tally()
    inputs = {name: [*found, *_starter_inputs(plan, name, work)] for name, found in plan.inputs.items()}
    try:
        return read_sources(
            executor, work, inputs, {name: plan.recipe.budget_bytes(name) for name in inputs}, tally
        ), tally
    except DividedOtherwiseError:
        say("The inputs are now read in other pieces, so the work begins again, with its stored settings.")
        # In one step, so that a kill leaves no job that counts as done without its files.
        (work / "done").replace(tempfile.mkdtemp(dir=work))
        for folder in filter(Path.is_dir, work.iterdir()):
            if folder.name != "tasks":
                shutil.rmtree(folder)
        return _read(plan, executor, work)


def _starter_inputs(plan: Plan, source: str, work: Path) -> list[Input]:
    inputs = []
    for spec in plan.recipe.locations(source):
        if spec.startswith(STARTER_PREFIX):
            name = spec.removeprefix(STARTER_PREFIX)
            paths = write_starter_corpus(work / "starter")
            require_choice("starter text", name, paths)
            (found,) = find_inputs(str(paths[name]), ReadOptions(format="jsonl", encoding="utf-8", field="text"))
            inputs.append(replace(found, name=spec, stamp=spec))
    return inputs


def _explain_emptiness(plan: Plan, tally: Tally) -> str:
    first = next(spec for source in plan.recipe.sources.values() for spec in source.input)
    where = first + " and the other inputs" * (sum(len(source.input) for source in plan.recipe.sources.values()) > 1)
    if not tally.drops.documents:
        return f"{where}: no text was found, so the corpus would be empty. Check the inputs."
    reasons = tally.drops.documents.most_common()
    sample = tally.drops.samples[reasons[0][0]][0]
    return (
        f"{where}: every document was dropped, so the corpus would be empty "
        f"({', '.join(f'{reason}: {count:,}' for reason, count in reasons)}; "
        f"the first at {sample.file}, line {sample.line}). "
        f"Check --format, --encoding and --text-field{', or add --no-clean' if plan.cleaning else ''}."
    )
