"""Distil a fine-tuned teacher: check that it fits the task, and turn its outputs into a student's soft targets."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from accelerate import Accelerator
from accelerate.utils import gather_object

from chinese_electra.common.errors import UserError
from chinese_electra.common.log import NOTICE, Advance, logger
from chinese_electra.common.resolver import is_on_hub, locate_model
from chinese_electra.finetuning import loading
from chinese_electra.finetuning.model_folder import FINETUNED, read_finished
from chinese_electra.finetuning.runner import ModelRunner
from chinese_electra.readers.records import quote
from chinese_electra.tasks.catalog import Task
from chinese_electra.tasks.features import FeatureEncoder, Features, chunks
from chinese_electra.tasks.settings import FinetuneSettings, settings_from

_CHUNK_EXAMPLES = 512


class Teacher:
    """The constructor refuses an unfit teacher, and loads no weights."""

    def __init__(
        self, model: str | Path, task: Task, labels: Sequence[str], student: FinetuneSettings, unlabelled: list[Any]
    ) -> None:
        self.model, self.kind, self.labels, self.unlabelled = model, task.kind, labels, unlabelled
        self.source, self.fingerprint = locate_model(model)
        self.config = loading.load_config(self.source)
        self.record = read_finished(Path(self.source)) if FINETUNED.exists(Path(self.source)) else {}
        self._check_kind(task)
        self._label_order = self._match_labels()
        self.settings = self._choose_settings(student)
        self.tokenizer = loading.load_tokenizer(self.source, self.config, self.settings.lower_case)
        self.shares_training_data = self.record.get("data", {}).get("train") == task.describe("train")["train"]
        if not self.shares_training_data:
            logger.log(
                NOTICE,
                f"Nothing shows that {model} was trained on exactly these training examples. If it has seen the scored "
                "ones, the student's score is too high.",
            )

    def _check_kind(self, task: Task) -> None:
        kind, architecture = self.kind, (self.config.architectures or ["model without a head"])[0]
        problem_type = self.config.problem_type or ("regression" if self.config.num_labels == 1 else None)
        has_this_head = architecture.endswith(kind.auto_class.removeprefix("AutoModel")) and (
            problem_type in (kind.head.problem_type, kind.head.problem_type or "single_label_classification")
        )
        if not (self.record["kind"] == kind.name if self.record else has_this_head):
            found = f"was fine-tuned for {self.record['kind']}" if self.record else f"is a {architecture}"
            raise UserError(
                f"The teacher {self.model} {found}, and {task.name} is of the kind {kind.name}. "
                "Fine-tune it on this task first, and give that folder to --teacher."
            )
        if (
            self.record
            and task.spec.columns.text
            and bool(self.record["columns"]["pair"]) != bool(task.spec.columns.pair)
        ):
            raise UserError(
                f"Of the teacher {self.model} and {task.name}, one takes a pair of texts and the other a single text. "
                "Use a teacher that was fine-tuned on this task, or check --pair-column."
            )

    def _match_labels(self) -> list[int] | None:
        """For each of the student's labels, the teacher's output of that name."""
        if not self.kind.has_named_labels:
            return None
        own = {label: index for index, label in self.config.id2label.items()}
        missing, extra = [each for each in self.labels if each not in own], [*sorted(own.keys() - set(self.labels))]
        # Another program's extra labels may be another tagging scheme, which dropping them would garble.
        if missing or (extra and not self.record):
            raise UserError(
                f"The teacher {self.model} has the labels {quote(list(own))}, and {quote((missing or extra)[0])} is in "
                "only one of it and the training data. Fine-tune it on this data, or correct id2label in its config."
            )
        if extra:
            logger.log(NOTICE, f"The teacher's labels {quote(extra)} are not in the training data, and are left out.")
        return [own[label] for label in self.labels]

    def _choose_settings(self, student: FinetuneSettings) -> FinetuneSettings:
        """The teacher reads sequences of its own length, whatever the student's."""
        if self.record:
            own = settings_from(self.record["settings"], Path(self.source) / FINETUNED.file_name)
        else:
            positions = loading.model_traits(self.config).positions or FinetuneSettings.max_length
            own = replace(student, max_length=min(positions, FinetuneSettings.max_length), lower_case=None)
        return replace(own, precision=student.precision, long_texts="cut")

    def describe(self) -> dict[str, Any]:
        return {
            "model": str(self.model),
            "hub_model": str(self.model) if is_on_hub(self.model) else None,
            "family": self.config.model_type,
            "parameters": self.record.get("parameters"),
            "same_training_data": self.shares_training_data,
        }

    def teach(
        self,
        student: ModelRunner,
        labelled: list[Features],
        temperature: float,
        accelerator: Accelerator,
        advance: Advance,
    ) -> list[Features]:
        """The labelled sequences and the unlabelled examples', all with soft targets.

        The teacher runs once over each example, on one of the processes, and is then freed.
        """
        kind, device = self.kind, student.device
        encoded = kind.encoded(self.unlabelled, student.feature_encoder, replace(student.settings, long_texts="cut"))
        sequences = labelled + [window for _, own in encoded for window in own if kind.head.target_count(window)]
        by_example = [list(windows) for _, windows in groupby(sequences, lambda window: id(window.example))]
        rank, processes = accelerator.process_index, accelerator.num_processes
        share = by_example[len(by_example) * rank // processes : len(by_example) * (rank + 1) // processes]

        network = loading.load_whole(self.source, kind.auto_class).to(device)
        runner = ModelRunner(network, FeatureEncoder(self.tokenizer), kind, self.labels, self.settings, device)
        soft_targets: list[np.ndarray] = []
        for chunk in chunks(share, lambda _: 1, _CHUNK_EXAMPLES):
            examples = [windows[0].example for windows in chunk]
            for example, windows, found in zip(examples, chunk, runner.logits(examples), strict=True):
                outputs = [(window, self._soften(logits, temperature)) for window, logits in found]
                soft_targets += kind.soft_targets(example, outputs, windows, self.labels, student.feature_encoder)
            advance(len(chunk) / len(share), "running the teacher")
        for features, targets in zip(sequences, gather_object(soft_targets), strict=True):
            features.soft_targets = targets
        return sequences

    def _soften(self, logits: np.ndarray, temperature: float) -> np.ndarray:
        in_order = logits if self._label_order is None else logits[..., self._label_order]
        return self.kind.head.activation(in_order / temperature)
