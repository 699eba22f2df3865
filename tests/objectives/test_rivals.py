"""The property that defines each objective other than ELECTRA's and BERT's."""

import pytest
import torch
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st
from torch.nn import functional

from chinese_electra.finetuning.training import unshare_layers
from chinese_electra.model.stock import to_stock
from chinese_electra.objectives.albert import is_swapped, swap_segments
from chinese_electra.objectives.base import UpdateSize
from chinese_electra.objectives.masking import MaskingConfig, mask_sequences
from chinese_electra.objectives.xlnet import permutation_mask
from tests.toy import SPECIAL, chosen_places, random_rows, toy_objective, toy_settings


def step_of(objective_name, batch=None, **changes):
    settings = toy_settings(objective=objective_name, dropout=0, **changes)
    objective = toy_objective(settings)
    masked = objective.mask(batch or random_rows(), settings.masking, SPECIAL)
    return objective, masked, UpdateSize(masked.ids.numel(), masked.weights.sum())


def test_electra_15_learns_from_the_chosen_positions_alone():
    for name, learns_everywhere in (("rtd", True), ("electra-15", False)):
        objective, batch, size = step_of(name)
        states = []
        objective.discriminator.encoder.register_forward_hook(lambda _, __, output, kept=states: kept.append(output))
        (gradient,) = torch.autograd.grad(objective(batch, size)["detection_loss"], states)
        assert torch.equal(gradient.any(2), chosen_places(batch) | learns_everywhere)


def test_replace_mlm_sees_no_mask_and_names_the_originals_where_samples_stand():
    objective, batch, size = step_of("replace-mlm")
    objective.generator.bias.data[7] = 50  # it always writes token 7
    chosen = chosen_places(batch)
    stock = to_stock(objective.model, "bert")
    labels = batch.ids.masked_fill(~chosen, -100)
    expected = stock(batch.ids.masked_fill(chosen, 7), token_type_ids=batch.segments, labels=labels).loss
    torch.testing.assert_close(objective(batch, size)["mlm_loss"], expected)


@torch.no_grad()
def test_all_tokens_mlm_is_a_distribution_whose_gate_copies_the_input():
    objective, batch, size = step_of("all-tokens-mlm", random_rows(1, 16))
    every_target = torch.arange(300)[:, None].expand(-1, 16)
    hidden = objective.model.encoder(batch.ids, batch.segments)
    inputs = batch.ids.expand(300, -1), hidden.expand(300, -1, -1)
    torch.testing.assert_close(objective.log_probs(*inputs, every_target).exp().sum(0), torch.ones(16))

    objective.gate.bias.fill_(30)
    assert objective.log_probs(batch.ids, hidden, batch.ids).min() > -1e-4
    objective.gate.bias.fill_(-30)  # shut, it is a plain softmax at every position
    logits = to_stock(objective.model, "bert")(batch.masked_ids, token_type_ids=batch.segments).logits
    everywhere = functional.cross_entropy(logits[0], batch.ids[0], reduction="sum")
    hidden = objective.model.encoder(batch.masked_ids, batch.segments)
    torch.testing.assert_close(objective.reconstruction_loss(batch, size, hidden), everywhere / size.chosen)


@torch.no_grad()
def test_the_copying_guess_is_all_tokens_mlm_made_blind_to_its_context():
    objective, batch, _ = step_of("all-tokens-mlm")
    for weight in (objective.gate.weight, objective.model.norm.weight, objective.model.norm.bias):
        weight.zero_()
    objective.gate.bias.fill_((batch.masked_ids == batch.ids).float().mean().logit())
    objective.model.bias.copy_(batch.ids.flatten().bincount(minlength=300).clamp(min=1e-9).log())
    metrics = objective.evaluate_reconstruction(batch.split(2))
    assert metrics["all_tokens_loss"] == pytest.approx(metrics["copying_guess_loss"], rel=1e-5)


@pytest.mark.parametrize("name", ["electra-15", "replace-mlm", "all-tokens-mlm", "mask-proposal"])
def test_a_rival_takes_the_summary_loss_only_when_asked(name):
    plain, batch, size = step_of(name, **{"detection.summary_weight": 0.5})
    objective, *_ = step_of(name, **{"detection.rival_summary_weight": 0.5})
    objective.load_state_dict(plain.state_dict(), strict=False)
    states, head, chosen = [], objective.summariser, chosen_places(batch)
    head.encoder.register_forward_hook(lambda _, __, output: states.append(output))
    without, metrics = plain(batch, size), objective(batch, size)
    first_states = states[0][:, :1].expand_as(states[0])[chosen]
    expected = functional.cross_entropy(head.logits(head.head(first_states)), batch.ids[chosen])
    torch.testing.assert_close(metrics["loss"], without["loss"] + 0.5 * expected)
    assert "summary_loss" not in without


def test_the_proposer_comes_to_mask_the_hard_token_but_not_in_held_out_sequences():
    batch, hard = random_rows(32), 9
    batch.ids[:, 1:-1] = torch.where(batch.ids[:, 1:-1] % 4 == 0, hard, 8)
    objective, _, _ = step_of("mask-proposal")
    objective.model.bias.data[8] = 20
    masking, optimizer = MaskingConfig(unit="token"), torch.optim.Adam(objective.proposer.parameters(), 0.01)

    def hard_share():
        masked = objective.mask(batch, masking, SPECIAL)
        return (masked.ids[chosen_places(masked)] == hard).float().mean()

    before = hard_share()
    for _ in range(10):
        masked = objective.mask(batch, masking, SPECIAL)
        optimizer.zero_grad()
        objective(masked, UpdateSize(batch.ids.numel(), masked.weights.sum()))["loss"].backward()
        optimizer.step()
    assert hard_share() > before + 0.15
    held_out = objective.eval().mask(batch, masking, SPECIAL)
    assert torch.equal(held_out.masked_ids, mask_sequences(batch, masking, SPECIAL).masked_ids)


def test_albert_swaps_half_of_its_sequences_whole():
    batch = random_rows(200)
    batch.ids[:, 16] = SPECIAL.sep
    swapped, labels = swap_segments(batch), is_swapped(batch)
    assert 70 < labels.sum() < 130 and torch.equal(is_swapped(swapped), labels)
    for before, after, segments, label in zip(batch.ids, swapped.ids, swapped.segments, labels, strict=True):
        first, second = before[1:17].tolist(), before[17:].tolist()
        first, second = (second, first) if label else (first, second)
        assert after.tolist() == [SPECIAL.cls, *first, *second]
        assert segments.tolist() == [0] * (1 + len(first)) + [1] * len(second)


def test_alberts_losses_are_the_stock_classes_and_its_layers_can_be_unshared():
    objective, batch, size = step_of("albert", **{"embeddings.width": 32, "model.layers": 3})
    stock = to_stock(objective.model, "albert")
    inputs = {"input_ids": batch.masked_ids, "token_type_ids": batch.segments}
    labels = batch.ids.masked_fill(~chosen_places(batch), -100)
    expected = stock(**inputs, labels=labels, sentence_order_label=is_swapped(batch).long())
    torch.testing.assert_close(objective(batch, size)["loss"], expected.loss)

    one_layer = sum(weight.numel() for weight in stock.albert.encoder.albert_layer_groups.parameters())
    shared = stock.num_parameters()
    unshare_layers(stock)
    assert stock.num_parameters() == shared + 2 * one_layer
    torch.testing.assert_close(stock(**inputs).prediction_logits, expected.prediction_logits)


@examples(max_examples=5)
@given(st.integers(0, 10_000))
@torch.no_grad()
def test_an_xlnet_target_sees_only_earlier_targets_and_never_itself(first):
    objective, batch, _ = step_of("xlnet", random_rows(1, first=first), **{"model.layers": 3})
    places = batch.positions[batch.weights > 0]
    before, hidden = objective.queries(batch)[0, : len(places)], permutation_mask(batch)[0]
    seen_by = []
    for slot, place in enumerate(places):
        ids = batch.ids.clone()
        ids[0, place] = SPECIAL.unknown
        moved = (objective.queries(batch._replace(ids=ids))[0, : len(places)] != before).any(1)
        assert not moved[slot] and torch.equal(moved, hidden[places, place] == 0)
        seen_by.append(int(moved.sum()))
    assert sorted(seen_by) == list(range(len(places)))  # which only an order gives
    assert len(places) == pytest.approx(32 / 7, abs=1)
