"""Peak memory and CPU time of the real commands on inputs that are large in one way each.

    OMP_NUM_THREADS=1 python -m benchmarks.speed.memory [--only NAME ...] [--out benchmarks/results/memory.csv]

The inputs are cut from the quickstart's text. Training is shortened to a few updates, which leaves its memory as it is;
reading, encoding, scoring and the baseline are done in full. The command fails if a case passes its limit.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from multiprocessing import get_context
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from chinese_electra.common.machine import cpu_name
from chinese_electra.common.paths import SHIPPED_TINY

_LONG_TEXT_CHARACTERS = 3_400_000
_ROW_CHARACTERS = 22


class Case(NamedTuple):
    name: str
    command: str
    most_megabytes: int
    most_cpu_seconds: int | None = None


_FINETUNE = f"finetune --model {SHIPPED_TINY} --train"
CASES = (
    Case("long-text-finetune", f"{_FINETUNE} long.csv --dev short.csv --epochs 1 --out long", 1000),
    Case("long-text-predict", "predict long long.txt", 1000),  # with the model that the case before it made
    Case("many-rows", f"{_FINETUNE} rows.csv --epochs 0.002 --out rows", 1300),
    Case("many-classes", f"{_FINETUNE} classes.csv --epochs 0.05 --out classes", 1000, 60),
    Case("long-text-check", f"check-data long.csv --model {SHIPPED_TINY}", 1000),
)


def write_inputs(folder: Path) -> None:
    from chinese_electra.corpus.starter import starter_text

    random, sources = Random(0), starter_text().pretraining
    texts = {name: "".join(documents) for name, documents in sources.items()}

    def rows(count: int) -> Iterator[tuple[str, str]]:
        """Each joins two stretches of its source, so that few are alike and the n-grams keep growing in number."""
        for name in random.choices(list(texts), k=count):
            starts = (random.randrange(len(texts[name]) - _ROW_CHARACTERS) for _ in range(2))
            yield "".join(texts[name][start : start + _ROW_CHARACTERS // 2] for start in starts), name

    long_text = (texts["news"] * 3)[:_LONG_TEXT_CHARACTERS]
    (folder / "long.txt").write_text(long_text + "\n", encoding="utf-8")
    _write_table(folder / "long.csv", [*rows(100), (long_text, "news")])
    _write_table(folder / "short.csv", rows(100))
    _write_table(folder / "rows.csv", rows(500_000))
    _write_table(folder / "classes.csv", many_classes(2000))


def many_classes(count: int) -> list[tuple[str, str]]:
    """A class is one document, and its five rows are stretches of it."""
    from chinese_electra.corpus.starter import starter_text

    documents = [each for source in starter_text().pretraining.values() for each in source if len(each) >= 125]
    chosen = enumerate(Random(0).sample(documents, count))
    return [(text[start : start + 25], f"c{number}") for number, text in chosen for start in range(0, 125, 25)]


def _write_table(path: Path, rows: Iterable[tuple[str, str]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *rows])


def measure(case: Case, folder: Path) -> dict[str, Any]:
    words = case.command.split()
    command = [sys.executable, "-m", "chinese_electra", *words]
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{case.name} failed.")
    megabytes, seconds = round(usage.ru_maxrss * 1024 / 1e6), round(usage.ru_utime + usage.ru_stime, 1)
    print(f"{case.name}: {megabytes:,} MB, {seconds} s", file=sys.stderr)
    file = next(word for word in words if word.endswith((".csv", ".txt")))
    return {
        "case": case.name,
        "input_megabytes": round((folder / file).stat().st_size / 1e6, 1),
        "peak_megabytes": megabytes,
        "cpu_seconds": seconds,
        "within_limits": megabytes < case.most_megabytes and seconds < (case.most_cpu_seconds or float("inf")),
        "hardware": cpu_name(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=[case.name for case in CASES])
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        # A child's peak starts from this process's size, so the text is never loaded here, and pandas only later.
        with get_context("spawn").Pool(1) as pool:
            pool.apply(write_inputs, [Path(scratch)])
        found = [measure(case, Path(scratch)) for case in CASES if case.name in (arguments.only or [case.name])]
    from benchmarks.speed.report import report

    report(found, arguments.out)
    raise SystemExit(not all(row["within_limits"] for row in found))
