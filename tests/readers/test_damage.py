import gzip
import json
import re

import pyarrow as pa
import pytest
from saving import AS_TEXT, DOCUMENTS, as_columnar, dropped_at, read, texts

from chinese_electra.common.errors import UserError
from chinese_electra.readers import ReadOptions, find_inputs, opening, read_piece, records, split_input
from chinese_electra.readers.records import DropLog

ESCAPED = "jsonl/escaped"
CLOSINGS = {
    "json": "]",
    "json/indented": "]",
    "json/strings": "]",
    "json/wrapped": "]}",
    "json/wrapped-on-one-line": "]}",
    "json/by-id": "}",
    "mediawiki": "</mediawiki>",
}


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030", "big5"])
@pytest.mark.parametrize("kind", [kind for kind in AS_TEXT if kind != ESCAPED])
@pytest.mark.parametrize("victim", [0, 5, 11])
def test_a_bad_byte_costs_its_document_and_is_counted_with_its_line(save, kind, encoding, victim):
    data = AS_TEXT[kind](DOCUMENTS).encode(encoding)
    line = read(save(data))[0][victim].line
    start = f"第{victim}篇".encode(encoding)
    path = save(data.replace(start, start + b"\xff"))
    documents, drops = read(path, piece_bytes=300, encoding=None if encoding == "utf-8" else encoding)
    assert [document.text for document in documents] == DOCUMENTS[:victim] + DOCUMENTS[victim + 1 :]
    assert dropped_at(drops) == {"bad_encoding": [line]}
    (sample,) = drops.samples["bad_encoding"]
    assert sample.file == str(path)
    assert "\ufffd" in sample.text


def test_half_a_surrogate_pair_in_utf16_or_in_an_escape(save):
    text = "今天的天气很好\n半个\ud83d字\n我们去散步\n"
    for data in (text.encode("utf-16", "surrogatepass"), "".join(json.dumps({"text": x}) + "\n" for x in text.split())):
        documents, drops = read(save(data), encoding="utf-16" if isinstance(data, bytes) else None)
        assert ([document.line for document in documents], dropped_at(drops)) == ([1, 3], {"bad_encoding": [2]})


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
def test_a_bad_byte_in_a_column(save, kind):
    column = pa.array(["第一篇".encode(), b"a\xff", "第三篇".encode()]).view(pa.string())
    documents, drops = read(save(as_columnar(kind, pa.table({"text": column}))))
    assert ([document.line for document in documents], dropped_at(drops)) == ([1, 3], {"bad_encoding": [2]})


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        ('{"id": 1, "content": "半', "bad_record"),
        ('{"id": 1, "content": "引"号"}', "bad_record"),
        ('{"id": ' + "9" * 5000 + ', "content": "长"}', "bad_record"),
        ("oops", "bad_record"),
        ('{"id": 1}', "no_text"),
        ('{"id": 1, "content": null}', "no_text"),
        ('{"id": 1, "content": NaN}', "no_text"),
        ("null", "no_text"),
        ('{"id": ' * 100_000 + "1" + "}" * 100_000, "too_deep"),
        ("[" * 100_000, "too_deep"),
    ],
    ids=lambda value: value[:24],
)
@pytest.mark.parametrize("layout", ["{}\n{}\n{}\n", "[{},\n{},\n{}]"], ids=["jsonl", "json"])
def test_a_bad_json_record_costs_itself(save, layout, record, reason):
    documents, drops = read(save(layout.format('{"id": 0, "content": "甲"}', record, '{"id": 2, "content": "乙"}')))
    assert [(document.line, document.text) for document in documents] == [(1, "甲"), (3, "乙")]
    assert dropped_at(drops) == {reason: [2]}


@pytest.mark.parametrize("unit", ['{"text":,', '{"text":[1],"a":'])
def test_endless_bad_json_is_given_up_on(save, unit):
    good = '{"text": "好"}'
    documents, drops = read(save(f"{good}\n{good}\n{unit * 300_000}\n{good}\n"))
    assert (len(documents), drops.documents.total()) == (3, 1)
    with pytest.raises(UserError, match="200 records in a row"):
        read(save(f"[{good},\n{unit * 300_000}"))


def test_an_unclosed_quote_does_not_swallow_the_rows_after_it(save):
    documents, drops = read(save('id,text\n1,"没有结束\n2,第二篇\n3,"第三,篇"\n4,第四篇\n'), piece_bytes=1)
    assert [document.text for document in documents] == ["第二篇", "第三,篇", "第四篇"]
    assert dropped_at(drops) == {"bad_record": [2]}


def test_quotes_unbalanced_on_every_line_are_refused(save):
    with pytest.raises(UserError, match="quotes are unbalanced"):
        read(save("id,text\n" + "1,正常\n" * 200 + '甲","乙\n' * 5000))


@pytest.mark.parametrize("kind", [kind for kind in AS_TEXT if kind not in ("blank-lines", ESCAPED, *CLOSINGS)])
def test_a_file_cut_inside_a_record_is_counted(save, kind):
    text = AS_TEXT[kind](DOCUMENTS)
    documents, drops = read(save(text[: text.index("第9篇") + 3]))
    assert [document.text for document in documents] == DOCUMENTS[:9]
    assert drops.documents == {"bad_record": 1}


@pytest.mark.parametrize("kind", CLOSINGS)
@pytest.mark.parametrize("bytes_kept", [3, 5], ids=["after a character", "inside a character"])
def test_a_file_without_its_closing_mark_is_refused_and_the_remedy_works(save, kind, bytes_kept):
    data = AS_TEXT[kind](DOCUMENTS).encode()
    data = data[: data.index("第9篇".encode()) + bytes_kept]
    with pytest.raises(UserError, match=r"line \d+: the file is cut short") as refusal:
        read(save(data), piece_bytes=300)
    closing = re.search(r"add (\S+) at its end", str(refusal.value))[1]
    documents, drops = read(save(data + closing.encode()))
    assert ([document.text for document in documents], drops.documents.total()) == (DOCUMENTS[:9], 1)


@pytest.mark.parametrize(
    ("kind", "end"), [("json/indented", "},"), ("json/wrapped", "},"), ("json/by-id", "},"), ("mediawiki", "</page>")]
)
def test_a_file_cut_between_records_is_refused(save, kind, end):
    text = AS_TEXT[kind](DOCUMENTS)
    text = text[: text.index(end, text.index("第9篇")) + len(end)]
    with pytest.raises(UserError, match=re.escape(f"add {CLOSINGS[kind]} at its end")):
        read(save(text))
    assert texts(save(text + CLOSINGS[kind])) == DOCUMENTS[:10]


@pytest.mark.parametrize("kind", CLOSINGS)
@pytest.mark.parametrize("overwrite", [False, True])
def test_a_bad_byte_near_the_end_is_not_taken_for_a_cut(save, kind, overwrite):
    data = AS_TEXT[kind](DOCUMENTS).encode()
    for position in range(len(data) - 40, len(data)):
        documents, _ = read(save(data[:position] + b"\xff" + data[position + overwrite :]))
        assert [document.text for document in documents][:11] == DOCUMENTS[:11]


def test_a_bad_last_record_before_other_keys_is_not_taken_for_a_cut(save):
    documents, drops = read(save('{"data": [{"text": "甲"}, {"text": "乙"}, {"text": "丙"}, {"text": 丁}], "n": 4}'))
    assert (len(documents), drops.documents) == (3, {"bad_record": 1})


def test_pages_without_a_root_element_need_no_closing_one(save):
    text = AS_TEXT["mediawiki"](DOCUMENTS)
    assert texts(save(text[text.index("<page>") : text.index("</mediawiki>")])) == DOCUMENTS


@pytest.mark.parametrize(
    ("record", "shown"),
    [
        ('{"text": "电话13812345678'.encode(), "电话<phone>"),
        (b'{"text": "", "author": "wang@example.com"}', "'<email>'"),
        (b'{"text": "\xff 11010119900307123X"}', "<id>"),
        (rb'{"text": "\u541713812345678\n11010119900307123X', r"\u5417<phone>\n<id>"),
        (('{"text": "' + "长" * 292 + "13812345678").encode() + b'\xff"}', "长<phone>"),
    ],
    ids=["bad record", "unread field", "bad byte", "after escapes", "across the cut"],
)
def test_samples_of_drops_hold_no_personal_data(save, record, shown):
    _, drops = read(save('{"text": "好"}\n'.encode() * 3 + record))
    ((sample,),) = drops.samples.values()
    assert shown in sample.text


def test_a_truncated_archive_is_refused_at_the_line_reached(save):
    path = save(gzip.compress("".join(f"第{number}篇文章\n" for number in range(100_000)).encode())[:-8])
    with pytest.raises(UserError, match=re.escape(f"{path}, line 100001: the file is cut short")):
        read(path)


@pytest.mark.parametrize("kind", ["parquet", "arrow", "arrow stream"])
def test_a_truncated_columnar_file_is_refused(save, kind):
    with pytest.raises(UserError, match="cut short or damaged"):
        read(save(as_columnar(kind, pa.table({"text": DOCUMENTS}))[:-100]))


def test_a_file_that_shrinks_during_the_run_is_refused(save):
    path = save("一行文字\n" * 100)
    (piece,) = split_input(find_inputs(str(path), ReadOptions())[0], 1 << 20)
    save("一行文字\n")
    with pytest.raises(UserError, match="shrunk"):
        list(read_piece(piece, DropLog(), str))


@pytest.mark.parametrize("kind", [kind for kind in AS_TEXT if kind != "json/strings"])
@pytest.mark.parametrize("length", [3000, 30_000])
def test_a_document_or_record_past_the_limit_costs_itself(save, monkeypatch, kind, length):
    monkeypatch.setattr(records, "MAX_DOCUMENT_CHARACTERS", 2000)
    monkeypatch.setattr(records, "MAX_RECORD_CHARACTERS", 4000)
    monkeypatch.setattr(opening, "BLOCK_BYTES", 500)
    long = "长" * length if kind != "mediawiki" else "题\n" + "长" * length
    documents, drops = read(save(AS_TEXT[kind]([*DOCUMENTS, long, *DOCUMENTS])))
    assert ([document.text for document in documents], drops.documents) == (DOCUMENTS * 2, {"too_large": 1})
