"""Run a study: schedule its jobs, tune its arms, and report what they score."""

import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from chinese_electra.bench.bench import resolve_model_ref
from chinese_electra.bench.eval_jobs import ModelRef, TaskConfig, load_suite, load_task_configs, task_location
from chinese_electra.bench.summary import records_csv
from chinese_electra.bench.workers import Failure, default_workers, run_cells, visible_gpus
from chinese_electra.common.errors import UserError, require_choice, require_positive
from chinese_electra.common.log import NOTICE, logger, progress
from chinese_electra.common.paths import one_or_many, shipped_files, user_path
from chinese_electra.common.storage import OutputFolder, write_text
from chinese_electra.corpus.prepare import prepare
from chinese_electra.corpus.shards import Corpus
from chinese_electra.pretraining.cost import RunCost
from chinese_electra.studies.claims import ledger
from chinese_electra.studies.estimates import mean_score
from chinese_electra.studies.folder import STUDIES, Store, study_label
from chinese_electra.studies.jobs import StudyJob, Texts, main_folder, task_passages
from chinese_electra.studies.probes import make_probes
from chinese_electra.studies.reporting import describe_passes, draw_study, markdown, results_csv, summarise
from chinese_electra.studies.runs import BERT_VOCABULARY, Planner, forecast
from chinese_electra.studies.spec import SET_BY_THE_STUDY, SHIPPED_STUDIES, Scale, Study, load_study, with_own_files
from chinese_electra.tasks.subsets import TUNE

# --- List a study's jobs, tune its arms, and do whatever its folder does not hold yet.

_TUNING_SEED = 1 << 31


class Schedule:
    """Making one checks every task, model, probe and setting, before anything is trained."""

    def __init__(self, spec: Study, size: Scale, store: Store, corpus: Path | None, wanted: Sequence[str]) -> None:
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
        store.claim()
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
        """As with a run that fails, one model's absence must not end the rest."""
        models: dict[str, ModelRef] = {}
        for name, arm in self.spec.arms.items():
            try:
                models |= {name: resolve_model_ref(name, arm.model)} if arm.model else {}
            except UserError as error:
                self.failures += [f"{name}: {error}"] * (name in self.wanted)
        return models

    def run(self, label: str, identity: Mapping[str, Any], listed_seeds: int, workers: int | None) -> None:
        """More seeds may be listed than are run now, so that asking for fewer drops none that is finished."""
        if passes := self._passes():
            logger.info(describe_passes(passes))
        spec, factors = self.spec, self._tune_rates(workers)
        seeds = range(spec.first_seed, spec.first_seed + listed_seeds)
        jobs = [  # seed by seed, so that a study which is cut short still compares every arm
            self._job(name, seed, factors)
            for place, seed in enumerate(seeds)
            for name, arm in spec.arms.items()
            if place < (arm.seeds or len(seeds)) and (arm.model is None or name in self.models)
        ]
        listing = {
            **identity,
            "description": spec.description,
            "suite": self.suite_path.stem,
            "tasks": [task_config.task.name for task_config in self.task_configs],
            "baseline": next(iter(spec.arms)),
            "rate_factors": factors,
            "passes": passes,
            "replicates": [job.entry for job in jobs],
        }
        self.store.list_study(label, listing)
        self._finish([job for job in jobs if job.seed in seeds[: self.size.seeds]], "Study", workers)

    def _passes(self) -> dict[str, float]:
        """Of the arms that see their text more often than they ask to."""
        passes: dict[str, float] = {}
        for name, arm in self.spec.arms.items():
            if arm.model is None and self.spec.pretrains:
                settings = self.planner.run(name, self.spec.first_seed, {}).settings
                count = round(RunCost(settings).whole.tokens / max(1, self.texts.tokens(arm.text)), 1)
                passes |= {name: count} if count > (settings.repeats or 1) else {}
        return passes

    def _job(self, name: str, seed: int, factors: Mapping[str, float], tuning: Sequence[TaskConfig] = ()) -> StudyJob:
        run, model_ref = None, self.models.get(name)
        if model_ref is None:
            run = self.planner.run(name, seed, factors, self.spec.tuning_budget if tuning else 1.0)
            model_ref = run.model_ref(name, str(main_folder(self.store, run)))
        changes = self.spec.arms[name].finetune
        task_configs = [replace(task_config, changes=changes) for task_config in tuning or self.task_configs]
        probe_task_configs = [replace(task_config, changes=changes) for task_config in self.probe_task_configs]
        return StudyJob(
            self.store,
            model_ref,
            seed,
            run,
            self.texts,
            task_configs,
            {} if tuning else self.probes,
            probe_task_configs,
        )

    def _tune_rates(self, workers: int | None) -> dict[str, float]:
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
            for name, jobs in tries.items():  # a rate that diverged has no score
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
        # Pretraining fills a card, and it and the probes are timed. Runs that only fine-tune can share one.
        if workers is None and gpus and any(job.pretraining or job.probes for job in missing):
            workers = len(gpus)
        workers = min(workers or default_workers((job.weight_bytes for job in missing), gpus), len(missing))
        if gpus:
            missing = [replace(job, runs_on_its_gpu=math.ceil(workers / len(gpus))) for job in missing]
        logger.info(f"{title}: {len(missing)} of {len(jobs)} runs to do, {workers} at a time.")
        with progress(title, len(missing)) as advance, closing(run_cells(missing, workers, advance, gpus)) as finished:
            for job, outcome in finished:
                if isinstance(outcome, Failure):
                    self.failures.append(f"{job}: {outcome.message}")
                    logger.log(NOTICE, f"  {job} failed: {outcome.message}\n{outcome.details}".rstrip())
                elif replicate := self.store.replicate(job.entry):
                    logger.info(f"  {job}: " + (f"{mean_score(replicate):.1f}" if replicate.cells else "done"))


# --- Run a study: give its arms the same compute, data, start and tuning, and report what they score.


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
        return StudyResult(*forecast(spec, size, len(Corpus(corpus).vocabulary) if corpus else None, arms), [])
    if out is None:
        raise UserError("Give --out a folder for the study, or --dry-run to see its cost.")

    # A trial has a listing of its own, so that it never takes the place of the study that the ledger reads.
    is_trial = budget < 1 or bool(suite or models or lexicon)
    as_written = path == shipped_files(SHIPPED_STUDIES).get(path.stem) and not is_trial
    store, label = Store(user_path(out)), study_label(path.stem, scale) + "-trial" * is_trial
    OutputFolder(store.folder, STUDIES)  # only checked: studies share their folder, and lock it for each write
    if report_only:
        if label not in store.labels():
            raise UserError(f"{out} holds no run of {label}. Give the flags that it ran with, or run it first.")
        return _report(store, label, [])
    schedule = Schedule(spec, size, store, user_path(corpus) if corpus else None, list(arms or spec.arms))
    schedule.run(label, {"name": path.stem, "scale": scale, "as_written": as_written}, listed_seeds, workers)
    return _report(store, label, schedule.failures)


def _report(store: Store, label: str, failures: list[str]) -> StudyResult:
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
        write_text(store.folder / "claims.csv", records_csv(ledger(store)))
    return StudyResult(summary, text, failures, table, picture, results)
