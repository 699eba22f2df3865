"""Exports in Transformers 5, and in the second environment that scripts/test.sh makes, which has 4."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from chinese_electra import export, pretrain
from tests.manual.pages import ROOT, blocks, write_comments
from tests.release import stranger
from tests.toy import TOY

OLDER_PYTHON = Path(sys.prefix, "transformers-4", "bin", "python")


@pytest.fixture
def tutorial(toy_pair, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(toy_pair, tmp_path / "runs" / "release")
    write_comments(tmp_path / "comments.csv")
    return blocks(ROOT / "docs" / "releasing.md", "python")[0]


def test_the_manuals_tutorial_trains(tutorial, tmp_path):
    exec(tutorial, {})
    assert list(tmp_path.glob("runs/tutorial/checkpoint-*/model.safetensors"))


def test_transformers_4_gives_the_same_ids_and_outputs_and_trains(
    tutorial, toy_pair, small_corpus, fine_tuned, tmp_path
):
    if not OLDER_PYTHON.exists():
        required = os.environ.get("CHINESE_ELECTRA_REQUIRE_TEST_DATA")
        (pytest.fail if required else pytest.skip)("scripts/test.sh makes the second environment")
    others = [export(fine_tuned("ner")[0], out="tuned", fp16=True)["model"]]
    for objective in ("mlm", "albert", "xlnet"):
        pretrain(preset="tiny", objective=objective, corpus=small_corpus, out=objective, steps=0, settings=TOY)
        others.append(export(objective, out=f"{objective}-export")["model"])
    command = [OLDER_PYTHON, "-P", stranger.__file__, toy_pair, *others]
    result = subprocess.run(command, input=tutorial, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr
    older, newer = json.loads(result.stdout.splitlines()[-1]), stranger.use(toy_pair, others)
    assert (older["version"][0], newer["version"][0]) == ("4", "5")
    assert older["ids"] == newer["ids"] == [newer["ids"][0]] * 3
    assert older["values"] == pytest.approx(newer["values"], abs=1e-4)
    assert list(tmp_path.glob("runs/tutorial/checkpoint-*/model.safetensors"))
