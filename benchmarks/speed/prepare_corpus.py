"""Time `chinese-electra prepare` against jieba plus the stock fast tokenizer, and check that it scales.

    python benchmarks/speed/prepare_corpus.py CORPUS_FOLDER [--rows speed workers scale] [--out RESULT.json]

CORPUS_FOLDER holds JSON Lines files, plain or .xz, with a `text` key. A MB is a million bytes of UTF-8 text.

speed    The whole command on one core, with and without cleaning, in CPU time; and the size of its shards.
workers  Two workers against one, on a single input file, in wall time. It needs two idle cores. `ceiling` is what
         the machine itself gains from its second core, when two separate commands run side by side.
scale    CPU time and peak memory at ten times the input. Copies would be dropped as duplicates, so both sizes are made
         of new documents: each source's clauses, shuffled.

The baseline is flattered: its start-up, reading, alignment and writing are not counted, and ours are.
"""

import argparse
import json
import lzma
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from chinese_electra.common.log import logger
from chinese_electra.common.machine import code_version, cpu_name, usable_cores
from chinese_electra.common.storage import write_json

VOCABULARY = "google-bert/bert-base-chinese"
ONE_THREAD = {"OMP_NUM_THREADS": "1", "RAYON_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
MODES = {"no_clean": ["--no-clean"], "clean": []}
CLAUSE = re.compile(r"[^，。！？；\n]+[，。！？；\n]*")

Measurements = dict[str, Any]


def read_sources(folder: Path, every: int) -> Iterator[list[str]]:
    for path in sorted(folder.glob("*.jsonl*")):
        with lzma.open(path) if path.suffix == ".xz" else path.open("rb") as lines:
            yield [json.loads(line)["text"] for line in islice(lines, 0, None, every)]


def reshuffled(texts: list[str], seed: int) -> list[str]:
    clauses = [CLAUSE.findall(text) for text in texts]
    pool = [clause for document in clauses for clause in document]
    random.Random(seed).shuffle(pool)
    remaining = iter(pool)
    return ["".join(islice(remaining, len(document))) for document in clauses]


def write_input(folder: Path, every: int, path: Path, shuffled_copies: int = 0) -> float:
    """Write one JSON Lines file, and return its MB of text."""
    size = 0
    with path.open("w", encoding="utf-8") as file:
        for texts in read_sources(folder, every):
            for copy in range(shuffled_copies or 1):
                for text in reshuffled(texts, copy) if shuffled_copies else texts:
                    size += len(text.encode())
                    file.write(json.dumps({"text": text}, ensure_ascii=False) + "\n")
    return size / 1e6


def baseline_rate(path: Path, first: int, every: int) -> float:
    """MB per CPU-second, on a sample spread evenly through the file."""
    import jieba
    from transformers import AutoTokenizer

    with path.open("rb") as lines:
        texts = [json.loads(line)["text"] for line in islice(lines, first, None, every)]
    tokenizer = AutoTokenizer.from_pretrained(VOCABULARY, do_lower_case=True)
    jieba.setLogLevel("WARNING")
    jieba.initialize()
    bare = {"return_attention_mask": False, "return_token_type_ids": False, "verbose": False}
    started = time.process_time()
    for start in range(0, len(texts), 256):
        tokenizer(texts[start : start + 256], **bare)
    for text in texts:
        jieba.lcut(text)
    return sum(len(text.encode()) for text in texts) / 1e6 / (time.process_time() - started)


def apart(function: Callable[..., float], *arguments: object) -> float:
    """In a process of its own, because a child's peak memory is never reported as less than its parent's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def run_prepare(path: Path, workers: int, flags: list[str]) -> Measurements:
    out = Path(tempfile.mkdtemp(dir=path.parent))
    command = [sys.executable, "-m", "chinese_electra", "prepare", str(path), "--out", str(out), "--json"]
    command += ["--vocab", VOCABULARY, "--workers", str(workers), *flags]
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        wall_seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        summary = json.load(output)
    folder_bytes = sum(file.stat().st_size for file in out.rglob("*") if file.is_file())
    shutil.rmtree(out)
    return {
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 2),
        "wall_seconds": round(wall_seconds, 2),
        "peak_mb": round(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6),
        "tokens": summary["tokens"],
        "bytes_per_token": round(folder_bytes / summary["tokens"], 3),
        "fingerprint": summary["fingerprint"],
    }


def measure_speed(options: argparse.Namespace, path: Path) -> Measurements:
    megabytes = apart(write_input, options.folder, options.every, path)
    baselines, runs = [], {mode: list[Measurements]() for mode in MODES}
    for repeat in range(options.repeats):  # in turn, so that a busy spell weighs on both sides
        baselines.append(apart(baseline_rate, path, repeat, options.baseline_every))
        for mode, flags in MODES.items():
            runs[mode].append(run_prepare(path, 1, flags))
    baseline = statistics.median(baselines)
    figures: Measurements = {
        "text_mb": round(megabytes, 1),
        "baseline_mb_per_second": [round(rate, 3) for rate in baselines],
    }
    for mode, results in runs.items():
        rate = megabytes / statistics.median(run["cpu_seconds"] for run in results)
        figures[mode] = {"mb_per_second": round(rate, 2), "times_baseline": round(rate / baseline, 1), "runs": results}
    return figures


def measure_workers(options: argparse.Namespace, path: Path) -> Measurements:
    megabytes = apart(write_input, options.folder, options.every, path, options.worker_copies)
    figures: Measurements = {"text_mb": round(megabytes, 1)}
    for mode, flags in MODES.items():
        one, two = zip(*([run_prepare(path, n, flags) for n in (1, 2)] for _ in range(options.repeats)), strict=True)
        if len({run["fingerprint"] for run in one + two}) != 1:
            raise SystemExit("The corpus depends on the number of workers.")
        alone, together = (statistics.median(run["wall_seconds"] for run in runs) for runs in (one, two))
        with ThreadPoolExecutor(2) as threads:
            pair = list(threads.map(run_prepare, [path] * 2, [1] * 2, [flags] * 2))
        figures[mode] = {
            "speed_up": round(alone / together, 2),
            "ceiling": round(2 * alone / statistics.mean(run["wall_seconds"] for run in pair), 2),
            "one_worker": one,
            "two_workers": two,
        }
    return figures


def measure_scale(options: argparse.Namespace, path: Path) -> Measurements:
    """The small input is run before and after the large one, and the mean is taken."""
    large_path = path.with_name("large.jsonl")
    small_mb = apart(write_input, options.folder, options.every, path, 1)
    large_mb = apart(write_input, options.folder, options.every, large_path, 10)
    before, large, after = (run_prepare(each, 1, []) for each in (path, large_path, path))
    large_path.unlink()
    return {
        "text_mb": [round(small_mb, 1), round(large_mb, 1)],
        "time_ratio": round(2 * large["cpu_seconds"] / (before["cpu_seconds"] + after["cpu_seconds"]), 2),
        "token_ratio": round(large["tokens"] / before["tokens"], 2),
        "small": [before, after],
        "large": large,
    }


ROWS = {"speed": measure_speed, "workers": measure_workers, "scale": measure_scale}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--every", type=int, default=1, help="keep every Nth document, for a quick trial")
    parser.add_argument("--baseline-every", type=int, default=10, help="the baseline takes every Nth document")
    parser.add_argument("--worker-copies", type=int, default=0, help="a larger, shuffled input for the workers row")
    parser.add_argument("--out", type=Path, help="a JSON file; rows that are not measured now are kept in it")
    options = parser.parse_args()
    if not any(options.folder.glob("*.jsonl*")):
        parser.error(f"{options.folder} holds no JSON Lines file")
    os.environ.update(ONE_THREAD)
    # Else the work would depend on which task files are at hand. The built-in tasks are still kept out.
    os.environ.pop("CHINESE_ELECTRA_DATA", None)
    os.environ["CHINESE_ELECTRA_CACHE"] = os.devnull

    results = json.loads(options.out.read_bytes()) if options.out and options.out.exists() else {}
    for row in options.rows:
        logger.info(f"Measuring {row}")
        with tempfile.TemporaryDirectory() as scratch:
            figures = ROWS[row](options, Path(scratch) / "input.jsonl")
        machine = {"cpu": cpu_name(), "cores": usable_cores(), "load_average": round(os.getloadavg()[1], 1)}
        results[row] = {**machine, "code": code_version(), **figures}
        if options.out:
            write_json(options.out, results)
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
