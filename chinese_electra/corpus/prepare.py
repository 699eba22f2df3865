"""From raw text to a stored corpus: open the output folder, run the stages in order, and write the manifest."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import Any

from chinese_electra import __version__
from chinese_electra.common.errors import UserError, require_choice
from chinese_electra.common.log import format_bytes, logger
from chinese_electra.common.machine import usable_cores
from chinese_electra.common.paths import user_path
from chinese_electra.common.schema import override
from chinese_electra.common.storage import OutputFolder, RecordFormat
from chinese_electra.corpus.cleaning import CleaningSettings
from chinese_electra.corpus.inspect import describe_shortfall, inspect
from chinese_electra.corpus.plan import (
    CorpusPlan,
    estimate_recipe,
    find_source_inputs,
    identity_changes,
    is_remote,
    refuse_output_among_inputs,
)
from chinese_electra.corpus.recipes import BUILD_VOCABULARY, STARTER_PREFIX, Recipe, chosen_cleaning, resolve_recipe
from chinese_electra.corpus.shards import CORPUS_RECORD, MIN_SEQ_LEN, Corpus, CorpusSource, write_manifest
from chinese_electra.corpus.stages.chunking import Chunk, ChunksChangedError, has_only_read, read_sources
from chinese_electra.corpus.stages.executors import ExecutorConfig, open_executor
from chinese_electra.corpus.stages.filtering import (
    begin_decontamination,
    check_decontamination,
    clean_chunks,
    overlap_index,
)
from chinese_electra.corpus.stages.stage import CorpusStats, Executor, Result
from chinese_electra.corpus.stages.tokenizing import (
    SHARD_FOLDER,
    Encode,
    Pack,
    encode_chunks,
    pack_parts,
    vocabulary_of,
)
from chinese_electra.corpus.starter import write_starter_corpus
from chinese_electra.readers import Input, ReadOptions, describe_inputs, find_inputs
from chinese_electra.text.segmenters import SEGMENTERS, resolve_segmenter
from chinese_electra.text.vocabulary_sources import load_vocabulary

UNFINISHED_RECORD = RecordFormat("unfinished corpus", "unfinished.json", 1, "chinese-electra prepare")
_CHANGES_NAMED = 5
_SECONDS_PER_WORKER = 2
"""By default, a worker is started only for this much estimated work."""


def prepare(
    inputs: str | Path | Sequence[str | Path],
    *,
    out: str | Path | None = None,
    seq_len: int | None = None,
    vocab: str | Path | None = None,
    segmenter: str = "rjieba",
    workers: int | None = None,
    clean: bool = True,
    format: str | None = None,
    encoding: str | None = None,
    text_field: str | None = None,
    user_dictionaries: Sequence[str | Path] = (),
    ltp_model: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    keep_out: Sequence[str | Path] = (),
    executor: str = "local",
    sbatch: Mapping[str, str] | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
) -> dict[str, Any]:
    """Read, clean, segment and tokenize text into a corpus for pretraining.

    Repeating a call resumes it if it was interrupted, and does nothing if it finished.

    Args:
        inputs: Files, folders, globs or hub data sets, each of which becomes a source; or one corpus recipe, by its
            name (`quickstart`, `wikipedia`, `20g`, `180g`) or as a YAML file.
        out: A new or empty folder, or the folder of an earlier call. Only a dry run can do without.
        seq_len: The sequence length that `pretrain` will default to. It does not change the stored tokens.
        vocab: `build`, a folder with a `vocab.txt`, or a model on the hub. By default the recipe's, else
            `bert-base-chinese`.
        segmenter: `rjieba`, `jieba`, `ltp` or `none`.
        workers: Processes, or tasks on a cluster. By default every usable core. The corpus does not depend on it.
        clean: False turns off the filters and de-duplication.
        format: Overrides the format detected in each file.
        encoding: Overrides the encoding detected in each file.
        text_field: Overrides the key or column detected as the text.
        user_dictionaries: Files of extra words, for `jieba`.
        ltp_model: A folder or hub name, for `ltp`. By default `LTP/legacy`.
        overrides: Recipe and cleaning settings, such as `{"script": "simplified", "budget_gb": 2}`.
        keep_out: More evaluation files. Unlike `benchmarks`, they may differ from the call that began the corpus.
        executor: `local`, `slurm` or `ray`. On a cluster, the inputs and `out` must be on a shared file system.
        sbatch: Options of the Slurm jobs, such as `{"partition": "cpu"}`.
        overwrite: Replace the corpus or unfinished work in `out`. Nothing else is ever replaced.
        dry_run: Write nothing, and estimate the download, disk and time instead.

    Returns:
        What `inspect` returns. For a dry run: `text_bytes`, `download_bytes`, `disk_bytes`, `corpus_bytes`, `tokens`,
        `seconds`, `workers` and `sources`.

    Raises:
        UserError: An input, a setting or `out` cannot be used.
    """
    if seq_len is not None and seq_len < MIN_SEQ_LEN:
        raise UserError(f"--seq-len should be {MIN_SEQ_LEN} or more; found {seq_len}.")
    require_choice("segmenter", segmenter, SEGMENTERS)
    config = ExecutorConfig(executor, usable_cores() if workers is None else workers, sbatch or {})
    recipe = resolve_recipe(inputs, overrides or {}, format=format, encoding=encoding, text_field=text_field)
    if not clean and recipe.cleaning != resolve_recipe(inputs, {}).cleaning:
        raise UserError("--no-clean turns off the cleaning that --set changes. Leave one of them out.")
    if out is not None:
        destination = Destination(user_path(out).absolute())
        refuse_output_among_inputs(recipe, destination.path)
    if dry_run:
        return asdict(estimate_recipe(recipe, segmenter=segmenter, workers=config.workers, clean=clean))
    if out is None:
        raise UserError("--out is missing. Name a folder for the corpus.")

    config.check_available(destination.path)
    vocab = recipe.vocab if vocab is None else vocab
    chosen = chosen_cleaning(inputs, overrides or {})
    cleaning = recipe.cleaning if overwrite or not clean else destination.with_stored_defaults(recipe.cleaning, chosen)
    plan = CorpusPlan(
        recipe=recipe,
        inputs={name: find_source_inputs(recipe, name) for name in recipe.sources},
        segmenter=resolve_segmenter(segmenter, user_dictionaries, ltp_model),
        vocabulary=None if vocab == BUILD_VOCABULARY else load_vocabulary(vocab),
        cleaning=cleaning if clean else None,
        chosen=chosen,
    )
    more_files = [*map(user_path, keep_out)]
    with destination.locked():
        if destination.begin(identity := plan.identity(), overwrite):
            config = _announce(plan, destination, config, workers)
            cleared_of = begin_decontamination(plan.cleaning, more_files, destination.work)
            _make_corpus(plan, {"settings": identity, "cleared_of": cleared_of}, destination, config, seq_len)
        else:
            check_decontamination(plan.cleaning, more_files, Corpus(destination.path))
            _update_manifest(recipe, Corpus(destination.path), seq_len)
        destination.clear_work()
    return inspect(destination.path)


class Destination(OutputFolder):
    """The folder given to `prepare --out`: new, finished, or holding work that can be resumed."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, CORPUS_RECORD, UNFINISHED_RECORD)

    @property
    def work(self) -> Path:
        return self.path / "work"

    def with_stored_defaults(self, cleaning: CleaningSettings, chosen: frozenset[str]) -> CleaningSettings:
        """A setting that neither the first command nor this one gives keeps the value that the corpus began with."""
        stored = (self.earlier or {}).get("settings", {})
        given = chosen | set(stored.get("chosen", ()))
        defaults = {key: value for key, value in (stored.get("cleaning") or {}).items() if key not in given}
        settled = override(cleaning, defaults, str(self.path))
        if kept := [f"{key}={value}" for key, value in asdict(settled).items() if value != getattr(cleaning, key)]:
            logger.info(f"{self.path} keeps the settings that it began with: {', '.join(kept)}.")
        return settled

    def begin(self, identity: dict[str, Any], overwrite: bool) -> bool:
        """Get ready to work, with the folder locked. Return False if the corpus is already there."""
        earlier, finished = self.earlier, CORPUS_RECORD.exists(self.path)
        if earlier is not None and overwrite:
            UNFINISHED_RECORD.write(self.path, {"settings": {}})  # the folder stays ours if this is cut short
            (self.path / CORPUS_RECORD.file_name).unlink(missing_ok=True)
            self._remove(SHARD_FOLDER, "tokenizer", self.work.name)
        elif earlier is not None:
            changes = identity_changes(earlier.get("settings", {}), identity)
            if changes and (finished or not has_only_read(self.work)):
                more = f"; and {len(changes) - _CHANGES_NAMED} more" if len(changes) > _CHANGES_NAMED else ""
                raise UserError(
                    f"{self.path} holds {'a' if finished else 'an unfinished'} corpus made from other inputs or "
                    f"settings ({'; '.join(changes[:_CHANGES_NAMED])}{more}). Nothing was changed. "
                    "Use another --out, or add --overwrite to replace it."
                )
            if finished:
                return False
            if changes:
                overlap_index(self.work).unlink(missing_ok=True)
            logger.info(f"Resuming the unfinished work in {self.path}.")
        UNFINISHED_RECORD.write(self.path, {"release": __version__, "settings": identity})
        return True

    def clear_work(self) -> None:
        if UNFINISHED_RECORD.exists(self.path):
            self._remove(self.work.name)
            (self.path / UNFINISHED_RECORD.file_name).unlink()

    def _remove(self, *names: str) -> None:
        for name in names:
            if (self.path / name).exists():
                shutil.rmtree(self.path / name)


class EmptyCorpusError(UserError):
    """Not one document was left."""


def _announce(
    plan: CorpusPlan, destination: Destination, config: ExecutorConfig, asked_workers: int | None
) -> ExecutorConfig:
    """Log what was detected, and choose the number of workers."""
    for line in _detected(plan):
        logger.info(line)
    if repeated := plan.repeated_inputs():
        copies = "its second copy is dropped as duplicates" if plan.removes_duplicates else "it is stored twice"
        files = f"{repeated[0]} and others" if len(repeated) > 1 else repeated[0]
        logger.warning(f"more than one input names {files}, so {copies}.")
    estimate = estimate_recipe(
        plan.recipe, segmenter=plan.segmenter.name, workers=1, clean=bool(plan.cleaning), inputs=plan.inputs
    )
    if not destination.work.exists() and (free := shutil.disk_usage(destination.path).free) < estimate.disk_bytes:
        logger.warning(f"this may need {format_bytes(estimate.disk_bytes)} of disk, and {format_bytes(free)} is free.")
    if asked_workers is not None or any(map(is_remote, chain(*plan.inputs.values()))):  # whose size may be unknown
        return config
    return replace(config, workers=max(1, min(config.workers, int(estimate.seconds / _SECONDS_PER_WORKER))))


def _detected(plan: CorpusPlan) -> list[str]:
    return describe_inputs(chain(*plan.inputs.values()))


def _make_corpus(
    plan: CorpusPlan,
    details: dict[str, Any],
    destination: Destination,
    config: ExecutorConfig,
    seq_len: int | None,
) -> None:
    try:
        with open_executor(config, destination.work) as executor:
            sources, fingerprint, report = _run_stages(plan, executor, destination.path, destination.work)
    except EmptyCorpusError:
        destination.clear_work()
        raise
    details = details | {"report": {"detected": _detected(plan), **report}}
    write_manifest(destination.path, _with_weights_and_licences(sources, plan.recipe), fingerprint, seq_len, details)


def _update_manifest(recipe: Recipe, corpus: Corpus, seq_len: int | None) -> None:
    """Another sequence length or mix needs only the manifest changed."""
    sources, seq_len = _with_weights_and_licences(corpus.sources, recipe), seq_len or corpus.seq_len
    if (sources, seq_len) == (corpus.sources, corpus.seq_len):
        logger.info(f"{corpus.folder} is already prepared.")
    else:
        details = {key: value for key, value in corpus.manifest.items() if key in ("settings", "cleared_of", "report")}
        write_manifest(corpus.folder, sources, corpus.fingerprint, seq_len, details)
        logger.info(f"{corpus.folder} is already prepared; its sequence length and source weights were updated.")


def _with_weights_and_licences(sources: Sequence[CorpusSource], recipe: Recipe) -> list[CorpusSource]:
    return [
        replace(source, weight=recipe.sources[source.name].weight, licence=recipe.sources[source.name].licence)
        for source in sources
    ]


def _run_stages(plan: CorpusPlan, executor: Executor, out: Path, work: Path) -> tuple[list[CorpusSource], str, Result]:
    """Return the stored sources, their fingerprint and the report."""
    chunks, stats = _read(plan, executor, work)
    for name, sizes in stats.short_sources.items():
        logger.warning(f"{describe_shortfall(name, **sizes)} The corpus will be that much smaller.")
    if chunks and plan.cleaning:
        chunks = clean_chunks(executor, work, chunks, plan.cleaning, stats)
    vocabulary = plan.vocabulary or vocabulary_of(executor, work, chunks)
    parts = encode_chunks(executor, Encode(work, vocabulary, plan.segmenter, plan.recipe.heldout_share), chunks, stats)
    if not parts:
        raise EmptyCorpusError(_explain_emptiness(plan, stats))

    shards, fingerprint = pack_parts(executor, Pack(work, out, vocabulary), parts)
    vocabulary.save(out / "tokenizer")
    sources = [CorpusSource(name, splits["train"], splits["heldout"]) for name, splits in shards.items()]
    kept = {source.name: sum(shard.documents for shard in source.train + source.heldout) for source in sources}
    for name in plan.inputs:
        _warn_of_heavy_loss(name, kept.get(name, 0), stats.dropped_by_source[name])
    return sources, fingerprint, stats.report()


def _warn_of_heavy_loss(source: str, kept: int, dropped: int) -> None:
    if not kept:
        logger.warning(f"no document of the source '{source}' was kept, so the corpus does not list it.")
    elif dropped > kept:
        logger.warning(
            f"{dropped:,} of the {kept + dropped:,} documents of the source '{source}' were dropped. "
            "Read them with `inspect --drops`; if they were misread, set --format, --encoding or --text-field."
        )


def _read(plan: CorpusPlan, executor: Executor, work: Path) -> tuple[list[Chunk], CorpusStats]:
    stats = CorpusStats()
    inputs = {name: [*found, *_starter_inputs(plan, name, work)] for name, found in plan.inputs.items()}
    budgets = {name: plan.recipe.budget_bytes(name) for name in inputs}
    try:
        return read_sources(executor, work, inputs, budgets, stats), stats
    except ChunksChangedError:
        logger.info("The inputs are now read in other pieces, so the work begins again, with its stored settings.")
        # In one step, so that a kill leaves no job that counts as done without its files.
        (work / "done").replace(tempfile.mkdtemp(dir=work))
        for folder in filter(Path.is_dir, work.iterdir()):
            if folder.name != "tasks":
                shutil.rmtree(folder)
        return _read(plan, executor, work)


def _starter_inputs(plan: CorpusPlan, source: str, work: Path) -> list[Input]:
    inputs = []
    for spec in plan.recipe.locations(source):
        if spec.startswith(STARTER_PREFIX):
            name = spec.removeprefix(STARTER_PREFIX)
            paths = write_starter_corpus(work / "starter")
            require_choice("starter text", name, paths)
            (found,) = find_inputs(str(paths[name]), ReadOptions(format="jsonl", encoding="utf-8", field="text"))
            inputs.append(replace(found, name=spec, stamp=spec))
    return inputs


def _explain_emptiness(plan: CorpusPlan, stats: CorpusStats) -> str:
    first, *others = (spec for source in plan.recipe.sources.values() for spec in source.input)
    where = f"{first} and the other inputs" if others else first
    if not stats.drops.documents:
        return f"{where}: no text was found, so the corpus would be empty. Check the inputs."
    reasons = stats.drops.documents.most_common()
    sample = stats.drops.samples[reasons[0][0]][0]
    return (
        f"{where}: every document was dropped, so the corpus would be empty "
        f"({', '.join(f'{reason}: {count:,}' for reason, count in reasons)}; "
        f"the first at {sample.file}, line {sample.line}). "
        f"Check --format, --encoding and --text-field{', or add --no-clean' if plan.cleaning else ''}."
    )
