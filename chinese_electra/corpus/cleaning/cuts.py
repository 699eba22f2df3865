"""Cut parts out of documents, and drop those that have too little left."""

from collections import defaultdict

import numpy as np

from chinese_electra.corpus.cleaning.draft import Draft
from chinese_electra.corpus.cleaning.lines import Lines
from chinese_electra.corpus.cleaning.repetition import repeated_share

# What is left of a document that is nearly all a benchmark's text is likely to be the rest of that text.
MAX_OVERLAP_SHARE = 0.8
# A photo gallery repeats its article under every picture. A slogan said over and over leaves less than this.
MIN_ARTICLE_CHARACTERS = 200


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
