"""fastText's lines: `__label__x` before or after a text, whose words are usually parted by spaces."""

import re
from collections.abc import Sequence
from itertools import chain, islice
from statistics import fmean

from chinese_electra.readers.columns import fold, header_names
from chinese_electra.readers.formats.framing import Parsed, Skipped, lines_of
from chinese_electra.readers.inputs import Piece
from chinese_electra.readers.opening import text_blocks
from chinese_electra.readers.records import SAMPLE_SIZE, quote

# fastText's own example scripts put a comma after the label, and Chinese tutorials often leave out its spaces.
_LABEL = re.compile(r"(?<![^\s\ufeff])__label__([^\s,]+)(?:\s*,(?=\s)|,|(?=\s|$))")
_HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
_WIDE = f"[{_HAN}\u2014\u2018-\u201d\u2026\u3001-\u303f\uff01-\uff65]"
_SPACE_BESIDE_CHINESE = re.compile(rf"(?<={_WIDE})\s+|(?<!\s)\s+(?={_WIDE})")
_HAN_RUN = re.compile(f"[{_HAN}]+")
_LONGEST_MEAN_WORD = 3
"""Chinese words average under two characters, and the runs between punctuation marks about eight."""


def is_fasttext(lines: Sequence[str]) -> bool:
    return 2 * sum("__label__" in line and bool(_LABEL.search(line)) for line in lines) > len(lines)


def parse_fasttext(piece: Piece) -> Parsed:
    purpose, lines = piece.input.purpose, lines_of(text_blocks(piece), piece)
    sample, known = list(islice(lines, SAMPLE_SIZE)), header_names([*purpose.given, *purpose.likely])
    texts = [_LABEL.sub("", line).strip() for _, line in sample if isinstance(line, str)]
    words = [word for text in texts for word in _HAN_RUN.findall(text)]
    # The model will be given ordinary text, so the spaces that a segmenter put in are taken out again.
    segmented = bool(words) and fmean(map(len, words)) <= _LONGEST_MEAN_WORD
    for number, line in chain(sample, lines):
        if isinstance(line, Skipped):
            yield number, line
            continue
        labels = list(dict.fromkeys(_LABEL.findall(line)))
        text = _LABEL.sub("", line).strip().lstrip("\ufeff")
        if not labels and number == 1 and known.issuperset(map(fold, re.split(r"[\s,]+", text))):
            continue
        text = _SPACE_BESIDE_CHINESE.sub("", text) if segmented else text
        if purpose.labels and len(labels) > 1:
            problem = (
                f"found the labels {quote(labels)}, and a text cannot have several labels. "
                "Keep one on each line, or make a yes-or-no file for each label."
            )
            yield number, Skipped("bad_record", text, problem)
        else:
            yield number, ({"text": text} if any(texts) else {}) | {"label": labels[0] if labels else ""}
