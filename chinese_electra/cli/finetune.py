import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from chinese_electra.cli import shared
from chinese_electra.cli.shared import print_json
from chinese_electra.common.log import logger


def command(
    model: Annotated[str, typer.Option(help="A folder or hub name of any encoder.")],
    out: Annotated[Path, typer.Option(help="A new or empty folder for the fine-tuned model.")],
    task: Annotated[str | None, typer.Option(help="A task's name, or its YAML file.")] = None,
    train: Annotated[
        Path | None, typer.Option(help="Your labelled table, JSON, fastText, CoNLL or SQuAD file.")
    ] = None,
    dev: Annotated[Path | None, typer.Option(help="The file to score on. By default, a tenth of --train.")] = None,
    kind: shared.Kind = None,
    text_column: shared.TextColumn = None,
    pair_column: shared.PairColumn = None,
    label_column: shared.LabelColumn = None,
    label_separator: shared.LabelSeparator = None,
    encoding: shared.Encoding = None,
    offsets: shared.Offsets = None,
    split: Annotated[str | None, typer.Option(help="The task's split to score: tune to choose settings.")] = None,
    rows: Annotated[list[str] | None, typer.Option(metavar="SPLIT=N", help="Use a sample, as in train=1000.")] = None,
    seed: Annotated[int, typer.Option(help="For the new head, the order of batches and dropout.")] = 0,
    epochs: Annotated[float | None, typer.Option(help="May be a fraction.")] = None,
    learning_rate: Annotated[float | None, typer.Option(help="By default, by the model's family and size.")] = None,
    batch_size: Annotated[int | None, typer.Option(help="Sequences in one update.")] = None,
    max_length: Annotated[int | None, typer.Option(help="Tokens in a sequence.")] = None,
    precision: Annotated[str | None, typer.Option(help="auto, fp32, bf16 or fp16.")] = None,
    class_weights: Annotated[
        str | None, typer.Option(help="none, sqrt, balanced, or LABEL=WEIGHT,… By default, by how unequal classes are.")
    ] = None,
    tune_thresholds: Annotated[
        bool | None, typer.Option(help="Choose decision thresholds on a held-out fifth of the training examples.")
    ] = None,
    teacher: Annotated[str | None, typer.Option(help="A model fine-tuned on this task, to distil from.")] = None,
    unlabelled: Annotated[Path | None, typer.Option(help="More text for --teacher to label.")] = None,
    changes: Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Any other setting.")] = None,
    baselines: Annotated[
        bool | None, typer.Option(help="Fit TF-IDF or word overlap too. By default, with --train.")
    ] = None,
    as_json: shared.Json = False,
) -> None:
    """Fine-tune an encoder on a task or on your own labelled file, and score it.

    Example: chinese-electra finetune --model bert-base-chinese --train comments.csv --out runs/comments
    """
    from chinese_electra.cli.finetune_view import format_result
    from chinese_electra.common.schema import parse_assignments
    from chinese_electra.finetuning.finetune import finetune
    from chinese_electra.model.devices import leave_process_group

    result = finetune(
        model,
        out=out,
        task=task,
        train=train,
        dev=dev,
        kind=kind,
        text_column=text_column,
        pair_column=pair_column,
        label_column=label_column,
        label_separator=label_separator,
        encoding=encoding,
        offsets=offsets,
        split=split,
        rows=dict(map(_parse_rows, rows or [])),
        seed=seed,
        epochs=epochs,
        learning_rate=learning_rate,
        batch_size=batch_size,
        max_length=max_length,
        precision=precision,
        class_weights=class_weights,
        tune_thresholds=tune_thresholds,
        teacher=teacher,
        unlabelled=unlabelled,
        settings=parse_assignments(changes or []),
        baselines=baselines,
    )
    leave_process_group()
    if os.environ.get("RANK", "0") != "0":
        return
    if result["collapsed"]:
        logger.warning("hardly better than the majority guess. Try more --epochs or another --learning-rate.")
    if as_json:
        print_json(result)
        return
    print(format_result(result))
    print(f"\nNext: chinese-electra predict {shlex.quote(str(out))} FILE")


def _parse_rows(assignment: str) -> tuple[str, int]:
    split, _, count = assignment.partition("=")
    if not count.isdecimal():
        raise typer.BadParameter(f"expected SPLIT=N, as in train=1000; found {assignment!r}.", param_hint="--rows")
    return split, int(count)
