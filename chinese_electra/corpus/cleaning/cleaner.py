"""The steps of cleaning, in their order."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from chinese_electra.corpus.cleaning import characters
from chinese_electra.corpus.cleaning.batch import in_batches
from chinese_electra.corpus.cleaning.boilerplate import BoilerplateFinder
from chinese_electra.corpus.cleaning.cuts import cut_lines, cut_overlap, cut_repetition
from chinese_electra.corpus.cleaning.draft import Draft
from chinese_electra.corpus.cleaning.language import not_chinese
from chinese_electra.corpus.cleaning.lines import Lines
from chinese_electra.corpus.cleaning.markup import MarkupStripper
from chinese_electra.corpus.cleaning.mojibake import garbled_lines
from chinese_electra.corpus.cleaning.overlap import OverlapIndex
from chinese_electra.corpus.cleaning.personal_data import mask_batch, mask_personal_data
from chinese_electra.corpus.cleaning.script import converter
from chinese_electra.corpus.cleaning.settings import CleaningSettings
from chinese_electra.corpus.cleaning.spam import SpamFinder
from chinese_electra.readers.documents import Document, DropLog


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
            self._conversions.append(characters.normalize_width)
        if settings.script != "keep":
            self._conversions.append(converter(settings.script))

    def clean(self, documents: list[Document], drops: DropLog, trims: DropLog | None = None) -> list[Document]:
        """Return the documents to keep, repaired. The rest go to `drops` as they came; what is cut goes to `trims`."""
        kept = []
        for some in in_batches(documents, lambda document: len(document.text)):
            draft = self._work_on([document.text for document in some])
            for number, (document, text) in enumerate(zip(some, draft.batch.texts, strict=True)):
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

    def _work_on(self, texts: list[str]) -> Draft:
        settings = self._settings
        # A text that is too long is never turned into arrays, so the limit bounds memory too.
        too_long = [len(text) > settings.max_characters for text in texts]
        draft = Draft(["" if skip else text for text, skip in zip(texts, too_long, strict=True)])
        draft.drop("too_long", np.array(too_long))

        draft.repair(characters.CONTROL, characters.remove_controls)
        if self._markup:
            draft.rewrite("markup", self._markup.strip(draft.batch))
        self._cut_lines(draft)
        # Broken characters have served as evidence of mojibake. An entity may have stood for a control character.
        draft.repair(characters.BROKEN | characters.CONTROL, characters.remove_broken_and_controls)
        if self._overlap:
            cut_overlap(draft, self._overlap.find(draft.batch))

        draft.drop("too_short", draft.batch.lengths < max(settings.min_characters, 1))
        draft.drop("not_chinese", not_chinese(draft.batch, draft.kinds, settings.min_chinese_share))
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
            findings.append(("mojibake", garbled_lines(draft.batch, lines, draft.kinds), limit))
        if self._boilerplate:
            findings.append(("boilerplate", self._boilerplate.find(draft.batch, lines, draft.kinds), 1.0))
        cut_lines(draft, lines, findings)

    def _for_log(self, text: str, source: Document) -> Document:
        """Samples are stored with the corpus, so they are masked when it is."""
        shown = mask_personal_data(text) if self._settings.mask_personal_data else text
        return Document(shown, source.file, source.line)
