"""From raw text to a benchmarked checkpoint, planned and then run: what `scripts/pretrain_*.sh` do."""

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from chinese_electra.bench.bench import bench
from chinese_electra.bench.eval_jobs import load_suite, load_task_configs, missing_suite_data
from chinese_electra.bench.store import BENCH
from chinese_electra.bench.summary import format_leaderboard
from chinese_electra.common.errors import UserError, require_choice, require_positive
from chinese_electra.common.log import NOTICE, format_bytes, format_duration, logger
from chinese_electra.common.paths import one_or_many, user_path
from chinese_electra.common.pool import Worker
from chinese_electra.common.resolver import find_model, find_pair
from chinese_electra.common.storage import OutputFolder, RecordFormat
from chinese_electra.corpus.inspect import brief_view
from chinese_electra.corpus.prepare import prepare
from chinese_electra.corpus.recipes import BUILD_VOCABULARY, resolve_recipe
from chinese_electra.corpus.shards import CORPUS_RECORD, Corpus
from chinese_electra.model.devices import default_device
from chinese_electra.pretraining.autotune import DoesNotFit
from chinese_electra.pretraining.dry_run import TrainingPlan, format_plan, make_plan, plan_for_gpus
from chinese_electra.pretraining.extension import default_corpus, open_extended_run
from chinese_electra.pretraining.gpus import parse_gpus
from chinese_electra.pretraining.request import Request
from chinese_electra.pretraining.run_folder import RUN_RECORD, TOKENIZER_FOLDER, split_step
from chinese_electra.pretraining.settings import Settings, stored_settings
from chinese_electra.pretraining.teacher import check_teacher
from chinese_electra.pretraining.teacher_cache import check_cache_folder
from chinese_electra.pretraining.watchers import check_watchers
from chinese_electra.release.export import export
from chinese_electra.tasks.baselines import BASELINES
from chinese_electra.tasks.catalog import Origins, is_cleared
from chinese_electra.text.vocabulary_sources import DEFAULT_VOCABULARY, load_vocabulary
from chinese_electra.workflows.launch import launch_pretraining, split_launcher
from chinese_electra.workflows.watched_pretraining import SCORER

PIPELINE_RECORD = RecordFormat("pipeline", "pipeline.json", 1, "chinese-electra pipeline")
STAGES = ("prepare", "pretrain", "export", "bench")
# Known here so that planning needs no network. The size of a vocabulary that is still to be built is a guess.
_VOCABULARY_SIZES = {DEFAULT_VOCABULARY: 21128, BUILD_VOCABULARY: 8000}
_SMOKE_CORPUS = {"budget_gb": 0.02}
_SMOKE_DISTILLATION = {"distillation.fit_tokens": 4096}  # fitting an inherited initialisation otherwise takes minutes


@dataclass(frozen=True)
class PipelineJob:
    folder: Path
    corpus: Path
    inputs: Sequence[str | Path]
    """Empty if `corpus` was prepared beforehand."""
    vocab: str | Path | None
    workers: int | None
    corpus_settings: Mapping[str, Any]
    request: Request
    skip_bad_batches: bool
    processes: int
    plan_for: str | None
    suite: str
    evaluation: Mapping[str, Origins]
    """Where the dev and test text of each task of the suite comes from."""
    stages: Sequence[str]

    @property
    def run(self) -> Path:
        return self.folder / "run"


def pipeline(
    inputs: str | Path | Sequence[str | Path] = (),
    *,
    out: str | Path,
    preset: str | None = None,
    recipe: str | None = None,
    init_from: str | Path | None = None,
    extend: str | Path | None = None,
    teacher: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    vocab: str | Path | None = None,
    workers: int | None = None,
    corpus_settings: Mapping[str, Any] | None = None,
    suite: str | None = None,
    seeds: int | None = None,
    compare: Sequence[str] = (),
    processes: int | None = None,
    launcher: str | None = None,
    until: str = "bench",
    max_days: float = 60,
    smoke: bool = False,
    skip_bad_batches: bool = False,
    dry_run: bool = False,
    plan_for: str | None = None,
) -> dict[str, Any]:
    """Print the plan, then prepare, pretrain, export and bench into `out`. The same call again resumes.

    Args:
        inputs: What `prepare` takes, or a prepared corpus. By default `180g`; with `smoke`, `quickstart`.
        out: Gets `corpus`, `run`, `export` and `bench`.
        preset: By default `base`; with `smoke`, `tiny`.
        recipe: `fast`, the default, `lean` or `paper`.
        init_from: A stock ELECTRA or BERT to continue. The corpus then takes its vocabulary.
        extend: An earlier job or run, or either with `@STEP`, to carry on to `settings["steps"]`. It gives the settings
            and the vocabulary, and the corpus unless there are `inputs`.
        teacher: The model that a distilling objective learns from. The corpus takes its vocabulary by default.
        settings: Pretraining settings by their dotted names, such as `{"steps": 100_000}`.
        vocab: As for `prepare`.
        workers: As for `prepare`.
        corpus_settings: `prepare`'s `overrides`.
        suite: By default `core` if its data is present, and otherwise `quickstart`, whose data is installed. Its
            data is fetched first, and kept out of the corpus.
        seeds: Fine-tuning seeds. By default, the suite's.
        compare: More models for the leaderboard.
        processes: Training processes over all machines. By default one for each GPU here.
        launcher: A command that starts those processes, such as `srun torchrun ...`.
        until: The last stage to run.
        max_days: A job that would take longer is refused.
        smoke: Run every stage in minutes, on at most 20 MB of text.
        skip_bad_batches: As for `pretrain`.
        dry_run: Stop after the plan.
        plan_for: As `dry_run`, for GPUs that need not be here, such as `8xH100`.

    Returns:
        `plan` (the lines printed, by label), `obstacles` (why the job cannot finish here) and `folders` (by stage).
    """
    folder = user_path(out)
    require_choice("stage", until, STAGES)
    for flag, value in (("--processes", processes), ("--seeds", seeds), ("--workers", workers)):
        require_positive(flag, value)
    processes = parse_gpus(plan_for)[0] if plan_for else _count_processes(processes, launcher)
    dry_run = dry_run or bool(plan_for)
    inputs, compare = one_or_many(inputs), one_or_many(compare)
    settings, extended_job = settings or {}, dict[str, Any]()
    if extend:
        extend, extended_job = _run_to_extend(extend)
        vocab = vocab or split_step(extend)[0] / TOKENIZER_FOLDER
        inputs = inputs or [default_corpus(extend, folder / "run")]
    else:
        extend, preset = None, preset or ("tiny" if smoke else "base")
    if vocab is None and (init_from or teacher):
        vocab = find_pair(str(init_from or teacher))[0]
    if teacher:
        settings = {**(_SMOKE_DISTILLATION if smoke else {}), **settings, "distillation.teacher": str(teacher)}
    if smoke and not extend:
        settings = {**_smoke_settings(preset == "tiny" and not init_from, processes), **settings}
    is_prepared = len(inputs) == 1 and CORPUS_RECORD.exists(user_path(inputs[0]))
    output = OutputFolder(folder, PIPELINE_RECORD)
    _check_models(compare)
    default_suite = _default_suite(folder, output.earlier or extended_job, smoke)
    suite = suite or default_suite
    job = PipelineJob(
        folder=folder,
        corpus=user_path(inputs[0]) if is_prepared else folder / "corpus",
        inputs=[] if is_prepared else inputs or ["quickstart" if smoke else "180g"],
        vocab=vocab or ("build" if smoke else None),
        workers=workers,
        corpus_settings={**(_SMOKE_CORPUS if smoke and inputs else {}), **(corpus_settings or {})},
        request=Request(preset, recipe, None if init_from is None else str(init_from), settings, extend),
        skip_bad_batches=skip_bad_batches,
        processes=processes,
        plan_for=plan_for,
        suite=suite,
        evaluation=_fetch_suite(suite),
        stages=STAGES[: STAGES.index(until) + 1],
    )

    is_resumed = output.earlier is not None
    with ExitStack() as stack:
        if is_resumed and not plan_for:  # locked before the timed steps, which would take memory from a run in progress
            stack.enter_context(output.locked())
        plan, obstacles = _plan_job(job, max_days)
        outcome: dict[str, Any] = {"plan": plan, "obstacles": obstacles, "folders": {}}
        if obstacles:
            refusal = f"This machine cannot finish the job: {'; '.join(obstacles)}."
            if not smoke:
                refusal += " To try every stage in minutes, add --smoke."
            if not (plan_for or torch.cuda.is_available()) and "pretrain" in job.stages:
                refusal += " To plan for GPUs that are elsewhere, add --plan-for 8xH100."
            if not dry_run:
                raise UserError(refusal)
            logger.log(NOTICE, refusal)
        if not dry_run:
            if not is_resumed:
                stack.enter_context(output.locked())
            PIPELINE_RECORD.write(folder, {"default_suite": default_suite})
            outcome["folders"] = _run_stages(job, launcher, seeds, compare)
    return outcome


def _run_to_extend(name: str | Path) -> tuple[str, dict[str, Any]]:
    """A job's folder stands for the run in it. The job's record is returned too, for its suite."""
    folder, step = split_step(name)
    if not PIPELINE_RECORD.exists(folder):
        return str(name), {}
    return str(folder / "run") + ("" if step is None else f"@{step}"), PIPELINE_RECORD.read(folder)


def _count_processes(processes: int | None, launcher: str | None) -> int:
    if launcher is not None:
        split_launcher(launcher)  # refuses one that cannot be run
        if processes is None:
            raise UserError("--launcher needs --processes too: the number it starts in all, for the plan.")
        return processes
    gpus = torch.cuda.device_count()
    if processes and 0 < gpus < processes:
        raise UserError(f"--processes is {processes}, and this machine has {gpus} GPUs. Lower it, or give --launcher.")
    return processes or max(1, gpus)


def _smoke_settings(is_tiny: bool, processes: int) -> dict[str, int]:
    if is_tiny:
        return {"steps": 100, "batch_size": max(16, processes)}
    return {"steps": 4, "batch_size": max(8, processes), "seq_len": 128}


def _check_models(compare: Sequence[str]) -> None:
    """Report a mistyped model now, and not after pretraining."""
    for model in compare:
        if model not in (*BASELINES, "baselines"):
            find_model(model)


def _default_suite(folder: Path, earlier: Mapping[str, Any], smoke: bool) -> str:
    """A resumed job keeps the suite that its corpus was cleared of, whatever data has been downloaded since."""
    if "default_suite" in earlier:
        return earlier["default_suite"]
    if smoke:
        return "smoke"
    if BENCH.exists(folder / "bench") and BENCH.read(folder / "bench")["suite"]["name"] == "quickstart":
        return "quickstart"
    return "quickstart" if missing_suite_data("core") else "core"


def _fetch_suite(suite: str) -> dict[str, Origins]:
    """Download what is missing, and return where each task's dev and test text lies."""
    path, loaded = load_suite(suite)
    tasks = [task_config.task for task_config in load_task_configs(path, loaded.tasks, None, {})]
    return {task.name: [*task.origins.get("dev", ()), *task.origins.get("test", ())] for task in tasks}


def _plan_job(job: PipelineJob, max_days: float) -> tuple[dict[str, str], list[str]]:
    """Print the plan. Return its lines, and the reasons why the job cannot finish on this machine."""
    corpus = Corpus(job.corpus) if CORPUS_RECORD.exists(job.corpus) else None
    settings = _pretraining_settings(job, corpus)
    if corpus is None and settings.objective_class.needs_teacher:
        check_teacher(settings)
        check_cache_folder(settings)
    check_watchers(settings, SCORER)
    lines, obstacles = {}, []
    if corpus:
        tokens = sum(shard.length for source in corpus.sources for shard in source.train)
        lines["Corpus"], seconds, disk = f"{job.corpus}: prepared, {tokens:,} tokens", 0.0, 0
    else:
        estimate = prepare(job.inputs, workers=job.workers, overrides=job.corpus_settings, dry_run=True)
        tokens, seconds = estimate["tokens"], estimate["seconds"]
        disk = max(0, estimate["disk_bytes"] - _bytes_in(job.corpus))
        lines["Corpus"] = (
            f"{', '.join(source['name'] for source in estimate['sources'][:8])}: about "
            f"{format_bytes(estimate['text_bytes'])} of text, up to {tokens:,} tokens; "
            f"{format_duration(seconds)} to prepare"
        )
        if job.request.init_from:  # the run's default length follows the corpus's size
            settings = _pretraining_settings(job, None, tokens)
        if estimate["download_bytes"]:
            lines["Corpus"] += f", plus a download of {format_bytes(estimate['download_bytes'])}"

    if "pretrain" in job.stages:
        try:
            plan = _plan_run(settings, job)
        except DoesNotFit as error:
            obstacles.append(str(error).rstrip("."))
        else:
            lines |= plan.lines(tokens)
            seconds += plan.seconds_left
            disk += max(0, plan.disk_bytes - _bytes_in(job.run)) if plan.steps_left else 0
    free = shutil.disk_usage(next(path for path in (job.folder, *job.folder.absolute().parents) if path.exists())).free
    lines["Disk"] = f"{format_bytes(disk)} more for the corpus and checkpoints, of {format_bytes(free)} free"
    if "bench" in job.stages:
        lines["Bench"] = f"the {job.suite} suite, whose time is not included"
        uncleared = corpus and ", ".join(
            task for task, origins in job.evaluation.items() if not is_cleared(origins, corpus.cleared_of)
        )
        if uncleared:
            lines["Bench"] += f"; the corpus is not known to be cleared of {uncleared}, so scores will be marked"
    logger.info(format_plan(lines))

    if disk > free:
        obstacles.append(f"it needs {format_bytes(disk)} of disk and {format_bytes(free)} is free (see --out)")
    if seconds > max_days * 86400:
        obstacles.append(f"it would take {format_duration(seconds)} (see --steps, --preset and --max-days)")
    return lines, obstacles


def _plan_run(settings: Settings, job: PipelineJob) -> TrainingPlan:
    if job.plan_for:
        return plan_for_gpus(settings, job.run, *parse_gpus(job.plan_for))
    logger.info("Timing a few steps.")
    if job.processes == 1:
        return make_plan(settings, job.run, default_device(), 1)
    # In a process of its own, so that this one holds no GPU memory while others train.
    with Worker(threads=None) as worker:
        return worker.submit(make_plan, settings, job.run, default_device(), job.processes).result()


def _pretraining_settings(job: PipelineJob, corpus: Corpus | None, expected_tokens: int | None = None) -> Settings:
    """Whatever `pretrain` would refuse is refused here, before the corpus is prepared."""
    request = job.request
    if corpus:
        record = RUN_RECORD.read(job.run) if RUN_RECORD.exists(job.run) else None
        return request.settle(corpus, job.run, record).settings
    if request.extend:
        return open_extended_run(request.extend).extended_settings(request.named, None)
    name = job.vocab or resolve_recipe(job.inputs, job.corpus_settings).vocab
    if request.init_from is None and name in _VOCABULARY_SIZES:
        return request.with_teacher(request.resolve(_VOCABULARY_SIZES[str(name)], None, {}))
    vocabulary = load_vocabulary(name)
    warm_start = request.open_warm_start(vocabulary)
    inherited = warm_start.settings(request.objective) if warm_start else {}
    return request.with_teacher(request.resolve(len(vocabulary), None, inherited, expected_tokens))


def _bytes_in(folder: Path) -> int:
    """A job in progress may be pruning them."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += Path(parent, name).stat().st_size
    return total


def _run_stages(job: PipelineJob, launcher: str | None, seeds: int | None, compare: Sequence[str]) -> dict[str, str]:
    request = job.request
    folders = dict(zip(STAGES, (job.corpus, job.run, job.folder / "export", job.folder / "bench"), strict=True))
    for number, stage in enumerate(job.stages, 1):
        logger.info(f"[{number}/{len(job.stages)}] {stage}: {folders[stage]}")
        if stage == "prepare" and job.inputs:
            _prepare(job)
        elif stage == "pretrain":
            options: dict[str, Any] = {"corpus": job.corpus, "out": job.run}
            options |= {"preset": request.preset, "recipe": request.recipe, "init_from": request.init_from}
            options |= {"extend": request.extend, "skip_bad_batches": job.skip_bad_batches}
            launch_pretraining(options, request.changes, job.processes, launcher)
        elif stage == "export":
            export(job.run, out=folders["export"])
        elif stage == "bench":
            _bench(job, folders["export"], folders["bench"], seeds, compare)
    return {stage: str(folders[stage]) for stage in job.stages}


def _prepare(job: PipelineJob) -> None:
    files = [origin for origins in job.evaluation.values() for origin in origins if isinstance(origin, Path)]
    try:
        summary = prepare(
            job.inputs,
            out=job.corpus,
            vocab=job.vocab,
            workers=job.workers,
            overrides=job.corpus_settings,
            keep_out=files,
        )
    except UserError as error:
        # The inputs may have changed, moved or gone out of reach since, and the run needs only the corpus.
        if not CORPUS_RECORD.exists(job.corpus):
            raise
        problem = str(error).partition(" Use another --out")[0]
        raise UserError(
            f"{problem} To continue with the corpus as it is, give {job.corpus} as the only INPUT, "
            f"with --out {job.folder}. For a new corpus, use another --out."
        ) from error
    logger.info("\n".join(brief_view(summary)))


def _bench(job: PipelineJob, exported: Path, out: Path, seeds: int | None, compare: Sequence[str]) -> None:
    settings = stored_settings(job.run, RUN_RECORD.read(job.run))
    family = {"rtd": "electra", "mlm": "bert"}.get(settings.objective, settings.objective)
    name = f"{family}-{'continued' if settings.init_from else settings.preset}"
    if name in compare:
        name += "-this-run"
    others: dict[str, str | Path] = {model: model for model in (*compare, *BASELINES)}
    result = bench(job.suite, {name: exported} | others, out=out, seeds=seeds)
    logger.info(f"{format_leaderboard(result.summary)}\nLeaderboard: {result.page}")
    if result.failures:
        raise UserError(f"Fine-tuning failed for {result.failures[0]} Run the same command again to retry.")
    export(job.run, out=exported, scores=[out])  # puts the scores on the model card
