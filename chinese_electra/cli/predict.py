from pathlib import Path
from typing import Annotated

import typer

from chinese_electra.cli import shared
from chinese_electra.cli.shared import print_json


def command(
    model: Annotated[Path, typer.Argument(metavar="DIR", help="A folder written by `finetune`, or its export.")],
    file: Annotated[Path, typer.Argument(help="A text on each line, or any format that `finetune` reads.")],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Write the file's columns and the predictions: .csv, .xlsx, .parquet, .jsonl."
        ),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file in --out.")] = False,
    probabilities: Annotated[bool, typer.Option("--probabilities", help="Add every class's probability.")] = False,
    text_column: shared.TextColumn = None,
    pair_column: shared.PairColumn = None,
    key_column: Annotated[
        str | None, typer.Option(help="The column to give back. By default, told by its name.")
    ] = None,
    encoding: shared.Encoding = None,
    precision: Annotated[str, typer.Option(help="auto, fp32, bf16 or fp16.")] = "auto",
    long_texts: Annotated[
        str | None, typer.Option(help="Classify a long text by all its windows, or cut it: windows or cut.")
    ] = None,
    runtime: Annotated[str, typer.Option(help="torch, or an export's onnx or onnx-int8.")] = "torch",
) -> None:
    """Run a fine-tuned model on every row of a file. Without --out, print the predictions as JSON Lines.

    Example: chinese-electra predict runs/comments new_comments.xlsx --out labelled.xlsx
    """
    from chinese_electra.finetuning.predict import predict

    for prediction in predict(
        model,
        file,
        text_column=text_column,
        pair_column=pair_column,
        key_column=key_column,
        encoding=encoding,
        precision=precision,
        long_texts=long_texts,
        runtime=runtime,
        probabilities=probabilities,
        out=out,
        overwrite=overwrite,
    ):
        print_json(prediction)
