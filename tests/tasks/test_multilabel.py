"""Multi-label files in every form, and their metrics against scikit-learn's."""

import csv
import json
import random

import numpy as np
import pytest
from sklearn.metrics import f1_score, precision_recall_fscore_support
from sklearn.preprocessing import MultiLabelBinarizer

from chinese_electra import UserError, check_data, score
from chinese_electra.readers.columns import Columns
from chinese_electra.readers.data_file import DataFile
from chinese_electra.tasks.baselines import run_baseline
from chinese_electra.tasks.evaluation import analyse
from chinese_electra.tasks.kinds import detect_kind
from chinese_electra.tasks.kinds.multilabel import Multilabel
from chinese_electra.tasks.kinds.texts import TextExample
from chinese_electra.tasks.own_files import task_from_files
from tests.tasks import toy

NAMES = ["价格", "物流", "质量"]
SETS = [["价格"], ["物流", "价格"], ["质量"], ["价格", "物流", "质量"], ["物流"], ["质量", "物流"]] * 3
ROWS = [(f"这是第{number}条写得很长的评论", labels) for number, labels in enumerate(SETS)]


def table(path, header, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows] if header else rows)
    return path


def cells(spell, name="label"):
    return lambda path: table(path, ["text", name], [(text, spell(labels)) for text, labels in ROWS])


def indicators(yes, no):
    rows = [(at, text, *(yes if name in labels else no for name in NAMES)) for at, (text, labels) in enumerate(ROWS)]
    return lambda path: table(path, ["id", "text", *NAMES], rows)


def lines(make):
    return lambda path: toy.write_lines(path, [make(text, labels) for text, labels in ROWS])


def label_studio(text, labels):
    result = [{"from_name": "topic", "to_name": "text", "type": "choices", "value": {"choices": labels}}]
    return {"data": {"text": text}, "annotations": [{"result": result}]}


def label_studio_cell(labels):
    return labels[0] if len(labels) == 1 else {"choices": labels}


def fasttext(path):
    written = [" ".join(f"__label__{label}" for label in labels) + f" {text}" for text, labels in ROWS]
    path.write_text("\n".join(written), encoding="utf-8")
    return path


FORMS = {
    **{f"parted by {separator!r}.csv": cells(separator.join) for separator in ["|", ",", ";", "、", "，", "；", " | "]},
    "typed by hand.csv": cells(lambda labels: "|，"[labels[0] == "质量"].join(labels)),
    "unknown column.csv": cells("|".join, "涉及方面"),
    "no header.csv": lambda path: table(path, None, [(text, "|".join(labels)) for text, labels in ROWS]),
    "pandas lists.csv": cells(str),
    "json in cells.csv": cells(lambda labels: json.dumps(labels, ensure_ascii=False)),
    "doccano.csv": cells("#".join),
    "zero and one.csv": indicators(1, 0),
    "floats and blanks.csv": indicators(1.0, ""),
    "yes and no.csv": indicators("是", "否"),
    "booleans.jsonl": lines(lambda text, labels: {"text": text} | {name: name in labels for name in NAMES}),
    "lists.jsonl": lines(lambda text, labels: {"text": text, "labels": labels}),
    "tags.jsonl": lines(lambda text, labels: {"text": text, "tags": labels}),
    "doccano.jsonl": lines(lambda text, labels: {"id": 1, "data": text, "label": labels, "Comments": []}),
    "doccano cats.jsonl": lines(lambda text, labels: {"text": text, "cats": labels}),
    "label studio.jsonl": lines(label_studio),
    "label studio min.jsonl": lines(
        lambda text, labels: {"text": text, "topic": label_studio_cell(labels), "annotator": 1, "annotation_id": 5}
    ),
    "label studio.csv": cells(
        lambda labels: labels[0] if len(labels) == 1 else json.dumps({"choices": labels}), "topic"
    ),
    "fasttext.txt": fasttext,
}


def read(path, **options):
    file = DataFile(path, **options)
    kind = detect_kind(file)
    return kind.name, [(each.text, each.label) for each in kind.read(file, kind.find_columns(file, labelled=True))]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_detected_and_gives_the_same_examples(tmp_path, form):
    assert read(FORMS[form](tmp_path / form)) == ("multilabel", [(text, tuple(sorted(own))) for text, own in ROWS])


def test_a_list_of_zeros_and_ones_gives_the_positions_of_its_ones(tmp_path):
    path = lines(lambda text, labels: {"text": text, "labels": [int(name in labels) for name in NAMES]})(tmp_path / "a")
    assert [labels for _, labels in read(path)[1][:3]] == [("0",), ("0", "1"), ("2",)]


def test_several_labels_are_noticed_far_into_a_file(tmp_path):
    rows = [{"text": f"第{number}条", "label": [NAMES[number % 3]]} for number in range(1200)]
    assert read(toy.write_lines(tmp_path / "a.jsonl", rows))[0] == "classification"
    assert read(toy.write_lines(tmp_path / "a.jsonl", [*rows, {"text": "末条", "label": NAMES}]))[0] == "multilabel"


def test_columns_may_be_chosen_and_a_bad_cell_is_named(tmp_path):
    path = indicators(1, 0)(tmp_path / "a.csv")
    assert read(path, columns=Columns(label="价格"))[0] == "classification"
    assert read(path, columns=Columns(label="价格,质量"))[1][3][1] == ("价格", "质量")
    path.write_text(path.read_text(encoding="utf-8") + "98,又一条,1,0,1\n99,末条,1,0,2\n", encoding="utf-8")
    with pytest.raises(UserError, match=r"line 21: '质量' should be 0 or 1; found '2'"):
        read(path)


def test_a_column_with_a_labels_name_is_the_label_among_other_columns_of_zeros_and_ones(tmp_path):
    rows = [(text, *(int(name in labels) for name in NAMES)) for text, labels in ROWS]
    path = table(tmp_path / "a.csv", ["text", "sentiment", "is_member", "has_photo"], rows)
    report = check_data(path)
    assert (report["kind"], report["columns"]["label"]) == ("classification", "sentiment")
    assert "--label-column 'sentiment,is_member,has_photo'" in report["notes"][0]
    assert check_data(path, label_column="sentiment,is_member,has_photo")["kind"] == "multilabel"


def test_an_empty_cell_means_that_no_label_applies_and_a_missing_value_that_nobody_said(tmp_path):
    rows = [*((text, "|".join(labels)) for text, labels in ROWS), ("都不涉及", ""), ("还没看", "NaN")]
    report = check_data(table(tmp_path / "a.csv", ["text", "label"], rows))
    assert (report["rows"], report["rows_left_out"], report["labels"]) == (19, 1, {"物流": 12, "价格": 9, "质量": 9})
    assert {found["check"]: found["count"] for found in report["findings"]} == {"left_out": 1, "no_labels": 1}


def test_dev_is_read_with_trains_separator_or_in_a_form_of_its_own(tmp_path):
    rows = [(text, "|".join(labels).replace("物流", "仓储、物流")) for text, labels in ROWS]
    train = table(tmp_path / "a.csv", ["text", "label"], rows)
    dev = table(tmp_path / "b.csv", ["text", "label"], [("新的一条", "仓储、物流")])
    assert task_from_files(train, dev, None, Columns(), None).splits["dev"][0].label == ("仓储、物流",)
    dev = table(tmp_path / "c.csv", ["text", *NAMES[::-1]], [("新的一条", 1, 0, 0)])
    train = FORMS["zero and one.csv"](tmp_path / "d.csv")
    assert task_from_files(train, dev, None, Columns(), None).splits["dev"][0].label == ("质量",)
    forms = [FORMS[name](tmp_path / name) for name in ("zero and one.csv", "lists.jsonl")]
    for train, dev in (forms, forms[::-1], forms[:1] * 2):
        splits = task_from_files(train, dev, None, Columns(), None).splits
        assert splits["train"] == splits["dev"]


def test_scores_and_classes_are_scikit_learns():
    generator = random.Random(0)
    gold, predicted = (
        [generator.sample(pool, generator.randint(0, 3)) for _ in range(200)] for pool in ("abcd", "abce")
    )
    examples = [TextExample(str(at), tuple(sorted(labels))) for at, labels in enumerate(gold)]
    predictions = [{"labels": labels, "scores": [0.9] * len(labels)} for labels in predicted]
    matrices = list(map(MultiLabelBinarizer().fit(["abcde"]).transform, (gold, predicted)))
    expected = {f"{mean}_f1": 100 * f1_score(*matrices, average=mean) for mean in ("micro", "macro")}
    assert Multilabel().score(examples, predictions) == pytest.approx(expected)
    assert Multilabel().metric_stats("macro_f1", examples, predictions).score() == pytest.approx(expected["macro_f1"])
    rows = sorted(analyse(Multilabel(), examples, predictions)["per_class"], key=lambda row: row["label"])
    theirs = np.array(precision_recall_fscore_support(*matrices, zero_division=0)) * [[100], [100], [100], [1]]
    np.testing.assert_allclose(
        [[row[name] for row in rows] for name in ("precision", "recall", "f1", "support")], theirs
    )


@pytest.mark.parametrize("form", ["lists.jsonl", "parted by '、'.csv", "doccano.csv", "zero and one.csv"])
def test_predictions_may_come_in_any_form(tmp_path, form):
    gold = toy.write_lines(tmp_path / "gold.jsonl", [{"text": text, "labels": NAMES} for text, _ in ROWS])
    assert score(gold=gold, predictions=FORMS[form](tmp_path / form))["micro_f1"] == pytest.approx(200 * 30 / (54 + 30))


def test_the_baselines_learn_what_they_can(tmp_path):
    task = task_from_files(toy.write_lines(tmp_path / "a.jsonl", toy.topics(200)), None, None, Columns(), None)
    majority, tf_idf = (run_baseline(name, task, "dev")[0] for name in ("majority", "tf-idf"))
    assert sorted(majority[0]["labels"]) == sorted(toy.TOPICS.values())
    assert task.kind.score(task.splits["dev"], tf_idf)["micro_f1"] > 90
