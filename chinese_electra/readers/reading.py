"""Make documents of a piece's records: put each text in one form, and account for what gives no document."""

import re
from collections.abc import Callable, Iterator

from chinese_electra.readers.documents import SAMPLE_CHARACTERS, SAMPLES_PER_REASON, Document, DropLog
from chinese_electra.readers.encodings import find_bad_character, show_bad_characters
from chinese_electra.readers.fields import record_text
from chinese_electra.readers.formats import framing
from chinese_electra.readers.formats.framing import Skipped
from chinese_electra.readers.inputs import Piece
from chinese_electra.readers.parsing import parse

_ESCAPE = re.compile(r"(\\u[0-9a-fA-F]{4}|\\[nrt])")


def read_piece(piece: Piece, drops: DropLog, mask: Callable[[str], str]) -> Iterator[Document]:
    """Yield the piece's documents in order. An unreadable file is a UserError.

    A bad record goes to `drops`, after `mask` has taken the personal data out of its sample.
    """
    name, layout = piece.input.name, piece.input.layout
    has_fields = bool(layout.text_paths)
    for line, record in parse(piece):
        is_done = isinstance(record, Skipped) or (isinstance(record, str) and not has_fields)
        text = record if is_done else record_text(record, layout)
        if isinstance(text, Skipped):
            reason, text = text.reason, text.sample
            if reason == "bad_record" and find_bad_character(text) >= 0:
                reason = "bad_encoding"
        elif len(text) > framing.MAX_DOCUMENT_CHARACTERS:
            reason = "too_large"
        elif (position := find_bad_character(text)) >= 0:
            reason = "bad_encoding"
            if piece.input.format == "blank-lines":
                line += text.count("\n", 0, position)
        elif text := _tidy(text):
            yield Document(text, name, line)
            continue
        else:
            reason = "no_text"
        drops.add(reason, Document(show_bad_characters(text), name, line))
        if drops.documents[reason] <= SAMPLES_PER_REASON:
            drops.samples[reason][-1].text = _masked_sample(text, mask)


def _masked_sample(text: str, mask: Callable[[str], str]) -> str:
    """Masked whatever the settings: what was read is reused when they change, and a record has unread fields too."""
    # Masking comes before the cut, which could halve a number, and a JSON escape is no part of the number after it.
    parts = _ESCAPE.split(show_bad_characters(text[: 2 * SAMPLE_CHARACTERS]))
    return "".join(map(mask, parts))[:SAMPLE_CHARACTERS]


def _tidy(text: str) -> str:
    """Remove what depends on how a document was saved: kinds of line end, blank lines and space round a line."""
    text = text.replace("\ufeff", "").replace("\r", "\n")
    if "\n" not in text:
        return text.strip()
    return "\n".join(filter(None, map(str.strip, text.split("\n"))))
