"""Fine-tune several models on a suite, over several seeds, beside the baselines."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from chinese_electra.bench.eval_jobs import EvalJob, ModelRef, load_suite, load_task_configs
from chinese_electra.bench.leaderboard import write_reports
from chinese_electra.bench.store import (
    BENCH,
    failure_messages,
    load_costs,
    load_result,
    read_results,
    save_costs,
    save_result,
)
from chinese_electra.bench.summary import BEST_BASELINE
from chinese_electra.bench.workers import Failure, default_workers, run_cells, stored_weight_bytes, visible_gpus
from chinese_electra.common.errors import UserError, require_choice, require_positive
from chinese_electra.common.log import NOTICE, logger, progress
from chinese_electra.common.paths import one_or_many, user_path
from chinese_electra.common.resolver import locate_model
from chinese_electra.common.storage import OutputFolder
from chinese_electra.finetuning.model_folder import load_defaults
from chinese_electra.tasks.baselines import BASELINES, baselines_for
from chinese_electra.tasks.settings import settings_from


@dataclass(frozen=True)
class BenchResult:
    summary: pd.DataFrame
    """As `leaderboard` returns it."""
    failures: list[str]
    """A message for each cell that failed. The same call again retries them."""
    results_csv: Path
    page: Path


def bench(
    suite: str | Path,
    models: Sequence[str | Path] | Mapping[str, str | Path],
    *,
    out: str | Path,
    seeds: int | None = None,
    first_seed: int = 0,
    tasks: Sequence[str] = (),
    baseline: str | None = None,
    workers: int | None = None,
    split: str | None = None,
    settings: Mapping[str, Any] | None = None,
    costs: bool = True,
) -> BenchResult:
    """Run every model on every task of `suite`, and write `results.csv` and the leaderboard in every format.

    The same call again does only what is missing, or what a changed model, file or setting has made stale. A call
    with other models, tasks or seeds adds them to those already in `out`.

    Args:
        suite: A suite of `benchmarks/suites`, or a YAML file of that form.
        models: Folders, hub names, `majority`, `tf-idf`, `word-overlap`, or `baselines` for those three; or a mapping
            from the names to show to those.
        out: A new or empty folder, or one from an earlier call with this suite.
        seeds: How many. By default, the suite's number.
        first_seed: Where seeds are counted from. Give each machine its own, and merge the folders with `leaderboard`.
        tasks: Only these of the suite's tasks. A table that lacks some is marked as partial.
        baseline: The name of the model that the others are compared with.
        workers: One-thread processes. By default one for each core, and at most eight for a GPU.
        split: The split to score: `tune` to choose settings. By default, the one that each task reports.
        settings: Fine-tuning settings for every model and task, over their defaults.
        costs: Whether to measure each model's speed and memory, once, before any cell runs.

    Raises:
        UserError: A model, task or setting cannot be used, before any work; or every cell failed.
    """
    folder = user_path(out)
    path, loaded = load_suite(suite)
    seeds = loaded.seeds if seeds is None else seeds
    require_positive("--seeds", seeds)
    require_positive("--workers", workers)
    if not 0 <= first_seed <= 2**32 - seeds:
        raise UserError(f"--first-seed should be from 0 to {2**32 - seeds}; found {first_seed}.")
    settings_from(settings or {})
    names = [entry.name for entry in loaded.tasks]
    for name in (tasks := one_or_many(tasks)):
        require_choice(f"task of {path.stem}", name, names)
    output = OutputFolder(folder, BENCH)
    earlier = output.earlier or {}
    if earlier and (held := earlier["suite"]["name"]) != path.stem:
        raise UserError(f"{folder} holds the suite '{held}'. Nothing was changed. Give --out a new folder.")
    model_refs = _entrants(models)
    task_configs = load_task_configs(
        path, [each for each in loaded.tasks if each.name in (tasks or names)], split, settings or {}, "--task"
    )
    # Seed by seed, so that a run which is cut short still compares every model.
    cells = [
        EvalJob(model_ref, task_config, 0 if model_ref.is_baseline else seed)
        for seed in range(first_seed, first_seed + seeds)
        for model_ref in model_refs
        for task_config in task_configs
        if not model_ref.is_baseline or (seed == first_seed and model_ref.source in baselines_for(task_config.task))
    ]
    if not cells:
        raise UserError(f"None of these baselines can do the tasks of {path.stem}. Add a model.")
    listing = _listing(cells, [entry for entry in earlier.get("cells", []) if entry["task"] in names])
    if baseline is not None:
        require_choice(
            "baseline",
            baseline,
            _comparable((entry["model"], entry["model_fingerprint"] in BASELINES) for entry in listing),
        )
    described = {"description": loaded.description, "description_zh": loaded.description_zh, "lacks": loaded.lacks}
    record = {"suite": {"name": path.stem, "tasks": names, **described}, "cells": listing}
    waiting = {entry["key"] for entry in listing} - {cell.key for cell in cells}
    old_failures = [failure for failure in earlier.get("failures", []) if failure["key"] in waiting]

    with output.locked():
        BENCH.write(folder, record | {"failures": old_failures})
        if costs:
            _measure_missing_costs(model_refs, folder)
        failures = _run_missing(cells, folder, workers)
        BENCH.write(folder, record | {"failures": old_failures + failures})
        messages = failure_messages(failures)
        if not (results := read_results(folder)):
            raise UserError(f"Every cell failed. {messages[0]}")
        if baseline not in _comparable((result["model"], result["baseline"]) for result in results):
            baseline = None  # its cells all failed
        summary = write_reports(folder, results, baseline=baseline, failures=failure_messages(old_failures) + messages)
    return BenchResult(summary, messages, folder / "results.csv", folder / "leaderboard.html")


def _comparable(models: Iterable[tuple[str, bool]]) -> list[str]:
    """What `--baseline` may name, given each model's name and whether it is a baseline."""
    found = dict(models)
    return [*found, *[BEST_BASELINE] * any(found.values())]


def _entrants(models: Sequence[str | Path] | Mapping[str, str | Path]) -> list[ModelRef]:
    if isinstance(models, str | Path):
        models = [models]
    if not models:
        raise UserError("Give at least one --model.")
    model_refs: dict[str, ModelRef] = {}
    for name, model in (models if isinstance(models, Mapping) else {str(model): model for model in models}).items():
        if model == "baselines":
            model_refs |= {each: ModelRef(each, each, each) for each in BASELINES}
        elif model in BASELINES:
            model_refs[name] = ModelRef(name, str(model), str(model))
        else:
            model_refs[name] = resolve_model_ref(name, model)
    return list(model_refs.values())


def resolve_model_ref(name: str, model: str | Path) -> ModelRef:
    source, fingerprint = locate_model(model)
    from chinese_electra.finetuning import loading  # baselines alone need no torch

    config = loading.load_config(source)
    loading.load_tokenizer(source, config)  # only to refuse it now
    return ModelRef(name, source, fingerprint, loading.model_traits(config), load_defaults(source))


def _measure_missing_costs(model_refs: Sequence[ModelRef], folder: Path) -> None:
    for model_ref in model_refs:
        if not model_ref.is_baseline and load_costs(folder, model_ref.fingerprint) is None:
            from chinese_electra.bench.costs import measure_costs

            try:
                save_costs(folder, model_ref.fingerprint, measure_costs(model_ref.source))
            except Exception as error:  # as with a cell, one model's failure must not end the rest
                logger.log(NOTICE, f"The costs of {model_ref.name} could not be measured: {error}")


def _listing(cells: Sequence[EvalJob], earlier: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """These cells, with the earlier ones that can still be compared with them."""
    current = [
        {
            "model": cell.model_ref.name,
            "task": cell.task_config.task.name,
            "seed": cell.seed,
            "model_fingerprint": cell.model_ref.fingerprint,
            "conditions": cell.task_config.conditions,
            "recipe": cell.config_hash,
            "key": cell.key,
        }
        for cell in cells
    ]
    weights = {entry["model"]: entry["model_fingerprint"] for entry in current}
    conditions = {entry["task"]: entry["conditions"] for entry in current}
    recipes = {(entry["model"], entry["task"]): entry["recipe"] for entry in current}
    kept, stale = [], Counter[str]()
    for entry in earlier:
        model, task = entry["model"], entry["task"]
        if weights.get(model, entry["model_fingerprint"]) != entry["model_fingerprint"]:
            stale[f"{model} has other weights now, so its earlier results are replaced"] += 1
        elif recipes.get((model, task), entry["recipe"]) != entry["recipe"]:
            stale[f"{model} has other data or settings now, so its earlier results are replaced"] += 1
        elif (model, task) in recipes:  # its own settings are the same, whatever became of other models'
            kept.append(entry | {"conditions": conditions[task]})
        elif conditions.get(task, entry["conditions"]) != entry["conditions"]:
            stale[f"{model} ran with other data or settings, and is left out unless it is named again"] += 1
        else:
            kept.append(entry)
    for message, count in stale.items():
        logger.info(f"{message} ({count} cells).")
    return kept + [entry for entry in current if entry not in kept]


def _run_missing(cells: Sequence[EvalJob], folder: Path, workers: int | None) -> list[dict[str, str]]:
    missing = list({cell.key: cell for cell in cells if load_result(folder, cell.key) is None}.values())
    if not missing:
        return []
    gpus = [] if all(cell.model_ref.is_baseline for cell in missing) else visible_gpus()
    sizes = map(stored_weight_bytes, {cell.model_ref.source for cell in missing if not cell.model_ref.is_baseline})
    workers = min(workers or default_workers(sizes, gpus), len(missing))
    logger.info(f"Benchmark: {len(missing)} of {len(cells)} cells to run, {workers} at a time.")
    failures = []
    with (
        progress("Benchmark", len(missing)) as advance,
        closing(run_cells(missing, workers, advance, gpus)) as finished,
    ):
        for cell, outcome in finished:
            if isinstance(outcome, Failure):
                failures.append(
                    {"cell": str(cell), "key": cell.key, "message": outcome.message, "details": outcome.details}
                )
                logger.log(NOTICE, f"  {cell} failed: {outcome.message}")
            else:
                save_result(folder, cell.key, outcome)
                score = f"{outcome['headline']} {outcome['metrics'][outcome['headline']]:.1f}"
                logger.info(f"  {cell}: {score}" + " (collapsed)" * outcome.get("collapsed", False))
    return failures
