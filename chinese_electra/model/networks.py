"""The networks that a run trains and exports, each an encoder with a pretraining head, and their FLOPs."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from chinese_electra.model.encoder import LAYER_NORM_EPS, Encoder, EncoderConfig
from chinese_electra.model.kernels import Linear, compiled_if

# FLOPs for each multiply-accumulate (MAC) of the forward pass. Only matrix products count, and backward costs twice
# forward. The ELECTRA paper counts look-ups as dense products and backward as once forward, so its totals differ.
FORWARD, TRAINING = 2, 6


def at_positions(hidden: Tensor, positions: Tensor) -> Tensor:
    """[batch, length, width] and [batch, slots] to [batch, slots, width]."""
    return hidden.gather(1, positions[..., None].expand(-1, -1, hidden.shape[-1]))


def _mlm_features(dense: Linear, norm: nn.LayerNorm, hidden: Tensor) -> Tensor:
    return norm(functional.gelu(dense(hidden)).to(norm.weight.dtype))


def _detection_logits(dense: Linear, output: nn.Linear, hidden: Tensor) -> Tensor:
    features = functional.gelu(dense(hidden))
    if torch.compiler.is_compiling():  # a product with one column is a sum, and as such it fuses with the GELU
        return (features * output.weight).sum(-1) + output.bias
    return output(features).squeeze(-1)


class MaskedLanguageModel(nn.Module):
    """BERT, or ELECTRA's generator. The output matrix is the word embeddings themselves, so they stay tied."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        embedding_config = encoder.embeddings.config
        self.encoder = encoder
        self.dense = Linear(encoder.config.hidden, embedding_config.width)
        self.norm = nn.LayerNorm(embedding_config.width, LAYER_NORM_EPS)
        self.bias = nn.Parameter(self.dense.bias.new_zeros(embedding_config.vocabulary))

    @property
    def word_embeddings(self) -> Tensor:
        return self.encoder.embeddings.word_embeddings()

    def forward(self, ids: Tensor, segments: Tensor, positions: Tensor, attention_mask: Tensor | None = None) -> Tensor:
        """Return [batch, slots, embedding width]: the head runs only at `positions`, [batch, slots]."""
        return self.head(at_positions(self.encoder(ids, segments, attention_mask), positions))

    def head(self, hidden: Tensor) -> Tensor:
        return compiled_if(self.encoder.kernels.compile_heads, _mlm_features)(self.dense, self.norm, hidden)

    def logits(self, features: Tensor) -> Tensor:
        """For evaluation. Training uses `vocabulary_loss`, which never holds all the logits at once."""
        return functional.linear(features, self.word_embeddings, self.bias)


class Albert(MaskedLanguageModel):
    """An MLM with a sentence-order head."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder)
        self.pooler = Linear(encoder.config.hidden, encoder.config.hidden)
        self.order = nn.Linear(encoder.config.hidden, 2)

    def order_logits(self, hidden: Tensor) -> Tensor:
        return self.order(self.pooler(hidden[:, 0]).tanh())


class SummaryHead(MaskedLanguageModel):
    """An auxiliary head that reads [CLS] from another network's encoder. It is not exported."""


class Discriminator(nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.dense = Linear(encoder.config.hidden, encoder.config.hidden)
        self.output = nn.Linear(encoder.config.hidden, 1)

    def forward(self, ids: Tensor, segments: Tensor, attention_mask: Tensor | None = None) -> Tensor:
        """Return [batch, length] logits; above zero means "replaced"."""
        return self.head(self.encoder(ids, segments, attention_mask))

    def head(self, hidden: Tensor) -> Tensor:
        return compiled_if(self.encoder.kernels.compile_heads, _detection_logits)(self.dense, self.output, hidden)


Network = MaskedLanguageModel | Discriminator


def encoder_macs(config: EncoderConfig, length: int) -> int:
    """MACs of the layers' forward pass over one sequence."""
    layer = 4 * config.hidden**2 + 2 * config.hidden * config.feed_forward + 2 * length * config.hidden
    return length * config.layers * layer


def head_macs(network: Network, length: int, slots: int) -> int:
    """For one sequence of `length` tokens, of which `slots` reach the vocabulary head."""
    hidden, embedding_config = network.encoder.config.hidden, network.encoder.embeddings.config
    if isinstance(network, MaskedLanguageModel):
        return slots * embedding_config.width * (hidden + embedding_config.vocabulary)
    return length * hidden * (hidden + 1)


def network_macs(network: Network, length: int, slots: int) -> int:
    if isinstance(network, SummaryHead):
        return head_macs(network, length, 1)
    encoder = network.encoder
    projection = 0 if encoder.projection is None else length * encoder.projection.weight.numel()
    return encoder_macs(encoder.config, length) + projection + head_macs(network, length, slots)
