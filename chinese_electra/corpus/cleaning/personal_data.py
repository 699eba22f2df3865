"""Mask personal data: phone numbers, ID numbers and e-mail addresses."""

import re

import numpy as np

from chinese_electra.corpus.cleaning.batch import HALF_WIDTH, Lines, TextBatch

_DATE = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
_EMAIL = r"[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){0,5}\.[A-Za-z]{2,24}"
_IDS = [
    rf"[1-9]\d{{5}} ?{_DATE} ?\d{{3}}[\dXx]",  # the mainland's, around a date of birth
    r"[A-Z][12]\d{8}",  # Taiwan's
    r"[A-Z]{1,2}\d{6}\([\dA]\)",  # Hong Kong's
]
_PHONES = [
    r"(?:(?:\+|00)?86[- ]?|\(\+?86\) ?)?1[3-9]\d[- ]?\d{4}[- ]?\d{4}",  # mainland mobiles
    r"09\d\d[- ]?\d{3}[- ]?\d{3}",  # Taiwan's
    r"(?:0[1-9]\d{0,2}[- ]|\(0[1-9]\d{0,2}\) ?)[1-9]\d{2,3}[- ]?\d{4}",  # an area code, set apart
    r"0(?:10|2\d|[3-9]\d\d)[2-9]\d{6,7}",  # a mainland area code, run in
    r"\+(?:86|852|853|886)(?:[- ]?\d){8,11}",
]
_PERSONAL = re.compile(
    rf"(?P<email>(?<![\w.+-]){_EMAIL}(?![A-Za-z]))"
    rf"|(?P<id>(?<!\w)(?:{'|'.join(_IDS)})(?!\w))"
    # Neither part of a longer number nor an amount.
    rf"|(?P<phone>(?<!\d)(?<!\d\.)(?:{'|'.join(_PHONES)})(?!\d|\.\d|[元圆圓万萬亿億股吨噸]))",
    re.ASCII,
)
# Every match lies in one such run. Finding these first keeps the slow pattern off nearly all of the text.
_CANDIDATE = re.compile(r"[!-~０-９Ａ-Ｚａ-ｚ（）＋－．＠＿][ -~０-９Ａ-Ｚａ-ｚ（）＋－．＠＿]{5,}.?")
# Every number above has this many digits within so many characters.
_FEWEST_DIGITS = 6
_WIDEST_SPREAD = 12


def mask_personal_data(text: str) -> str:
    """Replace personal data with `<phone>`, `<id>` or `<email>`."""
    return _CANDIDATE.sub(_mask_run, text)


def mask_batch(batch: TextBatch) -> dict[int, str]:
    """The new text of those that change, by their number. Only lines with an @ or many digits close by are read."""
    codes = batch.codes
    digits = np.flatnonzero((codes - ord("0") < 10) | (codes - ord("０") < 10))
    firsts, lasts = digits[: 1 - _FEWEST_DIGITS], digits[_FEWEST_DIGITS - 1 :]
    at_signs = np.flatnonzero((codes == ord("@")) | (codes == ord("＠")))
    lines, changed = Lines(batch), {}
    candidates = np.unique(lines.at(np.concatenate((firsts[lasts - firsts < _WIDEST_SPREAD], at_signs))))
    masked = {
        number: new
        for number, line in zip(candidates.tolist(), lines.texts(candidates), strict=True)
        if (new := mask_personal_data(line)) != line
    }
    for owner in np.unique(batch.owners(lines.starts[list(masked)])).tolist():
        numbered = enumerate(batch.texts[owner].split("\n"), int(lines.first_of_text[owner]))
        changed[owner] = "\n".join(masked.get(number, line) for number, line in numbered)
    return changed


def _mask_run(run: re.Match[str]) -> str:
    text, pieces, done = run[0], [], 0
    for found in _PERSONAL.finditer(text.translate(HALF_WIDTH)):
        pieces += [text[done : found.start()], f"<{found.lastgroup}>"]
        done = found.end()
    return "".join([*pieces, text[done:]])
