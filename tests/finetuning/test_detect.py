import json
import re
import shutil

import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from chinese_electra import UserError, detect
from chinese_electra.cli.main import app
from chinese_electra.finetuning import detect as cutting

TEXT = "中国人民的新年"


def test_scores_and_suggestions_are_the_stock_models(toy_pair):
    flags = detect(toy_pair, TEXT, threshold=0)["flagged"]
    inputs = transformers.AutoTokenizer.from_pretrained(toy_pair / "discriminator")(TEXT, return_tensors="pt")
    with torch.no_grad():
        logits = transformers.AutoModelForPreTraining.from_pretrained(toy_pair / "discriminator")(**inputs).logits
    assert [flag["score"] for flag in flags] == pytest.approx(logits[0, 1:-1].sigmoid().tolist(), abs=1e-4)
    guesses = transformers.pipeline("fill-mask", str(toy_pair / "generator"))("中国[MASK]民的新年", top_k=30)
    others = [each for each in guesses if re.fullmatch("[一-鿿]", each["token_str"]) and each["token_str"] != "人"][:3]
    assert flags[2]["suggestions"] == [
        {"text": each["token_str"], "score": pytest.approx(each["score"], abs=1e-4)} for each in others
    ]
    middle = sorted({flag["score"] for flag in flags})[2] - 5e-5  # the scores are rounded
    assert detect(toy_pair, TEXT, threshold=middle)["flagged"] == [flag for flag in flags if flag["score"] > middle]


def test_offsets_hold_through_windows_lines_and_odd_characters(toy_pair):
    text = "😀 Café，\t中国\u200b人民\r\n\r\n" + "新年，ＡＢ𠮷的 " * 200 + "\n[MASK]中"
    flags = detect(toy_pair, text, threshold=0, suggestions=0)["flagged"]
    assert [flag["start"] for flag in flags] == [index for index, each in enumerate(text) if each in TEXT]
    for flag in flags:
        assert (
            text[flag["start"] : flag["end"]] == flag["text"] == text.split("\n")[flag["line"] - 1][flag["column"] - 1]
        )


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8-sig", "\r\n"), ("gb18030", "\n"), ("utf-16", "\r")])
def test_a_file_reads_the_same_however_it_was_saved(toy_pair, tmp_path, encoding, line_end):
    lines = [TEXT, "", "  我们的国家。"]
    (tmp_path / "a.txt").write_bytes(line_end.join(lines).encode(encoding))
    assert detect(toy_pair, file=tmp_path / "a.txt", threshold=0) == detect(toy_pair, "\n".join(lines), threshold=0)


@given(st.text("中。a\r\n", max_size=40), st.integers(1, 12_000))
def test_passages_cover_a_text_and_know_their_place(text, stretch):
    text = text.replace("a", "长" * stretch)
    found = list(cutting.passages(cutting.lines_of(text)))
    assert "".join(each.text for each in found) == re.sub("[\r\n]", "", text)
    assert all(text.startswith(each.text, each.start) and len(each.text) <= 20_000 for each in found)


def test_a_discriminator_alone_flags_and_suggests_nothing(toy_pair, tmp_path, capsys):
    alone = shutil.copytree(toy_pair / "discriminator", tmp_path / "alone")
    paired = detect(toy_pair, TEXT, threshold=0)["flagged"]
    assert detect(alone, TEXT, threshold=0)["flagged"] == [flag | {"suggestions": []} for flag in paired]
    assert "Nothing will be suggested" in capsys.readouterr().err


def test_mistakes_are_named(toy_pair, tmp_path):
    assert detect(toy_pair, "")["flagged"] == []
    for arguments, options, message in (
        ((toy_pair / "generator", TEXT), {}, "cannot detect"),
        ((toy_pair,), {}, "TEXT or --file"),
        ((toy_pair, TEXT), {"threshold": 50}, "from 0 to 1"),
        ((toy_pair,), {"file": tmp_path / "absent.txt"}, "absent.txt"),
        ((toy_pair, "中\udcff"), {}, "character 2"),
    ):
        with pytest.raises(UserError, match=message):
            detect(*arguments, **options)


def test_the_command_colours_its_flags_and_keeps_the_text_as_text(toy_pair):
    arguments = ["detect", str(toy_pair), "中\x1b[2J[red]a", "--threshold", "0"]
    shown = CliRunner().invoke(app, arguments, env={"FORCE_COLOR": "1", "TERM": "xterm", "NO_COLOR": None}).stdout
    assert re.search(r"\x1b\[1;3[13]m\[中\]", shown) and "[red]a" in shown and "\x1b[2J" not in shown
    assert json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)["flagged"][0]["end"] == 1
