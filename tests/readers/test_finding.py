import gzip
import io
import os
import tarfile
import zipfile

import pytest
from saving import read, texts

from chinese_electra.common.errors import UserError
from chinese_electra.readers import ReadOptions, compression, find_inputs

FILES = {
    "b/2.txt": "第三篇".encode("gbk"),
    "b/1.jsonl.gz": gzip.compress('{"text": "第二篇"}'.encode()),
    "a[1].txt": "第一篇".encode(),
    "empty.txt": b"",
    "README.md": "说明".encode(),
    "cover.png": b"\x89PNG\0\0\0",
    ".git/config": b"[core]",
    "__MACOSX/._a": b"\0\5",
}
IN_ORDER = ["第一篇", "第二篇", "第三篇"]


@pytest.fixture
def folder(tmp_path):
    for name, data in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    return tmp_path


def test_a_folder_is_read_in_order_and_what_is_left_out_is_named(folder, capsys):
    (folder / "b" / "loop").symlink_to(folder)
    assert texts(folder) == IN_ORDER
    notice = capsys.readouterr().err
    assert "README.md" in notice and "cover.png" in notice


def test_globs_and_names_that_look_like_globs(folder):
    assert texts(folder / "**" / "*.txt") == ["第一篇", "第三篇"]
    assert texts(folder / "**") == IN_ORDER
    assert texts(folder / "a[1].txt") == ["第一篇"]
    assert texts(folder / "README.md") == ["说明"]


def test_a_zip_reads_like_the_folder(tmp_path):
    path = tmp_path / "all.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in FILES.items():
            archive.writestr(name, data)
    path.write_bytes(path.read_bytes().replace(b"a[1].txt", "a[中].txt".encode("gbk").replace(b"]", b"")))
    documents, _ = read(path)
    assert [document.text for document in documents] == IN_ORDER
    assert documents[0].file == f"{path}/a[中.txt"


def test_the_stamp_changes_with_the_file(folder):
    path = folder / "a[1].txt"
    (before,) = find_inputs(str(path), ReadOptions())
    assert find_inputs(str(path), ReadOptions()) == [before]
    os.utime(path, ns=(0, path.stat().st_mtime_ns + 1_000_000_000))
    assert find_inputs(str(path), ReadOptions())[0].stamp != before.stamp


def _zip(name, data):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr(name, data)
    return out.getvalue()


def _tar():
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.txt"))
    return out.getvalue()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (bytes(range(256)) * 4, "not text"),
        (_zip("a.txt", "文字")[:-10], "cut short or damaged"),
        (_zip("a.txt", "abcdef").replace(b"abcdef", b"abcdeF"), "cut short or damaged"),
        (_zip("inner.zip", _zip("a.txt", "文字")), "inside another archive"),
        (_zip("[Content_Types].xml", "<Types/>"), "Office document"),
        (_tar(), "tar archive"),
    ],
    ids=["binary", "cut zip", "bad checksum", "nested zip", "xlsx", "tar"],
)
def test_an_unreadable_file_in_a_folder_is_never_skipped(folder, data, message):
    (folder / "c.dat").write_bytes(data)
    with pytest.raises(UserError, match=rf"c\.dat.*{message}"):
        read(folder)


def test_a_zip_bomb_is_refused_by_its_stated_size(tmp_path, monkeypatch):
    monkeypatch.setattr(compression, "EXPANSION_ALLOWANCE", 1 << 20)
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.txt", b"a" * (2 << 20))
    with pytest.raises(UserError, match="over 500 times its size"):
        find_inputs(str(tmp_path), ReadOptions())


def test_a_broken_link_is_never_skipped(folder):
    (folder / "c.txt").symlink_to(folder / "gone")
    with pytest.raises(UserError, match=r"c\.txt cannot be read"):
        read(folder)


@pytest.mark.parametrize("spec", ["absent.txt", "absent/news.jsonl", "b/absent", "*.absent", "nothing", ""])
def test_a_path_that_matches_nothing(folder, monkeypatch, spec):
    monkeypatch.chdir(folder)
    (folder / "nothing").mkdir()
    with pytest.raises(UserError, match="Check the path"):
        read(spec)
