"""List a study's jobs, tune its arms, and do whatever its folder does not hold yet."""

import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from chinese_electra.bench.bench import locate_entrant
from chinese_electra.bench.cells import Entrant, Trial
from chinese_electra.bench.suites import load_suite, load_trials, task_location
from chinese_electra.bench.workers import Failure, default_workers, run_cells, visible_gpus
from chinese_electra.common.errors import UserError
from chinese_electra.common.progress import progress, say
from chinese_electra.corpus.prepare import prepare
from chinese_electra.corpus.store import Corpus
from chinese_electra.pretraining.cost import RunCost
from chinese_electra.studies.estimates import mean_score
from chinese_electra.studies.forecast import BERT_VOCABULARY
from chinese_electra.studies.jobs import Job, main_folder
from chinese_electra.studies.probes import make_probes
from chinese_electra.studies.report import describe_passes
from chinese_electra.studies.runs import Planner
from chinese_electra.studies.spec import Scale, Study
from chinese_electra.studies.store import Store
from chinese_electra.studies.texts import Texts, task_passages
from chinese_electra.tasks.subsets import TUNE

_TUNING_SEED = 1 << 31


class Schedule:
    """Making one checks every task, model, probe and setting, before anything is trained."""

    def __init__(self, spec: Study, size: Scale, store: Store, corpus: Path | None, wanted: Sequence[str]) -> None:
        self.spec, self.size, self.store, self.wanted = spec, size, store, wanted
        self.failures: list[str] = []
        self.probes = make_probes(spec.probes, Path(spec.lexicon) if spec.lexicon else None)
        self.suite_path, self.entries = spec.suite_tasks(size.suite)
        self.trials = load_trials(self.suite_path, self.entries, spec.split, {})
        self.probe_trials = self.trials
        if spec.tasks is not None and any(probe.needs_weights for probe in self.probes.values()):
            self.probe_trials = load_trials(self.suite_path, load_suite(size.suite)[1].tasks, spec.split, {})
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
        self.texts = Texts(store, corpus, task_passages(locations, self.trials) if needs_task_text else ())
        self.planner = Planner(spec, size, vocabulary_size, self.texts.identities())

    def _locate_models(self) -> dict[str, Entrant]:
        """As with a run that fails, one model's absence must not end the rest."""
        models: dict[str, Entrant] = {}
        for name, arm in self.spec.arms.items():
            try:
                models |= {name: locate_entrant(name, arm.model)} if arm.model else {}
            except UserError as error:
                self.failures += [f"{name}: {error}"] * (name in self.wanted)
        return models

    def run(self, label: str, identity: Mapping[str, Any], listed_seeds: int, workers: int | None) -> None:
        """More seeds may be listed than are run now, so that asking for fewer drops none that is finished."""
        if passes := self._passes():
            say(describe_passes(passes))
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
            "tasks": [trial.task.name for trial in self.trials],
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

    def _job(self, name: str, seed: int, factors: Mapping[str, float], tuning: Sequence[Trial] = ()) -> Job:
        run, entrant = None, self.models.get(name)
        if entrant is None:
            run = self.planner.run(name, seed, factors, self.spec.tuning_budget if tuning else 1.0)
            entrant = run.entrant(name, str(main_folder(self.store, run)))
        changes = self.spec.arms[name].finetune
        trials = [replace(trial, changes=changes) for trial in tuning or self.trials]
        probe_trials = [replace(trial, changes=changes) for trial in self.probe_trials]
        return Job(self.store, entrant, seed, run, self.texts, trials, {} if tuning else self.probes, probe_trials)

    def _tune_rates(self, workers: int | None) -> dict[str, float]:
        """An arm is tuned after the one that it continues."""
        spec, chosen = self.spec, dict[str, float]()
        left = [name for name, arm in spec.arms.items() if arm.model is None and arm.budget and spec.rate_factors]
        trials = load_trials(self.suite_path, self.entries, TUNE, {}) if left else []
        while trials and (ready := [name for name in left if spec.arms[name].continues not in left]):
            tries = {
                name: {
                    factor: self._job(name, _TUNING_SEED, chosen | {name: factor}, trials)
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

    def _finish(self, jobs: Sequence[Job], title: str, workers: int | None) -> None:
        missing = [job for job in jobs if job.entrant.name in self.wanted and self.store.replicate(job.entry) is None]
        if not missing:
            return
        gpus = visible_gpus()
        # Pretraining fills a card, and it and the probes are timed. Runs that only fine-tune can share one.
        if workers is None and gpus and any(job.pretraining or job.probes for job in missing):
            workers = len(gpus)
        workers = min(workers or default_workers((job.weight_bytes for job in missing), gpus), len(missing))
        if gpus:
            missing = [replace(job, runs_on_its_gpu=math.ceil(workers / len(gpus))) for job in missing]
        say(f"{title}: {len(missing)} of {len(jobs)} runs to do, {workers} at a time.")
        with progress(title, len(missing)) as advance, closing(run_cells(missing, workers, advance, gpus)) as finished:
            for job, outcome in finished:
                if isinstance(outcome, Failure):
                    self.failures.append(f"{job}: {outcome.message}")
                    say(f"  {job} failed: {outcome.message}\n{outcome.details}".rstrip())
                elif replicate := self.store.replicate(job.entry):
                    say(f"  {job}: " + (f"{mean_score(replicate):.1f}" if replicate.cells else "done"))
