"""Fill an objective's networks before the first step: the recipe's initialisation, and the teacher for distillation."""

import math
from collections.abc import Callable, Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from chinese_electra.common.errors import UserError
from chinese_electra.common.resolver import find_pair
from chinese_electra.model import initialisation
from chinese_electra.model.encoder import Embeddings, Encoder, EncoderConfig, ResidualEmbeddings
from chinese_electra.model.initialisation import svd_embedding_init
from chinese_electra.model.networks import MaskedLanguageModel, Network
from chinese_electra.model.stock import load_stock_weights
from chinese_electra.objectives.base import Objective
from chinese_electra.objectives.distillation import DistillationConfig
from chinese_electra.objectives.xlnet import PermutationModelling, reinitialise_xlnet
from chinese_electra.pretraining.loader import SequenceLoader
from chinese_electra.pretraining.settings import Settings
from chinese_electra.pretraining.stock_models import read_stock_model
from chinese_electra.text.vocabulary import Vocabulary
from chinese_electra.text.vocabulary_sources import load_vocabulary

# --- The model that `--objective distil` learns from, seen through the student's vocabulary.


class Teacher:
    def __init__(self, settings: DistillationConfig, vocabulary: Vocabulary) -> None:
        name, _ = find_pair(settings.teacher)
        model = read_stock_model(name, "AutoModelForPreTraining")
        encoder_config = model.encoder_config
        if (encoder_config.hidden, encoder_config.feed_forward) != (
            settings.hidden,
            4 * settings.hidden,
        ) or encoder_config.layers < settings.layers:
            raise UserError(
                f"{settings.teacher} has {encoder_config.layers} layers of {encoder_config.hidden}, "
                f"with {encoder_config.feed_forward} inside. "
                "Set distillation.hidden to its width, and distillation.layers to at most its depth. "
                "Its feed-forward must be four times as wide."
            )
        encoder_config = EncoderConfig(
            settings.layers, encoder_config.hidden, encoder_config.heads, encoder_config.feed_forward
        )
        self._encoder = Encoder(Embeddings(model.embedding_config), encoder_config, 0.0).eval().requires_grad_(False)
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


# --- Give an objective's networks the recipe's starting weights.

_STOCK_SD = 0.02
# Even a tiny model has room for a matching head, but a toy one would have no dimension left for its tokens.
_NARROWEST_TO_MATCH = 16


@torch.no_grad()
def initialise(
    objective: Objective, settings: Settings, loader: SequenceLoader | None, teacher: Teacher | None = None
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
        objective.init_from_text(torch.from_numpy(passages))
    return starter.flops


class _Starter:
    def __init__(self, settings: Settings, passages: NDArray[np.int64] | None, teacher: Teacher | None) -> None:
        self.settings, self.passages, self.teacher = settings, passages, teacher
        self.flops = 0
        self._started: set[nn.Module] = set()
        start, embedding_config = settings.start, settings.embeddings
        self._position_width = initialisation.position_width(embedding_config.width) * start.local_attention
        self._matches = (
            start.local_attention
            and start.matching_head
            and min(embedding_config.width, settings.model.hidden) >= _NARROWEST_TO_MATCH
            and initialisation.position_width(settings.model.hidden) >= self._position_width
        )

    def start(self, network: Network, is_main: bool) -> None:
        encoder = network.encoder
        # In two stages, a generator of the same shape becomes the discriminator.
        matches = self._matches and (is_main or encoder.config == self.settings.model)
        aligns = matches and self.settings.start.alignment_head
        context = initialisation.context_dimensions(encoder, self._position_width) if aligns else None
        self._start_tables(encoder.embeddings, context if encoder.projection is None else None)
        self._start_layers(encoder, matches, context)
        _stock_start(part for part in network.children() if part is not encoder)
        if isinstance(network, MaskedLanguageModel):
            self._start_vocabulary_bias(network.bias)
            if context:
                initialisation.read_copied_tokens(network, context)
        elif self.settings.start.frequency_biases and self.passages is not None:
            rate = self.settings.masking.rate
            network.output.bias.fill_(math.log(rate / (1 - rate)))

    def start_xlnet(self, objective: PermutationModelling) -> None:
        """It has no table of positions, so of `fast`'s start it takes only what was counted."""
        table = reinitialise_xlnet(objective.model)
        if self.settings.start.counted_table and self.passages is not None:
            self.flops += svd_embedding_init(table, self.passages, self.settings.start.topic_share)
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
            initialisation.reserve_position_dimensions(embeddings)
        if self._matches:
            if start.alignment_head:
                initialisation.shrink_segment_embeddings(embeddings)
            initialisation.reserve_matching_dimensions(embeddings, self._position_width)
        content = embeddings.word.weight[:, self._position_width + initialisation.MATCHING_WIDTH * self._matches :]
        if context:
            embeddings.word.weight[:, context] = 0
            content = embeddings.word.weight[:, context.stop :]
        if self.teacher:
            self.flops += self.teacher.fill(content)
        elif start.counted_table and self.passages is not None:
            self.flops += svd_embedding_init(content, self.passages, start.topic_share)

    def _start_layers(self, encoder: Encoder, matches: bool, context: slice | None) -> None:
        if encoder in self._started:
            return
        self._started.add(encoder)
        _stock_start(part for part in encoder.children() if part is not encoder.embeddings)
        if self.settings.start.local_attention:
            initialisation.point_heads_at_neighbours(encoder, self.settings.start.peak_logit, self.settings.seq_len)
        if matches:
            initialisation.add_matching_head(encoder, self._position_width)
        if context:
            initialisation.add_alignment_head(encoder, self._position_width, context)
        if self.settings.start.local_attention:
            self.flops += initialisation.keep_position_strong(encoder)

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
