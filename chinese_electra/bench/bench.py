"""Fine-tune several models on a suite, over several seeds, beside the baselines."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from chinese_electra.bench.eval_jobs import EvalJob, ModelRef, load_suite, load_task_configs, resolve_model_ref
from chinese_electra.bench.leaderboard import write_files
from chinese_electra.bench.migration import migrate_listing
from chinese_electra.bench.store import BENCH, Store, failure_messages, headline_score, read_results
from chinese_electra.bench.summary import BEST_BASELINE, Report
from chinese_electra.bench.workers import Failure, default_workers, run_jobs, visible_gpus
from chinese_electra.common.errors import UserError, require_choice, require_positive
from chinese_electra.common.log import NOTICE, logger
from chinese_electra.common.paths import one_or_many, user_path
from chinese_electra.common.storage import OutputFolder
from chinese_electra.tasks.baselines import BASELINES, baselines_for
from chinese_electra.tasks.settings import settings_from

Models = Sequence[str | Path] | Mapping[str, str | Path]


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
    models: Models,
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
        workers: Single-threaded processes. By default one for each core, and at most eight for a GPU.
        split: The split to score: `tune` to choose settings. By default, the one that each task reports.
        settings: Fine-tuning settings for every model and task, over their defaults.
        costs: Whether to measure each model's speed and memory, once, before any cell runs.

    Raises:
        UserError: A model, task or setting cannot be used, before any work; or every cell failed.
    """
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
    output = OutputFolder(user_path(out), BENCH)
    if output.earlier and (held := output.earlier["suite"]["name"]) != path.stem:
        raise UserError(f"{output.path} holds the suite '{held}'. Nothing was changed. Give --out a new folder.")
    model_refs = _resolve_models(models)
    entries = [entry for entry in loaded.tasks if entry.name in (tasks or names)]
    task_configs = load_task_configs(path, entries, split, settings or {}, "--task")
    # Seed by seed, so that a run which is cut short still compares every model.
    jobs = [
        EvalJob(model, config, 0 if model.is_baseline else seed)
        for seed in range(first_seed, first_seed + seeds)
        for model in model_refs
        for config in task_configs
        if not model.is_baseline or (seed == first_seed and model.source in baselines_for(config.task))
    ]
    if not jobs:
        raise UserError(f"None of these baselines can do the tasks of {path.stem}. Add a model.")
    described = {"description": loaded.description, "description_zh": loaded.description_zh, "lacks": loaded.lacks}
    return _run(jobs, {"name": path.stem, "tasks": names, **described}, output, baseline, workers, costs)


def _run(
    jobs: Sequence[EvalJob],
    suite: Mapping[str, Any],
    output: OutputFolder,
    baseline: str | None,
    workers: int | None,
    costs: bool,
) -> BenchResult:
    folder, store, earlier = output.path, Store(output.path), output.earlier or {}
    current = [_entry(job) for job in jobs]
    stored = [entry for entry in earlier.get("cells", []) if entry["task"] in suite["tasks"]]
    if baseline is not None:
        require_choice("baseline", baseline, _baseline_choices([*stored, *current]))

    with output.locked():
        listing = _merge_listings(current, migrate_listing(store, stored, jobs))
        not_retried = {entry["key"] for entry in listing} - {job.key for job in jobs}
        old_failures = [failure for failure in earlier.get("failures", []) if failure["key"] in not_retried]
        BENCH.write(folder, {"suite": suite, "cells": listing, "failures": old_failures})
        if costs:
            _measure_missing_costs(jobs, store)
        failures = _run_missing(jobs, store, workers)
        BENCH.write(folder, {"suite": suite, "cells": listing, "failures": old_failures + failures})
        messages = failure_messages(failures)
        if not (results := read_results(folder)):
            raise UserError(f"Every cell failed. {messages[0]}")
        if baseline not in _baseline_choices(results):  # its cells all failed
            baseline = None
        report = Report.of(results, baseline=baseline, failures=failure_messages(old_failures) + messages)
        write_files(folder, report, None)
    return BenchResult(report.summary, messages, folder / "results.csv", folder / "leaderboard.html")


def _baseline_choices(cells: Sequence[Mapping[str, Any]]) -> list[str]:
    names = list(dict.fromkeys(cell["model"] for cell in cells))
    return [*names, BEST_BASELINE] if any(cell["model_fingerprint"] in BASELINES for cell in cells) else names


def _resolve_models(models: Models) -> list[ModelRef]:
    named = models if isinstance(models, Mapping) else {str(model): model for model in one_or_many(models)}
    if not named:
        raise UserError("Give at least one --model.")
    model_refs: dict[str, ModelRef] = {}
    for name, model in named.items():
        if model == "baselines":
            model_refs |= {each: ModelRef(each, each, each) for each in BASELINES}
        elif model in BASELINES:
            model_refs[name] = ModelRef(name, str(model), str(model))
        else:
            model_refs[name] = resolve_model_ref(name, model)
    return list(model_refs.values())


def _entry(job: EvalJob) -> dict[str, Any]:
    """A job's line in `bench.json`."""
    return {
        "model": job.model_ref.name,
        "task": job.task_config.task.name,
        "seed": job.seed,
        "model_fingerprint": job.model_ref.fingerprint,
        "conditions": job.task_config.conditions,
        "recipe": job.config_hash,
        "key": job.key,
    }


def _merge_listings(current: Sequence[dict[str, Any]], earlier: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """The current cells, after the earlier ones that can still be compared with them."""
    weights = {entry["model"]: entry["model_fingerprint"] for entry in current}
    conditions = {entry["task"]: entry["conditions"] for entry in current}
    config_hashes = {(entry["model"], entry["task"]): entry["recipe"] for entry in current}
    kept, stale = [], Counter[str]()
    for entry in earlier:
        model, task = entry["model"], entry["task"]
        if weights.get(model, entry["model_fingerprint"]) != entry["model_fingerprint"]:
            stale[f"{model} has other weights now, so its earlier results are replaced"] += 1
        elif config_hashes.get((model, task), entry["recipe"]) != entry["recipe"]:
            stale[f"{model} has other data or settings now, so its earlier results are replaced"] += 1
        elif (model, task) in config_hashes:  # only the rules for other models can have changed
            kept.append(entry | {"conditions": conditions[task]})
        elif conditions.get(task, entry["conditions"]) != entry["conditions"]:
            stale[f"{model} ran with other data or settings, and is left out unless it is named again"] += 1
        else:
            kept.append(entry)
    for message, count in stale.items():
        logger.info(f"{message} ({count} cells).")
    return kept + [entry for entry in current if entry not in kept]


def _measure_missing_costs(jobs: Sequence[EvalJob], store: Store) -> None:
    for model in {job.model_ref.fingerprint: job.model_ref for job in jobs}.values():
        if not model.is_baseline and store.load("costs", model.fingerprint) is None:
            from chinese_electra.bench.costs import measure_costs

            try:
                store.save("costs", model.fingerprint, {"costs": measure_costs(model.source)})
            except Exception as error:  # one model's failure must not stop the rest
                logger.log(NOTICE, f"The costs of {model.name} could not be measured: {error}")


def _run_missing(jobs: Sequence[EvalJob], store: Store, workers: int | None) -> list[dict[str, str]]:
    """Returns a record of each failure."""
    missing = list({job.key: job for job in jobs if store.load("cells", job.key) is None}.values())
    if not missing:
        return []
    gpus = [] if all(job.model_ref.is_baseline for job in missing) else visible_gpus()
    workers = min(workers or default_workers((job.weight_bytes for job in missing), gpus), len(missing))
    failures = []
    with closing(run_jobs("Benchmark", missing, workers, gpus)) as finished:
        for job, outcome in finished:
            if isinstance(outcome, Failure):
                failures.append({"cell": str(job), "key": job.key, **asdict(outcome)})
            else:
                store.save("cells", job.key, outcome)
                collapsed = " (collapsed)" if outcome.get("collapsed") else ""
                logger.info(f"  {job}: {outcome['headline']} {headline_score(outcome):.1f}{collapsed}")
    return failures
