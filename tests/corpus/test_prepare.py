import csv
import gzip
import json
import subprocess
import sys

import pytest
import rjieba

from chinese_electra import UserError, prepare
from chinese_electra.corpus.inspect import dump
from chinese_electra.corpus.shards import Corpus
from chinese_electra.corpus.stages import tokenizing

QUICK = {"vocab": "build", "workers": 1}


def split_texts(folder, split):
    corpus = Corpus(folder)
    stream = corpus.stream(corpus.sources[0], split)
    tokens = [corpus.vocabulary.tokens[index] for index in stream.read(0, len(stream))[0]]
    return set("".join(tokens).replace("##", "").split("[SEP]")[:-1])


def test_every_document_is_stored_in_order_with_the_segmenters_words(
    tmp_path, make_documents, write_jsonl, small_pieces
):
    texts = make_documents(300)
    summary = prepare(
        write_jsonl(tmp_path / "a.jsonl", texts), out=tmp_path / "out", overrides={"heldout_share": 0}, **QUICK
    )
    assert list(dump(tmp_path / "out")) == [" ".join(rjieba.cut(text)).lower() for text in texts]
    assert (summary["documents"], summary["dropped"], summary["unknown_rate"]) == (300, {}, 0)
    assert summary["bytes"] / summary["tokens"] < 2.2
    assert {path.name for path in (tmp_path / "out").iterdir()} - {".lock"} == {"corpus.json", "shards", "tokenizer"}


@pytest.mark.slow
def test_the_same_documents_saved_another_way_give_the_same_bytes(
    tmp_path, make_documents, write_jsonl, stored_files, small_pieces
):
    texts = make_documents(300)
    plain = write_jsonl(tmp_path / "a.jsonl", texts)
    (tmp_path / "b.gz").write_bytes(gzip.compress(plain.read_bytes()))
    (tmp_path / "c.txt").write_bytes("\r\n".join(texts).encode("gb18030"))
    with (tmp_path / "d.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([("label", "review"), *enumerate(texts)])
    for start in range(0, 300, 30):
        write_jsonl(tmp_path / "e" / f"{start:03d}.jsonl", texts[start : start + 30], key="content")

    expected = prepare(plain, out=tmp_path / "out", **QUICK)
    for name in ("b.gz", "c.txt", "d.csv", "e"):
        summary = prepare(tmp_path / name, out=tmp_path / f"out-{name}", **QUICK)
        assert stored_files(tmp_path / f"out-{name}") == stored_files(tmp_path / "out"), name
        assert summary["fingerprint"] == expected["fingerprint"]


def test_shards_may_end_inside_a_document(tmp_path, make_documents, write_jsonl, small_pieces, monkeypatch):
    path = write_jsonl(tmp_path / "a.jsonl", make_documents(200))
    whole = prepare(path, out=tmp_path / "whole", **QUICK)
    monkeypatch.setattr(tokenizing, "SHARD_TOKENS", 3001)
    cut = prepare(path, out=tmp_path / "cut", **QUICK)
    assert len(Corpus(tmp_path / "cut").sources[0].train) > 3
    assert list(dump(tmp_path / "cut")) == list(dump(tmp_path / "whole"))
    assert cut["splits"] == whole["splits"]


def test_drops_are_counted_with_file_and_line_across_sources(tmp_path, make_documents, write_jsonl, small_pieces):
    texts = make_documents(200)
    first = write_jsonl(tmp_path / "a.jsonl", texts)
    second = write_jsonl(tmp_path / "b.jsonl", [*make_documents(5, seed=1), texts[150], "Only English words are here."])
    with second.open("a") as file:
        file.write('{"text": broken\n')

    summary = prepare([first, second], out=tmp_path / "clean", **QUICK)
    places = {reason: [(s["file"], s["line"]) for s in samples] for reason, samples in summary["drop_samples"].items()}
    assert places == {
        reason: [(str(second), n)] for n, reason in enumerate(("exact_duplicate", "not_chinese", "bad_record"), 6)
    }
    assert [(source["documents"], source["dropped"]) for source in summary["sources"].values()] == [(200, 0), (5, 3)]
    raw = prepare([first, second], out=tmp_path / "raw", clean=False, **QUICK)
    assert (raw["documents"], raw["dropped"]) == (207, {"bad_record": 1})


def test_cleaning_settings_reach_the_cleaner(tmp_path, make_documents, write_jsonl):
    texts = make_documents(3)
    path = write_jsonl(tmp_path / "a.jsonl", ["這裡的圖書館很安靜。", *texts])
    evaluation = write_jsonl(tmp_path / "task" / "dev.jsonl", texts[:1])
    overrides = {"script": "simplified", "cleaning.benchmarks": str(evaluation.parent), "heldout_share": 0}
    summary = prepare(path, out=tmp_path / "out", overrides=overrides, **QUICK)
    assert "图书馆" in next(dump(tmp_path / "out"))
    assert summary["dropped"] == {"benchmark_overlap": 1}


def test_a_document_keeps_its_split_in_another_corpus(tmp_path, make_documents, write_jsonl):
    texts, options = make_documents(400), {"overrides": {"heldout_share": 0.2}, "clean": False, **QUICK}
    prepare(write_jsonl(tmp_path / "a.jsonl", texts), out=tmp_path / "all", **options)
    prepare(write_jsonl(tmp_path / "b.jsonl", texts[::-2]), out=tmp_path / "half", **options)
    assert 55 < len(split_texts(tmp_path / "all", "heldout")) < 105
    for split in ("train", "heldout"):
        assert set() < split_texts(tmp_path / "half", split) < split_texts(tmp_path / "all", split)


def test_a_single_document_is_always_trained_on(tmp_path, make_documents, write_jsonl):
    for number, text in enumerate(make_documents(6)):
        path = write_jsonl(tmp_path / f"{number}.jsonl", [text])
        summary = prepare(path, out=tmp_path / str(number), clean=False, overrides={"heldout_share": 0.5}, **QUICK)
        assert summary["splits"]["train"]["documents"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": "./absent.txt"}, "absent.txt: no such file"),
        ({"inputs": []}, "at least one input"),
        ({"segmenter": "jeiba"}, "Did you mean 'jieba'"),
        ({"out": None}, "--out is missing"),
        ({"workers": 0}, "--workers"),
        ({"seq_len": 0}, "--seq-len"),
        ({"vocab": "./absent"}, "no such file or folder"),
        ({"overrides": {"scirpt": "simplified"}}, "Unknown setting 'scirpt'.*script"),
        ({"overrides": {"heldout_share": "2"}}, "heldout_share"),
        ({"overrides": {"script": "simplified"}, "clean": False}, "--no-clean"),
        ({"format": "jsnol"}, "Did you mean 'jsonl'"),
        ({"executor": "spark"}, "local, slurm, ray"),
        ({"sbatch": {"partition": "cpu"}}, "--executor slurm"),
        ({"executor": "slurm", "sbatch": {"partition": "cpu\nreboot"}}, "cannot be set"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(tmp_path, write_jsonl, options, message):
    path = write_jsonl(tmp_path / "a.jsonl", ["今天的天气很好。"])
    with pytest.raises(UserError, match=message):
        prepare(**{"inputs": path, "out": tmp_path / "out", **QUICK, **options})
    assert not (tmp_path / "out").exists()


def test_an_empty_corpus_is_refused_and_leaves_the_folder_usable(tmp_path, write_jsonl):
    path = write_jsonl(tmp_path / "a.jsonl", ["Only English words are here."])
    with pytest.raises(UserError, match=r"every document was dropped.*not_chinese: 1.*line 1.*--no-clean"):
        prepare(path, out=tmp_path / "out", **QUICK)
    assert prepare(path, out=tmp_path / "out", clean=False, **QUICK)["documents"] == 1
    (tmp_path / "empty.txt").touch()
    with pytest.raises(UserError, match=r"empty\.txt"):
        prepare(tmp_path / "empty.txt", out=tmp_path / "other", **QUICK)


def test_someone_elses_folder_is_never_written_to(tmp_path, write_jsonl):
    path = write_jsonl(tmp_path / "data" / "work" / "a.jsonl", ["今天的天气很好。"])
    with pytest.raises(UserError, match="holds something else"):
        prepare(path, out=tmp_path / "data", overwrite=True, **QUICK)
    with pytest.raises(UserError, match="lies inside the input"):
        prepare(tmp_path / "data", out=tmp_path / "data" / "corpus", **QUICK)
    assert sorted((tmp_path / "data").rglob("*")) == [path.parent, path]


@pytest.mark.parametrize("pattern", ["*", "*/*.jsonl", "[cw]*", "**/*.jsonl"])
def test_an_output_that_a_glob_would_match_is_refused(tmp_path, write_jsonl, pattern):
    write_jsonl(tmp_path / "work" / "a.jsonl", ["今天的天气很好。"])
    with pytest.raises(UserError, match="lies inside the input"):
        prepare(str(tmp_path / pattern), out=tmp_path / "corpus", **QUICK)


def test_an_output_beside_what_a_glob_matches_is_allowed(tmp_path, write_jsonl):
    write_jsonl(tmp_path / "work" / "a.jsonl", ["今天的天气很好。"])
    assert prepare(str(tmp_path / "w*"), out=tmp_path / "corpus", clean=False, **QUICK)["documents"] == 1


def test_an_output_inside_an_input_named_from_home_is_refused(tmp_path, write_jsonl, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_jsonl(tmp_path / "data" / "a.jsonl", ["今天的天气很好。"])
    with pytest.raises(UserError, match="lies inside the input"):
        prepare("~/data", out="~/data/corpus", **QUICK)


@pytest.mark.slow
def test_the_command_prints_one_json_value_and_imports_nothing_heavy(tmp_path, make_documents, write_jsonl):
    path = write_jsonl(tmp_path / "语料 [1].jsonl", make_documents(20))
    command = ["-X", "importtime", "-m", "chinese_electra", "prepare", path, "--out", tmp_path / "输出 [1]", "--json"]
    result = subprocess.run([sys.executable, *command, "--vocab", "build"], capture_output=True, encoding="utf-8")
    assert json.loads(result.stdout)["sources"]["语料 [1]"]["documents"] == 20
    assert "jsonl, utf-8" in result.stderr
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"torch", "transformers", "datasets", "datatrove", "pandas"}


def test_heavy_losses_repeated_inputs_and_benchmarks_are_announced(
    tmp_path, make_documents, write_jsonl, capsys, monkeypatch
):
    monkeypatch.delenv("CHINESE_ELECTRA_DATA", raising=False)
    path = write_jsonl(tmp_path / "a.jsonl", make_documents(10) + [f"only English, number {n}" for n in range(30)])
    prepare(path, out=tmp_path / "cleaned", **QUICK)
    said = capsys.readouterr().err
    assert "30 of the 40 documents of the source 'a' were dropped" in said
    assert "Keeping out the text of 4 evaluation sets" in said and "more than one input" not in said

    prepare([path, str(tmp_path / "a*.jsonl")], out=tmp_path / "twice", clean=False, **QUICK)
    said = capsys.readouterr().err
    assert "it is stored twice" in said and "were dropped" not in said


def test_a_source_that_falls_short_of_its_budget_is_reported(tmp_path, make_documents, write_jsonl, capsys):
    texts = make_documents(5)
    inputs = [
        write_jsonl(tmp_path / "small.jsonl", texts),
        write_jsonl(tmp_path / "large.jsonl", make_documents(200, 1)),
    ]
    summary = prepare(inputs, out=tmp_path / "out", overrides={"budget_gb": 2e-5}, **QUICK)
    assert summary["short_sources"] == {"small": {"text_bytes": len("".join(texts).encode()), "budget_bytes": 10_000}}
    assert "Warning: The source 'small' had only" in capsys.readouterr().err
