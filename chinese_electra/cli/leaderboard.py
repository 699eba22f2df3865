from pathlib import Path
from typing import Annotated

import typer

from chinese_electra.cli.shared import Json
from chinese_electra.common.errors import UserError, require_choice
from chinese_electra.common.log import NOTICE, logger


def command(
    folders: Annotated[
        list[Path] | None, typer.Argument(metavar="DIR...", help="Folders of `bench`, or of `study` for its claims.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="NAME", help="The model to compare with. By default, the best baseline.")
    ] = None,
    form: Annotated[
        str | None, typer.Option("--format", help="terminal (the default), markdown, csv, latex, html or json.")
    ] = None,
    language: Annotated[str | None, typer.Option(help="en or zh.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write every format into this folder.")] = None,
    published: Annotated[
        bool | None,
        typer.Option("--published/--no-published", help="Show comparable published scores; with no DIR, all of them."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Rank the models of one or more benchmark folders, and say which differences are more than noise.

    Example: chinese-electra leaderboard results more-results --baseline bert --format markdown
    """
    from chinese_electra.bench.leaderboard import FORMATS, make_report, render

    if as_json and form not in (None, "json"):
        raise UserError(f"--json and --format {form} ask for different outputs. Give one of them.")
    form = "json" if as_json else form or "terminal"
    require_choice("format", form, FORMATS)
    report = make_report(folders or [], baseline=baseline, published=published, out=out, language=language)
    print(render(report, form, language), end="")
    if report.failures:
        logger.log(NOTICE, f"Cells that failed: {len(report.failures)}. Each folder's bench.json says why.")
    if out is not None:
        logger.info(f"Wrote {out / 'leaderboard.html'}, and the other formats beside it.")
