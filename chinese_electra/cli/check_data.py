from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from chinese_electra.cli import shared
from chinese_electra.cli.shared import print_json

_LABELS_SHOWN = 20
_PLACES_SHOWN = 5
_ERRORS_SHOWN = 50


def command(
    file: Annotated[Path, typer.Argument(help="A labelled file in any format that `finetune` reads.")],
    dev: Annotated[Path | None, typer.Option(help="A file to score on: checked too, and for leaks.")] = None,
    kind: shared.Kind = None,
    model: Annotated[str | None, typer.Option(help="Measure by this model's tokenizer and sequence length.")] = None,
    max_length: Annotated[
        int | None, typer.Option(help="Tokens in a sequence. By default the model's, or 512.")
    ] = None,
    text_column: shared.TextColumn = None,
    pair_column: shared.PairColumn = None,
    label_column: shared.LabelColumn = None,
    label_separator: shared.LabelSeparator = None,
    encoding: shared.Encoding = None,
    offsets: shared.Offsets = None,
    as_json: shared.Json = False,
) -> None:
    """Show how a labelled file is read, and its repeats, leaks, bad spans and long texts.

    Example: chinese-electra check-data comments.csv
    """
    from chinese_electra.finetuning.check_data import check_data

    report = check_data(
        file,
        dev=dev,
        kind=kind,
        model=model,
        max_length=max_length,
        text_column=text_column,
        pair_column=pair_column,
        label_column=label_column,
        label_separator=label_separator,
        encoding=encoding,
        offsets=offsets,
    )
    if as_json:
        print_json(report)
    else:
        print("\n".join(view(report)))


def view(report: dict[str, Any]) -> Iterator[str]:
    """The report as lines for a terminal. Users' text is quoted, so that no control character reaches it."""
    yield from _summary(report)
    for found in report["findings"]:
        yield ""
        yield f"[{found['level']}: {found['check']}] {found['message']}: {found['count']:,}"
        shown = found["places"][: _ERRORS_SHOWN if found["level"] == "error" else _PLACES_SHOWN]
        yield from (f"  {place['file']}, {place['place']}: {place['found']}" for place in shown)
        if len(shown) < len(found["places"]):
            yield f"  … and {len(found['places']) - len(shown):,} more, which --json lists."
        yield f"  {found['remedy']}"
    if not report["findings"]:
        yield "\nNothing found."
    if "dev" in report:
        yield "\n"
        yield from view(report["dev"])


def _summary(report: dict[str, Any]) -> Iterator[str]:
    from chinese_electra.readers.records import quote
    from chinese_electra.tasks.findings import share

    tokens, labels = report["tokens"], report["labels"]
    columns = ", ".join(f"{role} {quote(name)}" for role, name in report["columns"].items() if name)
    saved_as = report["encoding"] if report["sheet"] is None else f"sheet {quote(report['sheet'])}"
    counted = f"by the vocabulary of {tokens['tokenizer']}"
    if tokens["unknown_rate"] is None:
        counted = "counting characters; give --model to count its tokens and find unknown characters"
    yield report["file"]
    yield f"  format   {', '.join(filter(None, (report['format'], saved_as)))}"
    yield f"  kind     {report['kind']} ({columns})"
    left_out = f", and {report['rows_left_out']:,} left out" if report["rows_left_out"] else ""
    yield f"  rows     {report['rows']:,}{left_out}"
    yield f"  tokens   median {tokens['median']:,}, longest {tokens['longest']:,} ({counted})"
    total = sum(labels.values())
    for index, (label, count) in enumerate(list(labels.items())[:_LABELS_SHOWN]):
        yield f"  {'' if index else 'labels':8} {count:>{len(f'{total:,}')},} {share(count, total):>7}  {quote(label)}"
    if len(labels) > _LABELS_SHOWN:
        yield f"           … and {len(labels) - _LABELS_SHOWN:,} more, which --json lists."
    yield from (f"  note     {note}" for note in report["notes"])
