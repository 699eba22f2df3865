"""The official metric of CMRC 2018 (ymcui/cmrc2018, cmrc2018_evaluate.py, v6), which DRCD uses too."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

_DELETED = str.maketrans("", "", "-:_*^/\\~`+=，。：？！“”；’《》·、「」（）－～『』")
_CHINESE_CHARACTER = re.compile("([\u4e00-\u9fa5])")

# The official script hands each run of other characters to NLTK's word tokenizer. These are the Penn Treebank
# conventions as NLTK 3.10 applies them, less those for characters that are deleted first; a test holds the two equal.
_TREEBANK_RULES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"[«‘„]", r" \g<0> "),
        (r'^"', " `` "),
        (r"""(?<=[ (\[{<])(?:"|'')""", " `` "),
        (r"(?<!\w)'(?!(?:re|ve|ll|[mtsdn])\b)(?=\w)", "' "),
        (r"""(?<=[^.])\.([\])}>"'» ]*+)\s*$""", r" . \1 "),
        (r",(\D|$)", r" , \1"),
        (r"\.{2,}|[;@#$%&?!\u2012-\u2015]", r" \g<0> "),
        (r"([^'])' ", r"\1 ' "),
        (r"[\[\](){}<>»]|^|\Z", r" \g<0> "),
        (r"''|\"", " '' "),
        (r"\s+", " "),
        (r"([^' ])('[smd]?) ", r"\1 \2 "),
        (r"([^' ])('ll|'re|'ve|n't) ", r"\1 \2 "),
        *(
            (rf"\b({first})({second})\b", r" \1 \2 ")
            for first, second in map(str.split, ("can not", "d 'ye", "gim me", "gon na", "got ta", "lem me", "more 'n"))
        ),
        (r"\b(wan)(na)(?=\s)", r" \1 \2 "),
        (r" ('t)(is|was)\b", r" \1 \2 "),
    )
]


def clean(answer: str) -> str:
    return answer.lower().strip().translate(_DELETED)


def segment(cleaned: str) -> list[str]:
    tokens: list[str] = []
    for piece in _CHINESE_CHARACTER.split(cleaned):
        if piece and not _CHINESE_CHARACTER.match(piece):
            for pattern, replacement in _TREEBANK_RULES:
                piece = pattern.sub(replacement, piece)
        tokens += piece.split()
    return tokens


def exact_match(prediction: str, references: Sequence[str]) -> bool:
    return clean(prediction) in map(clean, references)


def f1(prediction: str, references: Sequence[str]) -> float:
    """By the longest common run of tokens, against the best reference."""
    guessed, best = segment(clean(prediction)), 0.0
    for reference in set(references):
        gold = segment(clean(reference))
        if common := SequenceMatcher(None, gold, guessed, autojunk=False).find_longest_match().size:
            best = max(best, 2 * common / (len(gold) + len(guessed)))
    return best
