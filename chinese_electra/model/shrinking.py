"""Initialise a small encoder from a large one's weights, by projection and least squares, with no gradient step.

The student's residual stream is one linear projection of the teacher's standardised hidden states, the same at every
depth. Each student layer keeps the teacher's most useful attention heads, at a lower rank, and its most useful neurons.
Its two output matrices are then refitted on a sample of text, which also makes up for what the layers below have lost.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from chinese_electra.model.encoder import Encoder, Layer
from chinese_electra.model.networks import FORWARD, encoder_macs

Batches = Sequence[tuple[Tensor, Tensor]]
"""Ids and segments. Each batch may have its own sequence length."""

# The basis and the choice of heads and neurons need fewer tokens than the least-squares fits.
_STATISTICS_TOKENS = 12288
# Stronger than the default, since the feed-forward neurons are many and some fire on few tokens of the sample.
_OUTPUT_RIDGE = 1e-2
# LayerNorm makes these two scales arbitrary. They are those of trained weights, which learning rates assume.
_EMBEDDING_STD = 0.05
_VALUE_NORM = 0.7


def least_squares(inputs: Tensor, targets: Tensor, ridge: float = 1e-4) -> tuple[Tensor, Tensor]:
    """Return the weight and bias of the linear layer that best maps `inputs` to `targets`, both [tokens, width]."""
    mean = inputs.mean(0)
    centred = inputs - mean
    gram = (centred.T @ centred).double()
    gram.diagonal().add_(ridge * gram.diagonal().mean() + 1e-12)
    weight = torch.linalg.solve(gram, (centred.T @ targets).double()).float().T
    return weight, targets.mean(0) - weight @ mean


def set_linear(linear: nn.Linear, weight: Tensor, bias: Tensor) -> None:
    linear.weight.copy_(weight)
    linear.bias.copy_(bias)


@torch.no_grad()
def shrink(teacher: Encoder, student: Encoder, batches: Batches, teacher_ids: Tensor) -> int:
    """Overwrite the student's weights, and return the FLOPs of the products over tokens.

    `teacher_ids` gives the teacher's id for each of the student's. A shallower student takes evenly spaced layers,
    and each is fitted to the hidden state that follows the layers it stands for.
    """
    shrinker = _Shrinker(teacher, student, batches, teacher_ids)
    states = shrinker.teacher_states(batches)
    before = next(states)
    hidden = shrinker.inherit_embeddings(before)
    depth, layers = teacher.config.layers, student.config.layers
    spans = pairwise(round(index * depth / layers) for index in range(layers + 1))
    for layer, (first, stop) in zip(student.each_layer(), spans, strict=True):
        source, attended = teacher.each_layer()[first], next(states)
        hidden = shrinker.inherit_attention(layer, source, hidden, before, attended)
        for _ in range(2 * (stop - first) - 1):
            before = next(states)
        hidden = shrinker.inherit_feed_forward(layer, source, hidden, attended, before)
    return shrinker.flops + FORWARD * sum(len(ids) * encoder_macs(student.config, ids.shape[1]) for ids, _ in batches)


@dataclass(frozen=True)
class _State:
    """The output of one of the teacher's LayerNorms, for every token of the sample."""

    values: Tensor
    input_std: Tensor
    """[tokens, 1]: what the LayerNorm divided by."""

    def standardised(self) -> Tensor:
        return (self.values - self.values.mean(0)) / self.std

    @property
    def std(self) -> Tensor:
        return self.values.std(0).clamp(min=1e-6)


class _Shrinker:
    def __init__(self, teacher: Encoder, student: Encoder, batches: Batches, teacher_ids: Tensor) -> None:
        self.teacher, self.student, self.batches, self.teacher_ids = teacher, student, batches, teacher_ids
        self.flops = 0
        sizes = torch.tensor([ids.numel() for ids, _ in batches]).cumsum(0)
        self.statistics_batches = batches[: int((sizes < _STATISTICS_TOKENS).sum()) + 1]
        self.statistics_tokens = int(sizes[len(self.statistics_batches) - 1])
        covariance = torch.zeros(teacher.config.hidden, teacher.config.hidden)
        for state in self.teacher_states(self.statistics_batches):
            covariance += self._covariance(state.standardised())
        self.basis = _leading_directions(covariance, student.config.hidden)
        """[teacher's hidden, student's hidden]."""

    def teacher_states(self, batches: Batches) -> Iterator[_State]:
        """After the embeddings, and after each sublayer. Only one is held at a time, so the sample can be large."""
        teacher = self.teacher
        self.flops += FORWARD * sum(len(ids) * encoder_macs(teacher.config, ids.shape[1]) for ids, _ in batches)
        summed = _concat([teacher.embeddings.look_up(self.teacher_ids[ids], segments) for ids, segments in batches])
        hidden = teacher.embeddings.norm(summed)
        hidden = hidden if teacher.projection is None else teacher.projection(hidden)
        yield _State(hidden, summed.std(1, keepdim=True))
        for layer in teacher.each_layer():
            updates = [layer.attention_out(_attend(layer.qkv(part), layer.heads)) for part in _split(hidden, batches)]
            summed = hidden + _concat(updates)
            hidden = layer.attention_norm(summed)
            yield _State(hidden, summed.std(1, keepdim=True))
            summed = hidden + _concat([layer.down(functional.gelu(layer.up(part))) for part in _split(hidden, batches)])
            hidden = layer.norm(summed)
            yield _State(hidden, summed.std(1, keepdim=True))

    def inherit_embeddings(self, state: _State) -> Tensor:
        """Project every token, also those that the sample lacks. Return the student's first hidden state."""
        source, target, projection = self.teacher.embeddings, self.student.embeddings, self.student.projection
        projected, basis = state.standardised() @ self.basis, self.basis
        if projection is not None:
            basis = basis @ _leading_directions(self._covariance(projected), target.config.width)
        basis = basis / state.std[:, None]
        offset = -state.values.mean(0) @ basis
        if self.teacher.projection is not None:
            offset += self.teacher.projection.bias @ basis
            basis = self.teacher.projection.weight.T @ basis
        word, position, segment = (
            (vectors - vectors.mean(1, keepdim=True)) * source.norm.weight @ basis
            for vectors in (
                source.word.weight[self.teacher_ids],
                source.position.weight[: target.config.positions],
                source.segment.weight[: target.config.segments],
            )
        )
        segment += state.input_std.mean() * (offset + source.norm.bias @ basis)  # every token has one segment
        for embedding, vectors in ((target.word, word), (target.position, position), (target.segment, segment)):
            embedding.weight[: len(vectors)] = vectors * _EMBEDDING_STD / word.std()
        hidden = _concat([target(ids, segments) for ids, segments in self.batches])
        if projection is None:
            return hidden
        set_linear(projection, *self._least_squares(hidden, projected / projected.std()))
        return projection(hidden)

    def inherit_attention(self, layer: Layer, source: Layer, hidden: Tensor, before: _State, after: _State) -> Tensor:
        heads, rank = source.heads, self.student.config.hidden // layer.heads
        weight, bias = self._input_map(source.qkv, hidden, before)
        self.flops += FORWARD * self.statistics_tokens * weight.numel()
        qkv = _split(functional.linear(hidden[: self.statistics_tokens], weight, bias), self.statistics_batches)
        queries = _concat([part.chunk(3, -1)[0] for part in qkv])
        # The softmax ignores what all the keys of a sequence have in common.
        keys = _concat([(part - part.mean(1, keepdim=True)).chunk(3, -1)[1] for part in qkv])
        contexts = _concat([_attend(part, heads) for part in qkv])
        query_root, key_root, context_root = (
            _square_root(self._covariance(values.unflatten(1, (heads, -1)).transpose(0, 1)))
            for values in (queries, keys, contexts - contexts.mean(0))
        )

        # The maps to a lower rank that change each head's attention logits least, and its output least.
        left, singular_values, right = torch.linalg.svd(query_root @ key_root)
        scale = singular_values[:, :rank, None].sqrt() * (rank / singular_values.shape[1]) ** 0.25
        query_map = scale * left.mT[:, :rank] @ query_root.inverse()
        key_map = scale * right[:, :rank] @ key_root.inverse()
        outputs = self._output_map(source.attention_out, source.attention_norm, after).unflatten(0, (heads, -1))
        left, singular_values, _ = torch.linalg.svd(context_root @ outputs, full_matrices=False)
        value_map = left.mT[:, :rank] @ context_root.inverse()

        kept = singular_values[:, :rank].square().sum(1).topk(layer.heads).indices
        with_bias = torch.cat([weight, bias[:, None]], 1).unflatten(0, (3, heads, -1))
        reduced = (torch.stack([query_map, key_map, value_map]) @ with_bias)[:, kept]
        reduced[2] *= _VALUE_NORM / reduced[2, ..., :-1].norm(dim=-1, keepdim=True).clamp(min=1e-12)
        set_linear(layer.qkv, reduced.flatten(0, 2)[:, :-1], reduced.flatten(0, 2)[:, -1])
        features = _concat([_attend(layer.qkv(part), layer.heads) for part in _split(hidden, self.batches)])
        return layer.attention_norm(self._refit(layer.attention_out, features, hidden, after))

    def inherit_feed_forward(
        self, layer: Layer, source: Layer, hidden: Tensor, before: _State, after: _State
    ) -> Tensor:
        weight, bias = self._input_map(source.up, hidden, before)
        self.flops += FORWARD * self.statistics_tokens * weight.numel()
        variances = functional.gelu(functional.linear(hidden[: self.statistics_tokens], weight, bias)).var(0)
        importances = variances * self._output_map(source.down, source.norm, after).square().sum(1)
        kept = importances.topk(layer.up.out_features).indices
        set_linear(layer.up, weight[kept], bias[kept])
        return layer.norm(self._refit(layer.down, functional.gelu(layer.up(hidden)), hidden, after))

    def _input_map(self, linear: nn.Linear, hidden: Tensor, state: _State) -> tuple[Tensor, Tensor]:
        """A teacher's layer, applied to the best linear estimate of its input from the student's hidden state."""
        weight, bias = self._least_squares(hidden, state.values)
        return linear.weight @ weight, linear.weight @ bias + linear.bias

    def _output_map(self, linear: nn.Linear, norm: nn.LayerNorm, state: _State) -> Tensor:
        """What each input of a teacher's output layer adds to the student's residual stream."""
        return linear.weight.T * (norm.weight / state.std) @ self.basis

    def _refit(self, output: nn.Linear, features: Tensor, residual: Tensor, state: _State) -> Tensor:
        """Fit `output` so that the residual plus its result is the teacher's next state, and return that sum.

        The LayerNorm that follows ignores scale, so the target is divided by the share of the residual that it keeps.
        """
        target = state.standardised() @ self.basis * (state.input_std / state.input_std.mean())
        both = torch.cat([residual, target], 1)
        weight, bias = self._least_squares(features, both, _OUTPUT_RIDGE)
        sample = slice(self.statistics_tokens)
        residual_error, target_error = (both[sample] - functional.linear(features[sample], weight, bias)).chunk(2, 1)
        kept_share = (residual_error * target_error).sum() / residual_error.square().sum()
        set_linear(output, *(part.chunk(2)[1] / kept_share - part.chunk(2)[0] for part in (weight, bias)))
        return residual + output(features)

    def _least_squares(self, inputs: Tensor, targets: Tensor, ridge: float = 1e-4) -> tuple[Tensor, Tensor]:
        self.flops += FORWARD * inputs.numel() * (inputs.shape[1] + targets.shape[1])
        return least_squares(inputs, targets, ridge)

    def _covariance(self, values: Tensor) -> Tensor:
        """Uncentred, of [..., tokens, width]."""
        self.flops += FORWARD * values.numel() * values.shape[-1]
        return values.mT @ values / values.shape[-2]


def _leading_directions(covariance: Tensor, width: int) -> Tensor:
    """The leading principal components, randomly rotated into `width` dimensions that sum to zero.

    The rotation gives every dimension about the same variance. LayerNorm removes the mean, so nothing is stored there.
    """
    count = min(width - 1, len(covariance))
    rotation = torch.linalg.qr(torch.cat([torch.ones(width, 1), torch.randn(width, count)], 1)).Q[:, 1:]
    return torch.linalg.eigh(covariance).eigenvectors[:, -count:] @ rotation.T


def _square_root(covariances: Tensor) -> Tensor:
    """Eigenvalues near zero are raised, so that the result can be inverted."""
    values, vectors = torch.linalg.eigh(covariances.double())
    return (vectors * values.clamp(min=1e-6 * values.max()).sqrt()[..., None, :] @ vectors.mT).float()


def _attend(qkv: Tensor, heads: int) -> Tensor:
    query, key, value = qkv.unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)
    return functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)


def _split(values: Tensor, batches: Batches) -> list[Tensor]:
    """[tokens, width] to one [batch, length, width] for each batch."""
    parts = values.split([ids.numel() for ids, _ in batches])
    return [part.unflatten(0, ids.shape) for part, (ids, _) in zip(parts, batches, strict=True)]


def _concat(parts: Sequence[Tensor]) -> Tensor:
    return torch.cat([part.flatten(0, 1) for part in parts])
