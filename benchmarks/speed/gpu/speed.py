"""Time an update of each preset against stock Transformers and the matmul ceiling, with each switch on and off.

Arms that share compiled graphs share a process. The processes compile side by side, on two layers so that all fit the
card. Then one arm at a time is timed, with the machine to itself, the most important first. That is done in two rounds,
so that the headline arms are written before any time is spent on graphs that they do not need.
"""

import copy
import gc
import math
import time
import traceback
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import torch
from torch._dynamo.exc import TorchDynamoException
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

from benchmarks.speed.gpu.packing import CHECKOUT
from benchmarks.speed.gpu.scale import ALL_OFF, Scale, choose_scale, compile_muon, compiler_threads, long_run_execution
from benchmarks.speed.gpu.supervisor import Options, failure_of, kill, wait_for_calls
from benchmarks.speed.report import report, store
from chinese_electra.common.machine import code_version, usable_cores
from chinese_electra.common.pool import Worker
from chinese_electra.model.devices import default_device, describe_device
from chinese_electra.objectives.config import WITHOUT_AUXILIARY_LOSSES
from chinese_electra.objectives.masking import SequenceBatch
from chinese_electra.objectives.registry import build_objective
from chinese_electra.pretraining.autotune import MADE_UP_SPECIAL_IDS, compile_what_works, random_batch
from chinese_electra.pretraining.cost import matmul_ceiling, peak_flops, step_cost, synchronize
from chinese_electra.pretraining.initialise import initialise
from chinese_electra.pretraining.presets import customise
from chinese_electra.pretraining.settings import SWITCHES, RampConfig, Settings
from chinese_electra.pretraining.step import COMPILED_PARTS, Execution, Stepper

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
    is_headline: bool = False

    def __str__(self) -> str:
        return f"{self.settings.preset}, {self.name}"

    @property
    def graphs(self) -> Hashable:
        """Equal for arms that need no graph that the first of them has not compiled."""
        execution = self.execution
        is_unpadded = execution.compile_loss and not execution.pad_vocabulary
        return self.settings, self.is_stock, execution.bf16_residual, is_unpadded


Work = Callable[[Arm], dict[str, Any]]
Job = tuple[Work, Arm]


def list_jobs(scale: Scale) -> list[Job]:
    """In order of importance, since the time may run out. A profile slows its process, so it follows the timings."""
    headline: list[Job] = []
    switches: list[Job] = []
    last: list[Job] = []
    for preset in scale.presets:
        default, paper = (replace(scale.settings(recipe, preset), ramp=RampConfig()) for recipe in (None, "paper"))
        ours = [Arm(name, each, long_run_execution(each)) for name, each in (("default", default), ("paper", paper))]
        stock = [arm for each in ours for arm in _stock_arms(each)]
        headline += [(time_arm, replace(arm, is_headline=True)) for arm in (ours[0], *stock[:2], ours[1])]
        switches += [*((time_arm, arm) for arm in _switched_arms(ours[0])), (profile_arm, ours[0])]
        if preset == scale.presets[0]:
            last += [(time_arm, arm) for arm in _small_batch_arms(ours[0])]
        last += [*((time_arm, arm) for arm in stock[2:]), (profile_arm, ours[1]), (profile_arm, stock[0])]
    return [*headline, *switches, *last]


def _stock_arms(ours: Arm) -> list[Arm]:
    """With our arm's dropout, and without the auxiliary heads and Muon, which the stock classes do not have."""
    left_out = {**WITHOUT_AUXILIARY_LOSSES, "optimizer.muon_learning_rate": None}
    settings, device = customise(ours.settings, left_out), default_device()
    size = ours.execution.micro_batch
    if device.type == "cuda":  # a stock pass holds about 0.45 GB for each sequence of base, and half that for small
        room = 0.6 * torch.cuda.get_device_properties(device).total_memory / 1e9
        gigabytes = (0.45 if settings.model.hidden > 256 else 0.23) * settings.seq_len / 512
        size = min(size, 2 ** int(math.log2(max(1, room / gigabytes))))
    name, plain = f"stock, dropout {settings.dropout:g}", Execution(ours.execution.precision, size)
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
    size = max(1, default.execution.micro_batch // 4)
    settings, execution = replace(default.settings, batch_size=size), replace(default.execution, micro_batch=size)
    return [
        Arm(f"batch of {size}, cuda_graphs {word}", settings, replace(execution, cuda_graphs=word == "on"))
        for word in ("off", "on")
    ]


def _fallback(arm: Arm) -> Arm | None:
    """What to time in place of a headline arm that hangs or crashes. Muon has most of the graphs, so it goes first."""
    execution = arm.execution
    if arm.is_stock or not arm.is_headline or not execution.compiles:
        return None
    name = arm.name.partition(",")[0]
    if execution.compile_muon:
        return replace(arm, name=f"{name}, Muon uncompiled", execution=replace(execution, compile_muon=False))
    return replace(arm, name=f"{name}, uncompiled", execution=replace(execution.uncompiled(), bf16_residual=False))


def run(options: Options, deadline: float) -> bool:
    """Arms that there was no time for are no failure, unless they are headline arms."""
    scale, device = choose_scale(options), default_device()
    jobs = list_jobs(scale)
    precision = jobs[0][1].execution.precision
    ceiling, (peak, basis) = matmul_ceiling(device, precision, 0.3), peak_flops(device, precision)
    torch.cuda.empty_cache()
    print(f"Matrix products reach {ceiling / 1e12:.3g} TFLOP/s. MFU is against {peak / 1e12:.3g} ({basis}).")

    paths = [options.out / RESULTS_FILE, *([] if scale.is_rehearsal or options.changes else [KEPT_RESULTS])]
    headline_graphs = {arm.graphs for _, arm in jobs if arm.is_headline}
    timings: dict[Arm, dict[str, Any]] = {}
    left, passed = dict.fromkeys(jobs), True
    for is_first in (True, False):
        round_jobs = [(work, arm) for work, arm in jobs if (arm.graphs in headline_graphs) == is_first]
        for work, arm, result in _run_round(round_jobs, deadline):
            left.pop((work, arm), None)
            passed &= result is not None and not result["failed_to_compile"]
            if result is not None and work is time_arm:
                timings[arm] = result
                print(f"{arm}: {result['seconds']:.4f} s")
                rows = tabulate(timings, ceiling, peak, basis)
                for path in paths:
                    store(rows, path)
    if left:
        print(f"There was no time for: {'; '.join(f'{arm} ({work.__name__})' for work, arm in left)}.")
    if timings:
        report([{name: row[name] for name in _SHOWN} for row in rows], None)
    return passed and not any(arm.is_headline for _, arm in left)


def _run_round(jobs: Sequence[Job], deadline: float) -> Iterator[tuple[Work, Arm, dict[str, Any] | None]]:
    """Compile the jobs' graphs, then run the jobs in turn until the deadline. A job that fails yields None."""
    if not jobs or time.monotonic() >= deadline:
        return
    first_arms: dict[Hashable, Arm] = {}
    for _, arm in jobs:
        first_arms.setdefault(arm.graphs, arm)
    slots = {graphs: index % usable_cores() for index, graphs in enumerate(first_arms)}
    environment, waiting = compiler_threads(len(slots)), deque(jobs)
    workers = {slot: Worker(1, environment) for slot in set(slots.values())}
    try:
        compile_seconds = _SHARE_FOR_COMPILING * (deadline - time.monotonic())
        _compile_side_by_side(workers, {arm: slots[arm.graphs] for arm in first_arms.values()}, compile_seconds)
        while waiting and time.monotonic() < deadline:
            work, arm = waiting.popleft()
            slot = slots.setdefault(arm.graphs, 0)  # a fallback may be of no group
            if slot not in workers:
                workers[slot] = Worker(1, environment)
            workers[slot].submit(work, arm)
            wait_for_calls([workers[slot]], min(deadline, time.monotonic() + _MOST_SECONDS_FOR_AN_ARM))
            if not workers[slot].future.done() and time.monotonic() >= deadline:
                return
            if failure := failure_of(workers[slot]):
                print(f"{arm} was not {'timed' if work is time_arm else 'profiled'}: {failure}")
                kill([workers.pop(slot)])
                # That process's other jobs may fail too, and must compile again. All but headline arms go last.
                waiting = deque(
                    sorted(waiting, key=lambda job: slots[job[1].graphs] == slot and not job[1].is_headline)
                )
                if fallback := _fallback(arm):
                    waiting.appendleft((work, fallback))
            yield work, arm, None if failure else workers[slot].future.result()
    finally:
        kill(workers.values())


def _compile_side_by_side(workers: dict[int, Worker], slots: dict[Arm, int], seconds: float) -> None:
    """A worker that fails or lags is dropped. Its arms then compile what is left in their own turn."""
    for slot, worker in workers.items():
        worker.submit(_warm, [arm for arm in slots if slots[arm] == slot])
    spares = []
    for arm in [arm for arm in slots if arm.name == "default"][: usable_cores() - len(workers)]:
        spares.append(Worker(1, compiler_threads(len(workers))))
        spares[-1].submit(compile_muon, arm.settings, arm.execution)
    started = time.monotonic()
    wait_for_calls(workers.values(), started + seconds)
    kill(spares)
    print(f"Starting and compiling took {time.monotonic() - started:.0f} s.")
    for slot in [slot for slot, worker in workers.items() if failure_of(worker)]:
        print(f"Not compiled beforehand: {'; '.join(str(arm) for arm in slots if slots[arm] == slot)}.")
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
                "failed_to_compile": " ".join(timing["failed_to_compile"]),
                "ceiling_teraflops": round(ceiling / 1e12, 3),
                "mfu_against": basis,
                "torch": torch.__version__,
                "code": _CODE,
            }
        )
    return rows


_step_cost = cache(step_cost)
_CODE = code_version()  # before the results make the checkout dirty


# The rest runs in an arm's own process.

_failed_to_compile: dict[Settings, set[str]] = defaultdict(set)


@cache
def _initial_weights(settings: Settings) -> Any:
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
        if not arm.is_stock and first.execution.compiles:
            _failed_to_compile[settings] |= _find_compile_failures(first)
            first = _without(first, _failed_to_compile[settings])
        _stepper(first, build_objective(shallow)).step(random_batch(shallow, shallow.batch_size, default_device()), 1)
        _free_memory()
        _initial_weights(settings)
        if execution.compile_muon:
            with suppress(TorchDynamoException):  # its arm's own turn finds that out again
                compile_muon(settings, execution)
            _free_memory()


def _find_compile_failures(arm: Arm) -> set[str]:
    """The switches that `pretrain` would turn off, had the user not asked for them."""
    unasked: dict[str, Any] = dict.fromkeys(COMPILED_PARTS)
    objective = build_objective(arm.settings).to(default_device())
    working = compile_what_works(objective, replace(arm.settings, **unasked), arm.execution)
    return {name for name in SWITCHES if getattr(working, name) != getattr(arm.execution, name)}


def _without(arm: Arm, switches: set[str]) -> Arm:
    changes: dict[str, Any] = dict.fromkeys(switches, False)
    return replace(arm, execution=replace(arm.execution, **changes))


def _free_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


def _running(arm: Arm, measure: Callable[[Any, SequenceBatch], dict[str, Any]]) -> dict[str, Any]:
    """Measure an arm after its first steps.

    If the card is too small, its micro-batch is halved. A part that cannot be compiled runs uncompiled.
    """
    known, wanted = set() if arm.is_stock else _failed_to_compile[arm.settings], arm.execution
    while True:
        arm = _without(arm, known)
        try:
            stepper = _stepper(arm, copy.deepcopy(_initial_weights(arm.settings)))
            batch = random_batch(arm.settings, arm.settings.batch_size, stepper.device)
            _seconds_a_step(stepper, batch, 3 if arm.execution.cuda_graphs else 1)
            failed = [name for name in COMPILED_PARTS if name in known and getattr(wanted, name)]
            execution = arm.execution if arm.is_stock else stepper.execution
            return measure(stepper, batch) | {"execution": execution, "failed_to_compile": failed}
        except torch.OutOfMemoryError:
            if arm.execution.micro_batch == 1:
                raise
            arm = replace(arm, execution=replace(arm.execution, micro_batch=arm.execution.micro_batch // 2))
        except TorchDynamoException as error:
            traceback.clear_frames(error.__traceback__)  # they hold the failed step's activations
            stepper = None
            if arm.is_stock or not (failures := _find_compile_failures(arm)):
                raise
            known |= failures
        finally:
            stepper = None
            _free_memory()
        _free_memory()  # of what the exception held


def _seconds_a_step(stepper: Any, batch: SequenceBatch, count: int) -> float:
    synchronize(stepper.device)
    started = time.perf_counter()
    for step in range(count):
        loss = stepper.step(batch, step + 1)["loss"]
    synchronize(stepper.device)
    seconds = time.perf_counter() - started
    if not loss.isfinite():
        raise RuntimeError("the loss is not finite")
    return seconds / count


def time_arm(arm: Arm) -> dict[str, Any]:
    """The mean of two timings, and how far apart they are."""

    def measure(stepper: Any, batch: SequenceBatch) -> dict[str, Any]:
        on_gpu = stepper.device.type == "cuda"
        count = math.ceil(_SECONDS_FOR_A_TIMING / _seconds_a_step(stepper, batch, 1)) if on_gpu else 1
        first, second = (_seconds_a_step(stepper, batch, count) for _ in range(2))
        seconds, peak = (first + second) / 2, round(torch.cuda.max_memory_allocated() / 1e9, 2) if on_gpu else None
        return {"seconds": seconds, "spread": abs(first - second) / seconds, "peak_gigabytes": peak}

    if torch.cuda.is_available():
        torch.cuda.reset_peak_memory_stats()
    return _running(arm, measure)


def profile_arm(arm: Arm) -> dict[str, Any]:
    """Print where one update's time goes: by kernel on a GPU, and by operator on a CPU."""

    def measure(stepper: Any, batch: SequenceBatch) -> dict[str, Any]:
        on_gpu = stepper.device.type == "cuda"
        with profile(activities=[ProfilerActivity.CUDA if on_gpu else ProfilerActivity.CPU]) as profiler:
            seconds = _seconds_a_step(stepper, batch, 1)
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
