"""One output for each input row, with its key, and no label for an empty text."""

import csv
from functools import cache

import openpyxl
import pytest

from chinese_electra import UserError, finetune, predict, score
from tests.tasks import toy

EXAMPLES = {
    "classification": toy.reviews(20),
    "pairs": [row | {"text_pair": "好"} for row in toy.reviews(20)],
    "ner": toy.sentences(20),
    "mrc": toy.questions(20),
    "choice": toy.choices(20),
}


@pytest.fixture(scope="module")
def model_for(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")

    @cache
    def model_for(kind):
        train = toy.write_lines(folder / f"{kind}.jsonl", EXAMPLES[kind])
        finetune(toy.save_model(folder / "start"), train=train, out=folder / kind, epochs=0.1, baselines=False)
        return folder / kind

    return model_for


def write_table(path, rows):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter="\t" if path.suffix == ".tsv" else ",").writerows(rows)
    return path


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx"])
@pytest.mark.parametrize("key", ["id", "ID", "Id", "编号", "序号", "工单号", "review_id", "userId"])
def test_every_row_of_a_table_comes_back_with_its_key(model_for, tmp_path, suffix, key):
    rows = [["007", "很好的"], ["", ""], ["k3", ""], ["k4", " \u200b"], ["k5", "差得很"]]
    found = list(predict(model_for("classification"), write_table(tmp_path / f"a{suffix}", [[key, "text"], *rows])))
    assert [each[key] for each in found] == ["007", None, "k3", "k4", "k5"]
    for part in ("label", "score"):
        assert [each[part] is not None for each in found] == [True, False, False, False, True]


def test_any_column_can_be_the_key_and_one_that_repeats_is_not_taken_for_it(model_for, tmp_path):
    path = write_table(tmp_path / "a.csv", [["user_id", "来源", "text"], ["u", "甲", "很好的"], ["u", "乙", "差得很"]])
    model = model_for("classification")
    assert list(next(predict(model, path))) == ["text", "label", "score", "truncated"]
    assert [each["来源"] for each in predict(model, path, key_column="来源")] == ["甲", "乙"]
    with pytest.raises(UserError, match="--key-column"):
        predict(model, path, key_column="absent")


def test_every_line_of_plain_text_comes_back_whole(model_for, tmp_path):
    lines = ["好的,很好", "", "差,太差", "内容,不好", "  ", "好,好"] * 400
    (tmp_path / "a.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
    found = [(each["text"], bool(each["label"])) for each in predict(model_for("classification"), tmp_path / "a.txt")]
    assert found == [(line.strip(), bool(line.strip())) for line in lines]


@pytest.mark.parametrize(
    ("kind", "header", "filled", "emptied", "part", "nothing"),
    [
        ("pairs", ["text", "text_pair"], ["好的", "差的"], ["", ""], "label", None),
        ("ner", ["text"], ["张三在北京"], [""], "entities", []),
        ("mrc", ["question", "context"], ["谁？", "是张三"], ["", "是张三"], "answer", None),
        ("choice", ["question", "A", "B"], ["谁？", "好", "差"], ["", "", ""], "answer", None),
    ],
)
def test_the_other_kinds_answer_no_empty_row(model_for, tmp_path, kind, header, filled, emptied, part, nothing):
    rows = [["编号", *header], ["a", *filled], [""] * (1 + len(header)), ["c", *emptied], ["d", *filled]]
    found = list(predict(model_for(kind), write_table(tmp_path / "a.csv", rows)))
    assert [(each["编号"], each.get("id")) for each in found] == [("a", "a"), (None, None), ("c", "c"), ("d", "d")]
    assert found[1][part] == found[2][part] == nothing and found[0][part] == found[3][part] is not None


@pytest.mark.parametrize("kind", EXAMPLES)
def test_blank_rows_change_no_score(model_for, tmp_path, kind):
    rows = [{name: value for name, value in row.items() if name != "id"} for row in EXAMPLES[kind]]
    gold = toy.write_lines(tmp_path / "gold.jsonl", rows)
    gapped = toy.write_lines(tmp_path / "gapped.jsonl", [rows[0], dict.fromkeys(rows[0], ""), *rows[1:]])
    scores = [
        score(gold=gold, predictions=toy.write_lines(tmp_path / "p.jsonl", predict(model_for(kind), path)))
        for path in (gold, gapped)
    ]
    assert scores[0] == scores[1] and len((tmp_path / "p.jsonl").read_bytes().splitlines()) == len(rows) + 1


@pytest.mark.parametrize(
    ("header", "name"),
    [([], "1"), (["", "text"], "1"), (["Unnamed: 0", "text"], "Unnamed: 0"), (["订单号", "text"], "订单号")],
)
def test_a_key_comes_back_though_it_has_no_name_or_some_rows_lack_it(model_for, tmp_path, header, name):
    keys = ["11", "12", "", "14", "", "16", "17"]
    rows = [[key, "很好的" + "好" * place] for place, key in enumerate(keys)]
    found = predict(model_for("classification"), write_table(tmp_path / "a.csv", filter(None, [header, *rows])))
    assert [each[name] for each in found] == [key or None for key in keys]
