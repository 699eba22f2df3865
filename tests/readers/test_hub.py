"""The real `datasets` and `huggingface_hub`, in a process of their own, against a stand-in hub."""

import gzip
import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor

import pyarrow as pa
import pytest
from saving import AS_TEXT, DOCUMENTS, as_columnar, dropped_at, read, texts, texts_of_inputs, without_waiting
from stand_in_hub import StandInHub, use_only

from chinese_electra.common.errors import UserError
from chinese_electra.readers import ReadOptions, find_inputs

CARD = b"""---
configs:
- config_name: zh
  data_files:
  - {split: train, path: zh/train-*}
  - {split: test, path: zh/test-*}
- config_name: en
  data_files: en/train-*
---
"""
LONG = [f"第{number}篇，" + "很长的文章。" * 100 for number in range(500)]


def parquet(documents):
    return as_columnar("parquet", pa.table({"title": ["题"] * len(documents), "text": documents}))


def jsonl(documents):
    return AS_TEXT["jsonl"](documents).encode()


REPOSITORIES = {
    "owner/wiki": {
        "README.md": CARD,
        "zh/train-0.parquet": parquet(DOCUMENTS[:4]),
        "zh/train-1.parquet": parquet(DOCUMENTS[4:10]),
        "zh/test-0.parquet": parquet(DOCUMENTS[10:]),
        "en/train-0.parquet": parquet(["An English page"]),
    },
    "owner/lines": {"README.md": b"A card", "train.jsonl": jsonl(DOCUMENTS[:3]) + b"{\xff\n" + jsonl(DOCUMENTS[3:])},
    "owner/damaged": {
        "README.md": b"A card",
        "train.parquet": parquet(pa.array([b"one", b"\xff", b"three"]).view(pa.string())),
    },
    "owner/scripted": {
        "README.md": b"A card",
        "scripted.py": b"raise SystemExit",
        "news/0.jsonl.gz": gzip.compress(jsonl(DOCUMENTS[:6])),
        "news/1.jsonl.gz": gzip.compress(jsonl(DOCUMENTS[6:])),
        "gaps/0.parquet": parquet(pa.array([], pa.string())),
        "gaps/1.parquet": parquet(DOCUMENTS),
        "long/0.jsonl": jsonl(LONG),
        "cut/0.jsonl.gz": gzip.compress(jsonl(LONG))[:-30],
    },
}


@pytest.fixture(scope="module")
def hub():
    with StandInHub({name: dict(files) for name, files in REPOSITORIES.items()}) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def call(hub, tmp_path_factory):
    arguments = hub.server_port, str(tmp_path_factory.mktemp("hub"))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), use_only, arguments) as process:
        yield lambda function, *arguments, **options: process.submit(function, *arguments, **options).result()


def test_a_data_set_is_read_a_shard_at_a_time(call):
    inputs = call(find_inputs, "owner/wiki:zh", ReadOptions())
    assert [(input.name, input.format, input.field, input.size) for input in inputs] == [
        (f"hf://datasets/owner/wiki/{name}", "parquet", "text", len(REPOSITORIES["owner/wiki"][name]))
        for name in ("zh/train-0.parquet", "zh/train-1.parquet")
    ]
    documents, _ = call(read, "owner/wiki:zh")
    assert [document.text for document in documents] == DOCUMENTS[:10]
    assert (documents[4].file, documents[4].line) == (inputs[1].name, 1)
    assert call(texts, "owner/wiki:zh:test") == DOCUMENTS[10:]
    assert call(texts, "owner/wiki:zh:test", field="title") == ["题", "题"]


def test_a_bad_line_in_a_data_set_costs_only_itself(call):
    documents, drops = call(read, "owner/lines")
    assert ([document.text for document in documents], dropped_at(drops)) == (DOCUMENTS, {"bad_encoding": [4]})
    documents, drops = call(read, "owner/damaged")
    assert ([document.text for document in documents], dropped_at(drops)) == (["one", "three"], {"bad_encoding": [2]})


@pytest.mark.parametrize(
    ("spec", "documents"),
    [
        ("owner/scripted/news/*.jsonl.gz", DOCUMENTS),
        ("owner/scripted@main/news", DOCUMENTS),
        ("owner/scripted/gaps", DOCUMENTS),
        ("owner/scripted/long/0.jsonl", LONG),
        ("owner/wiki/zh/train-*.parquet", DOCUMENTS[:10]),
        ("owner/wiki/**/test-*", DOCUMENTS[10:]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_are_read_directly_by_pattern(call, spec, documents):
    assert call(texts, f"hf://datasets/{spec}", piece_bytes=100) == documents


def test_listing_shards_opens_only_the_first(call, hub):
    hub.downloaded.clear()
    assert len(call(find_inputs, "hf://datasets/owner/scripted/news/*", ReadOptions())) == 2
    assert set(hub.downloaded) == {"news/0.jsonl.gz"}


def test_the_stamp_follows_the_file_and_not_the_commit(call, hub, monkeypatch):
    def stamps():
        return [input.stamp for input in call(find_inputs, "hf://datasets/owner/scripted/news/*", ReadOptions())]

    before = stamps()
    monkeypatch.setitem(hub.repositories["owner/scripted"], "news/1.jsonl.gz", gzip.compress(jsonl(DOCUMENTS[:1])))
    after = stamps()
    assert after[0] == before[0] and after[1] != before[1]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("owner/scripted", "only a loading script.*hf://datasets/owner/scripted/"),
        ("owner/absent", "no such local path, and the hub refuses or lacks it"),
        ("owner/wiki", "zh.*en.*owner/wiki:CONFIG|en.*zh.*owner/wiki:CONFIG"),
        ("owner/wiki:fr", "owner/wiki:CONFIG"),
        ("owner/wiki:zh:dev", "Choose from: train, test"),
        ("hf://datasets/owner/wiki/zh/*.csv", "no data files"),
        ("hf://datasets/owner/scripted/cut/*", r"cut/0.jsonl.gz, line \d+: the file is cut short"),
        ("hf://wiki", "expected hf://datasets/OWNER/NAME/PATTERN"),
    ],
)
def test_mistakes_are_named(call, spec, message):
    with pytest.raises(UserError, match=message):
        call(read, spec)


@pytest.mark.parametrize("spec", ["owner/wiki:zh", "hf://datasets/owner/wiki/zh/train-*"])
def test_a_shard_that_cannot_be_fetched_is_never_skipped(call, hub, monkeypatch, spec):
    monkeypatch.setattr(hub, "failing", {"zh/train-1.parquet"})
    with pytest.raises(UserError, match="HTTP 403"):
        call(read, spec)


@pytest.mark.parametrize("spec", ["owner/wiki:zh", "hf://datasets/owner/wiki/zh/train-*"])
@pytest.mark.parametrize(
    "refusals",
    [
        {"look-up": [429, 503]},
        {"look-up": [None, 429, None, 500, None, 429]},
        {"tree": [429, 502]},
        {"resolve": [429, 429, None, 503, None, 500]},
    ],
    ids=["first look-up", "later look-ups", "listing", "download"],
)
def test_a_busy_hub_is_waited_out(call, hub, monkeypatch, spec, refusals):
    monkeypatch.setitem(hub.repositories["owner/wiki"], "NOTE", f"{spec}{refusals}".encode())  # nothing is cached
    monkeypatch.setattr(hub, "refusals", {kind: list(statuses) for kind, statuses in refusals.items()})
    found, waits = call(without_waiting, texts, spec)
    assert found == DOCUMENTS[:10]
    assert max(waits) >= 1  # as the hub asked


def test_a_limit_that_never_ends_names_the_remedy(call, hub, monkeypatch):
    monkeypatch.setattr(hub, "refusals", {"look-up": [429] * 100})
    with pytest.raises(UserError, match=r"HTTP 429.*hf auth login"):
        call(without_waiting, texts, "hf://datasets/owner/wiki/zh/train-*")


def test_a_worker_asks_the_api_for_nothing(call, hub, tmp_path):
    inputs = call(find_inputs, "owner/wiki:zh", ReadOptions())
    inputs += call(find_inputs, "hf://datasets/owner/scripted/news/*", ReadOptions())
    hub.asked.clear()
    arguments = hub.server_port, str(tmp_path)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), use_only, arguments) as worker:
        assert worker.submit(texts_of_inputs, inputs).result() == DOCUMENTS[:10] + DOCUMENTS
    assert hub.asked == []
