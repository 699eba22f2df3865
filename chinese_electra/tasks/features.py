"""From text to model inputs, for any tokenizer, keeping each token's offsets in the original text."""

import math
import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, TypeVar

import numpy as np
from tokenizers import Tokenizer

IGNORED = -100
"""A target that carries no loss."""
_CHARACTERS_AT_ONCE = 100_000
# A long text is tokenized in pieces, cut where a token ends anyway: before a space, else after punctuation or a
# Chinese character. Only SentencePiece's output changes, since it marks the start of each piece as the start of a word.
_PIECE = re.compile(
    r"(?s).{1,20000}\Z|.{10000,20000}(?=[ \n])|.{10000,20000}(?<=[。！？，.!?,])|.{10000,20000}(?<=[一-鿿])|.{20000}"
)


class Offsets(Sequence[tuple[int, int]]):
    """The start and end of each token, in 8 bytes where a tuple of two numbers takes 120."""

    __slots__ = ("_edges",)

    def __init__(self, pairs: Iterable[tuple[int, int]] = ()) -> None:
        self._edges = array("I", chain.from_iterable(pairs))

    def __len__(self) -> int:
        return len(self._edges) // 2

    def __iter__(self) -> Iterator[tuple[int, int]]:
        edges = iter(self._edges)
        return zip(edges, edges, strict=True)

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            return self._edges[2 * index], self._edges[2 * index + 1]
        start, stop, step = index.indices(len(self))
        assert step == 1
        part = Offsets()
        part._edges = self._edges[2 * start : 2 * stop]
        return part

    def extend(self, pairs: Iterable[tuple[int, int]]) -> None:
        self._edges.extend(chain.from_iterable(pairs))


@dataclass(frozen=True, slots=True)
class TokenizedText:
    ids: list[int]
    offsets: Offsets


@dataclass(slots=True)
class Features:
    """One input sequence: a whole example, or one window of a long text."""

    ids: list[int]
    type_ids: list[int]
    text_start: int
    """The position at which the last text starts. In a pair, that is the one that is split into windows."""
    offsets: Sequence[tuple[int, int]] = ()
    """The characters of each token in the window."""
    owned: range = range(0)
    """The tokens, counted from `text_start`, that no other window sees with more context."""
    targets: list[Any] | None = None
    """In the form that the kind's head takes. None for an unlabelled example."""
    soft_targets: np.ndarray | None = None
    """A teacher's outputs, in the shape of this sequence's logits."""
    example: Any = None
    """In training, the example that this is a window of."""
    truncated: bool = False
    choices: Sequence["Features"] = ()
    """In multiple choice, a sequence for each choice. `ids` is then the longest one's, and serves only for batching."""

    @property
    def sequences(self) -> Sequence["Features"]:
        """What goes through the model."""
        return self.choices or [self]


@dataclass(frozen=True)
class Window:
    tokens: slice
    owned: range
    """Counted from the window's start."""


def split_into_windows(length: int, room: int, overlap_share: float) -> list[Window]:
    """Cover `length` tokens with the fewest windows that fit `room`, of equal size so that little is repeated."""
    if length <= room:
        return [Window(slice(0, length), range(length))]
    overlap = int(room * overlap_share)
    count = math.ceil((length - overlap) / (room - overlap))
    size = math.ceil((length - overlap) / count) + overlap
    starts = [index * (length - size) // (count - 1) for index in range(count)]
    borders = [0, *((start + size + following) // 2 for start, following in pairwise(starts)), length]
    return [
        Window(slice(start, start + size), range(left - start, right - start))
        for start, (left, right) in zip(starts, pairwise(borders), strict=True)
    ]


@dataclass(frozen=True)
class BareTokenizer:
    """All that `FeatureEncoder` uses of a Transformers tokenizer, for callers that do not import Transformers."""

    backend_tokenizer: Tokenizer
    cls_token_id: int | None
    sep_token_id: int | None
    unk_token_id: int | None
    pad_token_id: int | None
    padding_side: str = "right"
    model_input_names: Sequence[str] = ("input_ids", "token_type_ids", "attention_mask")


class FeatureEncoder:
    """Wraps a Transformers tokenizer. The layout of special tokens is learnt from it, since families differ."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self._backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self._backend.no_truncation()
        self._backend.no_padding()
        self._backend.encode_special_tokens = True  # a literal "[MASK]" in a text is text
        self._layouts = {1: self._layout(None), 2: self._layout("0")}
        self._shared_ids = list(range(max(self._backend.get_vocab().values()) + 1))  # saves an int object per token
        self._cls_id = tokenizer.cls_token_id
        self.unknown_id: int | None = tokenizer.unk_token_id
        self.separator: list[int] = [] if tokenizer.sep_token_id is None else [tokenizer.sep_token_id]
        self.pad_id: int = tokenizer.pad_token_id or 0
        self.pads_left: bool = tokenizer.padding_side == "left"
        self.uses_type_ids = "token_type_ids" in tokenizer.model_input_names

    def _layout(self, second: str | None) -> list[tuple[int | None, int, int]]:
        """Each piece of a sequence in order: the index of a text or None, a special token's id, and the segment id."""
        encoding = self._backend.encode("0", second)
        pieces: list[tuple[int | None, int, int]] = []
        for text, token, type_id in zip(encoding.sequence_ids, encoding.ids, encoding.type_ids, strict=True):
            if text is None or not pieces or pieces[-1][0] != text:
                pieces.append((text, token, type_id))
        return pieces

    def tokenize(self, texts: Sequence[str]) -> list[TokenizedText]:
        """The tokenizer holds hundreds of bytes for each token, so it is given a little at a time."""
        found = {text: TokenizedText([], Offsets()) for text in texts}
        pieces = ((tokens, piece) for text, tokens in found.items() for piece in _PIECE.finditer(text))
        for chunk in chunks(pieces, lambda each: each[1].end() - each[1].start(), _CHARACTERS_AT_ONCE):
            # Python caches the UTF-8 form of each string that the tokenizer reads. Cached for the long-lived originals,
            # it would fragment the heap, so the tokenizer gets copies.
            copies = [piece[0].encode().decode() for _, piece in chunk]
            encodings = self._backend.encode_batch(copies, add_special_tokens=False)
            for (tokens, piece), encoding in zip(chunk, encodings, strict=True):
                shift, offsets = piece.start(), encoding.offsets
                tokens.ids.extend(map(self._shared_ids.__getitem__, encoding.ids))
                tokens.offsets.extend([(start + shift, end + shift) for start, end in offsets] if shift else offsets)
        return [found[text] for text in texts]

    def room(self, max_length: int, texts: int) -> int:
        """Tokens left for the texts themselves."""
        return max_length - (len(self._layouts[texts]) - texts)

    def encode(self, *texts: list[int]) -> Features:
        features = Features([], [], text_start=0)
        for text, token, type_id in self._layouts[len(texts)]:
            if text is not None:
                features.text_start = len(features.ids)
            piece = [token] if text is None else texts[text]
            features.ids += piece
            features.type_ids += [type_id] * len(piece)
        return features

    def windows(self, tokens: TokenizedText, max_length: int, overlap: float, *before: list[int]) -> list[Features]:
        """A sequence for each window of `tokens`, each starting with the text `before`, if there is one."""
        room = self.room(max_length, len(before) + 1) - sum(map(len, before))
        sequences = []
        for window in split_into_windows(len(tokens.ids), room, overlap):
            features = self.encode(*before, tokens.ids[window.tokens])
            features.offsets, features.owned = tokens.offsets[window.tokens], window.owned
            sequences.append(features)
        return sequences

    def cls_position(self, features: Features) -> int:
        return features.ids.index(self._cls_id) if self._cls_id in features.ids else 0


def pad(sequences: Sequence[Sequence[int]], length: int, filler: int, *, left: bool = False) -> np.ndarray:
    padded = np.full((len(sequences), length), filler, dtype=np.int64)
    for row, sequence in zip(padded, sequences, strict=True):
        start = length - len(sequence) if left else 0
        row[start : start + len(sequence)] = sequence
    return padded


def trim_span(text: str, start: int, end: int) -> tuple[int, int]:
    """Leave out the spaces at either end, which SentencePiece counts as part of a token."""
    span = text[start:end]
    start += len(span) - len(span.lstrip())
    return start, start + len(span.strip())


Item = TypeVar("Item")


def chunks(
    items: Iterable[Item], size_of: Callable[[Item], int], size: int, most_items: int | None = None
) -> Iterator[list[Item]]:
    """Runs of `items`, each ending once it reaches `size` or has `most_items`, so that memory stays bounded."""
    chunk, total = [], 0
    for item in items:
        chunk.append(item)
        total += size_of(item)
        if total >= size or len(chunk) == most_items:
            yield chunk
            chunk, total = [], 0
    if chunk:
        yield chunk
