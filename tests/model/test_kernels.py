import pytest
import torch
from scipy.stats import chisquare
from torch.nn import functional

from chinese_electra.model import vocabulary_loss as fused
from chinese_electra.model.kernels import dropout


@pytest.mark.parametrize("size", [5, 128, 300])
def test_samples_follow_the_distribution(size):
    torch.manual_seed(0)
    probabilities = torch.rand(size) + 0.2
    probabilities[2] = 0
    probabilities /= probabilities.sum()
    counts = fused.sample(probabilities.expand(30000, -1), torch.rand(30000)).bincount(minlength=size).double()
    assert counts[2] == 0
    expected = probabilities[probabilities > 0].double()
    assert chisquare(counts[probabilities > 0], expected / expected.sum() * 30000).pvalue > 1e-3


def test_extreme_noise_never_draws_an_impossible_token():
    probabilities = torch.zeros(2, 300)
    probabilities[:, [130, 200]] = 0.5
    assert fused.sample(probabilities, torch.tensor([0.0, 1.0])).tolist() == [130, 200]


def test_blocks_give_the_plain_loss_and_gradients_and_a_cold_sample_is_the_argmax(monkeypatch):
    monkeypatch.setitem(fused._BLOCK_LOGITS, "cpu", 7 * 300)
    torch.manual_seed(0)
    inputs = [torch.randn(*shape, requires_grad=True) for shape in ((40, 8), (300, 8), (300,))]
    targets, weights = torch.randint(300, (40,)), (torch.rand(40) < 0.8).float()
    loss, samples, _ = fused.vocabulary_loss(*inputs, targets, weights, torch.rand(40), temperature=1e-4)
    logits = functional.linear(*inputs)
    plain = (functional.cross_entropy(logits, targets, reduction="none") * weights).sum()
    torch.testing.assert_close(loss, plain)
    torch.testing.assert_close(
        torch.autograd.grad(3 * loss, inputs), torch.autograd.grad(3 * plain, inputs), rtol=1e-4, atol=1e-4
    )
    assert samples.equal(logits.argmax(1))


def test_dropout_has_the_right_rate_scale_and_gradient_and_follows_the_seed():
    values = torch.ones(999, 1001, requires_grad=True)
    torch.manual_seed(1)
    dropped = dropout(values, 0.1)
    assert (dropped == 0).float().mean().item() == pytest.approx(0.1, abs=1e-3)
    assert dropped.max().item() == pytest.approx(1 / 0.9, rel=1e-4)
    dropped.sum().backward()
    assert values.grad.equal(dropped)
    assert not dropout(values, 0.1).equal(dropped)
    torch.manual_seed(1)
    assert dropout(values, 0.1).equal(dropped)
