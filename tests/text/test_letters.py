import re
import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from chinese_electra.corpus.cleaning.batch import Letters, TextBatch, letter_table
from chinese_electra.text.letters import letters, text_key

TEXTS = st.text("好坏ａＡaA１1ÉéДд， !_\n👍\uf900\u8c48\U00020000", max_size=4)


@given(TEXTS)
def test_letters_agree_with_unicode_normalisation(text):
    assert letters(text) == re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).lower())


@given(TEXTS, TEXTS)
def test_cleaning_calls_the_same_texts_equal(first, second):
    hashes = [Letters(TextBatch([text]), letter_table()).hashes.tolist() for text in (first, second)]
    assert (hashes[0] == hashes[1]) == (letters(first) == letters(second))


def test_symbols_alone_are_told_apart():
    assert text_key("👍") != text_key("👎")
    assert text_key("好👍") == text_key("好")
