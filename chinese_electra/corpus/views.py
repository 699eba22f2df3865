"""The results of `prepare` and `inspect` as lines for a terminal. Text from a corpus is shown, never interpreted."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich.cells import cell_len

from chinese_electra.common.printable import printable
from chinese_electra.common.progress import format_bytes, format_duration

Summary = dict[str, Any]

_BAR_WIDTH = 30
_UNKNOWN_SHOWN = 15
_SAMPLE_CHARACTERS = 60
_NOTABLE_UNKNOWN_RATE = 0.02


def join_tokens(tokens: Iterable[str]) -> str:
    """Readable text: Han characters run on, and Latin words keep a space between them."""
    text = ""
    for token in tokens:
        needs_space = token[:1].isascii() and token[:1].isalnum() and text[-1:].isascii() and text[-1:].isalnum()
        text += " " * needs_space + token.removeprefix("##")
    return printable(text)


def estimate_view(estimate: Summary) -> Iterator[str]:
    size = {key: format_bytes(estimate[f"{key}_bytes"]) for key in ("text", "download", "disk", "corpus")}
    yield f"Text: about {size['text']}, up to {estimate['tokens']:,} tokens"
    for source in estimate["sources"]:
        facts = [format_bytes(source["text_bytes"]), source["weight"] and f"weight {source['weight']:g}"]
        yield printable(f"  {source['name']}: {', '.join(filter(None, [*facts, source['licence']]))}")
    yield f"Download: {size['download']}"
    yield f"Disk: {size['disk']} at the peak, {size['corpus']} when finished"
    workers = f"{estimate['workers']} worker{'s' * (estimate['workers'] > 1)}"
    download = ", plus the download" * bool(estimate["download_bytes"])
    yield f"Time: about {format_duration(estimate['seconds'])} with {workers}{download}"


def headline(summary: Summary) -> str:
    return (
        f"{summary['documents']:,} documents, {summary['tokens']:,} tokens, {format_bytes(summary['bytes'])}; "
        f"{summary['unknown_rate']:.3%} unknown in a vocabulary of {summary['vocabulary_size']:,}"
    )


def brief_view(summary: Summary) -> Iterator[str]:
    yield headline(summary)
    yield from (f"  {line}" for line in _shortfalls(summary))
    for reason, count in summary["dropped"].items():
        first = summary["drop_samples"][reason][0]
        yield f"  dropped {count:,} as {reason}, the first at {printable(first['file'])}, line {first['line']}"
    for reason, count in summary["trimmed"].items():
        yield f"  cut {summary['trimmed_characters'][reason]:,} characters in {count:,} places as {reason}"
    if summary["segmenter_fallbacks"]:
        yield f"  {summary['segmenter_fallbacks']:,} sentences could not be segmented, and are stored as single tokens"
    if summary["unknown_rate"] > _NOTABLE_UNKNOWN_RATE and summary["settings"]["vocab"] != "build":
        yield "  Many tokens are unknown. `--vocab build` would cover them."


def full_view(summary: Summary) -> Iterator[str]:
    heldout, tokens = summary["splits"]["heldout"], summary["tokens"]
    yield headline(summary)
    yield f"Held out: {heldout['documents']:,} documents, {heldout['tokens']:,} tokens"
    words, segmenter = summary["words"], summary["settings"]["segmenter"]
    yield f"Words: {words:,} by {segmenter}, {tokens / max(words, 1):.2f} tokens each"
    yield from map(printable, summary["detected"])
    yield from _shortfalls(summary)
    cleared_of = summary["cleared_of"]
    yield printable(f"Cleared of: {'not recorded' if cleared_of is None else ', '.join(cleared_of) or 'nothing'}")

    total_weight = sum(source["weight"] or source["tokens"] for source in summary["sources"].values())
    yield from _table(
        ("Source", "documents", "dropped", "tokens", "share of rows", "licence"),
        [
            (
                name,
                *(f"{source[key]:,}" for key in ("documents", "dropped", "tokens")),
                f"{(source['weight'] or source['tokens']) / total_weight:.1%}",
                source["licence"] or "",
            )
            for name, source in summary["sources"].items()
        ],
    )
    tallest = max(summary["lengths"].values())
    yield from _table(
        ("Length in tokens", "documents", ""),
        [
            (f"up to {int(bound):,}", f"{count:,}", "█" * round(_BAR_WIDTH * count / tallest))
            for bound, count in summary["lengths"].items()
        ],
    )
    yield from _table(
        ("Dropped", "documents", "characters", "for example"),
        [
            (reason, f"{count:,}", f"{summary['dropped_characters'][reason]:,}", _example(summary, "drop", reason))
            for reason, count in summary["dropped"].items()
        ],
    )
    yield from _table(
        ("Cut out", "times", "characters", "for example"),
        [
            (reason, f"{count:,}", f"{summary['trimmed_characters'][reason]:,}", _example(summary, "trim", reason))
            for reason, count in summary["trimmed"].items()
        ],
    )
    yield from _table(
        ("Unknown", "times", ""),
        [
            (text, f"{count:,}", f"U+{ord(text):04X}" if len(text) == 1 else "")
            for text, count in list(summary["unknown_characters"].items())[:_UNKNOWN_SHOWN]
        ],
    )


def drops_view(summary: Summary) -> Iterator[str]:
    if not summary["dropped"] and not summary["trimmed"]:
        yield "Nothing was dropped."
    for counts, samples, what in (("dropped", "drop_samples", "documents"), ("trimmed", "trim_samples", "cuts")):
        for reason, count in summary[counts].items():
            yield f"{reason}: {count:,} {what}"
            for sample in summary[samples][reason]:
                yield printable(f"  {sample['file']}:{sample['line']}: {sample['text']}")


def _shortfalls(summary: Summary) -> Iterator[str]:
    for name, sizes in summary["short_sources"].items():
        yield printable(describe_shortfall(name, **sizes))


def describe_shortfall(source: str, text_bytes: int, budget_bytes: int) -> str:
    return f"The source '{source}' had only {format_bytes(text_bytes)} of the {format_bytes(budget_bytes)} budgeted."


def _example(summary: Summary, kind: str, reason: str) -> str:
    return summary[f"{kind}_samples"][reason][0]["text"][:_SAMPLE_CHARACTERS]


def _table(header: Sequence[str], body: Iterable[Sequence[str]]) -> Iterator[str]:
    """A name, then numbers, then free text. An empty table is left out."""
    rows = [header, *([printable(cell) for cell in row] for row in body)]
    if len(rows) > 1:
        yield ""
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        for name, *numbers, note in rows:
            cells = [number.rjust(width) for number, width in zip(numbers, widths[1:], strict=False)]
            yield "  ".join([name + " " * (widths[0] - cell_len(name)), *cells, note]).rstrip()
