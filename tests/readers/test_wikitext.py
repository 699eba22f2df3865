import pytest
from hypothesis import given
from hypothesis import strategies as st
from saving import dropped_at, read

from chinese_electra.readers.formats.dumps import strip_wikitext


@pytest.mark.parametrize(
    ("source", "prose"),
    [
        ("'''甲'''是[[乙]]和[[丙 (丁)|丙]]", "甲是乙和丙"),
        ("甲{{box|a={{b|[[c]]}}\n|}}乙", "甲乙"),
        ("甲<ref name=a/>乙<ref name='b'>{{cite|x}}注</REF>丙<!-- [[ -->丁", "甲乙丙丁"),
        ("[[File:a.jpg|thumb|[[乙]]的[http://a.b 图]]]甲[[分类:丙]][[en:A]]", "甲"),
        ("甲\n{| class=x\n|-\n| 乙 || {{丙}}\n|}\n丁", "甲 丁"),
        ("-{zh-hant:電腦;zh-hans:计算机;}-和-{干}-和-{H|zh-cn:甲;zh-tw:乙}--{zh-tw:丙}-", "计算机和干和丙"),
        ("甲（{{lang-en|A}}，{{lang|fr|B}}）乙（{{IPAc|x}}）", "甲（A，B）乙"),
        ("== 甲 ==\n* 乙\n#: [http://a.b/c 丙]&nbsp;<b>丁</b>__NOTOC__", "甲 乙 丙 丁"),
        ("甲[[乙，丙<ref>丁", "甲乙，丙丁"),
        ("1<2，a>b，&copy=1", "1<2，a>b，&copy=1"),
    ],
)
def test_markup_goes_and_prose_stays(source, prose):
    assert " ".join(strip_wikitext(source).split()) == prose


@pytest.mark.parametrize(
    "unit", ["{{", "[[", "<ref>", "<!--", "<a ", "[http://", "=", "\n=", "-{", "&#9", "\n{|", "( "]
)
def test_unclosed_markup_repeated_at_length_leaves_the_text_before_it(unit):
    assert strip_wikitext("甲\n" + unit * 50_000).split()[0] == "甲"


@given(
    st.lists(st.sampled_from([*"{}[]|-=:;'<>/&#\n 甲", "{{", "}}", "[[", "]]", "<ref>", "</ref>", "zh-cn:", "lang"]))
)
def test_any_markup_is_survived(parts):
    assert strip_wikitext("开头。\n" + "".join(parts)).startswith("\n开头。")


def test_only_the_latest_text_of_articles_is_read(save):
    pages = [
        "<title>甲</title><ns>0</ns><revision><text>旧</text></revision><revision><text>新</text></revision>",
        "<title>乙</title><ns>0</ns><revision><text>#重定向 [[甲]]</text></revision>",
        "<title>Talk:甲</title><ns>1</ns><revision><text>讨论</text></revision>",
        '<title>丙</title><ns>0</ns><revision><text deleted="deleted" /></revision>',
    ]
    documents, drops = read(
        save("<mediawiki>\n" + "".join(f"<page>{page}</page>\n" for page in pages) + "</mediawiki>")
    )
    assert [document.text for document in documents] == ["甲\n新"]
    assert dropped_at(drops) == {"not_an_article": [3, 4], "no_text": [5]}
