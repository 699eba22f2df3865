"""Find the text, pair and label columns of a file: from a flag, else by their names, else by their contents."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from chinese_electra.common.errors import UserError
from chinese_electra.readers.records import Record, quote


@dataclass(frozen=True)
class Columns:
    """Column names, or numbers from 1. For reading comprehension: the passage, the question and the answers."""

    text: str | None = None
    pair: str | None = None
    label: str | None = None

    def given(self) -> list[str]:
        return [name for name in (self.text, self.pair, self.label) if name]


# Customary column names, as `fold` normalises them. Each string is a tier: a match in an earlier tier wins, and two
# matches in one tier are ambiguous.
TEXT_NAMES = (
    "text texta text1 sentence1 sent1 premise question1 query1 文本 文本1 文本a 句子1 句子a 问题1 前提",
    "sentence content review reviewtext comment body abst query title 句子 内容 內容 正文 评论 評論 评论内容 評論內容 "
    "评价内容 文本内容 标题 標題",
)
PAIR_NAMES = ("textpair textb text2 sentence2 sent2 hypothesis question2 query2 文本2 文本b 句子2 句子b 问题2 假设",)
LABEL_NAMES = (
    "label goldlabel 标签 標籤 標簽",
    "labels category class target sentiment polarity intent 类别 類別 分类 分類 情感 情感倾向 情绪 意图",
)
ENTITY_NAMES = ("entities entitylist spans 实体", "label labels")
PASSAGE_NAMES = ("context passage paragraph 篇章 段落 文章 上下文", "text 文本")
QUESTION_NAMES = ("question 问题 問題",)
ANSWER_NAMES = ("answers answer answertext 答案",)
BODY_NAMES = (
    "text content contents body article document passage zhtext 正文 内容 內容 文本",
    "answer review reviewbody comment sentence 评论 評論 评论内容 答 回答",
)
"""The fields that a corpus reads: the document itself, then other prose such as answers and comments."""
_KNOWN_NAMES = {
    name
    for tiers in (TEXT_NAMES, PAIR_NAMES, LABEL_NAMES, ENTITY_NAMES, PASSAGE_NAMES, QUESTION_NAMES, ANSWER_NAMES)
    for tier in (*tiers, *BODY_NAMES)
    for name in tier.split()
}
INDEX_NAMES = {"id", "idx", "index", "no", "unnamed:0", "序号", "编号", "序號", "編號"}
_ANNOTATION_TOOL_NAMES = {"annotator", "annotationid", "createdat", "updatedat", "leadtime", "annotationapprover"}
_CODE_OR_DATE = re.compile(r"[A-Za-z_-]*\d[\dA-Za-z_.-]*|[\d年月日:/. T+-]+")
_LONGEST_LABEL = 40
_FEW_ROWS = 30
"""In a file this short, a label may occur only once."""
_PREDICTED = re.compile("pred(?!icate)|guess|yhat|output|预测|預測|输出|輸出")
_CONFIDENCE = re.compile("score|prob|conf|logit|概率|機率|置信|分数|分數")


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """Normalise a column name: no case, width, spaces or separators."""
    return re.sub(r"[\s_\-\u200b\ufeff*]+", "", unicodedata.normalize("NFKC", name).casefold())


def header_names(given: Iterable[str]) -> set[str]:
    """The folded names that show a row to be a header."""
    return _KNOWN_NAMES | {fold(name) for name in given if not name.isdecimal()}


def is_named(name: str, *roles: Sequence[str]) -> bool:
    return any(fold(name) in tier.split() for tiers in roles for tier in tiers)


def names_an_outcome(name: str) -> bool:
    return is_named(name, LABEL_NAMES, ANSWER_NAMES) or bool(_PREDICTED.search(fold(name)))


def repeats_like_labels(values: Sequence[str], most_distinct: float = 0.5) -> bool:
    filled = [value for value in values if value]
    return bool(filled) and len(set(filled)) <= most_distinct * len(filled) and max(map(len, filled)) <= _LONGEST_LABEL


class ColumnFinder:
    """Judges by a sample of records. `taken` are the columns that already have a role."""

    def __init__(self, path: Path, sample: Sequence[Record]) -> None:
        self._path, self._sample = path, sample
        self.names = list(dict.fromkeys(name for record in sample for name in record.fields))

    def has(self, tiers: Sequence[str]) -> bool:
        return any(is_named(name, tiers) for name in self.names)

    def by_name(self, flag: str, given: str | None, tiers: Sequence[str], taken: Collection = ()) -> str | None:
        if given:
            return self._given(flag, given)
        for tier in tiers:
            if found := [name for name in self.names if fold(name) in tier.split() and name not in taken]:
                return self.only(flag, found)
        return None

    def only(self, flag: str, candidates: Sequence[str]) -> str:
        if len(candidates) == 1:
            return candidates[0]
        role = flag.strip("-").removesuffix("-column")
        if not candidates and len(self.names) == 1:
            problem = f"found no {role}, and only one column, {self._describe(self.names)}"
            raise self._sample[0].error(f"{problem}. Separate columns with tabs or commas.")
        problem = f"the {role} could be in any of" if candidates else f"found no {role} among the columns"
        shown = self._describe(candidates or self.names)
        raise UserError(f"{self._path}, {self._sample[0].place}: {problem} {shown}. Choose with {flag}.")

    def predicted(self) -> str | None:
        """The column whose name suggests predictions. Its file often has the gold labels too, under the usual name."""
        found = [name for name in self.names if _PREDICTED.search(fold(name)) and not _CONFIDENCE.search(fold(name))]
        if len(found) > 1:
            raise self._sample[0].error(f"the predictions could be in any of {self._describe(found)}. Keep only one.")
        return found[0] if found else None

    def label_like(self, taken: Collection) -> list[str]:
        usable = [name for name in self.usable(taken) if repeats_like_labels(self.values(name))]
        if not usable and len(self._sample) <= _FEW_ROWS:
            usable = [name for name in self.usable(taken) if repeats_like_labels(self.values(name), 0.75)]
        varied = [name for name in usable if len(set(self.values(name)) - {""}) > 1]
        found = [name for name in varied or usable if not any(self._is_code_of(name, other) for other in varied)]
        if len(found) > 1 and not any(taken) and not self.text_like(found):
            # Texts can repeat too. They are still both longer and more various than labels.
            sizes = {name: (sum(map(len, self.values(name))), len(set(self.values(name)))) for name in found}
            text = max(found, key=sizes.__getitem__)
            if all(sizes[text][1] > sizes[name][1] for name in found if name != text):
                found.remove(text)
        return found

    def text_like(self, taken: Collection) -> list[str]:
        def is_prose(values: list[str]) -> bool:
            return sum(not _CODE_OR_DATE.fullmatch(value) for value in values if value) > len(values) / 2

        usable = [name for name in self.usable(taken) if is_prose(self.values(name))]
        return [name for name in usable if not repeats_like_labels(self.values(name))] or usable

    def values(self, name: str) -> list[str]:
        found = (record.fields.get(name) for record in self._sample)
        found = (value[0] if isinstance(value, list) and len(value) == 1 else value for value in found)
        return ["" if value is None or isinstance(value, list | dict) else str(value).strip() for value in found]

    def is_headless(self) -> bool:
        return all(name.isdecimal() for name in self.names)

    def _is_code_of(self, name: str, other: str) -> bool:
        """Whether a column only numbers the classes that another names."""
        codes, names = self.values(name), self.values(other)
        is_paired = len(set(zip(codes, names, strict=True))) == len(set(codes)) == len(set(names))
        return is_paired and all(map(str.isdecimal, codes)) and not any(map(str.isdecimal, names))

    def usable(self, taken: Collection) -> list[str]:
        bookkeeping = INDEX_NAMES | _ANNOTATION_TOOL_NAMES
        return [name for name in self.names if name not in taken and fold(name) not in bookkeeping]

    def _given(self, flag: str, given: str) -> str:
        matches = [given] if given in self.names else [name for name in self.names if fold(name) == fold(given)]
        if matches:
            return self.only(flag, matches)
        if given.isdecimal() and 1 <= int(given) <= len(self.names):
            return self.names[int(given) - 1]
        raise UserError(f"{self._path} has no column {quote(given)}, only {self._describe(self.names)}. Check {flag}.")

    def _describe(self, names: Sequence[str]) -> str:
        shown = [f"{quote(name)} (as in {quote(self._sample[0].fields.get(name))})" for name in names[:12]]
        return ", ".join(shown) + (", …" if len(names) > len(shown) else "")
