import torch

from chinese_electra.objectives.matching import matched_tokens, matching_targets
from tests.toy import random_rows


def test_the_targets_are_the_shares_of_tokens_that_the_other_segment_has():
    batch = random_rows(vocabulary_size=30)
    segments = batch.segments.clone()
    segments[0] = 0
    matched = matched_tokens(batch.ids, segments, 30)
    windows, whole = matching_targets(matched.float(), segments)
    assert not matched[0].any() and matched.any()
    for row, (ids, sides) in enumerate(zip(batch.ids.tolist(), segments.tolist(), strict=True)):
        tokens = list(zip(ids, sides, strict=True))
        found = [(token, 1 - side) in tokens for token, side in tokens]
        padded = [False] * 8 + found + [False] * 8
        for place in range(8, 8 + len(ids)):
            around = padded[place - 2 : place], padded[place + 1 : place + 3]
            around += padded[place - 8 : place], padded[place + 1 : place + 9]
            assert windows[row, place - 8].tolist() == [padded[place], *(sum(each) / len(each) for each in around)]
        by_side = [[is_found for is_found, own in zip(found, sides, strict=True) if own == side] for side in set(sides)]
        torch.testing.assert_close(whole[row].item(), max(sum(each) / len(each) for each in by_side))
