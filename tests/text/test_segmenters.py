import json
import subprocess
import sys
from fnmatch import fnmatch
from itertools import pairwise

import numpy as np
import pytest
import rjieba
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.speed.segmenters import read_treebank, train_ltp, word_f1
from chinese_electra.common.errors import UserError
from chinese_electra.text.segmenters import load_segmenter, resolve_segmenter
from chinese_electra.text.vocabulary import SPECIAL_TOKENS, Vocabulary

TEXTS = st.lists(
    st.sampled_from(
        ["我们", "喜欢", "图书馆", "1", "2.5", " ", "\n", "\r\n", "。", "a", "😀", "𠀀", "\0", "\u200b", "한"]
    ),
    max_size=20,
).map("".join)


def words(segmenter, text):
    return [text[a:b] for a, b in pairwise([*np.flatnonzero(segmenter.word_starts(text)), len(text)])]


def segmenter_named(name, **options):
    return load_segmenter(resolve_segmenter(name, **options))


@pytest.fixture(scope="module")
def jieba_segmenter():
    return segmenter_named("jieba")


@pytest.fixture(scope="module")
def ltp_folder(tmp_path_factory):
    pytest.importorskip("ltp_extension")
    sentences = [
        ["我们", "喜欢", "图书馆", "。"],
        ["图书馆", "喜欢", "我们", "。"],
        ["我们", "有", "12", "本", "书"],
    ] * 10
    return train_ltp([("", sentence) for sentence in sentences], tmp_path_factory.mktemp("ltp"))


@given(TEXTS, st.integers(1, 300))
def test_rjiebas_words_come_back_from_the_offsets(text, repeats):
    """White space has no tokens, so it does not matter how it is divided."""
    ours, theirs = words(segmenter_named("rjieba"), text * repeats), rjieba.cut(text * repeats)
    assert [word for word in ours if not word.isspace()] == [word for word in theirs if not word.isspace()]


def test_a_word_of_over_255_characters_keeps_later_offsets_right():
    assert words(segmenter_named("rjieba"), "a" * 300 + "我们喜欢") == ["a" * 300, "我们", "喜欢"]


def test_the_default_is_within_one_f1_of_jieba(jieba_segmenter, shared_data):
    dev = read_treebank(shared_data / "tasks" / "ud_gsdsimp" / "zh_gsdsimp-ud-dev.conllu.gz")
    reference = word_f1(jieba_segmenter, dev)
    assert reference > word_f1(segmenter_named("none"), dev) + 30
    assert word_f1(segmenter_named("rjieba"), dev) > reference - 1


def test_a_user_dictionary_is_read_however_it_was_saved(jieba_segmenter, tmp_path):
    (tmp_path / "words.txt").write_bytes("喜欢图书\t9000\tn\r\n\r\n这是我们自己的词 10\r\n".encode("gbk"))
    taught = segmenter_named("jieba", user_dictionaries=[tmp_path / "words.txt"])
    assert words(taught, "我们喜欢图书") == ["我们", "喜欢图书"]
    assert words(jieba_segmenter, "我们喜欢图书") == ["我们", "喜欢", "图书"]


def test_jieba_loads_quietly_without_pkg_resources_and_leaves_no_cache(tmp_path):
    script = (
        "import sys, tempfile; sys.modules['pkg_resources'] = None; tempfile.tempdir = sys.argv[1]\n"
        "from chinese_electra.text.segmenters import *\n"
        "print(load_segmenter(SegmenterSettings('jieba')).word_starts('\\u6211\\u4eec').tolist())"
    )
    result = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert (result.stdout, result.stderr, list(tmp_path.iterdir())) == ("[True, False]\n", "", [])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("jeiba", {}, "Did you mean 'jieba'"),
        ("rjieba", {"user_dictionaries": ["words.txt"]}, "--segmenter jieba"),
        ("jieba", {"user_dictionaries": ["absent.txt"]}, "absent.txt"),
        ("none", {"ltp_model": "model"}, "--segmenter ltp"),
    ],
)
def test_wrong_choices_are_refused(name, options, message):
    with pytest.raises(UserError, match=message):
        resolve_segmenter(name, **options)


def test_ltp_segments_and_never_fuses_across_a_space(ltp_folder):
    segmenter = segmenter_named("ltp", ltp_model=ltp_folder)
    assert words(segmenter, "我们喜欢图书馆。1 2") == ["我们", "喜欢", "图书馆", "。", "1", " ", "2"]
    assert words(segmenter, "我们喜欢图书馆" * 3000).count("图书馆") > 2800
    assert segmenter.fallbacks == 0


@given(TEXTS, TEXTS)
def test_ltps_words_do_not_depend_on_other_lines(ltp_folder, first, second):
    segmenter = segmenter_named("ltp", ltp_model=ltp_folder)
    apart = [*segmenter.word_starts(first), True, *segmenter.word_starts(second)]
    assert segmenter.word_starts(f"{first}\n{second}").tolist() == apart


def test_words_that_do_not_add_up_fall_back_to_single_tokens(ltp_folder):
    segmenter = segmenter_named("ltp", ltp_model=ltp_folder)
    segmenter._cut = lambda sentences: [["我们", "。"] for _ in sentences]
    assert words(segmenter, "我们。喜欢。") == ["我们", "。", "喜", "欢", "。"]
    assert segmenter.fallbacks == 1


def test_a_folder_that_is_no_ltp_model_is_refused(ltp_folder, tmp_path):
    with pytest.raises(UserError, match="holds no LTP segmenter"):
        resolve_segmenter("ltp", ltp_model=tmp_path)


def test_a_neural_ltp_model_runs_on_this_transformers(tmp_path, capsys):
    """Its head is set to say "inside a word" everywhere, so each stretch that LTP is shown is one word."""
    utilities = pytest.importorskip("ltp_core.models.utils")
    import torch

    vocabulary = Vocabulary((*SPECIAL_TOKENS, *"我们喜欢。"))
    shape = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    target, models = "_ltp_target_", "ltp_core.models"
    config = {
        target: f"{models}.ltp_model.LTPModule",
        "backbone": {
            target: f"{models}.utils.load_transformers",
            "config": {"model_type": "electra", "vocab_size": len(vocabulary), **shape},
        },
        "processor": {"cws": {target: f"{models}.processor.TokenOnly"}},
        "heads": {"cws": {target: f"{models}.components.token.MLPTokenClassifier", "input_size": 8, "num_labels": 4}},
    }
    weights = utilities.instantiate(config).state_dict()
    bias = next(name for name in reversed(weights) if name.endswith("bias"))
    weights[bias] = torch.tensor([0.0, 100.0, 0.0, 0.0])
    torch.save(weights, tmp_path / "pytorch_model.bin")
    vocabulary.save(tmp_path)
    record = {"nerual": True, "model": config, "vocabs": {"cws": ["B-W", "I-W", "E-W", "S-W"]}}
    (tmp_path / "config.json").write_text(json.dumps(record))

    segmenter = segmenter_named("ltp", ltp_model=tmp_path)
    assert words(segmenter, "我们。喜欢 \u200b") == ["我们。", "喜欢", " ", "\u200b"]
    assert [len(word) for word in words(segmenter, "我" * 600)] == [160, 160, 160, 120]
    assert (segmenter.fallbacks, capsys.readouterr().out) == (0, "")


def test_only_the_segmenter_of_a_perceptron_model_is_downloaded(ltp_folder, tmp_path, monkeypatch):
    published = {path.name: path.read_bytes() for path in ltp_folder.iterdir()} | {"ner_model.bin": b"large"}

    def snapshot_download(repository, allow_patterns=("*",), local_files_only=False):
        for name, content in () if local_files_only else published.items():
            if any(fnmatch(name, pattern) for pattern in allow_patterns or ("*",)):
                (tmp_path / name).write_bytes(content)
        return tmp_path

    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    monkeypatch.setattr("chinese_electra.common.hub.require_hub", lambda *_: None)
    assert segmenter_named("ltp", ltp_model="some/model").word_starts("我们").size == 2
    assert {path.name for path in tmp_path.iterdir()} == {"config.json", "cws.bin"}
