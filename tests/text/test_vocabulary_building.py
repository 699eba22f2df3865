from transformers import AutoTokenizer

from chinese_electra.text.vocabulary import LookupTokenizer
from chinese_electra.text.vocabulary_building import TextCounts, build_vocabulary

TEXT = "他说：“Café 的 Wi-Fi 很快……”\n１９９８年，한국어とかな😀 x²。" + "ThinkPad 很好。" * 20


def built(*texts):
    total = TextCounts()
    for text in texts:
        counts = TextCounts()
        counts.count(text)
        total.merge(counts)
    return build_vocabulary(total)


def test_it_covers_its_text_in_the_stock_tokenizer(tmp_path):
    vocabulary = built(TEXT)
    vocabulary.save(tmp_path)
    tokens = AutoTokenizer.from_pretrained(tmp_path).tokenize(TEXT)
    assert "[UNK]" not in tokens
    assert {"“", "”", "thinkpad"} <= set(tokens)
    assert len(set(vocabulary.tokens)) == len(vocabulary) < 250


def test_it_does_not_depend_on_how_the_text_is_divided():
    assert built(*reversed(TEXT.split("\n"))) == built(TEXT)


def test_only_the_rarest_ten_thousandth_is_left_out():
    vocabulary = built("的" * 20_000 + "甲乙丙丁丁丁")
    assert len(LookupTokenizer(vocabulary).encode("甲乙丙丁").unknown) == 2
    assert "丁" in vocabulary.ids


def test_latin_text_and_common_marks_are_covered_even_if_unseen():
    assert LookupTokenizer(built("你好")).encode("“Zebra42”！").unknown == []


def test_no_identifier_becomes_a_token_whole_or_in_parts():
    secrets = ["13912345678", "139 2468 1357", "010-87654321", "32010219880305117X", "lihuahua@example.org", "@xiaoyu"]
    secrets += ["１５９７５３４８６２０", "zhangwei88", "a3f9c2e7b1", "微信号：maomaochong", "E2468"]
    secrets += ["135\u200b7924\u200b6801", "①③⑤⑦⑨②④⑥⑧①", "微信ID：xiaotuzi", "QQ号 lanjingling", "josé@example.org"]
    secrets += ["wangfang(at)例子", "liuyang @ 例子", "chenjing@例子.中国"]
    text = "请联系" + "，".join(secrets) + "。2024年的 Linux 用 sha256。"
    vocabulary = built(text * 50)
    pieces = {token for token in vocabulary.tokens if len(token.removeprefix("##")) > 1 and token[0] != "["}
    assert pieces == {"2024", "linux", "sha256", "id", "at", "qq"}
    assert LookupTokenizer(vocabulary).encode(text).unknown == []
