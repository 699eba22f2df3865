"""Find advertisements for gambling, sex and forged papers, and leave reports and laws about them alone."""

import re
from collections import defaultdict

import numpy as np

from chinese_electra.corpus.cleaning.batch import TextBatch
from chinese_electra.corpus.cleaning.phrases import PhraseFinder
from chinese_electra.corpus.cleaning.script import in_both_scripts

# What is on sale. A report names these too, but sparsely and without a way to buy.
_WARES = """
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
_LAWFUL_WARES = """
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
# With no pitch it takes a page stuffed with keywords.
_STUFFED_SHARE = 0.4


class SpamFinder:
    def __init__(self) -> None:
        self._illicit = in_both_scripts(_WARES + _PROMISES)
        self._pitches = in_both_scripts(_PITCHES + _PROMISES)
        self._reporting = re.compile("|".join(sorted(in_both_scripts(_REPORTING))))
        phrases = sorted(self._illicit | self._pitches | in_both_scripts(_LAWFUL_WARES), key=len, reverse=True)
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
