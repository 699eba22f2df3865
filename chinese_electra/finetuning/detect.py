"""`detect`: cut a text into passages, and flag the characters that a discriminator takes for replacements."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from chinese_electra.common.errors import UserError
from chinese_electra.common.paths import user_path
from chinese_electra.readers.encodings import find_bad_character
from chinese_electra.readers.opening import iter_lines
from chinese_electra.tasks.features import chunks
from chinese_electra.text.word_counts import is_han

if TYPE_CHECKING:
    from chinese_electra.finetuning.detector import Detector

Flag = dict[str, Any]
_CHARACTERS_AT_ONCE = 20_000
_LONGEST = 20_000
_LINE = re.compile(r"([^\r\n]*)(\r\n|[\r\n]|\Z)")
# Up to the last end of a sentence that fits, or else all that fits.
_PIECE = re.compile(rf"(?s).{{1,{_LONGEST}}}\Z|.{{0,{_LONGEST - 1}}}[。！？]|.{{{_LONGEST}}}")


class Passage(NamedTuple):
    """A line, or a piece of a very long one, with its position in the whole text."""

    text: str
    start: int
    line: int
    column: int
    """The characters of its line that come before it."""


def lines_of(text: str) -> Iterator[tuple[str, int]]:
    """Each line, with the length of its line end."""
    return ((found[1], len(found[2])) for found in _LINE.finditer(text))


def passages(lines: Iterable[tuple[str, int]]) -> Iterator[Passage]:
    start = 0
    for number, (line, line_end) in enumerate(lines, 1):
        for piece in _PIECE.finditer(line):
            yield Passage(piece[0], start + piece.start(), number, piece.start())
        start += len(line) + line_end


def detect(
    model: str | Path,
    text: str | None = None,
    *,
    file: str | Path | None = None,
    threshold: float = 0.5,
    suggestions: int = 3,
    encoding: str | None = None,
) -> dict[str, Any]:
    """Find the Chinese characters of `text`, or of `file`, that look wrong. Either may be of any length.

    Args:
        model: An exported pair's folder, or a discriminator alone, which suggests nothing. A hub name will do.
        text: Each of its lines is judged separately.
        file: A text file in place of `text`. Its offsets count a line end as one character, and no byte-order mark.
        threshold: Flag a character if its probability of having been replaced is at least this. 0 lists them all.
        suggestions: How many other characters to offer for each.
        encoding: Of `file`, where it should not be detected.

    Returns:
        `threshold`, and `flagged` in the text's order. Each has `text`, `start` and `end` (exclusive) in characters,
        `line` and `column` from 1, `score` from 0 to 1, and `suggestions`, each with its own `text` and `score`.
    """
    found = proofread(model, text, file, threshold, suggestions, encoding)
    return {"threshold": threshold, "flagged": [flag for _, flags in found for flag in flags]}


def proofread(
    model: str | Path, text: str | None, file: str | Path | None, threshold: float, count: int, encoding: str | None
) -> Iterator[tuple[Passage, list[Flag]]]:
    """Each passage with its flags, as they are found."""
    if not 0 <= threshold <= 1:
        raise UserError(f"--threshold is a probability, from 0 to 1; found {threshold}.")
    if not 0 <= count <= 100:
        raise UserError(f"--suggestions should be from 0 to 100; found {count}.")
    groups = chunks(passages(_lines(text, file, encoding)), lambda passage: len(passage.text), _CHARACTERS_AT_ONCE)
    group = next(groups, None)  # so that a bad file is reported without waiting for torch

    from chinese_electra.finetuning.detector import Detector

    detector = Detector(model, count > 0)
    while group:
        yield from zip(group, _flags(detector, group, threshold, count), strict=True)
        group = next(groups, None)


def _lines(text: str | None, file: str | Path | None, encoding: str | None) -> Iterable[tuple[str, int]]:
    if text is None and file is not None:
        return ((line, 1) for _, line in iter_lines(user_path(file), encoding))
    if text is None or file is not None:
        raise UserError("Give either a TEXT or --file FILE.")
    if encoding:
        raise UserError("--encoding goes with --file. Leave it out.")
    if (position := find_bad_character(text)) >= 0:
        raise UserError(f"The text is not valid Unicode at character {position + 1}. Save it, and give it with --file.")
    return lines_of(text)


def _flags(detector: "Detector", group: Sequence[Passage], threshold: float, count: int) -> list[list[Flag]]:
    tokenized = detector.feature_encoder.tokenize([passage.text for passage in group])
    flags: list[list[Flag]] = [[] for _ in group]
    flagged = []
    for passage, tokens, probs, found in zip(group, tokenized, detector.replaced_probs(tokenized), flags, strict=True):
        for token, prob in probs:
            start, end = tokens.offsets[token]
            if prob >= threshold and is_han(passage.text[start:end]):
                flagged.append((tokens, token))
                place = {"start": passage.start + start, "end": passage.start + end}
                place |= {"line": passage.line, "column": passage.column + start + 1}
                found.append({"text": passage.text[start:end], **place, "score": round(prob, 4)})
    for flag, others in zip((flag for found in flags for flag in found), detector.suggest(flagged, count), strict=True):
        flag["suggestions"] = [{"text": other, "score": round(prob, 4)} for other, prob in others]
    return flags
