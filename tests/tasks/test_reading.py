import csv
import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chinese_electra import UserError
from chinese_electra.common.paths import shipped_files
from chinese_electra.readers.columns import Columns
from chinese_electra.readers.data_file import DataFile
from chinese_electra.tasks.catalog import load_task, missing_data
from chinese_electra.tasks.kinds import detect_kind, find_kind
from chinese_electra.tasks.kinds.classification import TextExample
from chinese_electra.tasks.kinds.ner import TaggedText
from chinese_electra.tasks.own_files import task_from_files
from tests.tasks.toy import reviews, write_lines

ROWS = [("房间很干净", "1"), ("太吵了", "0"), ("早餐不错", "1"), ("服务很慢", "0"), ("位置方便", "1"), ("床太硬", "0")]


def read(path, content=None, encoding="utf-8", **columns):
    if content is not None:
        path.write_bytes(content.encode(encoding))
    file = DataFile(path, Columns(**columns))
    kind = detect_kind(file)
    return list(kind.read(file, kind.find_columns(file, labelled=True)))


def table(head, pattern):
    return head + "".join(pattern.format(text, label, index) for index, (text, label) in enumerate(ROWS))


@pytest.mark.parametrize(
    ("name", "content", "encoding"),
    [
        ("a.csv", table("text,label\n", "{0},{1}\n"), "utf-8-sig"),
        ("a.csv", table("评论内容,标签\r\n", "{0},{1}\r\n"), "gb18030"),
        ("a.txt", table("Label \tText_A\r\n", "{1}\t{0}\r\n"), "utf-16"),
        ("a.csv", table("sep=;\n酒店评论;\n;\ntext;label\n", '"{0}";{1}.0\n;\n'), "utf-8"),
        ("a.csv", table(",text,label,\n", "{2}, {0} , {1},\n"), "utf-8"),
        ("a.tsv", table("", "{1}\t{0}\n"), "utf-8"),
        ("a.csv", table("酒店评论\n", "R{2},{0},{1}\n"), "utf-8"),
        ("a.csv", table("客人怎么说,满意否\n", "{0},{1}\n"), "utf-8"),
        ("a.csv", table("", "text,label\n{0},{1}\n"), "utf-8"),
        ("a.data", table("\n", '{{"id": {2}, "sentence": "{0}", "label": {1}}}\n\n'), "utf-8"),
        ("a.json", json.dumps([{"text": text, "label": [label]} for text, label in ROWS], indent=2), "utf-8"),
    ],
    ids=range(11),
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, name, content, encoding):
    assert read(tmp_path / name, content, encoding) == [TextExample(*row) for row in ROWS]


@given(
    texts=st.lists(st.text('好a ,;"\n\u2028', max_size=8).map(lambda text: f"{text}。"), min_size=1, max_size=5),
    delimiter=st.sampled_from(",;\t"),
)
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, texts, delimiter):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([("text", "label"), *((text, "x") for text in texts)])
    assert read(path) == [TextExample(text.strip(), "x") for text in texts]


def test_labels_are_read_through_what_tools_make_of_them(tmp_path):
    written = ["1.0", "1E+00", "１", " 1\u200b", "01", "1.5", "NA", "NaN", "#DIV/0!", ""]
    found = read(tmp_path / "a.csv", "```csv\ntext,label\n" + "".join(f"好,{label}\n" for label in written) + "```\n")
    assert [example.label for example in found] == ["1", "1", "1", "1", "01", "1.5", "NA", None, None, None]


def test_a_text_that_looks_like_a_column_name_is_not_a_header(tmp_path):
    assert len(read(tmp_path / "a.csv", table("", "{0},{1}\n") + "内容,1\n")) == len(ROWS) + 1
    lines = ["很好", "内容,不错", "一般", "还行,就是贵", "差"]
    (tmp_path / "a.txt").write_text("\n".join(lines), encoding="utf-8")
    assert [record.fields["text"] for record in DataFile(tmp_path / "a.txt", plain_lines=True)] == lines


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"text": "", "label": index % 2} for index in range(9)], "no row has both"),
        ([{"text": "好", "label": chr(0x4E00 + index)} for index in range(99)], "holds no classes"),
        ([{"label": "好评"}, {"label": "差评"}], "found no text"),
    ],
)
def test_a_file_with_nothing_to_learn_is_refused(tmp_path, rows, message):
    with pytest.raises(UserError, match=message):
        task_from_files(write_lines(tmp_path / "a.jsonl", rows), None, None, Columns(), None)


def test_a_stray_quote_in_a_tsv_swallows_no_rows(tmp_path):
    found = read(tmp_path / "a.tsv", 'label\ttext\n1\t"很好\n0\t一般\n1\t屏幕15"\n0\t"差"评\n')
    assert [example.text for example in found] == ['"很好', "一般", '屏幕15"', '"差"评']


def test_pairs_are_found_by_name_or_by_position(tmp_path):
    expected = [TextExample(text, label, f"是{text}吗") for text, label in ROWS]
    assert read(tmp_path / "a.csv", table("sentence1,sentence2,label\n", "{0},是{0}吗,{1}\n")) == expected
    assert read(tmp_path / "a.tsv", table("", "{0}\t是{0}吗\t{1}\n")) == expected


def test_ambiguous_columns_are_named_and_a_flag_settles_them(tmp_path):
    path = tmp_path / "a.csv"
    with pytest.raises(UserError, match=r"'标题'.*'正文'.*--text-column"):
        read(path, table("标题,正文,标签\n", "题{2},{0},{1}\n"))
    assert read(path, text="正文") == read(path, text="2") == [TextExample(*row) for row in ROWS]


@pytest.mark.parametrize(
    "content",
    [
        "-DOCSTART- O\n\n张 B-PER\n三 I-PER\n在 O\n京 B-LOC\n",
        "张\tB_PER\r\n三\tE_PER\r\n在\tO\r\n京\tS_LOC\r\n\r\n\r\n",
        "# text = 张三在京\n1\t张三\tB-PER\t-\n2\t在\tO\t-\n3\t京\tB-LOC\t-\n",
        "张0\tB-PER\n三1\tI-PER\n在0\tO\n京0\tB-LOC\n",
        '{"text": "张三在京", "label": [[3, 4, "LOC"], [0, 2, "PER"]]}',
        '{"text": "张三在京", "label": {"PER": {"张三": [[0, 1]]}, "LOC": {"京": [[3, 3]]}}}',
        '{"tokens": ["张三", "在", "京"], "ner_tags": ["B-PER", "O", "B-LOC"]}',
        '{"text": "张三在京", "entities": [{"start_offset": 0, "end_offset": 2, "label": "PER"}, '
        '{"start": 3, "end": 4, "type": "LOC", "text": "京"}]}',
        '[{"data": {"text": "张三在京"}, "annotations": [{"result": [{"value": {"start": 0, "end": 2, '
        '"labels": ["PER"]}}, {"value": {"start": 3, "end": 4, "labels": ["LOC"]}}]}]}]',
    ],
    ids=range(9),
)
def test_every_form_of_entities(tmp_path, content):
    assert read(tmp_path / "a.txt", content) == [TaggedText("张三在京", ((0, 2, "PER"), (3, 4, "LOC")))]


def test_spaces_and_hashes_are_tokens_in_conll(tmp_path):
    found = read(tmp_path / "a.txt", "# O\nA B-X\n  I-X\nB I-X\n\nNew B-X\nYork I-X\n市 O\n")
    assert found == [TaggedText("#A B", ((1, 4, "X"),)), TaggedText("New York市", ((0, 8, "X"),))]


@pytest.mark.parametrize(
    ("answers", "span", "repaired"),
    [
        ([{"text": "北京", "answer_start": 4}], (4, 6), False),
        ([{"text": "北京", "answer_start": 5}], (4, 6), True),
        ([{"text": "南京", "answer_start": -1}, {"text": "北京", "answer_start": 0}], (0, 2), False),
        ({"text": ["北京"], "answer_start": [4]}, (4, 6), False),
        ("北京", (0, 2), False),
        (["南京"], None, False),
    ],
)
def test_answers_are_checked_against_the_passage(tmp_path, answers, span, repaired):
    (found,) = read(
        write_lines(tmp_path / "a.json", [{"context": "北京就是北京", "question": "哪", "answers": answers}])
    )
    assert (found.span, found.repaired) == (span, repaired)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "holds no examples"),
        ("a.csv", "text,label\n", "holds no examples"),
        ("a.csv", "text,label\n好,1\n好,很好,1\n", "line 3: found 3 columns"),
        ("a.csv", "text,label\n好,1\n差\n", "line 3: 'label' is missing"),
        ("a.csv", 'text,label\n"好,1\n差,0\n', "line 2: a quoted text is not closed"),
        ("a.jsonl", '{"text": "好", "label": 1}\n{"text": "差", "label": }\n', "line 2: not valid JSON"),
        ("a.jsonl", '{"text": "\\ud800", "label": 1}', "line 1: 'text' holds half a character"),
        ("a.jsonl", '{"text": ["好", "差"], "label": "a"}', "should be one value"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.jsonl", '{"text": "张三", "entities": [[0, 3, "PER"]]}', "not within the text's 2 characters"),
        ("a.jsonl", '{"text": "张三", "entities": [{"start": 1, "end": 2, "type": "X", "text": "张"}]}', "is not at"),
        ("a.bio", "张 B-PER\n三 PER\n", "line 2: expected a token and a tag"),
        ("a.xlsx", "PK\x03\x04", "cut short or damaged"),
    ],
    ids=range(13),
)
def test_bad_files_are_refused_with_their_line(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path / name, content)


JSON_VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1, 2.5, "", "张三", "B-X"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["text", "start", "end", "type", "value", "result", "answer_start"]), inner)
    ),
    max_leaves=6,
)
FIELDS = ["label", "entities", "answers", "tokens", "qas", "data", "annotations", "id"]


@pytest.mark.parametrize("kind", ["classification", "ner", "mrc"])
@given(st.dictionaries(st.sampled_from(FIELDS), JSON_VALUES, min_size=1, max_size=3))
def test_any_json_is_read_or_refused_by_name(tmp_path_factory, kind, fields):
    path = write_lines(tmp_path_factory.getbasetemp() / "any.json", [{"text": "张三", "question": "谁", **fields}])
    try:
        file = DataFile(path)
        assert list(find_kind(kind).read(file, find_kind(kind).find_columns(file, labelled=True)))
    except UserError as error:
        assert str(path) in str(error)


def test_the_dev_split_is_stratified_and_shares_no_text_with_train(tmp_path):
    rows = [{"text": f"第{index}条", "label": "常见" if index < 180 else "少见"} for index in range(200)]
    task = task_from_files(write_lines(tmp_path / "a.jsonl", rows * 2), None, None, Columns(), None)
    assert Counter(example.label for example in task.splits["dev"]) == {"常见": 36, "少见": 4}
    assert len(task.splits["train"]) == 360
    assert set(task.splits["train"]).isdisjoint(task.splits["dev"])


def test_settings_are_never_chosen_on_the_reported_split(tmp_path):
    files = [write_lines(tmp_path / f"{seed}.jsonl", reviews(40, seed)) for seed in (0, 1)]
    task = task_from_files(*files, None, Columns(), None)
    fit_on, choose_on = task.tuning_splits("dev")
    assert Counter(fit_on + choose_on) == Counter(task.splits["train"])


def test_a_task_without_its_files_says_where_to_get_them(monkeypatch):
    monkeypatch.delenv("CHINESE_ELECTRA_DATA", raising=False)
    assert {name for name in shipped_files("benchmarks/tasks") if not missing_data(name)} == {"ner", "sentiment"}
    with pytest.raises(UserError, match=r"ocnli/dev\.json.*github\.com.*CHINESE_ELECTRA_DATA"):
        load_task("ocnli")


@pytest.mark.parametrize(
    ("name", "rows", "labels"),
    [("chnsenticorp", [9600, 1200, 1200], 2), ("resume_ner", [3821, 463, 477], 17), ("ocnli", [9985, 2950], 3)],
)
def test_public_tasks_have_their_published_sizes(shared_data, monkeypatch, name, rows, labels):
    monkeypatch.setenv("CHINESE_ELECTRA_DATA", str(shared_data / "tasks"))
    task = load_task(name)
    assert [len(split) for split in task.splits.values()] == rows
    assert len(task.kind.labels(task.splits["train"])) == labels
