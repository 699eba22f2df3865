"""The model that distillation learns from, seen through the student's vocabulary."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from chinese_electra.common.errors import UserError
from chinese_electra.common.resolver import find_pair
from chinese_electra.model.encoder import Embeddings, Encoder
from chinese_electra.model.networks import MaskedLanguageModel
from chinese_electra.model.stock import load_stock_weights
from chinese_electra.objectives.config import DistillationConfig
from chinese_electra.pretraining.stock_models import read_stock_model
from chinese_electra.text.vocabulary import Vocabulary
from chinese_electra.text.vocabulary_sources import load_vocabulary


class Teacher:
    def __init__(self, config: DistillationConfig, vocabulary: Vocabulary) -> None:
        name, _ = find_pair(config.teacher)
        model = read_stock_model(name, "AutoModelForPreTraining")
        shape = model.encoder_config
        if shape.hidden != config.hidden or shape.feed_forward != 4 * config.hidden or shape.layers < config.layers:
            raise UserError(
                f"{config.teacher} has {shape.layers} layers of {shape.hidden}, and a feed-forward size of "
                f"{shape.feed_forward}. Set distillation.hidden to its hidden size, and distillation.layers to at most "
                "its depth. Its feed-forward size must be four times its hidden size."
            )
        self._encoder = Encoder(Embeddings(model.embedding_config), replace(shape, layers=config.layers), 0.0)
        self._encoder.eval().requires_grad_(False)
        load_stock_weights(MaskedLanguageModel(self._encoder), model.family, model.weights)
        theirs = load_vocabulary(name)
        self._teacher_ids = torch.tensor([theirs.ids.get(token, theirs.special.unknown) for token in vocabulary.tokens])
        self._is_known = self._teacher_ids != theirs.special.unknown

    def on(self, device: torch.device) -> Callable[[Tensor, Tensor], Tensor]:
        """Return a function from the student's ids and segments to the teacher's hidden states."""
        encoder, teacher_ids = self._encoder.to(device), self._teacher_ids.to(device)
        return lambda ids, segments: encoder(teacher_ids[ids], segments)

    @torch.no_grad()
    def init_embeddings(self, embeddings: Tensor) -> int:
        """Set the tokens that the teacher knows to its embeddings' principal components, and return the FLOPs."""
        theirs = self._encoder.embeddings.word.weight[self._teacher_ids[self._is_known]]
        theirs = normalize(theirs - theirs.mean(0), dim=1)
        width = embeddings.shape[1]
        components = min(width, theirs.shape[1])
        leading = torch.linalg.eigh(theirs.T @ theirs).eigenvectors[:, -components:]
        rotation = torch.nn.init.orthogonal_(torch.empty(components, width))
        vectors = normalize(theirs @ leading, dim=1) @ rotation
        embeddings[self._is_known] = vectors * embeddings.std() * width**0.5
        return 2 * theirs.numel() * (theirs.shape[1] + components) + 2 * len(theirs) * rotation.numel()
