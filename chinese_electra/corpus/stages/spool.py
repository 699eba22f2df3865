"""The work folder's intermediate files: chunks of documents, and the tokens made from each chunk."""

import json
from collections.abc import Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chinese_electra.common.errors import UserError
from chinese_electra.common.storage import atomic_file
from chinese_electra.readers.documents import Document

# Python converts Chinese to and from UTF-16 several times faster than UTF-8, and it is a third smaller.
_ENCODING = "utf-16-le"


def write_documents(path: Path, documents: Sequence[Document]) -> None:
    files: dict[str, int] = {}
    rows = [(len(each.text), files.setdefault(each.file, len(files)), each.line) for each in documents]
    text = b"".join([document.text.encode(_ENCODING) for document in documents])
    _write_blocks(path, [json.dumps(list(files)).encode(), np.array(rows, "<i8").tobytes(), text])


def read_documents(path: Path) -> list[Document]:
    names, table, encoded = _read_blocks(path)
    files, text = json.loads(bytes(names)), str(encoded, _ENCODING)
    lengths, file_numbers, lines = np.frombuffer(table, "<i8").reshape(-1, 3).T.tolist()
    spans = pairwise(accumulate(lengths, initial=0))
    return [
        Document(text[start:end], files[file], line)
        for (start, end), file, line in zip(spans, file_numbers, lines, strict=True)
    ]


def write_tokens(path: Path, ids: NDArray[Any], starts: NDArray[np.bool_]) -> None:
    _write_blocks(path, [ids.view(np.uint8).data, np.packbits(starts).data])


def read_tokens(path: Path, dtype: np.dtype[Any]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    stored_ids, bits = _read_blocks(path)
    ids = np.frombuffer(stored_ids, dtype)
    return ids, np.unpackbits(np.frombuffer(bits, np.uint8), count=len(ids)).view(np.bool_)


def _write_blocks(path: Path, blocks: Sequence[bytes | memoryview]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_file(path) as partial, partial.open("wb") as file:
        file.write(json.dumps([len(block) for block in blocks]).encode() + b"\n")
        file.writelines(blocks)


def _read_blocks(path: Path) -> list[memoryview]:
    try:
        with path.open("rb") as file:
            sizes = json.loads(file.readline(200))
            data = memoryview(file.read(sum(sizes)))
        if len(data) == sum(sizes):
            return [data[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]
    except (FileNotFoundError, ValueError):
        pass
    raise UserError(f"{path}, a file of unfinished work, is missing or damaged. Add --overwrite to start again.")
