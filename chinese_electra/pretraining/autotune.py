"""Choose the micro-batch size, the precision and the switches for speed that suit the machine."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import psutil
import torch
from torch import Tensor

from chinese_electra.common.errors import UserError
from chinese_electra.common.log import format_bytes, logger
from chinese_electra.model.devices import describe_device, has_native_bf16, resolve_precision
from chinese_electra.model.kernels import reset_compiler
from chinese_electra.objectives.base import Objective, UpdateSize
from chinese_electra.objectives.masking import SequenceBatch
from chinese_electra.pretraining.cost import RunCost
from chinese_electra.pretraining.settings import SWITCHES, Settings
from chinese_electra.pretraining.step import COMPILED_PARTS, Execution, Stepper, autocast, configure
from chinese_electra.text.vocabulary import SPECIAL_TOKENS, SpecialIds

MADE_UP_SPECIAL_IDS = SpecialIds(0, 1, 2, 3, 4)
# Tokens in a micro-batch. More keep a GPU no busier, and fall out of a CPU's cache.
_MOST_TOKENS = {"cpu": 2048, "cuda": 65536}
_MOST_COMPILED_TOKENS = _MOST_TOKENS | {"cpu": 4096}
# Weights, gradients, two moments, and 16-bit copies or gradient buckets.
_BYTES_PER_WEIGHT = 20
# Temporaries of the backward pass, and fragmentation.
_ACTIVATION_MARGIN = 1.3
_USABLE_SHARE = 0.85
FEWEST_STEPS_TO_COMPILE = 1000
# This is five to ten minutes on one core. Compiling saves a third of that or more, and takes a minute or two.
_FEWEST_FLOPS_TO_COMPILE_PER_CORE = 5e13
# Tokens × hidden size of a micro-batch. Up to here an H100 is estimated to run kernels faster than they are launched.
_MOST_STATES_FOR_GRAPHS = 10**7


class DoesNotFit(UserError):
    pass


@dataclass(frozen=True)
class AutotuneResult:
    execution: Execution
    needed_bytes: int
    free_bytes: int


@dataclass(frozen=True)
class MemoryModel:
    """The peak bytes of a training step. `python -m benchmarks.speed.step_memory` holds it against real steps."""

    fixed: int
    per_sequence: dict[bool, int]
    """Without and with activation checkpointing."""

    def needed_bytes(self, execution: Execution) -> int:
        return self.fixed + execution.micro_batch * self.per_sequence[execution.activation_checkpointing]

    @classmethod
    def count(cls, objective: Objective, settings: Settings, precision: str, device: torch.device) -> "MemoryModel":
        """Count what two sequences save for the backward pass beyond what one does. Nothing is kept meanwhile."""
        configure(objective.train(), Execution(precision, 1))
        totals = [0, 0]

        def add(tensor: Tensor) -> None:
            totals[batch_size - 1] += tensor.numel() * tensor.element_size()

        for batch_size in (1, 2):
            masked = objective.mask(random_batch(settings, batch_size, device), settings.masking, MADE_UP_SPECIAL_IDS)
            with torch.autograd.graph.saved_tensors_hooks(add, lambda _: torch.empty(0)), autocast(device, precision):
                objective(masked, UpdateSize(settings.seq_len, masked.weights.sum()))
        plain = recomputed = totals[1] - totals[0]
        if configs := [encoder.config for encoder in objective.encoders()]:  # the stock XLNet has no checkpointing
            # Checkpointing keeps each layer's fp32 input, and one layer at a time in full, beside the heads.
            inputs = sum(4 * settings.seq_len * config.hidden * config.layers for config in configs)
            recomputed = min(plain, inputs + 2 * plain // settings.model.layers)
        fixed = sum(
            weight.numel() * (_BYTES_PER_WEIGHT if weight.requires_grad else weight.element_size())
            for weight in objective.parameters()
        )
        return cls(fixed, {False: int(_ACTIVATION_MARGIN * plain), True: int(_ACTIVATION_MARGIN * recomputed)})


def random_batch(settings: Settings, count: int, device: torch.device) -> SequenceBatch:
    """Random tokens cost what real ones do, since every shape is static."""
    shape, generator = (count, settings.seq_len), torch.Generator().manual_seed(0)
    size = settings.embeddings.vocabulary
    ids = torch.randint(min(len(SPECIAL_TOKENS), size - 1), size, shape, generator=generator)
    word_starts = torch.rand(shape, generator=generator) < 0.6
    return SequenceBatch(ids, torch.zeros_like(ids), word_starts, torch.arange(count)).to(device)


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)
    free = psutil.virtual_memory().available
    container_limit = Path("/sys/fs/cgroup/memory.max")
    if container_limit.exists() and (limit := container_limit.read_text(encoding="ascii").strip()).isdigit():
        free = min(free, int(limit))
    return free // int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def stored_execution(record: Mapping[str, Any]) -> dict[str, Any]:
    """A switch that the record does not name was off."""
    return dict.fromkeys(SWITCHES, False) | record["execution"]


def with_stored_execution(
    settings: Settings, record: Mapping[str, Any] | None, device: torch.device, processes: int
) -> Settings:
    """A resumed run computes as it did before, unless told otherwise.

    On other devices only its precisions are kept, and not even those if they would have to be emulated.
    """
    if record is None:
        return settings
    stored = stored_execution(record)
    if (record["device"], record["processes"]) != (describe_device(device), processes):
        is_native = {"fp32": True, "bf16": has_native_bf16(device), "fp16": device.type == "cuda"}
        stored = {name: stored[name] for name in ("precision", "bf16_residual") if is_native[stored["precision"]]}
    elif settings.compile not in (None, stored["compile"]):
        stored = {name: value for name, value in stored.items() if name not in COMPILED_PARTS}
    return replace(
        settings, **{name: value for name, value in stored.items() if getattr(settings, name) in (None, "auto")}
    )


def autotune(
    objective: Objective, settings: Settings, device: torch.device, processes: int, try_compiling: bool = True
) -> AutotuneResult:
    """Choose what `settings` leave open. `objective` must be on `device`; its weights are not changed."""
    precision = resolve_precision(settings.precision, device, emulate_fp16=True)
    reset_compiler()
    free = free_memory(device)
    memory = MemoryModel.count(objective, settings, precision, device)
    switched = with_switches(Execution(precision, 1), settings, device, processes)
    execution = fit_micro_batch(switched, settings, memory, free, device, processes)
    if device.type == "cuda" and not settings.micro_batch:
        execution = shrink_until_it_runs(objective, settings, execution, math.ceil(settings.batch_size / processes))
    if execution.compiles and try_compiling:
        execution = compile_what_works(objective, settings, execution)
    if wants_graphs(settings, execution, device):
        execution = _try_graphs(objective, settings, execution, device)
    return AutotuneResult(execution, memory.needed_bytes(execution), free)


def fit_micro_batch(
    execution: Execution, settings: Settings, memory: MemoryModel, free: int, device: torch.device, processes: int
) -> Execution:
    """The largest useful micro-batch that fits in `free` bytes, with activation checkpointing only if none does."""
    if settings.batch_size < processes:
        raise UserError(
            f"A batch of {settings.batch_size} sequences cannot be shared by {processes} processes. "
            "Raise --batch-size, or start fewer."
        )
    batch_size = math.ceil(settings.batch_size / processes)
    most_tokens = (_MOST_COMPILED_TOKENS if execution.compile else _MOST_TOKENS)[device.type]
    wanted = min(batch_size, settings.micro_batch or max(1, most_tokens // settings.seq_len))
    least = wanted if settings.micro_batch else 1
    choices = (False, True) if settings.activation_checkpointing is None else (settings.activation_checkpointing,)
    for recompute in choices:
        room = int((_USABLE_SHARE * free - memory.fixed) // memory.per_sequence[recompute])
        if room >= least:
            micro_batch = wanted if settings.micro_batch else _even_micro_batch(batch_size, min(wanted, room))
            return replace(execution, micro_batch=micro_batch, activation_checkpointing=recompute)
    needed = (memory.fixed + least * memory.per_sequence[choices[-1]]) / _USABLE_SHARE
    raise DoesNotFit(
        f"Training needs about {format_bytes(needed)} of memory, and {format_bytes(free)} is free. "
        f"Use a smaller {'micro_batch, ' if settings.micro_batch else ''}--preset or --seq-len."
    )


def with_switches(execution: Execution, settings: Settings, device: torch.device, processes: int) -> Execution:
    """Turn on the switches that pay here, unless `settings` say otherwise. CUDA graphs are decided later."""

    def chosen(name: str, pays: bool) -> bool:
        return pays if getattr(settings, name) is None else getattr(settings, name)

    on_gpu, has_muon = device.type == "cuda", settings.optimizer.muon_learning_rate is not None
    compiled = settings.compile
    if compiled is None:
        compiled = _compiling_pays(settings, device, execution.precision, processes)
    compile_loss = chosen("compile_loss", compiled)
    return replace(
        execution,
        compile=compiled,
        # Uncompiled, its casts would be extra passes over the hidden states.
        bf16_residual=chosen("bf16_residual", compiled) and execution.precision == "bf16",
        compile_loss=compile_loss,
        compile_heads=chosen("compile_heads", compiled and on_gpu),
        pad_vocabulary=chosen("pad_vocabulary", compile_loss or on_gpu),
        compile_muon=chosen("compile_muon", compiled and on_gpu) and has_muon,
        shard_muon=chosen("shard_muon", True) and has_muon and processes > 1,
    )


def shrink_until_it_runs(objective: Objective, settings: Settings, execution: Execution, batch_size: int) -> Execution:
    """Test the memory estimate, which is safe on a GPU: running out there raises an error."""
    device = next(objective.parameters()).device
    while True:
        try:
            # Two micro-batches, since the second runs beside the first's gradients.
            batch = random_batch(settings, min(batch_size, 2 * execution.micro_batch), device)
            Stepper(objective, settings, execution.uncompiled(), MADE_UP_SPECIAL_IDS).accumulate(batch, 0)
            return execution
        except torch.OutOfMemoryError:
            if execution.micro_batch > 1:
                execution = replace(execution, micro_batch=_even_micro_batch(batch_size, execution.micro_batch // 2))
            elif not execution.activation_checkpointing:
                execution = replace(execution, activation_checkpointing=True)
            else:
                raise DoesNotFit(
                    "One sequence does not fit the GPU's memory. Use a smaller --preset or --seq-len."
                ) from None
        finally:
            objective.zero_grad()
        torch.cuda.empty_cache()


def compile_what_works(objective: Objective, settings: Settings, execution: Execution) -> Execution:
    """Turn off each compiled part that fails here, and keep the others. A part that `settings` ask for must work.

    Compiling needs a C compiler, and on a GPU Python's headers too, which a cluster's image may lack.
    """
    if _compile_error(objective, settings, execution) is None:
        return execution
    working, errors = execution.uncompiled(), {}
    for switch in (switch for switch in COMPILED_PARTS if getattr(execution, switch)):
        change: dict[str, Any] = {switch: True}
        if (error := _compile_error(objective, settings, replace(working, **change))) is None:
            working = replace(working, **change)
        elif getattr(settings, switch):
            raise UserError(
                f"torch.compile does not work here ({error}). Install a C++ compiler, or add --set {switch}=false."
            )
        else:
            errors[switch] = error
    if errors:
        reasons = "; ".join(dict.fromkeys(errors.values()))
        logger.warning(f"torch.compile failed ({reasons}), so the run goes on with {'=false, '.join(errors)}=false.")
    if "compile" in errors and not settings.bf16_residual:  # it pays only in compiled layers
        working = replace(working, bf16_residual=False)
    return working


def _compile_error(objective: Objective, settings: Settings, execution: Execution) -> str | None:
    """Run one micro-batch, and Muon if it is compiled. The weights stay as they are."""
    from torch._dynamo.exc import TorchDynamoException

    try:
        stepper = Stepper(objective, settings, replace(execution, cuda_graphs=False), MADE_UP_SPECIAL_IDS)
        stepper.accumulate(random_batch(settings, execution.micro_batch, stepper.device), 0)
        if execution.compile_muon:
            stepper.optimizer.lr_scale = 0.0
            stepper.optimizer.step()
    except TorchDynamoException as error:  # Inductor's errors too
        return str(error).strip().partition("\n")[0]
    finally:
        objective.zero_grad()
    return None


def wants_graphs(settings: Settings, execution: Execution, device: torch.device) -> bool:
    if settings.cuda_graphs is not None:
        return settings.cuda_graphs
    states = execution.micro_batch * settings.seq_len * settings.model.hidden
    return device.type == "cuda" and settings.steps >= FEWEST_STEPS_TO_COMPILE and states <= _MOST_STATES_FOR_GRAPHS


def _try_graphs(objective: Objective, settings: Settings, execution: Execution, device: torch.device) -> Execution:
    stepper = Stepper(objective, settings, replace(execution, cuda_graphs=True), MADE_UP_SPECIAL_IDS)
    if stepper.execution.cuda_graphs:
        stepper.accumulate(random_batch(settings, execution.micro_batch, device), 0)
        objective.zero_grad()
    return stepper.execution


def _even_micro_batch(batch_size: int, most: int) -> int:
    """A size up to `most` that divides `batch_size`, keeping shapes static, unless every such size is much smaller."""
    divisor = max(size for size in range(1, most + 1) if batch_size % size == 0)
    return divisor if 2 * divisor >= most else math.ceil(batch_size / math.ceil(batch_size / most))


def _compiling_pays(settings: Settings, device: torch.device, precision: str, processes: int) -> bool:
    """Compiling takes a minute or two. On a GPU it needs Triton, which needs a card of 2017 or later."""
    if device.type == "cpu":
        # In fp32 the products are most of a step, and compiled they would not use oneDNN.
        least_flops = _FEWEST_FLOPS_TO_COMPILE_PER_CORE * torch.get_num_threads() * processes
        return precision == "bf16" and has_native_bf16(device) and RunCost(settings).whole.flops >= least_flops
    return (
        settings.steps >= FEWEST_STEPS_TO_COMPILE
        and find_spec("triton") is not None
        and torch.cuda.get_device_capability(device) >= (7, 0)
    )
