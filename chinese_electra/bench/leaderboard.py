"""Merge the results of bench folders, and rank the models."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from chinese_electra.bench.merging import merge_folders
from chinese_electra.bench.reports.files import check_report_folder, write_files
from chinese_electra.bench.reports.report import Report
from chinese_electra.bench.tables.table import LANGUAGES
from chinese_electra.common.arguments import user_path
from chinese_electra.common.errors import UserError, require_choice
from chinese_electra.common.progress import say


def leaderboard(
    *folders: str | Path,
    baseline: str | None = None,
    published: bool | None = None,
    out: str | Path | None = None,
    language: str | None = None,
) -> pd.DataFrame:
    """Summarise the finished cells of folders written by `bench`. A cell that is in several counts once.

    Folders of different suites, or whose tasks had other data or settings, are never ranked together: each gets its
    own `table`.

    Args:
        baseline: The model to compare the others with. By default the best baseline on each task, or else the leader.
        published: True adds published figures as rows whose `role` is `published`: all of them if there is no folder,
            and otherwise those that are comparable. False keeps them out of the files too.
        out: A folder for `results.csv` and the leaderboard as HTML, Markdown, LaTeX and CSV.
        language: `en` or `zh`, for those files.

    Returns:
        A row for each table, model and task, best model first: `model`, `task`, `split`, `metric`, `mean`, `std` (over
        seeds; NaN for one run), `seeds`, `collapsed` (runs hardly above the majority guess), `not_cleared` (one of our
        models, whose corpus may hold the scored text), `average` and `rank` (NaN if the model lacks a task);
        `difference` from the `baseline`, its 95% interval from `low` to `high`, and the `verdict` (`better`, `worse`
        or `tie`), each also with `average_` before it; and the model's costs. docs/leaderboard.md lists every column.

    Raises:
        UserError: There are no results, no such baseline, or the folders mean different things by one model's name.
    """
    return make_report(folders, baseline=baseline, published=published, out=out, language=language).records()


def make_report(
    folders: Sequence[str | Path],
    *,
    baseline: str | None,
    published: bool | None,
    out: str | Path | None,
    language: str | None,
) -> Report:
    if language is not None:
        require_choice("language", language, LANGUAGES)
    if not folders and (not published or baseline is not None):
        raise UserError("Give a folder written by `bench`, or --published alone for the published scores.")
    if out is not None:
        check_report_folder(user_path(out), has_results=bool(folders))
    results, failures = merge_folders([user_path(folder) for folder in folders])
    if folders and not results:
        raise UserError(f"No finished results in {', '.join(map(str, folders))}. Run `bench` first.")
    report = Report.of(results, baseline=baseline, published=published, failures=failures)
    if published and report.published.empty:
        say("No published score is on the same whole task, split and metric as these results.")
    if out is not None:
        write_files(user_path(out), report, language)
    return report
