"""A report as lines for a terminal. Users' text is quoted, so that no control character reaches it."""

from collections.abc import Iterator
from typing import Any

from chinese_electra.readers.records import quote
from chinese_electra.tasks.check_data.findings import PLACES_SHOWN, share

_LABELS_SHOWN = 20
_ERRORS_SHOWN = 50


def view(report: dict[str, Any]) -> Iterator[str]:
    yield from _understood(report)
    for found in report["findings"]:
        yield ""
        yield f"[{found['level']}: {found['check']}] {found['message']}: {found['count']:,}"
        shown = found["places"][: _ERRORS_SHOWN if found["level"] == "error" else PLACES_SHOWN]
        yield from (f"  {place['file']}, {place['place']}: {place['found']}" for place in shown)
        if len(shown) < len(found["places"]):
            yield f"  … and {len(found['places']) - len(shown):,} more, which --json lists."
        yield f"  {found['remedy']}"
    if not report["findings"]:
        yield "\nNothing found."
    if "dev" in report:
        yield "\n"
        yield from view(report["dev"])


def _understood(report: dict[str, Any]) -> Iterator[str]:
    tokens, labels = report["tokens"], report["labels"]
    columns = ", ".join(f"{role} {quote(name)}" for role, name in report["columns"].items() if name)
    saved_as = report["encoding"] if report["sheet"] is None else f"sheet {quote(report['sheet'])}"
    ruler = f"by the vocabulary of {tokens['tokenizer']}"
    if tokens["unknown_rate"] is None:
        ruler = "counting characters; give --model to count its tokens and find unknown characters"
    yield report["file"]
    yield f"  format   {', '.join(filter(None, (report['format'], saved_as)))}"
    yield f"  kind     {report['kind']} ({columns})"
    yield f"  rows     {report['rows']:,}" + f", and {report['rows_left_out']:,} left out" * bool(
        report["rows_left_out"]
    )
    yield f"  tokens   median {tokens['median']:,}, longest {tokens['longest']:,} ({ruler})"
    total = sum(labels.values())
    for index, (label, count) in enumerate(list(labels.items())[:_LABELS_SHOWN]):
        yield f"  {'' if index else 'labels':8} {count:>{len(f'{total:,}')},} {share(count, total):>7}  {quote(label)}"
    if len(labels) > _LABELS_SHOWN:
        yield f"           … and {len(labels) - _LABELS_SHOWN:,} more, which --json lists."
    yield from (f"  note     {note}" for note in report["notes"])
