from dataclasses import dataclass

import pytest

from chinese_electra.common.errors import UserError
from chinese_electra.common.schema import build, read_yaml
from chinese_electra.common.storage import RecordFormat, atomic_file


@dataclass
class Example:
    name: str
    rate: float | None = None
    sizes: tuple[int, ...] = ()


def test_values_are_converted_as_people_write_them():
    assert build(Example, {"name": 7, "rate": "1e-3", "sizes": ["2e3", 5]}, "x") == Example("7", 0.001, (2000, 5))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({}, "'name' is missing"),
        ({"name": "a", "rates": 1}, "Did you mean 'rate'"),
        ({"name": "a", "sizes": [1.5]}, "whole number"),
    ],
)
def test_bad_values_name_their_key_and_file(values, message):
    with pytest.raises(UserError, match=f"file.yaml: .*{message}"):
        build(Example, values, "file.yaml")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: [", "line 2"),
        ("a: &x [1]\nb: *x", "aliases"),
        ("a: " + "[" * 5000, "nested too deeply"),
        ("a:\n  b: {c: 1}\n  b: {c: 2}", "line 3: 'b' is given twice"),
        ("a: 2024-02-30", "impossible date"),
        ("- 1", "key: value"),
    ],
)
def test_bad_yaml_is_refused(tmp_path, text, message):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        read_yaml(tmp_path / "bad.yaml")


def test_a_yaml_key_that_is_repeated_with_its_value_loses_nothing(tmp_path):
    (tmp_path / "twice.yaml").write_text("a: {b: [1]}\nc: {a: 2}\na:\n  b: [1]")
    assert read_yaml(tmp_path / "twice.yaml") == {"a": {"b": [1]}, "c": {"a": 2}}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
def test_yaml_reads_the_same_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "a.yaml").write_bytes("name: 新闻语料\r\n".encode(encoding))
    assert read_yaml(tmp_path / "a.yaml") == {"name": "新闻语料"}


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(RuntimeError), atomic_file(tmp_path / "a") as partial:
        partial.write_text("new")
        raise RuntimeError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_newer_format_is_refused(tmp_path):
    RecordFormat("run", "run.json", 2, "pretrain").write(tmp_path, {})
    with pytest.raises(UserError, match="format version 2"):
        RecordFormat("run", "run.json", 1, "pretrain").read(tmp_path)
