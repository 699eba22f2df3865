"""Read a piece: run its format's parser, put each text in one form, and account for what gives no document."""

import re
from collections.abc import Iterator

from chinese_electra.readers import framing, json_records, plain, tables, tagged, wet
from chinese_electra.readers.columnar import parse_columnar
from chinese_electra.readers.documents import SAMPLE_CHARACTERS, SAMPLES_PER_REASON, Document, DropLog
from chinese_electra.readers.encodings import find_bad_character, show_bad_characters
from chinese_electra.readers.framing import Parsed, Skipped
from chinese_electra.readers.hub_streams import parse_shard
from chinese_electra.readers.inputs import Piece
from chinese_electra.readers.opening import text_blocks

_TEXT_PARSERS = {
    "lines": plain.parse_lines,
    "blank-lines": plain.parse_blank_lines,
    "article": plain.parse_article,
    "jsonl": json_records.parse_jsonl,
    "json": json_records.parse_json,
    "csv": tables.parse_table,
    "tsv": tables.parse_table,
    "wikiextractor": tagged.parse_wikiextractor,
    "sogou": tagged.parse_sogou,
    "mediawiki": tagged.parse_mediawiki,
    "wet": wet.parse_wet,
}
_ESCAPE = re.compile(r"(\\u[0-9a-fA-F]{4}|\\[nrt])")


def read_piece(piece: Piece, drops: DropLog) -> Iterator[Document]:
    """Yield the piece's documents in order. A bad record goes to `drops`; an unreadable file is a UserError."""
    name = piece.input.name
    for line, text in _parse(piece):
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
            drops.samples[reason][-1].text = _masked_sample(text)


def _masked_sample(text: str) -> str:
    """Masked whatever the settings: what was read is reused when they change, and a record has unread fields too."""
    from chinese_electra.corpus.cleaning.personal_data import mask_personal_data  # loads numpy

    # Masking comes before the cut, which could halve a number, and a JSON escape is no part of the number after it.
    parts = _ESCAPE.split(show_bad_characters(text[: 2 * SAMPLE_CHARACTERS]))
    return "".join(map(mask_personal_data, parts))[:SAMPLE_CHARACTERS]


def _parse(piece: Piece) -> Parsed:
    kind = piece.input.format
    if kind in _TEXT_PARSERS:
        return _TEXT_PARSERS[kind](text_blocks(piece), piece)
    if kind == "empty":
        return iter(())
    return parse_shard(piece) if kind == "datasets" else parse_columnar(piece)


def _tidy(text: str) -> str:
    """Remove what depends on how a document was saved: kinds of line end, blank lines and space round a line."""
    text = text.replace("\ufeff", "").replace("\r", "\n")
    if "\n" not in text:
        return text.strip()
    return "\n".join(filter(None, map(str.strip, text.split("\n"))))
