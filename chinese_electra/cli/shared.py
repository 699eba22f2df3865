"""What several commands share: flags, and printing JSON."""

import json
from typing import Annotated

import typer

Kind = Annotated[
    str | None, typer.Option(help="classification, multilabel, regression, ner, mrc or choice. By default, detected.")
]
TextColumn = Annotated[str | None, typer.Option(help="The text or passage: a column's name, or its number from 1.")]
PairColumn = Annotated[str | None, typer.Option(help="The second text of a pair, or the question.")]
LabelColumn = Annotated[
    str | None, typer.Option(help="The label, score, entities or answers; or several 0/1 columns, as in 价格,物流.")
]
LabelSeparator = Annotated[
    str | None, typer.Option(help="What separates several labels in a cell. By default, detected.")
]
Encoding = Annotated[str | None, typer.Option(help="Such as gb18030. By default, detected.")]
Offsets = Annotated[
    str | None,
    typer.Option(help="How entities' offsets count: characters, utf16, doccano or crlf-as-one. By default, detected."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]


def print_json(value: object) -> None:
    print(json.dumps(value, ensure_ascii=False))
