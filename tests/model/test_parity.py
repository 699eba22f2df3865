"""Our networks against the stock Transformers classes."""

import copy

import pytest
import torch
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from chinese_electra.model import kernels
from chinese_electra.model.networks import Discriminator
from chinese_electra.model.stock import load_stock_weights, stock_weights, to_stock
from chinese_electra.model.vocabulary_loss import vocabulary_loss
from chinese_electra.objectives.base import UpdateSize
from chinese_electra.objectives.masking import mask_sequences
from tests.toy import SPECIAL, random_rows, toy_objective, toy_settings

CASES = {
    "discriminator": ("electra", {}),
    "discriminator with a projection": ("electra", {"embeddings.width": 48}),
    "generator": ("electra", {}),
    "model": ("bert", {"objective": "mlm"}),
}


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_logits_and_gradients_equal_stock(case, padded):
    family, changes = CASES[case]
    network = toy_objective(toy_settings(**changes)).networks()[case.split()[0]].eval()
    stock = to_stock(network, family)
    ids, segments, *_ = random_rows()
    real = torch.arange(32) < torch.tensor([32, 9, 20, 31, 3, 32] if padded else [32] * 6)[:, None]
    mask = real.long() if padded else None
    stock_logits = stock(input_ids=ids, token_type_ids=segments, attention_mask=mask).logits

    if isinstance(network, Discriminator):
        logits = network(ids, segments, mask)
        labels = (ids % 2).float()[real]
        loss, stock_loss = (
            functional.binary_cross_entropy_with_logits(x[real], labels) for x in (logits, stock_logits)
        )
    else:
        features = network(ids, segments, torch.arange(32).expand(6, -1), mask)
        logits, weights = network.logits(features), real.flatten() / real.sum()
        loss = vocabulary_loss(
            features.flatten(0, 1), network.word_embeddings, network.bias, ids.flatten(), weights
        ).loss
        stock_loss = functional.cross_entropy(stock_logits[real], ids[real])
    torch.testing.assert_close(logits[real], stock_logits[real], rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(loss, stock_loss)

    loss.backward()
    stock_loss.backward()
    gradients = copy.deepcopy(network)
    for target, weight in zip(gradients.parameters(), network.parameters(), strict=True):
        target.data = weight.grad
    stock_state = stock.state_dict(keep_vars=True)
    ours = stock_weights(gradients, family)
    assert len(ours) == len(list(stock.parameters()))
    torch.testing.assert_close(ours, {name: stock_state[name].grad for name in ours}, rtol=1e-3, atol=2e-6)


@pytest.mark.parametrize("padded", [False, True])
def test_the_attention_used_with_dropout_or_bf16_computes_the_same(padded):
    network = toy_objective(toy_settings(dropout=1e-9)).discriminator
    ids, segments, *_ = random_rows()
    mask = (torch.arange(32) < 20).long().expand(6, -1) if padded else None
    expected = network.eval()(ids, segments, mask)
    torch.testing.assert_close(network.train()(ids, segments, mask), expected, rtol=1e-4, atol=1e-5)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(network(ids, segments, mask).float(), expected, rtol=0, atol=0.05)


def test_extra_padding_changes_nothing():
    network = toy_objective(toy_settings()).discriminator.eval()
    ids, segments, *_ = random_rows()
    padded = network(*(functional.pad(part, (0, 9)) for part in (ids, segments, torch.ones_like(ids))))
    torch.testing.assert_close(padded[:, :32], network(ids, segments), rtol=1e-4, atol=1e-5)


def test_stock_weights_load_back():
    network = toy_objective(toy_settings()).generator
    blank = copy.deepcopy(network)
    for weight in blank.parameters():
        weight.data.zero_()
    assert load_stock_weights(blank, "electra", to_stock(network).state_dict()) == []
    torch.testing.assert_close(blank.state_dict(), network.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("bf16", [False, True])
@pytest.mark.parametrize("shape", [(24, 40), (40, 24)])
def test_the_onednn_layer_equals_the_plain_one(monkeypatch, shape, bf16):
    if not torch.backends.mkldnn.is_available() or (bf16 and not kernels.onednn_is_faster(torch.bfloat16)):
        pytest.skip("oneDNN cannot do this here")
    layer, inputs = kernels.Linear(*shape), torch.randn(3, 7, shape[0], requires_grad=True)
    results = []
    for onednn in (False, True):
        monkeypatch.setattr(kernels, "onednn_is_faster", lambda dtype, onednn=onednn: onednn)
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            outputs = layer(inputs).float()
        results.append([outputs, *torch.autograd.grad(outputs.square().sum(), [inputs, *layer.parameters()])])
    torch.testing.assert_close(*results, rtol=0.02 if bf16 else 1e-4, atol=0.05 if bf16 else 1e-5)


@pytest.mark.parametrize("objective_name", ["rtd", "mlm"])
def test_flops_equal_torchs_own_count(monkeypatch, objective_name):
    monkeypatch.setenv(kernels.ONEDNN_SWITCH, "0")
    settings = toy_settings(objective=objective_name)  # its dropout selects the attention that the counter can see
    objective = toy_objective(settings)
    batch = mask_sequences(random_rows(), settings.masking, SPECIAL)
    with FlopCounterMode(display=False) as counter:
        objective(batch, UpdateSize(6 * 32, batch.weights.sum()))["loss"].backward()
    assert 6 * objective.flops_per_sequence(32, settings.masking.slots(32)) == counter.get_total_flops()
