"""Lay a window of text out as one segment or two, of which the shorter may repeat spans of the longer."""

import torch
from torch import Tensor

from chinese_electra.objectives.masking import Rows
from chinese_electra.objectives.noise import Purpose, uniform
from chinese_electra.text.vocabulary import SpecialIds

SINGLE_SEGMENT_SHARE = 0.1
# An overlapping pair is shaped like a question and its passage, or a hypothesis and its premise.
_SHORT_SEGMENT_SHARES = (0.125, 0.45)
_SPAN_START_PROBABILITY = 0.12
_COPIED_SPAN_SHARE = 0.85
_MOST_SPAN_SHIFT = 12


def lay_out(text: Tensor, word_starts: Tensor, keys: Tensor, special: SpecialIds, overlap_share: float) -> Rows:
    """Make `[CLS] A [SEP] B [SEP]`, or one time in ten `[CLS] A [SEP]`, of each window in `text`.

    Like masking, it runs on the training device, so that the host only reads text.
    """
    width = text.shape[1]
    length = width + 2
    noise = uniform(keys, Purpose.LAYOUT, width + 1)

    # B begins at a random word, away from the ends of documents, and pushes the window's last token out.
    is_text = text != special.sep
    allowed = word_starts & is_text & is_text.roll(1, 1)
    allowed[:, 0] = allowed[:, -1] = False
    overlaps = uniform(keys, Purpose.OVERLAP, 1) < overlap_share
    columns = torch.arange(length, device=text.device)
    to_nearer_end = columns[:width].minimum(width - 1 - columns[:width]) / width
    is_uneven = (to_nearer_end >= _SHORT_SEGMENT_SHARES[0]) & (to_nearer_end <= _SHORT_SEGMENT_SHARES[1])
    cut = (noise[:, 1:] + allowed + (allowed & is_uneven & overlaps)).argmax(1, keepdim=True)
    is_pair = (noise[:, :1] >= SINGLE_SEGMENT_SHARE) & allowed.any(1, keepdim=True)
    middle = torch.where(is_pair, cut + 1, length)

    in_b = columns > middle
    taken_from = (columns - 1 - in_b.long()).clamp(0, width - 1)
    if overlap_share:
        copied_from, copied_starts = _copied_spans(is_text, word_starts, cut, keys)
        repeats = overlaps & is_pair
        text = torch.where(repeats, text.gather(1, copied_from), text)
        word_starts = torch.where(repeats, copied_starts, word_starts)
    ids = text.gather(1, taken_from).masked_fill_(columns == middle, special.sep)
    ids[:, 0], ids[:, -1] = special.cls, special.sep
    return Rows(ids, in_b.long(), word_starts.gather(1, taken_from), keys)


def _copied_spans(is_text: Tensor, word_starts: Tensor, cut: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
    """Return the position that each token is taken from, and the word starts that result.

    The shorter side of `cut` is divided into spans of about eight words. Most are overwritten with text from one
    stretch of the longer side, each shifted a little, so that their order is roughly kept.
    """
    width = is_text.shape[1]
    columns = torch.arange(width, device=cut.device)
    begins, copies, shifts, anchors = uniform(keys, Purpose.COPYING, 4 * width).chunk(4, 1)
    first_is_shorter = cut < width // 2
    is_shorter = (columns < cut) == first_is_shorter
    short_start, short_length = torch.where(first_is_shorter, 0, cut), torch.minimum(cut, width - cut)
    long_start = torch.where(first_is_shorter, cut, 0)
    long_end = torch.where(first_is_shorter, width - 1, cut)  # the window's last token is pushed out

    begins_span = (word_starts & (begins < _SPAN_START_PROBABILITY)) | (columns == short_start)
    span_start = (columns * begins_span).cummax(1).values
    anchor = long_start + (anchors[:, :1] * (long_end - long_start - short_length).clamp(min=0)).long()
    shift = ((2 * shifts.gather(1, span_start) - 1) * _MOST_SPAN_SHIFT).long()
    source_start = (anchor + span_start - short_start + shift).clamp(long_start, long_end - 1)
    source_start = (columns * word_starts).cummax(1).values.gather(1, source_start)
    source = source_start + columns - span_start

    is_copied = is_shorter & (copies.gather(1, span_start) < _COPIED_SPAN_SHARE) & (source < long_end)
    is_copied &= is_text & is_text.gather(1, source.clamp(0, width - 1))
    source = torch.where(is_copied, source, columns)
    return source, word_starts.gather(1, source) | (is_copied != is_copied.roll(1, 1))
