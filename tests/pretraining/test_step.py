import copy

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from chinese_electra.model.devices import describe_device
from chinese_electra.pretraining import autotune
from chinese_electra.pretraining.muon import Muon, orthogonalise
from chinese_electra.pretraining.optimizer import RecipeOptimizer
from chinese_electra.pretraining.schedule import schedule
from chinese_electra.pretraining.settings import OptimizerConfig
from chinese_electra.pretraining.step import Execution, Stepper
from tests.toy import SPECIAL, random_rows, toy_objective, toy_settings

CPU = torch.device("cpu")


def gradients_with(settings, execution):
    objective = toy_objective(settings)
    metrics = Stepper(objective, settings, execution, SPECIAL).accumulate(random_rows(), 0)
    return metrics, {name: weight.grad for name, weight in objective.named_parameters()}


def give_gradients(objectives, seed, scale=1.0):
    for objective in objectives:
        torch.manual_seed(seed)
        for weight in objective.parameters():
            weight.grad = scale * torch.randn_like(weight)


@pytest.mark.parametrize("objective", ["rtd", "mlm"])
@pytest.mark.parametrize("micro_batch", [1, 4])
def test_accumulation_equals_one_large_batch(objective, micro_batch):
    settings = toy_settings(dropout=0, objective=objective)
    whole, accumulated = (gradients_with(settings, Execution("fp32", size)) for size in (6, micro_batch))
    torch.testing.assert_close(accumulated, whole, rtol=1e-4, atol=2e-5)


def test_activation_checkpointing_replays_dropout_exactly():
    plain, recomputed = (gradients_with(toy_settings(), Execution("fp32", 6, flag)) for flag in (False, True))
    torch.testing.assert_close(recomputed, plain, rtol=0, atol=0)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_follows_fp32(precision):
    settings = toy_settings(dropout=0, objective="mlm")
    exact, mixed = (gradients_with(settings, Execution(name, 6)) for name in ("fp32", precision))
    assert mixed[0]["loss"].item() == pytest.approx(exact[0]["loss"].item(), rel=0.01)
    flat = [torch.cat([gradient.flatten() for gradient in result[1].values()]) for result in (exact, mixed)]
    assert torch.cosine_similarity(*flat, dim=0) > 0.999


@pytest.mark.parametrize("recipe", ["paper", "fast"])
def test_an_fp16_overflow_skips_the_update_and_lowers_the_scale(recipe):
    settings = toy_settings(recipe)
    objective = toy_objective(settings)
    stepper = Stepper(objective, settings, Execution("fp16", 6), SPECIAL)
    stepper.scaler = torch.amp.GradScaler("cpu", init_scale=2.0**40)
    before = copy.deepcopy((objective.state_dict(), stepper.optimizer.tensors))
    stepper.step(random_rows(), 100)
    torch.testing.assert_close((objective.state_dict(), stepper.optimizer.tensors), before, rtol=0, atol=0)
    assert stepper.scaler.get_scale() == 2.0**39


@pytest.mark.parametrize(("recipe", "precision"), [("paper", "fp16"), ("fast", "bf16")])
def test_a_step_never_reads_a_value_back_from_the_device(recipe, precision):
    reads = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            if {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags):
                reads.append(operation)
            return operation(*args, **(kwargs or {}))

    settings = toy_settings(recipe, dropout=0)
    stepper, batch = Stepper(toy_objective(settings), settings, Execution(precision, 3), SPECIAL), random_rows()
    with Watch():
        stepper.step(batch, 100)
    assert reads == [torch.ops.aten._local_scalar_dense.default]  # dropout's seed, which is computed on the host


def test_the_paper_optimiser_is_the_reference_adam_without_bias_correction():
    ours = toy_objective(toy_settings())
    reference = copy.deepcopy(ours)
    optimizer = RecipeOptimizer(ours, OptimizerConfig(1e-3, 0), Muon())
    moments = {name: [0, 0] for name, _ in reference.named_parameters()}
    for step, scale in enumerate((1.0, 1e-4, 0.1)):  # clipped, not clipped, clipped
        give_gradients([ours, reference], step, scale)
        optimizer.step()
        torch.nn.utils.clip_grad_norm_(reference.parameters(), 1.0)
        for name, weight in reference.named_parameters():
            mean, square = moments[name]
            mean, square = moments[name] = 0.9 * mean + 0.1 * weight.grad, 0.999 * square + 0.001 * weight.grad**2
            decay = 0 if "norm" in name or "bias" in name else 0.01
            weight.data -= 1e-3 * (mean / (square.sqrt() + 1e-6) + decay * weight.data)
    torch.testing.assert_close(ours.state_dict(), reference.state_dict(), rtol=1e-5, atol=1e-6)


def test_the_fast_optimiser_equals_torchs_muon_and_adamw():
    start = toy_objective(toy_settings())
    ours, reference = copy.deepcopy(start), copy.deepcopy(start)
    optimizer = RecipeOptimizer(
        ours, OptimizerConfig(1e-3, 0, muon_learning_rate=2e-3, bias_correction=True, clip_norm=1e9), Muon()
    )
    layer = reference.discriminator.encoder.layers[1]
    muon = torch.optim.Muon([layer.up.weight, layer.down.weight], 2e-3, 0.01, 0.9, adjust_lr_fn="match_rms_adamw")
    adamw = torch.optim.AdamW([reference.generator.word_embeddings], 1e-3, eps=1e-6)
    for step in range(3):
        give_gradients([ours, reference], step)
        for each in (optimizer, muon, adamw):
            each.step()
    torch.testing.assert_close(ours.generator.word_embeddings, reference.generator.word_embeddings)
    for name in ("up", "down"):
        key = f"discriminator.encoder.layers.1.{name}.weight"
        moved, expected = (model.state_dict()[key] - start.state_dict()[key] for model in (ours, reference))
        assert (moved - expected).norm() < 0.03 * expected.norm()  # torch iterates in bf16


def test_the_micro_batch_shrinks_with_memory_then_activations_are_recomputed(monkeypatch):
    settings = toy_settings(batch_size=16, seq_len=128, **{"model.layers": 8})
    objective = toy_objective(settings)
    chosen = []
    for free in (int(1e9 * 0.9**power) for power in range(60)):
        monkeypatch.setattr(autotune, "free_memory", lambda device, free=free: free)
        try:
            fit = autotune.autotune(objective, settings, CPU, processes=1)
        except autotune.DoesNotFit as error:
            assert "is free" in str(error)
            break
        assert fit.needed_bytes <= free
        chosen.append((fit.execution.micro_batch, fit.execution.activation_checkpointing))
    else:
        pytest.fail("never refused")
    assert [size for size, recomputed in dict.fromkeys(chosen) if not recomputed] == [16, 8, 4, 2, 1]
    assert chosen[-1] == (1, True)


def test_running_out_of_gpu_memory_in_the_trial_halves_the_micro_batch(monkeypatch):
    settings = toy_settings(batch_size=24)
    objective = toy_objective(settings)

    def run_out(module, inputs):
        if len(inputs[0].ids) > 7:
            raise torch.OutOfMemoryError

    objective.register_forward_pre_hook(run_out)
    assert autotune.shrink_until_it_runs(objective, settings, Execution("fp32", 24), 24).micro_batch == 6


@pytest.mark.parametrize(("stored", "resumed"), [("fp32", "fp32"), ("bf16", "auto"), ("fp16", "auto")])
def test_a_moved_run_does_not_emulate_its_old_precision(monkeypatch, stored, resumed):
    monkeypatch.setattr(autotune, "has_native_bf16", lambda _: False)
    record = {"execution": {"precision": stored}, "device": "A GPU", "processes": 1}
    assert autotune.with_stored_execution(toy_settings(precision="auto"), record, CPU, 1).precision == resumed


def test_a_hold_may_slope():
    flat, sloping = (OptimizerConfig(1e-3, 0, hold_share=0.6, hold_end_rate=rate) for rate in (1, 0.5))
    assert [schedule(flat, step, 10) for step in (0, 3, 6, 8, 10)] == pytest.approx([1, 1, 1, 0.5, 0])
    assert [schedule(sloping, step, 10) for step in (0, 3, 6, 8, 10)] == pytest.approx([1, 0.75, 0.5, 0.25, 0])


def test_the_stored_micro_batch_is_kept_only_for_the_same_devices(monkeypatch):
    monkeypatch.setattr(autotune, "has_native_bf16", lambda _: True)
    record = {"execution": {"precision": "bf16", "micro_batch": 2}, "device": describe_device(CPU), "processes": 8}
    same, fewer = (
        autotune.with_stored_execution(toy_settings(precision="auto"), record, CPU, count) for count in (8, 1)
    )
    assert (same.precision, same.micro_batch, fewer.precision, fewer.micro_batch) == ("bf16", 2, "bf16", None)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_muon_brings_singular_values_near_one(dtype):
    torch.manual_seed(0)
    gradients = torch.randn(2, 256, 64)
    values = torch.linalg.svdvals(orthogonalise((gradients / gradients[0].norm()).to(dtype)).float())
    assert values.min() > 0.6 and values.max() < 1.25
