"""Records between tags: WikiExtractor's output, Sogou's news and MediaWiki dumps.

The first two are not XML (bare ampersands, no root), and an XML parser would stop for good at one bad byte in the
third. So each record is found by its own tags.
"""

import re
from collections.abc import Callable

from chinese_electra.readers.encodings import find_bad_character
from chinese_electra.readers.fields import join_parts
from chinese_electra.readers.formats.framing import Parsed, Skipped, cut_before, cut_short
from chinese_electra.readers.formats.wikitext import decode_entities, strip_wikitext
from chinese_electra.readers.inputs import Piece
from chinese_electra.readers.opening import text_blocks

OPENING_TAGS = {
    "wikiextractor": re.compile(r"<doc (?:id|url|title)=[\"']"),
    "sogou": re.compile(r"<doc>"),
    "mediawiki": re.compile(r"<page>"),
}
_OUTSIDE_RECORDS = re.compile(r"(?:\s|\x1a|<[^<>]*>)*+")
_REDIRECT = re.compile(r"\s*#(?:redirect|重定向)", re.IGNORECASE)


def markup_format(sample: str) -> str | None:
    if "<" not in sample.lstrip()[:2] and not sample.lstrip()[1:].startswith(("doc", "mediawiki")):
        return None
    if "<mediawiki" in sample[:1000] or ("<page>" in sample and "<revision>" in sample):
        return "mediawiki"
    if OPENING_TAGS["wikiextractor"].search(sample):
        return "wikiextractor"
    return "sogou" if "<doc>" in sample and "<content" in sample else None


def parse_wikiextractor(piece: Piece) -> Parsed:
    return _records(piece, "</doc>", _extracted_text)


def parse_sogou(piece: Piece) -> Parsed:
    return _records(piece, "</doc>", _news_text)


def parse_mediawiki(piece: Piece) -> Parsed:
    return _records(piece, "</page>", _page_text)


def _records(piece: Piece, closing: str, text_of: Callable[[str], str | Skipped]) -> Parsed:
    opening, is_dump = OPENING_TAGS[piece.input.format], piece.input.format == "mediawiki"
    line, complete = piece.first_line, False
    for line, stretch in cut_before(opening, text_blocks(piece), piece.first_line):
        if isinstance(stretch, Skipped):
            complete = True  # the end of an oversized record is not kept, so nothing shows a cut
            yield line, stretch
            continue
        rest = stretch
        if opening.match(stretch):
            record, closed, rest = stretch.partition(closing)
            yield line, text_of(record) if closed else Skipped("bad_record", record)
            if not closed:
                rest = stretch[-20:] if stretch.rstrip().endswith("</mediawiki>") else ""
        # What is left is a record that lost its opening tag, unless it is the wrapping or a dump's site information.
        stray = closing in rest if is_dump else not _OUTSIDE_RECORDS.fullmatch(rest) and stretch.endswith(rest)
        line += stretch.count("\n", 0, len(stretch) - len(rest.lstrip()))
        if stray:
            yield line, Skipped("bad_record", rest.strip())
        complete = "</mediawiki>" in rest or (len(rest.strip()) < 20 and find_bad_character(rest) >= 0)
    if piece.input.layout.wrapped and piece.end is None and not complete:
        raise cut_short(piece.input.name, line, "</mediawiki>")


def _element(record: str, name: str, start: int = 0) -> str | None:
    opened = record.find(f"<{name}>", start)
    closed = record.find(f"</{name}>", opened)
    return record[opened + len(name) + 2 : closed] if 0 <= opened < closed else None


def _extracted_text(record: str) -> str | Skipped:
    tag_end = re.search("[\"']>", record)
    return decode_entities(record[tag_end.end() :]) if tag_end else Skipped("bad_record", record)


def _news_text(record: str) -> str | Skipped:
    title, content = _element(record, "contenttitle"), _element(record, "content")
    if (content is None and not re.search("<content ?/>", record)) or (title is None and "contenttitle>" in record):
        return Skipped("bad_record", record)
    parts = [(part or "").removeprefix("<![CDATA[").removesuffix("]]>") for part in (title, content)]
    # Sogou's crawler left this private-use character where a paragraph ended.
    return decode_entities(join_parts(parts)).replace("\ue40c", "\n")


def _page_text(record: str) -> str | Skipped:
    title = decode_entities(_element(record, "title") or "")
    opened = record.rfind("<text")  # the latest revision, in a dump with history
    start, end = record.find(">", opened) + 1, record.find("</text>", opened)
    if opened >= 0 and record[start - 2 : start] == "/>":
        return Skipped("no_text", title)
    if opened < 0 or end < start or not title:
        return Skipped("bad_record", record)
    source = record[start:end]
    if (_element(record, "ns") or "0").strip() != "0" or "<redirect" in record or _REDIRECT.match(source):
        return Skipped("not_an_article", title)
    for entity, character in (("&lt;", "<"), ("&gt;", ">"), ("&quot;", '"'), ("&#039;", "'"), ("&amp;", "&")):
        source = source.replace(entity, character)
    text = strip_wikitext(source).strip()
    return f"{title}\n{text}" if text else Skipped("no_text", title)
