"""The initial weights of `fast`, as the stock classes compute with them."""

import pytest
import torch

from chinese_electra.corpus.shards import Corpus
from chinese_electra.model.networks import Albert
from chinese_electra.model.stock import to_stock
from chinese_electra.objectives.registry import build_objective
from chinese_electra.pretraining.initialise import initialise
from chinese_electra.pretraining.loader import SequenceLoader
from chinese_electra.pretraining.presets import PRESETS, customise, preset_settings


def initialised(folder, preset, changes):
    corpus = Corpus(folder)
    settings = customise(preset_settings(preset, "fast", len(corpus.vocabulary)), changes)
    objective, loader = build_objective(settings), SequenceLoader(corpus, "train", 512, 0)
    initialise(objective, settings, loader)
    return objective, loader


@torch.no_grad()
def attention(network, **inputs):
    """For each layer, [heads, length, length]."""
    stock = to_stock(network, "albert" if isinstance(network, Albert) else "electra")
    stock.set_attn_implementation("eager")
    return [layer[0] for layer in stock.base_model(**inputs, output_attentions=True).attentions]


@pytest.mark.slow
@pytest.mark.parametrize("preset", PRESETS)
def test_heads_start_on_their_neighbours_at_every_width_and_all_512_positions(small_corpus, preset):
    objective, loader = initialised(small_corpus, preset, {"model.layers": 2, "generator.layers": 1, "seq_len": 512})
    ids = loader.batch(torch.arange(1)).ids
    for name, network in objective.networks().items():
        for depth, heads in enumerate(attention(network, input_ids=ids)):
            wanted = torch.tensor([-1, 1, -2, 2])[(depth * len(heads) + torch.arange(len(heads))) % 4]
            right = (heads.argmax(2) - torch.arange(512))[:, 2:-2] == wanted[:, None]
            last_head_compares = (
                name == "discriminator"
            )  # matching tokens in the first layer, and neighbours in the second
            assert right[: -1 if last_head_compares else None].float().mean(1).min() > 0.97


@pytest.mark.parametrize(
    ("preset", "name"), [("tiny", "rtd"), ("small", "rtd"), ("small-ex", "rtd"), ("base", "rtd"), ("small", "albert")]
)
@pytest.mark.slow
def test_the_neighbour_stays_in_focus_up_to_the_top_layer(small_corpus, preset, name):
    """An even spread would give it 0.2% of the attention."""
    objective, loader = initialised(small_corpus, preset, {"objective": name, "seq_len": 512})
    ids, places = loader.batch(torch.arange(1)).ids, torch.arange(2, 510)
    for network in objective.networks().values():
        for depth, heads in enumerate(attention(network, input_ids=ids)):
            offset = [-1, 1, -2, 2][depth * len(heads) % 4]
            assert heads[0, places, places + offset].mean() > 0.25


@pytest.mark.parametrize("preset", ["tiny", "small", "base"])
def test_one_head_starts_on_the_same_token_in_the_other_segment(small_corpus, preset):
    objective, _ = initialised(small_corpus, preset, {"model.layers": 1, "generator.layers": 1})
    first = 5 + torch.randperm(400, generator=torch.Generator().manual_seed(0))[:40]
    segments = torch.arange(80) // 40
    (heads,) = attention(
        objective.discriminator, input_ids=torch.cat([first, first.flip(0)])[None], token_type_ids=segments[None]
    )
    assert (heads[-1].argmax(1) == 79 - torch.arange(80)).float().mean() > 0.8


@pytest.mark.parametrize("preset", ["tiny", "small", "base"])
@torch.no_grad()
def test_one_head_starts_on_the_place_with_the_same_neighbours_and_the_corrector_reads_it(small_corpus, preset):
    objective, _ = initialised(small_corpus, preset, {"model.layers": 2, "generator.layers": 1})
    first, wrong = (5 + torch.randperm(400, generator=torch.Generator().manual_seed(0))[:240]).chunk(2)
    places, segments = torch.arange(2, 118, 3), (torch.arange(240) // 120)[None]
    damaged = first.index_copy(0, places, wrong[places])
    heads = attention(objective.discriminator, input_ids=torch.cat([damaged, first])[None], token_type_ids=segments)[1]
    assert (heads[-1].argmax(1)[places] == places + 120).float().mean() > 0.8

    def correction_loss(second):
        features = objective.corrector(torch.cat([damaged, second])[None], segments, places[None])
        return torch.nn.functional.cross_entropy(objective.corrector.logits(features)[0], first[places])

    assert correction_loss(first) < correction_loss(first.flip(0)) - 0.3


def test_the_svd_initialisation_puts_like_characters_together_and_both_objectives_start_alike(small_corpus):
    encoders = [initialised(small_corpus, "tiny", {"objective": name})[0].encoders()[0] for name in ("rtd", "mlm")]
    torch.testing.assert_close(encoders[0].state_dict(), encoders[1].state_dict(), rtol=0, atol=0)
    embeddings, vocabulary = encoders[0].embeddings.word.weight, Corpus(small_corpus).vocabulary
    nearest = torch.cosine_similarity(embeddings, embeddings[vocabulary.ids["５"]]).topk(5).indices
    assert all(vocabulary.tokens[index].isdigit() for index in nearest)
