"""Pretrain on real text for the minutes given: the default recipe, `paper` and a BERT, with equal FLOPs.

They share the card, so that they start, compile and export at the same time. Each is scored on the quick suite's
tuning split, and the better pair is sent home. Given a model, the stage continues that one instead.
"""

import gc
import math
import time
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from benchmarks.speed.gpu.packing import unpack, write_model_shards
from benchmarks.speed.gpu.scale import ALL_OFF, Scale, choose_scale, compile_muon, compiler_threads, long_run_execution
from benchmarks.speed.gpu.score import CONTINUED, Scoring, exports_in, follow, trainings
from benchmarks.speed.gpu.supervisor import Options, failure_of, kill, wait_for_calls
from benchmarks.speed.report import report, store
from chinese_electra.common.errors import Interrupted, UserError
from chinese_electra.common.log import format_bytes
from chinese_electra.common.machine import code_version, usable_cores
from chinese_electra.common.pool import Worker, finished_workers
from chinese_electra.corpus.shards import Corpus
from chinese_electra.model.devices import default_device, describe_device
from chinese_electra.objectives.masking import SequenceBatch
from chinese_electra.objectives.registry import build_objective
from chinese_electra.pretraining.autotune import autotune
from chinese_electra.pretraining.checkpoints import saved_step
from chinese_electra.pretraining.cost import RunCost, peak_flops, steps_for, synchronize
from chinese_electra.pretraining.loader import prefetch, training_loader
from chinese_electra.pretraining.monitoring import HeldOut
from chinese_electra.pretraining.phases import Phase
from chinese_electra.pretraining.presets import customise
from chinese_electra.pretraining.pretrain import pretrain
from chinese_electra.pretraining.request import Request
from chinese_electra.pretraining.run_folder import read_metrics
from chinese_electra.pretraining.settings import Settings
from chinese_electra.pretraining.step import Execution, Stepper
from chinese_electra.pretraining.stopping import catch_stop_signals
from chinese_electra.release.export import export

RESULTS_FILE = "train.csv"
# The preset's batch would leave 200 million tokens only 400 updates. This is one full micro-batch, and gives 3,000.
_SHORT_RUN = {"batch_size": 128, "seq_len": 512}
_STEPS_TO_PLAN_WITH = 3000
_STEPS_OF_A_REHEARSAL = 8
_LEAST_WARMUP_SHARE = 0.1  # a preset's share would be a few dozen steps
# If a model cannot take a step with the switches of a long run, it is tried with fewer.
_FALLBACKS: Sequence[Mapping[str, Any]] = ({}, {**ALL_OFF, "compile": True}, ALL_OFF)
_MOST_SECONDS_TO_COMPILE = 180
_MOST_SECONDS_TO_TIME = 60
# Allowances, in seconds. In a short stage each shrinks in proportion.
_TO_START = 55
_TO_EXPORT = 30
_TO_SCORE = 100
_SECONDS_OF_A_SHORT_STAGE = 400
_HELDOUT = ("mlm_loss", "mlm_accuracy", "auc", "rarity_guess_auc")


@dataclass(frozen=True)
class Model:
    name: str
    request: Request
    is_pair: bool = True

    def changed(self, changes: Mapping[str, Any]) -> "Model":
        return replace(self, request=replace(self.request, changes={**self.request.changes, **changes}))


@dataclass(frozen=True)
class Ready:
    """A worker that has compiled its model and taken a few steps."""

    model: Model
    worker: Worker
    settings: Settings
    execution: Execution


def list_models(scale: Scale, start: Path | None) -> list[Model]:
    preset, changes = scale.presets[0], {**_SHORT_RUN, **scale.changes, "steps": _STEPS_TO_PLAN_WITH}
    default = Request(preset, None, None, changes)
    if start:  # with the same seed it would see the first run's batches again, in the same order
        return [Model(CONTINUED, replace(default, init_from=str(start), changes={"seed": 1, **changes}))]
    return [
        Model("default", default),
        Model("paper", replace(default, recipe="paper")),
        Model("bert", default, is_pair=False).changed({"objective": "mlm"}),
    ]


def run(options: Options, deadline: float) -> bool:
    scale, unpacked = choose_scale(options), unpack(options.pack, options.work)
    if unpacked.corpus is None:
        raise UserError(f"{options.pack} holds no text. Give `pack` a corpus.")
    corpus, start = unpacked.corpus, options.model or unpacked.model
    folder = options.work / f"train-{len(trainings(options.work)) + 1:03d}"
    folder.mkdir()
    models, seconds = list_models(scale, start), deadline - time.monotonic()
    shrink = min(1.0, seconds / _SECONDS_OF_A_SHORT_STAGE)
    to_start, to_export, to_score = (shrink * each for each in (_TO_START, _TO_EXPORT, _TO_SCORE))
    training_ends = deadline - to_score - to_export

    ready = _get_ready(models, corpus, folder, training_ends - to_start)
    rows: dict[str, dict[str, Any]] = {
        model.name: {"model": model.name, "status": "could not take a step"} for model in models
    }
    scoring = Scoring(unpacked.suites[0], scale, options.work)
    alone: dict[str, float] = {}
    for each in ready:
        alone |= _flops_per_second([each], 1.0, rows)
    ready = [each for each in ready if each.model.name in alone]
    shared = _flops_per_second(ready, 3.0, rows) if len(ready) > 1 else alone
    if ready := [each for each in ready if each.model.name in shared]:
        # The slowest speeds up as the others finish, which is the margin.
        flops = min(shared.values()) * max(training_ends - to_start - time.monotonic(), 0)
        if scale.is_rehearsal and options.minutes is None:
            flops = RunCost(replace(ready[0].settings, steps=_STEPS_OF_A_REHEARSAL)).whole.flops
        peak, _ = peak_flops(default_device(), ready[0].execution.precision)
        for each in ready:
            model = _sized(each, flops)
            rows[model.name] = _planned_row(each, model.request.changes["steps"], alone[model.name], peak)
            places = folder / "runs" / model.name, folder / "exports" / model.name
            each.worker.submit(_train, model.request, corpus, *places)
        _show(rows, ("model", "steps", "tokens_per_second", "mfu"))

    def write() -> None:
        store(list(rows.values()), options.out / RESULTS_FILE)

    write()
    exports: dict[str, Path] = {}
    pairs = [model.name for model in models if model.is_pair]
    # A run that lags takes from the time for scoring, and is then stopped, saved and exported as it is.
    for each in _as_they_finish(ready, training_ends + to_score / 2, deadline):
        name = each.model.name
        failure = failure_of(each.worker)
        rows[name] |= {"status": failure} if failure else each.worker.future.result()
        kill([each.worker])
        write()
        if not failure:
            exports[name] = folder / "exports" / name
            if name == best_pair(pairs, exports, []):  # at once, in case nothing more is finished
                write_model_shards(exports[name], options.out)
    if not exports:
        raise UserError("No model was trained. See above.")

    scoring.start(exports_in(folder) | ({"start": start} if start else {}), folder / "bench", split="tune", seeds=1)

    def write_scores() -> None:
        for row in scoring.rows():
            rows.setdefault(row["model"], {"model": row["model"]})[f"tune_{row['task']}"] = row["value"]
        write()

    passed = follow([scoring], deadline, write_scores)
    means = _mean_scores(scoring.rows(), list(rows))
    best = best_pair(pairs, exports, scoring.rows())
    for name, row in rows.items():
        row |= {"tune_mean": means.get(name), "sent_home": name == best}
    write()
    if best:
        shards = write_model_shards(exports[best], options.out)
        print(f"{best} is in {', '.join(f'{path.name} ({format_bytes(path.stat().st_size)})' for path in shards)}.")
    _show(rows, ("model", "status", "step", "tokens", "passes", "mlm_loss", "auc", "tune_mean", "sent_home"))
    return passed and all(rows[model.name]["status"] == "finished" for model in models)


def _show(rows: Mapping[str, Mapping[str, Any]], columns: Sequence[str]) -> None:
    report([{name: row.get(name) for name in columns} for row in rows.values()], None)


def best_pair(pairs: Sequence[str], exports: Mapping[str, Path], scores: Sequence[Mapping[str, Any]]) -> str | None:
    """The first that was exported, unless another does better on the tasks that both were scored on."""
    exported = [name for name in pairs if name in exports]
    means = _mean_scores(scores, exported)
    return max(exported, key=lambda name: means.get(name, -math.inf), default=None)


def _mean_scores(scores: Sequence[Mapping[str, Any]], names: Sequence[str]) -> dict[str, float]:
    """Over the tasks that all of the scored models have finished."""
    if not (rows := [row for row in scores if row["model"] in names]):
        return {}
    return pd.DataFrame(rows).pivot_table("value", "task", "model").dropna().mean().dropna().round(2).to_dict()


def _get_ready(models: Sequence[Model], corpus: Path, folder: Path, deadline: float) -> list[Ready]:
    environment, threads = compiler_threads(len(models) + 1), max(1, usable_cores() // (len(models) + 1))
    ready: dict[str, Ready] = {}
    spares = [Worker(threads, environment)] if usable_cores() > len(models) else []
    for spare in spares:
        spare.submit(_compile_muon, models[0].request, corpus, folder)
    for fallback in _FALLBACKS:
        started = time.monotonic()
        tried = [(model.changed(fallback), Worker(threads, environment)) for model in models if model.name not in ready]
        for model, worker in tried:
            worker.submit(_take_first_steps, model.request, corpus, folder, 0.9 / len(models))
        wait_for_calls([worker for _, worker in tried], min(deadline, started + _MOST_SECONDS_TO_COMPILE))
        for model, worker in tried:
            if failure := failure_of(worker):
                print(f"{model.name} could not take a step{' with fewer switches' if fallback else ''}: {failure}")
                kill([worker])
            else:
                ready[model.name] = Ready(model, worker, *worker.future.result())
                print(f"{model.name} is ready after {time.monotonic() - started:.0f} s: {ready[model.name].execution}")
        if time.monotonic() > deadline:
            break
    kill(spares)
    return [ready[model.name] for model in models if model.name in ready]


def _flops_per_second(ready: Sequence[Ready], seconds: float, rows: dict[str, dict[str, Any]]) -> dict[str, float]:
    """Each model's speed while they all step. One that fails or hangs is ended and left out, and its row says why."""
    for each in ready:
        each.worker.submit(_measure_speed, seconds)
    wait_for_calls([each.worker for each in ready], time.monotonic() + _MOST_SECONDS_TO_TIME)
    speeds = {}
    for each in ready:
        if failure := failure_of(each.worker):
            print(f"{each.model.name} could not be timed: {failure}")
            rows[each.model.name]["status"] = f"could not be timed: {failure}"
            kill([each.worker])
        else:
            speeds[each.model.name] = each.worker.future.result()
    return speeds


def _sized(ready: Ready, flops: float) -> Model:
    """It computes as it did when it was timed, and so finds its graphs in the compiler's cache."""
    steps = max(1, steps_for(ready.settings, "flops", flops))
    own_warmup = customise(ready.settings, {"steps": steps}).optimizer.warmup_steps
    chosen = {"optimizer.warmup_steps": max(own_warmup, int(_LEAST_WARMUP_SHARE * steps))}
    chosen["save_every"] = math.ceil(steps / 4)
    return ready.model.changed({**chosen, **ready.model.request.changes, **asdict(ready.execution), "steps": steps})


def _planned_row(ready: Ready, steps: int, flops_per_second: float, peak: float) -> dict[str, Any]:
    """The speed is that of real text through the real loader, measured while the model had the card to itself."""
    settings = ready.settings
    cost = RunCost(settings).whole
    seconds = cost.flops / flops_per_second
    return {
        "model": ready.model.name,
        "status": "started",
        **{name: getattr(settings, name) for name in ("preset", "recipe", "objective", "batch_size", "seq_len")},
        "steps": steps,
        "tokens_per_second": round(cost.tokens / seconds),
        "mfu": round(cost.model_flops / seconds / peak, 3),
        "execution": str(ready.execution),
        "device": describe_device(default_device()),
        "torch": torch.__version__,
        "code": code_version(),
    }


def _as_they_finish(ready: Sequence[Ready], stop_at: float, deadline: float) -> Iterator[Ready]:
    running = {each.worker: each for each in ready}
    while running and time.monotonic() < deadline:
        for worker in running if time.monotonic() > stop_at else ():
            worker.process.terminate()
        for worker in finished_workers(running, print):
            yield running.pop(worker)
    yield from running.values()


# The rest runs in a model's own process.

_trial: dict[str, Any] = {}


def _settle(request: Request, corpus: Path, folder: Path) -> Settings:
    return request.settle(Corpus(corpus), folder / "trial", None).settings


def _compile_muon(request: Request, corpus: Path, folder: Path) -> None:
    settings = _settle(request, corpus, folder)
    compile_muon(settings, long_run_execution(settings))


def _take_first_steps(request: Request, corpus: Path, folder: Path, memory_share: float) -> tuple[Settings, Execution]:
    """With its share of the card, so that on a small one its micro-batch shrinks and the others still fit."""
    device, settings, text = default_device(), _settle(request, corpus, folder), Corpus(corpus)
    if device.type == "cuda":
        torch.cuda.set_per_process_memory_fraction(memory_share)
    objective = build_objective(settings).to(device)
    execution = autotune(objective, settings, device, 1).execution
    stepper = Stepper(objective, settings, execution, text.vocabulary.special)

    def batches(phase: Phase) -> Iterator[SequenceBatch]:
        numbers = (torch.arange(phase.batch_size) + first for first in count(0, phase.batch_size))
        return prefetch(training_loader(text, settings, phase.seq_len), numbers, device)

    _trial.update(stepper=stepper, batches=[batches(phase) for phase in stepper.phases])
    for _ in range(2):
        _measure_speed(0)
    HeldOut(text, settings).measure(stepper)
    return settings, stepper.execution


def _measure_speed(seconds: float) -> float:
    """FLOPs a second over a whole run, whose phases may have batches of different shapes."""
    stepper, whole_seconds = _trial["stepper"], 0.0
    for phase, batches in zip(stepper.phases, _trial["batches"], strict=True):
        synchronize(stepper.device)
        started, steps = time.perf_counter(), 0
        while steps < 2 or time.perf_counter() - started < seconds / len(stepper.phases):
            loss = stepper.step(next(batches), phase.steps.start)["loss"]
            steps += 1
        if not loss.isfinite():  # which also waits for the device
            raise RuntimeError("the loss is not finite")
        whole_seconds += len(phase.steps) * (time.perf_counter() - started) / steps
    return RunCost(stepper.settings).whole.flops / whole_seconds


def _train(request: Request, corpus: Path, run: Path, exported: Path) -> dict[str, Any]:
    """Whatever stops the run, its last checkpoint is exported."""
    _trial.clear()
    gc.collect()
    torch.cuda.empty_cache()
    status, changes = "finished", dict(request.changes)
    with catch_stop_signals():  # one that comes while the loop is not listening must not end the process
        try:
            pretrain(
                preset=request.preset,
                recipe=request.recipe,
                init_from=request.init_from,
                corpus=corpus,
                out=run,
                settings=changes,
            )
        except Interrupted:
            status = "finished" if saved_step(run) == changes["steps"] else "stopped at the deadline"
        except Exception as error:
            if not saved_step(run):
                raise
            traceback.print_exc()
            status = f"failed: {type(error).__name__}"
        try:
            export(run, out=exported, fp16=True)
        except (UserError, RuntimeError) as error:
            print(f"{run.name} is exported in fp32: {error}")
            export(run, out=exported)
    lines = [line for line in read_metrics(run) if line["step"] <= (saved_step(run) or 0)]
    curve = [
        {"model": run.name, **{name: line[name] for name in ("step", "tokens")}, "loss": round(line["loss"], 3)}
        | {name: round(line[f"heldout_{name}"], 2) for name in _HELDOUT if f"heldout_{name}" in line}
        for line in lines
        if line is lines[-1] or any(name.startswith("heldout_") for name in line)
    ]
    report(curve, None)
    passes = lines[-1]["tokens"] / sum(shard.length for source in Corpus(corpus).sources for shard in source.train)
    totals = {"flops": lines[-1]["flops"], "passes": round(passes, 2), "shared_seconds": round(lines[-1]["seconds"])}
    return curve[-1] | totals | {"status": status}
