import json
import lzma
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chinese_electra.common.errors import UserError
from chinese_electra.common.schema import build, override
from chinese_electra.corpus.cleaning import Cleaner, CleaningSettings
from chinese_electra.corpus.cleaning.batch import TextBatch
from chinese_electra.corpus.cleaning.filters import REPEAT_NGRAM, repeated_share
from chinese_electra.readers.records import Document, DropLog

PROSE = "清晨的菜市场已经很热闹，卖豆腐的老人把木板擦了一遍又一遍，等着第一位客人。"
MORE = "河对岸新修了一条步道，傍晚常有人带着孩子去看水鸟。"
CLEANER = Cleaner(CleaningSettings())


def clean(text, **settings):
    """Return the kept text or None, the reasons it was dropped for, and the reasons parts were cut for."""
    cleaner = Cleaner(CleaningSettings(**settings)) if settings else CLEANER
    drops, trims = DropLog(), DropLog()
    kept = cleaner.clean([Document(text, "a.txt", 7)], drops, trims)
    assert all((document.file, document.line) == ("a.txt", 7) for document in kept)
    return kept[0].text if kept else None, list(drops.documents), list(trims.documents)


@pytest.mark.parametrize(
    "text",
    [
        PROSE,
        "好吃",
        "很好很好，下次还来！！！！！！！！！！",
        "哈哈哈哈哈哈哈哈哈哈",
        "這間書店開在巷子裡，老闆總是坐在櫃檯後面讀報，客人進門也不抬頭。",
        "佢哋琴日去咗邊度食嘢？我喺屋企等咗你哋好耐，而家先至返嚟。",
        "用 Kubernetes 部署 PostgreSQL 时，先写好 StatefulSet 和 PersistentVolumeClaim。",
        "声明 vector<int> 以后，若 a<b and c>d，就输出 a[i][b] 或 2**8 + 2**9 的值。",
        "我读了<围城>，又查了 AT&T 和 R&D 的资料，网址里有 ?a=1&copy=2 这样的参数。",
        "矩阵 [[1, 2], [3, 4]] 的行列式不为零，所以它可逆。",
        "这批矿石里含有镧、铈、镨、钕、钐、铕、钆、铽、镝、钬、铒、铥、镱。",
        "常见的做法有【炒(chǎo)】【煮(zhǔ)】【煎(jiān)】【炸(zhá)】和【蒸(zhēng)】。",
        "这个字读作茕(qióng)，意思是孤单。",
        "浙江\n登录\n湖北\n登录",
        "山路\n晚风\n一盏灯\n等我回家",
        "警方捣毁一处赌博窝点，查获老虎机十二台，现场还有人在玩百家乐、买六合彩。民警提醒，凡是声称稳赚不赔的都是骗局。"
        f"{PROSE}{MORE}案件还在进一步办理，涉案的房东也已经被带走调查，街道随后组织商户开了一次说明会。"
        "附近的居民说，这间屋子白天从不开门，只有到了夜里才有人进出，大家早就觉得奇怪，却一直没有想到里面是做什么的。"
        "社区打算把空出来的铺面改成阅览室，下个月就动工。",
        "记者发现，所谓兼职刷单日赚千元，加微信交钱以后就没了下文。",
        "第九条 作品的版权所有人可以许可他人转载，并依照约定获得报酬。",
        "编辑：这篇稿子你打算什么时候交？\n作者：下周一。",
        "登录\n输入口令以后，系统会显示首页。",
        "对",
        "原告周**诉称，其与刘**于去年签订合同，住址为某市**区**路。",
        "上周买的**，这周就降到**了，我看**的东西都比这好。",
        "填空：一年里白天最长的一天叫（），它在（）月。",
        "填空题\n填空题：一年里白天最长的一天是（）。",
        "{{会员名}}您好，您的{{商品|名称}}已到店。",
        "函数开头写'''说明文字'''，返回 [[\"甲\"]] 这样的列表。",
        "当m<s>n时另作讨论。网页里<hr>用来画横线，元素<li>是列表项，&nbsp;表示空格。",
        '把内容放在<div>和</div>之间，再写上 `<span class="a">` 与 `**b**`。',
        "银行提示：让您加QQ、许诺轻松赚钱的兼职刷单，全是骗局。",
        "小店信誉第一，可上门服务，可货到付款，加微信预约。",
        "新剧今晚在线播放，前两集免费观看，立即注册即可预约。",
        "问：哪里能看到账单？\n欢迎关注本行公众号\n问：明白了。",
        "请关注医院的公众号，在里面选好科室就能挂号。",
        "帮助\n在线客服\n工作日九点到五点有人值班。",
        "合同写明：\n剧本的改编版权所有\n收益都归编剧。",
        "本文的结论是，网站如有侵权内容而不处理，就要赔偿。",
        "使用方法\n注册\n登录\n上传照片\n分享\n关闭\n做完这些就可以了。",
        "编辑：修改选中的条目\n校对：检查错别字",
        "分享到朋友圈可以再领一张券",
        "先 docker compose up -d --build web db cache 再 make test lint docs",
        "复查 TSH 2.1 FT3 4.4 FT4 15 TPO 12 TG 9 均正常",
        "韩语“감사합니다”就是谢谢。",
        "店员说了句いらっしゃいませ，是欢迎的意思。",
    ],
)
def test_good_text_is_left_alone(text):
    assert clean(text) == (text, [], [])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("<p>&nbsp;</p>", "too_short"),
        ("The market is already busy at dawn, and the 豆腐 seller waits for his first customer.", "not_chinese"),
        ("朝の市場はもう賑やかで、豆腐屋の老人が最初の客を待っている。", "not_chinese"),
        ("京都市東山区の会員さんのご意見とご感想", "not_chinese"),
        ("豆腐 est un aliment très ancien, préparé avec du lait de soja caillé.", "not_chinese"),
        ("他說 the market is already busy at dawn and the seller waits for his first customer", "not_chinese"),
        ("12 34 56 78 90 12 34 56 表", "not_chinese"),
        (PROSE.encode().decode("cp1252", "replace"), "mojibake"),
        (PROSE.encode().decode("latin-1"), "mojibake"),
        (PROSE.encode("gbk").decode("latin-1"), "mojibake"),
        (PROSE.encode().decode("gbk", "replace"), "mojibake"),
        (PROSE.encode("gbk").decode("utf-8", "replace"), "mojibake"),
        ("锟斤拷锟斤拷锟斤拷一锟斤拷", "mojibake"),
        ("好评" * 30, "repetitive"),
        (PROSE * 8, "repetitive"),
        (f"{PROSE}\n" * 500, "repetitive"),
        ("真人荷官在线发牌，百家乐注册送彩金，提现秒到，加微信了解。", "spam"),
        ("線上賭場新開張，百家樂註冊送彩金，穩賺不賠。", "spam"),
        ("网站首页\n关于我们\n橡胶制品\n联系我们", "boilerplate"),
    ],
    ids=lambda value: value[:12],
)
def test_each_drop_has_its_reason(text, reason):
    assert clean(text) == (None, [reason], [])


def test_length_limits_are_inclusive():
    assert clean(PROSE, min_characters=len(PROSE), max_characters=len(PROSE))[0] == PROSE
    assert clean(PROSE, max_characters=len(PROSE) - 1)[1] == ["too_long"]
    assert clean(PROSE, min_characters=len(PROSE) + 1)[1] == ["too_short"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('<div class="a"><p>第一段<b>很短</b></p><P>第二段<br/>换行</P></div>', "第一段很短\n第二段\n换行"),
        ("前文<script>if (a<b) { go() }</script><!-- 注释 --><style>p {}</style>后文", "前文后文"),
        ('正文<ref name="a"/>继续<ref>某书第三页</ref>结束', "正文继续结束"),
        ("他说&ldquo;好&rdquo;&hellip;&#20320;&#x597D;&amp;nbsp;甲&amp;乙&#8203;", "他说“好”…你好 甲&乙"),
        ("&lt;p&gt;转义过的段落&lt;/p&gt;", "转义过的段落"),
        ("[b]加粗[/b]和[url=http://example.com]链接[/url][img]a.png[/img]", "加粗和链接"),
        ("## 标题\n见[说明](https://example.com/a_(b))和**重点**![图](a.png)", "标题\n见说明和重点"),
        ("== 历史 ==\n'''茶'''（）产于[[云南省|云南]]{{来源请求|date=2020}}[[Category:饮料]]", "历史\n茶产于云南"),
        ("这款-{zh-cn:软件;zh-tw:軟體}-跑了十公-{里}-", "这款软件跑了十公里"),
        ("味道不错<br>下次再来<p>标签：<span>甜品</span></p>", "味道不错\n下次再来\n标签：甜品"),
        ("**注意**：先关电源，再**慢慢**拆开，联系张**或李**。", "注意：先关电源，再慢慢拆开，联系张**或李**。"),
        (
            "写法如下\n```sh\n# 注释\n写<b>好</b>\n```\n<b>完毕</b>",
            "写法如下\n# 注释\n写<b>好</b>\n完毕",
        ),
        ("绿茶\n绿茶（）是不经发酵的茶。", "绿茶\n绿茶是不经发酵的茶。"),
        ("公司動(dòng)態(tài)與(yǔ)關(guān)于產(chǎn)品的說(shuō)明", "公司動態與關于產品的說明"),
    ],
    ids=range(14),
)
def test_markup_goes(text, expected):
    kept, dropped, trimmed = clean(text)
    assert (kept, dropped, trimmed[0]) == (expected, [], "markup")


def test_invisible_characters_go():
    text = "\ufeff零\u200b宽\x00字\x1b[31m符\u202e\ue000\ufffd\ud800\r\n二行\u2028三行"
    assert clean(text) == ("零宽字符\n二行\n三行", [], ["invisible_characters"])


@pytest.mark.parametrize(
    "opening", ["<script>", "<!--", "<a b=", "[[", "{{字", "-{", "[字](http:", "[img]", "**", "== ", "```\n", "{{字|"]
)
def test_unclosed_markup_is_text(opening):
    """Long enough that a pattern which looked for the end from every opening would not finish."""
    text = f"{opening}中文中文中文" * 20_000
    assert clean(text, max_repeated_share=1)[0].count("中文") == 60_000


@pytest.mark.parametrize(
    "lines",
    [
        "（责任编辑：某某）",
        "責任編輯：某某",
        "编辑：王小米 校对：李一",
        "【打印】【关闭】",
        "欢迎关注我们的公众号，获取更多资讯！",
        "本文来自网络，如有侵权请联系删除。",
        "当前位置：首页 > 新闻 > 本地",
        "上一篇：怎样挑选西瓜",
        "上一页 [1] [2] [3] 下一页",
        "分享到：微信 微博",
        "版权所有 某某公司 京ICP备00000000号",
        "Copyright © 2020 Example. All Rights Reserved.",
        "转载请注明出处。",
        "首页 | 关于我们 | 橡胶制品 | 联系我们",
        "首页\n橡胶制品\n塑料制品\n联系我们",
        "返回頂部",
        "首页\n智能\n商业\n科技\n酒店",
        "某网首页 > 娱乐 > 正文",
    ],
)
def test_boilerplate_is_cut_from_around_the_article(lines):
    assert clean(f"{lines}\n{PROSE}\n{lines}") == (PROSE, [], ["boilerplate"])


def test_one_garbled_line_costs_only_itself():
    garbled = "菜市场已经很热闹".encode().decode("latin-1")
    assert clean(f"{PROSE}\n{garbled}\n{MORE}") == (f"{PROSE}\n{MORE}", [], ["invisible_characters", "mojibake"])


def han_text(length, seed=0):
    return "".join(random.Random(seed).choices(sorted(set(PROSE + MORE) - set("，。")), k=length))


def test_an_article_repeated_under_every_picture_is_kept_once():
    article = han_text(250)
    assert clean("\n".join([article] * 9)) == (article, [], ["repeated_line"])


@pytest.mark.parametrize(("length", "copies"), [(30, 1), (30, 4), (5000, 1), (5000, 2), (3000, 5), (7, 4000)])
def test_repeated_share_agrees_with_a_plain_count(length, copies):
    text = han_text(length) * copies
    ngrams = [text[start : start + REPEAT_NGRAM] for start in range(len(text) - REPEAT_NGRAM + 1)]
    expected = (len(ngrams) - len(set(ngrams))) / len(text)
    tolerance = 1e-9 if len(text) < 500 else 0.08
    assert repeated_share(TextBatch([PROSE, text, ""]))[1] == pytest.approx(expected, abs=tolerance)


def test_filters_can_be_turned_off():
    off = {"strip_markup": False, "strip_boilerplate": False, "drop_spam": False, "min_chinese_share": 0}
    for text in ["<p>English</p>", "返回顶部", "好评" * 30, "百家乐注册送彩金，加微信", "锟斤拷" * 4]:
        assert clean(text, **off, max_mojibake_share=1, max_repeated_share=1) == (text, [], [])


def test_width_and_script_are_normalised_on_request():
    text = "頭髮長了３．５％，ＧＤＰ（估計）呢？"
    assert clean(text)[0] == text
    assert clean(text, normalize_width=True, script="simplified")[0] == "头发长了3.5%，GDP（估计）呢？"
    assert clean("因为头发发展得快", script="traditional")[0] == "因為頭髮發展得快"


@pytest.mark.parametrize(
    ("found", "masked"),
    [
        ("13800138000", "<phone>"),
        ("+86 138-0013-8000", "<phone>"),
        ("１３８００１３８０００", "<phone>"),
        ("010-12345678", "<phone>"),
        ("（02）2345-6789", "<phone>"),
        ("0912-345-678", "<phone>"),
        ("11010519491231002X", "<id>"),
        ("A123456789", "<id>"),
        ("li.si+news@mail.example.com", "<email>"),
        ("13800138000@example.com", "<email>"),
        ("13800138000元", None),
        ("3.13800138000", None),
        ("2019-2020", None),
        ("9787020002207", None),
        ("123456789012345678", None),
    ],
)
def test_personal_data_is_masked_on_request(found, masked):
    text = f"请记下这一条内容{found}以免忘记。"
    assert clean(text)[0] == text
    assert clean(text, mask_personal_data=True)[0] == text.replace(found, masked or found)


def test_samples_are_masked_too():
    drops, trims = DropLog(), DropLog()
    texts = ["call 13800138000 now", f"{PROSE}\n版权所有 13800138000"]
    Cleaner(CleaningSettings(mask_personal_data=True)).clean([Document(text, "", 1) for text in texts], drops, trims)
    assert drops.samples["not_chinese"][0].text == "call <phone> now"
    assert trims.samples["boilerplate"][0].text == "版权所有 <phone>"


FRAGMENTS = [
    PROSE,
    MORE,
    "\n",
    "首页",
    "联系我们",
    "<p>",
    "<!--",
    "-->",
    "[[",
    "]]",
    "&#10;",
    "锟斤拷",
    "百家乐",
    "加微信",
    " ",
    "`",
    "13800138000",
]
MASKING = Cleaner(CleaningSettings(mask_personal_data=True))


@given(st.lists(st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=4), max_size=12).map("".join), max_size=8))
def test_every_document_and_character_is_accounted_for_whatever_its_neighbours(texts):
    documents = [Document(text, "", number) for number, text in enumerate(texts)]
    together, apart, trims = DropLog(), DropLog(), DropLog()
    kept = MASKING.clean(documents, together, trims)
    assert kept == [one for document in documents for one in MASKING.clean([document], apart)]
    assert together == apart
    assert len(kept) + together.documents.total() == len(texts)
    lost = sum(map(len, texts)) - sum(len(document.text) for document in kept)
    assert lost == together.characters.total() + trims.characters.total()


def test_settings_come_from_plain_values_and_are_checked():
    settings = build(CleaningSettings, {"script": "simplified", "benchmarks": "tasks"}, "recipe.yaml")
    assert override(settings, {"drop_spam": "false"}) == CleaningSettings(
        script="simplified", benchmarks=("tasks",), drop_spam=False
    )
    for key, value in [("min_chinese_share", 30), ("near_duplicate_similarity", 0.2), ("min_characters", -1)]:
        with pytest.raises(UserError, match=f"recipe.yaml: {key}.*found {value}"):
            build(CleaningSettings, {key: value}, "recipe.yaml")


@pytest.mark.parametrize(
    "source", ["wikipedia_zh", "news_xinwenlianbo", "laws_prc", "laws_taiwan", "talks_taiwan", "reviews_books"]
)
def test_real_text_loses_at_most_two_percent(shared_data, source):
    with lzma.open(shared_data / "corpus" / f"{source}.jsonl.xz") as file:
        documents = [Document(json.loads(line)["text"], source, 1) for line in file.readlines(4_000_000)]
    kept = CLEANER.clean(documents, DropLog())
    assert len(kept) >= 0.98 * len(documents)
    assert sum(len(one.text) for one in kept) >= 0.98 * sum(len(one.text) for one in documents)
