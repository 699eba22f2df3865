"""The model that `--objective distil` learns from, seen through the student's vocabulary."""

from collections.abc import Callable

import torch
from torch import Tensor

from chinese_electra.common.errors import UserError
from chinese_electra.model.encoder import Embeddings, Encoder
from chinese_electra.model.networks import MaskedLanguageModel
from chinese_electra.model.shape import Stack
from chinese_electra.model.stock import load_stock_weights
from chinese_electra.objectives.distillation import Distillation
from chinese_electra.pretraining.stock_models import find_pair, read_stock_model
from chinese_electra.text.vocabulary import Vocabulary
from chinese_electra.text.vocabulary_sources import load_vocabulary


class Teacher:
    def __init__(self, settings: Distillation, vocabulary: Vocabulary) -> None:
        name, _ = find_pair(settings.teacher)
        model = read_stock_model(name, "AutoModelForPreTraining")
        stack = model.stack
        if (stack.hidden, stack.feed_forward) != (
            settings.hidden,
            4 * settings.hidden,
        ) or stack.layers < settings.layers:
            raise UserError(
                f"{settings.teacher} has {stack.layers} layers of {stack.hidden}, with {stack.feed_forward} inside. "
                "Set distillation.hidden to its width, and distillation.layers to at most its depth. "
                "Its feed-forward must be four times as wide."
            )
        stack = Stack(settings.layers, stack.hidden, stack.heads, stack.feed_forward)
        self._encoder = Encoder(Embeddings(model.tables), stack, 0.0).eval().requires_grad_(False)
        load_stock_weights(MaskedLanguageModel(self._encoder), model.family, model.weights)
        theirs = load_vocabulary(name)
        self._ids = torch.tensor([theirs.ids.get(token, theirs.special.unknown) for token in vocabulary.tokens])
        self._known = self._ids != theirs.special.unknown

    def on(self, device: torch.device) -> Callable[[Tensor, Tensor], Tensor]:
        encoder, their_ids = self._encoder.to(device), self._ids.to(device)
        return lambda ids, segments: encoder(their_ids[ids], segments)

    @torch.no_grad()
    def fill(self, table: Tensor) -> int:
        """Overwrite the rows that it knows with the leading components of its own, and return the FLOPs."""
        rows = self._encoder.embeddings.word.weight[self._ids[self._known]]
        rows = torch.nn.functional.normalize(rows - rows.mean(0), dim=1)
        width = table.shape[1]
        components = min(width, rows.shape[1])
        leading = torch.linalg.eigh(rows.T @ rows).eigenvectors[:, -components:]
        rotation = torch.nn.init.orthogonal_(torch.empty(components, width))
        vectors = torch.nn.functional.normalize(rows @ leading, dim=1) @ rotation
        table[self._known] = vectors * table.std() * width**0.5
        return 2 * rows.numel() * (rows.shape[1] + components) + 2 * len(rows) * rotation.numel()
