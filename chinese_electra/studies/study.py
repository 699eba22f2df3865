"""Run a study: give its arms the same compute, data, start and tuning, and report what they score."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from chinese_electra.bench.bench import locate_entrant
from chinese_electra.bench.cells import Trial
from chinese_electra.bench.suites import load_suite, load_trials, task_location
from chinese_electra.bench.workers import Failure, run_cells, visible_gpus
from chinese_electra.common.errors import UserError, require_choice, require_positive
from chinese_electra.common.machine import usable_cores
from chinese_electra.common.progress import progress, say
from chinese_electra.common.storage import check_output_folder, write_text
from chinese_electra.corpus.prepare import prepare
from chinese_electra.corpus.store import Corpus
from chinese_electra.studies.estimates import mean_score
from chinese_electra.studies.forecast import forecast
from chinese_electra.studies.jobs import Job, main_folder
from chinese_electra.studies.picture import draw_study
from chinese_electra.studies.report import markdown, results_csv, summarise
from chinese_electra.studies.runs import Planner
from chinese_electra.studies.spec import Scale, Study, load_study
from chinese_electra.studies.store import STUDIES, Store
from chinese_electra.studies.texts import Texts, task_passages
from chinese_electra.tasks.subsets import TUNE

_TUNING_SEED = 1 << 31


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
        workers: Runs at a time: by default one for each GPU, or else for each core. They are spawned, so a script must
            make this call under `if __name__ == "__main__":`.
        dry_run: Only work out the cost. Nothing is downloaded or written.
        report_only: Run nothing, and report what is finished.
    """
    path, spec = load_study(name)
    require_positive("--seeds", seeds)
    require_positive("--workers", workers)
    if not 0 < budget < 1e9:
        raise UserError(f"--budget is a multiple of the scale's FLOPs, above 0; found {budget}.")
    for arm in arms:
        require_choice(f"arm of {path.stem}", arm, spec.arms)
    for arm in models or {}:
        require_choice("arm with a model", arm, [each for each in spec.arms if spec.arms[each].model])
    spec = _with_models(spec, path, models or {})
    size = spec.scale(scale)
    size = replace(
        size, flops=size.flops * budget, seeds=seeds or size.seeds, suite=str(suite or _beside(path, size.suite))
    )
    size = replace(size, corpus=_beside(path, size.corpus))
    if dry_run:
        return StudyResult(*forecast(spec, size, len(Corpus(corpus).vocabulary) if corpus else None), [])
    if out is None:
        raise UserError("Give --out a folder for the study, or --dry-run to see its cost.")

    check_output_folder(Path(out), STUDIES)
    session = _Session(spec, size, Store(Path(out)), corpus, arms, 0 if report_only else workers)
    label = path.stem if scale == "cpu" else f"{path.stem}-{scale}"
    session.run(label, {"name": path.stem, "scale": scale})
    return _report(session.store, label, session.failures)


def _beside(study_path: Path, name: str) -> str:
    """A study names its own files from where it stands."""
    return str(study_path.parent / name) if (study_path.parent / name).exists() else name


def _with_models(spec: Study, path: Path, models: Mapping[str, str | Path]) -> Study:
    arms = {
        name: replace(arm, model=str(models.get(name, _beside(path, arm.model)))) if arm.model else arm
        for name, arm in spec.arms.items()
    }
    return replace(spec, arms=arms)


class _Session:
    def __init__(
        self,
        spec: Study,
        size: Scale,
        store: Store,
        corpus: str | Path | None,
        arms: Sequence[str],
        workers: int | None,
    ) -> None:
        """With 0 `workers`, nothing is run."""
        self.spec, self.size, self.store, self.workers = spec, size, store, workers
        self.wanted = list(arms or spec.arms)
        self.failures: list[str] = []
        self.suite_path, suite = load_suite(size.suite)
        named = [entry for entry in suite.tasks if spec.tasks is None or entry.name in spec.tasks]
        for task in spec.tasks or ():
            require_choice(f"task of {self.suite_path.stem}", task, [entry.name for entry in suite.tasks])
        self.entries = named
        self.trials = load_trials(self.suite_path, named, spec.split, {})
        self.probe_trials = load_trials(self.suite_path, suite.tasks, spec.split, {}) if spec.probes else []

        general = Path(corpus) if corpus else None
        vocabulary_size = len(Corpus(general).vocabulary) if general else 0
        store.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(store.folder / ".lock"):
            STUDIES.write(store.folder, {})
        if general is None and any(arm.model is None for arm in spec.arms.values()):
            general = store.work(f"corpus-{Path(size.corpus).stem}")
            vocabulary_size = prepare(size.corpus, out=general)["vocabulary_size"]
        needs_task_text = any(arm.text == "tasks" for arm in spec.arms.values())
        locations = [task_location(self.suite_path, entry) for entry in named]
        self.texts = Texts(store, general, task_passages(locations, self.trials) if needs_task_text else ())
        self.planner = Planner(spec, size, vocabulary_size, self.texts.identities())

    def run(self, label: str, identity: Mapping[str, Any]) -> None:
        spec, factors = self.spec, self._tune_rates()
        seeds = range(spec.first_seed, spec.first_seed + self.size.seeds)
        jobs = [  # seed by seed, so that a study which is cut short still compares every arm
            job
            for place, seed in enumerate(seeds)
            for name, arm in spec.arms.items()
            if place < (arm.seeds or len(seeds)) and (job := self._job(name, seed, factors))
        ]
        listing = {
            **identity,
            "description": spec.description,
            "suite": self.suite_path.stem,
            "tasks": [trial.task.name for trial in self.trials],
            "baseline": next(iter(spec.arms)),
            "rate_factors": factors,
            "replicates": [job.entry for job in jobs],
        }
        with FileLock(self.store.folder / ".lock"):
            self.store.list_study(label, listing)
        self._finish([job for job in jobs if job.entrant.name in self.wanted], "Study")

    def _job(self, name: str, seed: int, factors: Mapping[str, float], tuning: Sequence[Trial] = ()) -> Job | None:
        arm, run = self.spec.arms[name], None
        if arm.model:
            try:
                entrant = locate_entrant(name, arm.model)
            except UserError as error:  # as with a run that fails, one model's absence must not end the rest
                self.failures += [f"{name}: {error}"] * (name in self.wanted and seed == self.spec.first_seed)
                return None
        else:
            run = self.planner.run(name, seed, factors, self.spec.tuning_budget if tuning else 1.0)
            entrant = run.entrant(name, str(main_folder(self.store, run)))
        trials, probe_trials = (
            [replace(trial, changes=arm.finetune) for trial in each]
            for each in (tuning or self.trials, self.probe_trials)
        )
        return Job(self.store, entrant, seed, run, self.texts, trials, [] if tuning else self.spec.probes, probe_trials)

    def _tune_rates(self) -> dict[str, float]:
        """An arm is tuned after those that it continues."""
        spec, chosen = self.spec, dict[str, float]()
        tuned = [name for name, arm in spec.arms.items() if arm.model is None and arm.budget and spec.rate_factors]
        trials = load_trials(self.suite_path, self.entries, TUNE, {}) if tuned else []
        while trials and (
            ready := [
                name
                for name in tuned
                if name not in chosen and spec.arms[name].continues not in set(tuned) - set(chosen)
            ]
        ):
            tries = {
                (name, factor): job
                for name in ready
                for factor in spec.rate_factors
                if (job := self._job(name, _TUNING_SEED, chosen | {name: factor}, trials))
            }
            self._finish([job for (name, _), job in tries.items() if name in self.wanted], "Tuning")
            for name in ready:  # a rate that diverged has no score
                done = {factor: self.store.replicate(tries[name, factor].entry) for factor in spec.rate_factors}
                scores = {factor: mean_score(replicate) for factor, replicate in done.items() if replicate}
                chosen[name] = max(scores, key=scores.__getitem__, default=1.0)
        return chosen

    def _finish(self, jobs: Sequence[Job], title: str) -> None:
        missing = [job for job in jobs if self.store.replicate(job.entry) is None]
        if not missing or self.workers == 0:
            return
        gpus = visible_gpus()
        workers = min(self.workers or len(gpus) or usable_cores(), len(missing))
        say(
            f"{title}: {len(missing)} of {len(jobs)} runs to do, {workers} at a time. Logs: {self.store.work('KEY')}/log.txt"
        )
        with progress(title, len(missing)) as advance, closing(run_cells(missing, workers, advance, gpus)) as finished:
            for job, outcome in finished:
                if isinstance(outcome, Failure):
                    self.failures.append(f"{job}: {outcome.message}")
                    say(f"  {job} failed: {outcome.message}\n{outcome.details}".rstrip())
                elif (replicate := self.store.replicate(job.entry)) and replicate.cells:
                    say(f"  {job}: {mean_score(replicate):.1f}")


def _report(store: Store, label: str, failures: list[str]) -> StudyResult:
    findings = store.findings(label)
    if not findings.arms:
        raise UserError(f"Every run failed. {failures[0]}" if failures else "No run of this study is finished yet.")
    summary = summarise(findings)
    text = markdown(findings, summary)
    table, picture, results = (store.folder / name for name in (f"{label}.md", f"{label}.png", "results.csv"))
    with FileLock(store.folder / ".lock"):
        write_text(table, text)
        draw_study(picture, findings)
        write_text(results, results_csv([store.findings(each) for each in store.labels()]))
    return StudyResult(summary, text, failures, table, picture, results)
