"""Documents to token ids and word starts."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chinese_electra.corpus.cleaning.batch import in_batches
from chinese_electra.corpus.store import id_dtype
from chinese_electra.text.segmenters import Segmenter
from chinese_electra.text.tokenizer import TableTokenizer
from chinese_electra.text.vocabulary import Vocabulary

# Large enough to hide NumPy's cost per call, small enough for the arrays to stay in the processor's cache.
_BATCH_CHARACTERS = 1 << 16
# A longer document is taken in sections, so that memory stays flat. One ends before a line feed or a mark; if there is
# none for as long again, before a space or a Han character, which may part a word but never changes an id.
_SECTION = re.compile(rf"(?s:.{{1,{_BATCH_CHARACTERS}}})[^\n。，]{{0,{_BATCH_CHARACTERS}}}[^\n。， \u4e00-\u9fff]*")


@dataclass(frozen=True)
class Encoded:
    ids: NDArray[Any]
    """[SEP] follows each document that has a token."""
    starts: NDArray[np.bool_]
    lengths: NDArray[np.intp]
    """Each document's tokens, without its [SEP]."""
    unknown: Counter[str]
    """The character to blame for each [UNK]."""


class DocumentEncoder:
    """A token starts a word if the segmenter starts one there or a space precedes it. A ## piece never does."""

    def __init__(self, vocabulary: Vocabulary, segmenter: Segmenter) -> None:
        self.segmenter = segmenter
        self._tokenizer = TableTokenizer(vocabulary)
        self._separator = vocabulary.special.sep
        self._dtype = id_dtype(len(vocabulary))
        self._may_start = np.array([not token.startswith("##") for token in vocabulary.tokens])

    def encode(self, texts: Sequence[str]) -> Encoded:
        sections = [_SECTION.findall(text) if len(text) > _BATCH_CHARACTERS else [text] for text in texts]
        ids, starts, section_ends = [np.empty(0, self._dtype)], [np.empty(0, np.bool_)], [np.zeros(1, np.intp)]
        unknown: Counter[str] = Counter()
        for batch in in_batches(chain.from_iterable(sections), len, _BATCH_CHARACTERS):
            text = "\n".join(batch)
            tokens = self._tokenizer.encode(text)
            at_character = self.segmenter.word_starts(text)
            at_character[1:] |= tokens.spaces[:-1]
            ids.append(tokens.ids.astype(self._dtype))
            starts.append(at_character.take(tokens.offsets) & self._may_start.take(tokens.ids))
            character_ends = np.cumsum([len(section) + 1 for section in batch])
            section_ends.append(section_ends[-1][-1] + np.searchsorted(tokens.offsets, character_ends))
            unknown.update(tokens.unknown)

        ends = np.concatenate(section_ends)[np.cumsum(list(map(len, sections)), dtype=np.intp)]
        lengths = np.diff(ends, prepend=0)
        blamed: Counter[str] = Counter()
        for text, count in unknown.items():
            blamed[self._tokenizer.missing_character(text)] += count
        return Encoded(
            np.insert(np.concatenate(ids), ends[lengths > 0], self._separator),
            np.insert(np.concatenate(starts), ends[lengths > 0], True),
            lengths,
            blamed,
        )
