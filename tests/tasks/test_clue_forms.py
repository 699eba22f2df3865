"""CLUE's files that were not at hand, and its test files, on invented rows in the official forms."""

import json

import pytest

from chinese_electra import UserError, finetune, predict, score
from chinese_electra.tasks.catalog import load_task, missing_data
from tests.tasks import toy

IDIOMS = ["一五一十", "大大有用", "不三不四"]
LINES = [
    {"candidates": IDIOMS, "content": ["他#idiom000000#地说，我们#idiom000001#。", "这#idiom000002#。"]},
    {"candidates": IDIOMS[::-1], "content": ["的" * 200 + "他#idiom000003#在" + "了" * 200]},
]
ANSWERS = {"#idiom000000#": 0, "#idiom000001#": 2, "#idiom000002#": 1, "#idiom000003#": 0}


@pytest.fixture
def chid(tmp_path, monkeypatch):
    monkeypatch.setenv("CHINESE_ELECTRA_DATA", str(tmp_path))
    (folder := tmp_path / "chid").mkdir()
    for split in ("train", "dev"):
        toy.write_lines(folder / f"{split}.json", LINES)
        (folder / f"{split}_answer.json").write_text(json.dumps(ANSWERS, indent=2))
    return folder


def test_each_blank_of_chid_is_a_question_with_its_answer(chid):
    questions = load_task("chid").splits["dev"]
    assert {each.id: each.answer for each in questions} == ANSWERS
    assert [each.passage for each in questions[:2]] == ["他____地说，我们□□□□。", "他□□□□地说，我们____。"]
    assert questions[3].question == "的" * 8 + "他____在" + "了" * 8
    assert questions[3].choices == tuple(IDIOMS[::-1])


def test_chid_needs_the_answers_of_its_own_blanks(chid):
    (chid / "dev_answer.json").write_text(json.dumps({"#idiom000000#": 0}))
    with pytest.raises(UserError, match=r"dev\.json, .*line 1: .*no answer for the id '#idiom000001#'"):
        load_task("chid")
    (chid / "dev_answer.json").unlink()
    assert "needs chid/dev_answer.json" in missing_data("chid")


def test_chid_is_trained_predicted_and_scored_in_the_official_form(chid, tmp_path):
    finetune(toy.save_model(tmp_path / "model"), task="chid", out=tmp_path / "out", epochs=1)
    chosen = {each["id"]: each["choice"] for each in predict(tmp_path / "out", chid / "dev.json")}
    assert list(chosen) == [key for key, _ in load_task("chid").read_unlabelled(chid / "dev.json")] == list(ANSWERS)
    (tmp_path / "p.json").write_text(json.dumps(ANSWERS | {"#idiom000001#": 0}))
    assert score(task="chid", predictions=tmp_path / "p.json") == {"accuracy": 75}


def test_cmnli_leaves_out_undecided_pairs_and_its_test_ids_stay_numbers(tmp_path, monkeypatch):
    monkeypatch.setenv("CHINESE_ELECTRA_DATA", str(tmp_path))
    (tmp_path / "cmnli").mkdir()
    pair = {"sentence1": "天在下雨", "sentence2": "地是湿的"}
    for split in ("train", "dev"):
        toy.write_lines(tmp_path / f"cmnli/{split}.json", [pair | {"label": each} for each in ("entailment", "-")])
    task = load_task("cmnli")
    assert [example.label for example in task.splits["dev"]] == ["entailment"]
    found = task.read_unlabelled(toy.write_lines(tmp_path / "cmnli/test.json", [pair | {"id": 7}, pair | {"id": 9}]))
    assert [(key, example.pair, example.label) for key, example in found] == [
        (7, "地是湿的", None),
        (9, "地是湿的", None),
    ]
