"""Seeded fuzzing of every parser. Set CHINESE_ELECTRA_FUZZ_ROUNDS for a longer run."""

import json
import os
import random
from unittest import mock

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from saving import AS_TEXT, DOCUMENTS, as_columnar, read, texts

from chinese_electra.common.errors import UserError
from chinese_electra.readers import opening

ROUNDS = int(os.environ.get("CHINESE_ELECTRA_FUZZ_ROUNDS", "40"))
FRAGMENTS = [
    *(bytes([byte]) for byte in b'\x00\xff\x81\xe4\r\n\t "\\,;:[]{}<>&'),
    *(b"\n\n", b"\r\n", b"<doc>", b"</doc>", b'<doc id="', b"<page>", b"</page>", b"<text", b"\n\nWARC/1.0\n"),
    *(b'{"id": ', b"\\ud83d", b"\xef\xbb\xbf", b"\x81\x30", b"&#99999999;"),
]
_LINE = st.text('中文好𠀀😀aZ09 \t\u2028"\\,;:[]{}<>&/', max_size=12).map(lambda text: f"我们的{text}文章")
_DOCUMENTS = st.lists(st.lists(_LINE, min_size=1, max_size=3).map("\n".join), min_size=2, max_size=8)


@given(
    kind=st.sampled_from([kind for kind in AS_TEXT if kind != "mediawiki"]),  # whose text is markup
    documents=_DOCUMENTS,
    encoding=st.sampled_from(["utf-8", "gb18030", "utf-16"]),
    piece_bytes=st.integers(1, 300),
    block_bytes=st.integers(1, 100),
)
def test_what_is_written_is_read_back(save, kind, documents, encoding, piece_bytes, block_bytes):
    with mock.patch.object(opening, "BLOCK_BYTES", block_bytes):
        assert texts(save(AS_TEXT[kind](documents).encode(encoding)), piece_bytes=piece_bytes) == documents


@pytest.mark.parametrize("kind", AS_TEXT)
def test_one_bad_byte_anywhere_costs_one_document_at_most_and_is_counted(save, kind):
    rng = random.Random(kind)
    data = AS_TEXT[kind](DOCUMENTS).encode()
    for position in rng.sample(range(len(data)), min(2 * ROUNDS, len(data))):
        overwrite = data[position] != ord("\n") or kind not in ("blank-lines", "csv", "csv/semicolons", "tsv")
        damaged = data[:position] + b"\xff" + data[position + (overwrite and rng.random() < 0.5) :]
        if kind == "blank-lines" and b"\n\xff\n" in damaged:  # no longer a blank line
            continue
        documents, drops = read(save(damaged), encoding="utf-8" if data.isascii() else None)
        lost = set(DOCUMENTS) - {document.text for document in documents}
        assert len(lost) <= min(1, drops.documents.total()), damaged[max(position - 30, 0) : position + 30]


@pytest.mark.parametrize("kind", AS_TEXT)
def test_mangled_files_never_crash_and_read_the_same_in_pieces(save, kind):
    rng, refused = random.Random(kind), 0
    for _ in range(ROUNDS):
        encoding = rng.choice(["utf-8", "big5"])
        data = bytearray(AS_TEXT[kind](DOCUMENTS).encode(encoding))
        for _ in range(rng.randint(1, 12)):
            position = rng.randrange(len(data) + 1)
            data[position : position + rng.choice([0, 0, 1, 5, 80])] = rng.choice([b"", *FRAGMENTS])
        path = save(bytes(data))
        options = {"format": rng.choice([None, kind.partition("/")[0]]), "encoding": encoding}
        try:
            whole = read(path, **options)
        except UserError:
            refused += 1
            continue
        with mock.patch.object(opening, "BLOCK_BYTES", rng.randint(1, 200)):
            assert read(path, rng.randint(1, 500), **options) == whole, bytes(data)
        for document in whole[0] + [sample for samples in whole[1].samples.values() for sample in samples]:
            json.dumps(document.text, ensure_ascii=False).encode()
            assert 1 <= document.line <= data.count(b"\n") + data.count(b"\r") + 1
    assert refused < ROUNDS / 2


@pytest.mark.parametrize("kind", ["parquet", "arrow", "arrow stream"])
def test_mangled_columnar_files_are_read_or_refused(save, kind):
    rng, refused = random.Random(kind), 0
    for _ in range(ROUNDS):
        data = bytearray(as_columnar(kind, pa.table({"id": range(12), "text": DOCUMENTS})))
        data[rng.randrange(len(data))] = rng.randrange(256)
        try:
            assert len(read(save(bytes(data)), rng.choice([500, 1 << 20]))[0]) <= len(DOCUMENTS)
        except UserError:
            refused += 1
    assert refused < ROUNDS / 2
