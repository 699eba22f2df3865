from pathlib import Path
from typing import Annotated

import typer

from chinese_electra.cli import shared
from chinese_electra.common.errors import UserError
from chinese_electra.common.log import NOTICE, logger


def command(
    model: Annotated[
        list[str],
        typer.Option(
            help="A folder, a hub name, a run (RUN or RUN@STEP), a baseline or `baselines`. NAME=MODEL names it."
        ),
    ],
    more: Annotated[list[str] | None, typer.Argument(metavar="[MODEL]...", help="Further models.")] = None,
    suite: Annotated[str | None, typer.Option(help="A suite or a single task: its name, or its YAML file.")] = None,
    train: Annotated[Path | None, typer.Option(help="Your own labelled file, in place of --suite.")] = None,
    dev: Annotated[Path | None, typer.Option(help="The file to score on. By default, a tenth of --train.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="The folder for results, by default runs/bench-NAME. The same command resumes.")
    ] = None,
    kind: shared.Kind = None,
    text_column: shared.TextColumn = None,
    pair_column: shared.PairColumn = None,
    label_column: shared.LabelColumn = None,
    label_separator: shared.LabelSeparator = None,
    encoding: shared.Encoding = None,
    offsets: shared.Offsets = None,
    seeds: Annotated[int | None, typer.Option(help="How many. By default, the suite's number, or 3.")] = None,
    first_seed: Annotated[int, typer.Option(help="Where seeds are counted from, to share them among machines.")] = 0,
    task: Annotated[list[str] | None, typer.Option(help="Run only this task of the suite. May be repeated.")] = None,
    baseline: Annotated[str | None, typer.Option(help="The model that the others are compared with.")] = None,
    workers: Annotated[int | None, typer.Option(help="Processes. Default: one a core, up to eight a GPU.")] = None,
    split: Annotated[str | None, typer.Option(help="The split to score: tune to choose settings.")] = None,
    costs: Annotated[bool, typer.Option(help="Measure each model's speed and memory.")] = True,
    changes: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A fine-tuning setting, for every model.")
    ] = None,
    submit: Annotated[
        Path | None, typer.Option(metavar="DIR", help="With --suite clue: also write the test-set files to upload.")
    ] = None,
) -> None:
    """Fine-tune models on a suite of tasks or on your own file, over several seeds, and rank them.

    Example: chinese-electra bench --train comments.csv --model runs/export bert-base-chinese baselines --out runs/bench
    """
    from chinese_electra.bench.bench import bench
    from chinese_electra.bench.summary import format_leaderboard
    from chinese_electra.common.schema import parse_assignments

    models = _name_models([*model, *(more or [])])
    settings = parse_assignments(changes or [])
    result = bench(
        suite,
        models,
        out=out,
        train=train,
        dev=dev,
        kind=kind,
        text_column=text_column,
        pair_column=pair_column,
        label_column=label_column,
        label_separator=label_separator,
        encoding=encoding,
        offsets=offsets,
        seeds=seeds,
        first_seed=first_seed,
        tasks=task or (),
        baseline=baseline,
        workers=workers,
        split=split,
        settings=settings,
        costs=costs,
        submit=submit,
    )
    print(format_leaderboard(result.summary))
    logger.info(f"Wrote {result.results_csv} and {result.page}.")
    if result.failures:
        record = result.page.with_name("bench.json")
        logger.log(NOTICE, f"{len(result.failures)} cells failed; see {record}. The same command again retries them.")
        raise typer.Exit(1)


def _name_models(arguments: list[str]) -> dict[str, str]:
    models: dict[str, str] = {}
    for argument in arguments:
        name, _, source = argument.rpartition("=")
        if not name or Path(argument).exists():  # a folder may be called lr=1e-4
            name = source = argument
        if models.setdefault(name, source) != source:
            raise UserError(f"Two models are named {name!r}. Give each its own name.")
    return models
