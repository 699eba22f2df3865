"""Run a study: give its arms the same compute, data, start and tuning, and report what they score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from chinese_electra.bench.reports.spreadsheet import records_csv
from chinese_electra.common.arguments import one_or_many, user_path
from chinese_electra.common.errors import UserError, require_choice, require_positive
from chinese_electra.common.progress import say
from chinese_electra.common.shipped import shipped_files
from chinese_electra.common.storage import check_output_folder, write_text
from chinese_electra.corpus.store import Corpus
from chinese_electra.studies.claims import ledger
from chinese_electra.studies.forecast import forecast
from chinese_electra.studies.picture import draw_study
from chinese_electra.studies.report import markdown, results_csv, summarise
from chinese_electra.studies.schedule import Schedule
from chinese_electra.studies.spec import SET_BY_THE_STUDY, SHIPPED_STUDIES, load_study, with_own_files
from chinese_electra.studies.store import STUDIES, Store, study_label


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
    for arm in (arms := one_or_many(arms)):
        require_choice(f"arm of {path.stem}", arm, spec.arms)
    for arm in models or {}:
        require_choice("arm with a model", arm, [each for each in spec.arms if spec.arms[each].model])
    spec = with_own_files(spec, path, models or {}, lexicon)
    size = spec.scale(scale)
    listed_seeds = max(size.seeds, seeds or 0)
    size = replace(size, flops=size.flops * budget, seeds=seeds or size.seeds, suite=str(suite or size.suite))
    for key in sorted(spec.settings.keys() & SET_BY_THE_STUDY):
        say(f"{path}: settings.{key} is ignored, since the study sets it. Use `scales` or `first_seed`.")
    if dry_run:
        spec.suite_tasks(size.suite)
        return StudyResult(*forecast(spec, size, len(Corpus(corpus).vocabulary) if corpus else None, arms), [])
    if out is None:
        raise UserError("Give --out a folder for the study, or --dry-run to see its cost.")

    # A trial has a listing of its own, so that it never takes the place of the study that the ledger reads.
    is_trial = budget < 1 or bool(suite or models or lexicon)
    as_written = path == shipped_files(SHIPPED_STUDIES).get(path.stem) and not is_trial
    store, label = Store(user_path(out)), study_label(path.stem, scale) + "-trial" * is_trial
    check_output_folder(store.folder, STUDIES)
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
