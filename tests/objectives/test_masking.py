import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from chinese_electra.corpus.shards import Corpus
from chinese_electra.objectives.masking import (
    MaskingConfig,
    NoiseStream,
    SequenceBatch,
    mask_sequences,
    masked_sample,
    mix,
    sequence_keys,
    uniform,
)
from chinese_electra.pretraining.loader import SequenceLoader
from tests.toy import SPECIAL, chosen_places, random_rows

pieces = st.one_of(st.integers(1, 9), st.sampled_from(["sep", "pad", "mask"]))


@given(st.lists(pieces, min_size=2, max_size=50), st.floats(0.05, 0.6), st.integers(0, 10**6))
def test_words_are_chosen_whole_and_special_tokens_never(layout, rate, seed):
    words = [[SPECIAL.cls], *([9] * piece if isinstance(piece, int) else [getattr(SPECIAL, piece)] for piece in layout)]
    ids = torch.tensor([token for word in words for token in word]).expand(8, -1)
    starts = torch.tensor([index == 0 for word in words for index in range(len(word))]).expand(8, -1)
    masked = mask_sequences(
        SequenceBatch(ids, ids * 0, starts, sequence_keys(seed, torch.arange(8))), MaskingConfig(rate=rate), SPECIAL
    )
    chosen = chosen_places(masked)
    for word, part in zip(words, chosen.split([len(word) for word in words], 1), strict=True):
        assert part.all(1).equal(part.any(1))
        assert word[0] == 9 or not part.any()
    assert masked.masked_ids[~chosen].equal(ids[~chosen])
    assert all(len(set(row)) == len(row) for row in masked.positions.tolist())


@pytest.mark.parametrize(("length", "rate", "unit"), [(64, 0.15, "word"), (512, 0.15, "word"), (128, 0.3, "token")])
def test_the_realised_rates_on_real_text(small_corpus, length, rate, unit):
    batch = SequenceLoader(Corpus(small_corpus), "train", length, 0).batch(torch.arange(100_000 // length))
    masked = mask_sequences(batch, MaskingConfig(unit, rate), SPECIAL)
    chosen, ordinary = chosen_places(masked), (batch.ids != SPECIAL.cls) & (batch.ids != SPECIAL.sep)
    assert (chosen.sum() / ordinary.sum()).item() == pytest.approx(rate, abs=0.002)
    assert (masked.masked_ids[chosen] == SPECIAL.mask).float().mean().item() == pytest.approx(0.85, abs=0.01)
    # Choosing whole words must not pass over the long ones.
    inner = ordinary & ~batch.word_starts
    assert chosen[inner].float().mean().item() == pytest.approx(rate, rel=0.1)
    follows_chosen = chosen[:, 1:][chosen[:, :-1] & inner[:, 1:]].float().mean().item()
    assert follows_chosen == (1 if unit == "word" else pytest.approx(rate, abs=0.03))


def test_ngrams_are_runs_of_one_to_four_whole_words():
    batch = random_rows(400, 512)._replace(word_starts=(torch.arange(512) % 2 == 1).expand(400, -1))
    chosen = chosen_places(mask_sequences(batch, MaskingConfig("ngram", 0.05), SPECIAL))[:, 1:-1]
    assert torch.equal(chosen[:, ::2], chosen[:, 1::2])
    runs, lengths = functional.pad(chosen[:, ::2], (0, 1)).flatten().unique_consecutive(return_counts=True)
    shares = lengths[runs].bincount()[1:5] / runs.sum()
    assert shares.tolist() == pytest.approx([0.4, 0.3, 0.2, 0.1], abs=0.07)


def test_the_same_text_is_masked_differently_in_another_epoch():
    first = random_rows(length=128)
    again = first._replace(keys=sequence_keys(0, torch.arange(6) + 1000))
    masks = [chosen_places(mask_sequences(batch, MaskingConfig(), SPECIAL)) for batch in (first, again)]
    assert (masks[0] & masks[1]).sum() < 0.4 * masks[0].sum()


def test_a_sequences_mask_does_not_depend_on_its_batch():
    batch = random_rows()
    whole, alone = (
        mask_sequences(batch, MaskingConfig(), SPECIAL),
        mask_sequences(SequenceBatch(*(part[4:5] for part in batch)), MaskingConfig(), SPECIAL),
    )
    assert all(mine.equal(part[4:5]) for mine, part in zip(alone, whole, strict=True))


def test_the_mixer_is_splitmix64():
    assert mix(torch.tensor([0])).item() % 2**64 == 0xE220A8397B1DCDAF


def test_noise_is_uniform_and_unrelated_between_purposes():
    keys = sequence_keys(0, torch.arange(300))
    first, second = (uniform(keys, purpose, 300).flatten() for purpose in (NoiseStream.WORDS, NoiseStream.MASK_TOKEN))
    assert (first.sort().values - torch.linspace(0, 1, len(first))).abs().max() < 0.006
    assert torch.corrcoef(torch.stack([first, second]))[0, 1].abs() < 0.01


def test_masked_sample(small_corpus):
    assert 12 <= sum(chosen for _, chosen in masked_sample(Corpus(small_corpus), 100)) <= 15
