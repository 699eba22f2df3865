"""Compiled code is traced through Dynamo and AOTAutograd. Generating C++ takes minutes, and the benchmarks do that."""

from dataclasses import asdict, replace
from functools import partial

import pytest
import torch
from torch._dynamo.exc import BackendCompilerFailed
from torch._dynamo.testing import CompileCounterWithBackend
from torch.nn import functional

from chinese_electra.common.errors import UserError
from chinese_electra.model import encoder, kernels
from chinese_electra.model import vocabulary_loss as fused
from chinese_electra.model.devices import describe_device
from chinese_electra.model.encoder import Layer
from chinese_electra.model.kernels import Kernels, compiled_if, reset_compiler
from chinese_electra.objectives.registry import OBJECTIVES
from chinese_electra.pretraining import autotune
from chinese_electra.pretraining.dry_run import make_plan
from chinese_electra.pretraining.presets import customise, preset_settings
from chinese_electra.pretraining.settings import SWITCHES
from chinese_electra.pretraining.step import COMPILED_PARTS, Execution, Stepper
from tests.toy import SPECIAL, random_rows, toy_objective, toy_settings

CPU = torch.device("cpu")
COMPILE = torch.compile


@pytest.fixture
def compile_with(monkeypatch):
    def use(backend):
        reset_compiler()
        monkeypatch.setattr(torch, "compile", partial(COMPILE, backend=backend, fullgraph=True))
        return backend

    yield use
    reset_compiler()


def gradients_with(settings, execution):
    objective = toy_objective(settings)
    metrics = Stepper(objective, settings, execution, SPECIAL).accumulate(random_rows(), 0)
    return metrics, {name: weight.grad for name, weight in objective.named_parameters()}


def switches_on(execution):
    return {name for name in SWITCHES if getattr(execution, name)}


@pytest.mark.slow
def test_compiled_layers_compute_the_same_and_compile_once_a_stack(compile_with):
    counter = compile_with(CompileCounterWithBackend("aot_eager"))
    plain, traced = (gradients_with(toy_settings(), Execution("fp32", 3, compile=flag)) for flag in (False, True))
    torch.testing.assert_close(traced, plain, rtol=1e-4, atol=2e-5)
    assert counter.frame_count == 2


@pytest.mark.slow
def test_the_compiled_loss_heads_and_muon_make_the_same_updates_and_compile_once(compile_with):
    counter, settings = compile_with(CompileCounterWithBackend("eager")), toy_settings("fast")
    plain = Execution("fp32", 3)
    switched = replace(plain, compile_loss=True, compile_heads=True, compile_muon=True, pad_vocabulary=True)
    steppers = [Stepper(toy_objective(settings), settings, execution, SPECIAL) for execution in (plain, switched)]
    graphs = []
    for step in (100, 101):
        metrics = [stepper.step(random_rows(first=step), step) for stepper in steppers]
        torch.testing.assert_close(*metrics, rtol=1e-4, atol=1e-5)
        graphs.append(counter.frame_count)
    torch.testing.assert_close(*(stepper.objective.state_dict() for stepper in steppers), rtol=1e-3, atol=1e-4)
    assert graphs[0] == graphs[1] > 0


def test_the_ninth_shape_is_compiled_too(compile_with):
    counter = compile_with(CompileCounterWithBackend("eager"))

    def double(values):
        return 2 * values

    for length in range(2, 14):
        compiled_if(True, double)(torch.ones(length))
    assert counter.frame_count == 12


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("compiled", "padded"), [(False, True), (True, False), (True, True)])
def test_every_form_of_the_vocabulary_loss_is_the_plain_cross_entropy(monkeypatch, compiled, padded, dtype):
    monkeypatch.setattr(fused, "compiled_if", lambda _, function: function)
    monkeypatch.setitem(fused._BLOCK_LOGITS, "cpu", 4 * 300)
    torch.manual_seed(0)
    inputs = [torch.randn(*shape, requires_grad=True) for shape in ((40, 8), (300, 8), (300,))]
    targets, weights, noise = torch.randint(300, (40,)), torch.randn(40), torch.rand(40)
    loss = partial(fused.vocabulary_loss, kernels=Kernels(compile_loss=compiled, pad_vocabulary=padded))
    with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
        result = loss(*inputs, targets, weights, noise)
    logits = functional.linear(*inputs)
    losses = functional.cross_entropy(logits, targets, reduction="none")
    ours = result.losses, *torch.autograd.grad(3 * result.loss, inputs)
    expected = losses, *torch.autograd.grad(3 * losses @ weights, inputs)
    for found, wanted in zip(ours, expected, strict=True):
        assert (found - wanted).norm() < max(1e-5, 2 * torch.finfo(dtype).eps) * wanted.norm()
    if dtype == torch.float32:
        for temperature in (1.0, 0.5):
            drawn = torch.searchsorted((logits / temperature).softmax(1).cumsum(1), noise[:, None]).squeeze(1)
            assert loss(*inputs, targets, weights, noise, temperature).samples.equal(drawn)


@pytest.mark.parametrize("fill", [0.0, torch.nan])
def test_a_padding_token_is_never_drawn(fill):
    operands = torch.full((2, 8), fill), torch.ones(300, 8), torch.zeros(300)
    noise, padded = torch.ones(2), Kernels(pad_vocabulary=True)
    result = fused.vocabulary_loss(*operands, torch.zeros(2).long(), torch.ones(2), noise, kernels=padded)
    assert result.samples.tolist() == [299, 299]


def test_a_bf16_residual_stream_follows_fp32_and_is_not_used_in_evaluation(monkeypatch):
    settings, seen, forward = toy_settings(dropout=0, objective="mlm"), set(), Layer.forward
    exact = gradients_with(settings, Execution("fp32", 6))[1]
    monkeypatch.setattr(
        Layer, "forward", lambda layer, hidden, *rest: seen.add(hidden.dtype) or forward(layer, hidden, *rest)
    )
    stepper = Stepper(toy_objective(settings), settings, Execution("bf16", 6, bf16_residual=True), SPECIAL)
    stepper.accumulate(batch := random_rows(), 0)
    assert seen == {torch.bfloat16}
    mixed = torch.cat([weight.grad.flatten() for weight in stepper.objective.parameters()])
    assert torch.cosine_similarity(mixed, torch.cat([each.flatten() for each in exact.values()]), dim=0) > 0.999
    assert stepper.objective.eval().model.encoder(batch.ids, batch.segments).dtype == torch.float32


def test_without_a_compiler_the_default_falls_back_and_a_request_is_refused(compile_with, monkeypatch, capsys):
    def no_compiler(graph, inputs):
        raise FileNotFoundError("g++")

    compile_with(no_compiler)
    monkeypatch.setattr(autotune, "_compiling_pays", lambda *_: True)
    objective = toy_objective(toy_settings())
    execution = autotune.autotune(objective, toy_settings(precision="bf16"), CPU, 1).execution
    assert not execution.compiles and not execution.bf16_residual
    assert "goes on with compile=false, compile_loss=false." in capsys.readouterr().err
    with pytest.raises(UserError, match="compile=false"):
        autotune.autotune(objective, toy_settings(compile=True), CPU, 1)


@pytest.mark.parametrize(
    ("switch", "function"),
    [
        ("compile", "forward"),
        ("compile_loss", "_compute_fused"),
        ("compile_heads", "_embed"),
        ("compile_muon", "_apply"),
    ],
)
def test_one_part_that_cannot_be_compiled_leaves_the_others_compiled(monkeypatch, capsys, switch, function):
    def fail(*_):
        raise BackendCompilerFailed(fail, RuntimeError("no such kernel"), None)

    monkeypatch.setattr(kernels, "_compiled", lambda given: fail if given.__name__ == function else given)
    settings = toy_settings("fast")
    objective = toy_objective(settings)
    everything = Execution("fp32", 3, bf16_residual=True, **dict.fromkeys(COMPILED_PARTS, True))
    working = autotune.compile_what_works(objective, settings, everything)
    assert switches_on(everything) - switches_on(working) == (
        {switch, "bf16_residual"} if switch == "compile" else {switch}
    )
    assert f"goes on with {switch}=false." in capsys.readouterr().err
    with pytest.raises(UserError, match=f"--set {switch}=false"):
        autotune.compile_what_works(objective, replace(settings, **{switch: True}), everything)


def test_the_trial_of_compiled_muon_leaves_the_weights_alone(compile_with):
    counter = compile_with(CompileCounterWithBackend("eager"))
    settings = toy_settings("fast", compile_muon=True, objective="mlm")
    objective = toy_objective(settings)
    assert autotune.autotune(objective, settings, CPU, 1).execution.compile_muon and counter.frame_count
    torch.testing.assert_close(objective.state_dict(), toy_objective(settings).state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("steps", "precision", "compiled"), [(100, "bf16", False), (10**6, "bf16", True), (10**6, "fp32", False)]
)
def test_a_cpu_compiles_only_long_runs_in_bf16(monkeypatch, steps, precision, compiled):
    monkeypatch.setattr(autotune, "has_native_bf16", lambda _: True)
    settings = customise(preset_settings("tiny", "fast", 8000), {"steps": steps})
    execution = autotune.with_switches(Execution(precision, 1), settings, CPU, 1)
    assert switches_on(execution) == (
        {"compile", "bf16_residual", "compile_loss", "pad_vocabulary"} if compiled else set()
    )


def test_a_plan_on_a_cpu_compiles_nothing(compile_with, tmp_path):
    counter = compile_with(CompileCounterWithBackend("eager"))
    plan = make_plan(toy_settings(compile=True, precision="bf16"), tmp_path, CPU, 1)
    assert plan.tuned.execution.compile and not counter.frame_count
    assert "less once compiled" in plan.lines(None)["Time left"]


@pytest.mark.parametrize(
    "changes", [*({"objective": name} for name in OBJECTIVES), {"detection.training": "adversarial"}], ids=str
)
def test_every_objective_takes_the_switches(monkeypatch, changes):
    monkeypatch.setattr(kernels, "_compiled", lambda function: function)
    settings, plain = toy_settings("fast", **changes), Execution("bf16", 6)
    switched = replace(plain, bf16_residual=True, compile_loss=True, compile_heads=True, pad_vocabulary=True)
    losses = [gradients_with(settings, execution)[0]["loss"].item() for execution in (plain, switched)]
    assert losses[1] == pytest.approx(losses[0], rel=0.02)


@pytest.mark.parametrize(("rate", "allowed"), [(0.0, True), (0.125, True), (0.1, False)])
def test_cudnn_attention_is_used_only_at_a_dropout_rate_that_it_cannot_round(monkeypatch, rate, allowed):
    monkeypatch.setattr(
        functional, "scaled_dot_product_attention", lambda *_, **__: torch.backends.cuda.cudnn_sdp_enabled()
    )
    assert encoder._attend(*torch.empty(3, 1, 2, 8, 64, device="meta"), None, rate) == allowed


def resumed(stored, processes=1, **changes):
    record = {"execution": stored, "device": describe_device(CPU), "processes": 1}
    settings = autotune.with_stored_execution(toy_settings("fast", precision="auto", **changes), record, CPU, processes)
    return switches_on(autotune.with_switches(Execution(settings.precision, 1), settings, CPU, processes))


def test_a_stored_run_goes_on_with_its_own_switches(monkeypatch):
    monkeypatch.setattr(autotune, "has_native_bf16", lambda _: True)
    monkeypatch.setattr(autotune, "_compiling_pays", lambda *_: True)
    first_release = {"precision": "bf16", "micro_batch": 2, "activation_checkpointing": False, "compile": True}
    assert resumed(first_release) == {"compile"}
    assert "bf16_residual" not in resumed(first_release, processes=2)
    switched = asdict(Execution("bf16", 2, compile=True, bf16_residual=True, compile_loss=True))
    assert resumed(switched) == {"compile", "bf16_residual", "compile_loss"}
    assert resumed(switched, compile=False) == {"bf16_residual"}
