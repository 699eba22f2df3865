"""Run a study: schedule its jobs, tune its arms, and report what they score."""

import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from chinese_electra.bench.claims_table import CLAIMS_FILE
from chinese_electra.bench.eval_jobs import (
    ModelRef,
    TaskConfig,
    load_suite,
    load_task_configs,
    resolve_model_ref,
    task_location,
)
from chinese_electra.bench.summary import records_csv
from chinese_electra.bench.workers import Failure, default_workers, run_jobs, visible_gpus
from chinese_electra.common.errors import UserError, require_choice, require_positive
from chinese_electra.common.log import NOTICE, logger
from chinese_electra.common.paths import one_or_many, shipped_files, user_path
from chinese_electra.common.storage import OutputFolder, write_text
from chinese_electra.corpus.prepare import prepare
from chinese_electra.corpus.shards import Corpus
from chinese_electra.pretraining.cost import RunCost
from chinese_electra.studies.claims import judge_claims
from chinese_electra.studies.estimates import mean_score
from chinese_electra.studies.folder import STUDIES, StudyStore, study_label
from chinese_electra.studies.jobs import StudyJob, Texts, main_folder, task_passages
from chinese_electra.studies.probes import make_probes
from chinese_electra.studies.reporting import describe_passes, draw_study, markdown, results_csv, summarise
from chinese_electra.studies.runs import BERT_VOCABULARY, Planner, forecast
from chinese_electra.studies.spec import SET_BY_THE_STUDY, SHIPPED_STUDIES, Scale, Study, load_study, with_own_files
from chinese_electra.tasks.subsets import TUNE

_TUNING_SEED = 1 << 31


class Schedule:
    """Lists a study's jobs and runs those that are missing. Making one checks every task, model, probe and setting."""

    def __init__(self, spec: Study, size: Scale, store: StudyStore, corpus: Path | None, wanted: Sequence[str]) -> None:
        self.spec, self.size, self.store, self.wanted = spec, size, store, wanted
        self.failures: list[str] = []
        self.probes = make_probes(spec.probes, Path(spec.lexicon) if spec.lexicon else None)
        self.suite_path, self.entries = spec.suite_tasks(size.suite)
        self.task_configs = load_task_configs(self.suite_path, self.entries, spec.split, {})
        self.probe_task_configs = self.task_configs
        if spec.tasks is not None and any(probe.needs_weights for probe in self.probes.values()):
            self.probe_task_configs = load_task_configs(
                self.suite_path, load_suite(size.suite)[1].tasks, spec.split, {}
            )
        self.models = self._locate_models()

        vocabulary_size = len(Corpus(corpus).vocabulary) if corpus else BERT_VOCABULARY
        Planner(spec, size, vocabulary_size).check()
        store.create()
        if not spec.pretrains:
            corpus, vocabulary_size = None, BERT_VOCABULARY
        elif corpus is None:
            corpus = store.work(f"corpus-{Path(size.corpus).stem}")
            vocabulary_size = prepare(size.corpus, out=corpus)["vocabulary_size"]
        needs_task_text = any(arm.text == "tasks" for arm in spec.arms.values())
        locations = [task_location(self.suite_path, entry) for entry in self.entries]
        self.texts = Texts(store, corpus, task_passages(locations, self.task_configs) if needs_task_text else ())
        self.planner = Planner(spec, size, vocabulary_size, self.texts.identities())

    def _locate_models(self) -> dict[str, ModelRef]:
        """A missing model, like a failed run, does not stop the other arms."""
        models: dict[str, ModelRef] = {}
        for name, arm in self.spec.arms.items():
            try:
                if arm.model:
                    models[name] = resolve_model_ref(name, arm.model)
            except UserError as error:
                if name in self.wanted:
                    self.failures.append(f"{name}: {error}")
        return models

    def run(self, label: str, identity: Mapping[str, Any], listed_seeds: int, workers: int | None) -> None:
        """More seeds may be listed than are run now, so that asking for fewer drops none that is finished."""
        if passes := self._passes():
            logger.info(describe_passes(passes))
        spec, factors = self.spec, self._tune_learning_rates(workers)
        seeds = range(spec.first_seed, spec.first_seed + listed_seeds)
        jobs = [  # seed by seed, so that a study which is cut short still compares every arm
            self._job(name, seed, factors)
            for position, seed in enumerate(seeds)
            for name, arm in spec.arms.items()
            if position < (arm.seeds or len(seeds)) and (arm.model is None or name in self.models)
        ]
        listing = {
            **identity,
            "description": spec.description,
            "suite": self.suite_path.stem,
            "tasks": [config.task.name for config in self.task_configs],
            "baseline": next(iter(spec.arms)),
            "rate_factors": factors,
            "passes": passes,
            "replicates": [job.entry for job in jobs],
        }
        self.store.save_listing(label, listing)
        self._finish([job for job in jobs if job.seed in seeds[: self.size.seeds]], "Study", workers)

    def _passes(self) -> dict[str, float]:
        """The number of epochs of each arm that repeats its text more often than it asks to."""
        passes: dict[str, float] = {}
        for name, arm in self.spec.arms.items():
            if arm.model is None and self.spec.pretrains:
                settings = self.planner.run(name, self.spec.first_seed, {}).settings
                count = round(RunCost(settings).whole.tokens / max(1, self.texts.tokens(arm.text)), 1)
                if count > (settings.repeats or 1):
                    passes[name] = count
        return passes

    def _job(self, name: str, seed: int, factors: Mapping[str, float], tuning: Sequence[TaskConfig] = ()) -> StudyJob:
        run, model_ref = None, self.models.get(name)
        if model_ref is None:
            run = self.planner.run(name, seed, factors, self.spec.tuning_budget if tuning else 1.0)
            model_ref = run.model_ref(name, str(main_folder(self.store, run)))
        changes = self.spec.arms[name].finetune
        task_configs = [replace(config, changes=changes) for config in tuning or self.task_configs]
        probe_task_configs = [replace(config, changes=changes) for config in self.probe_task_configs]
        probes = {} if tuning else self.probes
        job = StudyJob(self.store, model_ref, seed, run, self.texts, task_configs, probes, probe_task_configs)
        job.migrate()
        return job

    def _tune_learning_rates(self, workers: int | None) -> dict[str, float]:
        """An arm is tuned after the one that it continues."""
        spec, chosen = self.spec, dict[str, float]()
        left = [name for name, arm in spec.arms.items() if arm.model is None and arm.budget and spec.rate_factors]
        task_configs = load_task_configs(self.suite_path, self.entries, TUNE, {}) if left else []
        while task_configs and (ready := [name for name in left if spec.arms[name].continues not in left]):
            tries = {
                name: {
                    factor: self._job(name, _TUNING_SEED, chosen | {name: factor}, task_configs)
                    for factor in spec.rate_factors
                }
                for name in ready
            }
            self._finish([job for jobs in tries.values() for job in jobs.values()], "Tuning", workers)
            for name, jobs in tries.items():  # a run that diverged has no score
                done = {factor: self.store.replicate(job.entry) for factor, job in jobs.items()}
                scores = {factor: mean_score(replicate) for factor, replicate in done.items() if replicate}
                chosen[name] = max(scores, key=scores.__getitem__, default=1.0)
            left = [name for name in left if name not in ready]
        return chosen

    def _finish(self, jobs: Sequence[StudyJob], title: str, workers: int | None) -> None:
        missing = [job for job in jobs if job.model_ref.name in self.wanted and self.store.replicate(job.entry) is None]
        if not missing:
            return
        gpus = visible_gpus()
        # Pretraining fills a GPU, and both it and the probes are timed. Only jobs that just fine-tune share one.
        if workers is None and gpus and any(job.pretraining or job.probes for job in missing):
            workers = len(gpus)
        workers = min(workers or default_workers((job.weight_bytes for job in missing), gpus), len(missing))
        if gpus:
            missing = [replace(job, runs_per_gpu=math.ceil(workers / len(gpus))) for job in missing]
        with closing(run_jobs(title, missing, workers, gpus)) as finished:
            for job, outcome in finished:
                if isinstance(outcome, Failure):
                    self.failures.append(f"{job}: {outcome.message}")
                    if outcome.details:
                        logger.log(NOTICE, outcome.details.rstrip())
                elif replicate := self.store.replicate(job.entry):
                    logger.info(f"  {job}: " + (f"{mean_score(replicate):.1f}" if replicate.cells else "done"))


@dataclass(frozen=True)
class StudyResult:
    summary: pd.DataFrame
    """A row for each arm. After a dry run, what each would cost."""
    text: str
    """The table, or the cost, to print."""
    failures: list[str]
    """A message for each run that failed. The same call again retries them."""
    table: Path | None = None
    picture: Path | None = None
    results_csv: Path | None = None


def study(
    name: str | Path,
    *,
    out: str | Path | None = None,
    scale: str = "cpu",
    corpus: str | Path | None = None,
    models: Mapping[str, str | Path] | None = None,
    arms: Sequence[str] = (),
    seeds: int | None = None,
    budget: float = 1.0,
    suite: str | Path | None = None,
    lexicon: str | Path | None = None,
    workers: int | None = None,
    dry_run: bool = False,
    report_only: bool = False,
) -> StudyResult:
    """Pretrain, fine-tune and probe every arm of a study, and write its table, its plot and `results.csv`.

    The same call again does only what is missing. Studies may share `out`, and then share the arms they have in common.

    Args:
        name: A study of `benchmarks/studies`, or a YAML file of that form.
        out: A new or empty folder, or one that holds studies.
        scale: `cpu`, `small` or `base`: the model's size, its FLOPs, the corpus and the suite.
        corpus: A prepared corpus, in place of the scale's.
        models: Other folders or hub names for arms that judge an existing model, by the arms' names.
        arms: Run only these now.
        seeds: How many, in place of the scale's.
        budget: A multiple of the scale's FLOPs.
        suite: In place of the scale's.
        lexicon: Synonyms for the robustness probe, a group on each line.
        workers: Runs at a time: by default one for each GPU, or else for each core.
        dry_run: Only work out the cost. Nothing is downloaded or written.
        report_only: Run nothing, and report what is finished.
    """
    path, spec = load_study(name)
    require_positive("--seeds", seeds)
    require_positive("--workers", workers)
    if not 0 < budget < 1e9:
        raise UserError(f"--budget is a multiple of the scale's FLOPs, above 0; found {budget}.")
    for arm in (arms := one_or_many(arms)):
        require_choice(f"arm of {path.stem}", arm, spec.arms)
    for arm in models or {}:
        require_choice("arm with a model", arm, [each for each in spec.arms if spec.arms[each].model])
    spec = with_own_files(spec, path, models or {}, lexicon)
    size = spec.scale(scale)
    listed_seeds = max(size.seeds, seeds or 0)
    size = replace(size, flops=size.flops * budget, seeds=seeds or size.seeds, suite=str(suite or size.suite))
    for key in sorted(spec.settings.keys() & SET_BY_THE_STUDY):
        logger.log(NOTICE, f"{path}: settings.{key} is ignored, since the study sets it. Use `scales` or `first_seed`.")
    if dry_run:
        spec.suite_tasks(size.suite)
        vocabulary_size = len(Corpus(corpus).vocabulary) if corpus else None
        size = replace(size, corpus=str(corpus or size.corpus))
        return StudyResult(*forecast(spec, size, vocabulary_size, arms), [])
    if out is None:
        raise UserError("Give --out a folder for the study, or --dry-run to see its cost.")

    # A trial has its own listing, so that it never replaces the study by which a claim is judged.
    is_trial = budget < 1 or bool(suite or models or lexicon)
    as_written = path == shipped_files(SHIPPED_STUDIES).get(path.stem) and not is_trial
    store, label = StudyStore(user_path(out)), study_label(path.stem, scale) + ("-trial" if is_trial else "")
    OutputFolder(store.folder, STUDIES)  # only checked: studies share their folder, and lock it for each write
    if report_only:
        if label not in store.labels():
            raise UserError(f"{out} holds no run of {label}. Give the flags that it ran with, or run it first.")
        return report_study(store, label, [])
    schedule = Schedule(spec, size, store, user_path(corpus) if corpus else None, list(arms or spec.arms))
    schedule.run(label, {"name": path.stem, "scale": scale, "as_written": as_written}, listed_seeds, workers)
    return report_study(store, label, schedule.failures)


def report_study(store: StudyStore, label: str, failures: list[str]) -> StudyResult:
    """Write a study's table and plot, and the folder's `results.csv` and `claims.csv`."""
    findings = store.findings(label)
    if not findings.arms:
        raise UserError(f"Every run failed. {failures[0]}" if failures else "No run of this study is finished yet.")
    summary = summarise(findings)
    text = markdown(findings, summary)
    table, picture, results = (store.folder / name for name in (f"{label}.md", f"{label}.png", "results.csv"))
    with store.locked():
        write_text(table, text)
        draw_study(picture, findings)
        write_text(results, results_csv([store.findings(each) for each in store.labels()]))
        write_text(store.folder / CLAIMS_FILE, records_csv(judge_claims(store)))
    return StudyResult(summary, text, failures, table, picture, results)
