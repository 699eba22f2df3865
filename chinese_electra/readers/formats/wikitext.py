"""The prose of a page of wikitext, in time linear in its length. Templates are dropped, not expanded."""

import html
import re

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
