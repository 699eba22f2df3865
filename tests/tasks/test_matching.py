"""Predictions in the forms that other systems write, and files that could be misread without a word."""

import json

import pytest

from chinese_electra import UserError, check_data, score
from chinese_electra.readers.data_file import DataFile
from chinese_electra.tasks.kinds.classification import Classification, TextExample
from chinese_electra.tasks.task_data import hold_out
from tests.tasks.toy import write_lines

LABELS = list("aabbbabbaaab")


def written(path, text):
    path.write_text(text, encoding="utf-8")
    return path


@pytest.mark.parametrize("gold_ids", [range(100, 112), None])
def test_ids_decide_which_prediction_is_whose(tmp_path, gold_ids):
    rows = [{"text": f"第{at}句", "label": label} for at, label in enumerate(LABELS)]
    gold = write_lines(
        tmp_path / "g.jsonl", [row | {"id": gold_ids[at]} if gold_ids else row for at, row in enumerate(rows)]
    )
    guesses = dict(sorted(zip(map(str, gold_ids or range(12)), ["b", *LABELS[1:]], strict=True), reverse=True))
    lines = write_lines(tmp_path / "p.jsonl", [{"id": int(id), "label": label} for id, label in guesses.items()])
    for predictions in (lines, written(tmp_path / "p.json", json.dumps(guesses))):
        assert score(gold=gold, predictions=predictions)["accuracy"] == pytest.approx(100 * 11 / 12)


def test_a_named_task_takes_a_prediction_for_its_unlabelled_rows_too(shared_data, monkeypatch, tmp_path):
    monkeypatch.setenv("CHINESE_ELECTRA_DATA", str(shared_data / "tasks"))
    records = DataFile(shared_data / "tasks" / "ocnli" / "dev.json.gz")
    guesses = write_lines(tmp_path / "p.jsonl", [{"id": record.id, "label": "neutral"} for record in records])
    assert score(task="ocnli_3k", predictions=guesses)["accuracy"] == pytest.approx(37.4, abs=0.05)  # as published


def test_choices_may_come_as_one_object_from_id_to_answer(tmp_path):
    asked = [{"id": name, "question": "谁？", "choices": ["甲", "乙"], "answer": "甲"} for name in "xyzw"]
    guesses = written(tmp_path / "p.json", json.dumps({"w": "乙", "z": "A", "y": 0, "x": "甲"}))
    assert score(gold=write_lines(tmp_path / "g.jsonl", asked), predictions=guesses) == {"accuracy": 75}


def test_cluener_predictions_need_no_text(tmp_path):
    entities = {"name": {"张三": [[0, 1]]}}
    gold = write_lines(tmp_path / "g.jsonl", [{"text": "张三来", "label": entities}] * 2)
    guesses = write_lines(tmp_path / "p.jsonl", [{"id": 1, "label": {}}, {"id": 0, "label": entities}])
    assert score(gold=gold, predictions=guesses)["recall"] == 50
    with pytest.raises(UserError, match="holds 1 predictions and the gold file 2"):
        score(gold=gold, predictions=write_lines(guesses, [{"id": 0, "label": entities}]))


def test_one_file_may_hold_both_the_gold_and_the_predictions(tmp_path, capsys):
    both = written(tmp_path / "a.txt", "张 B-PER B-PER\n来 O O\n京 B-LOC O\n")
    assert score(gold=both, predictions=both)["recall"] == 50
    both = written(tmp_path / "a.csv", "text,label,output\n很好,a,a\n很差,b,a\n")
    assert (score(gold=both, predictions=both)["accuracy"], "Warning" in capsys.readouterr().err) == (50, False)
    both = written(tmp_path / "a.csv", "text,label,mine\n很好,a,a\n很差,b,a\n")
    score(gold=both, predictions=both)
    assert "against its own labels" in capsys.readouterr().err


def table(count, labels="ab", line="这是第{at}句话,{label}"):
    return [line.format(at=at, label=labels[at % 2]) for at in range(count)]


def test_classes_that_look_like_tags_are_still_classes(tmp_path):
    found = check_data(written(tmp_path / "a.csv", "\n".join(["text,label", *table(20, ["L_0", "S-1"])])))
    assert (found["kind"], found["labels"]) == ("classification", {"L_0": 10, "S-1": 10})


def test_two_stray_quotes_do_not_swallow_the_rows_between_but_a_quoted_text_stays_whole(tmp_path):
    rows = ["text,label", *table(4), '"他说,a', *table(5), '就这样",b', '"一,二\n三",a', '"上\n下,中",b']
    texts = [record.fields["text"] for record in DataFile(written(tmp_path / "a.csv", "\n".join(rows)))]
    assert (len(texts), texts[4], texts[-3:]) == (13, '"他说', ['就这样"', "一,二\n三", "上\n下,中"])


def test_a_column_of_prose_that_goes_unread_is_named(tmp_path):
    path = written(tmp_path / "a.csv", "\n".join(["query,doc,label", *table(20, line="问题{at},文档{at},{label}")]))
    assert "and not 'doc'" in check_data(path)["notes"][0]
    assert check_data(path, pair_column="doc")["notes"] == []


def test_empty_rows_of_a_lone_column_are_rows(tmp_path):
    file = DataFile(written(tmp_path / "a.csv", '\ntext\n甲\n""\n\n乙\n\n'), plain_lines=True)
    assert [record.text("text") for record in file] == ["甲", "", "", "乙", ""]


def test_many_rare_classes_still_give_up_only_a_tenth():
    examples = [TextExample(str(at), str(at // 2)) for at in range(200)]
    train, held_out = hold_out(Classification(), examples, "toy")
    assert (len(held_out), len({example.label for example in train})) == (20, 100)
