"""fastText's lines: `__label__x` before or after a text, whose words are usually parted by spaces."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from statistics import fmean

from chinese_electra.common.errors import UserError
from chinese_electra.readers.columns import fold
from chinese_electra.readers.records import Line, Record, quote

# fastText's own example scripts put a comma after the label, and Chinese tutorials often leave out its spaces.
_LABEL = re.compile(r"(?<![^\s\ufeff])__label__([^\s,]+)(?:\s*,(?=\s)|,|(?=\s|$))")
_HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
_WIDE = f"[{_HAN}\u2014\u2018-\u201d\u2026\u3001-\u303f\uff01-\uff65]"
_SPACE_BESIDE_CHINESE = re.compile(rf"(?<={_WIDE})\s+|(?<!\s)\s+(?={_WIDE})")
_HAN_RUN = re.compile(f"[{_HAN}]+")
_LONGEST_MEAN_WORD = 3
"""Chinese words average under two characters, and the runs between punctuation marks about eight."""


def is_fasttext(sample: Sequence[Line]) -> bool:
    texts = [text for _, text in sample if text.strip()]
    return 2 * sum(bool(_LABEL.search(text)) for text in texts) > len(texts)


def read_fasttext(
    path: Path, lines: Iterable[Line], sample: Sequence[Line], known: set[str], *, labelled: bool
) -> Iterator[Record]:
    texts = [_LABEL.sub("", text).strip() for _, text in sample]
    words = [word for text in texts for word in _HAN_RUN.findall(text)]
    # The model will be given ordinary text, so the spaces that a segmenter put in are taken out again.
    segmented = bool(words) and fmean(map(len, words)) <= _LONGEST_MEAN_WORD
    for number, line in lines:
        labels = list(dict.fromkeys(_LABEL.findall(line)))
        text = _LABEL.sub("", line).strip().lstrip("\ufeff")
        if not labels and (not text or (number == 1 and known.issuperset(map(fold, re.split(r"[\s,]+", text))))):
            continue
        if labelled and len(labels) > 1:
            raise UserError(
                f"{path}, line {number}: found the labels {quote(labels)}, and a text cannot have several labels. "
                "Keep one on each line, or make a yes-or-no file for each label."
            )
        fields = {"text": _SPACE_BESIDE_CHINESE.sub("", text) if segmented else text} if any(texts) else {}
        yield Record(path, f"line {number}", fields | {"label": labels[0] if labels else ""})
