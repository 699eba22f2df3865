"""Give an objective's networks the recipe's starting weights."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from chinese_electra.model import alignment_head, local_attention, matching_head
from chinese_electra.model.counted_table import fill_from_counts
from chinese_electra.model.encoder import Embeddings, Encoder, ResidualEmbeddings
from chinese_electra.model.networks import MaskedLanguageModel, Network
from chinese_electra.objectives.base import Objective
from chinese_electra.objectives.xlnet import PermutationModelling, start_like_the_rest
from chinese_electra.pretraining.loader import RowLoader
from chinese_electra.pretraining.settings import Settings
from chinese_electra.pretraining.teacher import Teacher

_STOCK_SD = 0.02
# Even a tiny model has room for a matching head, but a toy one would have no dimension left for its tokens.
_NARROWEST_TO_MATCH = 16


@torch.no_grad()
def initialise(
    objective: Objective, settings: Settings, loader: RowLoader | None, teacher: Teacher | None = None
) -> int:
    """Return the FLOPs that it took. Without a loader, nothing is counted.

    The main encoder starts the same under every objective, so that objectives can be compared.
    """
    start = settings.start
    counting = start.counted_table or start.frequency_biases or settings.detection.generator != "network"
    passages = loader.passages(start.counted_tokens) if loader and counting else None
    starter = _Starter(settings, passages, teacher)
    torch.manual_seed(2 * settings.seed)
    if isinstance(objective, PermutationModelling):
        starter.start_xlnet(objective)
        return starter.flops
    networks = objective.all_networks()
    for index, network in enumerate(networks):
        torch.manual_seed(2 * settings.seed + index)
        starter.start(network, is_main=index == 0)
    _stock_start(part for part in objective.children() if part not in networks)
    if passages is not None:
        objective.start_from_text(torch.from_numpy(passages))
    return starter.flops


class _Starter:
    def __init__(self, settings: Settings, passages: NDArray[np.int64] | None, teacher: Teacher | None) -> None:
        self.settings, self.passages, self.teacher = settings, passages, teacher
        self.flops = 0
        self._started: set[nn.Module] = set()
        start, tables = settings.start, settings.embeddings
        self._position_width = local_attention.position_width(tables.width) * start.local_attention
        self._matches = (
            start.local_attention
            and start.matching_head
            and min(tables.width, settings.model.hidden) >= _NARROWEST_TO_MATCH
            and local_attention.position_width(settings.model.hidden) >= self._position_width
        )

    def start(self, network: Network, is_main: bool) -> None:
        encoder = network.encoder
        # In two stages, a generator of the same shape becomes the discriminator.
        matches = self._matches and (is_main or encoder.stack == self.settings.model)
        aligns = matches and self.settings.start.alignment_head
        context = alignment_head.context_dimensions(encoder, self._position_width) if aligns else None
        self._start_tables(encoder.embeddings, context if encoder.projection is None else None)
        self._start_layers(encoder, matches, context)
        _stock_start(part for part in network.children() if part is not encoder)
        if isinstance(network, MaskedLanguageModel):
            self._start_vocabulary_bias(network.bias)
            if context:
                alignment_head.read_copied_tokens(network, context)
        elif self.settings.start.frequency_biases and self.passages is not None:
            rate = self.settings.masking.rate
            network.output.bias.fill_(math.log(rate / (1 - rate)))

    def start_xlnet(self, objective: PermutationModelling) -> None:
        """It has no table of positions, so of `fast`'s start it takes only what was counted."""
        table = start_like_the_rest(objective.model)
        if self.settings.start.counted_table and self.passages is not None:
            self.flops += fill_from_counts(table, self.passages, self.settings.start.topic_share)
        self._start_vocabulary_bias(objective.model.lm_loss.bias)

    def _start_tables(self, embeddings: Embeddings, context: slice | None) -> None:
        if isinstance(embeddings, ResidualEmbeddings):
            embeddings.clear()
            embeddings = embeddings.shared
        if embeddings in self._started:
            return
        self._started.add(embeddings)
        start = self.settings.start
        _stock_start([embeddings])
        if start.local_attention:
            local_attention.reserve_position_dimensions(embeddings)
        if self._matches:
            if start.alignment_head:
                alignment_head.shrink_segment_embeddings(embeddings)
            matching_head.reserve_matching_dimensions(embeddings, self._position_width)
        content = embeddings.word.weight[:, self._position_width + matching_head.MATCHING_WIDTH * self._matches :]
        if context:
            embeddings.word.weight[:, context] = 0
            content = embeddings.word.weight[:, context.stop :]
        if self.teacher:
            self.flops += self.teacher.fill(content)
        elif start.counted_table and self.passages is not None:
            self.flops += fill_from_counts(content, self.passages, start.topic_share)

    def _start_layers(self, encoder: Encoder, matches: bool, context: slice | None) -> None:
        if encoder in self._started:
            return
        self._started.add(encoder)
        _stock_start(part for part in encoder.children() if part is not encoder.embeddings)
        if self.settings.start.local_attention:
            local_attention.point_heads_at_neighbours(encoder, self.settings.start.peak_logit, self.settings.seq_len)
        if matches:
            matching_head.add_matching_head(encoder, self._position_width)
        if context:
            alignment_head.add_alignment_head(encoder, self._position_width, context)
        if self.settings.start.local_attention:
            self.flops += local_attention.keep_position_strong(encoder)

    def _start_vocabulary_bias(self, bias: Tensor) -> None:
        if self.settings.start.frequency_biases and self.passages is not None:
            counts = np.bincount(self.passages.ravel(), minlength=len(bias)) + 0.5
            bias.copy_(torch.from_numpy(np.log(counts / counts.sum())))


def _stock_start(parts: Iterable[nn.Module]) -> None:
    for module in (module for part in parts for module in part.modules()):
        if isinstance(module, nn.Linear | nn.Embedding):
            nn.init.trunc_normal_(module.weight, std=_STOCK_SD, a=-2 * _STOCK_SD, b=2 * _STOCK_SD)
        if isinstance(module, nn.Linear):
            nn.init.zeros_(module.bias)
