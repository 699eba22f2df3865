"""Merge the results of bench folders, rank the models, and write the leaderboard in each format."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from chinese_electra.bench.claims_table import CLAIMS_FILE, claims_table
from chinese_electra.bench.page import GENERATOR, to_page
from chinese_electra.bench.store import BENCH, Result, read_failures, read_results
from chinese_electra.bench.summary import Report, records_csv, results_csv
from chinese_electra.bench.tables import LANGUAGES, to_latex, to_markdown, to_terminal
from chinese_electra.common.errors import UserError, require_choice
from chinese_electra.common.log import NOTICE, logger, printable
from chinese_electra.common.paths import user_path
from chinese_electra.common.storage import write_text
from chinese_electra.tasks.settings import non_default

FORMATS = ("terminal", "markdown", "csv", "latex", "html", "json")
_PAGE, _RESULTS = "leaderboard.html", "results.csv"
_FILES = {_PAGE: "html", "leaderboard.md": "markdown", "leaderboard.tex": "latex", "leaderboard.csv": "csv"}


def leaderboard(
    *folders: str | Path,
    baseline: str | None = None,
    published: bool | None = None,
    out: str | Path | None = None,
    language: str | None = None,
) -> pd.DataFrame:
    """Summarise the finished cells of folders written by `bench`. A cell that is in several counts once.

    Folders of different suites, or whose tasks had other data or settings, are never ranked together: each gets its
    own `table`. A folder of studies among them adds the claims that it has judged to the page.

    Args:
        baseline: The model to compare the others with. By default the best baseline on each task, or else the leader.
        published: True adds published scores as rows whose `role` is `published`: all of them if there is no folder,
            and otherwise those that are comparable. False keeps them out of the files too.
        out: A folder for `results.csv` and the leaderboard as HTML, Markdown, LaTeX and CSV.
        language: `en` or `zh`, for those files.

    Returns:
        A row for each table, model and task, best model first: `model`, `task`, `split`, `metric`, `mean`, `std` (over
        seeds; NaN for one run), `seeds`, `collapsed` (runs hardly above the majority guess), `not_cleared` (one of our
        models, whose corpus may hold the scored text), `average` and `rank` (NaN if the model lacks a task);
        `difference` from the `baseline`, its 95% interval from `low` to `high`, and the `verdict` (`better`, `worse`
        or `tie`), each also with `average_` before it; and the model's costs. docs/api.md lists every column.

    Raises:
        UserError: There are no results, no such baseline, or the folders mean different things by one model's name.
    """
    return make_report(folders, baseline=baseline, published=published, out=out, language=language).records()


def make_report(
    folders: Sequence[str | Path],
    *,
    baseline: str | None = None,
    published: bool | None = None,
    out: str | Path | None = None,
    language: str | None = None,
) -> Report:
    if language is not None:
        require_choice("language", language, LANGUAGES)
    if not folders and (not published or baseline is not None):
        raise UserError("Give a folder written by `bench`, or --published alone for the published scores.")
    if out is not None:
        _check_report_folder(user_path(out), has_results=bool(folders))
    paths = [user_path(folder) for folder in folders]
    of_studies = [path for path in paths if (path / CLAIMS_FILE).is_file() and not BENCH.exists(path)]
    claims = [table for path in of_studies if (table := claims_table(path / CLAIMS_FILE)).rows]
    results, failures = _merge_folders([path for path in paths if path not in of_studies])
    if folders and not results:
        raise UserError(f"No finished results in {', '.join(map(str, folders))}. Run `bench` first.")
    report = Report.of(results, baseline=baseline, published=published, failures=failures, claims=claims)
    if published and report.published.empty:
        logger.info("No published score is on the same whole task, split and metric as these results.")
    if out is not None:
        write_files(user_path(out), report, language)
    return report


def render(report: Report, form: str, language: str | None) -> str:
    """Without a language, tables are in English and the page follows its reader's browser."""
    if form == "html":
        return to_page(report, language)
    if form == "csv":
        return records_csv(report.records())
    if form == "json":
        return report.records().to_json(orient="records", force_ascii=False) + "\n"
    write = {"terminal": to_terminal, "markdown": to_markdown, "latex": to_latex}[form]
    return write(report.tables(), language or "en") + "\n"


def write_files(folder: Path, report: Report, language: str | None) -> None:
    texts = {name: render(report, form, language) for name, form in _FILES.items()}
    if report.results:
        texts[_RESULTS] = results_csv(report.results)
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():  # the page first, since it marks the other files as ours
        write_text(folder / name, text)


def _check_report_folder(folder: Path, *, has_results: bool) -> None:
    """Any folder will do, such as a paper's, unless a file of the user's own would be replaced."""
    if blocker := next((place for place in (folder, *folder.parents) if place.is_file()), None):
        raise UserError(f"{blocker} is a file. Give --out a folder.")
    if not has_results and (folder / _RESULTS).exists():
        raise UserError(f"{folder} holds measured results. Nothing was changed. Give --out another folder.")
    page = folder / _PAGE
    if page.is_file() and GENERATOR.encode() in page.read_bytes():
        return
    if taken := next((folder / name for name in (*_FILES, _RESULTS) if (folder / name).exists()), None):
        raise UserError(
            f"{taken} is not part of an earlier leaderboard. Nothing was changed. Give --out another folder."
        )


@dataclass
class _Table:
    """Results that can be ranked together."""

    suite: str
    folder: Path
    conditions: dict[str, str] = field(default_factory=dict)
    cells: dict[tuple[str, str, int], Result] = field(default_factory=dict)
    meanings: dict[tuple[str, str | None], tuple[object, Path]] = field(default_factory=dict)
    """What each model's name stands for, overall and on each task, and the folder that first said so."""

    def accepts(self, results: Sequence[Result]) -> bool:
        return results[0]["suite"]["name"] == self.suite and all(
            self.conditions.get(result["task"], result["conditions"]) == result["conditions"] for result in results
        )

    def add(self, result: Result, folder: Path) -> None:
        model, task, seed = result["model"], result["task"], result["seed"]
        for scope, identity, differs in (
            (None, result["model_fingerprint"], "other weights"),
            (task, _comparable_settings(result), f"other settings for {task!r}"),
        ):
            meaning, first = self.meanings.setdefault((model, scope), (identity, folder))
            if meaning != identity:
                raise UserError(
                    f"The model {model!r} has {differs} in {folder} than in {first}. "
                    "Run `bench` again with --model NAME=MODEL to rename one."
                )
        self.conditions[task] = result["conditions"]
        if self.cells.setdefault((model, task, seed), result)["metrics"] != result["metrics"]:
            logger.log(
                NOTICE,
                printable(f"{model} on {task}, seed {seed}: {folder} repeats it with another score. The first counts."),
            )


def _comparable_settings(result: Result) -> dict[str, object]:
    """Without the precision, which `auto` picks for each machine. A baseline's are its own choice, not the user's."""
    return {} if result["baseline"] else non_default({**result["settings"], "precision": None})


def _merge_folders(folders: Sequence[Path]) -> tuple[list[Result], list[str]]:
    """Each cell once, with the name of its `table`; and a message for each failure that the folders record."""
    tables: list[_Table] = []
    failures: list[str] = []
    for folder in folders:
        results = read_results(folder)
        failures += read_failures(folder)
        if not results:
            logger.info(printable(f"{folder} has no finished results yet."))
            continue
        table = next((table for table in tables if table.accepts(results)), None)
        if table is None:
            tables.append(table := _Table(results[0]["suite"]["name"], folder))
        for result in results:
            table.add(result, folder)
    merged: list[Result] = []
    for table in tables:
        is_ambiguous = sum(other.suite == table.suite for other in tables) > 1
        name = f"{table.suite} ({table.folder})" if is_ambiguous else table.suite
        merged += ({**result, "table": name} for result in table.cells.values())
    return merged, list(dict.fromkeys(failures))
