from dataclasses import replace

import pytest

from benchmarks.speed import estimate
from benchmarks.speed.fake_gpu import Kernel
from chinese_electra.pretraining.cost import step_cost
from chinese_electra.pretraining.step import Execution
from tests.toy import toy_settings


def test_the_listed_kernels_do_the_flops_that_the_model_needs():
    settings = toy_settings("fast")
    update = estimate.trace(settings, Execution("bf16", 2), gpus=1)
    # The fused backward pass computes the scores again: five products, where the model needs four.
    needed = sum(each.flops * (0.8 if each.kind == "attention backward" else 1) for each in update.passes)
    assert needed == pytest.approx(step_cost(settings).model_flops)
    assert needed + sum(each.flops for each in update.rest) == pytest.approx(step_cost(settings).flops)


def test_a_kernel_is_bound_by_flops_bytes_or_its_launch():
    rates, kernel = estimate.Rates(1e12, 1e9, 1e-5), Kernel("", "product", 10**6, 10**9)
    assert estimate.seconds(replace(kernel, flops=3 * 10**9), rates) == pytest.approx(3e-3)
    assert estimate.seconds(replace(kernel, bytes=2 * 10**6), rates) == pytest.approx(2e-3)
    brief = estimate.Update([Kernel("", "memory", 8)] * 100, [])
    assert estimate.update_seconds(brief, rates, graphed=False) == pytest.approx(1e-3)
    assert estimate.update_seconds(brief, rates, graphed=True) == pytest.approx(2e-4)
