"""What travels: text and tasks to the machine, and a model back. Unpacking needs only NumPy and the standard library.

pack.json       the suites, and which chunks of text belong to which source
tasks.tar.xz    data/ is the tasks' folder, and cache/ holds those that were downloaded
text/N.xz       a chunk of tokens, each stored as twice its id, plus 1 if a word starts there
tokenizer/
model.tar.gz    an export to continue or to score
"""

import gzip
import io
import lzma
import os
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from chinese_electra.bench.eval_jobs import load_suite, load_task_configs, task_location
from chinese_electra.common.errors import UserError
from chinese_electra.common.log import format_bytes, logger
from chinese_electra.common.paths import CACHE_VARIABLE, DATA_VARIABLE, data_folder, download_folder
from chinese_electra.common.resolver import find_model
from chinese_electra.common.storage import (
    PARTIAL_SUFFIX,
    OutputFolder,
    RecordFormat,
    atomic_file,
    file_sha256,
    short_digest,
)
from chinese_electra.corpus.shards import (
    Corpus,
    CorpusSource,
    Shard,
    TokenStream,
    id_dtype,
    write_manifest,
    write_shard,
)
from chinese_electra.tasks.task_data import find_split
from chinese_electra.tasks.task_file import TaskFile
from chinese_electra.text.vocabulary import Vocabulary

CHECKOUT = Path(__file__).resolve().parents[3]
PACK_RECORD = RecordFormat("pack", "pack.json", 1, "python -m benchmarks.speed.gpu pack")
SUITES = ("cpu", str(Path(__file__).with_name("whole.yaml")))
MEBIBYTES_IN = 64
SHARD_BYTES = (16 << 20) - 1024
MODEL_SHARDS = "best.tar.gz"
_SPARE_BYTES = 1 << 19  # for pack.json, and for edits to the checkout after packing
_BYTES_TO_LIST_A_CHUNK = 200
_MOST_CHUNK_TOKENS = 1 << 20
_MOST_HELDOUT_TOKENS = 1 << 15
_OWN_MANIFEST_KEYS = ("format", "version", "fingerprint", "seq_len", "sources")


def checkout_bytes() -> int:
    """Of the files that git tracks or does not ignore."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listed = subprocess.run(command, cwd=CHECKOUT, capture_output=True, check=False)
    if listed.returncode:
        raise UserError(f"{CHECKOUT} is no git checkout, so its size is unknown. Pack from a clone.")
    paths = [CHECKOUT / os.fsdecode(name) for name in listed.stdout.split(b"\0")]
    return sum(path.stat().st_size for path in paths if path.is_file())


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in _files(folder))


def pack(
    out: Path, corpus: Path | None, data: Sequence[Path], model: Path | None, suites: Sequence[str], most_bytes: int
) -> None:
    """Put the tasks, a model, and as much of a corpus as then fits, into the bytes that the checkout leaves."""
    OutputFolder(out, PACK_RECORD)
    text = Corpus(corpus) if corpus else None
    if model and not Path(find_model(model)).is_dir():
        raise UserError(f"--model {model} is no folder. Give an export.")
    checkout = checkout_bytes()
    with tempfile.TemporaryDirectory() as scratch:
        staged = Path(scratch, "pack")
        staged.mkdir()
        record: dict[str, Any] = {"suites": [_portable(suite) for suite in suites]}
        _pack_tasks(suites, [*data, *filter(None, [data_folder()])], staged / "tasks.tar.xz", Path(scratch))
        if model:
            (staged / "model.tar.gz").write_bytes(archive(model, "model"))
        if text:
            text.vocabulary.save(staged / "tokenizer")
        room = most_bytes - checkout - _SPARE_BYTES - folder_bytes(staged)
        if room <= 0:
            raise UserError(
                f"The checkout ({format_bytes(checkout)}) and the rest ({format_bytes(folder_bytes(staged))}) "
                f"leave nothing of {format_bytes(most_bytes)}. Raise --mebibytes, or export the model with --fp16."
            )
        record["corpus"] = _pack_text(text, staged, room) if text else None
        record["sha256"] = {str(path.relative_to(staged)): file_sha256(path) for path in _files(staged)}
        PACK_RECORD.write(staged, record)
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(staged, out)
    logger.info(f"{out}: {format_bytes(folder_bytes(out))}, beside a checkout of {format_bytes(checkout)}.")


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def _portable(suite: str) -> str:
    """A suite's file in the checkout is named from the checkout, which may lie elsewhere on the other machine."""
    path = Path(suite).resolve()
    return str(path.relative_to(CHECKOUT) if path.is_relative_to(CHECKOUT) else path) if path.suffix else suite


def _pack_tasks(suites: Sequence[str], roots: Sequence[Path], out: Path, scratch: Path) -> None:
    """The tasks are loaded from the copies, as they will be there. Files beside a task's YAML stay where they are."""
    loaded = [load_suite(suite) for suite in suites]
    tasks = [TaskFile.open(task_location(path, entry)) for path, suite in loaded for entry in suite.tasks]
    splits = [(owner, split) for task in tasks for split, owner in task.owners().items()]
    if built_in := [owner.name for owner, _ in splits if owner.spec.built_in]:
        raise UserError(f"The task {built_in[0]} is made by the corpus libraries, and cannot be packed. Use another.")
    data = scratch / "data"
    data.mkdir()
    for relative in {relative for owner, split in splits for relative in owner.spec.paths(split)}:
        places = (root / (relative + suffix) for root in roots for suffix in ("", ".gz"))
        if (found := next(filter(Path.is_file, places), None)) and (data / relative).resolve().is_relative_to(data):
            content = found.read_bytes()
            (data / relative).parent.mkdir(parents=True, exist_ok=True)
            (data / relative).write_bytes(content if found.name == Path(relative).name else gzip.decompress(content))
    os.environ[DATA_VARIABLE] = str(data)
    for path, suite in loaded:
        load_task_configs(path, suite.tasks, None, {})  # which downloads what is missing
    paths = {path for owner, split in splits if (files := find_split(owner, split)) for path in files.paths}
    with tarfile.open(out, "w:xz") as tar:
        tar.add(data, "data")
        for path in sorted(path for path in paths if path.is_relative_to(download_folder())):
            tar.add(path, f"cache/{path.relative_to(download_folder().parent)}")


def _pack_text(corpus: Corpus, folder: Path, room: int) -> dict[str, Any]:
    """Chunks are drawn from all over each source, and from each in the mix of training, so that none repeats more."""
    sources = [source for source in corpus.sources if source.train and source.weight != 0]
    streams = [corpus.stream(source, "train") for source in sources]
    is_weighted = any(source.weight is not None for source in sources)
    shares = [
        (source.weight or 1.0) if is_weighted else len(each) for source, each in zip(sources, streams, strict=True)
    ]
    size = max(1024, min(_MOST_CHUNK_TOKENS, room // (4 * len(sources))))
    entries: list[dict[str, Any]] = [
        {"name": source.name, "weight": source.weight, "licence": source.licence, "train": [], "heldout": []}
        for source in sources
    ]
    (folder / "text").mkdir()

    def add(index: int, split: str, stream: TokenStream, start: int, count: int) -> int:
        """Return the tokens stored, which are none if they do not fit."""
        nonlocal room
        count = min(count, len(stream) - start)
        content = _compress(*stream.read(start, count), corpus.vocabulary)
        if len(content) + _BYTES_TO_LIST_A_CHUNK > room:
            return 0
        room -= len(content) + _BYTES_TO_LIST_A_CHUNK
        entries[index][split].append(name := f"text/{index}-{split}-{start}.xz")
        (folder / name).write_bytes(content)
        return count

    for index, source in enumerate(sources):
        if source.heldout:
            add(index, "heldout", corpus.stream(source, "heldout"), 0, min(_MOST_HELDOUT_TOKENS, size // 4))
    random = np.random.default_rng(0)
    waiting = [random.permutation(range(0, len(stream), size)).tolist() for stream in streams]
    taken = [0] * len(sources)
    while any(waiting):
        index = min((index for index, starts in enumerate(waiting) if starts), key=lambda i: taken[i] / shares[i])
        if not (count := add(index, "train", streams[index], waiting[index].pop(), size)):
            break
        taken[index] += count
    if not any(taken):
        raise UserError("No text fits beside the checkout, the tasks and the model. Raise --mebibytes.")
    whole = sum(map(len, streams))
    logger.info(f"Packed {sum(taken):,} of the corpus's {whole:,} tokens.")
    details = {key: value for key, value in corpus.manifest.items() if key not in _OWN_MANIFEST_KEYS}
    details["packed_from"] = {"fingerprint": corpus.fingerprint, "tokens": whole, "tokens_kept": sum(taken)}
    return {"seq_len": corpus.seq_len, "sources": entries, "details": details}


def _compress(ids: np.ndarray, word_starts: np.ndarray, vocabulary: Vocabulary) -> bytes:
    """A chunk ends as a document does. Word starts cost little beside their tokens, which mostly foretell them."""
    ids[-1], word_starts[0], word_starts[-1] = vocabulary.special.sep, True, True
    values = (2 * ids + word_starts).astype(id_dtype(2 * len(vocabulary)).newbyteorder(">"))
    return lzma.compress(values.tobytes(), filters=[{"id": lzma.FILTER_LZMA2, "lc": 3, "lp": 1, "pb": 1}])


@dataclass(frozen=True)
class Unpacked:
    corpus: Path | None
    model: Path | None
    suites: tuple[str, ...]


def unpack(folder: Path, work: Path) -> Unpacked:
    """Once for each pack. This process and those that it starts then find their tasks there."""
    record = PACK_RECORD.read(folder)
    place = work / f"unpacked-{short_digest(record)}"
    if not place.exists():
        for name, expected in record["sha256"].items():
            if not (folder / name).is_file() or file_sha256(folder / name) != expected:
                raise UserError(f"{folder / name} is missing or damaged. Copy the pack again.")
        partial = place.with_name(place.name + PARTIAL_SUFFIX)
        shutil.rmtree(partial, ignore_errors=True)
        for path in folder.glob("*.tar.?z"):
            with tarfile.open(path) as tar:
                tar.extractall(partial, filter="data")
        if record["corpus"]:
            _unpack_text(folder, record, partial / "corpus")
        partial.rename(place)
    os.environ.update({DATA_VARIABLE: str(place / "data"), CACHE_VARIABLE: str(place / "cache")})
    corpus, model = (path if path.exists() else None for path in (place / "corpus", place / "model"))
    suites = tuple(str(CHECKOUT / suite) if Path(suite).suffix else suite for suite in record["suites"])
    return Unpacked(corpus, model, suites)


def _unpack_text(folder: Path, record: dict[str, Any], out: Path) -> None:
    vocabulary, packed = Vocabulary.load(folder / "tokenizer"), record["corpus"]
    vocabulary.save(out / "tokenizer")
    dtype = id_dtype(2 * len(vocabulary)).newbyteorder(">")

    def shards(index: int, split: str) -> tuple[Shard, ...]:
        chunks = [lzma.decompress((folder / name).read_bytes()) for name in packed["sources"][index][split]]
        values = np.frombuffer(b"".join(chunks), dtype)
        return (write_shard(out, f"{index}-{split}", values >> 1, values & 1 == 1, vocabulary),) if chunks else ()

    sources = [
        CorpusSource(entry["name"], shards(index, "train"), shards(index, "heldout"), entry["weight"], entry["licence"])
        for index, entry in enumerate(packed["sources"])
    ]
    fingerprint = short_digest([value for name, value in record["sha256"].items() if name.startswith("text")])
    write_manifest(out, sources, fingerprint, packed["seq_len"], packed["details"])


def archive(folder: Path, name: str) -> bytes:
    """A .tar.gz that holds `folder` under `name`."""
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz", compresslevel=1, dereference=True) as tar:
        tar.add(folder, name)
    return content.getvalue()


def write_model_shards(export: Path, out: Path, shard_bytes: int = SHARD_BYTES) -> list[Path]:
    """`cat best.tar.gz.* | tar xz` gives the export back, as `best/`. It has too many files to travel as it is."""
    content, paths = archive(export, "best"), []
    for number, start in enumerate(range(0, len(content), shard_bytes), 1):
        paths.append(out / f"{MODEL_SHARDS}.{number:02d}")
        with atomic_file(paths[-1]) as partial:
            partial.write_bytes(content[start : start + shard_bytes])
    for stale in set(out.glob(f"{MODEL_SHARDS}.*")) - set(paths):
        stale.unlink()
    return paths
