"""Several labels in a cell, and scores on a scale, are refused by name wherever a labelled file is read."""

import pytest

from chinese_electra import UserError, check_data, finetune, score
from chinese_electra.tasks.catalog import load_task
from chinese_electra.tasks.label_forms import find_score, find_several_labels
from tests.tasks import toy


@pytest.mark.parametrize("separator", [*"|｜,，;；、/+&# \n", ", ", " | "])
def test_any_separator_shows_several_labels(separator):
    both = f"屏幕{separator}电池"
    assert find_several_labels(["屏幕", both, "电池"]) == find_several_labels([both, f"电池{separator}屏幕"]) == both


@pytest.mark.parametrize(
    ("labels", "found"),
    [
        (["甲", "甲|乙", "丙"], "甲|乙"),
        (["甲;乙", "乙;丙"], "甲;乙"),
        (["['甲']", "['甲', '乙']"], "['甲', '乙']"),
        (["金融/买卖", "金融/买卖|人事-任免"], "金融/买卖|人事-任免"),
        (["1", "2", "1,2"], "1,2"),
        (["甲", "乙", "甲@乙"], "甲@乙"),
        (["price", "service", "price_service"], "price_service"),
        (["zh-en", "en-zh"], None),
        (["entailment", "not_entailment", "-1", "1"], None),
        (["体育", "体育/足球", "体育/其他", "财经/其他"], None),
        (["good", "very good", "bad", "very bad"], None),
        (["农、林、牧、渔业", "制造业"], None),
        (["价格,正面", "价格,负面", "服务,正面"], None),
        (["C", "C++", "C#", "A+", "A"], None),
    ],
)
def test_a_separator_within_one_classs_name_does_not(labels, found):
    assert find_several_labels(labels) == found


@pytest.mark.parametrize(
    ("labels", "column", "found"),
    [
        (["5", "3.8", "2.6", "0"], "label", "3.8"),
        (["-0.25", "1e-3", ".5", "0.75", "未知"], "label", "-0.25"),
        (list(map(str, range(40, 100))), "得分", "40"),
        ([f"{number}%" for number in range(20)], "label", "0%"),
        (["4分", "3.5 分", "2.8分", "1分"], "label", "3.5 分"),
        ([f"{number}分" for number in range(60, 100)], "label", "60分"),
        (["1星", "2星", "3星", "4星", "5星"], "label", None),
        (list(map(str, range(119))), "label", None),
        (list(map(str, range(11))), "score", None),
        (["0", "0.5", "1"], "score", None),
        (["甲", "乙", "丙", "1.5"], "label", None),
    ],
)
def test_scores_are_told_from_codes_and_grades(labels, column, found):
    assert find_score(labels, column) == found


def write_table(path, labels):
    rows = [f"第{number}条评论写得很长,{labels[number % len(labels)]}" for number in range(40)]
    path.write_text("\n".join(["text,label", *rows]), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("labels", "said"),
    [
        (["屏幕", "电池", "屏幕|电池"], r"line 4: 'label' holds several labels in one cell, '屏幕\|电池'. Multi-label"),
        (["1", "2.2", "3.4", "4.8"], r"line 3: 'label' holds continuous scores, such as '2.2'. Regression"),
    ],
)
def test_every_command_refuses_them_unless_they_are_declared_classes(tmp_path, labels, said):
    path, model = write_table(tmp_path / "a.csv", labels), toy.save_model(tmp_path / "model")
    plain, task = write_table(tmp_path / "plain.csv", labels[:2]), tmp_path / "task.yaml"
    task.write_text("kind: classification\nfiles: {train: a.csv, test: a.csv}\n")
    for refused in (
        lambda: finetune(model, train=path),
        lambda: finetune(model, train=plain, dev=path),
        lambda: check_data(path),
        lambda: check_data(plain, dev=path),
        lambda: score(gold=path, predictions=path),
        lambda: load_task(task),
    ):
        with pytest.raises(UserError, match=f"a.csv, {said}"):
            refused()
    assert list(check_data(path, kind="classification")["labels"]) == labels
    assert set(finetune(model, train=path, kind="classification", epochs=0.1, baselines=False)["labels"]) == set(labels)
    task.write_text(f"{task.read_text()}labels: {labels}", encoding="utf-8")
    assert len(load_task(task).splits["train"]) == 40
