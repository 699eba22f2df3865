"""Check and measure pretraining on a GPU, in under ten minutes and with no network or corpus.

    python -m benchmarks.speed.gpu [--out FILE.json]

It checks parity with the stock classes, mixed precision, compilation, resume and that a step never waits for the
device. Then it measures throughput, MFU and peak memory against stock. Without a GPU it runs the same code on `tiny`.
The exit status is 1 if a check fails.
"""

import argparse
import copy
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook

if not __package__:  # run by its path, in a checkout that is not installed
    sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from benchmarks.speed.pretrain_step import Arm, Case, compare
from benchmarks.speed.report import report
from benchmarks.speed.stock_step import StockStepper
from chinese_electra.common.devices import default_device, describe_device, resolve_precision
from chinese_electra.common.storage import write_json
from chinese_electra.corpus.store import Source, write_manifest, write_shard
from chinese_electra.pretraining.building import build_objective
from chinese_electra.pretraining.ceiling import peak_flops
from chinese_electra.pretraining.checkpoints import saved_folders
from chinese_electra.pretraining.fitting import MADE_UP_SPECIAL_IDS, made_up_rows
from chinese_electra.pretraining.initialise import initialise
from chinese_electra.pretraining.presets import customise, preset_settings
from chinese_electra.pretraining.pretrain import pretrain
from chinese_electra.pretraining.settings import Settings
from chinese_electra.pretraining.step import Execution, Stepper
from chinese_electra.text.vocabulary import SPECIAL_TOKENS, Vocabulary

_SECONDS_FOR_STARTING_WORK = 400
_ROWS = 4


def _small_setup(objective_name: str = "rtd") -> tuple[Settings, Any]:
    changes = {"batch_size": _ROWS, "seq_len": 64, "objective": objective_name}
    settings = customise(preset_settings("tiny", "fast", 2000), changes)
    objective = build_objective(settings)
    initialise(objective, settings, None)
    return settings, objective.to(default_device())


def _gradient(execution: Execution) -> Tensor:
    """Of the masked-token loss, which unlike detection does not hang on samples that rounding can change."""
    settings, objective = _small_setup("mlm")
    stepper = Stepper(objective, settings, execution, MADE_UP_SPECIAL_IDS)
    stepper.accumulate(made_up_rows(settings, _ROWS, stepper.device), 0)
    stepper.scaler.unscale_(stepper.optimizer)
    return torch.cat([weight.grad.flatten() for weight in objective.parameters() if weight.grad is not None])


def _relative_error(found: Tensor, expected: Tensor) -> float:
    return ((found - expected).norm() / expected.norm()).item()


def parity_error() -> float:
    """The larger error, of the two networks' logits and of the gradients that reach their shared word table."""
    settings, objective = _small_setup()
    stock = StockStepper(copy.deepcopy(objective), settings, "fp32")
    ids, segments, *_ = made_up_rows(settings, _ROWS, default_device())
    mask = (torch.arange(64, device=ids.device) < 50).long().expand_as(ids)
    everywhere = torch.arange(64, device=ids.device).expand_as(ids)
    generator = objective.generator
    ours = objective.discriminator(ids, segments, mask), generator.logits(generator(ids, segments, everywhere, mask))
    theirs = [
        model(input_ids=ids, token_type_ids=segments, attention_mask=mask).logits
        for model in (stock.discriminator, stock.generator)
    ]
    tables = generator.table, stock.generator.get_input_embeddings().weight
    gradients = [
        torch.autograd.grad(logits[0].square().mean() + logits[1].square().mean(), table)[0]
        for logits, table in zip((ours, theirs), tables, strict=True)
    ]
    return max(map(_relative_error, (*ours, gradients[0]), (*theirs, gradients[1])))


def gradient_error(execution: Execution) -> float:
    return _relative_error(_gradient(execution), _gradient(Execution("fp32", _ROWS)))


def resume_error(precision: str) -> float:
    """A run stopped by SIGTERM and resumed, against an unbroken one, relative to how far training moved the weights."""
    with tempfile.TemporaryDirectory() as scratch:
        corpus, vocabulary = Path(scratch, "corpus"), Vocabulary((*SPECIAL_TOKENS, *map(str, range(500))))
        ids = 5 + np.random.default_rng(0).zipf(1.3, 50_000) % 500
        vocabulary.save(corpus / "tokenizer")
        write_manifest(
            corpus, [Source("noise", (write_shard(corpus, "0", ids, ids % 2 == 0, vocabulary),))], "0", 64, {}
        )
        options: dict[str, Any] = {"preset": "tiny", "corpus": corpus, "steps": 12, "batch_size": _ROWS}
        train = partial(pretrain, precision=precision, settings={"dropout": 0.1}, **options)
        train(out=Path(scratch, "whole"))

        def stop_early(optimizer: Any, *_: object) -> None:
            if optimizer.rate_share < 1:  # the decay has begun
                signal.raise_signal(signal.SIGTERM)

        with register_optimizer_step_post_hook(stop_early), suppress(KeyboardInterrupt):
            train(out=Path(scratch, "parts"))
            raise AssertionError("the run did not stop")
        train(out=Path(scratch, "parts"))

        def weights(run: str, index: int) -> Tensor:
            stored = load_file(saved_folders(Path(scratch, run))[index] / "weights.safetensors")
            return torch.cat([stored[name].flatten() for name in sorted(stored)])

        start = weights("whole", -1)
        return _relative_error(weights("parts", 0) - start, weights("whole", 0) - start)


def waits_in_a_step(precision: str) -> float:
    """CUDA's debug mode raises at any operation that makes the host wait."""
    settings, objective = _small_setup()
    settings = customise(settings, {"batch_size": 64, "seq_len": 512})  # CUDA picks other kernels at real sizes
    stepper = Stepper(objective, settings, Execution(precision, 32), MADE_UP_SPECIAL_IDS)
    rows = made_up_rows(settings, 64, stepper.device)
    stepper.step(rows, 1)
    torch.cuda.set_sync_debug_mode("error")
    try:
        stepper.step(rows, 2)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return 0


def run_checks(with_compile: bool) -> list[dict[str, Any]]:
    on_gpu, auto = torch.cuda.is_available(), resolve_precision("auto", default_device())
    checks: dict[str, tuple[Callable[[], float], float]] = {
        "parity with stock": (parity_error, 1e-3),
        "accumulation with checkpointing": (partial(gradient_error, Execution("fp32", 1, True)), 1e-3),
        "bf16 gradient": (partial(gradient_error, Execution("bf16", _ROWS)), 0.05),
        "fp16 gradient": (partial(gradient_error, Execution("fp16", _ROWS)), 0.02),
        # A GPU's kernels add in no fixed order, so there two unbroken runs differ too.
        "resume": (partial(resume_error, auto), 0.05 if on_gpu else 0),
    }
    if with_compile:
        checks["compiled gradient"] = (partial(gradient_error, Execution(auto, _ROWS, compile=True)), 0.05)
    if on_gpu:
        checks |= {f"no waits in {name}": (partial(waits_in_a_step, name), 0) for name in dict.fromkeys((auto, "fp16"))}
    rows = []
    for name, (measure, limit) in checks.items():
        try:
            error = measure()
        except Exception:  # one failure must not cost the rest of a rented machine's time
            traceback.print_exc()
            error = None
        rows.append({"check": name, "error": error, "limit": limit, "passed": error is not None and error <= limit})
    return rows


def speed_cases() -> list[Case]:
    device = default_device()
    precision, threads = resolve_precision("auto", device), torch.get_num_threads()
    if device.type != "cuda":
        return [Case("tiny", 4, 64, precision, threads)]
    # The stock step holds about 0.45 GB for each row of base, and half that for small. The other arms keep their
    # weights on the card.
    rows = max(2, min(64, int(torch.cuda.get_device_properties(device).total_memory / 1e9 - 8) // 8 * 8))
    return [Case("base", rows, 512, precision, threads), Case("small", 2 * rows, 512, precision, threads)]


def main() -> None:
    started, device = time.monotonic(), default_device()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction, default=device.type == "cuda")
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    results: dict[str, Any] = {"device": describe_device(device), "torch": torch.__version__, "speed": []}
    results["checks"] = run_checks(options.compile)
    report(results["checks"], None)

    arms = [Arm("stock", stock_attention="sdpa"), Arm("ours")]
    if options.compile:
        arms += [Arm("ours, compiled", compile=True), Arm("stock, compiled", stock_attention="sdpa", compile=True)]
        arms += [Arm("ours, fast recipe, compiled", "fast", compile=True)]
    deadline = started + _SECONDS_FOR_STARTING_WORK
    for case in speed_cases():
        if options.out:
            write_json(options.out, results)
        if time.monotonic() > deadline:
            print(f"{case.preset} was not measured: the time is up.")
            continue
        peak, basis = peak_flops(device, case.precision)
        rows = compare(case, arms, rounds=3, steps=5 if device.type == "cuda" else 1, deadline=deadline)
        rows = [row | {"mfu": round(row["model_gigaflops"] * 1e9 / peak, 3), "mfu_against": basis} for row in rows]
        report(rows, None)
        results["speed"] += rows
    if options.out:
        write_json(options.out, results)
    sys.exit(0 if all(row["passed"] for row in results["checks"]) else 1)


if __name__ == "__main__":
    main()
