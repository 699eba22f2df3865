"""The fine-tuning loop: AdamW with layer-wise decay, linear warm-up and decay, on one process or several."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import islice
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs

from chinese_electra.common.errors import UserError
from chinese_electra.common.progress import Advance
from chinese_electra.pretraining.optimizer import STEP_PAST_CORRECTION
from chinese_electra.tasks.batches import micro_batches, training_batches
from chinese_electra.tasks.rows import IGNORED, Row
from chinese_electra.tasks.runner import Runner
from chinese_electra.tasks.settings import FinetuneSettings

_LAYER = re.compile(r"\.(?:layer|layers|h)\.(\d+)\.")
_UNSHARED_LAYER = re.compile(r"\.albert_layer_groups\.(\d+)\.")
_STEPS_BETWEEN_CHECKS = 10
_MOST_EPOCHS_FOR_FEW_ROWS = 20
_FEWEST_STEPS_TO_GROUP = 100
_SMALL_PASS_TOKENS = 768


def parameter_groups(model: Any, head: Collection[str], settings: FinetuneSettings) -> list[dict[str, Any]]:
    """ELECTRA's rule for n layers: layer i learns at decay^(n + 1 - i), and the embeddings at decay^(n + 2)."""
    layers = model.config.num_hidden_layers
    numbered = _UNSHARED_LAYER if getattr(model.config, "num_hidden_groups", None) == layers else _LAYER
    groups = defaultdict(list)
    for name, parameter in model.named_parameters():
        depth = layers + 2 if "embed" in name else 2
        if layer := numbered.search(name):
            depth = layers + 1 - int(layer[1])
        rate = settings.learning_rate * settings.layer_decay**depth
        if name in head:
            rate = settings.head_learning_rate or settings.learning_rate
        elif parameter is model.get_input_embeddings().weight:
            rate = settings.token_learning_rate or rate
        groups[rate, settings.weight_decay if parameter.ndim > 1 else 0.0].append(parameter)
    return [{"params": members, "lr": rate, "weight_decay": decay} for (rate, decay), members in groups.items()]


def make_optimizer(model: Any, head: Collection[str], settings: FinetuneSettings) -> torch.optim.AdamW:
    optimizer = torch.optim.AdamW(parameter_groups(model, head, settings), eps=1e-6, fused=True)
    if settings.bias_correction is False:
        for weight in model.parameters():
            moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
            optimizer.state[weight] = {"step": weight.new_full((), STEP_PAST_CORRECTION), **moments}
    return optimizer


def rate_factor(step: int, steps: int, warmup_share: float) -> float:
    warmup = int(steps * warmup_share)
    return (step + 1) / (warmup + 1) if step < warmup else (steps - step) / (steps - warmup)


def train(
    runner: Runner, head: Collection[str], rows: Sequence[Row], seed: int, accelerator: Accelerator, advance: Advance
) -> dict[str, Any]:
    """Train `runner.model` in place. The last weights are kept, so no labelled split but train has any say.

    `advance` is told each share of the work that is done.
    """
    settings, model = runner.settings, runner.model.train()
    lengths = [len(row.ids) for row in rows]
    padded_lengths = list(map(runner.tokens, rows))
    steps_per_epoch = math.ceil(len(rows) / settings.batch_size)
    fewest_steps = min(settings.fewest_steps or 0, _MOST_EPOCHS_FOR_FEW_ROWS * steps_per_epoch)
    steps = max(math.ceil(settings.epochs * steps_per_epoch), fewest_steps)
    # One divisor for all batches: a batch's own count would give the tokens of short rows more weight.
    targets_per_step = sum(len(row.targets) - row.targets.count(IGNORED) for row in rows) / steps_per_epoch

    parameters = list(model.parameters())
    optimizer = make_optimizer(model, head, settings)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: rate_factor(step, steps, settings.warmup_share)
    )
    scaler = torch.amp.GradScaler(runner.device.type, enabled=settings.precision == "fp16")
    rank, processes = accelerator.process_index, accelerator.num_processes
    if processes > 1:
        # Some weights get no gradient, as XLNet's mask embedding does not.
        accelerator.ddp_handler = DistributedDataParallelKwargs(find_unused_parameters=True)
        runner = replace(runner, model=accelerator.prepare_model(model))

    # Length can tell of the label, and a short run has too few updates to even out batches of one length. Its
    # batches are random, and on a CPU save their padding by going through the model in small passes instead.
    grouped = steps >= (settings.fewest_steps_to_group or _FEWEST_STEPS_TO_GROUP)
    most_tokens = runner.pass_tokens
    if not grouped and runner.device.type == "cpu":
        most_tokens = min(most_tokens, _SMALL_PASS_TOKENS)
    batches = islice(training_batches(lengths, settings.batch_size, seed, grouped=grouped), steps)

    losses = torch.zeros(steps, device=runner.device)
    tokens = 0
    for step, batch in enumerate(batches):
        # A process with no row of a short batch must still join in the averaging of gradients.
        share = batch[rank::processes]
        weight = processes / targets_per_step if share else 0.0
        passes = micro_batches(share or batch[:1], padded_lengths, most_tokens)
        for indices in passes:
            with nullcontext() if indices is passes[-1] else accelerator.no_sync(runner.model):
                loss = runner.summed_loss([rows[index] for index in indices]) * weight
                scaler.scale(loss).backward()
            losses[step] += loss.detach()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        schedule.step()
        tokens += sum(lengths[index] for index in batch)

        if (step + 1) % _STEPS_BETWEEN_CHECKS == 0 or step + 1 == steps:
            recent = losses[max(0, step + 1 - _STEPS_BETWEEN_CHECKS) : step + 1].mean()
            recent_loss = accelerator.reduce(recent, "mean").item()
            if not math.isfinite(recent_loss):
                raise UserError(
                    f"The loss became {recent_loss} by step {step + 1}, at a learning rate of "
                    f"{settings.learning_rate:g}. Lower --learning-rate, or use --precision fp32."
                )
            advance((step % _STEPS_BETWEEN_CHECKS + 1) / steps, f"loss {recent_loss:.3f}")
    return {"steps": steps, "epochs": round(steps / steps_per_epoch, 2), "tokens": tokens, "loss": recent_loss}
