"""Time an update of each preset against stock Transformers and the matmul ceiling, with each switch on and off.

Arms that share compiled graphs share a process. The processes compile side by side, on two layers so that all fit the
card. Then one arm at a time is timed, with the machine to itself, the most important first.
"""

import copy
import gc
import math
import time
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import torch
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

from benchmarks.speed.gpu.packing import CHECKOUT
from benchmarks.speed.gpu.scale import ALL_OFF, Scale, choose_scale, compile_muon, compiler_threads, long_run_execution
from benchmarks.speed.gpu.supervisor import Options, failure_of, kill, wait_for_calls
from benchmarks.speed.report import report, store
from chinese_electra.common.machine import code_version, usable_cores
from chinese_electra.common.pool import Worker
from chinese_electra.model.devices import default_device, describe_device
from chinese_electra.objectives.masking import SequenceBatch
from chinese_electra.objectives.registry import build_objective
from chinese_electra.pretraining.autotune import MADE_UP_SPECIAL_IDS, random_batch
from chinese_electra.pretraining.cost import matmul_ceiling, peak_flops, step_cost, synchronize
from chinese_electra.pretraining.initialise import initialise
from chinese_electra.pretraining.presets import customise
from chinese_electra.pretraining.settings import SWITCHES, RampConfig, Settings
from chinese_electra.pretraining.step import Execution, Stepper

RESULTS_FILE = "gpu_step.csv"
KEPT_RESULTS = CHECKOUT / "benchmarks/results" / RESULTS_FILE
_SHARE_FOR_COMPILING = 0.55
_MOST_SECONDS_FOR_AN_ARM = 75
_SECONDS_FOR_A_TIMING = 0.5
_KERNELS_SHOWN = 25
_SHOWN = ("preset", "recipe", "arm", "tokens_per_second", "mfu", "ceiling_share", "against_stock", "peak_gigabytes")


@dataclass(frozen=True)
class Arm:
    name: str
    settings: Settings
    execution: Execution
    is_stock: bool = False

    def __str__(self) -> str:
        return f"{self.settings.preset}, {self.name}"

    @property
    def graphs(self) -> Hashable:
        """Equal for arms that need no graph that the first of them has not compiled."""
        execution = self.execution
        is_unpadded = execution.compile_loss and not execution.pad_vocabulary
        return self.settings, self.is_stock, execution.bf16_residual, is_unpadded


Job = tuple[Callable[[Arm], Any], Arm]


def list_jobs(scale: Scale) -> list[Job]:
    """In order of importance, since the time may run out. A profile slows its process, so it follows the timings."""
    headline: list[Job] = []
    switches: list[Job] = []
    last: list[Job] = []
    for preset in scale.presets:
        default, paper = (replace(scale.settings(recipe, preset), ramp=RampConfig()) for recipe in (None, "paper"))
        ours = [Arm(name, each, long_run_execution(each)) for name, each in (("default", default), ("paper", paper))]
        stock = [arm for each in ours for arm in _stock_arms(each)]
        headline += [(time_arm, arm) for arm in (*stock[:2], *ours)]
        switches += [*((time_arm, arm) for arm in _switched_arms(ours[0])), (profile_arm, ours[0])]
        if preset == scale.presets[0]:
            last += [(time_arm, arm) for arm in _small_batch_arms(ours[0])]
        last += [*((time_arm, arm) for arm in stock[2:]), (profile_arm, ours[1]), (profile_arm, stock[0])]
    return [*headline, *switches, *last]


def _stock_arms(ours: Arm) -> list[Arm]:
    """With our arm's dropout, and without the further heads and Muon, which the stock classes do not have."""
    left_out = {"detection.correction_weight": 0, "detection.summary_weight": 0, "optimizer.muon_learning_rate": None}
    settings, device = customise(ours.settings, left_out), default_device()
    rows = ours.execution.micro_batch
    if device.type == "cuda":  # a stock pass holds about 0.45 GB for each row of base, and half that for small
        room = 0.6 * torch.cuda.get_device_properties(device).total_memory / 1e9
        gigabytes = (0.45 if settings.model.hidden > 256 else 0.23) * settings.seq_len / 512
        rows = min(rows, 2 ** int(math.log2(max(1, room / gigabytes))))
    name, plain = f"stock, dropout {settings.dropout:g}", Execution(ours.execution.precision, rows)
    return [Arm(f"{name}, compiled", settings, replace(plain, compile=True), True), Arm(name, settings, plain, True)]


def _switched_arms(default: Arm) -> list[Arm]:
    """One process has nobody to share Muon with."""
    execution = default.execution
    changes: dict[str, Any] = {}
    for name in SWITCHES:
        if name != "shard_muon" and (name != "bf16_residual" or execution.precision == "bf16"):
            changes[f"{name} {'off' if getattr(execution, name) else 'on'}"] = {name: not getattr(execution, name)}
    changes |= {"compile alone": {**ALL_OFF, "compile": True}, "all off": ALL_OFF}
    return [Arm(name, default.settings, replace(execution, **change)) for name, change in changes.items()]


def _small_batch_arms(default: Arm) -> list[Arm]:
    """CUDA graphs are for batches so small that launching the kernels takes longer than running them."""
    rows = max(1, default.execution.micro_batch // 4)
    settings, execution = replace(default.settings, batch_size=rows), replace(default.execution, micro_batch=rows)
    return [
        Arm(f"batch of {rows}, cuda_graphs {word}", settings, replace(execution, cuda_graphs=word == "on"))
        for word in ("off", "on")
    ]


def run(options: Options, deadline: float) -> bool:
    scale, device = choose_scale(options), default_device()
    jobs = deque(list_jobs(scale))
    arms = list(dict.fromkeys(arm for _, arm in jobs))
    groups = list(dict.fromkeys(arm.graphs for arm in arms))
    slots = {arm: groups.index(arm.graphs) % usable_cores() for arm in arms}
    environment = compiler_threads(len(groups))
    workers = {slot: Worker(1, environment) for slot in set(slots.values())}
    _compile_side_by_side(workers, slots, time.monotonic() + _SHARE_FOR_COMPILING * (deadline - time.monotonic()))

    precision = arms[0].execution.precision
    ceiling, (peak, basis) = matmul_ceiling(device, precision, 0.3), peak_flops(device, precision)
    torch.cuda.empty_cache()
    print(f"Matrix products reach {ceiling / 1e12:.3g} TFLOP/s. MFU is against {peak / 1e12:.3g} ({basis}).")
    timings: dict[Arm, dict[str, Any]] = {}
    passed = True
    while jobs and time.monotonic() < deadline:
        work, arm = jobs.popleft()
        if (slot := slots[arm]) not in workers:
            workers[slot] = Worker(1, environment)
        workers[slot].submit(work, arm)
        wait_for_calls([workers[slot]], min(deadline, time.monotonic() + _MOST_SECONDS_FOR_AN_ARM))
        if failure := failure_of(workers[slot]):
            print(f"{arm} was not {'timed' if work is time_arm else 'profiled'}: {failure}")
            passed = False
            kill([workers.pop(slot)])
            jobs = deque(sorted(jobs, key=lambda job: slots[job[1]] == slot))  # they may fail too, and must compile
        elif work is time_arm:
            timings[arm] = workers[slot].future.result()
            print(f"{arm}: {timings[arm]['seconds']:.4f} s")
            rows = tabulate(timings, ceiling, peak, basis)
            for path in (
                options.out / RESULTS_FILE,
                *([] if scale.is_rehearsal or options.changes else [KEPT_RESULTS]),
            ):
                store(rows, path)
    kill(workers.values())
    if jobs:
        print(f"There was no time for: {'; '.join(f'{arm} ({work.__name__})' for work, arm in jobs)}.")
    if timings:
        report([{name: row[name] for name in _SHOWN} for row in rows], None)
    return passed and not any(work is time_arm for work, _ in jobs)


def _compile_side_by_side(workers: dict[int, Worker], slots: dict[Arm, int], deadline: float) -> None:
    """A worker that fails or lags is dropped. Its arms then compile what is left in their own turn."""
    first_arms = {arm.graphs: arm for arm in reversed(slots)}.values()
    for slot, worker in workers.items():
        worker.submit(_warm, [arm for arm in first_arms if slots[arm] == slot])
    spares = []
    for arm in [arm for arm in first_arms if arm.name == "default"][: usable_cores() - len(workers)]:
        spares.append(Worker(1, compiler_threads(len(workers))))
        spares[-1].submit(compile_muon, arm.settings, arm.execution)
    started = time.monotonic()
    wait_for_calls(workers.values(), deadline)
    kill(spares)
    print(f"Starting and compiling took {time.monotonic() - started:.0f} s.")
    for slot in [slot for slot, worker in workers.items() if failure_of(worker)]:
        print(f"Not compiled beforehand: {'; '.join(str(arm) for arm in first_arms if slots[arm] == slot)}.")
        kill([workers.pop(slot)])


def tabulate(timings: dict[Arm, dict[str, Any]], ceiling: float, peak: float, basis: str) -> list[dict[str, Any]]:
    """`against_stock` is against the faster stock arm of the same preset, batch and dropout."""

    def terms(arm: Arm) -> tuple[str, int, float]:
        return arm.settings.preset, arm.settings.batch_size, arm.settings.dropout

    rows = []
    for arm, timing in sorted(timings.items(), key=lambda item: item[0].settings.model.hidden):
        settings, seconds, execution = arm.settings, timing["seconds"], timing["execution"]
        cost = _step_cost(settings)
        stock = [each["seconds"] for other, each in timings.items() if other.is_stock and terms(other) == terms(arm)]
        rows.append(
            {
                "device": describe_device(default_device()),
                "preset": settings.preset,
                "recipe": "stock" if arm.is_stock else settings.recipe,
                "arm": arm.name,
                "tokens_per_second": round(cost.tokens / seconds),
                "mfu": round(cost.model_flops / seconds / peak, 4),
                "ceiling_share": round(cost.model_flops / seconds / ceiling, 4),
                "against_stock": round(min(stock) / seconds, 2) if stock else None,
                "seconds": round(seconds, 5),
                "spread": round(timing["spread"], 3),
                "peak_gigabytes": timing["peak_gigabytes"],
                **{name: getattr(settings, name) for name in ("batch_size", "seq_len", "dropout")},
                **{name: getattr(execution, name) for name in ("precision", "micro_batch", *SWITCHES)},
                "ceiling_teraflops": round(ceiling / 1e12, 3),
                "mfu_against": basis,
                "torch": torch.__version__,
                "code": _CODE,
            }
        )
    return rows


_step_cost = cache(step_cost)
_CODE = code_version()  # before the results make the checkout dirty


@cache
def _starting_weights(settings: Settings) -> Any:
    objective = build_objective(settings)
    initialise(objective, settings, None)
    return objective


def _stepper(arm: Arm, objective: Any) -> Any:
    execution = arm.execution
    if not arm.is_stock:
        return Stepper(objective.to(default_device()), arm.settings, execution, MADE_UP_SPECIAL_IDS)
    from benchmarks.speed.stock_step import StockStepper

    objective.to(default_device())
    return StockStepper(objective, arm.settings, execution.precision, "sdpa", execution.compile, execution.micro_batch)


def _warm(arms: Sequence[Arm]) -> None:
    """One graph serves every layer, and the stock arms compile nothing that depends on the vocabulary."""
    for arm in arms:
        settings, execution = arm.settings, replace(arm.execution, cuda_graphs=False)
        shallow = customise(settings, {"model.layers": 2, "generator.layers": 2, "batch_size": execution.micro_batch})
        if arm.is_stock:
            shallow = replace(shallow, embeddings=replace(shallow.embeddings, vocabulary=128))
        first = replace(arm, settings=shallow, execution=replace(execution, compile_muon=False))
        _stepper(first, build_objective(shallow)).step(random_batch(shallow, shallow.batch_size, default_device()), 1)
        _free_memory()
        _starting_weights(settings)
        if execution.compile_muon:
            compile_muon(settings, execution)
            _free_memory()


def _free_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


def _running(arm: Arm, measure: Callable[[Any, SequenceBatch], dict[str, Any]]) -> dict[str, Any]:
    """Measure an arm after its first steps. If the card is too small, its micro-batch is halved."""
    while True:
        try:
            stepper = _stepper(arm, copy.deepcopy(_starting_weights(arm.settings)))
            rows = random_batch(arm.settings, arm.settings.batch_size, stepper.device)
            _seconds_a_step(stepper, rows, 3 if arm.execution.cuda_graphs else 1)
            return measure(stepper, rows) | {"execution": arm.execution if arm.is_stock else stepper.execution}
        except torch.OutOfMemoryError:
            if arm.execution.micro_batch == 1:
                raise
            arm = replace(arm, execution=replace(arm.execution, micro_batch=arm.execution.micro_batch // 2))
        finally:
            stepper = None
            _free_memory()
        _free_memory()  # of what the exception held


def _seconds_a_step(stepper: Any, rows: SequenceBatch, count: int) -> float:
    synchronize(stepper.device)
    started = time.perf_counter()
    for step in range(count):
        loss = stepper.step(rows, step + 1)["loss"]
    synchronize(stepper.device)
    seconds = time.perf_counter() - started
    if not loss.isfinite():
        raise RuntimeError("the loss is not finite")
    return seconds / count


def time_arm(arm: Arm) -> dict[str, Any]:
    """The mean of two timings, and how far apart they are."""

    def measure(stepper: Any, rows: SequenceBatch) -> dict[str, Any]:
        on_gpu = stepper.device.type == "cuda"
        count = math.ceil(_SECONDS_FOR_A_TIMING / _seconds_a_step(stepper, rows, 1)) if on_gpu else 1
        first, second = (_seconds_a_step(stepper, rows, count) for _ in range(2))
        seconds, peak = (first + second) / 2, round(torch.cuda.max_memory_allocated() / 1e9, 2) if on_gpu else None
        return {"seconds": seconds, "spread": abs(first - second) / seconds, "peak_gigabytes": peak}

    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
    return _running(arm, measure)


def profile_arm(arm: Arm) -> dict[str, Any]:
    """Print where one update's time goes: by kernel on a GPU, and by operator on a CPU."""

    def measure(stepper: Any, rows: SequenceBatch) -> dict[str, Any]:
        on_gpu = stepper.device.type == "cuda"
        with profile(activities=[ProfilerActivity.CUDA if on_gpu else ProfilerActivity.CPU]) as profiler:
            seconds = _seconds_a_step(stepper, rows, 1)
        events = [
            ((event.self_device_time_total if on_gpu else event.self_cpu_time_total) / 1000, event.count, event.key)
            for event in profiler.key_averages()
            if event.device_type == (DeviceType.CUDA if on_gpu else DeviceType.CPU)
        ]
        events = sorted((event for event in events if event[0] > 0), reverse=True)
        if not events:
            raise RuntimeError("the profiler recorded no kernel")
        busy, calls = sum(event[0] for event in events), sum(event[1] for event in events)
        print(f"\nProfile of {arm}: {calls:,} calls take {busy:.1f} ms of an update's {1000 * seconds:.1f}.")
        print(f"{'ms':>8} {'share':>6} {'calls':>6}  name")
        for milliseconds, count, name in events[:_KERNELS_SHOWN]:
            print(f"{milliseconds:8.2f} {milliseconds / busy:6.1%} {count:6}  {name[:140]}")
        return {}

    return _running(arm, measure)
