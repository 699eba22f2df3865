from pathlib import Path
from typing import Annotated

import typer

from chinese_electra.cli import shared
from chinese_electra.cli.shared import print_json


def command(
    file: Annotated[Path, typer.Argument(help="A labelled file in any format that `finetune` reads.")],
    dev: Annotated[Path | None, typer.Option(help="A file to score on: checked too, and for leaks.")] = None,
    kind: shared.Kind = None,
    model: Annotated[str | None, typer.Option(help="Measure by this model's tokenizer and row length.")] = None,
    max_length: Annotated[int | None, typer.Option(help="Tokens in a row. By default the model's, or 512.")] = None,
    text_column: shared.TextColumn = None,
    pair_column: shared.PairColumn = None,
    label_column: shared.LabelColumn = None,
    encoding: shared.Encoding = None,
    offsets: shared.Offsets = None,
    as_json: shared.Json = False,
) -> None:
    """Show how a labelled file is read, and its repeats, leaks, bad spans and long texts.

    Example: chinese-electra check-data comments.csv
    """
    from chinese_electra.finetuning.check_data import check_data
    from chinese_electra.tasks.findings import view

    report = check_data(
        file,
        dev=dev,
        kind=kind,
        model=model,
        max_length=max_length,
        text_column=text_column,
        pair_column=pair_column,
        label_column=label_column,
        encoding=encoding,
        offsets=offsets,
    )
    if as_json:
        print_json(report)
    else:
        print("\n".join(view(report)))
