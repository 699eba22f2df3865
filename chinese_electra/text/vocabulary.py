"""A WordPiece vocabulary with its casing rule, stored as a folder that stock tokenizers load. Imports no torch."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

from chinese_electra.common.digests import short_digest
from chinese_electra.common.errors import UserError
from chinese_electra.common.storage import write_json, write_text

SPECIAL_TOKENS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")


@dataclass(frozen=True)
class SpecialIds:
    pad: int
    unknown: int
    cls: int
    sep: int
    mask: int


@dataclass(frozen=True)
class Vocabulary:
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
