"""Measure `detect` on text that the model has not seen, with homophone and look-alike mistakes put in.

    python -m benchmarks.proofreading MODEL [--out benchmarks/results/proofreading.csv]

The sentences are CLUENER's dev split, which is news. A corpus prepared with `remove_benchmark_overlap` holds none of
them. Each gets one mistake in fifty characters, and at least one. Any that it already had count as false alarms.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random
from typing import Any, get_args

from benchmarks.speed.report import report
from chinese_electra import detect
from chinese_electra.tasks.catalog import load_task
from chinese_electra.text.typos import TypoKind, with_typos

_RATE = 0.02
_THRESHOLDS = (0.3, 0.5, 0.8)


def measure(
    model: str | Path, sentences: Sequence[str], kind: TypoKind, alarms: Sequence[Any]
) -> Iterator[dict[str, object]]:
    """`alarms` are the flags on the sentences as they are."""
    random, clean = Random(0), "\n".join(sentences)
    mistyped = "\n".join(with_typos(sentence, kind, _RATE, random) for sentence in sentences)
    mistakes = {place for place, (right, written) in enumerate(zip(clean, mistyped, strict=True)) if right != written}
    found = detect(model, mistyped, threshold=min(_THRESHOLDS))["flagged"]
    for threshold in _THRESHOLDS:
        flags = [flag for flag in found if flag["score"] >= threshold]
        hits = [flag for flag in flags if flag["start"] in mistakes]
        mended = [flag for flag in hits if clean[flag["start"]] in (each["text"] for each in flag["suggestions"])]
        yield {
            "mistake": kind,
            "threshold": threshold,
            "mistakes": len(mistakes),
            "precision": round(100 * len(hits) / max(len(flags), 1), 1),
            "recall": round(100 * len(hits) / len(mistakes), 1),
            "right_among_suggestions": round(100 * len(mended) / max(len(hits), 1), 1),
            "alarms_in_1000_clean_characters": round(
                1000 * sum(flag["score"] >= threshold for flag in alarms) / len(clean), 1
            ),
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    texts = [example.text for example in load_task("cluener").splits["dev"]]
    on_clean = detect(arguments.model, "\n".join(texts), threshold=min(_THRESHOLDS), suggestions=0)["flagged"]
    rows = [row for kind in get_args(TypoKind) for row in measure(arguments.model, texts, kind, on_clean)]
    report(rows, arguments.out)
