"""A pretraining run's checkpoint as stock Transformers models.

`bench` and `export` both write it from here, so the results for a run are also those of its export.
"""

from pathlib import Path
from typing import Any

import transformers

from chinese_electra.common.errors import UserError
from chinese_electra.common.resolver import LOCAL_MODEL
from chinese_electra.finetuning import loading
from chinese_electra.model.encoder import ResidualEmbeddings
from chinese_electra.model.networks import Network
from chinese_electra.model.stock import FAMILIES, to_stock
from chinese_electra.objectives.base import Objective
from chinese_electra.objectives.distillation import MATCHING_ONLY
from chinese_electra.objectives.registry import build_objective
from chinese_electra.pretraining.checkpoints import Checkpoint, checkpoint_at, newest_checkpoint, saved_folders
from chinese_electra.pretraining.cost import RunCost
from chinese_electra.pretraining.phases import phases
from chinese_electra.pretraining.run_folder import RUN_RECORD, TOKENIZER_FOLDER, longest_sequence
from chinese_electra.pretraining.settings import stored_settings
from chinese_electra.text.vocabulary import Vocabulary


class RunCheckpoint:
    """The weights of `step`, or the newest, in memory. The run may still be training, and nothing in it is changed."""

    def __init__(self, run: Path, step: int | None) -> None:
        self.record = RUN_RECORD.read(run)
        self.settings = stored_settings(run, self.record)
        self.vocabulary = Vocabulary.load(run / TOKENIZER_FOLDER)
        objective = build_objective(self.settings).eval()
        self.checkpoint = _load_weights(objective, run, step)
        self.networks = objective.networks()
        """By name, the main one first."""

    def save(self, name: str, folder: Path) -> None:
        vocabulary = self.vocabulary
        tokenizer = transformers.BertTokenizer(vocab=dict(vocabulary.ids), do_lower_case=vocabulary.lower_case)
        defaults = None if name == "generator" else self._parent.get("finetune_defaults")
        model = self._stock_model(self.networks[name])
        loading.save_model(model, tokenizer, self.settings.embeddings.positions, folder, defaults)

    @property
    def _parent(self) -> dict[str, Any]:
        return self.record.get("parent") or {}

    def _stock_model(self, network: Any) -> Any:
        special, family = self.vocabulary.special, self.settings.stock_family
        config = {"pad_token_id": special.pad, "pretraining": self._pretraining(), "tokenizer_class": "BertTokenizer"}
        if family not in FAMILIES:  # their configs default to the ids of an English SentencePiece vocabulary
            config |= {"bos_token_id": special.cls, "eos_token_id": special.sep}
        if not isinstance(network, Network):
            network.config.update(config | {"dropout": 0.1})
            return network
        if isinstance(network.encoder.embeddings, ResidualEmbeddings):
            network.encoder.embeddings = network.encoder.embeddings.summed()
        return to_stock(network, family, **config)

    def _pretraining(self) -> dict[str, Any]:
        """Stored in config.json, which keeps it through fine-tuning. After `--init-from`, only this run is counted."""
        settings, step = self.settings, self.checkpoint.step
        cost = RunCost(settings).between(0, step)
        summary = {
            "preset": settings.preset,
            "recipe": settings.recipe,
            "objective": settings.objective,
            "masking": settings.masking.unit,
            "steps": step,
            "tokens": cost.tokens,
            "flops": cost.flops,
            "longest_row": longest_sequence(self.record),
            "continued": settings.init_from is not None,
        }
        if self.record.get("cleared_of") is not None:
            summary["cleared_of"] = list(self.record["cleared_of"])
        if teacher := self._teacher():
            summary["teacher"] = teacher
        stages = {phase.stage for phase in phases(settings) if phase.steps.start < step}
        if settings.objective_class.needs_teacher and stages <= {MATCHING_ONLY}:
            summary["untrained_head"] = True
        return summary

    def _teacher(self) -> str | None:
        if not self.settings.objective_class.needs_teacher:
            return self._parent.get("teacher")
        teacher = self.settings.distillation.teacher
        return teacher if teacher in self.record.get("hub_models", ()) else LOCAL_MODEL


def _load_weights(objective: Objective, run: Path, step: int | None) -> Checkpoint:
    """A run that is training may prune a checkpoint while it is being read. Then look again at what it has."""
    while True:
        saved = saved_folders(run)
        try:
            checkpoint = newest_checkpoint(run) if step is None else checkpoint_at(run, step)
            if checkpoint is None:
                raise UserError(f"{run} has no checkpoint yet. Wait for one, or run its `pretrain` command again.")
            checkpoint.load("weights", dict(objective.named_parameters()))
            return checkpoint
        except (OSError, RuntimeError, UserError):
            if saved_folders(run) == saved:
                raise
