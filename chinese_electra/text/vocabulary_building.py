"""Build a WordPiece vocabulary from a corpus's own counts, leaving out strings that identify someone."""

import re
import string
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from chinese_electra.text.letters import code_points
from chinese_electra.text.vocabulary import IN_RUN, SPECIAL_TOKENS, LookupTokenizer, Vocabulary, find_runs

# Identifiers point to one person, account or order, so none may become a token.
_ALNUM = "\\dA-Za-zＡ-Ｚａ-ｚÀ-ÖØ-öø-ɏ"
_JOINER = "._+@/\\-．＿＋＠－"
_ACCOUNT_WORDS = (
    "微信|账号|帐号|帳號|账户|帳戶|用户名|用戶名|昵称|暱稱|密码|密碼|邮箱|郵箱|工号|工號|"
    "(?<![a-z])(?:wechat|weixin|wx|vx|qq)"
)
# Letters and digits with the marks that join them, and digits in groups, as in 138 0013 8000.
_CHAIN = re.compile(rf"[{_ALNUM}@＠](?:[{_ALNUM}]|[{_JOINER}](?=[{_ALNUM}])|(?<=\d\d\d) (?=\d\d\d)){{3,}}+")
_AFTER_ACCOUNT_WORD = re.compile(rf"(?i)(?:{_ACCOUNT_WORDS})(?:[号號]| ?id)?(?:[是为為]|[:：] ?| )?$")
# The chain may end before its @: the domain is in Chinese, or the address is spelt so as to escape a crawler.
_BEFORE_DOMAIN = re.compile(r"(?i)[%'][\w.]+@|[@＠]| [@＠] | ?[(\[（【]at[)\]）】]|#[a-z0-9-]+\.(?:com|cn|net|org)")
_SERIAL = re.compile(r"(?:\d\D?){5}|[@＠]|[^\W\d]{5}\d\d|\d[^\W\d]+\d+[^\W\d]+\d|^[^\W\d]{1,2}\d{4}")
_LONGEST_ACCOUNT_WORD = 12

# Every token adds an embedding and a logit of the generator's softmax, so rare ones are left out.
UNCOVERED_SHARE = 1e-4
"""The rarest characters are left out while together they make up less than this share of the text."""
_LEAST_SAVING_SHARE = 2e-5
"""A piece of several characters must shorten the corpus by this share."""
_LEAST_PIECE_COUNT = 10
_MOST_PIECES = 8_000
_LONGEST_PIECE = 20
_MOST_CHARACTERS = 24_000  # with their ## forms and the pieces, ids still fit in 16 bits
_COUNTED_WORDS = 200_000
_MOST_DIGITS = 4
# Text met in fine-tuning has these even if the corpus does not.
_ALWAYS = string.ascii_lowercase + string.digits + string.punctuation + "，。、；：？！“”‘’（）《》【】「」『』…—·～％"


def split_off_identifiers(text: str) -> tuple[str, list[str]]:
    """Return the text with a space for each identifier, and the identifiers.

    They are numbers of five digits or more, mail addresses and @names, codes that mix letters with digits, and whatever
    follows a word such as 账号. Years, `x86` and `sha256` are none.
    """
    found = []

    def replace(chain: re.Match[str]) -> str:
        before = text[max(chain.start() - _LONGEST_ACCOUNT_WORD, 0) : chain.start()]
        if _SERIAL.search(chain[0]) or _AFTER_ACCOUNT_WORD.search(before) or _BEFORE_DOMAIN.match(text, chain.end()):
            found.append(chain[0])
            return " "
        return chain[0]

    return _CHAIN.sub(replace, text), found


@dataclass
class TextCounts:
    characters: Counter[str] = field(default_factory=Counter)
    runs: Counter[str] = field(default_factory=Counter)
    """What lies between Han characters, punctuation and spaces, except identifiers: a vocabulary gets published."""
    identifier_characters: Counter[str] = field(default_factory=Counter)

    def count(self, text: str) -> None:
        codes = code_points(text)
        totals = np.bincount(codes)
        present = np.flatnonzero(totals)
        self.characters.update(dict(zip(map(chr, present.tolist()), totals[present].tolist(), strict=True)))
        rest, identifiers = split_off_identifiers(text)
        self.identifier_characters.update("".join(identifiers))
        codes = code_points(rest)
        for run, count in Counter(find_runs(codes, _splitter().look_up(codes) == IN_RUN)[0]).items():
            # The tokenizer joins digits that invisible characters separate, and takes circled ones for a word too.
            if sum(map(str.isdigit, run)) > _MOST_DIGITS:
                self.identifier_characters.update(run)
            else:
                self.runs[run] += count

    def merge(self, other: "TextCounts") -> None:
        self.characters.update(other.characters)
        self.runs.update(other.runs)
        self.identifier_characters.update(other.identifier_characters)
        if len(self.runs) > 2 * _COUNTED_WORDS:
            self.runs = Counter({run: self.runs[run] for run in _commonest_first(self.runs)[:_COUNTED_WORDS]})


def build_vocabulary(counts: TextCounts) -> Vocabulary:
    """The same counts must always give the same vocabulary: a resumed `prepare` rebuilds it from stored counts."""
    characters: Counter[str] = Counter()
    for word, count in _normalized(counts.characters).items():
        for character in word:
            characters[character] += count
    total = characters.total()
    alphabet = list(dict.fromkeys([*_covering_characters(characters), *_ALWAYS]))

    words = _normalized(counts.runs)
    # One missing ## form turns its whole word into [UNK].
    inner = {character for word in words for character in word[1:]} | set(string.ascii_lowercase + string.digits)
    inner |= set(filter(str.isalnum, _normalized(counts.identifier_characters)))
    continuations = [f"##{character}" for character in alphabet if character in inner]
    pieces = _useful_pieces(words, least_saving=total * _LEAST_SAVING_SHARE)
    return Vocabulary((*SPECIAL_TOKENS, *alphabet, *continuations, *pieces))


@cache
def _splitter() -> LookupTokenizer:
    return LookupTokenizer(Vocabulary(SPECIAL_TOKENS))


def _normalized(counts: Counter[str]) -> Counter[str]:
    words: Counter[str] = Counter()
    for text, count in counts.items():
        for word in _splitter().words(text):
            words[word] += count
    return words


def _commonest_first(counts: Counter[str]) -> list[str]:
    return sorted(counts, key=lambda text: (-counts[text], text))


def _covering_characters(characters: Counter[str]) -> list[str]:
    ranked = _commonest_first(characters)
    allowance = characters.total() * UNCOVERED_SHARE
    while ranked and characters[ranked[-1]] <= allowance:
        allowance -= characters[ranked.pop()]
    return ranked[:_MOST_CHARACTERS]


def _useful_pieces(words: Counter[str], least_saving: float) -> list[str]:
    """Frequent words whole; then, for the words that are left, frequent short fragments."""

    def worthwhile(counts: Counter[str]) -> list[str]:
        savings = Counter(
            {
                piece: count * (length - 1)
                for piece, count in counts.items()
                if count >= _LEAST_PIECE_COUNT and 1 < (length := len(piece.removeprefix("##"))) <= _LONGEST_PIECE
            }
        )
        return [piece for piece in _commonest_first(savings) if savings[piece] >= least_saving]

    whole = dict.fromkeys(worthwhile(words))
    fragments: Counter[str] = Counter()
    for word, count in words.items():
        if word not in whole and len(word) <= _LONGEST_PIECE:
            for fragment in _fragments(word):
                fragments[fragment] += count
    return list(dict.fromkeys([*whole, *worthwhile(fragments)]))[:_MOST_PIECES]


def _fragments(word: str) -> Iterable[str]:
    """Three characters at a time, which is how WordPiece would cut the word if it had them all."""
    return (("##" if start else "") + word[start : start + 3] for start in range(0, len(word), 3))
