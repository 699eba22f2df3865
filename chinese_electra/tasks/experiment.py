"""One model, one task, one seed: load, train and score. `finetune` and `bench` both go through here."""

import time
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from typing import Any

import torch
from accelerate.utils import gather_object

from chinese_electra.common.allocator import reusing_freed_memory
from chinese_electra.common.devices import describe_device, resolve_precision, start_accelerator
from chinese_electra.common.errors import UserError
from chinese_electra.common.machine import code_version
from chinese_electra.common.progress import Advance
from chinese_electra.common.schema import override
from chinese_electra.tasks import loading
from chinese_electra.tasks.assessment import assess, has_collapsed
from chinese_electra.tasks.catalog import Task
from chinese_electra.tasks.checkpoint_defaults import NO_DEFAULTS, CheckpointDefaults
from chinese_electra.tasks.clearance import is_cleared
from chinese_electra.tasks.kinds.base import Prediction
from chinese_electra.tasks.rows import RowMaker
from chinese_electra.tasks.runner import Runner
from chinese_electra.tasks.settings import resolve_settings
from chinese_electra.tasks.training import train
from chinese_electra.tasks.unsharing import unshare_layers


@dataclass(frozen=True)
class Outcome:
    result: dict[str, Any]
    predictions: list[Prediction]
    runner: Runner


def _part_of(advance: Advance, share: float) -> Advance:
    return lambda amount=1, note="": advance(amount * share, note)


class Experiment:
    """Making one checks everything that can be checked before any weight is loaded."""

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

    def run(self, advance: Advance) -> Outcome:
        """`advance` is told each share of the work that is done. The shares add up to 1."""
        started, started_cpu = time.monotonic(), time.process_time()
        kind, settings, device = self.task.kind, self.settings, self.accelerator.device
        training, evaluation = self.task.splits["train"], self.task.splits[self.split]
        maker = RowMaker(self.tokenizer)
        rows, counts = kind.training_rows(training, maker, self.labels, settings)
        if not rows:
            raise UserError(f"{self.task.name}: no training example has both text and a usable label. Check the file.")
        unknown = 0 if maker.unknown_id is None else sum(row.ids.count(maker.unknown_id) for row in rows)
        unknown_rate = unknown / sum(len(row.ids) for row in rows)

        torch.manual_seed(self.seed)
        model, head = loading.load_with_new_head(
            self.source, self.config, kind.auto_class, self.labels, settings.dropout
        )
        if settings.unshare_layers:
            unshare_layers(model)
        torch.manual_seed(self.seed + self.accelerator.process_index)  # dropout differs between processes
        runner = Runner(model.to(device), maker, kind, self.labels, settings, device)
        # Training on an example costs about three times what predicting it does.
        scoring_share = len(evaluation) / (len(evaluation) + 3 * settings.epochs * len(training))
        with reusing_freed_memory() if device.type == "cpu" else nullcontext():
            history = train(runner, head, rows, self.seed, self.accelerator, _part_of(advance, 1 - scoring_share))
            row_count = len(rows)
            rows.clear()  # scoring makes rows of its own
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
            "training": {**history, "rows": row_count, "unknown_rate": unknown_rate, **counts},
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
        return Outcome(result, predictions, runner)

    def _predict(self, runner: Runner, examples: Sequence[Any], advance: Advance) -> list[Prediction]:
        rank, processes = self.accelerator.process_index, self.accelerator.num_processes
        share = examples[len(examples) * rank // processes : len(examples) * (rank + 1) // processes]
        predictions: list[Prediction] = []
        for chunk in self.task.kind.in_chunks(share):
            predictions += runner.predict(chunk)
            advance(len(chunk) / len(share), "scoring")
        return gather_object(predictions)
