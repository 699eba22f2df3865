import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chinese_electra.corpus.stages.tokenizing import DocumentEncoder
from chinese_electra.text.segmenters import SegmenterSettings, load_segmenter
from chinese_electra.text.vocabulary import SPECIAL_TOKENS, Vocabulary

VOCABULARY = Vocabulary((*SPECIAL_TOKENS, *"我们喜欢图书馆。.ab12", "##a", "##b", "##1", "##2"))
TEXTS = st.lists(st.sampled_from(["我们", "图书馆", "ab", "1.2", " ", "\n", "。", "\u200b", "😀", "𠀀"])).map("".join)


@pytest.fixture(scope="module")
def encoders():
    return {name: DocumentEncoder(VOCABULARY, load_segmenter(SegmenterSettings(name))) for name in ("rjieba", "none")}


def spelled(encoded):
    return "".join(
        "|" * int(start) + VOCABULARY.tokens[i] for i, start in zip(encoded.ids, encoded.starts, strict=True)
    )


def test_words_stay_aligned_after_characters_that_make_no_token_or_several(encoders):
    texts = ["\u200b😀 𠀀AB我们  1.2 1\n图书馆", "\u200b", "喜欢"]
    assert spelled(encoders["rjieba"].encode(texts)) == "|[UNK]|[UNK]|a##b|我们|1.2|1|图书馆|[SEP]|喜欢|[SEP]"
    assert encoders["rjieba"].encode(texts).lengths.tolist() == [13, 0, 2]


def test_without_a_segmenter_only_word_pieces_are_joined(encoders):
    assert spelled(encoders["none"].encode(["我们ab"])) == "|我|们|a##b|[SEP]"


@given(st.lists(TEXTS, min_size=1, max_size=5))
def test_a_document_is_stored_the_same_in_any_company_and_its_ids_under_any_segmenter(encoders, texts):
    together = encoders["rjieba"].encode(texts)
    assert spelled(together) == "".join(spelled(encoders["rjieba"].encode([text])) for text in texts)
    assert np.array_equal(together.ids, encoders["none"].encode(texts).ids)


def test_a_vocabulary_beyond_16_bits_keeps_its_ids():
    large = Vocabulary((*SPECIAL_TOKENS, *(f"unused{n}" for n in range(70_000)), "我"))
    assert DocumentEncoder(large, load_segmenter(SegmenterSettings("none"))).encode(["我"]).ids.tolist() == [70_005, 3]


@pytest.mark.parametrize("unit", ["我们喜欢图书馆ab1.2。", "我们ab", "ab 12 ", "ab.12"])
def test_a_very_long_document_keeps_the_stock_ids(encoders, unit):
    repeats = 140_000 // len(unit)
    encoded = encoders["rjieba"].encode(["我们", unit * repeats, "我们"])
    expected = VOCABULARY.plain_tokenizer().encode(unit * repeats).ids
    assert encoded.lengths.tolist() == [2, len(expected), 2]
    assert encoded.ids[3:-4].tolist() == expected
    if unit.endswith("。"):
        assert encoded.starts[3:-4].tolist() == encoders["rjieba"].encode([unit]).starts[:-1].tolist() * repeats
