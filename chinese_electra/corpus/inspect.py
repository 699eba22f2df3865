"""What a prepared corpus holds: its figures, and its text."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from chinese_electra.common.errors import UserError
from chinese_electra.corpus.store import CORPUS_RECORD, SPLITS, Corpus, Shard

_TOKENS_PER_READ = 1 << 18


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
    """Yield each stored document as one line without its line feed: words parted by one space, and no ##."""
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
