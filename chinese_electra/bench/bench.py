"""Fine-tune several models on a suite or on a user's own file, over several seeds, beside the baselines."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from chinese_electra.bench.eval_jobs import (
    EvalJob,
    ModelRef,
    Suite,
    SuiteTask,
    TaskConfig,
    load_suite,
    load_task_configs,
)
from chinese_electra.bench.leaderboard import write_files
from chinese_electra.bench.migration import migrate_listing
from chinese_electra.bench.models import Models, resolved_models
from chinese_electra.bench.store import BENCH, Result, Store, failure_messages, headline_score, read_results
from chinese_electra.bench.submission import Submission
from chinese_electra.bench.summary import BEST_BASELINE, Report
from chinese_electra.bench.workers import Failure, default_workers, run_jobs, visible_gpus
from chinese_electra.common.errors import UserError, require_choice, require_positive
from chinese_electra.common.log import NOTICE, logger
from chinese_electra.common.paths import one_or_many, user_path
from chinese_electra.common.storage import OutputFolder
from chinese_electra.readers.columns import Columns
from chinese_electra.tasks.baselines import BASELINES, baselines_for
from chinese_electra.tasks.own_files import task_from_files
from chinese_electra.tasks.settings import settings_from
from chinese_electra.tasks.subsets import with_split


@dataclass(frozen=True)
class BenchResult:
    summary: pd.DataFrame
    """As `leaderboard` returns it."""
    failures: list[str]
    """A message for each cell that failed. The same call again retries them."""
    results_csv: Path
    page: Path
    submitted: list[Path]
    """The files that `submit` wrote."""


def bench(
    suite: str | Path | None = None,
    models: Models = (),
    *,
    out: str | Path | None = None,
    train: str | Path | None = None,
    dev: str | Path | None = None,
    kind: str | None = None,
    text_column: str | None = None,
    pair_column: str | None = None,
    label_column: str | None = None,
    label_separator: str | None = None,
    encoding: str | None = None,
    offsets: str | None = None,
    seeds: int | None = None,
    first_seed: int = 0,
    tasks: Sequence[str] = (),
    baseline: str | None = None,
    workers: int | None = None,
    split: str | None = None,
    settings: Mapping[str, Any] | None = None,
    costs: bool = True,
    submit: str | Path | None = None,
) -> BenchResult:
    """Run every model on every task of `suite`, or on the file `train`. Write `results.csv` and the leaderboard.

    The same call again does only what is missing, or what a changed model, file or setting has made stale. A call
    with other models, tasks or seeds adds them to those already in `out`.

    Args:
        suite: A suite of `benchmarks/suites` or a single task, by its name or as a YAML file.
        models: Folders, hub names, pretraining runs (`RUN` for the newest checkpoint, or `RUN@STEP`), `majority`,
            `tf-idf`, `word-overlap`, or `baselines` for those three; or a mapping from the names to show to those.
        out: A new or empty folder, or one from an earlier call with this suite. By default `runs/bench-NAME`.
        train: A labelled file, in place of `suite`. It is read, split and fine-tuned on as `finetune` does it.
        dev, kind, text_column, pair_column, label_column, label_separator, encoding, offsets: As for `finetune`.
        seeds: How many. By default, the suite's number, or 3 with `train`.
        first_seed: Where seeds are counted from. Give each machine its own, and merge the folders with `leaderboard`.
        tasks: Only these of the suite's tasks. A table that lacks some is marked as partial.
        baseline: The name of the model that the others are compared with.
        workers: Single-threaded processes. By default one for each core, and at most eight for a GPU.
        split: The split to score: `tune` to choose settings. By default, the one that each task reports.
        settings: Fine-tuning settings for every model and task, over their defaults.
        costs: Whether to measure each model's speed and memory, once, before any cell runs.
        submit: A folder for one model's predictions on the withheld test sets, in the files that CLUE takes.

    Raises:
        UserError: A model, task or setting cannot be used, before any work; or every cell failed.
    """
    require_positive("--seeds", seeds)
    require_positive("--workers", workers)
    changes, columns = settings or {}, Columns(text_column, pair_column, label_column)
    settings_from(changes)
    configs: list[TaskConfig] = []
    if suite is not None and train is None:
        if dev or kind or label_separator or encoding or offsets or columns.given():
            raise UserError(
                "--dev and the flags that say how to read a file go with --train. A task describes its own."
            )
        path, loaded = load_suite(suite)
        names = [entry.name for entry in loaded.tasks]
    elif train is not None and suite is None:
        path = user_path(train)
        files = path, user_path(dev) if dev else None
        task = task_from_files(*files, kind, columns, encoding, offsets=offsets, label_separator=label_separator)
        configs = [TaskConfig(*with_split(task, split), {}, {}, changes)]
        loaded, names = Suite(tasks=[SuiteTask(task=task.name)]), [task.name]
    else:
        raise UserError("Give either --suite NAME or --train FILE.")
    seeds = loaded.seeds if seeds is None else seeds
    if not 0 <= first_seed <= 2**32 - seeds:
        raise UserError(f"--first-seed should be from 0 to {2**32 - seeds}; found {first_seed}.")
    for name in (tasks := one_or_many(tasks)):
        require_choice(f"task of {path.stem}", name, names)
    for model in models.values() if isinstance(models, Mapping) else one_or_many(models):
        if tasks and model in names and not Path(model).exists():
            raise UserError(f"{model} is a task, but was given as a model. Write --task before each task.")
    entries = [entry for entry in loaded.tasks if not tasks or entry.name in tasks]
    output = OutputFolder(Path("runs", f"bench-{path.stem}") if out is None else user_path(out), BENCH)
    if output.earlier and (held := output.earlier["suite"]["name"]) != path.stem:
        raise UserError(f"{output.path} holds the suite '{held}'. Nothing was changed. Give --out a new folder.")

    with resolved_models(models) as model_refs:
        configs = configs or load_task_configs(path, entries, split, changes, "--task")
        if not (jobs := _jobs(model_refs, configs, range(first_seed, first_seed + seeds))):
            raise UserError(f"None of these baselines can do the tasks of {path.stem}. Add a model.")
        submission = None
        if submit is not None:
            submission = Submission(user_path(submit), Store(output.path), path, entries, configs)
            jobs = submission.with_predictions(jobs)
        described = {"description": loaded.description, "description_zh": loaded.description_zh, "lacks": loaded.lacks}
        return _run(
            jobs, {"name": path.stem, "tasks": names, **described}, output, baseline, workers, costs, submission
        )


def score_checkpoint(
    run: Path, step: int, suite: str | Path, *, out: Path, seeds: int = 1, split: str | None = None, workers: int = 1
) -> dict[str, float]:
    """Each task's score for one saved step of a run, and their `average`. The steps of a run can share `out`."""
    name = f"step-{step}"
    result = bench(suite, {name: f"{run}@{step}"}, out=out, seeds=seeds, split=split, workers=workers, costs=False)
    if result.failures:
        raise UserError(result.failures[0])
    scores = result.summary[result.summary["model"] == name].set_index("task")["mean"]
    return {**scores.to_dict(), "average": float(scores.mean())}


def _jobs(models: Sequence[ModelRef], configs: Sequence[TaskConfig], seeds: range) -> list[EvalJob]:
    """Seed by seed, so that a run which is cut short still compares every model. A baseline runs once."""
    return [
        EvalJob(model, config, 0 if model.is_baseline else seed)
        for seed in seeds
        for model in models
        for config in configs
        if not model.is_baseline or (seed == seeds.start and model.source in baselines_for(config.task))
    ]


def _run(
    jobs: Sequence[EvalJob],
    suite: Mapping[str, Any],
    output: OutputFolder,
    baseline: str | None,
    workers: int | None,
    costs: bool,
    submission: Submission | None,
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
        missing = {job.key: job for job in jobs if store.load("cells", job.key) is None}
        failures = _run_all("Benchmark", [*missing.values()], workers, lambda key, cell: store.save("cells", key, cell))
        submitted = []
        if submission:
            best = submission.best_jobs(jobs)
            # Fine-tuned weights are not kept, so a seed that was scored without --submit is trained again.
            failures += _run_all("Submission", [job for job in best if not job.has_predicted], workers)
            submitted = submission.write(best)
        BENCH.write(folder, {"suite": suite, "cells": listing, "failures": old_failures + failures})
        messages = failure_messages(failures)
        if not (results := read_results(folder)):
            raise UserError(f"Every cell failed. {messages[0]}")
        if baseline not in _baseline_choices(results):  # its cells all failed
            baseline = None
        report = Report.of(results, baseline=baseline, failures=failure_messages(old_failures) + messages)
        write_files(folder, report, None)
    return BenchResult(report.summary, messages, folder / "results.csv", folder / "leaderboard.html", submitted)


def _baseline_choices(cells: Sequence[Mapping[str, Any]]) -> list[str]:
    names = list(dict.fromkeys(cell["model"] for cell in cells))
    return [*names, BEST_BASELINE] if any(cell["model_fingerprint"] in BASELINES for cell in cells) else names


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


def _run_all(
    title: str, jobs: Sequence[EvalJob], workers: int | None, save: Callable[[str, Result], None] | None = None
) -> list[dict[str, str]]:
    """Give each result to `save` with its key, and return a record of each failure."""
    if not jobs:
        return []
    gpus = [] if all(job.model_ref.is_baseline for job in jobs) else visible_gpus()
    workers = min(workers or default_workers((job.weight_bytes for job in jobs), gpus), len(jobs))
    failures = []
    with closing(run_jobs(title, jobs, workers, gpus)) as finished:
        for job, outcome in finished:
            if isinstance(outcome, Failure):
                failures.append({"cell": str(job), "key": job.key, **asdict(outcome)})
                continue
            if save:
                save(job.key, outcome)
            collapsed = " (collapsed)" if outcome.get("collapsed") else ""
            logger.info(f"  {job}: {outcome['headline']} {headline_score(outcome):.1f}{collapsed}")
    return failures
