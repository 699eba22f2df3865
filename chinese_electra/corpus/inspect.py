"""What a prepared corpus holds, as statistics, as text, and as lines for a terminal.

Text from a corpus is shown, never interpreted.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from chinese_electra.common.errors import UserError
from chinese_electra.common.log import format_bytes, format_duration, printable, table_lines
from chinese_electra.corpus.shards import CORPUS_RECORD, SPLITS, Corpus, Shard

_TOKENS_PER_READ = 1 << 18
Summary = dict[str, Any]

_BAR_WIDTH = 30
_UNKNOWN_SHOWN = 15
_SAMPLE_CHARACTERS = 60
_NOTABLE_UNKNOWN_RATE = 0.02


def inspect(corpus: str | Path) -> dict[str, Any]:
    """Describe a prepared corpus, without reading its tokens.

    Args:
        corpus: The folder that `prepare` wrote.

    Returns:
        Over all splits: `documents`, `tokens` (without the [SEP] after each document), `words`, `characters`, `bytes`
        (of the shards), `unknown_rate` (a share, from 0 to 1), `unknown_characters` (the commonest, with counts),
        `lengths` (documents by tokens, rounded up to a power of two), `dropped` (reason → documents) and `drop_samples`
        (reason → `text`, `file` and `line` of the first few). `trimmed` and `trim_samples` say the same of what was
        cut out of documents, and `dropped_characters` and `trimmed_characters` count both in characters. `cleared_of`
        names the evaluation sets that were kept out, and is None if the corpus has no record of them. `sources` and
        `splits` break the totals down; `detected` and `settings` say how it was made. `short_sources` gives the
        `text_bytes` and `budget_bytes` of each source that ended before its share of `budget_gb` was read.

    Raises:
        UserError: The folder holds no complete corpus.
    """
    stored = Corpus(corpus)
    every_shard = [shard for source in stored.sources for shard in source.train + source.heldout]
    totals = _totals(every_shard)
    try:
        report = stored.manifest["report"]
        return {
            **totals,
            "unknown_rate": report["unknown_tokens"] / totals["tokens"],
            "dropped": _column(report["drops"], "count"),
            "dropped_characters": _column(report["drops"], "characters"),
            "trimmed": _column(report["trims"], "count"),
            "trimmed_characters": _column(report["trims"], "characters"),
            "cleared_of": None if stored.cleared_of is None else list(stored.cleared_of.values()),
            **{key: report[key] for key in ("words", "characters", "lengths", "unknown_characters")},
            "segmenter_fallbacks": report["segmenter_fallbacks"],
            "bytes": sum(
                (stored.folder / (shard.name + suffix)).stat().st_size
                for shard in every_shard
                for suffix in (".ids", ".starts")
            ),
            "vocabulary_size": len(stored.vocabulary),
            "seq_len": stored.seq_len,
            "fingerprint": stored.fingerprint,
            "splits": {
                split: _totals([shard for source in stored.sources for shard in getattr(source, split)])
                for split in SPLITS
            },
            "sources": {
                source.name: {
                    **_totals([*source.train, *source.heldout]),
                    "dropped": report["dropped_by_source"].get(source.name, 0),
                    "weight": source.weight,
                    "licence": source.licence,
                }
                for source in stored.sources
            },
            "short_sources": report.get("short_sources", {}),
            "detected": report["detected"],
            "settings": {
                key: value for key, value in stored.manifest["settings"].items() if key not in ("inputs", "chosen")
            },
            "drop_samples": _column(report["drops"], "samples"),
            "trim_samples": _column(report["trims"], "samples"),
        }
    except (KeyError, TypeError, AttributeError) as error:
        path = stored.folder / CORPUS_RECORD.file_name
        raise UserError(f"{path} lacks its report ({error}). Restore it, or prepare the corpus again.") from error


def dump(corpus: str | Path) -> Iterator[str]:
    """Yield each stored document as one line without its line feed: words separated by one space, and no ##."""
    stored = Corpus(corpus)
    pieces = [token.removeprefix("##") for token in stored.vocabulary.tokens]
    # Indexed by 2 × id + (1 at a word start). No token that text can produce holds white space.
    spellings = np.array([spelling for piece in pieces for spelling in (piece, " " + piece)], object)
    spellings[2 * stored.vocabulary.special.sep + 1] = "\n"
    for source in stored.sources:
        for split in SPLITS:
            stream, unfinished = stored.stream(source, split), ""
            for start in range(0, len(stream), _TOKENS_PER_READ):
                ids, starts = stream.read(start, min(_TOKENS_PER_READ, len(stream) - start))
                *documents, unfinished = (unfinished + "".join(spellings[2 * ids + starts].tolist())).split("\n")
                yield from (document.removeprefix(" ") for document in documents)


def _totals(shards: list[Shard]) -> dict[str, int]:
    documents = sum(shard.documents for shard in shards)
    return {"documents": documents, "tokens": sum(shard.length for shard in shards) - documents}


def _column(entries: dict[str, dict[str, Any]], key: str) -> dict[str, Any]:
    return {reason: entry[key] for reason, entry in entries.items()}


def join_tokens(tokens: Iterable[str]) -> str:
    """Readable text: Han characters run on, and Latin words keep a space between them."""
    text = ""
    for token in tokens:
        needs_space = token[:1].isascii() and token[:1].isalnum() and text[-1:].isascii() and text[-1:].isalnum()
        text += f" {token}" if needs_space else token.removeprefix("##")
    return printable(text)


def estimate_view(estimate: Summary) -> Iterator[str]:
    size = {key: format_bytes(estimate[f"{key}_bytes"]) for key in ("text", "download", "disk", "corpus")}
    yield f"Text: about {size['text']}, up to {estimate['tokens']:,} tokens"
    for source in estimate["sources"]:
        facts = [format_bytes(source["text_bytes"]), source["weight"] and f"weight {source['weight']:g}"]
        yield printable(f"  {source['name']}: {', '.join(filter(None, [*facts, source['licence']]))}")
    yield f"Download: {size['download']}"
    yield f"Disk: {size['disk']} at the peak, {size['corpus']} when finished"
    workers = "1 worker" if estimate["workers"] == 1 else f"{estimate['workers']} workers"
    download = ", plus the download" if estimate["download_bytes"] else ""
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
        ("Source", "documents", "dropped", "tokens", "share of sequences", "licence"),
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
    yield from _loss_table(summary, "dropped", "drop_samples", ("Dropped", "documents"))
    yield from _loss_table(summary, "trimmed", "trim_samples", ("Cut out", "times"))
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


def _loss_table(summary: Summary, counts: str, samples: str, header: tuple[str, str]) -> list[str]:
    characters = summary[f"{counts}_characters"]
    rows = [
        (reason, f"{count:,}", f"{characters[reason]:,}", summary[samples][reason][0]["text"][:_SAMPLE_CHARACTERS])
        for reason, count in summary[counts].items()
    ]
    return _table((*header, "characters", "for example"), rows)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """A name, then numbers, then free text. An empty table is left out."""
    return ["", *table_lines([header, *rows], right_aligned=range(1, len(header) - 1))] if rows else []
