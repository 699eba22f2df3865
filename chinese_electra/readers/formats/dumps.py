"""Dumps of wikis, news and the web: MediaWiki and its wikitext, WikiExtractor, Sogou, and Common Crawl's WET."""

import html
import re
from collections.abc import Callable

from chinese_electra.readers.encodings import find_bad_character
from chinese_electra.readers.fields import join_parts
from chinese_electra.readers.inputs import Piece
from chinese_electra.readers.opening import text_blocks
from chinese_electra.readers.records import Parsed, Skipped, cut_before, cut_short

# --- The prose of a page of wikitext, in time linear in its length. Templates are dropped, not expanded.

MAX_NESTING = 40
"""MediaWiki's own limit on templates. Whatever lies deeper is dropped."""

_NOT_PROSE = "ref|references|math|chem|ce|gallery|imagemap|timeline|score|graph|mapframe|table|syntaxhighlight|source"
_HIDDEN = re.compile(rf"<!--|<({_NOT_PROSE}|includeonly|templatedata)(?:\s[^<>]{{0,1000}}|/)?>", re.IGNORECASE)
_BRACKET = re.compile(r"\{\{|\}\}|\[\[|\]\]|-\{(?!\{)|\}-|\n[ :]{0,8}\{\||\n {0,8}\|\}(?!\})")
_OPENED_BY = {"}}": "{{", "]]": "[[", "}-": "-{", "|}": "{|"}
_NOT_A_LINK = re.compile(
    r"\s*(?:file|image|media|category|文件|档案|檔案|图像|圖像|图片|圖片|分类|分類|(?-i:[a-z]{2,3}(?:-[a-z]+)*|simple))\s*:",
    re.IGNORECASE,
)
_TEXT_TEMPLATE = re.compile(r"lang-[\w-]+|link-\w+|le|lj|nowrap|nobr|ruby|nihongo|ilh|quote|cquote|zwsp|ipa")
_VARIANT = re.compile(r"(?:^|;)\s*(zh(?:-[a-z]{2,4})?)\s*:")
_PREFERRED_VARIANTS = ("zh-hans", "zh-cn", "zh")
_ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[a-zA-Z][a-zA-Z0-9]{1,10});")
_REWRITES = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\[(?:https?:|ftp:)?//[^\s\[\]]{1,2000}+ ?([^\[\]\n]{0,500}+)\]", r"\1"),
        (r"<[bB][rR] ?/?>", "\n"),
        (r"</?[a-zA-Z][a-zA-Z0-9]{0,15}(?:\s[^<>]{0,1000}+|/)?>", ""),
        (r"''+", ""),
        (r"__[A-Z]{3,20}__", ""),
        (r"\n(?:[*#:;]+|-{4,}|[|!][^\n]*)", "\n"),  # list marks, rules, and rows of a table that a template opened
        (r"\n={1,6}+([^\n]*?[^=\n])={1,6} {0,20}(?=\n)", r"\n\1"),
        (r"[（(][ ，,；;、]{0,20}[）)]", ""),  # brackets round a dropped template
    )
)


def decode_entities(text: str) -> str:
    """Only with their semicolon, so that `?a=1&copy=2` stays as it is."""
    return _ENTITY.sub(lambda match: html.unescape(match[0]), text) if "&" in text else text


def strip_wikitext(source: str) -> str:
    text = _resolve_brackets(_drop_hidden(f"\n{source}\n"))
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return decode_entities(text)


def _drop_hidden(source: str) -> str:
    kept, position = [], 0
    never_closed = set()
    while match := _HIDDEN.search(source, position):
        kept.append(source[position : match.start()])
        position = match.end()
        closing = f"</{match[1].lower()}\\s{{0,8}}>" if match[1] else "-->"
        if not match[0].endswith("/>") and closing not in never_closed:
            if end := re.compile(closing, re.IGNORECASE).search(source, position):
                position = end.end()
            else:
                never_closed.add(closing)
    return "".join([*kept, source[position:]])


def _resolve_brackets(source: str) -> str:
    """Work from the inside out. A bracket that is never closed loses itself and keeps its text."""
    openings: list[str] = []
    levels: list[list[str]] = [[]]
    position = too_deep = 0
    while match := _BRACKET.search(source, position):
        bracket = match[0][-2:]
        if not too_deep:
            levels[-1].append(source[position : match.start()])
        position = match.end()
        opening = _OPENED_BY.get(bracket)
        if opening is None and len(openings) < MAX_NESTING:
            openings.append(bracket)
            levels.append([])
        elif opening is None or too_deep:
            too_deep += 1 if opening is None else -1
        elif opening in openings:
            inside = "".join(levels.pop())
            while openings.pop() != opening:
                inside = "".join(levels.pop()) + inside
            if bracket == "]]" and source.startswith("]", position) and inside.count("[") > inside.count("]"):
                inside, position = inside + "]", position + 1  # a caption that ends in an external link
            levels[-1].append(_RENDER[opening](inside))
    return "".join(part for level in levels for part in level) + source[position:]


def _link(inside: str) -> str:
    if _NOT_A_LINK.match(inside):
        return ""
    target, _, label = inside.partition("|")
    return label or target.lstrip(":")


def _template(inside: str) -> str:
    """Keep the few that only wrap words of the sentence."""
    name, *arguments = inside.split("|")
    name = name.strip().lower()
    words = [argument for argument in arguments if "=" not in argument]
    if not words:
        return ""
    if name in ("lang", "tsl", "transl"):
        return words[-1]
    if name == "bd":  # birth and death
        return "".join(words[:2]) + "－" + "".join(words[2:4])
    if name == "convert":
        return "".join(words[:2])
    return words[0] if _TEXT_TEMPLATE.fullmatch(name) else ""


def _conversion(inside: str) -> str:
    """`-{zh-hans:计算机;zh-hant:電腦}-` gives a word for each script, and `-{H|...}-` is a rule that shows nothing."""
    flags, bar, rules = inside.partition("|")
    if bar and flags.strip() in ("H", "T", "-"):
        return ""
    rules = rules if bar else inside
    _, *pairs = _VARIANT.split(rules)
    words = dict(zip(pairs[::2], pairs[1::2], strict=True))
    if not words:
        return rules
    return next((words[variant] for variant in _PREFERRED_VARIANTS if variant in words), pairs[1]).strip("; ")


_RENDER = {"[[": _link, "{{": _template, "-{": _conversion, "{|": lambda inside: "\n"}


# --- Records between tags: WikiExtractor's output, Sogou's news and MediaWiki dumps.
#
# The first two are not XML (bare ampersands, no root), and an XML parser would stop for good at one bad byte in the
# third. So each record is found by its own tags.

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


# --- Common Crawl's WET files: a WARC header, then the text of a page.
#
# Records are found by their first lines and only checked against Content-Length, so a wrong length or a file saved
# again with other line ends does not lose the records that follow.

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
