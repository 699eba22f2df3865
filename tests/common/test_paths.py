import shutil

import pytest

from chinese_electra import check_data, detect, export, finetune, predict, pretrain
from tests.toy import TOY


@pytest.mark.slow
def test_a_tilde_is_the_home_folder_from_the_corpus_to_the_predictions(small_corpus, tmp_path, monkeypatch):
    home = shutil.copytree(small_corpus, tmp_path / "home/corpus").parent
    (home / "a.csv").write_text("text,label\n" + "".join(f"第{row}条,{row % 2}\n" for row in range(30)), "utf-8")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(tmp_path)
    pretrain(preset="tiny", corpus="~/corpus", out="~/run", steps=0, settings=TOY)
    export("~/run", out="~/export")
    check_data("~/a.csv")
    finetune(model="~/export", train="~/a.csv", out="~/tuned", settings={"epochs": 1})
    assert len(list(predict("~/tuned", "~/a.csv"))) == 30
    assert detect("~/export", file="~/a.csv", threshold=0)["flagged"]
    assert {"run", "export", "tuned"} < {path.name for path in home.iterdir()}
    assert [path.name for path in tmp_path.iterdir()] == ["home"]
