"""Permutation language modelling (Yang et al. 2019), on the stock XLNet's two streams.

The chosen positions are the targets: they come last in the order, and nothing else sees them. Rows keep the layout of
every other objective's, and there is no memory of earlier rows, so that only the objective and the network differ.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from chinese_electra.model.encoder import LAYER_NORM_EPS, EmbeddingConfig, EncoderConfig
from chinese_electra.model.kernels import PLAIN, Kernels
from chinese_electra.model.networks import FORWARD, TRAINING
from chinese_electra.model.vocabulary_loss import vocabulary_loss
from chinese_electra.objectives.base import Objective, UpdateSize
from chinese_electra.objectives.masking import MaskedBatch, NoiseStream, uniform
from chinese_electra.objectives.mlm import masked_metrics


def hidden_from(rows: MaskedBatch) -> Tensor:
    """[rows, length, length]: 1 where the query at i may not see j. The content stream sees itself all the same."""
    turns = (1 + uniform(rows.keys, NoiseStream.PERMUTATION, rows.positions.shape[1])) * rows.weights
    turn = turns.new_zeros(rows.ids.shape).scatter(1, rows.positions, turns)  # 0 for all that are not targets
    return ((turn[:, None, :] > 0) & (turn[:, None, :] >= turn[:, :, None])).float()


class PermutationModelling(Objective):
    leaves_weights_unused = True

    def __init__(self, embedding_config: EmbeddingConfig, encoder_config: EncoderConfig, dropout: float) -> None:
        import transformers

        super().__init__()
        config = transformers.XLNetConfig(
            vocab_size=embedding_config.vocabulary,
            d_model=encoder_config.hidden,
            n_layer=encoder_config.layers,
            n_head=encoder_config.heads,
            d_inner=encoder_config.feed_forward,
            layer_norm_eps=LAYER_NORM_EPS,
            dropout=dropout,
            use_mems_eval=False,
            summary_type="first",
        )
        self.config, self.model = encoder_config, transformers.XLNetLMHeadModel(config)
        self.kernels = PLAIN

    def use_kernels(self, kernels: Kernels) -> None:
        """Only the loss is ours."""
        self.kernels = kernels

    def queries(self, rows: MaskedBatch) -> Tensor:
        """[rows, slots, width]: the query stream's last state, which knows where its target is and not what."""
        return self.model.transformer(
            input_ids=rows.ids,
            token_type_ids=rows.segments,
            perm_mask=hidden_from(rows),
            target_mapping=functional.one_hot(rows.positions, rows.ids.shape[1]).float(),
            use_mems=False,
        ).last_hidden_state

    def forward(self, rows: MaskedBatch, size: UpdateSize) -> dict[str, Tensor]:
        output, features = self.model.lm_loss, self.queries(rows).flatten(0, 1)
        targets, weights = rows.targets.flatten(), rows.weights.flatten()
        result = vocabulary_loss(features, output.weight, output.bias, targets, weights, kernels=self.kernels)
        return {"loss": result.loss / size.chosen, "mlm_loss": result.loss / size.chosen}

    def evaluate(self, batches: Sequence[MaskedBatch]) -> dict[str, float]:
        return masked_metrics(lambda rows: self.model.lm_loss(self.queries(rows)[rows.weights > 0]), batches)

    def networks(self) -> dict[str, Any]:
        return {"model": self.model}

    def flops_per_sequence(self, length: int, slots: int) -> int:
        """As the stock classes compute it: both streams attend from every position, and each row has its own keys
        for the 2 × length relative positions."""
        hidden, layers = self.config.hidden, self.config.layers
        attention = length * hidden * (4 * length + 2)
        around = 2 * hidden**2 + 2 * hidden * self.config.feed_forward
        content, query = attention + length * around, attention + slots * around
        products = layers * (content + query + 2 * length * hidden**2) + slots * self.model.lm_loss.weight.numel()
        # Nothing learns from the last layer's content stream, nor from the fixed positions and the choice of targets.
        fixed_inputs = layers * (2 * length * hidden**2 + 2 * slots * length * hidden)
        return TRAINING * (products - content) + FORWARD * (content + 2 * fixed_inputs)


@torch.no_grad()
def reinitialise_xlnet(model: Any) -> Tensor:
    """Draw the stock starting weights again, from the present seed, and return the word table."""
    fresh = type(model)(model.config)
    model.load_state_dict(fresh.state_dict())
    return model.transformer.word_embedding.weight
