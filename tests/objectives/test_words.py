import numpy as np
import pytest
import torch
from torch.nn import functional

from chinese_electra.model.word_vectors import NEIGHBOUR_WIDTH, TOPIC_WIDTH, count_word_vectors
from chinese_electra.objectives.masking import MaskingConfig, mask_sequences
from chinese_electra.objectives.words import WordHead, word_hashes
from chinese_electra.pretraining.presets import customise
from tests.toy import SPECIAL, random_rows, toy_settings


def words_of(ids, starts):
    """Each token's word, as a tuple of ids."""
    pieces = np.split(ids.numpy(), np.flatnonzero(starts.numpy()))
    return [tuple(piece) for piece in pieces for _ in piece]


def test_tokens_share_a_hash_exactly_when_their_words_are_the_same():
    batch = random_rows(40, vocabulary_size=9)
    words = [word for row in zip(batch.ids, batch.word_starts, strict=True) for word in words_of(*row)]
    hashes = word_hashes(batch.ids, batch.word_starts).flatten().tolist()
    assert {(5, 6), (6, 5), (5,), (5, 5)} <= set(words)
    assert len(set(words)) == len(set(hashes)) == len(set(zip(words, hashes, strict=True)))


def test_words_are_close_by_their_neighbours_and_by_their_passages():
    """Each passage is on one of 60 topics, which has two nouns and two verbs. Common words mark the two classes."""
    random, topics = np.random.default_rng(0), 60
    topic = random.integers(topics, size=(3000, 1))
    nouns, verbs = (first + 2 * topic + random.integers(2, size=(3000, 6)) for first in (1000, 2000))
    text = np.stack([np.full_like(nouns, 1), nouns, np.full_like(nouns, 2), verbs, np.full_like(nouns, 3)], 2)
    text[0, 0, 1] = 7  # too rare to be kept
    counted = count_word_vectors(text.ravel(), np.arange(3000).repeat(30), 1000)

    assert counted.hashes.tolist() == [1, 2, 3, *range(1000, 1120), *range(2000, 2120)]
    noun, verb = slice(3, 123), slice(123, 243)
    roles, subjects = counted.neighbours, counted.topics
    assert (roles[noun] @ roles[noun].T).min() > 0.5 > (roles[noun] @ roles[verb].T).max()
    same_topic = torch.arange(120)[:, None] // 2 == torch.arange(120) // 2
    similarity = subjects[noun] @ subjects[verb].T
    assert similarity[same_topic].mean() > 0.5 > similarity[~same_topic].max()
    assert counted.inverse_document_frequency[:3].max() < 0.01
    assert counted.inverse_document_frequency[3:].mean() == pytest.approx(np.log(topics), abs=0.1)


def test_only_the_commonest_words_are_kept_and_a_text_without_any_gives_none():
    text = np.array([5] * 9 + [4] * 20 + [9] * 10)
    assert count_word_vectors(text, np.arange(len(text)) // 7, 2).hashes.tolist() == [4, 9]
    assert count_word_vectors(np.arange(50), np.zeros(50, int), 10) is None


def test_the_loss_is_that_of_looking_each_word_up_in_a_dictionary():
    torch.manual_seed(0)
    head, text = WordHead(16, 256 * 30), random_rows(300, vocabulary_size=11)
    head.count(text.ids, text.word_starts)
    batch = mask_sequences(random_rows(3, vocabulary_size=11, first=1), MaskingConfig(), SPECIAL)
    hidden, rows, expected, unknown = torch.randn(3, 32, 16), {int(h): row for row, h in enumerate(head.hashes)}, 0, 0
    for states, starts, hashes in zip(
        hidden, batch.word_starts, word_hashes(batch.ids, batch.word_starts), strict=True
    ):
        topic = torch.zeros(TOPIC_WIDTH)
        for place, output in enumerate(head.token(states)):
            boundaries = starts[[place, (place + 1) % 32]].float()
            expected += 0.3 * functional.binary_cross_entropy_with_logits(output[:2], boundaries)
            if (row := rows.get(int(hashes[place]))) is None:
                unknown += 1
                continue
            widths = [NEIGHBOUR_WIDTH, TOPIC_WIDTH]
            (role, subject), (true_role, true_subject) = output[8:].split(widths), head.vectors[row].split(widths)
            expected += 1 - functional.cosine_similarity(role, true_role.float(), 0)
            expected += (1 - functional.cosine_similarity(subject, true_subject.float(), 0)) * head.rarity[row] / 4
            topic += true_subject * head.rarity[row] * starts[place]
        expected += 0.4 * 32 * (1 - functional.cosine_similarity(head.sequence(states)[0], topic, 0))
    assert 0 < unknown < 60
    torch.testing.assert_close(head(hidden, batch, False), expected)


def test_a_run_counts_words_in_as_many_tokens_as_it_trains_on_up_to_a_limit():
    short = toy_settings("fast", steps=100)
    assert short.detection.word_tokens == 100 * 6 * 32
    assert customise(short, {"steps": 10**6}).detection.word_tokens == 2**26
    assert customise(short, {"detection.word_tokens": 5000}).detection.word_tokens == 5000
