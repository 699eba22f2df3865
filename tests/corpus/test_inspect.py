import json

import pytest

from chinese_electra import UserError, inspect, prepare
from chinese_electra.corpus import inspect as inspection
from chinese_electra.corpus.inspect import drops_view

TEXTS = [
    "他说：“我们喜欢Tokenizers。”\n填入[MASK]即可。",
    "图书馆\u2028很安静。",
    "\x1b[31m[bold]Only English words here.",
]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory, write_jsonl):
    folder = tmp_path_factory.mktemp("inspect")
    path = write_jsonl(folder / "a.jsonl", TEXTS[:2])
    prepare(path, out=folder / "out", clean=False, workers=1, overrides={"heldout_share": 0})
    return folder / "out"


def test_the_dump_has_a_document_a_line(corpus, run_cli, monkeypatch):
    lines = ["他 说 ： [UNK] 我们 喜欢 tokenizers 。 [UNK] 填入 [ mask ] 即可 。", "图书馆 很 安静 。"]
    assert run_cli("inspect", corpus, "--dump", env={"LC_ALL": "C", "PYTHONUTF8": "0"}).stdout.splitlines() == lines
    monkeypatch.setattr(inspection, "_TOKENS_PER_READ", 3)
    assert list(inspection.dump(corpus)) == lines


def test_the_statistics_agree_with_the_stock_tokenizer(corpus, run_cli):
    from transformers import AutoTokenizer

    stock = AutoTokenizer.from_pretrained(corpus / "tokenizer", split_special_tokens=True)
    tokens = [token for text in TEXTS[:2] for token in stock.tokenize(text)]
    summary = json.loads(run_cli("inspect", corpus, "--json").stdout)
    assert (summary["documents"], summary["tokens"], summary["dropped"]) == (2, len(tokens), {})
    assert summary["unknown_rate"] == tokens.count("[UNK]") / len(tokens)
    assert summary["unknown_characters"] == {"“": 1, "”": 1}
    assert summary["lengths"] == {"8": 1, "32": 1}


def test_the_plain_view_ends_with_a_masked_sample(corpus, capsys):
    from chinese_electra.cli.inspect import command

    command(corpus)
    view, sample = capsys.readouterr().out.split("⟦ ⟧:")
    assert "U+201C" in view
    assert "⟦" in sample


def test_dropped_text_cannot_drive_the_terminal(tmp_path, write_jsonl):
    summary = prepare(write_jsonl(tmp_path / "a.jsonl", TEXTS), out=tmp_path / "out", vocab="build", workers=1)
    summary["drop_samples"]["not_chinese"][0]["text"] = TEXTS[2]
    assert list(drops_view(summary))[1].endswith(r"a.jsonl:3: \x1b[31m[bold]Only English words here.")


def test_a_missing_or_cut_corpus_is_refused(tmp_path, write_jsonl):
    with pytest.raises(UserError, match="no such folder"):
        inspect(tmp_path / "out")
    prepare(write_jsonl(tmp_path / "a.jsonl", TEXTS), out=tmp_path / "out", vocab="build", workers=1)
    next((tmp_path / "out" / "shards").glob("*.ids")).write_bytes(b"ab")
    with pytest.raises(UserError, match="has 2 bytes"):
        inspect(tmp_path / "out")
