"""Several labels in a cell, and scores on a scale, are told from plain classes wherever a labelled file is read."""

import re

import pytest

from chinese_electra import UserError, check_data, finetune
from chinese_electra.cli.finetune_view import format_result
from chinese_electra.tasks.catalog import load_task
from chinese_electra.tasks.label_forms import find_score, find_separators, find_several_labels, split_labels
from tests.tasks import toy


@pytest.mark.parametrize("separator", [*"|｜,，;；、#\n", ", ", " | "])
def test_any_separator_shows_several_labels(separator):
    both = f"屏幕{separator}电池"
    for cells in (["屏幕", both, "电池"], [both, f"电池{separator}屏幕"]):
        assert split_labels(both, find_separators(cells)) == ["屏幕", "电池"]


def in_pairs(separator):
    return ["屏幕", "电池", "外观", *(pair.replace("|", separator) for pair in ("屏幕|电池", "屏幕|外观", "电池|外观"))]


@pytest.mark.parametrize("separator", "/+& ")
def test_one_that_is_common_in_names_takes_several_combinations(separator):
    assert separator in find_separators(in_pairs(separator))
    assert not find_separators(in_pairs(separator)[:-1])


@pytest.mark.parametrize(
    ("labels", "found"),
    [
        (["甲", "甲|乙", "丙"], "甲|乙"),
        (["甲;乙", "乙;丙"], "甲;乙"),
        (["['甲']", "['甲', '乙']"], "['甲', '乙']"),
        (["金融/买卖", "金融/买卖|人事-任免"], "金融/买卖|人事-任免"),
        (["1", "2", "1,2"], "1,2"),
        (["101", "102", "103", "101,102", "101,103", "102,103"], "101,102"),
        (in_pairs("@"), "屏幕@电池"),
        (["1", "2", "1-2"], None),
        (["200", "1,200", "1,350", "2,200", "面议"], None),
        (["同意", "同意，但有保留", "反对", "反对，但有保留"], None),
        (["教育", "文化、教育", "制造业"], None),
        (["售后", "售后/退款", "售后/其他", "其他"], None),
        (["中/英", "英/中"], None),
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
    assert (find_several_labels(labels) or [None])[0] == found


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
    ("labels", "kind", "said"),
    [
        (
            ["屏幕", "电池", "屏幕|电池"],
            "multilabel",
            r"line 4: .*'屏幕\|电池'.*--kind multilabel with --label-separator '\|'",
        ),
        (["1", "2.2", "3.4", "4.8"], "regression", r"line 3: .*continuous scores, such as '2.2'.*--kind regression"),
    ],
)
def test_they_are_detected_and_never_taken_for_classes_unasked(tmp_path, labels, kind, said, capsys):
    path, model = write_table(tmp_path / "a.csv", labels), toy.save_model(tmp_path / "model")
    plain, task = write_table(tmp_path / "plain.csv", labels[:2]), tmp_path / "task.yaml"
    task.write_text("kind: classification\nfiles: {train: a.csv, test: a.csv}\n")
    assert check_data(path)["kind"] == kind
    for refused in (
        lambda: finetune(model, train=plain, dev=path),
        lambda: check_data(plain, dev=path),
    ):
        with pytest.raises(UserError, match=f"a.csv, {said}"):
            refused()
    assert list(check_data(path, kind="classification")["labels"]) == labels
    assert set(finetune(model, train=path, kind="classification", epochs=0.1, baselines=False)["labels"]) == set(labels)
    # A task's file names its kind, so it is only warned.
    assert {each.label for each in load_task(task).splits["train"]} == set(labels)
    assert re.search(f"a.csv, {said}", capsys.readouterr().err)
    task.write_text(f"{task.read_text()}labels: {labels}", encoding="utf-8")
    assert len(load_task(task).splits["train"]) == 40 and "seems to hold" not in capsys.readouterr().err


def test_a_character_that_may_be_a_separator_or_part_of_a_name_is_pointed_out_with_the_flag(tmp_path):
    def report(labels, **options):
        found = check_data(write_table(tmp_path / "a.csv", labels), **options)
        return found["kind"], sorted(found["labels"]), " ".join(found["notes"])

    kind, labels, notes = report(["农、林、渔业", "制造业"])
    assert (kind, labels) == ("classification", ["农、林、渔业", "制造业"]) and "--label-separator '、'" in notes
    assert report(["农、林、渔业", "制造业"], label_separator="、")[:2] == (
        "multilabel",
        ["农", "制造业", "林", "渔业"],
    )
    kind, labels, notes = report(["农、林业", "制造业", "制造业|农、林业", "农、林业|制造业"])
    assert (kind, labels) == ("multilabel", ["农、林业", "制造业"])
    assert (
        "separated by '|'" in notes and "--kind classification" in notes and "'农、林业' is read as one label" in notes
    )
    with pytest.raises(UserError, match=r"--label-separator '_'.*--kind classification"):
        report(in_pairs("_"))
    for separator in "/_":
        kind, labels, notes = report(["买入", "卖出", f"买入{separator}卖出"])
        assert (kind, len(labels)) == ("classification", 3) and f"--label-separator '{separator}'" in notes
    with pytest.raises(UserError, match="--label-separator does not apply"):
        report(["甲", "乙"], kind="classification", label_separator="|")


def test_whole_number_ratings_stay_classes_and_the_report_names_regression(tmp_path):
    path = write_table(tmp_path / "a.csv", ["1星", "2星", "3星", "4星", "5星"])
    report = check_data(path)
    assert report["kind"] == "classification" and "--kind regression" in report["notes"][0]
    result = finetune(toy.save_model(tmp_path / "model"), train=path, epochs=0.1, baselines=False)
    assert "--kind regression" in " ".join(format_result(result).split())
    assert check_data(path, kind="regression")["rows"] == 40
