"""Time reading the same documents in each format, and measure the memory that it takes.

    python benchmarks/speed/readers.py CORPUS_FOLDER [--dump MEDIAWIKI.xml] [--out RESULT.csv]

CORPUS_FOLDER holds JSON Lines files, plain or compressed, with a `text` key. Each rate is the best of three runs of
detecting, splitting and reading, in MB of UTF-8 text returned per CPU second. Each format gets a new process.
"""

import argparse
import bz2
import csv
import gzip
import io
import json
import lzma
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

from chinese_electra.common.machine import code_version, cpu_name
from chinese_electra.readers import ReadOptions, find_inputs, read_piece, split_input
from chinese_electra.readers.records import DropLog

EVERY_NTH_DOCUMENT = 4
PIECE_BYTES = 8 << 20


def read(spec: str) -> Iterator[str]:
    for input in find_inputs(spec, ReadOptions()):
        for piece in split_input(input, PIECE_BYTES):
            yield from (document.text for document in read_piece(piece, DropLog(), str))


def as_jsonl(texts: list[str]) -> bytes:
    return "".join(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts).encode()


def as_csv(texts: list[str]) -> bytes:
    out = io.StringIO()
    csv.writer(out).writerows([("id", "text"), *enumerate(texts)])
    return out.getvalue().encode()


def as_parquet(texts: list[str]) -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    out = io.BytesIO()
    pq.write_table(pa.table({"text": texts}), out, row_group_size=1000)
    return out.getvalue()


def as_wet(texts: list[str]) -> bytes:
    record = b"WARC/1.0\r\nWARC-Type: conversion\r\nContent-Length: %d\r\n\r\n%b\r\n\r\n"
    return b"".join(record % (len(data), data) for data in map(str.encode, texts))


def as_zstd(texts: list[str]) -> bytes:
    import zstandard

    return zstandard.compress(as_jsonl(texts))


WRITERS: dict[str, Callable[[list[str]], bytes]] = {
    "lines": lambda texts: "\n".join(text.replace("\n", "") for text in texts).encode(),
    "lines, gb18030": lambda texts: "\n".join(text.replace("\n", "") for text in texts).encode("gb18030"),
    "blank-lines": lambda texts: "\n\n".join(texts).encode(),
    "jsonl": as_jsonl,
    "jsonl, zstd": as_zstd,
    "jsonl, gz": lambda texts: gzip.compress(as_jsonl(texts), 6),
    "jsonl, xz": lambda texts: lzma.compress(as_jsonl(texts), preset=1),
    "jsonl, bz2": lambda texts: bz2.compress(as_jsonl(texts)),
    "json": lambda texts: json.dumps([{"content": text} for text in texts], ensure_ascii=False, indent=1).encode(),
    "csv": as_csv,
    "parquet": as_parquet,
    "wikiextractor": lambda texts: "".join(f'<doc id="1">\n{escape(text)}\n</doc>\n' for text in texts).encode(),
    "wet": as_wet,
}


def measure(path: str) -> dict[str, Any]:
    documents = text_bytes = 0
    for text in read(path):
        documents, text_bytes = documents + 1, text_bytes + len(text.encode())
    seconds = []
    for _ in range(3):
        started = time.process_time()
        for _ in read(path):
            pass
        seconds.append(time.process_time() - started)
    status = Path("/proc/self/status")  # getrusage would report the parent's peak
    peak = int(status.read_text().split("VmHWM:")[1].split()[0]) // 1000 if status.exists() else None
    return {
        "documents": documents,
        "text_mb": round(text_bytes / 1e6, 1),
        "mb_per_cpu_second": round(text_bytes / 1e6 / min(seconds)),
        "peak_memory_mb": peak,
    }


def files(texts: list[str], dump: Path | None) -> Iterator[tuple[str, bytes]]:
    yield from ((name, write(texts)) for name, write in WRITERS.items())
    if dump:
        data = dump.read_bytes()
        start, end = data.index(b"<page>"), data.rindex(b"</mediawiki>")
        yield "mediawiki", data[:start] + data[start:end] * max(20_000_000 // len(data), 1) + data[end:]


def main() -> None:
    from report import report

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("--dump", type=Path, help="a small MediaWiki dump, whose pages are repeated up to 20 MB")
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    texts = list(islice(read(arguments.corpus), 0, None, EVERY_NTH_DOCUMENT))
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "input"
        for name, data in files(texts, arguments.dump):
            path.write_bytes(data)
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                figures = process.submit(measure, str(path)).result()
            rows.append({"format": name, **figures, "cpu": cpu_name(), "code": code_version()})
    report(rows, arguments.out)


if __name__ == "__main__":
    main()
