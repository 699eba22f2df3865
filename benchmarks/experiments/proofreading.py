"""Measure `detect` on real typos, and on text with homophone and look-alike mistakes put in.

    python -m benchmarks.experiments.proofreading MODEL --real sighan2015/test.tsv
        [--out benchmarks/results/proofreading.csv]

The real typos are those of SIGHAN 2015's test split (Tseng et al. 2015), in essays by learners of Chinese. Each line
holds a sentence as written, a tab, and its correction. Precision and recall count characters.

The others go into CLUENER's dev split, which is news. A corpus prepared with `remove_benchmark_overlap` holds none of
it. Each sentence gets one mistake in fifty characters, and at least one. Any that it already had count as false alarms.
"""

import argparse
import csv
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from random import Random
from typing import get_args

import pandas as pd

from benchmarks.speed.report import report
from chinese_electra import detect
from chinese_electra.studies.probes.robustness import TypoKind, with_typos
from chinese_electra.tasks.catalog import load_task

_TYPO_SHARE = 0.02
_THRESHOLDS = (0.3, 0.5, 0.8)


def measure(
    model: str | Path, correct: Sequence[str], mistyped: Mapping[str, Sequence[str]]
) -> Iterator[dict[str, object]]:
    """`mistyped` holds, for each kind of mistake, the `correct` sentences as they were written."""
    clean = "\n".join(correct)
    alarms = detect(model, clean, threshold=min(_THRESHOLDS), suggestions=0)["flagged"]
    for kind, sentences in mistyped.items():
        if list(map(len, sentences)) != list(map(len, correct)):
            raise SystemExit("Each sentence should be as long as its correction: only replaced characters are scored.")
        written = "\n".join(sentences)
        mistakes = {place for place, character in enumerate(written) if character != clean[place]}
        found = detect(model, written, threshold=min(_THRESHOLDS))["flagged"]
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


def with_mistakes(sentences: Sequence[str], kind: TypoKind) -> list[str]:
    random = Random(0)
    return [with_typos(sentence, kind, _TYPO_SHARE, random) for sentence in sentences]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--real", type=Path, help="sentences with real typos and their corrections; may be gzipped")
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    rows: list[dict[str, object]] = []
    if arguments.real:
        pairs = pd.read_table(arguments.real, names=["written", "correct"], quoting=csv.QUOTE_NONE, dtype=str)
        rows += measure(arguments.model, list(pairs["correct"]), {"real": list(pairs["written"])})
    news = [example.text for example in load_task("cluener").splits["dev"]]
    rows += measure(arguments.model, news, {kind: with_mistakes(news, kind) for kind in get_args(TypoKind)})
    report(rows, arguments.out)
