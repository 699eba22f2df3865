import bz2
import gzip
import json
import lzma
import pickle

import pyarrow as pa
import pytest
import zstandard
from saving import AS_TEXT, DOCUMENTS, as_columnar, dropped_at, read, texts

from chinese_electra.common.errors import UserError
from chinese_electra.readers import ReadOptions, describe_inputs, find_inputs, split_input

ONE, TWO, THREE = "今天的天气很好，我们去散步。", "这家饭店的菜不错，下次还来。", "快递很快，包装也很好。"


def detected(path, **options):
    (input,) = find_inputs(str(path), ReadOptions(**options))
    return input


@pytest.mark.parametrize("kind", AS_TEXT)
def test_every_way_of_saving_gives_the_same_documents(save, kind):
    text = AS_TEXT[kind](DOCUMENTS)
    lines = [document.line for document in read(save(text))[0]]
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "gb18030", "big5"):
        for line_end in ("\n", "\r\n", "\r"):
            path = save(text.replace("\n", line_end).encode(encoding))
            documents, drops = read(path, piece_bytes=200)
            assert [(found.text, found.line) for found in documents] == list(zip(DOCUMENTS, lines, strict=True))
            assert not drops.documents
            assert detected(path).format == kind.partition("/")[0]


@pytest.mark.parametrize(
    ("name", "compress"),
    [("gz", gzip.compress), ("bz2", bz2.compress), ("xz", lzma.compress), ("zstd", zstandard.compress)],
)
def test_compression(save, name, compress):
    for data in (AS_TEXT["json"](DOCUMENTS).encode("big5"), as_columnar("parquet", pa.table({"text": DOCUMENTS}))):
        path = save(compress(data))
        assert texts(path, piece_bytes=100) == DOCUMENTS
        assert detected(path).compression == name


@pytest.mark.parametrize("kind", ["parquet", "arrow", "arrow stream"])
@pytest.mark.parametrize("piece_bytes", [1, 700, 1 << 30])
def test_columnar_files_keep_their_row_numbers(save, kind, piece_bytes):
    table = pa.table({"url": ["http://example.com/" * 20] * 13, "n": range(13), "正文": [None, *DOCUMENTS]})
    documents, drops = read(save(as_columnar(kind, table)), piece_bytes)
    assert [(document.line, document.text) for document in documents] == list(enumerate(DOCUMENTS, 2))
    assert dropped_at(drops) == {"no_text": [1]}


def test_one_row_group_still_gives_work_to_several_workers(save):
    input = detected(save(as_columnar("parquet", pa.table({"text": DOCUMENTS}), rows=1000)))
    assert len(split_input(input, input.size // 4)) >= 4


@pytest.mark.parametrize("kind", ["blank-lines", "jsonl", "csv", "tsv", "wikiextractor", "sogou", "mediawiki", "wet"])
def test_pieces_cover_the_file_and_can_be_sent_to_a_worker(save, kind):
    input = detected(save(AS_TEXT[kind](DOCUMENTS)))
    pieces = split_input(input, 1)
    assert len(pieces) >= len(DOCUMENTS)
    assert sum(piece.size for piece in pieces) == input.size
    assert pickle.loads(pickle.dumps(pieces)) == pieces


def test_line_numbers_count_blank_lines_and_lines_inside_quotes(save):
    documents, _ = read(save(f'\nid,text\n1,"{ONE}\n{TWO}"\n\n2,{THREE}\n'), piece_bytes=1)
    assert [(document.line, document.text) for document in documents] == [(3, f"{ONE}\n{TWO}"), (6, THREE)]


@pytest.mark.parametrize(
    "lines",
    [
        [ONE] * 20 + [""] + [TWO] * 20,
        ["你好,世界", "今天,天气很好", "我们,去散步", "快递,很快"],
        ["[转载]" + ONE, "[1]" + TWO],
        ['["引文"]' + ONE, TWO],
        ["{图片}" + ONE, TWO],
        ['"' + ONE, TWO + '"', THREE],
        ["<p>" + ONE + "</p>", TWO],
        ["内容", ONE, TWO],
        ["BZh9" + ONE, "PAR1" + TWO],
        [ONE + "\u2028" + TWO, THREE],
    ],
)
def test_prose_is_not_mistaken_for_another_format(save, lines):
    assert texts(save("\n".join(lines))) == list(filter(None, lines))


def test_a_bad_byte_at_the_start_costs_its_line_or_asks_for_the_encoding(save):
    def damaged(encoding):
        return save(f"{ONE}\n".encode(encoding) + b"\xff\n" + TWO.encode(encoding))

    with pytest.raises(UserError, match=r"data: its encoding cannot be told.*--encoding"):
        read(damaged("gbk"))
    for documents, drops in (read(damaged("utf-8")), read(damaged("gbk"), encoding="gbk")):
        assert ([document.text for document in documents], dropped_at(drops)) == ([ONE, TWO], {"bad_encoding": [2]})


def test_indented_paragraphs_are_one_article_unless_told_otherwise(save):
    path = save(f"　　{ONE}\n　　{TWO}\n")
    assert texts(path) == [f"{ONE}\n{TWO}"]
    assert texts(path, format="lines") == [ONE, TWO]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("data", f"1\t{ONE}\n0\t{TWO}\n1\t{THREE}\n"),
        ("data", f"label\ttext_a\n1\t{ONE}\n0\t{TWO}\n1\t{THREE}\n"),
        ("data", f"{ONE}\t好评\n{TWO}\t好评\n{THREE}\t好评\n"),
        ("data", f"text\n{ONE}\n{TWO}\n{THREE}\n"),
        ("data.csv", f'"{ONE}"\n{TWO}\n{THREE}\n'),
        ("data.csv", f"编号,留言\n1,{ONE}\n2,{TWO}\n3,{THREE}\n"),
        ("data.csv", f"sep=;\nid; Text \n1;{ONE}\n2;{TWO}\n3;{THREE}\n"),
        ("data.csv", f"导出结果,,\n,,\nid,review,\n1,{ONE},\n2,{TWO},\n,,\n3,{THREE},\n"),
        ("data.csv", f",text\n0,{ONE}\n1,{TWO}\n2,{THREE}\n"),
        ("data.csv", f"id,text\n1,{ONE}\nid,text\n2,{TWO}\n3,{THREE}"),
        ("data", json.dumps({"id": {"0": 7, "1": 8, "2": 9}, "text": {"0": ONE, "1": TWO, "2": THREE}})),
        ("data", f"好评\t{ONE}\tnote\n差评\t{TWO}\tnote\n\n好评\t{THREE}\tnote\n"),
        ("data", f'// exported\n{{"text": "{ONE}"}}\n{{"text": "{TWO}"}}\n{{"text": "{THREE}"}}\n'),
        ("data", f'# exported\n[{{"text": "{ONE}"}},\n{{"text": "{TWO}"}},\n{{"text": "{THREE}"}}]'),
        ("data.jsonl", f'"{ONE}"\n"{TWO}"\n"{THREE}"\n'),
        ("data", f'{{"text": "{ONE}",}}\n\n  {{"text": "{TWO}"}}, \n\ufeff{{"text": "{THREE}"}}'),
        ("data", f'{{"text": "{ONE}"}}{{"text": "{TWO}"}}{{"text": "{THREE}"}}'),
        ("data", f'{{"text": "{ONE}"}}\n{{"content": "{TWO}"}}\n{{"text": "{THREE}"}}'),
        ("data", f'```json\n{{"rows": [{{"text": "{ONE}"}}, {{"text": "{TWO}"}}, {{"text": "{THREE}"}},]}}\n```'),
        ("data", f'{{"train": [{{"text": "{ONE}"}}, {{"text": "{TWO}"}}], "test": [{{"text": "{THREE}"}}]}}'),
    ],
)
def test_files_as_people_save_them(save, name, content):
    assert texts(save(content, name)) == [ONE, TWO, THREE]


@pytest.mark.parametrize("kind", AS_TEXT)
@pytest.mark.parametrize("lines", [700, 7000])
def test_the_sample_may_end_inside_a_long_document(save, kind, lines):
    documents = ["\n".join(f"{number}之{line}{ONE}" for line in range(lines)) for number in range(6)]
    options = {"format": kind} if kind == "blank-lines" and lines > 1000 else {}
    assert texts(save(AS_TEXT[kind](documents)), **options) == documents


def test_tables_written_without_quoting(save):
    assert texts(save(f'id\ttext\n1\t"{ONE}\n2\t"好"吃\n3\t{TWO}\n')) == [f'"{ONE}', '"好"吃', TWO]
    assert texts(save(f"id,text\n1,{ONE},{TWO}\n2,{TWO}\n3,{THREE}\n")) == [f"{ONE},{TWO}", TWO, THREE]


@pytest.mark.parametrize(
    ("record", "field", "text"),
    [
        ({"title": "标题", "text": ONE}, "text", ONE),
        ({"content": ONE, "title": "标题"}, "title,content", f"标题\n{ONE}"),
        ({"title": "标题", "desc": ONE[:5], "content": ONE}, "title,desc,content", f"标题\n{ONE}"),
        ({"问": ONE, "答": TWO, "来源": "网站"}, "问,答", f"{ONE}\n{TWO}"),
        ({"url": "http://example.com/" * 9, "kind": "甲", "s1": ONE, "s2": TWO}, "s1,s2", f"{ONE}\n{TWO}"),
        ({"meta": {"page": {"raw": ONE}}}, "meta.page.raw", ONE),
        ([ONE, TWO], None, f"{ONE}\n{TWO}"),
    ],
)
def test_the_text_field_is_found(save, record, field, text):
    path = save((json.dumps(record) + "\n") * 2)
    assert (detected(path).field, texts(path)) == (field, [text, text])


def test_overrides(save):
    path = save((json.dumps({"text": ONE, "more": [{"a": TWO}, {"a": THREE}]}, ensure_ascii=False) + "\n") * 2)
    assert texts(path, field="more.a,text")[0] == f"{TWO}\n{THREE}\n{ONE}"
    assert texts(path, format="lines")[0].startswith('{"text"')
    assert texts(save(f"{ONE}\t{TWO}\n"), format="tsv", field="2") == [TWO]
    assert texts(save("id,text\n"), field="Text") == []
    assert texts(save("こんにちは".encode("shift_jis")), encoding="shift_jis") == ["こんにちは"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (f'{{"body": "{ONE}"}}', {"field": "text"}, "no text field 'text'. Found: body"),
        ("id,body\n", {"field": "text"}, "no text field 'text'. Found: id, body"),
        ("id,stars\n1,5\n2,4\n3,5\n", {}, "no field of its first records holds text"),
        (json.dumps({f"题{row}": ONE for row in range(20)}), {}, "20 fields hold text"),
        (ONE, {"format": "jsnol"}, "Did you mean 'jsonl'"),
        (ONE, {"format": "parquet"}, "parquet file is cut short or damaged"),
        ("version https://git-lfs.github.com/spec/v1\n", {}, "git lfs pull"),
    ],
)
def test_what_cannot_be_guessed_is_refused_with_the_remedy(save, content, options, message):
    with pytest.raises(UserError, match=message):
        read(save(content), **options)


def test_the_report_names_what_was_detected(save):
    path = save(gzip.compress(AS_TEXT["jsonl"](DOCUMENTS).encode("big5")), "a\x1b[31m")
    (line,) = describe_inputs([detected(path)] * 3)
    assert "a [31m and 2 more" in line
    assert line.endswith("jsonl, big5 (cp950), gz, text in content")
