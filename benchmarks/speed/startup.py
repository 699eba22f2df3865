"""Show that `pretrain`'s start-up time and memory do not grow with the corpus.

    python -m benchmarks.speed.startup [--out benchmarks/results/startup.csv]

The corpora are sparse files, which take no disk. Each is given to the real command for ten steps.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.speed.report import report
from chinese_electra.common.machine import cpu_name
from chinese_electra.corpus.shards import CorpusSource, Shard, write_manifest
from chinese_electra.text.vocabulary import SPECIAL_TOKENS, Vocabulary


def write_sparse_corpus(folder: Path, tokens: int, shard_tokens: int) -> Path:
    # A hole reads as zeros, so id 0 is made an ordinary token.
    Vocabulary(("零", *SPECIAL_TOKENS, *(chr(0x4E00 + index) for index in range(5000)))).save(folder / "tokenizer")
    shards = tuple(Shard(f"shard-{index}", shard_tokens, 1) for index in range(tokens // shard_tokens))
    for shard in shards:
        for suffix, size in ((".ids", 2 * shard.length), (".starts", (shard.length + 7) // 8)):
            with (folder / (shard.name + suffix)).open("wb") as file:
                file.truncate(size)
    write_manifest(folder, [CorpusSource("sparse", shards)], f"sparse-{tokens}", None, {})
    return folder


def measure(tokens: int) -> dict[str, object]:
    with tempfile.TemporaryDirectory() as scratch:
        corpus = write_sparse_corpus(Path(scratch, "corpus"), tokens, shard_tokens=20_000_000)
        command = ["pretrain", "--preset", "tiny", "--corpus", str(corpus), "--out", f"{scratch}/run", "--steps", "10"]
        process = subprocess.Popen([sys.executable, "-m", "chinese_electra", *command])
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("pretrain failed")
    return {
        "corpus_tokens": tokens,
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_megabytes": round(usage.ru_maxrss * 1024 / 1e6),
        "hardware": cpu_name(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path)
    out = parser.parse_args().out
    report([measure(tokens) for tokens in (60 * 10**6, 60 * 10**9)], out)
