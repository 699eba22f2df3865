"""The BERT/ELECTRA encoder and its configuration."""

from dataclasses import dataclass
from itertools import cycle, islice
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

from chinese_electra.model.kernels import PLAIN, Kernels, Linear, compiled_if, dropout

# --- The dimensions of an encoder.


@dataclass(frozen=True)
class EncoderConfig:
    """A stack of identical Transformer layers."""

    layers: int
    hidden: int
    heads: int
    feed_forward: int


@dataclass(frozen=True)
class EmbeddingConfig:
    """The embedding tables under a stack."""

    width: int
    vocabulary: int
    positions: int = 512
    segments: int = 2


LAYER_NORM_EPS = 1e-12


# --- The stock post-LayerNorm BERT/ELECTRA computation, arranged for speed. `stock.py` maps its weights one to one.

# Some of cuDNN's attention kernels round the dropout rate to sixteenths, and torch 2.11 chooses them all the same.
_CUDNN_DROPOUT_STEPS = 16
_WITHOUT_CUDNN = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Embeddings(nn.Module):
    def __init__(self, embedding_config: EmbeddingConfig) -> None:
        super().__init__()
        self.config = embedding_config
        self.word = nn.Embedding(embedding_config.vocabulary, embedding_config.width)
        self.position = nn.Embedding(embedding_config.positions, embedding_config.width)
        self.segment = nn.Embedding(embedding_config.segments, embedding_config.width)
        self.norm = nn.LayerNorm(embedding_config.width, LAYER_NORM_EPS)

    def word_embeddings(self) -> Tensor:
        return self.word.weight

    def look_up(self, ids: Tensor, segments: Tensor) -> Tensor:
        return self.word(ids) + self.segment(segments) + self.position.weight[: ids.shape[1]]

    def forward(self, ids: Tensor, segments: Tensor) -> Tensor:
        return self.norm(self.look_up(ids, segments))


class ResidualEmbeddings(Embeddings):
    """DeBERTa-v3's gradient-disentangled sharing: another network's tables, which get no gradient, plus our own."""

    def __init__(self, shared: Embeddings) -> None:
        super().__init__(shared.config)
        self._shared = (shared,)  # in a tuple, so that its weights are not taken for ours

    @property
    def shared(self) -> Embeddings:
        return self._shared[0]

    def word_embeddings(self) -> Tensor:
        return self.word.weight + self.shared.word.weight.detach()

    def look_up(self, ids: Tensor, segments: Tensor) -> Tensor:
        return super().look_up(ids, segments) + self.shared.look_up(ids, segments).detach()

    @torch.no_grad()
    def clear(self) -> None:
        for table in (self.word, self.position, self.segment):
            table.weight.zero_()

    @torch.no_grad()
    def summed(self) -> Embeddings:
        """Tables that stand alone."""
        whole = Embeddings(self.config)
        for name, weight in whole.named_parameters():
            weight.copy_(self.get_parameter(name) + (0 if name.startswith("norm") else self.shared.get_parameter(name)))
        return whole


class Layer(nn.Module):
    def __init__(self, encoder_config: EncoderConfig) -> None:
        super().__init__()
        self.heads = encoder_config.heads
        self.qkv = Linear(encoder_config.hidden, 3 * encoder_config.hidden)
        self.attention_out = Linear(encoder_config.hidden, encoder_config.hidden)
        self.attention_norm = nn.LayerNorm(encoder_config.hidden, LAYER_NORM_EPS)
        self.up = Linear(encoder_config.hidden, encoder_config.feed_forward)
        self.down = Linear(encoder_config.feed_forward, encoder_config.hidden)
        self.norm = nn.LayerNorm(encoder_config.hidden, LAYER_NORM_EPS)

    def forward(self, hidden: Tensor, visible: Tensor | None, rate: float) -> Tensor:
        query, key, value = (
            part.transpose(1, 2) for part in self.qkv(hidden).unflatten(-1, (3, self.heads, -1)).unbind(2)
        )
        mixed = _attend(query, key, value, visible, rate).transpose(1, 2).flatten(2)
        hidden = _add_and_norm(self.attention_norm, hidden, dropout(self.attention_out(mixed), rate))
        return _add_and_norm(self.norm, hidden, dropout(self.down(functional.gelu(self.up(hidden))), rate))


def _add_and_norm(norm: nn.LayerNorm, residual: Tensor, change: Tensor) -> Tensor:
    """The sum and the norm are computed in the weights' precision, and the residual stream keeps its own."""
    return norm(residual.to(norm.weight.dtype) + change).to(residual.dtype)


def _attend(query: Tensor, key: Tensor, value: Tensor, visible: Tensor | None, rate: float) -> Tensor:
    on_cpu = query.device.type == "cpu"
    if not on_cpu and rate * _CUDNN_DROPOUT_STEPS % 1:
        with sdpa_kernel(_WITHOUT_CUDNN):
            return functional.scaled_dot_product_attention(query, key, value, visible, dropout_p=rate)
    if not on_cpu or (rate == 0 and query.dtype != torch.bfloat16):
        return functional.scaled_dot_product_attention(query, key, value, visible, dropout_p=rate)
    # The fused CPU kernel has no dropout, where PyTorch's fallback draws slow random numbers, and in bf16 its backward
    # pass is several times slower than these plain products.
    scores = (query * query.shape[-1] ** -0.5) @ key.transpose(2, 3)
    if visible is not None:
        scores = scores.masked_fill(~visible, torch.finfo(scores.dtype).min)
    return dropout(scores.softmax(-1), rate) @ value


def _first_states(
    norm: nn.LayerNorm, projection: Linear | None, summed: Tensor, rate: float, dtype: torch.dtype
) -> Tensor:
    hidden = dropout(norm(summed), rate)
    return (hidden if projection is None else projection(hidden)).to(dtype)


class Encoder(nn.Module):
    """Two encoders share their tables by holding the same `Embeddings`.

    With `one_layer` it is ALBERT's: the same layer at every depth, and a projection whatever the tables' width.
    """

    def __init__(
        self, embeddings: Embeddings, encoder_config: EncoderConfig, dropout_p: float, *, one_layer: bool = False
    ) -> None:
        super().__init__()
        self.config, self.dropout_p = encoder_config, dropout_p
        self.embeddings = embeddings
        width = embeddings.config.width
        self.projection = Linear(width, encoder_config.hidden) if width != encoder_config.hidden or one_layer else None
        self.layers = nn.ModuleList(Layer(encoder_config) for _ in range(1 if one_layer else encoder_config.layers))
        self.training_kernels = PLAIN
        self.compile_layers = False
        self.recompute_activations = False

    @property
    def kernels(self) -> Kernels:
        """Held-out metrics are those of the network as it will be exported."""
        return self.training_kernels if self.training else PLAIN

    def each_layer(self) -> list[Layer]:
        return cast(list[Layer], list(self.layers))

    def forward(self, ids: Tensor, segments: Tensor, attention_mask: Tensor | None = None) -> Tensor:
        """[rows, length] to [rows, length, hidden]. Pretraining rows are full, and pass no mask."""
        rate = self.dropout_p if self.training else 0.0
        visible = None if attention_mask is None else attention_mask.bool()[:, None, None, :]
        # The look-up is never compiled: its gradient would become atomic additions to a few contended rows.
        summed = self.embeddings.look_up(ids, segments)
        in_bf16 = self.kernels.bf16_residual and torch.is_autocast_enabled(ids.device.type)
        residual_dtype = torch.bfloat16 if in_bf16 else summed.dtype
        embed = compiled_if(self.kernels.compile_heads, _first_states)
        hidden = embed(self.embeddings.norm, self.projection, summed, rate, residual_dtype)
        # One graph serves every layer of a stack, so compiling takes no longer for 24 layers than for one.
        run = compiled_if(self.compile_layers and self.training, Layer.forward)
        for layer in islice(cycle(self.each_layer()), self.config.layers):
            if self.recompute_activations and self.training:
                hidden = checkpoint(run, layer, hidden, visible, rate, use_reentrant=False)
            else:
                hidden = run(layer, hidden, visible, rate)
        return hidden
