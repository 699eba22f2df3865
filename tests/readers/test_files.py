import bz2
import gzip
import lzma
import random
import re
import subprocess
import sys
import zipfile

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from chinese_electra.common.errors import UserError
from chinese_electra.readers import compression, opening
from chinese_electra.readers.encodings import choose_encoding
from chinese_electra.readers.opening import iter_lines, open_binary, read_text

SIMPLIFIED = "今天的天气很好，我们去公园散步。\n这家饭店的菜不错 and cheap\n"
TRADITIONAL = "今天的天氣很好，我們去公園散步。\n許先生說這門功課不難\n"
COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zstd": zstandard.compress}


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "file"

    def save(data):
        path.write_bytes(data)
        return path

    return save


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("text", "encoding"),
    [(SIMPLIFIED, name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gbk")]
    + [(SIMPLIFIED + "𠀀😀\n", "gb18030"), (TRADITIONAL, "gbk"), (TRADITIONAL, "big5")]
    + [(TRADITIONAL + "佢哋嘅書\n", "big5hkscs"), ("label,text\n", "utf-16-le"), ("好\n", "gbk")],
)
def test_any_encoding_and_line_end_gives_the_same_text(save, text, encoding, line_end):
    assert read_text(save(text.replace("\n", line_end).encode(encoding))) == text


def test_chinese_after_a_long_stretch_of_ascii_decides_the_encoding(save):
    text = "0123456789\n" * 30_000 + SIMPLIFIED
    assert read_text(save(text.encode("gbk"))) == text


def test_a_chinese_header_above_numbers_decides_the_encoding(save):
    text = "编号,标签\n" + "1001,0\n" * 900
    assert read_text(save(text.encode("gbk"))) == text


def test_utf8_needs_no_library_and_other_encodings_name_it(save, monkeypatch):
    monkeypatch.setitem(sys.modules, "chardet", None)
    assert read_text(save(SIMPLIFIED.encode("utf-8-sig"))) == read_text(save(SIMPLIFIED.encode("gbk")), "gbk")
    with pytest.raises(UserError, match="--encoding, or run `pip install chardet`"):
        read_text(save(SIMPLIFIED.encode("gbk")))


def test_the_euro_sign_of_windows_gbk(save):
    assert read_text(save("这本书的价格是五".encode("gbk") + b"\x80")) == "这本书的价格是五€"


def test_an_override_wins_and_a_wrong_name_is_refused(save):
    assert read_text(save("café".encode("cp1252")), "cp1252") == "café"
    assert read_text(save(SIMPLIFIED.encode("utf-16-be")), "utf-16") == SIMPLIFIED
    for name in ("utf-9", "hex", "rot13"):
        with pytest.raises(UserError, match="Unknown encoding"):
            read_text(save(b"x"), name)


@pytest.mark.parametrize(
    "data",
    [random.Random(0).randbytes(5000), bytes(5000), ("これは日本語のテキストです。" * 20).encode("shift_jis")],
    ids=["random", "zeros", "shift-jis"],
)
def test_what_is_not_chinese_text_is_refused(save, data):
    with pytest.raises(UserError, match=r"cannot be told.*--encoding"):
        read_text(save(data))


@given(st.lists(st.tuples(st.text("中文a \u2028\x85\x0c\x0b", min_size=1), st.sampled_from(["\n", "\r\n", "\r"]))))
def test_only_lf_crlf_and_cr_end_a_line(save, lines):
    path = save("".join(text + end for text, end in lines).encode())
    assert list(iter_lines(path)) == [(number, text) for number, (text, _) in enumerate(lines, 1)]


def test_lines_and_characters_that_straddle_blocks(save, monkeypatch):
    monkeypatch.setattr(opening, "BLOCK_BYTES", 7)
    lines = [f"第{number}行" for number in range(30_000)]
    assert [text for _, text in iter_lines(save("\r\n".join(lines).encode()))] == lines


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_a_bad_byte_is_named_with_its_line(save, encoding):
    path = save((SIMPLIFIED * 5000).encode(encoding) + b"a\xffb\n")
    with pytest.raises(UserError, match=re.escape(f"{path}, line 10001: the byte FF")):
        list(iter_lines(path))


@pytest.mark.parametrize("compress", COMPRESSORS.values(), ids=COMPRESSORS)
def test_compression_is_found_by_content_and_every_member_is_read(save, compress):
    with open_binary(save(compress(b"one\n") + compress(b"two\n"))) as stream:
        assert stream.read() == b"one\ntwo\n"


@pytest.mark.parametrize("compress", COMPRESSORS.values(), ids=COMPRESSORS)
def test_an_archive_cut_anywhere_is_refused(save, compress):
    whole = compress(SIMPLIFIED.encode())
    for length in range(10, len(whole)):
        with pytest.raises(UserError, match="the file is cut short"):
            read_text(save(whole[:length]))


@pytest.mark.parametrize("compress", [bz2.compress, lzma.compress], ids=["bz2", "xz"])
def test_damage_where_a_later_stream_begins_is_not_taken_for_the_end(save, compress):
    with pytest.raises(UserError, match="damaged"):
        read_text(save(compress(b"one\n") + b"?" + compress(b"two\n")[1:]))


def test_a_zip_must_hold_one_file(tmp_path):
    path = tmp_path / "data.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.txt", SIMPLIFIED)
        archive.writestr("__MACOSX/._a.txt", "junk")
    assert read_text(path) == SIMPLIFIED
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("b.txt", SIMPLIFIED)
    with pytest.raises(UserError, match="holds 2 files"):
        read_text(path)


def test_limits_on_expansion_and_layers(save, monkeypatch):
    monkeypatch.setattr(compression, "EXPANSION_ALLOWANCE", 1 << 20)
    with pytest.raises(UserError, match="over 500 times its size"):
        read_text(save(zstandard.compress(b"a\n" * (4 << 20))))
    data = b"text"
    for _ in range(4):
        data = gzip.compress(data)
    with pytest.raises(UserError, match="more than 3 times over"):
        read_text(save(data))


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(UserError, match="no such file"):
        read_text(tmp_path / "absent")
    with pytest.raises(UserError, match="is a folder"):
        read_text(tmp_path)


def test_real_text_is_told_apart_from_forty_characters(shared_data):
    for name, encodings in (("wikipedia_zh", ["gb18030"]), ("talks_taiwan", ["gb18030", "cp950"])):
        with open_binary(shared_data / "corpus" / f"{name}.jsonl.xz") as stream:
            text = re.sub("[^\u4e00-\u9fff，。]", "", stream.read(200_000).decode("utf-8", "ignore"))
        for encoding in encodings:
            samples = (text[start : start + 40].encode(encoding, "ignore") for start in range(0, 20_000, 40))
            assert {choose_encoding(sample, name) for sample in samples} == {encoding}


def test_importing_the_readers_loads_no_heavy_library():
    heavy = "{'numpy', 'pyarrow', 'chardet', 'datasets', 'huggingface_hub'}"
    code = f"import sys, chinese_electra.readers.opening, chinese_electra.readers; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
