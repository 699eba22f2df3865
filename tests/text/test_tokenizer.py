import json
import lzma
import sys

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from transformers import AutoTokenizer

from chinese_electra.text.vocabulary import OVERLONG_WORD, LookupTokenizer, Vocabulary
from chinese_electra.text.vocabulary_sources import load_vocabulary

FRAGMENTS = st.one_of(
    st.sampled_from(
        ["[MASK]", "[SEP]", "[UNK]", "##", "iPhone12", "naïve", "e\u0301", "ΟΔΟΣ", "İ", "１９９８", "3.14"]
    ),
    st.sampled_from(
        ["😀", "👨‍👩‍👧", "𠀀", "龘", "\uf900", "한국어", "が", "≠", "\u200b", "\ufffd", "\0", "\u2028", "\x85", " "]
    ),
    st.text("中国人民，。“”—… \n\tab1", max_size=8),
    st.text(max_size=4),
)


@pytest.fixture(scope="module")
def vocabulary():
    return load_vocabulary("bert-base-chinese")


@pytest.fixture(scope="module", params=[True, False], ids=["uncased", "cased"])
def pair(request, vocabulary):
    return LookupTokenizer(Vocabulary(vocabulary.tokens, request.param)), stock_tokenizer(request.param)


def stock_tokenizer(lower_case=True):
    name = "google-bert/bert-base-chinese"
    stock = AutoTokenizer.from_pretrained(name, do_lower_case=lower_case, split_special_tokens=True)
    bare = {"return_attention_mask": False, "return_token_type_ids": False, "verbose": False}
    return lambda text: stock(text, add_special_tokens=False, **bare)["input_ids"]


@settings(max_examples=400)
@given(st.lists(FRAGMENTS, max_size=12).map("".join))
@example("")
@example("a" * 100 + "中" + "a" * 101)
@example("a\u200bb\u0301中\u0301\u200b")
def test_ids_equal_the_stock_tokenizers(pair, text):
    ours, stock = pair
    tokens = ours.encode(text)
    assert tokens.ids.tolist() == stock(text)
    assert (np.diff(tokens.offsets) >= 0).all()


@pytest.mark.slow
def test_characters_of_every_script_agree_inside_a_word_and_alone(vocabulary):
    # Of the large blocks of Han characters and Hangul syllables, every 16th.
    codes = [c for c in range(sys.maxunicode) if c < 0x3400 or 0xF900 <= c < 0x20000 or (c % 16 == 0 and c < 0x32000)]
    text = "".join(f"a{chr(code)}b {chr(code)}中" for code in codes if not 0xD800 <= code < 0xE000)
    assert LookupTokenizer(vocabulary).encode(text).ids.tolist() == stock_tokenizer()(text)


@pytest.mark.slow
def test_ids_equal_the_stock_tokenizers_on_real_text(vocabulary, shared_data):
    """The opening of each source. benchmarks/speed/token_parity.py compares every document."""
    ours, stock = LookupTokenizer(vocabulary), stock_tokenizer()
    paths = sorted((shared_data / "corpus").glob("*.xz"))
    assert paths
    for path in paths:
        with lzma.open(path) as file:
            texts = [json.loads(line)["text"] for line in file.readlines(200_000)]
        assert [ours.encode(text).ids.tolist() for text in texts] == stock(texts)


def test_a_literal_mask_is_text(vocabulary):
    ids = LookupTokenizer(vocabulary).encode("填[MASK]").ids
    assert "".join(vocabulary.tokens[index].removeprefix("##") for index in ids) == "填[mask]"


def test_offsets_and_the_characters_behind_unknown_tokens(vocabulary):
    tokenizer = LookupTokenizer(vocabulary)
    assert tokenizer.encode("我 ok，好").offsets.tolist() == [0, 2, 4, 5]
    unknown = tokenizer.encode("“好 abcᚠd " + "x" * 101).unknown
    assert [tokenizer.missing_character(text) for text in unknown] == ["“", "ᚠ", OVERLONG_WORD]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_line_ends_and_a_trailing_blank_line_do_not_change_a_vocabulary(tmp_path, line_end):
    tokens = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "\u2028", "中")
    (tmp_path / "vocab.txt").write_bytes(line_end.join([*tokens, "  ", ""]).encode())
    assert load_vocabulary(tmp_path).tokens == tokens
