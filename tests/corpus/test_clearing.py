import gzip
import json

import pytest

from chinese_electra import UserError, prepare
from chinese_electra.corpus.cleaning import CleaningSettings
from chinese_electra.corpus.inspect import dump
from chinese_electra.corpus.recipes import resolve_recipe
from chinese_electra.corpus.shards import Corpus
from chinese_electra.corpus.stages.chunking import Read
from chinese_electra.tasks.catalog import load_task

QUICK = {"vocab": "build", "workers": 1, "segmenter": "none"}
BUILT_IN = ["ner/dev", "ner/test", "sentiment/dev", "sentiment/test"]


@pytest.fixture
def texts(make_documents):
    return make_documents(12)


@pytest.fixture
def path(tmp_path, texts, write_jsonl, monkeypatch):
    monkeypatch.setenv("CHINESE_ELECTRA_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("CHINESE_ELECTRA_CACHE", str(tmp_path / "cache"))
    return write_jsonl(tmp_path / "a.jsonl", texts)


def test_the_built_in_tasks_are_kept_out_unasked(tmp_path, path, texts, write_jsonl):
    planted = [
        max((example.text for example in load_task(task).splits[split][:20]), key=len)
        for task in ("ner", "sentiment")
        for split in ("dev", "test")
    ]
    summary = prepare(write_jsonl(path, texts + planted), out=tmp_path / "out", **QUICK)
    assert (summary["documents"], summary["dropped"]) == (len(texts), {"benchmark_overlap": 4})
    assert summary["cleared_of"] == BUILT_IN
    assert prepare(path, out=tmp_path / "raw", clean=False, **QUICK)["cleared_of"] == []


def test_a_corpus_keeps_the_list_that_it_began_with(tmp_path, path, texts, write_jsonl, monkeypatch, capsys):
    first = write_jsonl(tmp_path / "cache" / "tasks" / "a" / "dev.jsonl", texts[:2])
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Read, "do", lambda *_: 1 / 0)
        prepare(path, out=tmp_path / "out", **QUICK)
    first.unlink()
    write_jsonl(tmp_path / "data" / "b" / "test.jsonl", texts[2:7])
    summary = prepare(path, out=tmp_path / "out", **QUICK)
    assert (summary["dropped"], summary["cleared_of"]) == ({"benchmark_overlap": 2}, [*BUILT_IN, "a/dev.jsonl"])
    assert prepare(path, out=tmp_path / "out", seq_len=64, **QUICK) == summary | {"seq_len": 64}
    assert "was not cleared of 1 evaluation set (b/test.jsonl)" in capsys.readouterr().err


def test_the_record_goes_by_content(tmp_path, path, texts, write_jsonl):
    plain = write_jsonl(tmp_path / "mine.jsonl", texts[:1])
    options = {"out": tmp_path / "out", "overrides": {"benchmarks": str(plain)}, **QUICK}
    prepare(path, **options)
    (tmp_path / "other.gz").write_bytes(gzip.compress(plain.read_bytes()))
    prepare(path, out=tmp_path / "again", keep_out=[tmp_path / "other.gz"], **QUICK)
    assert Corpus(tmp_path / "out").cleared_of.keys() == Corpus(tmp_path / "again").cleared_of.keys()
    write_jsonl(plain, texts[:2])
    with pytest.raises(UserError, match=r"not cleared of 1 evaluation set \(mine.jsonl\).*--overwrite"):
        prepare(path, **options)


def test_a_default_that_has_changed_is_kept_and_a_setting_that_was_left_out_is_not(tmp_path, path):
    prepare(path, out=tmp_path / "out", overrides={"min_characters": 7}, **QUICK)
    with pytest.raises(UserError, match="min_characters: 7 → 1"):
        prepare(path, out=tmp_path / "out", **QUICK)
    record = tmp_path / "out" / "corpus.json"
    stored = json.loads(record.read_text("utf-8"))
    stored["settings"]["chosen"] = []
    record.write_text(json.dumps(stored), "utf-8")
    assert CleaningSettings().min_characters != 7
    assert prepare(path, out=tmp_path / "out", **QUICK)["settings"]["cleaning"]["min_characters"] == 7


@pytest.mark.parametrize("name", ["quickstart", "wikipedia", "20g", "180g"])
def test_the_recipes_mask_personal_data(name):
    assert resolve_recipe(name, {}).cleaning.mask_personal_data


def test_every_character_is_kept_or_counted(tmp_path, path, texts, write_jsonl):
    texts = [*texts, texts[0], f"<p>{texts[1][::-1]}</p>\u200b\n返回顶部", "Only English here.", "电话13912345678"]
    summary = prepare(write_jsonl(path, texts), out=tmp_path / "out", overrides={"mask_personal_data": True}, **QUICK)
    assert {"markup", "boilerplate", "personal_data"} <= summary["trimmed_characters"].keys()
    lost = sum(summary["dropped_characters"].values()) + sum(summary["trimmed_characters"].values())
    assert summary["characters"] + lost == sum(map(len, texts))
    assert "139" not in "".join(dump(tmp_path / "out")) + json.dumps(summary["trim_samples"])


def test_evaluation_files_are_known_by_any_usual_name(tmp_path, path, texts, write_jsonl):
    read = ["Dev/a.jsonl", "testset.jsonl", "testA.jsonl", "酒店测试集v2.jsonl", "验证集/b.jsonl"]
    for name, text in zip([*read, "训练集.jsonl", "contest.jsonl", "device.jsonl"], texts, strict=False):
        write_jsonl(tmp_path / "data" / name, [text])
    summary = prepare(path, out=tmp_path / "out", **QUICK)
    assert (summary["dropped"], set(summary["cleared_of"])) == ({"benchmark_overlap": 5}, {*BUILT_IN, *read})
