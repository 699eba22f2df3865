"""Repeating the `prepare` or `pipeline` command that began a released corpus goes on with its stored settings."""

import json
import os
import tarfile
from pathlib import Path

import pytest

import chinese_electra as product
from chinese_electra.corpus import plan
from chinese_electra.corpus.inspect import dump
from chinese_electra.corpus.stages import chunking
from tests.stored import commands, corpus_commands

HERE = Path(__file__).parent


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    """A corpus knows its inputs by their place and time, so they are made to seem where and as old as they were."""

    def unpack(archive, corpora):
        with tarfile.open(archive) as opened:
            opened.extractall(tmp_path, filter="data")
        monkeypatch.chdir(tmp_path)
        places = {}
        for corpus in corpora:
            (source,) = json.loads(Path(corpus, "corpus.json").read_bytes())["settings"]["inputs"].values()
            for place, stamp in source["files"].items():
                (path,) = tmp_path.rglob(Path(place).name)
                os.utime(path, ns=(0, int(stamp.rpartition("-")[2])))
                places[path.name] = place
        for module in (plan, chunking):
            monkeypatch.setattr(module, "stable_name", lambda found: places[Path(found.location).name])

    return unpack


@pytest.fixture(params=sorted(HERE.glob("corpora/*.tar.xz")), ids=lambda path: path.name)
def corpora(request, unpack):
    unpack(request.param, ["own", "recipe"])


def stored_text(corpus):
    return [line.replace(" ", "") for line in dump(corpus)]


@pytest.mark.parametrize("name", ["own", "recipe"])
def test_a_finished_corpus_is_left_as_it_is(corpora, name):
    manifest = Path(name, "corpus.json").read_bytes()
    assert corpus_commands.prepare(name, name)["cleared_of"] is None
    assert Path(name, "corpus.json").read_bytes() == manifest


@pytest.mark.parametrize("stage", corpus_commands.STAGES)
@pytest.mark.parametrize("name", ["own", "recipe"])
def test_an_unfinished_corpus_ends_with_the_text_that_its_release_gave(corpora, name, stage, capsys):
    summary = corpus_commands.prepare(name, f"{name}-{stage}")
    assert stored_text(f"{name}-{stage}") == stored_text(name)
    assert summary["settings"]["cleaning"] == product.inspect(name)["settings"]["cleaning"]
    assert summary["dropped"]["too_short"] == 1
    assert "begins again" not in capsys.readouterr().err


def test_work_from_inputs_that_are_now_divided_otherwise_is_done_again(corpora, monkeypatch, capsys):
    monkeypatch.setattr(corpus_commands, "PIECE_BYTES", 3000)
    corpus_commands.prepare("own", "own-Encode")
    assert "begins again" in capsys.readouterr().err
    assert stored_text("own-Encode") == stored_text("own")


def test_a_pipeline_goes_on_from_its_inputs(unpack):
    unpack(HERE / "d2f8fd6.tar.xz", ["pipeline/corpus"])
    manifest = Path("pipeline/corpus/corpus.json").read_bytes()
    commands.pipeline()
    assert Path("pipeline/corpus/corpus.json").read_bytes() == manifest
    assert "cleared_of" not in json.loads(Path("pipeline/export/discriminator/config.json").read_bytes())["pretraining"]
