"""Remove the markup left inside a text, and keep its words.

Only known tags and well-formed constructs go, so `vector<int>`, `a[i][b]` and `<红楼梦>` stay. Marks that prose uses
too (`**`, `（）`, `{{…}}`, `<b>`) go only where the text shows in some other way that it is markup, and code in
backticks is never touched. Every pattern either has a bounded length or stops at the next opening mark, which keeps
the time linear on unbalanced text.
"""

import html
import html.entities
import re
from collections import defaultdict
from collections.abc import Callable
from string import ascii_letters
from typing import NamedTuple

import numpy as np

from chinese_electra.corpus.cleaning.batch import SURNAMES, PhraseFinder, TextBatch

_BLOCK_TAGS = (
    "address|article|aside|blockquote|body|br|caption|center|dd|div|dl|dt|figcaption|figure|footer|form|h[1-6]|head|"
    "header|hr|html|li|main|nav|ol|option|p|poem|pre|section|table|tbody|tfoot|thead|title|tr|ul"
)
_INLINE_TAGS = (
    "a|abbr|area|audio|b|big|button|chem|cite|code|col|colgroup|del|em|embed|font|i|iframe|img|includeonly|input|ins|"
    "kbd|label|link|mark|marquee|math|meta|nobr|noinclude|nowiki|o:p|object|onlyinclude|param|rb|ref|references|ruby|s|"
    "script|select|small|source|span|strike|strong|style|sub|sup|templatestyles|textarea|time|tt|u|video|wbr"
)
# At least one attribute has a value, or `a<b and c>d` would be a tag.
_ATTRIBUTES = r"(?:\s+(?:[a-z-]++\s+){0,3}[a-z][a-z0-9:_-]*+\s*=[^<>]*+|\s*/?)"
_HIDDEN = re.compile(
    r"<(?:!--(?:[^<-]|<(?!!--)|-(?!->))*+-->"
    rf"|(script|style|noscript|svg|nav|ref|rt|rp){_ATTRIBUTES}(?<!/)>(?:[^<]|<(?!/?\1\b))*+</\1\s*>"
    r"|!doctype[^<>]*+>|\?xml[^<>]*+>)",
    re.IGNORECASE | re.ASCII,
)
_TAG = re.compile(
    rf"</?(?P<name>(?P<block>{_BLOCK_TAGS})|(?P<cell>t[dh])|{_INLINE_TAGS})(?P<attributes>{_ATTRIBUTES})>",
    re.IGNORECASE | re.ASCII,
)
# Other inline tags, left unclosed, may be a comparison (a<b>c) or a placeholder (cp <source>).
_NEVER_WORDS = {"span", "font", "strong", "wbr", "nobr", "o:p", "nowiki", "noinclude", "includeonly", "onlyinclude"}
_CLOSING_TAG = re.compile(r"</([a-z][a-z0-9:]{0,15})\s*>", re.IGNORECASE | re.ASCII)
# How prose speaks of a tag or an entity, where markup would use it.
_NAMED_BEFORE = re.compile(r"(?:标签|標籤|元素|标记|標記) ?$")
_NAMED_AFTER = re.compile(r" ?(?:标签|標籤|元素|标记|標記)(?![:：<])")
_EXPLAINED_AFTER = re.compile(r" ?(?:表示|代表|用于|用於|用来|用來)")
_NAMED_PAIR = re.compile(r"<(\w{1,12})> ?[和与與、] ?</\1>")
_CODE = re.compile(r"(?P<fence>```[\w+-]{0,20}\n)(?P<lines>(?:[^`]|`(?!``))*+)```|`(?<!``)[^`\n]{1,200}`(?!`)")
# The placeholder for code that is set aside. Control characters have been removed, so the text has no such string.
_CODE_PLACE = re.compile("\x01([0-9]+)\x02")
_ENTITY = re.compile(r"&(?:amp;){0,3}(#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|nbsp;?|[A-Za-z][A-Za-z0-9]{1,30};)")

_BBCODE_NAMES = "b|i|u|s|url|color|size|font|quote|align|center|code|list|email|backcolor|hide|table|tr|td"
_BBCODE_MEDIA = re.compile(r"\[(img|attach|attachimg|flash|media)(?:=[^\[\]\n]*+)?\][^\[\n]*+\[/\1\]", re.IGNORECASE)
_BBCODE_TAG = re.compile(rf"\[(/?)({_BBCODE_NAMES})(?:=[^\[\]\n]*+)?\]", re.IGNORECASE)

_LINK_TARGET = r"\((?:https?:|mailto:|data:|www\.|[./#]|[\w/-]{1,200}\.[a-z]{2,4}\b)(?:[^()\n]|\([^()\n]*+\))*+\)"
_MARKDOWN_IMAGE = re.compile(rf"!\[[^\[\]\n]*+\]{_LINK_TARGET}")
_MARKDOWN_LINK = re.compile(rf"\[([^\[\]\n]*+)\]{_LINK_TARGET}")
# Not 2**8 + 2**9, nor a name or number hidden behind stars.
_MARKDOWN_BOLD = re.compile(r"\*\*(?<![*0-9A-Za-z]\*\*)(?=\S)([^*\n]{1,200})(?<=\S)\*\*(?!\*)")
_MARKDOWN_SIGN = re.compile(
    rf"^#{{1,6}} |^```|\]{_LINK_TARGET}"
    # Bold that stands apart from its neighbours. Stars that hide a word have the rest of the sentence against them.
    rf"|(?:^|(?<= ))\*\*\w[^*\n]{{0,200}}(?<![\s{SURNAMES}])\*\*(?=$|[ :：])",
    re.MULTILINE,
)
_MARKDOWN_LINE = re.compile(r"^(?:#{1,6} +|```[\w+-]*$)| #{2,6}$", re.MULTILINE)

_WIKI_VARIANTS = re.compile(r"-\{([^{}\n]*+)\}-")
_WIKI_VARIANT = re.compile(r"zh(?:-[a-z]+)?\s*:([^;]*)", re.IGNORECASE)
_WIKI_LINK = re.compile(r"\[\[([^\[\]\n]++)\]\]")
_WIKI_HIDDEN_LINK = re.compile(r":?(?:category|file|image|分类|分類|文件|檔案|图像|圖像):", re.IGNORECASE)
_WIKI_TEMPLATE = re.compile(r"\{\{(?=[^\W\d])(?:[^{}|]*+\|[^{}]*+|[\u4e00-\u9fff][^{}]*+)\}\}")
_WIKI_SIGN = re.compile(
    r"\[\[[^\[\]\n\"']++\]\]|-\{[^{}\n]*+\}-|<ref\b|^==[^\n]{1,200}==$|（[，；、]++）"
    r"|\{\{(?:[^{}|]*+\|[^{}=]*+=|lang|cite|来源请求|來源請求|[^{}]{0,12}小作品)"
    # An encyclopedia's entry: its title, and then a first sentence that opens with it.
    r"|\A(\w[^\n，。]{0,30})\n[^\n，。：]{0,12}?\1(?![:：])|\A'{3}[^'\n]{1,40}'{3}[（，是]",
    re.MULTILINE | re.IGNORECASE,
)
_WIKI_BOLD = re.compile(r"'''(?:'')?([^'$\n]{1,200})'''(?:'')?")
_WIKI_HEADING = re.compile(r"^={2,6}([^=\n]++)={2,6}$", re.MULTILINE)
# What is left of a foreign name after its template is removed. After these words, it is a blank to fill in.
_EMPTY_BRACKETS = re.compile(r"（[，；、]++）|（(?<![\n是为為有括于於]（)）")
_TONES = "āáǎàēéěèīíǐìōóǒòūúǔùǖǘǚǜ"
_READING = re.compile(rf"\((?<=[\u4e00-\u9fff]\()[a-z]{{0,3}}[{_TONES}][a-z]{{0,3}}\)")
_MIN_READINGS = 5
_CHARACTERS_PER_READING = 50
_HAS_HAN = re.compile("[\u4e00-\u9fff]")


def _strip_html(text: str) -> str:
    # Entities first: scraped text often has its tags escaped.
    text = _HIDDEN.sub("", _ENTITY.sub(_decode_entity, text))
    closed = {name.lower() for name in _CLOSING_TAG.findall(text)}
    named = {place for pair in _NAMED_PAIR.finditer(text) for place in pair.span()}

    def replace(tag: re.Match[str]) -> str:
        if not tag["attributes"].strip(" /"):
            is_paired = (name := tag["name"].lower()) in closed
            is_tag = is_paired or tag["block"] or tag["cell"] or tag["attributes"] or name in _NEVER_WORDS
            if not is_tag or not named.isdisjoint(tag.span()) or _is_mentioned(tag, is_paired):
                return tag[0]
        return "\n" if tag["block"] else " " if tag["cell"] else ""

    return _TAG.sub(replace, text)


def _is_mentioned(tag: re.Match[str], is_paired: bool) -> bool:
    text, (start, end) = tag.string, tag.span()
    before = text[max(start - 3, 0) : start]
    if is_paired:  # then a word such as 标签 may be what the element holds
        return bool(_NAMED_AFTER.match(text, end) and _HAS_HAN.match(before.rstrip()[-1:]))
    return bool(_NAMED_BEFORE.search(before) or _NAMED_AFTER.match(text, end) or _EXPLAINED_AFTER.match(text, end))


def _decode_entity(entity: re.Match[str]) -> str:
    name = entity[1]
    if name in ("nbsp;", "amp;", "lt;", "copy;") and _EXPLAINED_AFTER.match(entity.string, entity.end()):
        return entity[0]
    if name.startswith("nbsp"):
        return " "
    if name.startswith("#"):
        return html.unescape("&" + name)
    return html.entities.html5.get(name) or entity[0].replace("&amp;", "&")


def _strip_bbcode(text: str) -> str:
    text = _BBCODE_MEDIA.sub("", text)
    closed = {name.lower() for slash, name in _BBCODE_TAG.findall(text) if slash}
    return _BBCODE_TAG.sub(lambda tag: "" if tag[2].lower() in closed else tag[0], text)


def _strip_bold(text: str) -> str:
    def replace(bold: re.Match[str]) -> str:
        hides_names = bold.start() and text[bold.start() - 1] in SURNAMES and bold[1][-1] in SURNAMES
        return bold[0] if hides_names else bold[1]

    return _MARKDOWN_BOLD.sub(replace, text)


def _first_variant(variants: re.Match[str]) -> str:
    if variants[1].startswith(("H|", "T|", "-|")):  # rules for the rest of the page, which show nothing
        return ""
    first = _WIKI_VARIANT.search(variants[1])
    return first[1].strip() if first else variants[1]


def _link_label(link: re.Match[str]) -> str:
    if _WIKI_HIDDEN_LINK.match(link[1]):
        return ""
    return link[1].rpartition("|")[2] if _HAS_HAN.search(link[1]) and link[1][0] not in "\"'" else link[0]


def _strip_readings(text: str) -> str:
    """Sites that convert their script by machine write 網(wǎng)站 all over a page. An author's glosses stay."""
    inside_words = sum(bool(_HAS_HAN.match(text, reading.end())) for reading in _READING.finditer(text))
    is_machine_made = inside_words >= max(_MIN_READINGS, len(text) / _CHARACTERS_PER_READING)
    return _READING.sub("", text) if is_machine_made else text


class _Rule(NamedTuple):
    cues: list[str]
    """The rule runs only on the texts that hold one of these. No two rules share a cue."""
    strip: Callable[[str], str]
    sign: re.Pattern[str] | None = None
    """For marks that prose uses too: what the text, as it came, must also show."""


_RULES = [
    _Rule([mark + second for mark in "<&" for second in ascii_letters] + ["</", "<!", "<?", "&#"], _strip_html),
    _Rule(["[/"], _strip_bbcode),
    _Rule(["]("], lambda text: _MARKDOWN_LINK.sub(r"\1", _MARKDOWN_IMAGE.sub("", text))),
    _Rule(["**"], _strip_bold, _MARKDOWN_SIGN),
    _Rule(["# ", "##", "``"], lambda text: _MARKDOWN_LINE.sub("", text)),
    _Rule(["-{"], lambda text: _WIKI_VARIANTS.sub(_first_variant, text)),
    _Rule(["{{"], lambda text: _WIKI_TEMPLATE.sub("", _WIKI_TEMPLATE.sub("", text)), _WIKI_SIGN),
    _Rule(["[["], lambda text: _WIKI_LINK.sub(_link_label, _WIKI_LINK.sub(_link_label, text))),
    _Rule(["''"], lambda text: _WIKI_BOLD.sub(r"\1", text), _WIKI_SIGN),
    _Rule(["=="], lambda text: _WIKI_HEADING.sub(r"\1", text)),
    _Rule(["（）", "（，", "（；", "（、"], lambda text: _EMPTY_BRACKETS.sub("", text), _WIKI_SIGN),
    _Rule([tone + after for tone in _TONES for after in ")n"], _strip_readings),
]


class MarkupStripper:
    def __init__(self) -> None:
        self._finder = PhraseFinder(cue for rule in _RULES for cue in rule.cues)
        self._rule_of_cue = np.array([number for number, rule in enumerate(_RULES) for _ in rule.cues])

    def strip(self, batch: TextBatch) -> dict[int, str]:
        """The new text of those that change, by their number in the batch."""
        positions, cues = self._finder.find(batch)
        rules_of_text = defaultdict(list)
        for job in np.unique(batch.owners(positions) * len(_RULES) + self._rule_of_cue[cues]).tolist():
            owner, rule = divmod(job, len(_RULES))
            rules_of_text[owner].append(_RULES[rule])
        stripped = {owner: _apply(rules, batch.texts[owner]) for owner, rules in rules_of_text.items()}
        return {owner: text for owner, text in stripped.items() if text != batch.texts[owner]}


def _apply(rules: list[_Rule], text: str) -> str:
    code: list[str] = []

    def set_aside(found: re.Match[str]) -> str:
        code.append(found["lines"] if found["fence"] else found[0])
        place = f"\x01{len(code) - 1}\x02"
        return f"{found['fence']}{place}\n```" if found["fence"] else place

    stripped = prose = _CODE.sub(set_aside, text) if "`" in text else text
    for rule in rules:
        if rule.sign is None or rule.sign.search(prose):
            stripped = rule.strip(stripped)
    if stripped == prose:
        return text
    return _CODE_PLACE.sub(lambda place: code[int(place[1])], stripped) if code else stripped
