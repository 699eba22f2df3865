"""Time the host's part of loading `small`'s batch, 1,024 sequences of 512, from a corpus of many shards.

    python -m benchmarks.speed.loader [--out benchmarks/results/loader.csv]

The shards hold random tokens, and are far smaller than a real corpus's, which changes no read's size. The process may
open 1,024 files, the usual limit, so that 225 shards stay open and 900 do not. For `cold`, the files are first dropped
from the page cache. The clock is CPU time, the kernel's included, so waits for the disk are left out. Needs Linux.
"""

import argparse
import os
import resource
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.speed.report import report
from chinese_electra.common.machine import cpu_name
from chinese_electra.corpus.shards import Corpus, CorpusSource, write_manifest, write_shard
from chinese_electra.pretraining.loader import SequenceLoader
from chinese_electra.pretraining.presets import PRESETS
from chinese_electra.text.vocabulary import SPECIAL_TOKENS, Vocabulary

OPEN_FILES = 1024
CORPUS_TOKENS = 180_000_000
BATCHES = 15
SMALL = PRESETS["small"]


def write_random_corpus(folder: Path, shard_count: int) -> None:
    vocabulary = Vocabulary((*SPECIAL_TOKENS, *(chr(0x4E00 + index) for index in range(5000))))
    vocabulary.save(folder / "tokenizer")
    random, length = np.random.default_rng(0), CORPUS_TOKENS // shard_count
    ids, starts = random.integers(len(SPECIAL_TOKENS), len(vocabulary), length, np.uint16), random.random(length) < 0.6
    shards = tuple(write_shard(folder, f"shard-{index}", ids, starts, vocabulary) for index in range(shard_count))
    write_manifest(folder, [CorpusSource("random", shards)], f"random-{shard_count}", None, {})


def drop_from_page_cache(folder: Path) -> None:
    for path in folder.glob("shard-*"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure(folder: Path, shard_count: int, cold: bool) -> dict[str, object]:
    loader = SequenceLoader(Corpus(folder), "train", SMALL.seq_len, seed=0)
    timings = []
    for numbers in torch.arange(BATCHES * SMALL.batch_size).split(SMALL.batch_size):
        if cold:
            drop_from_page_cache(folder)
        started = time.process_time()
        loader.read(numbers)
        timings.append(time.process_time() - started)
    return {
        "shards": shard_count,
        "pages": "cold" if cold else "warm",
        "cpu_ms_per_batch": round(1e3 * statistics.median(timings), 1),
        "hardware": cpu_name(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shards", type=int, nargs="+", default=[225, 900])
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    torch.set_num_threads(1)
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    rows = []
    for shard_count in options.shards:
        with tempfile.TemporaryDirectory() as scratch:
            write_random_corpus(Path(scratch), shard_count)
            rows += [measure(Path(scratch), shard_count, cold) for cold in (False, True)]
    report(rows, options.out)


if __name__ == "__main__":
    main()
