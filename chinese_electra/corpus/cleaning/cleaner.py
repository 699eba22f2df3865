"""The cleaner: apply the cleaning steps to a batch of documents, in order, and account for what is removed."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from chinese_electra.corpus.cleaning.batch import (
    BROKEN,
    CONTROL,
    Lines,
    TextBatch,
    character_flags,
    converter,
    in_batches,
    normalize_width,
    remove_broken_and_controls,
    remove_controls,
)
from chinese_electra.corpus.cleaning.filters import (
    BoilerplateFinder,
    SpamFinder,
    garbled_lines,
    not_chinese,
    repeated_share,
)
from chinese_electra.corpus.cleaning.markup import MarkupStripper
from chinese_electra.corpus.cleaning.overlap import OverlapIndex
from chinese_electra.corpus.cleaning.personal_data import mask_batch, mask_personal_data
from chinese_electra.corpus.cleaning.settings import CleaningSettings
from chinese_electra.readers.documents import strip_lines
from chinese_electra.readers.records import Document, DropLog
from chinese_electra.text.letters import code_points

_CONTEXT_BEFORE = 20
_CONTEXT_AFTER = 80
_HAN = re.compile("[\u4e00-\u9fff]")
# What is left of a document that is nearly all a benchmark's text is likely to be the rest of that text.
MAX_OVERLAP_SHARE = 0.8
# A photo gallery repeats its article under every picture. A slogan said over and over leaves less than this.
MIN_ARTICLE_CHARACTERS = 200


class Cut(NamedTuple):
    reason: str
    shown: str
    """What was cut; for a repair, the text around its first change."""
    characters: int


class Draft:
    """A batch being cleaned: its current texts, what has been cut from them, and the first reason to drop each.

    A text changes only through `cut` and `rewrite`, so its cuts add up to all that it has lost.
    """

    def __init__(self, texts: list[str]) -> None:
        self.reasons: dict[int, str] = {}
        self.cuts: defaultdict[int, list[Cut]] = defaultdict(list)
        self._set(texts)

    def drop(self, reason: str, marked: np.ndarray) -> None:
        for number in np.flatnonzero(marked).tolist():
            self.reasons.setdefault(number, reason)

    def cut(self, changed: Mapping[int, str], parts: Mapping[int, Sequence[tuple[str, str]]]) -> None:
        """Replace the `changed` texts. `parts` gives the reason and text of each part that was removed from them.

        The blank lines and outer spaces that a removal leaves go too, and are counted with the first part.
        """
        if not changed:
            return
        texts = list(self.batch.texts)
        for number, text in changed.items():
            tidied = strip_lines(text)
            first, *others = parts[number]
            rest = [Cut(reason, part, len(part)) for reason, part in others]
            lost = len(texts[number]) - len(tidied) - sum(cut.characters for cut in rest)
            self.cuts[number] += [Cut(*first, lost), *rest]
            texts[number] = tidied
        self._set(texts)

    def rewrite(self, reason: str, changed: Mapping[int, str]) -> None:
        texts = self.batch.texts
        self.cut(changed, {number: [(reason, first_change(texts[number], new))] for number, new in changed.items()})

    def repair(self, flags: int, repair: Callable[[str], str]) -> None:
        """Repair the texts that hold a character with one of these flags."""
        owners = np.unique(self.batch.owners(np.flatnonzero(self.flags & flags != 0)))
        self.rewrite("invisible_characters", {number: repair(self.batch.texts[number]) for number in owners.tolist()})

    def _set(self, texts: list[str]) -> None:
        self.batch = TextBatch(texts)
        self.flags = character_flags(self.batch)


class Cleaner:
    """Build one in each worker. `overlap_index` is a file made by `build_overlap_index`."""

    def __init__(self, settings: CleaningSettings, overlap_index: Path | None = None) -> None:
        self._settings = settings
        self._markup = MarkupStripper() if settings.strip_markup else None
        self._boilerplate = BoilerplateFinder() if settings.strip_boilerplate else None
        self._spam = SpamFinder() if settings.drop_spam else None
        self._overlap = OverlapIndex(overlap_index) if overlap_index else None
        self._conversions: list[Callable[[str], str]] = []
        if settings.normalize_width:
            self._conversions.append(normalize_width)
        if settings.script != "keep":
            self._conversions.append(converter(settings.script))

    def clean(self, documents: list[Document], drops: DropLog, trims: DropLog | None = None) -> list[Document]:
        """Return the documents to keep, repaired. The rest go to `drops` as they came; what is cut goes to `trims`."""
        kept = []
        for batch in in_batches(documents, lambda document: len(document.text)):
            draft = self._apply_steps([document.text for document in batch])
            for number, (document, text) in enumerate(zip(batch, draft.batch.texts, strict=True)):
                if number in draft.reasons:
                    drops.add(draft.reasons[number], self._for_log(document.text, document), len(document.text))
                    continue
                for convert in self._conversions:
                    text = convert(text)
                kept.append(document if text is document.text else Document(text, document.file, document.line))
                if trims is not None:
                    for cut in draft.cuts.get(number, ()):
                        trims.add(cut.reason, self._for_log(cut.shown, document), cut.characters)
        return kept

    def _apply_steps(self, texts: list[str]) -> Draft:
        settings = self._settings
        # A text that is too long is never turned into arrays, so the limit bounds memory too.
        too_long = [len(text) > settings.max_characters for text in texts]
        draft = Draft(["" if skip else text for text, skip in zip(texts, too_long, strict=True)])
        draft.drop("too_long", np.array(too_long))

        draft.repair(CONTROL, remove_controls)
        if self._markup:
            draft.rewrite("markup", self._markup.strip(draft.batch))
        self._cut_lines(draft)
        # Broken characters have served as evidence of mojibake. An entity may have stood for a control character.
        draft.repair(BROKEN | CONTROL, remove_broken_and_controls)
        if self._overlap:
            cut_overlap(draft, self._overlap.find(draft.batch))

        draft.drop("too_short", draft.batch.lengths < max(settings.min_characters, 1))
        draft.drop("not_chinese", not_chinese(draft.batch, draft.flags, settings.min_chinese_share))
        if self._spam:
            draft.drop("spam", self._spam.find(draft.batch))
        if settings.max_repeated_share < 1:
            cut_repetition(draft, settings.max_repeated_share)
        if settings.mask_personal_data:
            draft.rewrite("personal_data", mask_batch(draft.batch))
        return draft

    def _cut_lines(self, draft: Draft) -> None:
        lines, findings = Lines(draft.batch), []
        if (limit := self._settings.max_mojibake_share) < 1:
            findings.append(("mojibake", garbled_lines(draft.batch, lines, draft.flags), limit))
        if self._boilerplate:
            findings.append(("boilerplate", self._boilerplate.find(draft.batch, lines, draft.flags), 1.0))
        cut_lines(draft, lines, findings)

    def _for_log(self, text: str, source: Document) -> Document:
        """Samples are stored with the corpus, so they are masked when it is."""
        shown = mask_personal_data(text) if self._settings.mask_personal_data else text
        return Document(shown, source.file, source.line)


def first_change(text: str, other: str) -> str:
    """The stretch of `text` around the first place where `other` differs from it."""
    shared = min(len(text), len(other))
    differences = np.flatnonzero(code_points(text[:shared]) != code_points(other[:shared]))
    place = int(differences[0]) if len(differences) else shared
    start, end = max(place - _CONTEXT_BEFORE, 0), place + _CONTEXT_AFTER
    # Half of a phone number or an address would not be masked, so each end moves out to a Han character.
    return text[start - _distance_to_han(text[:start][::-1]) : end + _distance_to_han(text[end:])]


def _distance_to_han(text: str) -> int:
    return len(text) if (han := _HAN.search(text)) is None else han.start()


def cut_lines(draft: Draft, lines: Lines, findings: list[tuple[str, np.ndarray, float]]) -> None:
    """Each finding is a reason, which lines it holds for, and the share of a document that they may make up."""
    is_cut = np.zeros(len(lines), bool)
    parts = defaultdict(list)
    whole = np.maximum(lines.total_by_text(lines.lengths), 1)
    for reason, marked, limit in findings:
        found = marked & ~is_cut
        is_cut |= found
        share = lines.total_by_text(lines.lengths * found) / whole
        nothing_left = lines.total_by_text(lines.lengths * ~is_cut) == 0
        draft.drop(reason, (share > limit) | ((share > 0) & nothing_left))
        numbers = np.flatnonzero(found)
        owners = draft.batch.owners(lines.starts[numbers]).tolist()
        for owner, text in zip(owners, lines.texts(numbers), strict=True):
            parts[owner].append((reason, text))

    changed = {}
    for owner in parts:
        numbers = np.arange(lines.first_of_text[owner], lines.first_of_text[owner + 1])
        changed[owner] = "\n".join(lines.texts(numbers[~is_cut[numbers]]))
    draft.cut(changed, parts)


def cut_overlap(draft: Draft, spans_of_text: dict[int, list[tuple[int, int]]]) -> None:
    changed, parts = {}, defaultdict(list)
    for number, spans in spans_of_text.items():
        text, pieces, done = draft.batch.texts[number], [], 0
        for start, end in spans:
            parts[number].append(("benchmark_overlap", text[start:end].strip()))
            pieces += [text[done:start], "\n" if "\n" in text[start:end] else ""]
            done = end
        changed[number] = "".join([*pieces, text[done:]])
        if len(changed[number]) < (1 - MAX_OVERLAP_SHARE) * len(text):
            draft.reasons.setdefault(number, "benchmark_overlap")
    draft.cut(changed, parts)


def cut_repetition(draft: Draft, max_share: float) -> None:
    """Drop repetitive documents, unless an article remains when each line is kept once."""
    is_repetitive = repeated_share(draft.batch) > max_share
    changed, parts = {}, {}
    for number in np.flatnonzero(is_repetitive).tolist():
        distinct: dict[str, None] = {}
        repeats = []
        for line in draft.batch.texts[number].split("\n"):
            if line in distinct:
                repeats.append(("repeated_line", line))
            distinct[line] = None
        if repeats and sum(map(len, distinct)) >= MIN_ARTICLE_CHARACTERS:
            changed[number], parts[number] = "\n".join(distinct), repeats
    if changed:
        draft.cut(changed, parts)
        is_repetitive = repeated_share(draft.batch) > max_share
    draft.drop("repetitive", is_repetitive)
