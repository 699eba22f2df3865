"""Permutation language modelling (Yang et al. 2019), on the stock XLNet's two attention streams.

The chosen positions are the targets: they come last in the factorisation order, and no other position attends to them.
Sequences are laid out as for every other objective, with no memory, so that only the objective and the network differ.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from chinese_electra.model.encoder import LAYER_NORM_EPS
from chinese_electra.model.kernels import PLAIN, Kernels
from chinese_electra.model.networks import FORWARD, TRAINING
from chinese_electra.model.vocabulary_loss import vocabulary_loss
from chinese_electra.objectives.base import Metrics, Objective, UpdateSize
from chinese_electra.objectives.config import ObjectiveConfig
from chinese_electra.objectives.masking import MaskedBatch, NoiseStream, uniform
from chinese_electra.objectives.mlm import masked_metrics


class PermutationLanguageModelling(Objective):
    can_continue = False
    has_absolute_positions = False
    leaves_weights_unused = True

    @classmethod
    def stock_family(cls, config: ObjectiveConfig) -> str:
        return "xlnet"

    def __init__(self, config: ObjectiveConfig) -> None:
        import transformers

        super().__init__(config)
        stock_config = transformers.XLNetConfig(
            vocab_size=config.embeddings.vocabulary,
            d_model=config.model.hidden,
            n_layer=config.model.layers,
            n_head=config.model.heads,
            d_inner=config.model.feed_forward,
            layer_norm_eps=LAYER_NORM_EPS,
            dropout=config.dropout,
            use_mems_eval=False,
            summary_type="first",
        )
        self.model = transformers.XLNetLMHeadModel(stock_config)
        self.kernels = PLAIN

    def use_kernels(self, kernels: Kernels) -> None:
        """They apply to the vocabulary loss alone: the layers are Transformers'."""
        self.kernels = kernels

    @torch.no_grad()
    def reset_stock_model(self) -> tuple[Tensor, Tensor]:
        self.model.load_state_dict(type(self.model)(self.model.config).state_dict())
        return self.model.transformer.word_embedding.weight, self.model.lm_loss.bias

    def queries(self, batch: MaskedBatch) -> Tensor:
        """[batch, slots, hidden]: the query stream's last states, which see a target's position but not its token."""
        return self.model.transformer(
            input_ids=batch.ids,
            token_type_ids=batch.segments,
            perm_mask=permutation_mask(batch),
            target_mapping=functional.one_hot(batch.positions, batch.ids.shape[1]).float(),
            use_mems=False,
        ).last_hidden_state

    def forward(self, batch: MaskedBatch, size: UpdateSize) -> Metrics:
        output, features = self.model.lm_loss, self.queries(batch).flatten(0, 1)
        targets, weights = batch.targets.flatten(), batch.weights.flatten()
        result = vocabulary_loss(features, output.weight, output.bias, targets, weights, kernels=self.kernels)
        return {"loss": result.loss / size.chosen, "mlm_loss": result.loss / size.chosen}

    def evaluate(self, batches: Sequence[MaskedBatch]) -> dict[str, float]:
        return masked_metrics(lambda batch: self.model.lm_loss(self.queries(batch)[batch.weights > 0]), batches)

    def networks(self) -> dict[str, Any]:
        return {"model": self.model}

    def flops_per_sequence(self, length: int, slots: int) -> int:
        """As the stock classes compute it: both streams attend from every position, and each sequence has its own keys
        for the 2 × length relative positions."""
        hidden, layers = self.config.model.hidden, self.config.model.layers
        attention = length * hidden * (4 * length + 2)
        per_token = 2 * hidden**2 + 2 * hidden * self.config.model.feed_forward
        content, query = attention + length * per_token, attention + slots * per_token
        macs = layers * (content + query + 2 * length * hidden**2) + slots * self.model.lm_loss.weight.numel()
        # The last layer's content stream, the position encodings and the target mapping get no gradient.
        fixed_inputs = layers * (2 * length * hidden**2 + 2 * slots * length * hidden)
        return TRAINING * (macs - content) + FORWARD * (content + 2 * fixed_inputs)


def permutation_mask(batch: MaskedBatch) -> Tensor:
    """[batch, length, length]: 1 where position i may not attend to j. The content stream sees itself regardless."""
    target_ranks = (1 + uniform(batch.keys, NoiseStream.PERMUTATION, batch.positions.shape[1])) * batch.weights
    ranks = target_ranks.new_zeros(batch.ids.shape).scatter(1, batch.positions, target_ranks)  # 0 unless a target
    return ((ranks[:, None, :] > 0) & (ranks[:, None, :] >= ranks[:, :, None])).float()
