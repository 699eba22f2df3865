import resource
import tracemalloc

import numpy as np
import psutil
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.speed.startup import write_sparse_corpus
from chinese_electra.common.errors import UserError
from chinese_electra.corpus.shards import Corpus
from chinese_electra.pretraining.loader import SequenceLoader, read_ahead, shuffled
from tests.toy import SPECIAL, numbered_vocabulary, write_corpus


def counting(first, last):
    """A shard whose ids count up, so that each token says where it came from. Even ids start words."""
    ids = np.arange(first, last)
    return ids, ids % 2 == 0


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    sources = {"a": [counting(6, 1001), counting(1001, 3006)], "b": [counting(3006, 6006)]}
    return Corpus(write_corpus(tmp_path_factory.mktemp("counted"), numbered_vocabulary(6006), sources))


@given(st.integers(1, 700), st.integers(-(2**63), 2**63 - 1))
def test_shuffled_is_a_permutation(size, key):
    assert sorted(shuffled(torch.arange(size), size, torch.full((size,), key)).tolist()) == list(range(size))


def test_an_epoch_shows_each_token_once_and_the_next_cuts_and_orders_them_anew(counted):
    loader = SequenceLoader(counted, "train", 32, seed=0)
    epochs = [loader.batch(torch.arange(200) + 200 * epoch) for epoch in range(3)]
    for batch in epochs:
        text = batch.ids[batch.ids > 5]
        assert len(text.unique()) == len(text) == 6000 - batch.segments.any(1).sum()  # a pair gives up one token
    firsts = [batch.ids[:, 1] for batch in epochs]
    assert len({tuple(first.sort().values.tolist()) for first in firsts}) > 1
    assert torch.corrcoef(torch.stack([*firsts, torch.arange(200)]).float()).triu(1).abs().max() < 0.25


def test_sequences_are_full_and_nine_in_ten_are_pairs_parted_at_a_word(counted):
    batch = SequenceLoader(counted, "train", 32, seed=0).batch(torch.arange(3000))
    assert (batch.ids[:, 0] == SPECIAL.cls).all() and (batch.ids[:, -1] == SPECIAL.sep).all()
    assert batch.segments.any(1).float().mean().item() == pytest.approx(0.9, abs=0.02)
    text = batch.ids > 5
    assert batch.word_starts[text].equal(batch.ids[text] % 2 == 0)
    for ids, segments in zip(batch.ids.tolist(), batch.segments.tolist(), strict=True):
        middle = ids.index(SPECIAL.sep)
        assert segments == [0] * (middle + 1) + [1] * (31 - middle)
        assert middle == 31 or (1 < middle < 30 and ids[middle + 1] % 2 == 0)
        assert set(np.diff([token for token in ids if token > 5])) <= {1, -5999}


@pytest.mark.parametrize("length", [8, 32, 128])
def test_overlap_changes_only_the_shorter_segment_of_that_share_of_the_pairs(counted, length):
    plain, overlapping = (
        SequenceLoader(counted, "train", length, 0, None, share).batch(torch.arange(800)) for share in (0, 0.7)
    )
    assert (overlapping.ids[:, 0] == SPECIAL.cls).all() and (overlapping.ids[:, -1] == SPECIAL.sep).all()
    assert (overlapping.ids == SPECIAL.sep).sum(1).equal((plain.ids == SPECIAL.sep).sum(1))
    assert overlapping.word_starts[(overlapping.ids > 5) & (overlapping.ids % 2 == 0)].all()
    repeated_shares = []
    for before, ids, segments in zip(plain.ids, overlapping.ids, overlapping.segments, strict=True):
        shorter, longer = sorted((ids[(segments == segment) & (ids > 5)].tolist() for segment in (0, 1)), key=len)
        assert set(shorter) | set(longer) <= set(before.tolist())
        if len(shorter) < len(longer):
            assert set(np.diff(longer)) <= {1, -5999}
        if repeated := sum(token in longer for token in shorter):
            repeated_shares.append(repeated / len(shorter))
    if length == 128:
        assert len(repeated_shares) / 800 == pytest.approx(0.7 * 0.9, abs=0.07)
        assert np.mean(repeated_shares) == pytest.approx(0.85, abs=0.06)


def test_a_sequence_depends_only_on_the_seed_and_its_number(counted):
    whole = SequenceLoader(counted, "train", 32, seed=3).batch(torch.arange(500))
    some = torch.tensor([499, 7, 250])
    assert SequenceLoader(counted, "train", 32, seed=3).batch(some).ids.equal(whole.ids[some])
    assert not SequenceLoader(counted, "train", 32, seed=4).batch(some).ids.equal(whole.ids[some])


def test_weights_set_the_mix(tmp_path):
    sources = {"big": [counting(6, 5006)], "little": [counting(5006, 5606)], "off": [counting(5606, 6006)]}
    folder = write_corpus(tmp_path, numbered_vocabulary(6006), sources, {"big": 1, "little": 3, "off": 0})
    for first in (0, 65500, 10**10):
        firsts = SequenceLoader(Corpus(folder), "train", 32, seed=0).batch(torch.arange(100) + first).ids[:, 1]
        assert (firsts >= 5006).sum().item() == pytest.approx(75, abs=1)
        assert firsts.max() < 5606


def test_sixty_billion_tokens_cost_no_more_memory_than_a_few(tmp_path):
    folder = write_sparse_corpus(tmp_path, 60 * 10**9, shard_tokens=10**9)
    tracemalloc.start()
    loader = SequenceLoader(Corpus(folder), "train", 512, seed=0)
    loader.batch(torch.arange(64) + 10**8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert loader.tokens == 60 * 10**9
    assert peak < 20e6


def test_reading_ahead_keeps_the_order_and_stays_near():
    asked = []
    ahead = read_ahead(lambda number: number * 2, (asked.append(number) or number for number in range(10)))
    assert next(ahead) == 0
    assert asked == [0, 1, 2]
    assert list(ahead) == list(range(2, 20, 2))


@pytest.mark.parametrize(("limit", "held"), [(128, 64), (1024, 500)])
def test_shards_stay_open_within_half_of_the_limit_on_open_files(tmp_path, limit, held):
    sources = {name: [counting(6, 70)] * 50 for name in "abcde"}
    folder = write_corpus(tmp_path, numbered_vocabulary(70), sources, dict.fromkeys(sources, 1))
    usual = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, usual[1]))
    try:
        corpus = Corpus(folder)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, usual)

    def open_shard_files():
        return sum(file.path.startswith(str(folder)) for file in psutil.Process().open_files())

    for seed in range(2):
        SequenceLoader(corpus, "train", 32, seed).batch(torch.arange(600))
    assert open_shard_files() == held
    del corpus
    assert open_shard_files() == 0


@pytest.fixture(scope="module")
def uneven_shards(tmp_path_factory):
    random = np.random.default_rng(0)
    shards = [(random.integers(5, 70, length), random.random(length) < 0.5) for length in (61, 3, 128, 40)]
    corpus = Corpus(write_corpus(tmp_path_factory.mktemp("uneven"), numbered_vocabulary(70), {"a": shards}))
    return corpus.stream(corpus.sources[0], "train"), *map(np.concatenate, zip(*shards, strict=True))


@given(positions=st.lists(st.integers(0, 500), min_size=1, max_size=80), count=st.integers(1, 70))
def test_reading_many_windows_gives_what_was_stored(uneven_shards, positions, count):
    stream, ids, starts = uneven_shards
    wanted = (np.array(positions)[:, None] + np.arange(count)) % len(ids)
    np.testing.assert_array_equal(stream.read_many(positions, count), (ids[wanted], starts[wanted]))


def test_a_shard_that_is_cut_short_while_in_use_is_named(tmp_path):
    corpus = Corpus(write_corpus(tmp_path, numbered_vocabulary(70), {"a": [counting(6, 70)]}))
    (tmp_path / "a-0.ids").write_bytes(b"ab")
    with pytest.raises(UserError, match=r"a-0\.ids was cut short"):
        SequenceLoader(corpus, "train", 32, 0).batch(torch.arange(2))


def test_a_very_short_source_does_not_shorten_the_passages_that_are_counted(tmp_path):
    sources = {"long": [counting(6, 1030)], "short": [counting(1030, 1070)]}
    corpus = Corpus(write_corpus(tmp_path, numbered_vocabulary(1070), sources, {"long": 1, "short": 1}))
    loader = SequenceLoader(corpus, "train", 32, seed=0)
    assert loader.passages(10_000).tolist() == np.arange(6, 1030).reshape(4, 256).tolist()
