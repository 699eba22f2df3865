"""The model that distillation learns from, seen through the student's vocabulary."""

from collections.abc import Collection
from dataclasses import replace
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from chinese_electra.common.errors import UserError
from chinese_electra.common.resolver import find_pair, locate_model
from chinese_electra.model.encoder import Embeddings, Encoder, EncoderConfig
from chinese_electra.model.networks import MaskedLanguageModel
from chinese_electra.model.shrinking import Batches, shrink
from chinese_electra.model.stock import configs_of, load_stock_weights
from chinese_electra.objectives.base import TeacherStates
from chinese_electra.objectives.config import DistillationConfig
from chinese_electra.pretraining.settings import Settings
from chinese_electra.pretraining.stock_models import read_stock_config, read_stock_model
from chinese_electra.text.vocabulary import Vocabulary
from chinese_electra.text.vocabulary_sources import load_vocabulary

_MAX_LOST_SHARE = 0.1
# A corpus that was prepared with the teacher's vocabulary loses no tokens to it, since those are [UNK] already.
_MAX_UNKNOWN_SHARE = 0.5


def adapt_to_teacher(settings: Settings, given: Collection[str]) -> Settings:
    """Take the teacher's shape from its config, and refuse a teacher that cannot teach this student.

    `given` names the settings that the user chose.
    """
    config = settings.distillation
    embeddings, shape = configs_of(read_stock_config(find_pair(config.teacher)[0]))
    found: dict[str, Any] = {
        "hidden": shape.hidden,
        "feed_forward": None if shape.feed_forward == 4 * shape.hidden else shape.feed_forward,
        "layers": min(config.layers, shape.layers),
    }
    for name, value in found.items():
        if f"distillation.{name}" in given and getattr(config, name) != value:
            raise UserError(
                f"{config.teacher} has {shape.layers} layers of {shape.hidden}, and a feed-forward size of "
                f"{shape.feed_forward}. Leave distillation.{name} out."
            )
    if config.layers and (embeddings.positions < settings.seq_len or embeddings.segments < 2):
        raise UserError(
            f"{config.teacher} takes {embeddings.positions} tokens in {embeddings.segments} segments, but the run has "
            f"{settings.seq_len} in 2. Lower --seq-len, or choose another --teacher."
        )
    if config.inherit:
        _require_smaller(settings.model, shape, config.teacher)
    return replace(settings, distillation=replace(config, **found))


def check_teacher(settings: Settings) -> None:
    """Refuse a teacher whose files are missing or damaged, where there is no corpus yet."""
    config = settings.distillation
    Teacher(config, load_vocabulary(find_pair(config.teacher)[0]), settings.model.layers)


def _require_smaller(student: EncoderConfig, teacher: EncoderConfig, name: str) -> None:
    sizes = {f"model.{key}": (size, getattr(teacher, key)) for key, size in vars(student).items()}
    sizes["model.hidden / model.heads"] = student.hidden // student.heads, teacher.hidden // teacher.heads
    if larger := [f"{key} is {ours} against {theirs}" for key, (ours, theirs) in sizes.items() if ours > theirs]:
        raise UserError(
            f"The student cannot inherit from {name}, which is smaller: {'; '.join(larger)}. "
            "Choose a larger --teacher or a smaller student, or add --set distillation.inherit=false."
        )


class Teacher:
    def __init__(self, config: DistillationConfig, vocabulary: Vocabulary, student_layers: int = 0) -> None:
        """Only the layers that are matched or inherited are kept."""
        self.config = config
        name, _ = find_pair(config.teacher)
        model = read_stock_model(name, "AutoModelForPreTraining")
        self.fingerprint = locate_model(name)[1]
        layers = max(config.layers, student_layers if config.inherit else 0)
        self._encoder = Encoder(Embeddings(model.embedding_config), replace(model.encoder_config, layers=layers), 0.0)
        self._encoder.eval().requires_grad_(False)
        load_stock_weights(MaskedLanguageModel(self._encoder), model.family, model.weights)
        if not all(weight.isfinite().all() for weight in self._encoder.parameters()):
            raise UserError(f"{config.teacher} has weights that are not finite. Choose another --teacher.")
        theirs = load_vocabulary(name)
        self.ids = torch.tensor([theirs.ids.get(token, theirs.special.unknown) for token in vocabulary.tokens])
        """The teacher's id for each of the student's."""
        if self.ids.max() >= model.embedding_config.vocabulary:
            raise UserError(
                f"{config.teacher} has {len(theirs):,} tokens in its tokenizer, but embeddings for "
                f"{model.embedding_config.vocabulary:,}. Give it the tokenizer that it was trained with."
            )
        self._is_known, self._unknown = self.ids != theirs.special.unknown, vocabulary.special.unknown

    def require_knowing(self, text: Tensor) -> None:
        is_lost = ~self._is_known[text] & (text != self._unknown)
        if (share := is_lost.float().mean().item()) > _MAX_LOST_SHARE:
            raise UserError(
                f"{self.config.teacher} does not know {share:.0%} of the corpus's tokens. Choose a --teacher for this "
                f"language, or prepare the corpus with `--vocab {self.config.teacher}`."
            )
        if (share := (~self._is_known[text]).float().mean().item()) > _MAX_UNKNOWN_SHARE:
            raise UserError(
                f"{self.config.teacher} would read {share:.0%} of the corpus's tokens as [UNK]. Choose a --teacher for "
                "this language, and prepare the corpus with its vocabulary."
            )

    def on(self, device: torch.device) -> TeacherStates:
        encoder, teacher_ids = self._encoder.to(device), self.ids.to(device)
        target_layers = self.config.target_layers

        def states(ids: Tensor, segments: Tensor) -> Tensor:
            outputs = islice(encoder.hidden_states(teacher_ids[ids], segments), self.config.layers)
            found = {layer: hidden for layer, hidden in enumerate(outputs, 1) if layer in target_layers}
            return torch.stack([found[layer] for layer in target_layers], 2)

        return states

    def shrink_into(self, student: Encoder, batches: Batches) -> int:
        """Give the student its inherited initialisation, and return the FLOPs."""
        return shrink(self._encoder, student, batches, self.ids)

    @torch.no_grad()
    def init_embeddings(self, embeddings: Tensor) -> int:
        """Set the tokens that the teacher knows to its embeddings' principal components, and return the FLOPs."""
        theirs = self._encoder.embeddings.word.weight[self.ids[self._is_known]]
        theirs = normalize(theirs - theirs.mean(0), dim=1)
        width = embeddings.shape[1]
        components = min(width, theirs.shape[1])
        leading = torch.linalg.eigh(theirs.T @ theirs).eigenvectors[:, -components:]
        rotation = torch.nn.init.orthogonal_(torch.empty(components, width))
        vectors = normalize(theirs @ leading, dim=1) @ rotation
        embeddings[self._is_known] = vectors * embeddings.std() * width**0.5
        return 2 * theirs.numel() * (theirs.shape[1] + components) + 2 * len(theirs) * rotation.numel()
