from pathlib import Path
from typing import Annotated

import typer

from chinese_electra.cli import shared
from chinese_electra.cli.shared import print_json


def command(
    predictions: Annotated[Path, typer.Option(help="The output of `predict`, id → answer JSON, or a CoNLL file.")],
    gold: Annotated[Path | None, typer.Option(help="The labelled file.")] = None,
    task: Annotated[str | None, typer.Option(help="In place of --gold, a task's name or its YAML file.")] = None,
    split: Annotated[str | None, typer.Option(help="Of --task. By default, the one that it reports.")] = None,
    kind: shared.Kind = None,
    text_column: shared.TextColumn = None,
    pair_column: shared.PairColumn = None,
    label_column: shared.LabelColumn = None,
    label_separator: shared.LabelSeparator = None,
    encoding: shared.Encoding = None,
    offsets: shared.Offsets = None,
    strict: Annotated[bool, typer.Option("--strict", help="Count only well-formed CoNLL tag sequences.")] = False,
    as_json: shared.Json = False,
) -> None:
    """Score predictions by the official metrics.

    Example: chinese-electra score --kind ner --gold test.conll --predictions predicted.jsonl
    """
    from chinese_electra.tasks.evaluation import score

    metrics = score(
        gold=gold,
        task=task,
        split=split,
        predictions=predictions,
        kind=kind,
        text_column=text_column,
        pair_column=pair_column,
        label_column=label_column,
        label_separator=label_separator,
        encoding=encoding,
        offsets=offsets,
        strict=strict,
    )
    if as_json:
        print_json(metrics)
    else:
        print("  ".join(f"{name} {value:.2f}" for name, value in metrics.items()))
