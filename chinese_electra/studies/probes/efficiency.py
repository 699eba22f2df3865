"""The cost probe: what an arm's architecture costs to train and to serve, also relative to a BERT of its shape.

The two are timed by turns in one process, so that the ratios hold on a noisy machine. Weights are random.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from statistics import median
from typing import Any

import torch

from chinese_electra.bench.costs import LiveBytes, measure_costs
from chinese_electra.bench.eval_jobs import TaskConfig
from chinese_electra.common.machine import reusing_freed_memory
from chinese_electra.model.devices import default_device, one_thread, resolve_precision
from chinese_electra.model.networks import Network
from chinese_electra.model.stock import FAMILIES, to_stock
from chinese_electra.objectives.registry import build_objective
from chinese_electra.pretraining.autotune import MADE_UP_SPECIAL_IDS, random_batch
from chinese_electra.pretraining.cost import step_cost, synchronize
from chinese_electra.pretraining.initialise import initialise
from chinese_electra.pretraining.settings import Settings
from chinese_electra.pretraining.step import Execution, Stepper, autocast
from chinese_electra.studies.probes.base import Probe, Subject

_TRAINING_TOKENS = {"cpu": 512, "cuda": 16384}
_SERVED_LENGTH = 128
_TURNS = 3


class CostProbe(Probe):
    needs_weights = False

    @property
    def identity(self) -> Any:
        return 2

    def conditions(self) -> AbstractContextManager[None]:
        """One thread, as in a worker. A job that runs alone has them all, and its times would not compare."""
        return one_thread()

    def measure(self, subject: Subject, task_configs: Sequence[TaskConfig]) -> dict[str, float]:
        if (settings := subject.settings) is None:  # an existing model, of which only serving can be timed
            return _serving_costs(subject.model_ref.source)
        # ALBERT's factorised embeddings are part of what is compared, and XLNet's are always as wide as its layers.
        width = settings.embeddings.width if settings.stock_family in FAMILIES else settings.model.hidden
        embeddings = replace(settings.embeddings, width=width)
        with reusing_freed_memory():
            arm, bert = _TimedModel(settings), _TimedModel(replace(settings, objective="mlm", embeddings=embeddings))
            turns = [(arm.timings(), bert.timings()) for _ in range(_TURNS)]
            sizes = arm.sizes(), bert.sizes()
        metrics = {}
        for name in turns[0][0]:
            metrics[f"{name} ÷ BERT's"] = median(ours[name] / theirs[name] for ours, theirs in turns)
            metrics[f"{name}, s"] = median(ours[name] for ours, _ in turns)
        for name, unit, size in (("step FLOPs", "G", 1e9), ("peak memory", "MB", 1e6), ("weights", "MB", 1e6)):
            metrics |= {f"{name} ÷ BERT's": sizes[0][name] / sizes[1][name], f"{name}, {unit}": sizes[0][name] / size}
        return metrics


def _serving_costs(source: str) -> dict[str, float]:
    costs = measure_costs(source)
    return {
        "parameters, M": costs["parameters"] / 1e6,
        "inference FLOPs, G": costs["inference_flops"] / 1e9,
        "inference latency, s": costs["latency_ms"] / 1e3,
        "inference memory, MB": costs["memory_bytes"] / 1e6,
    }


class _TimedModel:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.device = settings, default_device()
        self.precision = resolve_precision(settings.precision, self.device)
        objective = build_objective(settings)
        initialise(objective, settings, None)
        network = next(iter(objective.networks().values()))
        stock: Any = to_stock(network, settings.stock_family) if isinstance(network, Network) else network
        self.served = stock.base_model.to(self.device)
        self.batch = random_batch(settings, max(1, _TRAINING_TOKENS[self.device.type] // settings.seq_len), self.device)
        execution = Execution(self.precision, len(self.batch.ids))
        self.stepper = Stepper(objective.to(self.device), settings, execution, MADE_UP_SPECIAL_IDS)
        self.timings()  # warm-up

    def timings(self) -> dict[str, float]:
        """A step is the preset's whole batch: one pass is timed and multiplied, and the update is added once."""
        self.stepper.objective.train()
        passes = (
            self._seconds(lambda: self.stepper.accumulate(self.batch, 0))
            * self.settings.batch_size
            / len(self.batch.ids)
        )
        update = self._seconds(lambda: self.stepper.update(0))
        self.served.eval()
        with torch.no_grad(), autocast(self.device, self.precision):
            latency = min(
                self._seconds(lambda: self.served(self.batch.ids[:1, :_SERVED_LENGTH])) for _ in range(_TURNS)
            )
        return {"step time": passes + update, "inference latency": latency}

    def sizes(self) -> dict[str, float]:
        """The peak holds the weights, the optimiser's state, the gradients and one pass's activations."""
        objective = self.stepper.objective.train()
        with LiveBytes([*objective.parameters(), *self.stepper.optimizer.tensors.values()]) as memory:
            self.stepper.accumulate(self.batch, 0)
            self.stepper.accumulate(self.batch, 0)
        weights = 4 * self.served.num_parameters()
        return {"step FLOPs": step_cost(self.settings).flops, "peak memory": memory.peak, "weights": weights}

    def _seconds(self, work: Callable[[], object]) -> float:
        """On a CPU, CPU time, which other jobs do not add to."""
        clock = time.process_time if self.device.type == "cpu" else time.perf_counter
        started = clock()
        work()
        synchronize(self.device)
        return max(clock() - started, 1e-6)
