"""From raw text to a stored corpus."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import Any

from chinese_electra.common.arguments import user_path
from chinese_electra.common.errors import UserError, require_choice
from chinese_electra.common.machine import usable_cores
from chinese_electra.common.progress import format_bytes, say
from chinese_electra.common.storage import locked_folder
from chinese_electra.corpus.destination import Destination
from chinese_electra.corpus.estimate import estimate_recipe
from chinese_electra.corpus.inspect import inspect
from chinese_electra.corpus.plan import Plan, find_source_inputs, is_remote, refuse_output_among_inputs
from chinese_electra.corpus.recipes import BUILD_VOCABULARY, Recipe, chosen_cleaning, resolve_recipe
from chinese_electra.corpus.stages.clearing import begin_clearing, check_clearing
from chinese_electra.corpus.stages.executors import open_executor
from chinese_electra.corpus.stages.placement import Placement
from chinese_electra.corpus.stages.sequence import EmptyCorpusError, run_stages
from chinese_electra.corpus.store import SHORTEST_ROW, Corpus, Source, write_manifest
from chinese_electra.readers import describe_inputs
from chinese_electra.text.segmenters import SEGMENTERS, resolve_segmenter
from chinese_electra.text.vocabulary_sources import load_vocabulary

Inputs = str | Path | Sequence[str | Path]

_SECONDS_WORTH_A_WORKER = 2


def prepare(
    inputs: Inputs,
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

    The same call again goes on where an interrupted one stopped, and does nothing to a finished corpus.

    Args:
        inputs: Files, folders, globs or hub data sets, each of which becomes a source; or one corpus recipe, by its
            name (`quickstart`, `wikipedia`, `20g`, `180g`) or as a YAML file.
        out: A new or empty folder, or the folder of an earlier call. Only a dry run can do without.
        seq_len: The row length that `pretrain` will default to. It does not change the stored tokens.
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
    if seq_len is not None and seq_len < SHORTEST_ROW:
        raise UserError(f"--seq-len should be {SHORTEST_ROW} or more; found {seq_len}.")
    require_choice("segmenter", segmenter, SEGMENTERS)
    placement = Placement(executor, usable_cores() if workers is None else workers, sbatch or {})
    recipe = resolve_recipe(inputs, overrides or {}, format=format, encoding=encoding, text_field=text_field)
    if not clean and recipe.cleaning != resolve_recipe(inputs, {}).cleaning:
        raise UserError("--no-clean turns off the cleaning that --set changes. Leave one of them out.")
    if out is not None:
        destination = Destination(user_path(out).absolute())
        destination.check()
        refuse_output_among_inputs(recipe, destination.folder)
    if dry_run:
        return asdict(estimate_recipe(recipe, segmenter=segmenter, workers=placement.workers, clean=clean))
    if out is None:
        raise UserError("--out is missing. Name a folder for the corpus.")

    placement.check_available(destination.folder)
    vocab = recipe.vocab if vocab is None else vocab
    chosen = chosen_cleaning(inputs, overrides or {})
    cleaning = recipe.cleaning if overwrite or not clean else destination.with_stored_defaults(recipe.cleaning, chosen)
    plan = Plan(
        recipe=recipe,
        inputs={name: find_source_inputs(recipe, name) for name in recipe.sources},
        segmenter=resolve_segmenter(segmenter, user_dictionaries, ltp_model),
        vocabulary=None if vocab == BUILD_VOCABULARY else load_vocabulary(vocab),
        cleaning=cleaning if clean else None,
        chosen=chosen,
    )
    more_files = [*map(user_path, keep_out)]
    with locked_folder(destination.folder):
        if destination.begin(identity := plan.identity(), overwrite):
            placement = _announce(plan, destination, placement, workers)
            cleared_of = begin_clearing(plan.cleaning, more_files, destination.work)
            _make_corpus(plan, {"settings": identity, "cleared_of": cleared_of}, destination, placement, seq_len)
        else:
            check_clearing(plan.cleaning, more_files, Corpus(destination.folder))
            _relabel_corpus(recipe, Corpus(destination.folder), seq_len)
        destination.clear_work()
    return inspect(destination.folder)


def _announce(plan: Plan, destination: Destination, placement: Placement, asked_workers: int | None) -> Placement:
    """Say what was detected, and settle the number of workers."""
    for line in _detected(plan):
        say(line)
    if repeated := plan.repeated_inputs():
        copies = "its second copy is dropped as duplicates" if plan.removes_duplicates else "it is stored twice"
        say(f"Warning: more than one input names {repeated[0]}{' and others' * (len(repeated) > 1)}, so {copies}.")
    estimate = estimate_recipe(
        plan.recipe, segmenter=plan.segmenter.name, workers=1, clean=bool(plan.cleaning), inputs=plan.inputs
    )
    if not destination.work.exists() and (free := shutil.disk_usage(destination.folder).free) < estimate.disk_bytes:
        say(f"Warning: this may need {format_bytes(estimate.disk_bytes)} of disk, and {format_bytes(free)} is free.")
    if asked_workers is not None or any(map(is_remote, chain(*plan.inputs.values()))):  # whose size may be unknown
        return placement
    return replace(placement, workers=max(1, min(placement.workers, int(estimate.seconds / _SECONDS_WORTH_A_WORKER))))


def _detected(plan: Plan) -> list[str]:
    return describe_inputs(chain(*plan.inputs.values()))


def _make_corpus(
    plan: Plan, details: dict[str, Any], destination: Destination, placement: Placement, seq_len: int | None
) -> None:
    try:
        with open_executor(placement, destination.work) as executor:
            outcome = run_stages(plan, executor, destination.folder, destination.work)
    except EmptyCorpusError:
        destination.clear_work()
        raise
    details = details | {"report": {"detected": _detected(plan), **outcome.report}}
    write_manifest(destination.folder, _labelled(outcome.sources, plan.recipe), outcome.fingerprint, seq_len, details)


def _relabel_corpus(recipe: Recipe, corpus: Corpus, seq_len: int | None) -> None:
    """Another row length or mix needs only the manifest changed."""
    sources, seq_len = _labelled(corpus.sources, recipe), seq_len or corpus.seq_len
    if (sources, seq_len) == (corpus.sources, corpus.seq_len):
        say(f"{corpus.folder} is already prepared.")
    else:
        details = {key: value for key, value in corpus.manifest.items() if key in ("settings", "cleared_of", "report")}
        write_manifest(corpus.folder, sources, corpus.fingerprint, seq_len, details)
        say(f"{corpus.folder} is already prepared; its row length and source weights are now the ones given.")


def _labelled(sources: Sequence[Source], recipe: Recipe) -> list[Source]:
    return [
        replace(source, weight=recipe.sources[source.name].weight, licence=recipe.sources[source.name].licence)
        for source in sources
    ]
