"""A file means the same to every command, and the same rows mean the same in every format."""

import csv
import gzip
import json
import os
import re
import shutil
import threading
import zipfile

import openpyxl
import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from saving import texts

from chinese_electra.common.errors import UserError
from chinese_electra.readers import texts_in
from chinese_electra.readers.columns import Columns
from chinese_electra.readers.data_file import DataFile
from chinese_electra.tasks.kinds import detect_kind, find_kind

NAMES = [("林晚", "PER"), ("顾北辰", "PER"), ("苏州", "LOC"), ("望江楼", "LOC")]


def row_of(parts, label):
    """`parts` alternate between ordinary text and a name with its type."""
    text, entities = "", []
    for part in parts:
        if isinstance(part, tuple):
            entities.append([len(text), len(text) + len(part[0]), part[1]])
        text += part[0] if isinstance(part, tuple) else part
    return {"text": text, "label": label, "entities": entities}


def rows_from(pieces):
    gap, name = st.lists(st.sampled_from(pieces), max_size=3).map("".join), st.sampled_from(NAMES)
    parts = st.tuples(gap, name, st.just("昨天到了"), gap, name, st.just("看戏"), gap)
    return st.lists(st.builds(row_of, parts, st.sampled_from(["日记", "新闻"])), min_size=3, max_size=5)


AWKWARD = rows_from([" ", "　　", "\r\n", "\n", "😀", "𠮷", '"', "“", ",", ";", "\t", "\\", "好"])
ORDINARY = rows_from(["😀", "好", "，", "很"])


def in_browser(text, offset, *, crlf=2):
    before = text[:offset]
    return len(before.encode("utf-16-le")) // 2 - (2 - crlf) * before.count("\r\n")


def cells(rows):
    return [("text", "label", "entities"), *((row["text"], row["label"], json.dumps(row["entities"])) for row in rows)]


def write_text(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return path


def write_lines(path, records):
    return write_text(path, "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records))


def write_table(path, rows, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows(cells(rows))


def write_workbook(path, rows):
    book = openpyxl.Workbook()
    for row in cells(rows):
        book.active.append([cell.replace("\r", "_x000D_") for cell in row])  # as Excel escapes it
    book.save(path)


def with_named_parts(row):
    return row | {"entities": [dict(zip(("start", "end", "type"), span, strict=True)) for span in row["entities"]]}


def doccano(row):
    spans = [
        {
            "label": kind,
            "start_offset": in_browser(row["text"], a, crlf=1),
            "end_offset": in_browser(row["text"], b, crlf=1),
        }
        for a, b, kind in row["entities"]
    ]
    return {"text": row["text"], "cats": [row["label"]], "entities": spans, "relations": [], "Comments": []}


def label_studio(row):
    text = row["text"]
    values = [
        {"start": in_browser(text, a), "end": in_browser(text, b), "text": text[a:b], "labels": [kind]}
        for a, b, kind in row["entities"]
    ]
    results = [{"from_name": "topic", "value": value} for value in [*values, {"choices": [row["label"]]}]]
    return {"id": 1, "data": {"text": text}, "annotations": [{"result": results}]}


def write_brat(folder, rows):
    folder.mkdir()
    for number, row in enumerate(rows):
        write_text(folder / f"{number}.txt", row["text"])
        lines = (f"T{n}\t{kind} {a} {b}\t{row['text'][a:b]}\n" for n, (a, b, kind) in enumerate(row["entities"]))
        write_text(folder / f"{number}.ann", "".join(lines) + "#1\tAnnotatorNotes T0\t待定\n")


def tags_of(row):
    tags = ["O"] * len(row["text"])
    for start, end, kind in row["entities"]:
        tags[start:end] = [f"B-{kind}", *[f"I-{kind}"] * (end - start - 1)]
    return tags


def tagged(rows, inside, between, after):
    sentences = (between.join(map(inside.join, zip(row["text"], tags_of(row), strict=True))) for row in rows)
    return "".join(sentence + after for sentence in sentences)


def as_lines(rows, pattern):
    return "".join(pattern.format(**row) + "\n" for row in rows)


# Name → the writer, and what the format holds beside the text.
ANY_TEXT = {
    "jsonl": (write_lines, "label entities"),
    "json": (lambda path, rows: write_text(path, json.dumps(rows, indent=1)), "label entities"),
    "json, wrapped": (lambda path, rows: write_text(path, json.dumps({"RECORDS": rows})), "label entities"),
    "json, by column": (lambda path, rows: pandas.DataFrame(rows).to_json(path), "label entities"),
    "csv": (write_table, "label entities"),
    "csv, all quoted": (lambda path, rows: write_table(path, rows, "utf-8-sig", quoting=1), "label entities"),
    "csv, semicolons": (lambda path, rows: write_table(path, rows, "gb18030", delimiter=";"), "label entities"),
    "csv, by pandas": (lambda path, rows: pandas.DataFrame(rows).to_csv(path), "label entities"),
    "tsv": (lambda path, rows: write_table(path, rows, "utf-16", delimiter="\t"), "label entities"),
    "workbook": (write_workbook, "label entities"),
    "parquet": (
        lambda path, rows: pq.write_table(pa.Table.from_pylist(list(map(with_named_parts, rows))), path),
        "label entities",
    ),
    "arrow": (lambda path, rows: pandas.DataFrame(map(with_named_parts, rows)).to_feather(path), "label entities"),
    "doccano": (lambda path, rows: write_lines(path, map(doccano, rows)), "label entities"),
    "label studio": (lambda path, rows: write_text(path, json.dumps(list(map(label_studio, rows)))), "label entities"),
    "brat": (write_brat, "entities"),
}
ONE_LINE_TEXT = {
    "conll": (lambda path, rows: write_text(path, tagged(rows, " ", "\n", "\n\n")), "entities"),
    "word/tag": (lambda path, rows: write_text(path, tagged(rows, "/", "  ", "\r\n")), "entities"),
    "fasttext": (lambda path, rows: write_text(path, as_lines(rows, "__label__{label} {text}")), "label"),
    "_!_": (lambda path, rows: write_text(path, "label_!_text\n" + as_lines(rows, "{label}_!_{text}")), "label"),
}


def examples(path, kind=None, **options):
    file = DataFile(path, **options)
    kind = find_kind(kind) if kind else detect_kind(file)
    return kind.read_labelled(file, kind.find_columns(file, labelled=True))


def mentions(path, **options):
    return [[(each.text[a:b], kind) for a, b, kind in each.entities] for each in examples(path, "ner", **options)]


def check_every_command(folder, rows, write, holds):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    write(path := folder / "rows", rows)
    written = [row["text"] for row in rows]
    if "entities" in holds:
        assert [example.text for example in examples(path)] == written
        assert mentions(path) == [[(row["text"][a:b], kind) for a, b, kind in row["entities"]] for row in rows]
    if "label" in holds:
        found = examples(path, "classification")
        assert [(each.text, each.label) for each in found] == [(row["text"].strip(), row["label"]) for row in rows]
    tidy = ["\n".join(line.strip() for line in re.split("\r?\n", text) if line.strip()) for text in written]
    assert texts(path) == tidy
    if path.is_file():
        assert [record.text("text") for record in DataFile(path, plain_lines=True)] == written
    assert {text for file in folder.rglob("*") if file.is_file() for text in texts_in(file)} >= set(written)


@pytest.mark.parametrize("form", ANY_TEXT)
@settings(max_examples=12)
@given(AWKWARD)
def test_the_same_rows_give_the_same_texts_labels_and_mentions(tmp_path_factory, form, rows):
    check_every_command(tmp_path_factory.getbasetemp() / "same", rows, *ANY_TEXT[form])


@pytest.mark.parametrize("form", ONE_LINE_TEXT)
@settings(max_examples=12)
@given(ORDINARY)
def test_formats_that_hold_no_line_break_agree_too(tmp_path_factory, form, rows):
    check_every_command(tmp_path_factory.getbasetemp() / "same", rows, *ONE_LINE_TEXT[form])


ROWS = [row_of([NAMES[number % 2], f"第{number}次去", NAMES[2], "。"], "甲乙"[number % 2]) for number in range(6)]
WRITTEN = [row["text"] for row in ROWS]


def test_each_sheet_with_text_is_an_input_also_inside_an_archive(tmp_path, capsys):
    book = openpyxl.Workbook()
    book.active.title = "totals"
    book.active.append([1, 2])
    for name, rows in (("spring", ROWS[:3]), ("autumn", ROWS[3:])):
        sheet = book.create_sheet(name)
        for row in [("序号", "内容"), *enumerate(row["text"] for row in rows)]:
            sheet.append(row)
    book.save(path := tmp_path / "book.xlsx")
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.write(path, "book.xlsx")
    (tmp_path / "book.gz").write_bytes(gzip.compress(path.read_bytes()))
    for each in (path, tmp_path / "all.zip", tmp_path / "book.gz"):
        assert texts(each) == WRITTEN
        assert set(texts_in(each)) >= set(WRITTEN)
    assert "book.xlsx:totals" in capsys.readouterr().err
    assert texts(f"{path}:autumn") == WRITTEN[3:]


def test_parquet_gives_the_names_of_numbered_classes_and_tags(tmp_path):
    def write(columns, features):
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        pq.write_table(pa.table(columns, metadata=metadata), tmp_path / "a.parquet")
        return tmp_path / "a.parquet"

    path = write({"text": ["好", "差", "？"], "label": [1, 0, -1]}, {"label": {"names": ["差评", "好评"]}})
    assert [(each.text, each.label) for each in examples(path)] == [("好", "好评"), ("差", "差评")]
    names = {"ner_tags": {"feature": {"names": ["O", "B-LOC", "I-LOC"]}}}
    assert mentions(write({"tokens": [list("去苏州")], "ner_tags": [[0, 1, 2]]}, names)) == [[("苏州", "LOC")]]


def test_the_fields_of_the_toutiao_set(tmp_path):
    line = '65517009327053{0:05}_!_10{1}_!_news_{2}_!_"第{0}条,标题_!_词甲,词乙{0}\n'
    path = write_text(tmp_path / "a.txt", "".join(line.format(n, n % 2, "ab"[n % 2]) for n in range(6)))
    headlines = [f'"第{number}条,标题' for number in range(6)]
    assert [(each.text, each.label) for each in examples(path)] == list(
        zip(headlines, ["news_a", "news_b"] * 3, strict=True)
    )
    assert texts(path) == texts(path, field="4") == headlines
    assert examples(path, columns=Columns(label="2"))[1].label == "101"


def test_a_column_that_only_numbers_the_classes_is_no_second_label(tmp_path):
    path = write_text(tmp_path / "a.txt", "".join(f"{n % 2}_!_{'甲乙'[n % 2]}_!_{WRITTEN[n]}\n" for n in range(6)))
    assert [(each.text, each.label) for each in examples(path)] == [(row["text"], row["label"]) for row in ROWS]


def test_word_tags_as_the_peoples_daily_corpus_writes_them(tmp_path):
    content = (
        "20240101-01-001-001/m  林/nr  晚/nr  和/c  顾北辰/nr  安娜/nr  "
        "在/p  [苏州/ns  评弹/n  团/n]nt  唱/v  1/2/m\n\n"
        "20240101-01-001-002/m  [/w  苏州/ns  //w  ]/w\n"
    )
    path = write_text(tmp_path / "a.txt", content)
    assert texts(path) == ["林晚和顾北辰安娜在苏州评弹团唱1/2", "[苏州/]"]
    people = [("林晚", "PER"), ("顾北辰", "PER"), ("安娜", "PER")]
    assert mentions(path) == [[*people, ("苏州评弹团", "ORG")], [("苏州", "LOC")]]
    with pytest.raises(UserError, match="line 4: expected word/tag; found '忘了'"):
        mentions(write_text(path, content + "他/r 忘了\n"))
    addresses = ["见 example.com/a example.com/b", "甲/乙 丙/丁"]
    assert texts(write_text(path, "\n".join(addresses))) == addresses


def test_one_brat_document_gives_an_example_for_each_line(tmp_path):
    write_text(tmp_path / "a.txt", "　　林晚来了。\r\n\r\n她住在望江\n楼。\n无事。")
    path = write_text(tmp_path / "a.ann", "T2\tLOC 14 16;17 18\t望江 楼\nT1\tPER 2 4\t林晚\nR1\tIn Arg1:T1 Arg2:T2\n")
    assert mentions(path) == mentions(tmp_path / "a.txt") == [[("林晚", "PER")], [("望江\n楼", "LOC")], []]
    assert [record.place for record in DataFile(path)] == ["line 1", "line 3", "line 5"]
    assert texts(tmp_path) == texts(path) == ["林晚来了。\n她住在望江\n楼。\n无事。"]
    for line, message in [
        ("T1\tPER 3 5\t林晚", "is not at 3 to 5"),
        ("T1\tPER 2 3;4 5\t林 来", "in separate parts"),
        ("T1\tPER", "expected 'T1"),
    ]:
        with pytest.raises(UserError, match=f"a.ann, line 1: .*{message}"):
            mentions(write_text(path, line))
    with pytest.raises(UserError, match=r"Put b\.txt beside it"):
        mentions(write_text(tmp_path / "b.ann", ""))


def test_a_pipe_is_read_like_a_file(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=write_lines, args=(pipe, ROWS), daemon=True).start()
    assert [example.text for example in examples(pipe)] == WRITTEN


SENTENCE = "林晚昨天到了苏州,去望江楼看戏"
WORDS = ["林晚", "昨天", "到", "了", "苏州", ",", "去", "望江楼", "看戏"]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", f'"{SENTENCE}",甲\n别的话,乙\n还有一句,乙\n'),
        ("a.csv", f'Unnamed: 0,text,label\n0,"{SENTENCE}",甲\n'),
        ("a.csv", f'"{SENTENCE}"\n编号,内容\n1,别的话\n'),
        ("a.csv", f"text,label\n别的话,乙\n{SENTENCE},甲\n".replace(",去", "\t去")),
        ("a.txt", f"{SENTENCE}\n别的话,也有逗号\n还有,一句\n"),
        ("a.txt", f"1\t别的话\t{SENTENCE}\n"),
        ("a.txt", f"__label__甲 __label__乙 {' '.join(WORDS)}\n"),
        ("a.json", json.dumps({"data": [{"paragraphs": [{"context": "", "qas": [{"question": SENTENCE}]}]}]})),
        ("a.jsonl", json.dumps({"source": "别的话", "target": SENTENCE * 2})),
        *(
            ("a.txt", "".join(f"{token}\t{tag}\n" for token in tokens) + "\n别\tO\n的\tO\n话\tO\n" * 2)
            for tokens, tag in [(SENTENCE, "B_PER"), (SENTENCE, "U-PER"), (SENTENCE, "S"), (WORDS, "NN")]
        ),
        ("a.txt", "# text = 略\n" + "".join(f"{at}\t{word}\t_\tX\t_\t0\n" for at, word in enumerate(WORDS, 1))),
    ],
    ids=range(14),
)
def test_no_form_hides_a_text_from_overlap_removal(tmp_path, name, content):
    found = [text.replace("\t", ",") for text in texts_in(write_text(tmp_path / name, content))]
    assert SENTENCE in found or SENTENCE * 2 in found
