import errno
import gzip
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from chinese_electra import UserError, inspect, prepare
from chinese_electra.common import storage
from chinese_electra.corpus.shards import Corpus
from chinese_electra.corpus.stages.chunking import Read
from chinese_electra.corpus.stages.stage import Stage
from chinese_electra.corpus.stages.tokenizing import Encode

QUICK = {"vocab": "build", "workers": 1}


@pytest.fixture
def path(tmp_path, make_documents, write_jsonl):
    texts = make_documents(100)
    return write_jsonl(tmp_path / "a.jsonl", [*texts, texts[0], "Only English words are here."])


@pytest.fixture
def jobs_run(monkeypatch):
    calls, complete = [], Stage.complete

    def counted(stage, key, job):
        complete(stage, key, job)
        calls.append(type(stage).__name__)

    monkeypatch.setattr(Stage, "complete", counted)
    return calls


@pytest.mark.slow
def test_a_full_disk_at_any_write_loses_no_finished_job(
    tmp_path, path, stored_files, small_pieces, jobs_run, monkeypatch
):
    writes_left = [10**6]

    def flush(partial):
        writes_left[0] -= 1
        if writes_left[0] < 0:
            os.truncate(partial, partial.stat().st_size // 2)
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(storage, "flush_to_disk", flush)
    expected = prepare(path, out=tmp_path / "unbroken", **QUICK)
    writes, all_jobs, files = 10**6 - writes_left[0], list(jobs_run), stored_files(tmp_path / "unbroken")
    assert writes > 25

    for allowed in range(writes):
        out = tmp_path / str(allowed)
        jobs_run.clear()
        writes_left[0] = allowed
        with pytest.raises(OSError, match="No space"):
            prepare(path, out=out, **QUICK)
        assert stored_files(out).items() <= files.items()
        with pytest.raises(UserError, match="holds no corpus"):
            inspect(out)
        writes_left[0] = 10**6
        assert prepare(path, out=out, **QUICK) == expected
        assert (stored_files(out), jobs_run) == (files, all_jobs)


def test_a_finished_corpus_is_left_alone_and_only_relabelled(tmp_path, path, jobs_run):
    first = prepare(path, out=tmp_path / "out", seq_len=64, **QUICK)
    jobs_run.clear()
    assert prepare(path, out=tmp_path / "out", vocab="build", workers=2) == first
    prepare(path, out=tmp_path / "out", seq_len=256, overrides={"sources.a.weight": 3}, **QUICK)
    corpus = Corpus(tmp_path / "out")
    assert (corpus.seq_len, corpus.sources[0].weight, corpus.fingerprint) == (256, 3, first["fingerprint"])
    assert jobs_run == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"segmenter": "none"}, "segmenter: rjieba → none"),
        ({"clean": False}, r"\(clean: True → False\)"),
        ({"overrides": {"script": "simplified"}}, "cleaning.script: keep → simplified"),
        ({"text_field": "text"}, "field: None → text"),
        ({"vocab": "bert-base-chinese"}, "vocab: build → "),
    ],
)
def test_changed_settings_are_named(tmp_path, path, options, message):
    first = prepare(path, out=tmp_path / "out", **QUICK)
    with pytest.raises(UserError, match=message):
        prepare(path, out=tmp_path / "out", **QUICK | options)
    assert inspect(tmp_path / "out") == first


def test_a_changed_input_is_refused_until_overwrite(tmp_path, path, make_documents, write_jsonl, stored_files):
    prepare(path, out=tmp_path / "out", **QUICK)
    (tmp_path / "out" / "notes.txt").write_text("mine")
    write_jsonl(path, make_documents(3))
    with pytest.raises(UserError, match=r"a\.jsonl has changed.*--overwrite"):
        prepare(path, out=tmp_path / "out", **QUICK)
    assert prepare(path, out=tmp_path / "out", overwrite=True, **QUICK) == prepare(path, out=tmp_path / "new", **QUICK)
    assert stored_files(tmp_path / "out") == stored_files(tmp_path / "new")
    assert (tmp_path / "out" / "notes.txt").read_text() == "mine"


def test_unfinished_tokens_are_not_mixed_with_other_settings(tmp_path, path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Encode, "do", lambda *_: signal.default_int_handler(signal.SIGINT, None))
        prepare(path, out=tmp_path / "out", **QUICK)
    with pytest.raises(UserError, match="an unfinished corpus made from other"):
        prepare(path, out=tmp_path / "out", segmenter="none", **QUICK)


def test_repairing_a_truncated_file_keeps_what_was_read(tmp_path, path, make_documents, write_jsonl, jobs_run):
    whole = gzip.compress(write_jsonl(tmp_path / "b.jsonl", make_documents(9000, seed=1)).read_bytes(), 1)
    (tmp_path / "b.gz").write_bytes(whole[:-100])
    options = {"out": tmp_path / "out", "clean": False, **QUICK}
    with pytest.raises(UserError, match=r"b\.gz"):
        prepare([path, tmp_path / "b.gz"], **options)
    assert jobs_run == [Read.__name__]
    (tmp_path / "b.gz").write_bytes(whole)
    assert prepare([path, tmp_path / "b.gz"], **options)["documents"] == 9102
    assert jobs_run.count(Read.__name__) == 2


# Its workers stop after two chunks have been tokenized.
_HELD_RUN = """
import sys, time
from pathlib import Path
from chinese_electra import prepare
from chinese_electra.corpus.stages import chunking, tokenizing
chunking.PIECE_BYTES = 4000
encode = tokenizing.Encode.do
def held(stage, job):
    while len(list(stage.results.iterdir())) >= 2:
        Path(sys.argv[3]).touch()
        time.sleep(0.05)
    return encode(stage, job)
tokenizing.Encode.do = held
prepare(sys.argv[1], out=sys.argv[2], vocab="build", workers=2)
"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.skipif(sys.platform != "linux", reason="the workers are held by a patch that they inherit by fork")
@pytest.mark.parametrize("victim", ["driver", "worker"])
@pytest.mark.slow
def test_a_killed_run_resumes_where_it_stopped(tmp_path, path, stored_files, jobs_run, monkeypatch, victim):
    monkeypatch.setattr("chinese_electra.corpus.stages.chunking.PIECE_BYTES", 4000)
    command = [sys.executable, "-c", _HELD_RUN, path, tmp_path / "out", tmp_path / "held"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8") as process:
        try:
            wait_until((tmp_path / "held").exists)
            with pytest.raises(UserError, match="Another process"):
                prepare(path, out=tmp_path / "out", **QUICK)
            (process if victim == "driver" else psutil.Process(process.pid).children()[0]).kill()
            errors = process.communicate(timeout=60)[1]  # returns only once every worker has closed the pipe
        finally:
            process.kill()
    assert ("A worker was killed" in errors) == (victim == "worker")

    resumed = prepare(path, out=tmp_path / "out", **QUICK)
    resumed_jobs = list(jobs_run)
    jobs_run.clear()
    assert prepare(path, out=tmp_path / "unbroken", **QUICK) == resumed
    assert stored_files(tmp_path / "out") == stored_files(tmp_path / "unbroken")
    assert set(resumed_jobs) == {"Encode", "Pack"}
    assert resumed_jobs.count("Encode") <= jobs_run.count("Encode") - 2
