"""A WordPiece vocabulary, and the fast tokenizer that gives the stock BERT tokenizer's ids for it. Imports no torch."""

import json
import sys
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from chinese_electra.common.errors import UserError
from chinese_electra.common.storage import short_digest, write_json, write_text
from chinese_electra.text.letters import code_points

SPECIAL_TOKENS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
# The look-up table's entries below zero. The others are token ids.
SPACE, IN_RUN, _UNSEEN = -1, -2, -3
_MAX_CACHED_RUNS = 400_000  # about 70 MB
OVERLONG_WORD = "(a word of over 100 letters)"


@dataclass(frozen=True)
class SpecialIds:
    pad: int
    unknown: int
    cls: int
    sep: int
    mask: int


@dataclass(frozen=True)
class Vocabulary:
    """Tokens and their casing rule, stored as a folder that stock tokenizers load."""

    tokens: tuple[str, ...]
    lower_case: bool = True
    """On even for bert-base-chinese, whose own default is off although its vocabulary has no capitals."""

    def __len__(self) -> int:
        return len(self.tokens)

    @cached_property
    def ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.tokens)}

    @cached_property
    def special(self) -> SpecialIds:
        return SpecialIds(*(self.ids[token] for token in SPECIAL_TOKENS))

    @cached_property
    def fingerprint(self) -> str:
        return short_digest([self.tokens, self.lower_case])

    def plain_tokenizer(self) -> Tokenizer:
        """The stock BERT pipeline with no special tokens registered, so a literal "[MASK]" stays text."""
        tokenizer = Tokenizer(models.WordPiece(self.ids, unk_token="[UNK]"))
        tokenizer.normalizer = normalizers.BertNormalizer(lowercase=self.lower_case)
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        return tokenizer

    def as_text(self) -> str:
        return "".join(f"{token}\n" for token in self.tokens)

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        write_text(folder / "vocab.txt", self.as_text())
        write_json(
            folder / "tokenizer_config.json", {"tokenizer_class": "BertTokenizer", "do_lower_case": self.lower_case}
        )

    @classmethod
    def load(cls, folder: Path) -> "Vocabulary":
        """Read a folder written by `save`."""
        try:
            # Not splitlines(): one of bert-base-chinese's tokens is U+2028.
            tokens = tuple((folder / "vocab.txt").read_text(encoding="utf-8").removesuffix("\n").split("\n"))
            lower_case = json.loads((folder / "tokenizer_config.json").read_bytes())["do_lower_case"]
        except (OSError, ValueError, KeyError) as error:
            raise UserError(f"{folder}: the vocabulary is missing or damaged ({error}). Restore it.") from error
        if missing := set(SPECIAL_TOKENS) - set(tokens):
            raise UserError(f"{folder / 'vocab.txt'} lacks {', '.join(sorted(missing))}. Restore it.")
        return cls(tokens, lower_case)


@dataclass(frozen=True)
class TokenArrays:
    ids: NDArray[np.int32]
    offsets: NDArray[np.intp]
    """The character at which each token starts. All the pieces of one run have the run's offset."""
    spaces: NDArray[np.bool_]
    """For each character, whether it is white space."""
    unknown: list[str]
    """The character or run behind each [UNK]."""


def find_runs(codes: NDArray[np.uint32], in_run: NDArray[np.bool_]) -> tuple[list[str], NDArray[np.intp]]:
    """Return the stretches of text where `in_run` holds, and their offsets."""
    places = np.flatnonzero(in_run)
    if not len(places):
        return [], places
    breaks = np.flatnonzero(np.diff(places) > 1) + 1
    spaced = np.insert(codes[places], breaks, ord(" "))
    return spaced.tobytes().decode("utf-32-le").split(" "), places[np.concatenate(([0], breaks))]


class LookupTokenizer:
    """The stock BERT tokenizer's ids, for a whole batch of text at the speed of a table look-up.

    BERT makes a word of each Han character and punctuation mark, whatever stands beside it, so those ids come from a
    table. Only the runs between them (Latin words, numbers, kana, emoji) need WordPiece, and each distinct run needs it
    once. Both the table and the runs are filled in by the stock tokenizer, so no Unicode rule is repeated here.

    All input is plain text: a literal "[MASK]" is never the special token.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._stock = vocabulary.plain_tokenizer()
        self._normalize = self._stock.normalizer.normalize_str
        self._split = self._stock.pre_tokenizer.pre_tokenize_str
        self._word_pieces = self._stock.model.tokenize
        self._table = np.full(sys.maxunicode + 1, _UNSEEN, np.int32)
        self._runs: dict[str, tuple[int, ...]] = {}

    def look_up(self, codes: NDArray[np.uint32]) -> NDArray[np.int32]:
        """For each character: its id if it always stands alone, else SPACE or IN_RUN."""
        entries = self._table.take(codes)
        if len(entries) and entries.min() == _UNSEEN:
            for code in set(codes[entries == _UNSEEN].tolist()):
                self._table[code] = self._classify(chr(code))
            entries = self._table.take(codes)
        return entries

    def words(self, text: str) -> list[str]:
        """Normalise and split as the stock tokenizer does before WordPiece."""
        return [word for word, _ in self._split(self._normalize(text))]

    def encode(self, text: str) -> TokenArrays:
        codes = code_points(text)
        entries = self.look_up(codes)
        runs, run_offsets = find_runs(codes, entries == IN_RUN)
        pieces = self._encode_runs(runs)
        piece_counts = np.fromiter(map(len, pieces), np.intp, len(pieces))

        emits = entries >= 0
        emits[run_offsets[piece_counts > 0]] = True
        offsets = np.flatnonzero(emits)
        multi_piece = piece_counts > 1
        repeated = np.repeat(run_offsets[multi_piece], piece_counts[multi_piece] - 1)
        offsets = np.insert(offsets, np.searchsorted(offsets, repeated), repeated)
        ids = entries.take(offsets)
        ids[ids == IN_RUN] = np.fromiter(chain.from_iterable(pieces), np.int32, piece_counts.sum())

        unknown = offsets[ids == self.vocabulary.special.unknown]
        in_run = entries[unknown] == IN_RUN
        unknown_texts = [text[offset] for offset in unknown[~in_run].tolist()]
        unknown_texts += [runs[run] for run in np.searchsorted(run_offsets, unknown[in_run]).tolist()]
        return TokenArrays(ids, offsets, entries == SPACE, unknown_texts)

    def missing_character(self, unknown: str) -> str:
        """The first character of an unknown run that the vocabulary cannot spell."""
        for place, character in enumerate(unknown):
            prefix = "##" if place else ""
            if any(prefix + part not in self.vocabulary.ids for part in self._normalize(character).strip()):
                return character
        return OVERLONG_WORD

    def _classify(self, character: str) -> int:
        match self.words(f"a{character}a"):
            case ["a", "a"]:
                return SPACE
            case ["a", word, "a"] if len(word) == 1:
                return self.vocabulary.ids.get(word, self.vocabulary.special.unknown)
        return IN_RUN

    def _encode_runs(self, runs: list[str]) -> list[tuple[int, ...]]:
        if len(self._runs) > _MAX_CACHED_RUNS:
            self._runs.clear()
        for run in set(runs).difference(self._runs):
            if run.isascii() and run.isalnum():  # the normaliser, which takes most of the time, could only lower it
                word = run.lower() if self.vocabulary.lower_case else run
                self._runs[run] = tuple([piece.id for piece in self._word_pieces(word)])
            else:
                self._runs[run] = tuple(self._stock.encode(run).ids)
        return list(map(self._runs.__getitem__, runs))
