"""Common Crawl's WET files: a WARC header, then the text of a page.

Records are found by their first lines and only checked against Content-Length, so a wrong length or a file saved again
with other line ends does not lose the records that follow.
"""

import re

from chinese_electra.readers.formats.framing import Parsed, Skipped, cut_before
from chinese_electra.readers.inputs import Piece
from chinese_electra.readers.opening import text_blocks

# The blank line tells a real header from one quoted in a page, whose text has none.
_BOUNDARY = re.compile(r"\n[ \t]{0,9}\nWARC/1\.[01][ \t]{0,9}\n")
_BLANK_LINE = re.compile(r"\n[ \t]*\n")
_HEADER = re.compile(r"^(warc-type|content-length):[ \t]*(\S{1,18})[ \t]*$", re.IGNORECASE | re.MULTILINE)
_RECORD_START = re.compile(r"WARC/1\.[01]\s+WARC-|^.{0,12}\n?WARC-[\w-]{1,40}: ", re.MULTILINE)
_KINDS = ("conversion", "warcinfo", "response", "request", "metadata", "resource", "revisit", "continuation")
_MAX_RUN_TOGETHER = 10


def is_wet(sample: str) -> bool:
    return "WARC" in sample.lstrip()[:20] and bool(re.search("^WARC-(Type|Record-ID|Date): ", sample[:2000], re.M))


def parse_wet(piece: Piece) -> Parsed:
    for line, stretch in cut_before(_BOUNDARY, text_blocks(piece), piece.first_line):
        if isinstance(stretch, Skipped):
            yield line + 2 * stretch.sample.startswith("\n\n"), stretch
            continue
        for _ in range(_MAX_RUN_TOGETHER):
            record = stretch.lstrip()
            if not record:
                break
            line += stretch.count("\n", 0, len(stretch) - len(record))
            page, stretch = _first_page(record)
            if page is not None:
                yield line, page
            line += record.count("\n", 0, len(record) - len(stretch))
        else:
            if stretch:
                yield line, Skipped("bad_record", stretch)


def _first_page(record: str) -> tuple[str | Skipped | None, str]:
    """The page, None for the file's own description; and the records after it, where their boundary was damaged."""
    head, body = [*_BLANK_LINE.split(record, maxsplit=1), ""][:2]
    header = {name.lower(): value for name, value in _HEADER.findall(head)}
    kind, length = header.get("warc-type", ""), header.get("content-length", "")
    if kind not in _KINDS or not (length.isascii() and length.isdigit()):
        return Skipped("bad_record", record), ""
    data, rest = body.encode("utf-8", "replace"), ""
    line_ends = body.count("\n")  # each may have been two bytes
    if len(data) + line_ends + 4 < int(length):
        return Skipped("bad_record", record), ""
    if len(data) > int(length) + 50:
        end = len(data[: int(length)].decode("utf-8", "ignore"))
        if following := _RECORD_START.search(body, max(end - line_ends - 4, 0)):
            body, rest = body[: following.start()], body[following.start() :]
    if kind == "conversion":
        return body, rest
    return None if kind == "warcinfo" else Skipped("not_an_article", head), rest
