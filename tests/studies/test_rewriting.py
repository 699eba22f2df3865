from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pypinyin import lazy_pinyin

from chinese_electra import UserError
from chinese_electra.studies.probes.robustness import cilin_swaps, confusions, read_lexicon, with_typos


@given(st.text("今天的气很好，a1 😀", max_size=40), st.floats(0, 1), st.randoms(use_true_random=False))
def test_a_homophone_typo_changes_the_writing_and_not_the_sound(text, rate, random):
    changed = with_typos(text, "homophone", rate, random)
    assert list(map(lazy_pinyin, changed)) == list(map(lazy_pinyin, text))
    changeable = sum(character in "今天的气很好" for character in text)
    assert sum(map(str.__ne__, changed, text)) == min(changeable, max(1, round(rate * changeable)))


def test_look_alikes_share_a_part_that_is_more_than_a_radical():
    alike = confusions("look-alike")
    assert {"晴", "情", "请"} <= set(alike["清"]) and "河" not in alike["清"]
    assert with_typos("清", "look-alike", 0.1, Random(0)) in alike["清"]


def test_cilins_swaps_are_other_words_with_a_character_in_common():
    swaps = cilin_swaps()
    assert swaps["价格"] == "价钱" and "已经" not in swaps
    assert len(swaps) > 200 and all(word != other and set(word) & set(other) for word, other in swaps.items())


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("高兴 开心 快乐\n电脑 计算机\n", "utf-8"),
        ('高兴,"开心",快乐\r\n\r\n电脑，计算机,', "gb18030"),
        ("Ga01A01= 高兴 开心 快乐\nBa01A02# 猫 狗\nBo01A27=\t电脑\t计算机", "utf-16"),
    ],
)
def test_a_lexicon_reads_the_same_however_it_was_saved(tmp_path, text, encoding):
    (tmp_path / "words.txt").write_bytes(text.encode(encoding))
    wanted = {"高兴": "开心", "开心": "高兴", "快乐": "高兴", "电脑": "计算机", "计算机": "电脑"}
    assert read_lexicon(tmp_path / "words.txt") == wanted


@pytest.mark.parametrize(("text", "message"), [("高兴 开心\n电脑\n", "line 2: found one word"), ("\n", "words.txt")])
def test_a_bad_lexicon_is_named(tmp_path, text, message):
    (tmp_path / "words.txt").write_text(text, encoding="utf-8")
    with pytest.raises(UserError, match=message):
        read_lexicon(tmp_path / "words.txt")
