"""Find the lines that belong to a web page and not to its article: menus, credits, buttons and notices."""

import re
from collections import defaultdict

import numpy as np

from chinese_electra.corpus.cleaning.batch import TextBatch
from chinese_electra.corpus.cleaning.characters import HAN
from chinese_electra.corpus.cleaning.lines import Lines
from chinese_electra.corpus.cleaning.phrases import PhraseFinder
from chinese_electra.corpus.cleaning.script import in_both_scripts
from chinese_electra.corpus.cleaning.surnames import SURNAMES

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
_DOUBTFUL_NOTICES = [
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
        for notices, is_sure in ((_NOTICES, True), (_DOUBTFUL_NOTICES, False)):
            for cues, pattern in notices:
                compiled = re.compile("|".join(sorted(in_both_scripts([pattern]))))
                for cue in in_both_scripts(cues.split("|")):
                    patterns_of_cue[cue].append((compiled, is_sure))
        self._cue_finder = PhraseFinder(patterns_of_cue)
        self._patterns = list(patterns_of_cue.values())

    def find(self, batch: TextBatch, lines: Lines, kinds: np.ndarray) -> np.ndarray:
        """Which lines are boilerplate."""
        sure, doubtful = np.zeros((2, len(lines)), bool)
        self._mark_notices(batch, lines, sure, doubtful)
        self._mark_links(batch, lines, kinds, sure, doubtful)
        marked = sure | doubtful
        has_support = np.roll(marked, 1) | np.roll(marked, -1)
        has_support[lines.first_of_text[:-1]] = has_support[lines.first_of_text[1:] - 1] = True
        long_ends = lines.first_of_text[1:][np.diff(lines.first_of_text) >= _LONG_TEXT]
        has_support[long_ends[:, None] - np.arange(1, _FOOTER_LINES + 1)] = True
        return sure | (doubtful & has_support)

    def _mark_notices(self, batch: TextBatch, lines: Lines, sure: np.ndarray, doubtful: np.ndarray) -> None:
        positions, cues = self._cue_finder.find(batch)
        suspects = lines.at(positions)
        is_short = lines.lengths[suspects] <= MAX_LINE
        suspects, cues = suspects[is_short], cues[is_short]
        for line, cue, text in zip(suspects.tolist(), cues.tolist(), lines.texts(suspects), strict=True):
            for pattern, is_sure in self._patterns[cue]:
                if pattern.search(text):
                    (sure if is_sure else doubtful)[line] = True

    def _mark_links(
        self, batch: TextBatch, lines: Lines, kinds: np.ndarray, sure: np.ndarray, doubtful: np.ndarray
    ) -> None:
        positions, _ = self._item_finder.find(batch)
        suspects = np.unique(lines.at(positions[kinds[positions - 1] & HAN == 0]))
        suspects = suspects[lines.lengths[suspects] <= MAX_LINE]
        menu_items = {}
        for line, text in zip(suspects.tolist(), lines.texts(suspects), strict=True):
            if _HAS_SENTENCE_MARK.search(text):
                continue
            words = [word for word in _WORD_SEPARATORS.split(text) if word]
            known = sum(word in self._menu_items for word in words)
            if len(words) == known == 1:
                menu_items[line] = words[0]
                sure[line] |= words[0] in self._buttons
            elif known >= max(_MIN_KNOWN_MENU_ITEMS, len(words) / 4):
                sure[line] |= not self._site_items.isdisjoint(words)
                doubtful[line] |= known == len(words)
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
