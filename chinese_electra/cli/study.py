from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from chinese_electra.common.log import NOTICE


def command(
    name: Annotated[str, Argument(help="A study of benchmarks/studies, such as rtd-beats-mlm, or FILE.yaml.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="Studies in one folder share their runs.")] = None,
    scale: Annotated[str, Option(help="cpu, small or base.")] = "cpu",
    corpus: Annotated[Path | None, Option(help="A folder made by `prepare`, in place of the scale's corpus.")] = None,
    assignments: Annotated[
        list[str] | None, Option("--model", metavar="ARM=MODEL", help="Another folder or hub name for an arm.")
    ] = None,
    arms: Annotated[list[str] | None, Option("--arm", help="Run only this arm now. Repeatable.")] = None,
    seeds: Annotated[int | None, Option(help="Default: the scale's.")] = None,
    budget: Annotated[float, Option(help="A multiple of the scale's FLOPs.")] = 1.0,
    suite: Annotated[str | None, Option(help="In place of the scale's.")] = None,
    lexicon: Annotated[Path | None, Option(metavar="FILE", help="Synonyms for the robustness probe.")] = None,
    workers: Annotated[int | None, Option(help="Runs at a time. Default: one a GPU, or else one a core.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the cost and stop.")] = False,
    report_only: Annotated[bool, Option("--report-only", help="Run nothing, and report what is finished.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print a record for each arm.")] = False,
) -> None:
    """Compare ways to pretrain, at equal compute. The same command again resumes.

    Example: chinese-electra study rtd-beats-mlm --out runs/studies --dry-run
    """
    from chinese_electra.common.log import logger
    from chinese_electra.common.schema import parse_assignments
    from chinese_electra.studies.study import study

    result = study(
        name,
        out=out,
        scale=scale,
        corpus=corpus,
        models=parse_assignments(assignments or (), "--model"),
        arms=arms or (),
        seeds=seeds,
        budget=budget,
        suite=suite,
        lexicon=lexicon,
        workers=workers,
        dry_run=dry_run,
        report_only=report_only,
    )
    print(result.summary.to_json(orient="records", force_ascii=False) if as_json else result.text.rstrip())
    if result.table:
        logger.info(f"Written: {result.table}, {result.picture}, {result.results_csv}")
    for failure in result.failures:
        logger.log(NOTICE, f"Failed: {failure}")
    if result.failures:
        raise Exit(1)
