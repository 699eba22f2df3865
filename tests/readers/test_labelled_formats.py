"""Workbooks, fastText lines, annotation tools' exports, and the headers of plain and dev files."""

import csv
import datetime
import json
import zipfile

import openpyxl
import pandas
import pytest
import xlwt
from hypothesis import given
from hypothesis import strategies as st
from odf import opendocument, table, text

from chinese_electra import UserError, score
from chinese_electra.readers.columns import Columns
from chinese_electra.readers.data_file import DataFile
from chinese_electra.tasks.kinds import detect_kind
from chinese_electra.tasks.kinds.classification import TextExample
from chinese_electra.tasks.kinds.ner import TaggedText
from chinese_electra.tasks.own_files import task_from_files

ROWS = [("房间很干净", "好评"), ("太吵了", "差评"), ("早餐不错", "好评"), ("服务很慢", "差评")]
TEXTS = [TextExample(*row) for row in ROWS]
TAGGED = TaggedText("张三在京", ((0, 2, "PER"), (3, 4, "LOC")))
SPANS = [
    {"start": 0, "end": 2, "text": "张三", "labels": ["PER"]},
    {"start": 3, "end": 4, "text": "京", "labels": ["LOC"]},
]
STAMPS = {"annotator": 1, "annotation_id": 7, "created_at": "2024-01-02T03:04:05Z", "lead_time": 2.5}


def read(path, **columns):
    file = DataFile(path, Columns(**columns))
    kind = detect_kind(file)
    return list(kind.read(file, kind.find_columns(file, labelled=True)))


def write(path, content):
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def write_csv(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def write_xlsx(path, merge=(), hide=(), **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hide else "visible"
        for row in rows:
            sheet.append(row)
        for cells in merge:
            sheet.merge_cells(cells)
    book.save(path)
    return path


def write_xls(path, data):
    book = xlwt.Workbook()
    sheet = book.add_sheet("data")
    for row, cells in enumerate(data):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    book.save(path)


def write_ods(path, data):
    book, sheet = opendocument.OpenDocumentSpreadsheet(), table.Table(name="data")
    for cells in data:
        sheet.addElement(row := table.TableRow())
        for value in cells:
            row.addElement(cell := table.TableCell(valuetype="string"))
            cell.addElement(text.P(text=value))
    book.spreadsheet.addElement(sheet)
    book.save(str(path))


def rewrite_sheet(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert old in members["xl/worksheets/sheet1.xml"]
    members["xl/worksheets/sheet1.xml"] = members["xl/worksheets/sheet1.xml"].replace(old, new)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize("writer", [write_xlsx, write_xls, write_ods])
@pytest.mark.parametrize("name", ["a.xlsx", "renamed.csv"])
def test_a_workbook_is_known_by_its_contents(tmp_path, writer, name):
    writer(tmp_path / name, data=[("评论", "标签"), *ROWS])
    assert read(tmp_path / name) == TEXTS


def test_text_under_a_workbooks_name_is_read_as_text(tmp_path):
    assert read(write_csv(tmp_path / "a.xls", ROWS)) == TEXTS
    with pytest.raises(UserError, match="web page"):
        read(write(tmp_path / "a.xls", "<html><table><tr><td>好,1</td></tr></table></html>"))


def test_a_title_a_margin_and_merged_labels(tmp_path):
    rows = [(None, "酒店评论"), (), (None, "序号", "内容", "类别")]
    rows += [(None, 1, "房间很干净", "好评"), (None, 2, "早餐不错"), (), (None, 3, "太吵了", "差评")]
    path = write_xlsx(tmp_path / "a.xlsx", merge=["B1:D1", "D4:D5"], data=rows)
    assert read(path) == [TEXTS[0], TEXTS[2], TEXTS[1]]
    assert [record.place for record in DataFile(path)] == ["row 4", "row 5", "row 7"]


def test_cells_are_read_as_a_spreadsheet_shows_them(tmp_path):
    values = [
        1,
        2.0,
        0.1 + 0.2,
        13800138000,
        True,
        datetime.date(2024, 1, 2),
        datetime.datetime(2024, 1, 2, 3, 4),
        "01",
    ]
    path = write_xlsx(tmp_path / "a.xlsx", data=[("text", "label"), *((value, "x") for value in values)])
    shown = ["1", "2", "0.3", "13800138000", "true", "2024-01-02", "2024-01-02 03:04:00", "01"]
    assert [example.text for example in read(path)] == shown


def test_a_formula_gives_its_saved_value_and_one_without_is_pointed_out(tmp_path, capsys):
    path = write_xlsx(tmp_path / "a.xlsx", data=[("text", "label"), ("好", "=1+1")])
    assert read(path) == [TextExample("好")]
    assert "formulas have no saved value" in capsys.readouterr().err
    with zipfile.ZipFile(path) as archive:
        empty = b"<v />" if b"<v />" in archive.read("xl/worksheets/sheet1.xml") else b"<v></v>"
    rewrite_sheet(path, empty, b"<v>2</v>")
    assert read(path) == [TextExample("好", "2")]
    assert not capsys.readouterr().err


@pytest.mark.parametrize("data", [[("评论", "标签"), *ROWS], ROWS])
def test_the_sheet_that_holds_the_examples_is_found(tmp_path, capsys, data):
    key = [("标签", "含义"), ("好评", "满意"), ("差评", "不满")]
    path = write_xlsx(tmp_path / "a.xlsx", hide=["old"], 说明=[("请勿外传",)], key=key, 数据=data, old=ROWS, empty=[])
    assert read(path) == TEXTS
    assert "reading the sheet '数据', and not '说明', 'key'" in capsys.readouterr().err


def test_two_sheets_of_examples_are_named_and_a_colon_settles_them(tmp_path):
    path = write_xlsx(tmp_path / "a.xlsx", train=ROWS * 2, dev=ROWS)
    with pytest.raises(UserError, match=r"'train', 'dev'.*a\.xlsx:train"):
        read(path)
    assert read(f"{path}:dev") == read(f"{path}:2") == TEXTS
    with pytest.raises(UserError, match="no sheet 'test', only 'train', 'dev'"):
        read(f"{path}:test")
    assert read(write_csv(tmp_path / "a.xlsx:train", ROWS)) == TEXTS


@pytest.mark.parametrize(("corner", "message"), [("XFD1048576", "cannot be read"), ("Z100", "stray cell")])
def test_a_sheet_too_large_to_hold_is_refused(tmp_path, monkeypatch, corner, message):
    monkeypatch.setattr("chinese_electra.readers.formats.binary_tables.MAX_CELLS", 2599)
    path = write_xlsx(tmp_path / "a.xlsx", data=ROWS)
    rewrite_sheet(path, b'r="B4"', f'r="{corner}"'.encode())
    with pytest.raises(UserError, match=message):
        read(path)


def test_a_workbook_that_unpacks_to_too_much_is_refused(tmp_path):
    path = write_xlsx(tmp_path / "a.xlsx", data=ROWS)
    rewrite_sheet(path, b"<sheetData>", b"<sheetData>" + b" " * (65 << 20))
    with pytest.raises(UserError, match="unpacks to over"):
        read(path)


@given(st.integers(0, 10_000), st.integers(0, 255))
def test_a_damaged_workbook_is_read_or_refused_by_name(tmp_path_factory, at, byte):
    path = tmp_path_factory.getbasetemp() / "damaged.xlsx"
    content = bytearray(write_xlsx(path, data=ROWS).read_bytes())
    content[at % len(content)] = byte
    path.write_bytes(content)
    try:
        assert read(path)
    except UserError as error:
        assert str(path) in str(error)


@pytest.mark.parametrize(
    "pattern", ["__label__{1} {0}", "{0}\t__label__{1}", "__label__{1} , {0}", "__label__{1},{0}", "__label__{1}\t{0}"]
)
@pytest.mark.parametrize("space", [" ", "\xa0"])
def test_fasttext_lines_lose_the_segmenters_spaces(tmp_path, pattern, space):
    rows = [(f"房间{space}很{space}干净 ， 好", "好评"), ("没有 free WiFi 可用", "差评")]
    found = read(write(tmp_path / "a.txt", "\n".join(pattern.format(*row) for row in rows)))
    assert found == [TextExample("房间很干净，好", "好评"), TextExample("没有free WiFi可用", "差评")]


def test_fasttext_that_is_not_segmented_keeps_its_spaces(tmp_path):
    assert read(write(tmp_path / "a.txt", "__label__1 房间很干净 早餐也不错")) == [
        TextExample("房间很干净 早餐也不错", "1")
    ]


def test_a_fasttext_line_may_have_several_labels(tmp_path):
    path = write(tmp_path / "a.txt", "__label__a 好\n__label__a __label__b 差\n")
    assert read(path) == [TextExample("好", ("a",)), TextExample("差", ("a", "b"))]
    assert [record.fields["text"] for record in DataFile(path, plain_lines=True)] == ["好", "差"]


@pytest.mark.parametrize(
    "content", ["label\n好评\n差评\n好评\n好评\n", "__label__好评\n__label__差评\n" + "__label__好评\n" * 2]
)
def test_predictions_may_have_a_header_or_come_from_fasttext(tmp_path, content):
    gold, predictions = write_csv(tmp_path / "gold.csv", ROWS), write(tmp_path / "guesses.txt", content)
    assert score(gold=gold, predictions=predictions)["accuracy"] == 75


def task(data, *results, **marks):
    return {"id": 1, "data": data, "annotations": [{"result": [{"value": value} for value in results], **marks}]}


OFFSETS = [{"label": "PER", "start_offset": 0, "end_offset": 2}, {"label": "LOC", "start_offset": 3, "end_offset": 4}]


@pytest.mark.parametrize(
    "content",
    [
        {"id": 1, "data": "张三在京", "label": [[0, 2, "PER"], [3, 4, "LOC"]]},
        {"id": 1, "text": "张三在京", "meta": {}, "labels": [[0, 2, "PER"], [3, 4, "LOC"]]},
        {"id": 1, "text": "张三在京", "annotations": OFFSETS, "annotation_approver": None},
        {"id": 1, "text": "张三在京", "entities": OFFSETS, "relations": [], "cats": ["新闻"], "Comments": []},
        [task({"句子": "张三在京"}, *SPANS)],
        [{"text": "张三在京", "id": 1, "ner": SPANS, **STAMPS}, {"text": "未标注", "id": 2}],
        [{"text": "张三在京", "ner": SPANS}],
        [["张三在京", {"entities": [[0, 2, "PER"], [3, 4, "LOC"]]}]],
        {"text": "张三在京", "labels": ["B-PER", "I-PER", "O", "B-LOC"]},
        "张 三 在 京\tB-PER I-PER O B-LOC\n",
        "text,tags\n张三在京,B-PER I-PER O B-LOC\n",
        "text,entities\n张三在京,\"[(0, 2, 'PER'), (3, 4, 'LOC')]\"\n",
        "word,tag\n张,B-PER\n三,I-PER\n在,O\n京,B-LOC\n,\n",
    ],
    ids=range(13),
)
def test_exports_of_entities(tmp_path, content):
    assert read(write(tmp_path / "export", content)) == [TAGGED]


def test_tags_in_a_sheet_and_label_studios_csv(tmp_path):
    rows = [("字", "标签"), *zip("张三在京", ["B-PER", "I-PER", "O", "B-LOC"], strict=True), (), (",", "O")]
    assert read(write_xlsx(tmp_path / "a.xlsx", data=rows)) == [TAGGED, TaggedText(",")]
    assert read(write_csv(tmp_path / "a.csv", rows)) == [TAGGED, TaggedText(",")]
    rows = [("annotation_id", "label", "text"), (1, json.dumps(SPANS), "张三在京"), (2, "", "无"), ("", "", "未标注")]
    assert read(write_csv(tmp_path / "b.csv", rows)) == [TAGGED, TaggedText("无")]


@pytest.mark.parametrize(
    "form",
    [
        lambda text, label: {"id": 1, "data": text, "label": [label]},
        lambda text, label: {"text": text, "annotations": [{"label": label, "user": 1}]},
        lambda text, label: {"text": text, "cats": [label], "entities": []},
        lambda text, label: task({"text": text, "label": "a model's guess"}, {"choices": [label]}),
        lambda text, label: {"text": text, "topic": label, **STAMPS, "annotator": len(text) % 2},
        lambda text, label: {"text": text, "topic": {"choices": [label]}, **STAMPS},
    ],
    ids=range(6),
)
def test_exports_of_classes(tmp_path, form):
    assert read(write(tmp_path / "a.json", [form(*row) for row in ROWS])) == TEXTS


def test_label_studio_tasks_that_nobody_did_are_not_taught_as_empty(tmp_path, capsys):
    agreed = task({"text": "张三在京"}, SPANS[0])
    agreed["annotations"] += task({}, *SPANS, ground_truth=True)["annotations"]
    skipped, untouched = task({"text": "李四"}, was_cancelled=True), {"data": {"text": "王五"}, "annotations": []}
    path = write(tmp_path / "a.json", [agreed, skipped, untouched, task({"text": "无"})])
    assert read(path) == [TAGGED, TaggedText("无")]
    assert "nobody annotated are left out (2, from item 2" in capsys.readouterr().err
    assert len(list(DataFile(path, plain_lines=True))) == 4


def test_label_studios_offsets_after_an_emoji_and_its_answers(tmp_path):
    counted_by_browser = {"start": 2, "end": 4, "text": "张三", "labels": ["PER"]}
    found = read(write(tmp_path / "a.json", [task({"text": "😀张三"}, counted_by_browser)]))
    assert found == [TaggedText("😀张三", ((1, 3, "PER"),))]
    (asked,) = read(write(tmp_path / "b.json", [task({"text": "张三在京", "question": "哪"}, SPANS[1])]))
    assert (asked.answers, asked.span) == (("京",), (3, 4))


@pytest.mark.parametrize("first", ["评论", "text", "标签", "```py"])
def test_each_line_of_a_plain_file_is_a_text(tmp_path, first):
    lines = ["很好"] * (first == "```py") + [first, "还行", "内容", "差"]
    assert [r.fields["text"] for r in DataFile(write(tmp_path / "a.txt", "\n".join(lines)), plain_lines=True)] == lines


def test_no_line_is_dropped_in_silence(tmp_path, capsys):
    def texts(name, **columns):
        file = DataFile(write(tmp_path / name, "评论\n很好\n\n评论\n"), Columns(**columns), plain_lines=True)
        return [value for record in file for value in record.fields.values()], capsys.readouterr().err

    found, said = texts("a.txt")
    assert found == ["评论", "很好", "", "评论"] and "--text-column" in said
    for found, said in (texts("a.txt", text="评论"), texts("a.csv")):
        assert found == ["很好", "", "评论"] and "line 1 is taken as the header" in said


def test_a_sentence_is_never_taken_for_a_header(tmp_path):
    assert len(read(write_csv(tmp_path / "a.csv", [("还行，凑合", "中评"), *ROWS]))) == 5


def test_notes_above_a_header_of_unknown_names_are_no_examples(tmp_path):
    above = [("汇总",), ("制表人", "张三"), ("导出时间", "2024-01-01"), ("用户反馈", "满意度")]
    assert read(write_csv(tmp_path / "a.csv", above + ROWS * 3)) == TEXTS * 3
    rare = [("还行", "中评"), ("不懂", "其他")]
    assert len(read(write_csv(tmp_path / "a.csv", [above[-1], rare[0], *ROWS * 3, rare[1]]))) == 14


def test_the_json_that_pandas_writes_by_default(tmp_path):
    pandas.DataFrame(ROWS, columns=["text", "label"]).to_json(tmp_path / "a.json")
    assert read(tmp_path / "a.json") == TEXTS


def test_a_file_whose_columns_are_not_parted_is_told_how(tmp_path):
    with pytest.raises(UserError, match=r"only one column.*tabs or commas"):
        read(write(tmp_path / "a.txt", "1 很好\n0 很差\n"))


def wide(header):
    return [*filter(None, [header]), *((f"题目{text}", text, label, len(text) % 2) for text, label in ROWS)]


@pytest.mark.parametrize(
    ("train", "dev", "flags"),
    [
        ([("text", "label"), *ROWS], ROWS, {}),
        (ROWS, [("标签", "评论"), *(row[::-1] for row in ROWS)], {}),
        ([("text", "label"), *ROWS], [("Text", "Label"), *ROWS[:1]], {}),
        ([("客人说", "好坏"), *ROWS], [("客人说", "好坏"), *ROWS[:1]], {}),
        (wide(("note", "text", "label", "stars")), wide(None), {}),
        (wide(("标题", "正文", "好坏", "label")), wide(None), {"text": "正文", "label": "好坏"}),
        (
            wide(("标题", "正文", "好坏", "label")),
            wide(("title", "body", "y", "label")),
            {"text": "2", "label": "好坏"},
        ),
        (wide(None), wide(("title", "body", "y", "label")), {"text": "2", "label": "3"}),
    ],
    ids=range(8),
)
def test_a_dev_file_may_differ_in_its_header(tmp_path, capsys, train, dev, flags):
    paths = write_csv(tmp_path / "train.csv", train), write_csv(tmp_path / "dev.csv", dev)
    splits = task_from_files(*paths, None, Columns(**flags), None).splits
    count = 1 if len(dev) == 2 else 4
    assert (splits["train"], splits["dev"]) == (TEXTS, TEXTS[:count])
    assert f"{count} of the {count} examples of {paths[1]} are also in" in capsys.readouterr().err
