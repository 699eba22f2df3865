import json

import pytest

from chinese_electra import UserError, score
from chinese_electra.finetuning import loading
from chinese_electra.readers.data_file import DataFile
from chinese_electra.tasks.features import FeatureEncoder
from chinese_electra.tasks.kinds import detect_kind
from chinese_electra.tasks.kinds.choice import Choice, ChoiceQuestion
from chinese_electra.tasks.settings import FinetuneSettings
from tests.tasks import toy

ASKED = [
    {"question": "几个？", "choice": ["2", "0", "1"], "answer": "0"},
    {"question": "谁？", "choice": ["甲", "乙"], "answer": "甲"},
]


def read(path, text):
    path.write_text(text, encoding="utf-8")
    file = DataFile(path)
    kind = detect_kind(file)
    return [
        (each.passage, each.choices, each.answer) for each in kind.read(file, kind.find_columns(file, labelled=True))
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c3.json", json.dumps([[["文"], ASKED, "7"]], indent=1)),
        ("lines.jsonl", "\n".join(json.dumps({"context": ["文"], **each}) for each in ASKED)),
        ("table.csv", "文章,问题,A,B,C,答案\n文,几个？,2,0,1,B\n文,谁？,甲,乙,,ａ\n"),
        (
            "table.tsv",
            "context\tquestion\toption_1\toption_2\toption_3\tlabel\n文\t几个？\t2\t0\t1\tb\n文\t谁？\t甲\t乙\t\t0\n",
        ),
    ],
)
def test_every_layout_gives_the_same_questions(tmp_path, name, text):
    assert read(tmp_path / name, text) == [("文", ("2", "0", "1"), 1), ("文", ("甲", "乙"), 0)]


def test_an_answer_that_is_no_choice_is_refused_with_its_line(tmp_path):
    with pytest.raises(UserError, match=r"line 3: the answer 'D' is none of"):
        read(tmp_path / "a.csv", "question,A,B,answer\n谁,甲,乙,A\n哪,丙,丁,D\n")


@pytest.mark.parametrize(
    "predictions", ['{"id": 0, "label": 1}\n{"id": 1, "label": 1}', '{"answer": "0"}\n{"answer": "乙"}', "B\nB\n"]
)
def test_predictions_may_be_clues_numbers_texts_or_letters(tmp_path, predictions):
    (tmp_path / "guess.txt").write_text(predictions, encoding="utf-8")
    gold = toy.write_lines(tmp_path / "gold.jsonl", ASKED)
    assert score(gold=gold, predictions=tmp_path / "guess.txt") == {"accuracy": 50}


def test_a_long_passage_gives_way_to_the_part_that_the_choices_mention(tmp_path):
    source = str(toy.save_model(tmp_path))
    tokenizer = loading.load_tokenizer(source, loading.load_config(source))
    question = ChoiceQuestion("1", "谁？", "的" * 200 + "张三" + "的" * 90, ("张三", "李四王五"))
    ((row,),) = Choice().encode([question], FeatureEncoder(tokenizer), FinetuneSettings(max_length=32))
    assert row.truncated and max(len(choice.ids) for choice in row.choices) <= 32
    assert "张 三" in tokenizer.decode(row.choices[1].ids)
