"""The property that defines each kind of generator, of sharing and of training."""

import pytest
import torch

from chinese_electra import pretrain
from chinese_electra.objectives.base import UpdateSize
from chinese_electra.objectives.generation import sampling_noise
from chinese_electra.objectives.masking import mask_sequences
from tests.toy import SAME_SHAPE, SPECIAL, TOY, before_step, final_weights, random_rows, toy_objective, toy_settings


def step_of(changes, batch_size=6):
    settings = toy_settings(dropout=0, **changes)
    masked = mask_sequences(random_rows(batch_size), settings.masking, SPECIAL)
    return toy_objective(settings), masked, UpdateSize(masked.ids.numel(), masked.weights.sum())


@pytest.mark.parametrize(("kind", "shares"), [("unigram", [0.75, 0.25, 0]), ("uniform", [1 / 300] * 3)])
def test_a_counted_generator_draws_by_its_rule(kind, shares):
    objective, batch, _ = step_of({"detection.generator": kind}, 4000)
    objective.init_from_text(torch.tensor([[7, 7, 8, 7]] * 10))
    drawn = objective.generator(batch, sampling_noise(batch))
    assert [(drawn == token).float().mean() for token in (7, 8, 299)] == pytest.approx(shares, rel=0.4, abs=1e-9)
    assert drawn.unique().numel() == (2 if kind == "unigram" else 300)


def test_a_bigram_generator_draws_what_was_seen_beside_either_neighbour():
    objective, batch, _ = step_of({"detection.generator": "bigram"}, 200)
    objective.init_from_text(torch.arange(300)[None])
    drawn = objective.generator(batch, sampling_noise(batch))
    left, right = (batch.ids.gather(1, (batch.positions + offset).clamp(0, 31)) for offset in (-1, 1))
    judged = (batch.weights > 0) & (left < 299)
    follows, precedes = (drawn == left + 1)[judged], (drawn == right - 1)[judged]
    assert (follows | precedes).all() and follows.float().mean() == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize(
    ("sharing", "embeddings_shared", "layers_shared", "detection_trains_embeddings"),
    [
        ("none", False, False, False),
        ("embeddings", True, False, True),
        ("disentangled", True, False, False),
        ("everything", True, True, True),
    ],
)
def test_what_is_shared(sharing, embeddings_shared, layers_shared, detection_trains_embeddings):
    objective, batch, size = step_of({"detection.sharing": sharing, **SAME_SHAPE})
    generator = objective.generator
    objective(batch, size)["detection_loss"].backward()
    assert (generator.word_embeddings.grad is not None) == detection_trains_embeddings

    for weight, is_shared in (
        (generator.word_embeddings, embeddings_shared),
        (generator.encoder.layers[0].up.weight, layers_shared),
    ):
        before = objective.discriminator(batch.ids, batch.segments)
        weight.data.mul_(2)
        assert torch.equal(objective.discriminator(batch.ids, batch.segments), before) != is_shared


@pytest.mark.slow
def test_in_two_stages_the_discriminator_starts_as_the_generator_which_then_stands_still(
    small_corpus, tmp_path, monkeypatch
):
    kept = {}

    def keep(stepper):
        kept.update({name: weight.detach().clone() for name, weight in stepper.objective.named_parameters()})

    settings = TOY | SAME_SHAPE | {"detection.training": "two-stage", "optimizer.warmup_steps": 1}
    with before_step(monkeypatch, 5, keep):  # a stage's first update has a learning rate of 0
        pretrain(preset="tiny", corpus=small_corpus, out=tmp_path / "run", steps=8, settings=settings)
    final, layer = final_weights(tmp_path / "run"), "encoder.layers.0.up.weight"
    assert all(torch.equal(final[name], weight) for name, weight in kept.items() if name.startswith("generator."))
    assert torch.equal(kept[f"discriminator.{layer}"], kept[f"generator.{layer}"])
    assert not torch.equal(final[f"discriminator.{layer}"], kept[f"discriminator.{layer}"])


def test_an_adversarial_generator_learns_what_fools_the_discriminator_and_not_the_text():
    objective, batch, size = step_of({"detection.training": "adversarial"}, 64)
    fooling, spotted = 7, 8
    batch = batch._replace(ids=batch.ids.masked_fill(batch.ids > 4, 9))
    objective.generator.bias.data[[fooling, spotted]] = 20
    discriminator = objective.discriminator
    seen = []
    discriminator.encoder.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    discriminator.head = lambda hidden: torch.where(seen[-1] == spotted, 3.0, -3.0)

    objective(batch, size)["loss"].backward()
    gradient = objective.generator.bias.grad
    assert gradient[fooling] < -0.1 and gradient[spotted] > 0.1 and gradient[9].abs() < 1e-4

    optimizer = torch.optim.Adam([objective.baseline.bias], 0.3)
    objective.baseline.weight.data.zero_()
    objective.generator.bias.data[spotted] = 0  # now every sample fools, and the reward is -log(sigmoid(-3))
    for _ in range(40):
        optimizer.zero_grad()
        objective(batch, size)["loss"].backward()
        optimizer.step()
    assert objective.baseline.bias.item() == pytest.approx(-3, abs=1)


@pytest.mark.parametrize(("kind", "least", "most"), [("uniform", 90, 100), ("unigram", 40, 60)])
@torch.no_grad()
def test_rarity_gives_away_a_uniform_generator_and_not_a_unigram_one(kind, least, most):
    objective, batch, _ = step_of({"detection.generator": kind}, 100)
    batch = batch._replace(ids=5 + batch.ids % 10)
    objective.init_from_text(batch.ids)
    assert least < objective.evaluate([batch])["rarity_guess_auc"] < most
