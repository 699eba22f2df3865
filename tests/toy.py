"""Small corpora, settings and models for the tests of pretraining."""

from collections import Counter
from contextlib import contextmanager

import numpy as np
import torch

from chinese_electra.corpus.shards import CorpusSource, write_manifest, write_shard
from chinese_electra.objectives.masking import SequenceBatch, sequence_keys
from chinese_electra.objectives.registry import build_objective
from chinese_electra.pretraining.checkpoints import newest_checkpoint
from chinese_electra.pretraining.presets import customise, preset_settings
from chinese_electra.text.vocabulary import SPECIAL_TOKENS, SpecialIds, Vocabulary

SPECIAL = SpecialIds(0, 1, 2, 3, 4)
TOY = {
    "model.layers": 2,
    "model.hidden": 64,
    "model.heads": 2,
    "model.feed_forward": 128,
    "embeddings.width": 64,
    "generator.layers": 1,
    "batch_size": 6,
    "seq_len": 32,
    "precision": "fp32",
    "eval_tokens": 512,
}
SAME_SHAPE = {f"generator.{name}": TOY[f"model.{name}"] for name in ("layers", "hidden", "heads", "feed_forward")}


def toy_settings(recipe="paper", vocabulary_size=300, **changes):
    return customise(preset_settings("tiny", recipe, vocabulary_size), TOY | changes)


def toy_objective(settings):
    """With weights large enough that a mistake anywhere shows in the output."""
    torch.manual_seed(0)
    objective = build_objective(settings)
    for weight in filter(lambda weight: weight.requires_grad, objective.parameters()):
        weight.data += 0.05 * torch.randn_like(weight)
    for encoder in objective.encoders():
        encoder.embeddings.word.weight.data *= 0.3
    return objective


def random_rows(count=6, length=32, vocabulary_size=300, first=0):
    generator = torch.Generator().manual_seed(first)
    ids = torch.randint(5, vocabulary_size, (count, length), generator=generator)
    ids[:, 0], ids[:, -1] = SPECIAL.cls, SPECIAL.sep
    segments = (torch.arange(length) > length // 2).long().expand(count, -1)
    starts = torch.rand(count, length, generator=generator) < 0.6
    return SequenceBatch(ids, segments, starts, sequence_keys(0, torch.arange(count) + first))


def chosen_places(masked):
    return torch.zeros_like(masked.ids, dtype=torch.bool).scatter(1, masked.positions, masked.weights > 0)


def numbered_vocabulary(size):
    return Vocabulary((*SPECIAL_TOKENS, *(f"t{index}" for index in range(5, size))))


def write_corpus(folder, vocabulary, sources, weights=None, heldout=None):
    """`sources` maps each name to its shards, as (ids, starts)."""
    vocabulary.save(folder / "tokenizer")
    stored = []
    for name, shards in sources.items():
        train = [write_shard(folder, f"{name}-{index}", *shard, vocabulary) for index, shard in enumerate(shards)]
        held = [write_shard(folder, f"{name}-heldout", *heldout, vocabulary)] if heldout else []
        stored.append(CorpusSource(name, tuple(train), tuple(held), weights and weights[name]))
    write_manifest(folder, stored, f"toy-{sum(shard.length for shard in stored[0].train)}", None, {})
    return folder


def write_text_corpus(folder, paragraphs=500, vocabulary=None):
    import rjieba

    from chinese_electra.corpus.starter import starter_text

    texts = starter_text().pretraining["news"][:paragraphs]
    common = Counter(character for text in texts for character in text).most_common(495)
    vocabulary = vocabulary or Vocabulary((*SPECIAL_TOKENS, *(character for character, _ in common)))

    def encode(documents):
        words = [word for text in documents for word in (*rjieba.cut(text), ["[SEP]"])]
        ids = [vocabulary.ids.get(token, vocabulary.special.unknown) for word in words for token in word]
        return np.array(ids), np.array([index == 0 for word in words for index in range(len(word))])

    return write_corpus(folder, vocabulary, {"news": [encode(texts[40:])]}, heldout=encode(texts[:40]))


def final_weights(run):
    from safetensors.torch import load_file

    return load_file(newest_checkpoint(run).folder / "weights.safetensors")


def assert_same_weights(run, other, **tolerance):
    torch.testing.assert_close(final_weights(run), final_weights(other), **(tolerance or {"rtol": 0, "atol": 0}))


@contextmanager
def before_step(monkeypatch, step, action):
    """Call `action(stepper)` just before the update that follows `step` earlier ones."""
    from chinese_electra.pretraining.step import Stepper

    original = Stepper.step

    def step_with_action(self, rows, number):
        if number == step:
            action(self)
        return original(self, rows, number)

    with monkeypatch.context() as patch:
        patch.setattr(Stepper, "step", step_with_action)
        yield
