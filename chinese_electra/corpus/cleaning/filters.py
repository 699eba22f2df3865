"""Find text that is not worth training on: boilerplate, spam, other languages, mojibake and repetition."""

import re
from collections import defaultdict

import numpy as np

from chinese_electra.corpus.cleaning.batch import (
    BROKEN,
    HAN,
    HIGH_BYTE,
    RARE_HAN,
    SURNAMES,
    SYLLABLE,
    WORD_PART,
    Letters,
    Lines,
    PhraseFinder,
    TextBatch,
    in_both_scripts,
    letter_table,
    ngram_hashes,
)

# --- Find the lines that belong to a web page and not to its article: menus, credits, buttons and notices.

MAX_LINE = 120
MAX_MENU_ITEM = 12
_MIN_KNOWN_MENU_ITEMS = 2
# A link to the home page is evidence enough in a run of this many lines.
_LONG_MENU = 5
# A text of this many lines may end in a footer of several.
_LONG_TEXT = 12
_FOOTER_LINES = 3
_HOME = ("首页", "首頁")

# Words that can only be a link or a button when they have a line to themselves.
_BUTTONS = """
网站首页 返回首页 设为首页 加入收藏 收藏本站 返回顶部 回到顶部 返回列表 返回目录 网站地图 友情链接 相关链接 相关阅读
相关文章 相关新闻 相关推荐 推荐阅读 热门推荐 热门文章 猜你喜欢 阅读全文 阅读原文 展开全文 查看更多 加载更多
打印本页 关闭本页 我要评论 我来说两句 上一页 下一页 上一篇 下一篇 上一章 下一章 分享到
""".split()  # noqa: SIM905
# A site's sections. They may also head a part of an article, and so count only among others of their kind.
_SECTIONS = """
首页 关于我们 联系我们 加入我们 关注我们 公司简介 企业简介 产品中心 产品展示 新闻中心 新闻动态 新闻资讯 行业资讯
行业动态 公司新闻 客户案例 案例展示 人才招聘 招聘信息 诚聘英才 资质荣誉 荣誉资质 下载中心 通知公告 广告服务 手机版
""".split()  # noqa: SIM905
# Instructions, forms and contracts list these too, so a menu needs one of the words above beside them.
_COMMON_ITEMS = """
主页 登录 登入 注册 会员登录 会员注册 免费注册 忘记密码 联系方式 企业文化 成功案例 帮助中心 隐私政策 服务条款
免责声明 版权声明 意见反馈 客户端 购物车 打印 关闭 关闭窗口 收藏 分享 举报 发表评论 在线留言 在线客服 在线咨询
加入书签 点击查看 关注公众号 扫码关注 了解更多 了解详情
""".split()  # noqa: SIM905

_SENTENCE = "，。？！"
_PLAIN = rf"[^{_SENTENCE}]"
_OPEN = r"^[\s(（\[【<]*"
_NAME = rf"(?:[{SURNAMES}小][\u4e00-\u9fff]{{1,2}}|[A-Za-z]\w*)(?![\u4e00-\u9fff])"
# (cues, pattern), in Simplified script. A pattern is tried only on the lines that hold one of its two-character cues.
_NOTICES = [
    ("编辑|责编", rf"{_OPEN}(?:(?:责任|本文|值班|网络|实习)编辑|责编)\s*[:：/|]{_PLAIN}{{0,40}}$"),
    ("编辑|校对", rf"{_OPEN}(?:编辑|校对)\s*[:：/|]+\s*(?:{_NAME}|.{{2,12}}(?:www\.|来源|共找到)){_PLAIN}{{0,36}}$"),
    ("编辑|校对", rf"^[(（\[【](?:编辑|校对)\s*[:：/|]{_PLAIN}{{0,40}}[)）\]】]$"),
    ("来源", rf"{_OPEN}(?:文章|本文|图片|稿件|信息)来源\s*[:：]{_PLAIN}{{0,30}}$"),
    ("来源", rf"^[(（\[【]来源[:：]{_PLAIN}{{0,30}}$"),
    ("间:|间：|数:|数：|量:|量：", rf"{_OPEN}(?:发布时间|更新时间|浏览次数|点击次?数|浏览量)[:：]\s*\d{_PLAIN}*$"),
    ("一篇", rf"{_OPEN}[上下]一篇\s*[:：][^。]*$"),
    ("一页", r"^(?:[\s\d\[\]【】|<>«».]|上一页|下一页|第一页|首页|尾页|末页)+$"),
    ("置:|置：", rf"{_OPEN}[您你]?(?:当前|现在)?(?:所在)?的?位置[:：].*(?:首页|[>＞»])"),
    ("首页", rf"{_OPEN}\w{{0,4}}首页\s*[>＞»|/]{_PLAIN}*$"),
    ("分享", rf"{_OPEN}分享[到至]\s*(?:[:：]{_PLAIN}*|(?:微信|微博|新浪|腾讯|朋友圈|QQ|空间|\W)+)$"),
    ("P备|P证|安备", r"^[^。]*(?:ICP[备证]\s*[\dA-Z]|公网安备\s*\d)"),
    ("版权", rf"^{_PLAIN}{{0,60}}版权所有(?![人者权的])(?:{_PLAIN}*(?:©|\d{{4}}){_PLAIN}*|.*必究.?)$"),
    (
        "©1|©2|© |yr|YR|rv|RV",
        r"^[^。]*(?:©\s*\d{4}|(?i:copyright\s*(?:©|\(c\)|\d{4})|all rights reserved))[^。]*。?$",
    ),
    ("Po", r"^[^。，]*Powered [Bb]y \w[^。，]*$"),
    ("本文|本站|本网", r"本[文站网].{0,30}(?:不代表本[站网]|仅代表作者(?:本人|个人)?观点)"),
    ("本文|本站|本网", r"本[文站网].{0,30}如有侵权.{0,8}(?:请|联系|告知)"),
    ("版权", r"本[文站网]版权[为归].{0,16}[所拥]有"),
    ("看更", r"^返回.{2,6}[，,]查看更多"),
    ("共找|关网", r"^(?:共找到[\d,]+|个相关网页\.)$"),
    ("va|(f|t.", r"^(?:var\s+\w+\s*=.*function\b|document\.write\(|\(function\s*\()"),
]
# A dialogue, a manual or a wrapped paragraph may hold these. They count at a text's ends, or beside other boilerplate.
_AMBIGUOUS_NOTICES = [
    ("版权", rf"^{_PLAIN}{{0,60}}版权所有(?![人者权的]){_PLAIN}*$"),
    ("转载", r"^(?:.{0,30}[，,。\s：:(（])?转载请(?:注明|联系).{0,30}$"),
    ("转载", r"^.{0,30}未经.{0,12}(?:授权|许可|允许).{0,4}(?:不得|禁止|请勿|严禁)转载.{0,12}$"),
    ("维码", r"^.{0,24}(?:扫描|扫码|扫一扫|长按).{0,8}二维码.{0,6}(?:关注|订阅).{0,16}$"),
    ("众号|方微", r"^(?:欢迎|敬请|请|更多.{0,12})关注.{0,16}(?:公众号|官方微[信博])[^，]{0,20}(?:，..更多.{0,10})?$"),
    ("点击", rf"{_OPEN}点击(?:此处|这里|上方|下方|进入|查看){_PLAIN}{{0,16}}(?:更多|全文|原文|关注){_PLAIN}{{0,8}}$"),
]
_WORD_SEPARATORS = re.compile(r"[\s|｜/·:：>»<«\[\]【】()（）-]+")
_HAS_SENTENCE_MARK = re.compile(f"[{_SENTENCE}；,;?!…]")


class BoilerplateFinder:
    def __init__(self) -> None:
        self._buttons = in_both_scripts(_BUTTONS)
        self._site_items = self._buttons | in_both_scripts(_SECTIONS)
        self._menu_items = self._site_items | in_both_scripts(_COMMON_ITEMS)
        self._item_finder = PhraseFinder(self._menu_items)

        patterns_of_cue = defaultdict(list)
        for notices, is_sure in ((_NOTICES, True), (_AMBIGUOUS_NOTICES, False)):
            for cues, pattern in notices:
                compiled = re.compile("|".join(sorted(in_both_scripts([pattern]))))
                for cue in in_both_scripts(cues.split("|")):
                    patterns_of_cue[cue].append((compiled, is_sure))
        self._cue_finder = PhraseFinder(patterns_of_cue)
        self._patterns = list(patterns_of_cue.values())

    def find(self, batch: TextBatch, lines: Lines, flags: np.ndarray) -> np.ndarray:
        """Which lines are boilerplate."""
        sure, ambiguous = np.zeros((2, len(lines)), bool)
        self._mark_notices(batch, lines, sure, ambiguous)
        self._mark_links(batch, lines, flags, sure, ambiguous)
        marked = sure | ambiguous
        has_support = np.roll(marked, 1) | np.roll(marked, -1)
        has_support[lines.first_of_text[:-1]] = has_support[lines.first_of_text[1:] - 1] = True
        long_ends = lines.first_of_text[1:][np.diff(lines.first_of_text) >= _LONG_TEXT]
        has_support[long_ends[:, None] - np.arange(1, _FOOTER_LINES + 1)] = True
        return sure | (ambiguous & has_support)

    def _mark_notices(self, batch: TextBatch, lines: Lines, sure: np.ndarray, ambiguous: np.ndarray) -> None:
        positions, cues = self._cue_finder.find(batch)
        candidates = lines.at(positions)
        is_short = lines.lengths[candidates] <= MAX_LINE
        candidates, cues = candidates[is_short], cues[is_short]
        for line, cue, text in zip(candidates.tolist(), cues.tolist(), lines.texts(candidates), strict=True):
            for pattern, is_sure in self._patterns[cue]:
                if pattern.search(text):
                    (sure if is_sure else ambiguous)[line] = True

    def _mark_links(
        self, batch: TextBatch, lines: Lines, flags: np.ndarray, sure: np.ndarray, ambiguous: np.ndarray
    ) -> None:
        positions, _ = self._item_finder.find(batch)
        candidates = np.unique(lines.at(positions[flags[positions - 1] & HAN == 0]))
        candidates = candidates[lines.lengths[candidates] <= MAX_LINE]
        menu_items = {}
        for line, text in zip(candidates.tolist(), lines.texts(candidates), strict=True):
            if _HAS_SENTENCE_MARK.search(text):
                continue
            words = [word for word in _WORD_SEPARATORS.split(text) if word]
            known = sum(word in self._menu_items for word in words)
            if len(words) == known == 1:
                menu_items[line] = words[0]
                sure[line] |= words[0] in self._buttons
            elif known >= max(_MIN_KNOWN_MENU_ITEMS, len(words) / 4):
                sure[line] |= not self._site_items.isdisjoint(words)
                ambiguous[line] |= known == len(words)
        if menu_items:
            sure |= self._menus(lines, menu_items)

    def _menus(self, lines: Lines, known_items: dict[int, str]) -> np.ndarray:
        """Runs of short, unpunctuated lines with several known menu items among them. Verse and tables have none."""
        is_item = lines.lengths <= MAX_MENU_ITEM
        short = np.flatnonzero(is_item)
        is_item[short] = [not _HAS_SENTENCE_MARK.search(text) for text in lines.texts(short)]
        opens_run = ~is_item
        opens_run[lines.first_of_text[:-1]] = True
        runs = np.cumsum(opens_run)
        lengths = np.bincount(runs, is_item)
        items_of_run = defaultdict(set)
        for line, word in known_items.items():
            if is_item[line]:
                items_of_run[runs[line]].add(word)
        is_menu = np.zeros(len(lengths), bool)
        for run, words in items_of_run.items():
            has_home = any(word.endswith(_HOME) for word in words)
            is_enough = len(words) >= _MIN_KNOWN_MENU_ITEMS or (has_home and lengths[run] >= _LONG_MENU)
            is_menu[run] = is_enough and not self._site_items.isdisjoint(words)
        return is_item & is_menu[runs]


# --- Find advertisements for gambling, sex and forged papers, and leave reports and laws about them alone.

# What is on sale. A report names these too, but sparsely and without a way to buy.
_ILLICIT_GOODS = """
百家乐 六合彩 时时彩 真人荷官 美女荷官 性感荷官 真人视讯 真人娱乐 线上赌场 在线赌场 网上赌场 澳门赌场
博彩平台 博彩网站 北京赛车 幸运飞艇 一肖中特 特码资料 现金棋牌 体育投注 彩票平台 太阳城娱乐 皇冠现金网
成人视频 成人电影 色情视频 激情视频 无码高清 高清无码 无码专区 久久精品 精品久久 人妻少妇 同城约炮 裸聊直播
小姐上门 外围模特 代开增值税 办证刻章 办理假证 代办文凭 代办毕业证 信用卡套现 花呗套现 黑户贷款
刷单兼职 兼职刷单 刷信誉 论文代写 代写论文 包过包拿证 迷奸药 催情药 监听软件
""".split()  # noqa: SIM905
_PROMISES = """
送彩金 首存送 稳赚不赔 包赢不输 日赚千元 日入过千 轻松赚钱 在家赚钱 最新网址 备用网址 保真可验
""".split()  # noqa: SIM905
# Honest businesses say these two kinds as well, so they count only beside one of the two above.
_LAWFUL_GOODS = """
老虎机 娱乐城 棋牌游戏 澳门威尼斯人 澳门新葡京 国产精品 亚洲精品 一区二区 上门服务 代开发票 无抵押贷款
""".split()  # noqa: SIM905
_PITCHES = """
加微信 加我微信 加V信 加vx 加VX 加QQ 加qq 微信号 联系QQ 联系微信 客服QQ 注册送 注册即送 注册就送 开户送
首充送 充值送 提现秒到 秒到账 月入过万 立即注册 点击进入 点击链接 免费领取 免费试玩 免费观看 在线观看 在线播放
官方网址 官网入口 诚信经营 信誉第一 货到付款 当天放款 名额有限
""".split()  # noqa: SIM905
# A warning, a complaint or a verdict may quote an advertisement densely. Advertisers avoid these words.
_REPORTING = """
警方 民警 公安 警察 法院 检察 被告 嫌疑人 诈骗 骗局 骗子 骗术 被骗 受骗 上当 圈套 陷阱 警惕 轻信 违法 非法 犯罪 涉嫌
查处 查获 打击 取缔 严禁 记者 报案 报警 受害
""".split()  # noqa: SIM905
_MIN_DISTINCT_PHRASES = 3
_MIN_COVERED_SHARE = 0.08
# Without a sales pitch, only a page stuffed with keywords is spam.
_STUFFED_SHARE = 0.4


class SpamFinder:
    def __init__(self) -> None:
        self._illicit = in_both_scripts(_ILLICIT_GOODS + _PROMISES)
        self._pitches = in_both_scripts(_PITCHES + _PROMISES)
        self._reporting = re.compile("|".join(sorted(in_both_scripts(_REPORTING))))
        phrases = sorted(self._illicit | self._pitches | in_both_scripts(_LAWFUL_GOODS), key=len, reverse=True)
        self._finder = PhraseFinder(phrases)
        self._phrase = re.compile("|".join(phrases))

    def find(self, batch: TextBatch) -> np.ndarray:
        """Which texts are spam."""
        positions, _ = self._finder.find(batch)
        phrases_of_text = defaultdict(list)
        end = 0
        for owner, position in zip(batch.owners(positions).tolist(), positions.tolist(), strict=True):
            if position >= end and (phrase := self._phrase.match(batch.joined, position)):
                phrases_of_text[owner].append(phrase[0])
                end = phrase.end()

        is_spam = np.zeros(len(batch.texts), bool)
        for owner, phrases in phrases_of_text.items():
            needed_share = _STUFFED_SHARE if self._pitches.isdisjoint(phrases) else _MIN_COVERED_SHARE
            covered_share = sum(map(len, phrases)) / batch.lengths[owner]
            is_spam[owner] = (
                len(set(phrases)) >= _MIN_DISTINCT_PHRASES
                and covered_share >= needed_share
                and not self._illicit.isdisjoint(phrases)
                and not self._reporting.search(batch.texts[owner])
            )
        return is_spam


# --- Tell text in another language from Chinese that is full of terms, commands, readings and quotations.

# Japanese can be two thirds Han characters, so kana must far outweigh them.
_SYLLABLE_WEIGHT = 6
# A text whose Han share is this many times below the minimum is dropped without the slow second check.
_RECHECK_RATIO = 8

_HAN = "\u3400-\u9fff"
_SYLLABLES = "\u3041-\u30fa\u30fc\uac00-\ud7a3"
# It has a Chinese word, and opens or closes in Chinese.
_CHINESE_LINE = re.compile(rf"(?=.*[{_HAN}].*[{_HAN}])(?:[\W\d]{{0,8}}[{_HAN}]|.*[{_HAN}][^\w.]{{0,8}}$)")
_LONGEST_LINE = 500
_PHRASE = re.compile(rf"[^\W{_HAN}{_SYLLABLES}][^{_HAN}{_SYLLABLES}]*")
_WORD = re.compile(r"[^\W_]+")
_GRAMMAR = re.compile(
    r"\b(?:the|of|and|is|are|was|were|that|this|with|you|les?|la|est|une?|der|die|das|und|ist|el|los|que|и|в|на)\b"
    r"|\b[a-zа-я]{3,}[.?!](?: |$)",
    re.IGNORECASE,
)
_SYLLABLE_RUN = re.compile(f"[{_SYLLABLES}]+")
_QUOTED_SYLLABLES = re.compile(f'[「『“‘"《（(][{_SYLLABLES}{_HAN} ]+[」』”’"》）)]')
_ONLY_IN_CHINESE = re.compile("[是们們这這吗嗎呢么麼很没沒说說语]")


def not_chinese(batch: TextBatch, flags: np.ndarray, min_share: float) -> np.ndarray:
    """Which texts have too few Han characters, out of those and other words. `Kubernetes` is one word."""
    han = batch.count(flags & HAN != 0)
    in_word = flags & WORD_PART != 0
    word_ends = np.flatnonzero(in_word[:-1] & ~in_word[1:])
    syllables = np.flatnonzero(flags == SYLLABLE)
    others = np.diff(word_ends.searchsorted(batch.bounds) + _SYLLABLE_WEIGHT * syllables.searchsorted(batch.bounds))
    share = han / np.maximum(han + others, 1)
    for number in np.flatnonzero((share < min_share) & (share >= min_share / _RECHECK_RATIO)).tolist():
        others[number] = max(others[number] - sum(map(_embedded_words, batch.texts[number].split("\n"))), 0)
    return han / np.maximum(han + others, 1) < min_share


def _embedded_words(line: str) -> int:
    """How many fewer words a Chinese line has once each foreign phrase with no grammar of its own counts as one."""
    if len(line) > _LONGEST_LINE or not _CHINESE_LINE.match(line):
        return 0
    phrases = [phrase for phrase in _PHRASE.findall(line) if not _GRAMMAR.search(phrase)]
    fewer = sum(max(len(_WORD.findall(phrase)) - 1, 0) for phrase in phrases)
    unquoted_runs = _SYLLABLE_RUN.findall(_QUOTED_SYLLABLES.sub("", line))
    if len(unquoted_runs) <= len(_ONLY_IN_CHINESE.findall(line)):
        fewer += sum(_SYLLABLE_WEIGHT * len(run) - 1 for run in _SYLLABLE_RUN.findall(line))
    return fewer


# --- Find the lines that were decoded with the wrong encoding before they reached us.

# A rare name or a lost character is no evidence; a line needs this many signs.
_MIN_SIGNS = 4
# Chinese read as Windows-1252 is nearly all high bytes, side by side. European words have few such pairs.
_MAX_BYTE_PAIR_SHARE = 0.25
# Chinese read in another Chinese encoding lands on random characters, most of them rare.
_MAX_RARE_SHARE = 0.4
_MIN_RARE_SIGNS = 8
# A failed decoding is a surer sign than a rare character.
_BROKEN_WEIGHT = 2
# U+FFFD twice, written as UTF-8 and read as GBK.
_TWICE_DECODED = "锟斤拷"


def garbled_lines(batch: TextBatch, lines: Lines, flags: np.ndarray) -> np.ndarray:
    positions = np.flatnonzero(flags & (RARE_HAN | BROKEN | HIGH_BYTE) != 0)
    # The batch ends in a line feed, so every one of these has a next character.
    odd, following = flags[positions], flags[positions + 1]
    byte_pairs = lines.count(positions[odd & following & HIGH_BYTE != 0])
    garbled = (byte_pairs >= _MIN_SIGNS) & (byte_pairs > _MAX_BYTE_PAIR_SHARE * lines.lengths)

    # Garbage comes in runs. A list of chemical elements, or a formula's private symbols, has something in between.
    in_run = following & (HAN | BROKEN) != 0
    broken = lines.count(positions[in_run & (odd & BROKEN != 0)])
    signs = lines.count(positions[in_run & (odd & RARE_HAN != 0)]) + _BROKEN_WEIGHT * broken
    if _TWICE_DECODED in batch.joined:
        texts = lines.texts(np.arange(len(lines)))
        signs += np.array([text.count(_TWICE_DECODED) for text in texts]) * len(_TWICE_DECODED)
    if (signs >= _MIN_RARE_SIGNS).any():
        han = np.add.reduceat(flags & HAN, lines.starts, dtype=np.int32)
        garbled |= (signs >= _MIN_RARE_SIGNS) & (signs > _MAX_RARE_SHARE * (han + broken))
    return garbled


# --- Measure how much of each text repeats itself.

REPEAT_NGRAM = 10
# About this many of a long text's n-grams are examined.
_SAMPLED_NGRAMS = 512


def repeated_share(batch: TextBatch) -> np.ndarray:
    """The letters that end a run of REPEAT_NGRAM letters seen earlier in the same text, as a share of all.

    A long text's distinct n-grams are counted in a sample, chosen by hash so that all copies of one are in or out.
    """
    letters = Letters(batch, letter_table())
    ngrams = np.maximum(letters.counts - REPEAT_NGRAM + 1, 0)
    hashes = ngram_hashes(letters.hashes, REPEAT_NGRAM)
    sample_probs = np.minimum(_SAMPLED_NGRAMS / np.maximum(ngrams, 1), 1)
    limits = np.repeat((sample_probs * np.iinfo(np.uint32).max).astype(np.uint32), letters.counts)
    sampled = hashes <= limits[: len(hashes)]
    straddling = (letters.bounds[1:, None] - np.arange(1, REPEAT_NGRAM)).ravel()
    sampled[straddling[(straddling >= 0) & (straddling < len(hashes))]] = False

    starts = np.flatnonzero(sampled)
    sample_bounds = starts.searchsorted(letters.bounds)
    keys = np.repeat(np.arange(len(ngrams)) << 32, np.diff(sample_bounds)) | hashes.take(starts)
    keys.sort()
    repeats = np.flatnonzero(keys[1:] == keys[:-1]) + 1
    distinct = np.diff(sample_bounds - repeats.searchsorted(sample_bounds)) / sample_probs
    return np.maximum(ngrams - distinct, 0) / np.maximum(letters.counts, 1)
