"""A table as every format gets it. All its text is plain: escaping is each format's job."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from chinese_electra.common.printable import printable

LANGUAGES = ("en", "zh")


class Phrase(NamedTuple):
    en: str
    zh: str


Text = str | Phrase


def wording(text: Text, language: str) -> str:
    return printable(text if isinstance(text, str) else getattr(text, language))


def paragraph(sentences: Sequence[Text], language: str) -> str:
    return (" " if language == "en" else "").join(wording(sentence, language) for sentence in sentences)


@dataclass(frozen=True)
class Cell:
    text: Text
    value: float | None = None
    """What a column of numbers sorts by."""
    mark: str = ""
    verdict: str = ""
    interval: tuple[float, float] | None = None
    strong: bool = False

    def show(self, language: str) -> str:
        return f"{wording(self.text, language)} {self.mark}" if self.mark else wording(self.text, language)


MISSING = Cell("–")
NOT_CLEARED = Phrase(
    "‡ No record shows that this model's corpus was cleared of the scored text, so the score may be too high. "
    "Only models pretrained with chinese-electra are checked.",
    "‡ 没有记录表明该模型的预训练语料已剔除评测文本，得分可能偏高。只检查用 chinese-electra 预训练的模型。",
)


@dataclass(frozen=True)
class Column:
    name: Text
    detail: Text = ""
    numeric: bool = True
    low_is_good: bool = False


MODEL = Column(Phrase("Model", "模型"), numeric=False)


@dataclass(frozen=True)
class Row:
    cells: Sequence[Cell]
    role: str = "model"
    """`model`, `baseline`, `derived` or `published`."""


@dataclass(frozen=True)
class Table:
    kind: str
    """`scores`, `differences`, `unseen`, `costs`, `published`, `sources`, `tasks`, `runs` or `claims`."""
    title: Text
    columns: Sequence[Column]
    rows: Sequence[Row]
    notes: Sequence[Text] = ()
    name_column: int = 0
    """The column that says whose row it is."""


_METRICS: dict[str, Text] = {
    "accuracy": Phrase("accuracy", "准确率"),
    "f1": "F1",
    "em": "EM",
    "macro_f1": Phrase("macro F1", "宏平均 F1"),
    "mention_macro_f1": Phrase("macro F1", "宏平均 F1"),
}
_SPLITS = {"dev": "开发集", "test": "测试集", "tune": "调参集", "challenge": "挑战集", "unstated": "未注明划分"}


def split_name(split: str) -> Phrase:
    return Phrase("unstated split" if split == "unstated" else split, _SPLITS.get(split, split))


def measure(split: str, metric: str) -> Phrase:
    """As in `dev accuracy`."""
    where, name = split_name(split), _METRICS.get(metric, metric)
    chinese = wording(name, "zh")
    return Phrase(f"{where.en} {wording(name, 'en')}", where.zh + " " * chinese[:1].isascii() + chinese)


def not_cleared_mark(is_marked: bool) -> str:
    return "‡" if is_marked else ""


def with_spread(mean: float, spread: float) -> str:
    return f"{mean:.1f} ± {spread:.1f}" if spread >= 0 else f"{mean:.1f}"  # NaN for one run
