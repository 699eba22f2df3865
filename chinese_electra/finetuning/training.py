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

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import gather_object

from chinese_electra.common.errors import UserError
from chinese_electra.common.log import Advance
from chinese_electra.common.machine import code_version, reusing_freed_memory
from chinese_electra.common.schema import override
from chinese_electra.finetuning import loading
from chinese_electra.finetuning.batches import micro_batches, training_batches
from chinese_electra.finetuning.distillation import Teacher
from chinese_electra.finetuning.loss import Loss, rescale_outputs
from chinese_electra.finetuning.runner import ModelRunner
from chinese_electra.finetuning.used_embeddings import embedded_ids, only_used_embeddings
from chinese_electra.model.devices import describe_device, resolve_precision, start_accelerator
from chinese_electra.pretraining.optimizer import STEP_PAST_CORRECTION
from chinese_electra.tasks.catalog import NO_DEFAULTS, CheckpointDefaults, Task, is_cleared
from chinese_electra.tasks.evaluation import assess, average_precisions, has_collapsed
from chinese_electra.tasks.features import FeatureEncoder, Features
from chinese_electra.tasks.kinds.base import Prediction
from chinese_electra.tasks.settings import FinetuneSettings, resolve_settings
from chinese_electra.tasks.task_data import hold_out

_LAYER = re.compile(r"\.(?:layer|layers|h)\.(\d+)\.")
_UNSHARED_LAYER = re.compile(r"\.albert_layer_groups\.(\d+)\.")
_STEPS_BETWEEN_CHECKS = 10
_MOST_EPOCHS_FOR_SMALL_FILES = 20
_SMALL_PASS_TOKENS = 768
_SHARE_FOR_THRESHOLDS = 0.2
_TEACHERS_SHARE = 0.3
"""A rough guess at its share of the training time, for the progress bar."""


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
    average_precisions: dict[str, float]
    """By label."""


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
        kind, self.training, self.held_out = task.kind, task.splits["train"], list[Any]()
        if reason := kind.nothing_to_learn(self.training):
            raise UserError(
                f"{task.name}: {reason}, so there is nothing to learn. Check the label column, or add examples."
            )
        self.labels = kind.output_labels(self.training, settings)
        has_weights = settings.class_weights != FinetuneSettings.class_weights
        if (has_weights or settings.tune_thresholds) and not kind.has_classes:
            raise UserError(f"Class weights and thresholds do not apply to the kind {kind.name}. Leave them unset.")
        if settings.tune_thresholds:
            self.training, self.held_out = hold_out(kind, self.training, task.name, share=_SHARE_FOR_THRESHOLDS)
        self.class_weights = (
            kind.class_weights(self.training, self.labels, settings.class_weights) if has_weights else None
        )

    def run(self, advance: Advance, teacher: Teacher | None = None) -> ExperimentResult:
        """`advance` is told each share of the work that is done. The shares add up to 1."""
        started, started_cpu = time.monotonic(), time.process_time()
        kind, evaluation, device = self.task.kind, self.task.splits[self.split], self.accelerator.device
        # Training on an example costs about three times what predicting it does.
        scored = len(evaluation) + len(self.held_out)
        total = scored + 3 * self.settings.epochs * len(self.training)
        with reusing_freed_memory() if device.type == "cpu" else nullcontext():
            runner, history = self._train(teacher, _part_of(advance, 1 - scored / total))
            thresholds = self._tune_thresholds(runner, _part_of(advance, len(self.held_out) / total))
            predictions, probs = self._predict(runner, evaluation, _part_of(advance, len(evaluation) / total))

        scores, headline = assess(self.task, self.split, predictions), self.task.spec.headline
        majority = kind.score(evaluation, kind.majority(self.task.splits["train"], evaluation))
        # Where train's commonest label is not this split's, the majority guess is below chance.
        floor = max(majority[headline], kind.score(evaluation, kind.majority(evaluation, evaluation))[headline])
        by_label: dict[str, float] = {}
        if kind.has_classes:
            scores["average_precision"], by_label = average_precisions(kind, evaluation, self.labels, probs)
        pretraining = getattr(self.config, "pretraining", None)
        result = {
            **scores,
            "majority": majority,
            "collapsed": has_collapsed(scores["metrics"][headline], floor, predictions),
            "labels": self.labels,
            **({"thresholds": thresholds} if thresholds else {}),
            "settings": asdict(self.settings),
            "training": history,
            "parameters": runner.model.num_parameters(),
            "pretraining": pretraining,
            "cleared": is_cleared(self.task.origins.get(self.split, ()), (pretraining or {}).get("cleared_of")),
            "masking": (pretraining or {}).get("masking"),
            "seconds": round(time.monotonic() - started, 2),
            "cpu_seconds": round(time.process_time() - started_cpu, 2),
            "hardware": describe_device(device),
            "processes": self.accelerator.num_processes,
            "code": code_version(),
        }
        return ExperimentResult(result, predictions, runner, by_label)

    def _train(self, teacher: Teacher | None, advance: Advance) -> tuple[ModelRunner, dict[str, Any]]:
        kind, settings, device = self.task.kind, self.settings, self.accelerator.device
        feature_encoder = FeatureEncoder(self.tokenizer)
        sequences, counts = kind.training_features(self.training, feature_encoder, self.labels, settings)
        if not sequences:
            raise UserError(f"{self.task.name}: no training example has both text and a usable label. Check the file.")
        unknown_id = feature_encoder.unknown_id
        unknown = 0 if unknown_id is None else sum(features.ids.count(unknown_id) for features in sequences)
        unknown_rate = unknown / sum(len(features.ids) for features in sequences)

        torch.manual_seed(self.seed)
        model, head_names = loading.load_with_new_head(
            self.source, self.config, kind.auto_class, self.labels, settings.dropout, kind.head.problem_type
        )
        if settings.unshare_layers:
            unshare_layers(model)
        runner = ModelRunner(model.to(device), feature_encoder, kind, self.labels, settings, device)

        def on_device(values: np.ndarray | None) -> torch.Tensor | None:
            return None if values is None else torch.tensor(values, dtype=torch.float32, device=device)

        scale, shift = kind.output_scaling(self.training, self.labels) or (1.0, None)
        if shift is not None and loading.has_labels(self.config, self.labels):  # a head that is kept was rescaled
            rescale_outputs(model, 1 / scale, -shift / scale)
        loss = Loss(on_device(self.class_weights), scale, on_device(shift))
        if teacher:
            temperature = settings.teacher_temperature if kind.head.gives_probabilities else 1.0
            loss = replace(loss, teacher_weight=settings.teacher_weight, temperature=temperature)
            sequences = teacher.teach(
                runner, sequences, temperature, self.accelerator, _part_of(advance, _TEACHERS_SHARE)
            )
            advance = _part_of(advance, 1 - _TEACHERS_SHARE)
        torch.manual_seed(self.seed + self.accelerator.process_index)  # dropout differs between processes
        with only_used_embeddings(model, embedded_ids(sequences, feature_encoder.pad_id)):
            history = train(replace(runner, loss=loss), head_names, sequences, self.seed, self.accelerator, advance)
        if shift is not None:
            rescale_outputs(model, scale, shift)
        return runner, {**history, "rows": len(sequences), "unknown_rate": unknown_rate, **counts}

    def _tune_thresholds(self, runner: ModelRunner, advance: Advance) -> dict[str, float]:
        """They are folded into the head's bias, so every way of running the saved model applies them."""
        if not self.held_out:
            return {}
        kind, (_, probs) = self.task.kind, self._predict(runner, self.held_out, advance)
        truth = kind.truth(self.held_out, self.labels)
        thresholds, shift = kind.choose_thresholds(self.training, self.labels, np.array(probs), truth)
        rescale_outputs(runner.model, 1.0, shift)
        return dict(zip(self.labels, thresholds.tolist(), strict=True))

    def _predict(
        self, runner: ModelRunner, examples: Sequence[Any], advance: Advance
    ) -> tuple[list[Prediction], list[np.ndarray | None]]:
        """The predictions, and for a kind that has classes, their probabilities. The processes share the work."""
        kind, rank, processes = self.task.kind, self.accelerator.process_index, self.accelerator.num_processes
        share = examples[len(examples) * rank // processes : len(examples) * (rank + 1) // processes]
        predictions, probs = [], []
        for chunk in kind.in_chunks(share):
            for example, outputs in zip(chunk, runner.outputs(chunk), strict=True):
                probs.append(kind.probabilities(example, outputs) if kind.has_classes else None)
                predictions.append(kind.decode(example, outputs, self.labels, self.settings))
            advance(len(chunk) / len(share), "scoring")
        return gather_object(predictions), gather_object(probs)
