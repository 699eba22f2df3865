"""What an encoder costs: its size, its FLOPs, and its speed and memory as stock Transformers runs it."""

import time
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

from chinese_electra.bench.hub_models import SCHEDULES, hub_name
from chinese_electra.bench.store import teacher_of
from chinese_electra.finetuning import loading
from chinese_electra.model.devices import DTYPES, default_device, describe_device, one_thread, resolve_precision
from chinese_electra.pretraining.cost import step_cost
from chinese_electra.pretraining.presets import customise, preset_settings

SEQUENCE_LENGTH = 128
BATCH_SIZE = 16
_ROUNDS = 5
_ROUND_SECONDS = 0.05
_PUBLISHED_VOCABULARY_SIZE = 21128


class LiveBytes(TorchDispatchMode):
    """Tracks the peak memory of live tensors. Unlike a process's RSS, it does not depend on what ran before."""

    def __init__(self, existing: list[torch.Tensor]) -> None:
        super().__init__()
        self._known = weakref.WeakSet(tensor.untyped_storage() for tensor in existing)
        self._live = self.peak = sum(storage.nbytes() for storage in self._known)

    def __torch_dispatch__(self, function: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        result = function(*arguments, **(options or {}))
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor) and (storage := tensor.untyped_storage()) not in self._known:
                self._known.add(storage)
                self._add(storage.nbytes())
                weakref.finalize(storage, self._add, -storage.nbytes())
        return result

    def _add(self, count: int) -> None:
        self._live += count
        self.peak = max(self.peak, self._live)


@torch.no_grad()
@one_thread()
def measure_costs(source: str) -> dict[str, Any]:
    """Measure the encoder, without a task head."""
    device = default_device()
    precision = resolve_precision("auto", device)
    config = loading.load_config(source)
    length = min(SEQUENCE_LENGTH, loading.model_traits(config).positions or SEQUENCE_LENGTH)
    model = loading.load_encoder(source, config).to(device, DTYPES[precision])
    ids = torch.arange(BATCH_SIZE * length, device=device).view(BATCH_SIZE, length) % config.vocab_size

    fastest_attention = "eager" if device.type == "cpu" and precision == "bf16" else model.config._attn_implementation
    model.set_attn_implementation("eager")  # the counter misses the CPU's fused attention kernel
    with FlopCounterMode(display=False) as counter:
        model(ids[:1])
    model.set_attn_implementation(fastest_attention)
    with LiveBytes([*model.parameters(), *model.buffers()]) as memory:
        model(ids)

    pretraining_flops, pretraining_source = _pretraining_flops(source, config)
    return {
        "parameters": model.num_parameters(),
        "pretraining_flops": pretraining_flops,
        "pretraining_flops_source": pretraining_source,
        "teacher_pretraining_flops": _published_flops(teacher_of(vars(config))),
        "inference_flops": counter.get_total_flops(),
        "row_tokens": length,
        "batch_rows": BATCH_SIZE,
        "latency_ms": round(1000 * _seconds_per_call(lambda: model(ids[:1]), device), 3),
        "rows_per_second": round(BATCH_SIZE / _seconds_per_call(lambda: model(ids), device), 2),
        "memory_bytes": memory.peak,
        "precision": precision,
        "hardware": describe_device(device),
    }


def _seconds_per_call(work: Callable[[], object], device: torch.device) -> float:
    """The best of several rounds, since other work only ever adds time. On a CPU, it is this thread's CPU time."""
    clock = time.thread_time if device.type == "cpu" else time.perf_counter

    def one_round() -> float:
        started, calls = clock(), 0
        while not calls or clock() - started < _ROUND_SECONDS:
            work()
            if device.type == "cuda":
                torch.cuda.synchronize(device)
            calls += 1
        return (clock() - started) / calls

    return min(one_round() for _ in range(_ROUNDS))


def _pretraining_flops(source: str, config: Any) -> tuple[float | None, str | None]:
    history = getattr(config, "pretraining", None) or {}
    if "flops" in history and not history.get("continued"):  # a continued model's count lacks what came before
        return history["flops"], "recorded"
    flops = _published_flops(hub_name(source))
    return flops, "estimated" if flops else None


def _published_flops(name: str) -> float | None:
    if name not in SCHEDULES:
        return None
    preset, objective = SCHEDULES[name]
    settings = customise(preset_settings(preset, "paper", _PUBLISHED_VOCABULARY_SIZE), {"objective": objective})
    return float(step_cost(settings).flops * settings.steps)
