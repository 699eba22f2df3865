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
from chinese_electra.objectives.xlnet import hidden_from
from tests.toy import SPECIAL, chosen_places, random_rows, toy_objective, toy_settings


def step_of(objective_name, rows=None, **changes):
    settings = toy_settings(objective=objective_name, dropout=0, **changes)
    objective = toy_objective(settings)
    masked = objective.mask(rows or random_rows(), settings.masking, SPECIAL)
    return objective, masked, UpdateSize(masked.ids.numel(), masked.weights.sum())


def test_electra_15_learns_from_the_chosen_positions_alone():
    for name, learns_everywhere in (("rtd", True), ("electra-15", False)):
        objective, rows, size = step_of(name)
        states = []
        objective.discriminator.encoder.register_forward_hook(lambda _, __, output, kept=states: kept.append(output))
        (gradient,) = torch.autograd.grad(objective(rows, size)["detection_loss"], states)
        assert torch.equal(gradient.any(2), chosen_places(rows) | learns_everywhere)


def test_replace_mlm_sees_no_mask_and_names_the_originals_where_samples_stand():
    objective, rows, size = step_of("replace-mlm")
    objective.generator.bias.data[7] = 50  # it always writes token 7
    chosen = chosen_places(rows)
    stock = to_stock(objective.model, "bert")
    labels = rows.ids.masked_fill(~chosen, -100)
    expected = stock(rows.ids.masked_fill(chosen, 7), token_type_ids=rows.segments, labels=labels).loss
    torch.testing.assert_close(objective(rows, size)["mlm_loss"], expected)


@torch.no_grad()
def test_all_tokens_mlm_is_a_distribution_whose_gate_copies_the_input():
    objective, rows, size = step_of("all-tokens-mlm", random_rows(1, 16))
    every_target = torch.arange(300)[:, None].expand(-1, 16)
    hidden = objective.model.encoder(rows.ids, rows.segments)
    inputs = rows.ids.expand(300, -1), hidden.expand(300, -1, -1)
    torch.testing.assert_close(objective.log_probs(*inputs, every_target).exp().sum(0), torch.ones(16))

    objective.gate.bias.fill_(30)
    assert objective.log_probs(rows.ids, hidden, rows.ids).min() > -1e-4
    objective.gate.bias.fill_(-30)  # shut, it is a plain softmax at every position
    logits = to_stock(objective.model, "bert")(rows.masked_ids, token_type_ids=rows.segments).logits
    everywhere = functional.cross_entropy(logits[0], rows.ids[0], reduction="sum")
    hidden = objective.model.encoder(rows.masked_ids, rows.segments)
    torch.testing.assert_close(objective.restoring_loss(rows, size, hidden), everywhere / size.chosen)


@torch.no_grad()
def test_the_copying_guess_is_all_tokens_mlm_made_blind_to_its_context():
    objective, rows, _ = step_of("all-tokens-mlm")
    for weight in (objective.gate.weight, objective.model.norm.weight, objective.model.norm.bias):
        weight.zero_()
    objective.gate.bias.fill_((rows.masked_ids == rows.ids).float().mean().logit())
    objective.model.bias.copy_(rows.ids.flatten().bincount(minlength=300).clamp(min=1e-9).log())
    figures = objective.evaluate_restoring(rows.split(2))
    assert figures["all_tokens_loss"] == pytest.approx(figures["copying_guess_loss"], rel=1e-5)


@pytest.mark.parametrize("name", ["electra-15", "replace-mlm", "all-tokens-mlm", "mask-proposal"])
def test_a_rival_takes_the_summary_loss_only_when_asked(name):
    plain, rows, size = step_of(name, **{"detection.summary_weight": 0.5})
    objective, *_ = step_of(name, **{"detection.rival_summary_weight": 0.5})
    objective.load_state_dict(plain.state_dict(), strict=False)
    states, head, chosen = [], objective.summariser, chosen_places(rows)
    head.encoder.register_forward_hook(lambda _, __, output: states.append(output))
    without, figures = plain(rows, size), objective(rows, size)
    first_states = states[0][:, :1].expand_as(states[0])[chosen]
    expected = functional.cross_entropy(head.logits(head.head(first_states)), rows.ids[chosen])
    torch.testing.assert_close(figures["loss"], without["loss"] + 0.5 * expected)
    assert "summary_loss" not in without


def test_the_proposer_comes_to_mask_the_hard_token_but_not_in_held_out_rows():
    rows, hard = random_rows(32), 9
    rows.ids[:, 1:-1] = torch.where(rows.ids[:, 1:-1] % 4 == 0, hard, 8)
    objective, _, _ = step_of("mask-proposal")
    objective.model.bias.data[8] = 20
    masking, optimizer = MaskingConfig(unit="token"), torch.optim.Adam(objective.proposer.parameters(), 0.01)

    def hard_share():
        masked = objective.mask(rows, masking, SPECIAL)
        return (masked.ids[chosen_places(masked)] == hard).float().mean()

    before = hard_share()
    for _ in range(10):
        masked = objective.mask(rows, masking, SPECIAL)
        optimizer.zero_grad()
        objective(masked, UpdateSize(rows.ids.numel(), masked.weights.sum()))["loss"].backward()
        optimizer.step()
    assert hard_share() > before + 0.15
    held_out = objective.eval().mask(rows, masking, SPECIAL)
    assert torch.equal(held_out.masked_ids, mask_sequences(rows, masking, SPECIAL).masked_ids)


def test_albert_swaps_half_of_its_rows_whole():
    rows = random_rows(200)
    rows.ids[:, 16] = SPECIAL.sep
    swapped, labels = swap_segments(rows), is_swapped(rows)
    assert 70 < labels.sum() < 130 and torch.equal(is_swapped(swapped), labels)
    for before, after, segments, label in zip(rows.ids, swapped.ids, swapped.segments, labels, strict=True):
        first, second = before[1:17].tolist(), before[17:].tolist()
        first, second = (second, first) if label else (first, second)
        assert after.tolist() == [SPECIAL.cls, *first, *second]
        assert segments.tolist() == [0] * (1 + len(first)) + [1] * len(second)


def test_alberts_losses_are_the_stock_classes_and_its_layers_can_be_unshared():
    objective, rows, size = step_of("albert", **{"embeddings.width": 32, "model.layers": 3})
    stock = to_stock(objective.model, "albert")
    inputs = {"input_ids": rows.masked_ids, "token_type_ids": rows.segments}
    labels = rows.ids.masked_fill(~chosen_places(rows), -100)
    expected = stock(**inputs, labels=labels, sentence_order_label=is_swapped(rows).long())
    torch.testing.assert_close(objective(rows, size)["loss"], expected.loss)

    one_layer = sum(weight.numel() for weight in stock.albert.encoder.albert_layer_groups.parameters())
    shared = stock.num_parameters()
    unshare_layers(stock)
    assert stock.num_parameters() == shared + 2 * one_layer
    torch.testing.assert_close(stock(**inputs).prediction_logits, expected.prediction_logits)


@examples(max_examples=5)
@given(st.integers(0, 10_000))
@torch.no_grad()
def test_an_xlnet_target_sees_only_earlier_targets_and_never_itself(first):
    objective, rows, _ = step_of("xlnet", random_rows(1, first=first), **{"model.layers": 3})
    places = rows.positions[rows.weights > 0]
    before, hidden = objective.queries(rows)[0, : len(places)], hidden_from(rows)[0]
    seen_by = []
    for slot, place in enumerate(places):
        ids = rows.ids.clone()
        ids[0, place] = SPECIAL.unknown
        moved = (objective.queries(rows._replace(ids=ids))[0, : len(places)] != before).any(1)
        assert not moved[slot] and torch.equal(moved, hidden[places, place] == 0)
        seen_by.append(int(moved.sum()))
    assert sorted(seen_by) == list(range(len(places)))  # which only an order gives
    assert len(places) == pytest.approx(32 / 7, abs=1)
