"""Files that can be read in more than one way: the right characters, rows and fields, or a message."""

import json

import pytest
from saving import dropped_at, read, texts
from test_one_reader import examples, in_browser, mentions, write_lines, write_text

from chinese_electra import UserError, check_data, score
from chinese_electra.readers.data_file import DataFile


def counted(text, *names, crlf=1):
    return [
        [in_browser(text, at := text.index(name), crlf=crlf), in_browser(text, at + 2, crlf=crlf), "X"]
        for name in names
    ]


TEXT = "🎉🎉\r\n林晚明天去苏州看一场戏"
RIGHT = [("林晚", "X"), ("苏州", "X")]


def test_doccano_is_known_by_its_fields(tmp_path):
    path = write_lines(
        tmp_path / "a", [{"id": 1, "text": TEXT, "label": counted(TEXT, "林晚", "苏州"), "Comments": []}]
    )
    assert mentions(path) == [RIGHT]


def test_a_file_that_does_not_show_its_count_is_refused_and_the_flag_settles_it(tmp_path):
    path = write_lines(
        tmp_path / "a", [{"text": "无", "label": []}] * 1200 + [{"text": TEXT, "label": counted(TEXT, "林晚", "苏州")}]
    )
    for reading in (mentions, lambda path: check_data(path, kind="ner")):
        with pytest.raises(UserError, match=r"line 1201: .* with --offsets characters, and .* with --offsets"):
            reading(path)
    assert mentions(path, offsets="doccano")[-1] == RIGHT
    assert mentions(path, offsets="characters")[-1] == [("晚明", "X"), ("州看", "X")]
    assert check_data(path, kind="ner", offsets="doccano", dev=path)["dev"]["labels"] == {"X": 2}
    guesses = [{"entities": []}] * 1200 + [{"entities": [[4, 6, "X"], [9, 11, "X"]]}]
    assert score(gold=path, predictions=write_lines(tmp_path / "b", guesses), offsets="doccano")["f1"] == 100
    with pytest.raises(UserError, match="Unknown --offsets"):
        mentions(path, offsets="bytes")


@pytest.mark.parametrize("field", ["label", "entities"])
@pytest.mark.parametrize("crlf", [1, 2])
def test_the_names_of_other_rows_show_the_count(tmp_path, field, crlf):
    rows = [{"text": text, field: counted(text, "林晚", "苏州", crlf=crlf)} for text in ("林晚不在苏州", TEXT)]
    assert mentions(write_lines(tmp_path / "a", rows)) == [RIGHT, RIGHT]


def test_many_rows_that_settle_the_emoji_do_not_settle_crlf(tmp_path):
    texts = ["林晚不在苏州", *["🎉林晚明天去苏州看戏"] * 5]
    rows = [{"text": text, "entities": counted(text, "林晚", "苏州")} for text in texts]
    assert mentions(write_lines(tmp_path / "a", rows)) == [RIGHT] * 6
    rows.append({"text": "甲\r\n乙丙丁戊己", "entities": [[3, 5, "X"]]})
    with pytest.raises(UserError, match=r"line 7: .*--offsets utf16.*--offsets doccano"):
        mentions(write_lines(tmp_path / "a", rows))


def test_a_count_that_runs_past_the_text_is_ruled_out(tmp_path):
    text = "🎉去苏州"
    assert mentions(write_lines(tmp_path / "a", [{"text": text, "label": counted(text, "苏州")}])) == [RIGHT[1:]]
    with pytest.raises(UserError, match="pass --offsets"):  # span JSON counts characters, so this is a mistake
        mentions(write_lines(tmp_path / "a", [{"text": text, "entities": counted(text, "苏州")}]))


@pytest.mark.parametrize(("name", "written"), [("望江\n楼", "望江\\n楼"), ("望江  楼", "望江 楼")])
def test_label_studios_spelling_of_a_mention(tmp_path, name, written):
    value = {"start": 1, "end": 1 + len(name), "text": written, "labels": ["X"]}
    task = {"data": {"text": f"去{name}看戏"}, "annotations": [{"result": [{"value": value}]}]}
    assert mentions(write_lines(tmp_path / "a", [task])) == [[(name, "X")]]
    task["data"]["question"] = "去哪里？"
    assert examples(write_lines(tmp_path / "a", [task]))[0].answers == (name,)


def test_rows_with_an_answer_each_are_one_question(tmp_path):
    rows = [("a", "去哪里？", "吴县"), ("b", "谁去？", "林晚"), ("c", "去哪里？", "苏州"), ("d", "去哪里？", "苏州城")]
    path = write_text(
        tmp_path / "a.csv", "ID,context,question,answer\n" + "".join(f"{a},林晚去苏州城,{b},{c}\n" for a, b, c in rows)
    )
    assert [(each.id, each.answers, each.span) for each in examples(path)] == [
        ("a", ("吴县", "苏州", "苏州城"), (3, 5)),
        ("b", ("林晚",), (0, 2)),
    ]
    for answers in ({"a": "苏州", "b": "林晚", "c": "苏州", "d": "苏州"}, {"d": "苏州城", "b": "林晚"}):
        assert score(gold=path, predictions=write_lines(tmp_path / "b.json", [answers]))["em"] == 100
    report = check_data(path)
    assert (report["rows"], [found["check"] for found in report["findings"]]) == (2, ["absent_answers"])


def test_questions_that_list_their_answers_stay_apart(tmp_path):
    rows = [{"id": name, "context": "林晚来了", "question": "谁？", "answers": ["林晚"]} for name in "ab"]
    assert len(examples(write_lines(tmp_path / "a", rows))) == 2


@pytest.mark.parametrize("line", ["{label},{text}", "{text},{label}", "{text}\t{label}", "{n};{text};{label}"])
@pytest.mark.parametrize(
    "strays",
    [{3: '"说来话长', 9: '宽19"'}, {3: '"说来话长', 4: '宽19"', 12: '他说"好'}, {0: '"说来话长', 15: '宽19"'}],
    ids=["apart", "adjacent", "first and last"],
)
def test_stray_quotes_swallow_no_row(tmp_path, line, strays):
    written = [strays.get(number, f"这是第{number}句话") for number in range(16)]
    rows = [line.format(n=number, text=text, label="甲乙"[number % 2]) for number, text in enumerate(written)]
    path = write_text(tmp_path / "a.csv", "\n".join([line.format(n="id", text="text", label="label"), *rows]))
    assert [example.text for example in examples(path)] == texts(path, piece_bytes=50) == written


def test_a_quoted_text_whose_lines_look_like_rows(tmp_path):
    rows = ["text,label", "很好,甲", "不好,乙", '"还行,甲\n再看看",甲', "很差,乙"]
    with pytest.raises(UserError, match=r"line 4: the quote in .* may open a text of two lines"):
        examples(path := write_text(tmp_path / "a.csv", "\n".join(rows)))
    assert dropped_at(read(path)[1]) == {"bad_record": [4]}
    write_text(path, "\n".join([*rows, '"好,很好",甲']))  # which shows that the writer quotes
    wanted = ["很好", "不好", "还行,甲\n再看看", "很差", "好,很好"]
    assert [example.text for example in examples(path)] == texts(path) == wanted


def test_an_unquoted_comma_in_a_last_column_of_text_is_text(tmp_path):
    path = write_text(tmp_path / "a.csv", "label,text\n甲,很好,下次再来\n乙,不好\n")
    assert [example.text for example in examples(path)] == texts(path) == ["很好,下次再来", "不好"]


POST, REPLY = "山里的秋天来得早，九月就要生火了。", "我小时候也住在山里，记得每年这个时候都要跟着外婆去后山捡柴。"


@pytest.mark.parametrize(
    "record",
    [
        {"content": POST, "comment": [REPLY] * 3},
        {"正文": POST, "评论": REPLY * 20},
        {"text": POST, "answer": REPLY * 9},
        {"content": POST, "replies": [{"content": REPLY}] * 3},
        {"body": POST, "notes": REPLY * 15},
    ],
    ids=range(5),
)
def test_a_longer_field_does_not_push_out_the_document_itself(tmp_path, record):
    for text in texts(write_lines(tmp_path / "a", [record] * 2)):
        assert text.startswith(POST + "\n" + REPLY)


def labels_of(tmp_path, labels):
    rows = "".join(f"第{number}句,{label}\n" for number, label in enumerate(labels * 2))
    return check_data(write_text(tmp_path / "a.csv", "text,label\n" + rows))


def test_what_programs_write_for_no_value_is_no_class(tmp_path):
    report = labels_of(tmp_path, ["pos", "neg", "N/A", "Null", "NULL", "\\N", "nan", "<NA>", "NA"])
    assert (report["labels"], report["rows_left_out"]) == ({"pos": 2, "neg": 2, "NA": 2}, 12)
    assert "['NA'] are read as classes" in report["notes"][0]


def test_nan_among_language_codes_is_min_nan(tmp_path):
    assert labels_of(tmp_path, ["hak", "nan", "NaN"])["labels"] == {"hak": 2, "nan": 2}
    guesses = write_text(tmp_path / "b.txt", "hak\nnan\nnan\nnan\n")
    assert score(gold=tmp_path / "a.csv", predictions=guesses)["accuracy"] == 75


@pytest.mark.parametrize(
    ("name", "content", "wanted"),
    [
        ("a.csv", "text,label\n甲,\n,\n\n乙,\n,\n\n\n", ["甲", "", "", "乙", ""]),
        ("a.csv", "订单,text\nA0,\nA1,甲\n", ["", "甲"]),
        ("a.tsv", "A0\t\nA1\t很好很好\nA2\t不太好\n", ["", "很好很好", "不太好"]),
        ("a.txt", "\n甲\n \n乙\n", ["", "甲", " ", "乙"]),
        ("a.txt", "很好,干净\n太吵,差\n评论,一般\n还行,方便\n", ["很好,干净", "太吵,差", "评论,一般", "还行,方便"]),
        ("a.txt", "内容,一般\n太吵,差\n还行,方便\n", ["内容,一般", "太吵,差", "还行,方便"]),
        ("a.txt", "编号,内容\nx,太吵\ny,\n", ["太吵", ""]),
        ("a.jsonl", '{"text": ""}\n{"text": null}\n\n{"text": "甲"}\n', ["", "", "甲"]),
    ],
    ids=range(8),
)
def test_every_row_comes_through_for_prediction(tmp_path, name, content, wanted):
    file = DataFile(write_text(tmp_path / name, content), plain_lines=True)
    column = next(name for name in ("text", "内容", "2") if name in file.finder.names)
    assert [record.text(column) for record in file] == wanted


@pytest.mark.parametrize("key", ["id", "ID", "Id", "编号", "序号"])
def test_a_key_is_known_by_its_usual_names(tmp_path, key):
    path = write_text(tmp_path / "a.csv", f"{key},text,label\n007,很好,甲\n008,不好,乙\n")
    assert [example.id for example in examples(path)] == ["007", "008"]
    guesses = write_text(tmp_path / "b.csv", f"{key},label\n008,乙\n,\n007,甲\n")
    assert score(gold=path, predictions=guesses)["accuracy"] == 100


def test_predictions_for_blank_rows_do_not_shift_the_score(tmp_path):
    gold = write_text(tmp_path / "a.csv", "text,label\n很好,甲\n,\n,乙\n还行,\n不好,乙\n")
    rows = [("很好", "甲"), ("", None), ("", None), ("还行", "甲"), ("不好", "乙")]
    guesses = [{"text": text, "label": label, "truncated": False} for text, label in rows]
    assert score(gold=gold, predictions=write_text(tmp_path / "b", json.dumps(guesses)))["accuracy"] == 100
