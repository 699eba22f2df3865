"""The GPU program's limits, and a rehearsal of all its stages on toy models and tasks."""

import gzip
import json
import subprocess
import sys
import tarfile
from io import BytesIO

import numpy as np
import pandas as pd
import psutil
import pytest

from benchmarks.speed.gpu import packing
from benchmarks.speed.gpu.__main__ import stages_command
from benchmarks.speed.gpu.packing import folder_bytes, pack, unpack, write_model_shards
from benchmarks.speed.gpu.speed import KEPT_RESULTS
from benchmarks.speed.gpu.supervisor import MINUTES, Options, run_stages
from benchmarks.speed.gpu.train import best_pair
from chinese_electra import UserError, pretrain
from chinese_electra.corpus.shards import Corpus
from chinese_electra.pretraining.settings import SWITCHES
from chinese_electra.tasks.catalog import load_task
from tests.tasks import toy
from tests.toy import SPECIAL, TOY, numbered_vocabulary, write_corpus


@pytest.fixture
def suites(tmp_path, monkeypatch):
    """Their task's files lie gzipped in `tmp_path / "data"`."""
    for variable in ("CHINESE_ELECTRA_DATA", "CHINESE_ELECTRA_CACHE"):  # which packing and unpacking set
        monkeypatch.setenv(variable, str(tmp_path / "nothing"))
    (tmp_path / "data").mkdir()
    files = {split: f"{split}.jsonl" for split in ("train", "dev", "test")}
    for seed, name in enumerate(files.values()):
        plain = toy.write_lines(tmp_path / "plain.jsonl", toy.reviews(40, seed))
        (tmp_path / "data" / f"{name}.gz").write_bytes(gzip.compress(plain.read_bytes()))
    (tmp_path / "mood.yaml").write_text(json.dumps({"kind": "classification", "files": files}))
    for name in ("quick", "whole"):
        (tmp_path / f"{name}.yaml").write_text("tasks: [{task: mood.yaml}]")
    return [str(tmp_path / "quick.yaml"), str(tmp_path / "whole.yaml")]


def read_back(shards):
    with tarfile.open(fileobj=BytesIO(b"".join(shard.read_bytes() for shard in shards))) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar if member.isfile()}


def test_a_pack_fits_its_bytes_and_holds_stretches_of_the_corpus_in_the_mix_of_training(suites, tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "checkout_bytes", lambda: 5_000_000)
    random = np.random.default_rng(0)
    text = {name: (random.integers(5, 40_000, 400_000), random.random(400_000) < 0.6) for name in ("news", "law")}
    shards = {name: [stream] for name, stream in text.items()}
    corpus = write_corpus(tmp_path / "corpus", numbered_vocabulary(40_000), shards, {"news": 3, "law": 1})
    room = 1_600_000
    pack(tmp_path / "pack", corpus, [tmp_path / "data"], None, suites, 5_000_000 + room)
    assert room / 2 < folder_bytes(tmp_path / "pack") < room

    unpacked = Corpus(unpack(tmp_path / "pack", tmp_path / "work").corpus)
    news, law = (unpacked.stream(source, "train") for source in unpacked.sources)
    assert [source.weight for source in unpacked.sources] == [3, 1] and len(law) < len(news) < 400_000
    ids, starts = news.read(0, len(news))
    for end in np.flatnonzero(ids == SPECIAL.sep):  # the tokens before each chunk's end are the corpus's own
        found = text["news"][0].tobytes().index(ids[end - 500 : end].tobytes()) // 8
        assert (text["news"][1][found : found + 500] == starts[end - 500 : end]).all()
    assert ids[-1] == SPECIAL.sep and len(load_task(tmp_path / "mood.yaml").splits["test"]) == 40

    next((tmp_path / "pack/text").iterdir()).write_bytes(b"cut short")
    with pytest.raises(UserError, match="damaged"):
        unpack(tmp_path / "pack", tmp_path / "other")
    with pytest.raises(UserError, match="Raise --mebibytes"):
        pack(tmp_path / "pack", corpus, [tmp_path / "data"], None, suites, 5_000_000)
    with pytest.raises(UserError, match="holds something else"):
        pack(corpus, corpus, [tmp_path / "data"], None, suites, 1 << 30)


def test_shards_are_small_and_join_into_the_export(toy_pair, tmp_path):
    assert len(write_model_shards(toy_pair, tmp_path, 20_000)) > 10
    shards = write_model_shards(toy_pair, tmp_path, 200_000)
    assert shards == sorted(tmp_path.iterdir()) and max(shard.stat().st_size for shard in shards) == 200_000
    files = [path for path in toy_pair.rglob("*") if path.is_file()]
    assert read_back(shards) == {f"best/{path.relative_to(toy_pair)}": path.read_bytes() for path in files}


def test_the_best_pair_is_judged_on_the_tasks_that_both_finished():
    pairs, exports = ["default", "paper"], dict.fromkeys(["paper", "bert", "default"])
    cells = [("default", "a", 50), ("default", "b", 90), ("paper", "a", 60), ("bert", "a", 99)]
    scores = [{"model": model, "task": task, "value": value} for model, task, value in cells]
    assert [best_pair(pairs, exports, each) for each in (scores, [])] == ["paper", "default"]
    assert best_pair(pairs, {"bert": None}, scores) is None


@pytest.mark.slow
def test_the_stages_fit_their_minutes_and_outlive_one_that_hangs_dies_or_fails(tmp_path, monkeypatch):
    assert sum(MINUTES.values()) <= 24 and max(MINUTES.values()) < 9
    bodies = {
        "hangs": "print(subprocess.Popen(['sleep', '600']).pid); time.sleep(600)",
        "dies": "os._exit(9)",
        "fails": "1 / 0",
        "works": "print('几'); return True",
    }
    (tmp_path / "toy_stages").mkdir()
    for name, body in bodies.items():
        (tmp_path / f"toy_stages/{name}.py").write_text(f"import os, subprocess, time\ndef run(*_): {body}", "utf-8")
        monkeypatch.setitem(MINUTES, name, 0.1 if name == "hangs" else 1)
    monkeypatch.syspath_prepend(tmp_path)
    assert not run_stages(list(bodies), Options(out=tmp_path, work=tmp_path, pack=tmp_path), "toy_stages")
    log = (tmp_path / "log.txt").read_text("utf-8")
    assert all(words in log for words in ("hangs ran out", "dies died", "ZeroDivisionError", "几", "works passed"))
    for pid in filter(psutil.pid_exists, map(int, filter(str.isdigit, log.splitlines()))):
        assert psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


@pytest.mark.slow
def test_a_rehearsal_passes_every_stage_and_its_model_can_be_continued(suites, small_corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    kept, out = KEPT_RESULTS.exists() and KEPT_RESULTS.read_bytes(), tmp_path / "out"
    pack(tmp_path / "pack", small_corpus, [tmp_path / "data"], None, suites, 1 << 30)
    arguments = [f"--{name}={tmp_path / name}" for name in ("out", "work", "pack")]
    arguments += [f"--set={key}={value}" for key, value in TOY.items() if key != "precision"]
    for name in MINUTES:  # so that a busy machine fails nothing
        monkeypatch.setitem(MINUTES, name, 30)
    assert stages_command(arguments) == 0

    assert len(list(out.iterdir())) <= 8 and kept == (KEPT_RESULTS.exists() and KEPT_RESULTS.read_bytes())
    checks, speed, train, scores = (
        pd.read_csv(out / f"{name}.csv") for name in ("check", "gpu_step", "train", "scores")
    )
    assert len(checks) > 10 and (checks["error"] <= checks["limit"]).all()
    assert (speed["mfu"] > 0).all() and {"stock", "paper"} < set(speed["recipe"])
    assert all(speed[name].nunique() == 2 for name in set(SWITCHES) - {"shard_muon", "cuda_graphs", "bf16_residual"})
    assert train["flops"].max() < 1.1 * train["flops"].min() and train["sent_home"].sum() == 1
    assert train["tokens"].tolist() == (train["steps"] * TOY["batch_size"] * TOY["seq_len"]).tolist()
    assert sorted(scores["model"]) == ["bert", "bert", "default", "default", "paper", "paper"]

    subprocess.run("cat out/best.tar.gz.* | tar xz", shell=True, check=True, cwd=tmp_path)
    pretrain(preset="tiny", corpus=small_corpus, init_from=tmp_path / "best", out=tmp_path / "on", steps=1, seq_len=32)
    assert "The generator starts from" in (tmp_path / "on/run.json").read_text("utf-8")
