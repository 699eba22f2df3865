"""The post-LayerNorm BERT/ELECTRA encoder, arranged for speed. `stock.py` maps its weights onto Transformers' own."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.attention import sdpa_kernel
from torch.utils.checkpoint import checkpoint

from chinese_electra.model.kernels import ATTENTION_WITHOUT_CUDNN, PLAIN, Kernels, Linear, compiled_if, dropout

LAYER_NORM_EPS = 1e-12
# Some of cuDNN's attention kernels round the dropout probability to sixteenths, and torch 2.11 chooses them regardless.
_CUDNN_DROPOUT_STEPS = 16


@dataclass(frozen=True)
class EncoderConfig:
    layers: int
    hidden: int
    heads: int
    feed_forward: int


@dataclass(frozen=True)
class EmbeddingConfig:
    width: int
    vocabulary: int
    positions: int = 512
    segments: int = 2


class Embeddings(nn.Module):
    def __init__(self, config: EmbeddingConfig) -> None:
        super().__init__()
        self.config = config
        self.word = nn.Embedding(config.vocabulary, config.width)
        self.position = nn.Embedding(config.positions, config.width)
        self.segment = nn.Embedding(config.segments, config.width)
        self.norm = nn.LayerNorm(config.width, LAYER_NORM_EPS)

    def word_embeddings(self) -> Tensor:
        return self.word.weight

    def look_up(self, ids: Tensor, segments: Tensor) -> Tensor:
        return self.word(ids) + self.segment(segments) + self.position.weight[: ids.shape[1]]

    def forward(self, ids: Tensor, segments: Tensor) -> Tensor:
        return self.norm(self.look_up(ids, segments))


class ResidualEmbeddings(Embeddings):
    """DeBERTa-v3's gradient-disentangled sharing: another network's embeddings, detached, plus a residual."""

    def __init__(self, shared: Embeddings) -> None:
        super().__init__(shared.config)
        self._shared = (shared,)  # in a tuple, so that it is not registered as a submodule

    @property
    def shared(self) -> Embeddings:
        return self._shared[0]

    def word_embeddings(self) -> Tensor:
        return self.word.weight + self.shared.word.weight.detach()

    def look_up(self, ids: Tensor, segments: Tensor) -> Tensor:
        return super().look_up(ids, segments) + self.shared.look_up(ids, segments).detach()

    @torch.no_grad()
    def clear(self) -> None:
        for embedding in (self.word, self.position, self.segment):
            embedding.weight.zero_()

    @torch.no_grad()
    def summed(self) -> Embeddings:
        """Plain embeddings with the same output, for export."""
        whole = Embeddings(self.config)
        for name, weight in whole.named_parameters():
            weight.copy_(self.get_parameter(name) + (0 if name.startswith("norm") else self.shared.get_parameter(name)))
        return whole


class Layer(nn.Module):
    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.qkv = Linear(config.hidden, 3 * config.hidden)
        self.attention_out = Linear(config.hidden, config.hidden)
        self.attention_norm = nn.LayerNorm(config.hidden, LAYER_NORM_EPS)
        self.up = Linear(config.hidden, config.feed_forward)
        self.down = Linear(config.feed_forward, config.hidden)
        self.norm = nn.LayerNorm(config.hidden, LAYER_NORM_EPS)

    def forward(self, hidden: Tensor, attention_mask: Tensor | None, dropout_p: float) -> Tensor:
        query, key, value = (
            part.transpose(1, 2) for part in self.qkv(hidden).unflatten(-1, (3, self.heads, -1)).unbind(2)
        )
        attended = _attend(query, key, value, attention_mask, dropout_p).transpose(1, 2).flatten(2)
        hidden = _add_and_norm(self.attention_norm, hidden, dropout(self.attention_out(attended), dropout_p))
        return _add_and_norm(self.norm, hidden, dropout(self.down(functional.gelu(self.up(hidden))), dropout_p))


def _add_and_norm(norm: nn.LayerNorm, residual: Tensor, update: Tensor) -> Tensor:
    """The sum and the norm use the weights' precision. The residual stream keeps its own dtype."""
    return norm(residual.to(norm.weight.dtype) + update).to(residual.dtype)


def _attend(query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, dropout_p: float) -> Tensor:
    on_cpu = query.device.type == "cpu"
    if not on_cpu and dropout_p * _CUDNN_DROPOUT_STEPS % 1:
        with sdpa_kernel(ATTENTION_WITHOUT_CUDNN):
            return functional.scaled_dot_product_attention(query, key, value, attention_mask, dropout_p=dropout_p)
    if not on_cpu or (dropout_p == 0 and query.dtype != torch.bfloat16):
        return functional.scaled_dot_product_attention(query, key, value, attention_mask, dropout_p=dropout_p)
    # The fused CPU kernel has no dropout, and PyTorch's fallback draws its random numbers slowly. In bf16, the fused
    # backward pass is also several times slower than these plain matrix products.
    scores = (query * query.shape[-1] ** -0.5) @ key.transpose(2, 3)
    if attention_mask is not None:
        scores = scores.masked_fill(~attention_mask, torch.finfo(scores.dtype).min)
    return dropout(scores.softmax(-1), dropout_p) @ value


def _embed(
    norm: nn.LayerNorm, projection: Linear | None, summed: Tensor, dropout_p: float, dtype: torch.dtype
) -> Tensor:
    hidden = dropout(norm(summed), dropout_p)
    return (hidden if projection is None else projection(hidden)).to(dtype)


class Encoder(nn.Module):
    """Two encoders share their embeddings by holding the same `Embeddings`.

    With `share_layers` it is ALBERT's: the same layer at every depth, and always an embedding projection.
    """

    def __init__(
        self, embeddings: Embeddings, config: EncoderConfig, dropout_p: float, *, share_layers: bool = False
    ) -> None:
        super().__init__()
        self.config, self.dropout_p = config, dropout_p
        self.embeddings = embeddings
        width = embeddings.config.width
        self.projection = Linear(width, config.hidden) if width != config.hidden or share_layers else None
        self.layers = nn.ModuleList(Layer(config) for _ in range(1 if share_layers else config.layers))
        self.training_kernels = PLAIN
        self.compile_layers = False
        self.recompute_activations = False

    @property
    def kernels(self) -> Kernels:
        """Evaluation uses the plain kernels, so that held-out metrics are those of the exported network."""
        return self.training_kernels if self.training else PLAIN

    def each_layer(self) -> list[Layer]:
        return cast(list[Layer], list(self.layers))

    def forward(self, ids: Tensor, segments: Tensor, attention_mask: Tensor | None = None) -> Tensor:
        """[batch, length] to [batch, length, hidden]. Pretraining has no padding, and passes no mask."""
        return deque(self.hidden_states(ids, segments, attention_mask), maxlen=1).pop()

    def hidden_states(self, ids: Tensor, segments: Tensor, attention_mask: Tensor | None = None) -> Iterator[Tensor]:
        """Each layer's output in turn."""
        dropout_p = self.dropout_p if self.training else 0.0
        if attention_mask is not None:
            attention_mask = attention_mask.bool()[:, None, None, :]
        # The look-up is never compiled: its gradient would become atomic additions to a few frequent tokens.
        summed = self.embeddings.look_up(ids, segments)
        in_bf16 = self.kernels.bf16_residual and torch.is_autocast_enabled(ids.device.type)
        residual_dtype = torch.bfloat16 if in_bf16 else summed.dtype
        embed = compiled_if(self.kernels.compile_heads, _embed)
        hidden = embed(self.embeddings.norm, self.projection, summed, dropout_p, residual_dtype)
        # One graph serves every layer, so compiling takes no longer for 24 layers than for one.
        run = compiled_if(self.compile_layers and self.training, Layer.forward)
        for layer in islice(cycle(self.each_layer()), self.config.layers):
            if self.recompute_activations and self.training:
                hidden = checkpoint(run, layer, hidden, attention_mask, dropout_p, use_reentrant=False)
            else:
                hidden = run(layer, hidden, attention_mask, dropout_p)
            yield hidden
