"""Compare what the GPU computes with something independent. Each check returns an error, which has a limit."""

import copy
import json
import math
import signal
import subprocess
import tempfile
import time
import traceback
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.optim.optimizer import register_optimizer_step_post_hook

from benchmarks.speed.gpu.packing import CHECKOUT
from benchmarks.speed.gpu.scale import (
    ALL_OFF,
    Scale,
    choose_scale,
    compiler_threads,
    give_random_gradients,
    long_run_execution,
)
from benchmarks.speed.gpu.supervisor import Options, failure_of, kill
from benchmarks.speed.report import report, store
from chinese_electra.common.machine import usable_cores
from chinese_electra.common.pool import Worker, finished_workers
from chinese_electra.corpus.shards import CorpusSource, write_manifest, write_shard
from chinese_electra.model.devices import DTYPES, default_device, resolve_precision, without_cudnn_attention
from chinese_electra.model.encoder import _attend
from chinese_electra.objectives.masking import SequenceBatch
from chinese_electra.objectives.registry import build_objective
from chinese_electra.objectives.words import WordHead
from chinese_electra.pretraining.autotune import MADE_UP_SPECIAL_IDS, random_batch
from chinese_electra.pretraining.checkpoints import saved_folders
from chinese_electra.pretraining.initialise import initialise
from chinese_electra.pretraining.presets import DEFAULT_RECIPE, customise, preset_settings
from chinese_electra.pretraining.pretrain import pretrain
from chinese_electra.pretraining.run_folder import RUN_RECORD, read_metrics
from chinese_electra.pretraining.settings import Settings
from chinese_electra.pretraining.step import Execution, Stepper
from chinese_electra.text.vocabulary import SPECIAL_TOKENS, Vocabulary
from chinese_electra.workflows.launch import local_launcher

RESULTS_FILE = "check.csv"
_NOT_FINISHED = "not finished"
_LOWEST_LOSS_SCALE = 1024
_TINY_BATCH_SIZE = 4
_COUNTED_SEQUENCES = 64
_UNLIKELY_LOGIT = -24
_DROPOUT = 0.1
_DDP_STEPS = 30
# Five checks of the real size share the card. With room they take a real micro-batch, and later stages get its graphs.
_ROOMY_CARD_BYTES = 70 << 30


class Found(NamedTuple):
    error: float
    note: str = ""


@dataclass(frozen=True)
class Check:
    name: str
    measure: Callable[[], Found]
    limit: float

    def run(self) -> dict[str, Any]:
        started = time.monotonic()
        try:
            error, note = self.measure()
        finally:
            torch.cuda.empty_cache()
        return self.row(float(f"{error:.3g}"), note) | {"seconds": round(time.monotonic() - started)}

    def row(self, error: float, note: str) -> dict[str, Any]:
        return {"check": self.name, "passed": error <= self.limit, "error": error, "limit": self.limit, "note": note}


def run(options: Options, deadline: float) -> bool:
    checks = list_checks(choose_scale(options))
    rows = {check.name: check.row(math.nan, _NOT_FINISHED) for check in checks}
    store(list(rows.values()), options.out / RESULTS_FILE)
    workers = min(usable_cores(), 7)
    for check, row in _run_side_by_side(checks, workers, deadline):
        rows[check.name] = row
        print(f"{check.name}: {'passed' if row['passed'] else 'FAILED'}, {row['error']}. {row['note']}")
        store(list(rows.values()), options.out / RESULTS_FILE)
    report([{key: str(value) for key, value in row.items() if key != "note"} for row in rows.values()], None)
    if unfinished := [name for name, row in rows.items() if row["note"] == _NOT_FINISHED]:
        print(f"There was no time for: {'; '.join(unfinished)}. Run `check` again, which reuses the compiled graphs.")
    return all(row["passed"] for row in rows.values())


def _run_side_by_side(checks: Sequence[Check], slots: int, deadline: float) -> Iterator[tuple[Check, dict[str, Any]]]:
    """Start the checks in order, and yield each one's row as it finishes, until the deadline."""
    waiting, idle, running = deque(checks), list[Worker](), dict[Worker, Check]()
    try:
        while (waiting or running) and time.monotonic() < deadline:
            while waiting and len(running) < slots:
                worker = idle.pop() if idle else Worker(1, compiler_threads(slots))
                running[worker] = waiting.popleft()
                worker.submit(running[worker].run)
            for worker in finished_workers(running, print):
                check = running.pop(worker)
                if failure := failure_of(worker):
                    kill([worker])  # after a device-side assert, every CUDA call in its process would fail
                    yield check, check.row(math.nan, failure)
                else:
                    idle.append(worker)
                    yield check, worker.future.result()
    finally:
        kill([*idle, *running])


def list_checks(scale: Scale) -> list[Check]:
    """In order of importance, since compiling from an empty cache may use up the time.

    The first two compile the default's graphs between them, while the other processes finish the quick checks. The last
    ones then find some of their graphs in the compiler's cache.
    """
    device = default_device()
    on_gpu, auto = device.type == "cuda", resolve_precision("auto", device)
    if on_gpu:
        is_roomy = torch.cuda.get_device_properties(device).total_memory >= _ROOMY_CARD_BYTES
        scale = replace(scale, changes={"batch_size": 128 if is_roomy else 16, **scale.changes})
    return [
        Check("the default step", partial(default_step_error, scale.settings()), 0.1),
        Check("the default update", partial(default_update_error, scale.settings()), 0.1),
        Check("parity with stock", parity_error, 1e-3),
        # A GPU's kernels add in no fixed order, so there two unbroken runs differ too.
        Check("resume", partial(resume_error, auto), 0.05 if on_gpu else 0),
        Check("accumulation with checkpointing", partial(gradient_error, Execution("fp32", 1, True)), 1e-3),
        Check("bf16 gradient", partial(gradient_error, Execution("bf16", _TINY_BATCH_SIZE)), 0.05),
        Check("fp16 gradient", partial(gradient_error, Execution("fp16", _TINY_BATCH_SIZE)), 0.02),
        Check("a fine-tuning pass", partial(fine_tuning_error, auto), 0.05),
        *[
            Check(f"no waits in {precision}", partial(waits_in_a_step, precision), 0)
            for precision in (dict.fromkeys((auto, "fp16")) if on_gpu else ())
        ],
        Check("attention's dropout rate", partial(dropout_rate_error, auto), 0.002),
        Check("DDP under torchrun", partial(ddp_error, scale), 0.1),
        Check("the paper step, with dropout", partial(dropout_step_error, scale.settings("paper")), 0.05),
        *([Check("CUDA graphs", partial(default_step_error, scale.settings(cuda_graphs=True)), 0.1)] if on_gpu else []),
    ]


def _relative_error(found: Tensor, expected: Tensor) -> float:
    """Infinite where it is undefined, since `max` would pass over a NaN."""
    return ((found - expected).norm() / expected.norm()).nan_to_num(math.inf, math.inf).item()


def _tiny_settings(**changes: Any) -> Settings:
    settings = preset_settings("tiny", DEFAULT_RECIPE, 2000)
    return customise(settings, {"batch_size": _TINY_BATCH_SIZE, "seq_len": 64, **changes})


def _segment_pairs(settings: Settings, count: int, device: torch.device) -> SequenceBatch:
    """Random pairs of so few distinct tokens that words recur and segments share some, as the auxiliary losses need."""
    batch, first_id = random_batch(settings, count, device), len(SPECIAL_TOKENS)
    is_second = torch.arange(settings.seq_len, device=device) >= settings.seq_len // 2
    return batch._replace(ids=first_id + batch.ids % settings.seq_len, segments=batch.segments + is_second)


def _initialised(settings: Settings) -> Any:
    objective: Any = build_objective(settings)
    initialise(objective, settings, None)
    for head in objective.modules():
        if isinstance(head, WordHead):
            text = _segment_pairs(settings, _COUNTED_SEQUENCES, torch.device("cpu"))
            head.count(text.ids, text.word_starts)
    if settings.detects:
        # One sample in a hundred that rounding changes would move the gradient by over a tenth. So only two tokens are
        # likely, and their logits are near zero, where bf16 is finest.
        objective.generator.bias.data.fill_(_UNLIKELY_LOGIT)[[8, -1]] = 0
    return objective.to(default_device())


def _by_network(objective: Any, part_of: Callable[[Tensor], Tensor | None]) -> dict[str, Tensor]:
    """Kept apart, so that a large network's values do not hide a small head's error."""
    parts = defaultdict(list)
    for name, weight in objective.named_parameters():
        if weight.requires_grad and (part := part_of(weight)) is not None:
            parts[name.partition(".")[0]].append(part.detach().flatten())
    return {name: torch.cat(each) for name, each in parts.items()}


def _pass(stepper: Stepper, step: int = 0) -> dict[str, Tensor]:
    """The losses, and each network's gradient, for a batch that follows from `step`."""
    stepper.optimizer.zero_grad()
    batch = _segment_pairs(stepper.settings, stepper.settings.batch_size, stepper.device)
    metrics = stepper.accumulate(batch._replace(ids=batch.ids.roll(step, 1), keys=batch.keys + 1000 * step), step)
    scale = stepper.scaler.get_scale()
    gradients = _by_network(stepper.objective, lambda weight: None if weight.grad is None else weight.grad / scale)
    if scale > _LOWEST_LOSS_SCALE and not all(each.isfinite().all() for each in gradients.values()):
        stepper.scaler.update(scale / 2)  # as a run in fp16 does after an overflow
        return _pass(stepper, step)
    return {name: value.clone() for name, value in metrics.items()} | gradients


def _stepper(settings: Settings, execution: Execution) -> Stepper:
    return Stepper(_initialised(settings), settings, execution, MADE_UP_SPECIAL_IDS)


def _worst(found: Mapping[str, Tensor], expected: Mapping[str, Tensor]) -> Found:
    errors = {name: _relative_error(found[name], value) for name, value in expected.items()}
    return Found(max(errors.values()), ", ".join(f"{name} {error:.2g}" for name, error in errors.items()))


def default_step_error(settings: Settings) -> Found:
    """Detection with all its heads, as a long run computes it, against plain fp32. Then, that a step never waits.

    Compiled Muon has most of the graphs and a check of its own, so this one does not wait for it.
    """
    stepper = _stepper(settings, replace(long_run_execution(settings), compile_muon=False))
    for step in range(4):  # the last is past any capture of CUDA graphs, and has another batch
        found = _pass(stepper, step)
    error, note = _worst(found, _pass(_stepper(settings, Execution("fp32", 8)), step))
    if stepper.device.type == "cuda" and settings.cuda_graphs and not stepper.execution.cuda_graphs:
        error, note = math.inf, f"{note}; but no CUDA graph was captured"
    elif stepper.device.type == "cuda" and _step_waits(stepper):
        error, note = math.inf, f"{note}; but a step waits for the device, where the log shows"
    return Found(error, f"{stepper.execution}: {note}")


def default_update_error(settings: Settings) -> Found:
    """The optimiser of a long run against the plain one in fp32, over three updates from the same gradients."""
    moves, waits = [], False
    for execution in (replace(long_run_execution(settings), cuda_graphs=False), Execution("fp32", 1)):
        stepper = _stepper(settings, execution)
        start = _by_network(stepper.objective, torch.clone)
        torch.manual_seed(0)
        for lr_scale in (1.0, 0.5, 0.25):
            give_random_gradients(stepper.objective)
            stepper.optimizer.lr_scale = lr_scale
            stepper.optimizer.step()
        moves.append({name: end - start[name] for name, end in _by_network(stepper.objective, torch.clone).items()})
        waits |= stepper.device.type == "cuda" and _waits_for_device(stepper.optimizer.step)
    error, note = _worst(*moves)
    return Found(math.inf, f"{note}; but an update waits for the device") if waits else Found(error, note)


def dropout_step_error(settings: Settings) -> Found:
    """The compiler draws its own dropout, so the error is what exceeds twice the distance of two plain gradients."""
    stepper = _stepper(settings, long_run_execution(settings))
    for step in range(4):
        found = _pass(stepper, step)
    plain = _stepper(settings, Execution(stepper.execution.precision, 8))

    def with_other_dropout(seed: int) -> dict[str, Tensor]:
        plain.settings = replace(settings, seed=settings.seed + seed)  # masks and samples follow from the batch
        return _pass(plain, step)

    first, second = with_other_dropout(1), with_other_dropout(2)
    distances = {
        name: (_relative_error(found[name], first[name]), _relative_error(second[name], first[name]))
        for name in stepper.objective.networks()
    }
    note = ", ".join(f"{name} {ours:.2g} against {noise:.2g}" for name, (ours, noise) in distances.items())
    return Found(max(max(ours - 2 * noise, 0) for ours, noise in distances.values()), f"{stepper.execution}: {note}")


def gradient_error(execution: Execution) -> Found:
    settings = _tiny_settings(objective="mlm")
    return _worst(*(_pass(_stepper(settings, each)) for each in (execution, Execution("fp32", _TINY_BATCH_SIZE))))


def parity_error() -> Found:
    """Of the two networks' logits, and of the gradients that reach their shared word embeddings."""
    from benchmarks.speed.stock_step import StockStepper

    settings = _tiny_settings(dropout=0)
    objective = _initialised(settings)
    stock = StockStepper(copy.deepcopy(objective), settings, "fp32")
    ids, segments, *_ = random_batch(settings, _TINY_BATCH_SIZE, default_device())
    everywhere = torch.arange(settings.seq_len, device=ids.device).expand_as(ids)
    mask, generator = (everywhere < 50).long(), objective.generator
    ours = objective.discriminator(ids, segments, mask), generator.logits(generator(ids, segments, everywhere, mask))
    theirs = [
        model(input_ids=ids, token_type_ids=segments, attention_mask=mask).logits
        for model in (stock.discriminator, stock.generator)
    ]

    def results(logits: Any, embeddings: Tensor) -> dict[str, Tensor]:
        (gradient,) = torch.autograd.grad(logits[0].square().mean() + logits[1].square().mean(), embeddings)
        return {"discriminator": logits[0], "generator": logits[1] - generator.bias, "gradient": gradient}

    return _worst(
        results(ours, generator.word_embeddings), results(theirs, stock.generator.get_input_embeddings().weight)
    )


def fine_tuning_error(precision: str) -> Found:
    """The loss and gradient of a padded batch, as `finetune` computes them here, against fp32 on the CPU."""
    from transformers import BertTokenizer, ElectraConfig, ElectraForSequenceClassification

    from chinese_electra.finetuning.runner import ModelRunner
    from chinese_electra.tasks.features import FeatureEncoder
    from chinese_electra.tasks.kinds.classification import Classification, TextExample
    from chinese_electra.tasks.settings import FinetuneSettings

    characters, labels, kind = "我们今天在北京开会", ["short", "long"], Classification()
    feature_encoder = FeatureEncoder(
        BertTokenizer(vocab={token: index for index, token in enumerate((*SPECIAL_TOKENS, *characters))})
    )
    examples = [TextExample(characters * count, label=labels[count > 2]) for count in range(1, 9)]
    torch.manual_seed(0)
    model = ElectraForSequenceClassification(ElectraConfig(vocab_size=16, num_hidden_layers=2)).eval()
    results = []
    for device, each in ((default_device(), precision), (torch.device("cpu"), "fp32")):
        settings, network = FinetuneSettings(precision=each), copy.deepcopy(model).to(device)  # type: ignore[arg-type]
        features, _ = kind.training_features(examples, feature_encoder, labels, settings)
        loss = ModelRunner(network, feature_encoder, kind, labels, settings, device).summed_loss(features)
        (gradient,) = torch.autograd.grad(loss, network.get_input_embeddings().weight)
        results.append({"loss": loss.detach().cpu(), "gradient": gradient.cpu()})
    return _worst(*results)


def dropout_rate_error(precision: str) -> Found:
    """With even attention and one-hot values, each zero in the output is one dropped weight."""
    device = default_device()
    batch_size, heads, length, width = 32 if device.type == "cuda" else 4, 4, 512, 64

    def dropped_share(attend: Callable[..., Tensor], kernels: AbstractContextManager[object]) -> float:
        query = torch.zeros(
            batch_size, heads, length, width, device=device, dtype=DTYPES[precision], requires_grad=True
        )
        value = torch.eye(length, width).to(query).expand_as(query).contiguous()
        with kernels:
            return (attend(query, query, value, None, _DROPOUT) == 0).double().mean().item()

    torch.manual_seed(0)
    shares = {
        "pretraining": dropped_share(_attend, nullcontext()),
        "compiled": dropped_share(torch.compile(_attend, dynamic=False), nullcontext()),
        "fine-tuning": dropped_share(functional.scaled_dot_product_attention, without_cudnn_attention(device)),
    }
    error = max(abs(found - _DROPOUT) for found in shares.values())
    if device.type == "cuda":
        with suppress(RuntimeError):  # not on every card
            cudnn = sdpa_kernel(SDPBackend.CUDNN_ATTENTION)
            shares["cuDNN, which is avoided,"] = dropped_share(functional.scaled_dot_product_attention, cudnn)
    return Found(error, f"of {_DROPOUT}: " + ", ".join(f"{name} {found:.4f}" for name, found in shares.items()))


def _write_corpus(folder: Path, vocabulary_size: int) -> Path:
    """Made-up words of three tokens."""
    vocabulary = Vocabulary((*SPECIAL_TOKENS, *map(str, range(vocabulary_size - len(SPECIAL_TOKENS)))))
    ids = (8 + 3 * np.random.default_rng(0).integers(50, size=(20_000, 1)) + np.arange(3)).ravel()
    vocabulary.save(folder / "tokenizer")
    train, heldout = (
        write_shard(folder, name, part, part % 3 == 2, vocabulary)
        for name, part in (("train", ids[3000:]), ("heldout", ids[:3000]))
    )
    write_manifest(folder, [CorpusSource("words", (train,), (heldout,))], "words", None, {})
    return folder


def resume_error(precision: str) -> Found:
    """A run stopped by SIGTERM and resumed, against an unbroken one, relative to how far training moved the weights."""
    with tempfile.TemporaryDirectory() as scratch:
        options: dict[str, Any] = {"preset": "tiny", "steps": 12, "batch_size": _TINY_BATCH_SIZE, "seq_len": 64}
        corpus = _write_corpus(Path(scratch, "corpus"), 500)
        train = partial(pretrain, corpus=corpus, precision=precision, settings={"dropout": _DROPOUT}, **options)
        updates = 0

        def stop_halfway(*_: object) -> None:
            nonlocal updates
            if (updates := updates + 1) == options["steps"] // 2:
                signal.raise_signal(signal.SIGTERM)

        with register_optimizer_step_post_hook(stop_halfway), suppress(KeyboardInterrupt):
            train(out=Path(scratch, "parts"))
            raise AssertionError("the run did not stop")
        for name in ("parts", "whole", "again"):
            train(out=Path(scratch, name))

        def weights(name: str, index: int = 0) -> Tensor:
            stored = load_file(saved_folders(Path(scratch, name))[index] / "weights.safetensors")
            return torch.cat([stored[key].flatten() for key in sorted(stored)])

        start = weights("whole", -1)
        error, noise = (_relative_error(weights(name) - start, weights("whole") - start) for name in ("parts", "again"))
        return Found(error, f"two unbroken runs differ by {noise:.2g}")


def ddp_error(scale: Scale) -> Found:
    """The default recipe under torchrun and compiled, against one plain process, relative to the fall in loss."""
    settings, on_gpu = scale.settings(), default_device().type == "cuda"
    processes = min(torch.cuda.device_count(), 2) if on_gpu else 2
    with tempfile.TemporaryDirectory() as scratch:
        corpus = _write_corpus(Path(scratch, "corpus"), settings.embeddings.vocabulary)
        options: dict[str, Any] = {"preset": settings.preset, "corpus": str(corpus), "steps": _DDP_STEPS}
        # Without the initialisation from corpus statistics, the loss has far to fall.
        changes = {"start.counted_table": False, "start.frequency_biases": False, "optimizer.warmup_steps": 5}
        changes |= scale.changes
        # A micro-batch that is given is not tried uncompiled first, which would take twice the memory.
        fast = {"compile": True, "micro_batch": long_run_execution(settings).micro_batch} | changes
        fast["cuda_graphs"] = False  # which would take the place of DDP
        joined, plain, result_path = (Path(scratch, name) for name in ("joined", "plain", "result.json"))
        command = [*local_launcher(processes), "-m", f"{__package__}.ddp_run"]
        command += [json.dumps(options | {"out": str(joined), "settings": fast}), str(result_path)]
        with subprocess.Popen(command, cwd=CHECKOUT) as launcher:
            expected = pretrain(out=plain, settings={**changes, **ALL_OFF, "micro_batch": 16}, **options)
            torch.cuda.empty_cache()
        if launcher.returncode:
            raise RuntimeError(f"torchrun stopped with status {launcher.returncode}; see the log")
        found = json.loads(result_path.read_bytes())
        if (found["backend"], found["kind"]) != (("nccl", "MULTI_GPU") if on_gpu else ("gloo", "MULTI_CPU")):
            raise RuntimeError(f"the processes were joined by {found['backend']} as {found['kind']}")
        first, execution = read_metrics(plain)[0]["loss"], Execution(**RUN_RECORD.read(joined)["execution"])
    note = f"{processes} × {found['backend']}, {execution}: loss {first:.3f} to {found['loss']:.3f}"
    fall = max(first - expected["loss"], 1e-9)
    return Found(abs(found["loss"] - expected["loss"]) / fall, f"{note}, and alone to {expected['loss']:.3f}")


def waits_in_a_step(precision: str) -> Found:
    settings = _tiny_settings(batch_size=64, seq_len=512)  # CUDA picks other kernels at real sizes
    return Found(float(_step_waits(_stepper(settings, Execution(precision, 32)))))


def _step_waits(stepper: Stepper) -> bool:
    batch = random_batch(stepper.settings, stepper.settings.batch_size, stepper.device)
    stepper.optimizer.zero_grad()
    stepper.step(batch, 1)
    return _waits_for_device(partial(stepper.step, batch, 2))


def _waits_for_device(work: Callable[[], object]) -> bool:
    """CUDA's debug mode raises at any operation that makes the host wait."""
    torch.cuda.set_sync_debug_mode("error")
    try:
        work()
    except RuntimeError:
        traceback.print_exc()
        return True
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return False
