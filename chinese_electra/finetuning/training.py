"""Fine-tune one model on one task with one seed: the optimiser, the loop, and the experiment around them."""

import math
import re
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from itertools import islice
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import gather_object

from chinese_electra.common.errors import UserError
from chinese_electra.common.log import Advance
from chinese_electra.common.machine import code_version, reusing_freed_memory
from chinese_electra.common.schema import override
from chinese_electra.finetuning import loading
from chinese_electra.finetuning.batches import micro_batches, training_batches
from chinese_electra.finetuning.runner import ModelRunner
from chinese_electra.model.devices import describe_device, resolve_precision, start_accelerator
from chinese_electra.pretraining.optimizer import STEP_PAST_CORRECTION
from chinese_electra.tasks.catalog import NO_DEFAULTS, CheckpointDefaults, Task, is_cleared
from chinese_electra.tasks.evaluation import assess, has_collapsed
from chinese_electra.tasks.features import FeatureEncoder, Features
from chinese_electra.tasks.kinds.base import Prediction
from chinese_electra.tasks.settings import FinetuneSettings, resolve_settings

_LAYER = re.compile(r"\.(?:layer|layers|h)\.(\d+)\.")
_UNSHARED_LAYER = re.compile(r"\.albert_layer_groups\.(\d+)\.")
_STEPS_BETWEEN_CHECKS = 10
_MOST_EPOCHS_FOR_SMALL_FILES = 20
_SMALL_PASS_TOKENS = 768


def unshare_layers(model: Any) -> None:
    """Give each depth of an ALBERT its own copy of the shared layer. It stays a stock ALBERT, with more groups."""
    config = model.config
    if config.model_type != "albert":
        raise UserError(f"unshare_layers is for ALBERT, and this model is a {config.model_type}. Leave it unset.")
    encoder, depth = model.base_model.encoder, config.num_hidden_layers
    groups = [encoder.albert_layer_groups[layer * config.num_hidden_groups // depth] for layer in range(depth)]
    # The memo keeps one config for all copies: the attention's implementation is read from it.
    encoder.albert_layer_groups = torch.nn.ModuleList(deepcopy(group, {id(config): config}) for group in groups)
    config.num_hidden_groups = depth


def parameter_groups(model: Any, head_names: Collection[str], settings: FinetuneSettings) -> list[dict[str, Any]]:
    """ELECTRA's rule for n layers: layer i learns at decay^(n + 1 - i), and the embeddings at decay^(n + 2)."""
    layers = model.config.num_hidden_layers
    numbered = _UNSHARED_LAYER if getattr(model.config, "num_hidden_groups", None) == layers else _LAYER
    groups = defaultdict(list)
    for name, parameter in model.named_parameters():
        depth = layers + 2 if "embed" in name else 2
        if layer := numbered.search(name):
            depth = layers + 1 - int(layer[1])
        lr = settings.learning_rate * settings.layer_decay**depth
        if name in head_names:
            lr = settings.head_learning_rate or settings.learning_rate
        elif parameter is model.get_input_embeddings().weight:
            lr = settings.token_learning_rate or lr
        groups[lr, settings.weight_decay if parameter.ndim > 1 else 0.0].append(parameter)
    return [{"params": members, "lr": lr, "weight_decay": decay} for (lr, decay), members in groups.items()]


def make_optimizer(model: Any, head_names: Collection[str], settings: FinetuneSettings) -> torch.optim.AdamW:
    optimizer = torch.optim.AdamW(parameter_groups(model, head_names, settings), eps=1e-6, fused=True)
    if not settings.bias_correction:
        for weight in model.parameters():
            moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
            optimizer.state[weight] = {"step": weight.new_full((), STEP_PAST_CORRECTION), **moments}
    return optimizer


def lr_scale(step: int, steps: int, warmup_share: float) -> float:
    """Linear warm-up, then linear decay."""
    warmup = int(steps * warmup_share)
    return (step + 1) / (warmup + 1) if step < warmup else (steps - step) / (steps - warmup)


def train(
    runner: ModelRunner,
    head_names: Collection[str],
    sequences: Sequence[Features],
    seed: int,
    accelerator: Accelerator,
    advance: Advance,
) -> dict[str, Any]:
    """Train `runner.model` in place with AdamW. The last weights are kept, so no other split selects a checkpoint.

    `advance` is told each share of the work that is done.
    """
    settings, model = runner.settings, runner.model.train()
    lengths = [len(features.ids) for features in sequences]
    padded_lengths = list(map(runner.tokens, sequences))
    steps_per_epoch = math.ceil(len(sequences) / settings.batch_size)
    fewest_steps = min(settings.fewest_steps, _MOST_EPOCHS_FOR_SMALL_FILES * steps_per_epoch)
    steps = max(math.ceil(settings.epochs * steps_per_epoch), fewest_steps)
    # One divisor for all batches: a batch's own count would give the tokens of short sequences more weight.
    targets_per_step = sum(map(runner.kind.head.target_count, sequences)) / steps_per_epoch

    parameters = list(model.parameters())
    optimizer = make_optimizer(model, head_names, settings)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: lr_scale(step, steps, settings.warmup_share))
    scaler = torch.amp.GradScaler(runner.device.type, enabled=settings.precision == "fp16")
    rank, processes = accelerator.process_index, accelerator.num_processes
    if processes > 1:
        # Some weights, such as XLNet's mask embedding, get no gradient.
        accelerator.ddp_handler = DistributedDataParallelKwargs(find_unused_parameters=True)
        runner = replace(runner, model=accelerator.prepare_model(model))

    # Length can correlate with the label, and a short run has too few updates to average that out. So its batches are
    # random, and on a CPU they avoid padding by going through the model in small passes instead.
    grouped = steps >= settings.fewest_steps_to_group
    most_tokens = runner.pass_tokens
    if not grouped and runner.device.type == "cpu":
        most_tokens = min(most_tokens, _SMALL_PASS_TOKENS)
    batches = islice(training_batches(lengths, settings.batch_size, seed, grouped=grouped), steps)

    losses = torch.zeros(steps, device=runner.device)
    tokens = 0
    for step, batch in enumerate(batches):
        # A process that gets nothing of a short batch must still join in the averaging of gradients.
        share = batch[rank::processes]
        weight = processes / targets_per_step if share else 0.0
        passes = micro_batches(share or batch[:1], padded_lengths, most_tokens)
        for indices in passes:
            with nullcontext() if indices is passes[-1] else accelerator.no_sync(runner.model):
                loss = runner.summed_loss([sequences[index] for index in indices]) * weight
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


@dataclass(frozen=True)
class ExperimentResult:
    result: dict[str, Any]
    predictions: list[Prediction]
    runner: ModelRunner


def _part_of(advance: Advance, share: float) -> Advance:
    return lambda amount=1, note="": advance(amount * share, note)


class Experiment:
    """One model, task and seed: load, train and score. `finetune` and `bench` both go through here.

    The constructor checks everything that can be checked before any weight is loaded.
    """

    def __init__(
        self,
        source: str,
        task: Task,
        split: str,
        seed: int,
        changes: Mapping[str, Any],
        defaults: CheckpointDefaults = NO_DEFAULTS,
    ) -> None:
        self.source, self.task, self.split, self.seed = source, task, split, seed
        self.accelerator = start_accelerator()
        self.config = loading.load_config(source)
        settings = resolve_settings(loading.model_traits(self.config), task.settings_tables(defaults), changes)
        self.tokenizer = loading.load_tokenizer(source, self.config, settings.lower_case)
        precision = resolve_precision(settings.precision, self.accelerator.device)
        self.settings = override(settings, {"precision": precision, "lower_case": loading.lowers_case(self.tokenizer)})
        self.labels = task.kind.labels(task.splits["train"])
        if len(self.labels) < 2:
            raise UserError(
                f"{task.name}: every training example is labelled '{self.labels[0]}', so there is nothing to learn. "
                "Check the label column, or add examples."
            )

    def run(self, advance: Advance) -> ExperimentResult:
        """`advance` is told each share of the work that is done. The shares add up to 1."""
        started, started_cpu = time.monotonic(), time.process_time()
        kind, settings, device = self.task.kind, self.settings, self.accelerator.device
        training, evaluation = self.task.splits["train"], self.task.splits[self.split]
        feature_encoder = FeatureEncoder(self.tokenizer)
        sequences, counts = kind.training_features(training, feature_encoder, self.labels, settings)
        if not sequences:
            raise UserError(f"{self.task.name}: no training example has both text and a usable label. Check the file.")
        unknown_id = feature_encoder.unknown_id
        unknown = sum(features.ids.count(-1 if unknown_id is None else unknown_id) for features in sequences)
        unknown_rate = unknown / sum(len(features.ids) for features in sequences)

        torch.manual_seed(self.seed)
        model, head_names = loading.load_with_new_head(
            self.source, self.config, kind.auto_class, self.labels, settings.dropout
        )
        if settings.unshare_layers:
            unshare_layers(model)
        torch.manual_seed(self.seed + self.accelerator.process_index)  # dropout differs between processes
        runner = ModelRunner(model.to(device), feature_encoder, kind, self.labels, settings, device)
        # Training on an example costs about three times what predicting it does.
        scoring_share = len(evaluation) / (len(evaluation) + 3 * settings.epochs * len(training))
        with reusing_freed_memory() if device.type == "cpu" else nullcontext():
            history = train(
                runner, head_names, sequences, self.seed, self.accelerator, _part_of(advance, 1 - scoring_share)
            )
            sequence_count = len(sequences)
            sequences.clear()  # frees memory for scoring
            predictions = self._predict(runner, evaluation, _part_of(advance, scoring_share))

        scores, headline = assess(self.task, self.split, predictions), self.task.spec.headline
        majority = kind.score(evaluation, kind.majority(training, evaluation))
        # Where train's commonest label is not this split's, the majority guess is below chance.
        floor = max(majority[headline], kind.score(evaluation, kind.majority(evaluation, evaluation))[headline])
        pretraining = getattr(self.config, "pretraining", None)
        result = {
            **scores,
            "majority": majority,
            "collapsed": has_collapsed(scores["metrics"][headline], floor, predictions),
            "labels": self.labels,
            "settings": asdict(settings),
            "training": {**history, "rows": sequence_count, "unknown_rate": unknown_rate, **counts},
            "parameters": model.num_parameters(),
            "pretraining": pretraining,
            "cleared": is_cleared(self.task.origins.get(self.split, ()), (pretraining or {}).get("cleared_of")),
            "masking": (pretraining or {}).get("masking"),
            "seconds": round(time.monotonic() - started, 2),
            "cpu_seconds": round(time.process_time() - started_cpu, 2),
            "hardware": describe_device(device),
            "processes": self.accelerator.num_processes,
            "code": code_version(),
        }
        return ExperimentResult(result, predictions, runner)

    def _predict(self, runner: ModelRunner, examples: Sequence[Any], advance: Advance) -> list[Prediction]:
        rank, processes = self.accelerator.process_index, self.accelerator.num_processes
        share = examples[len(examples) * rank // processes : len(examples) * (rank + 1) // processes]
        predictions: list[Prediction] = []
        for chunk in self.task.kind.in_chunks(share):
            predictions += runner.predict(chunk)
            advance(len(chunk) / len(share), "scoring")
        return gather_object(predictions)
