"""The record that readers, cleaning and packing hand on, and the log of what they drop."""

from collections import Counter
from dataclasses import dataclass, field

SAMPLES_PER_REASON = 20
SAMPLE_CHARACTERS = 300


@dataclass(slots=True)
class Document:
    text: str
    """Paragraphs are parted by a line feed."""
    file: str
    line: int
    """Where the document starts, from 1; the row number in a file that has no lines."""


@dataclass
class DropLog:
    """Every dropped document, counted under a named reason, with the first few kept to be read."""

    documents: Counter[str] = field(default_factory=Counter)
    characters: Counter[str] = field(default_factory=Counter)
    samples: dict[str, list[Document]] = field(default_factory=dict)

    def add(self, reason: str, document: Document, characters: int | None = None) -> None:
        """`characters` is how many were lost, where that is not the whole of `document`."""
        self.documents[reason] += 1
        self.characters[reason] += len(document.text) if characters is None else characters
        samples = self.samples.setdefault(reason, [])
        if len(samples) < SAMPLES_PER_REASON:
            samples.append(Document(document.text[:SAMPLE_CHARACTERS], document.file, document.line))
