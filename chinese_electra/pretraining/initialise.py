"""Give an objective's networks the recipe's initial weights."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from chinese_electra.corpus.shards import Corpus
from chinese_electra.model import initialisation
from chinese_electra.model.encoder import Embeddings, Encoder, ResidualEmbeddings
from chinese_electra.model.initialisation import svd_embedding_init
from chinese_electra.model.networks import FORWARD, MaskedLanguageModel, Network, encoder_macs
from chinese_electra.model.shrinking import Batches
from chinese_electra.objectives.base import Objective
from chinese_electra.objectives.words import WordHead
from chinese_electra.pretraining.loader import SequenceLoader, training_loader
from chinese_electra.pretraining.phases import short_lengths
from chinese_electra.pretraining.settings import Settings
from chinese_electra.pretraining.teacher import Teacher

_STOCK_STD = 0.02
# In a narrower model, the matching head would leave no dimensions for the tokens.
_MIN_WIDTH_FOR_MATCHING = 16
_SAMPLE_BATCH_TOKENS = 1024
_HEAD_FIT_TOKENS = 4096


@torch.no_grad()
def initialise(
    objective: Objective, settings: Settings, loader: SequenceLoader | None, teacher: Teacher | None = None
) -> int:
    """Return the FLOPs that it took. Without a loader, what needs corpus statistics is left out.

    The main encoder gets the same weights under every objective, so that objectives can be compared.
    """
    init = settings.start
    needs_text = init.counted_table or init.frequency_biases or settings.detection.generator != "network"
    passages = loader.passages(init.counted_tokens) if loader and needs_text else None
    initialiser = _Initialiser(settings, passages, teacher)
    torch.manual_seed(2 * settings.seed)
    if stock_weights := objective.reset_stock_model():
        initialiser.init_stock_model(*stock_weights)
        return initialiser.flops
    networks = objective.all_networks()
    for index, network in enumerate(networks):
        torch.manual_seed(2 * settings.seed + index)
        initialiser.init_network(network, is_main=index == 0)
    _stock_init(part for part in objective.children() if part not in networks)
    if passages is not None:
        objective.init_from_text(torch.from_numpy(passages))
    for head in objective.modules():
        if loader and isinstance(head, WordHead):
            sample = loader.passages_and_word_starts(settings.detection.word_tokens)
            initialiser.flops += head.count(*map(torch.from_numpy, sample))
    return initialiser.flops


@torch.no_grad()
def initialise_from_teacher(objective: Objective, settings: Settings, corpus: Corpus, teacher: Teacher) -> int:
    """The rest of a distilled run's initialisation, after `initialise`. Return its FLOPs."""
    config, flops = settings.distillation, 0
    torch.manual_seed(2 * settings.seed)
    if config.inherit:
        flops += teacher.shrink_into(objective.encoders()[0], _sample(corpus, settings, config.fit_tokens))
    if config.loss == "mse":
        batches = _sample(corpus, settings, min(config.fit_tokens, _HEAD_FIT_TOKENS))
        objective.teacher = teacher.on(torch.device("cpu"))
        objective.eval().init_from_teacher(batches)
        for model in (config.teacher_config, settings.model):
            flops += FORWARD * sum(len(ids) * encoder_macs(model, ids.shape[1]) for ids, _ in batches)
    return flops


def _sample(corpus: Corpus, settings: Settings, tokens: int) -> Batches:
    """Batches of each length that the run trains on, in turn."""
    lengths = [*short_lengths(settings), settings.seq_len] if settings.ramp.short_rows_share else [settings.seq_len]
    loaders = {length: training_loader(corpus, settings, length) for length in lengths}
    batches = []
    for turn in range(math.ceil(tokens / _SAMPLE_BATCH_TOKENS)):
        length = lengths[turn % len(lengths)]
        size = math.ceil(_SAMPLE_BATCH_TOKENS / length)
        batch = loaders[length].batch(torch.arange(size) + turn // len(lengths) * size)
        batches.append((batch.ids, batch.segments))
    return batches


class _Initialiser:
    """Initialises each module once, however many networks share it."""

    def __init__(self, settings: Settings, passages: NDArray[np.int64] | None, teacher: Teacher | None) -> None:
        self.settings, self.passages, self.teacher = settings, passages, teacher
        self.flops = 0
        self._done: set[nn.Module] = set()
        init, embedding_config = settings.start, settings.embeddings
        self._position_width = initialisation.position_width(embedding_config.width) if init.local_attention else 0
        self._has_matching_head = (
            init.local_attention
            and init.matching_head
            and min(embedding_config.width, settings.model.hidden) >= _MIN_WIDTH_FOR_MATCHING
            and initialisation.position_width(settings.model.hidden) >= self._position_width
        )

    def init_network(self, network: Network, is_main: bool) -> None:
        encoder = network.encoder
        # In two stages, a generator of the same shape becomes the discriminator.
        with_matching = self._has_matching_head and (is_main or encoder.config == self.settings.model)
        with_alignment = with_matching and self.settings.start.alignment_head
        context = initialisation.context_dimensions(encoder, self._position_width) if with_alignment else None
        self._init_embeddings(encoder.embeddings, context if encoder.projection is None else None)
        self._init_layers(encoder, with_matching, context)
        _stock_init(part for part in network.children() if part is not encoder)
        if isinstance(network, MaskedLanguageModel):
            self._init_vocabulary_bias(network.bias)
            if context:
                initialisation.read_copied_tokens(network, context)
        elif self.settings.start.frequency_biases and self.passages is not None:
            mask_prob = self.settings.masking.rate
            network.output.bias.fill_(math.log(mask_prob / (1 - mask_prob)))

    def init_stock_model(self, word_embeddings: Tensor, output_bias: Tensor) -> None:
        """Its attention heads are not ours to set, so it takes only what comes from corpus statistics."""
        if self.settings.start.counted_table and self.passages is not None:
            self.flops += svd_embedding_init(word_embeddings, self.passages, self.settings.start.topic_share)
        self._init_vocabulary_bias(output_bias)

    def _init_embeddings(self, embeddings: Embeddings, context: slice | None) -> None:
        if isinstance(embeddings, ResidualEmbeddings):
            embeddings.clear()
            embeddings = embeddings.shared
        if embeddings in self._done:
            return
        self._done.add(embeddings)
        init = self.settings.start
        _stock_init([embeddings])
        if init.local_attention:
            initialisation.reserve_position_dimensions(embeddings)
        if self._has_matching_head:
            if init.alignment_head:
                initialisation.shrink_segment_embeddings(embeddings)
            initialisation.reserve_matching_dimensions(embeddings, self._position_width)
        reserved = self._position_width + (initialisation.MATCHING_WIDTH if self._has_matching_head else 0)
        if context:
            embeddings.word.weight[:, context] = 0
            reserved = context.stop
        content = embeddings.word.weight[:, reserved:]
        if self.teacher:
            self.flops += self.teacher.init_embeddings(content)
        elif init.counted_table and self.passages is not None:
            self.flops += svd_embedding_init(content, self.passages, init.topic_share)

    def _init_layers(self, encoder: Encoder, with_matching: bool, context: slice | None) -> None:
        if encoder in self._done:
            return
        self._done.add(encoder)
        _stock_init(part for part in encoder.children() if part is not encoder.embeddings)
        if self.settings.start.local_attention:
            initialisation.point_heads_at_neighbours(encoder, self.settings.start.peak_logit, self.settings.seq_len)
        if with_matching:
            initialisation.add_matching_head(encoder, self._position_width)
        if context:
            initialisation.add_alignment_head(encoder, self._position_width, context)
        if self.settings.start.local_attention:
            self.flops += initialisation.preserve_position_variance(encoder)

    def _init_vocabulary_bias(self, bias: Tensor) -> None:
        if self.settings.start.frequency_biases and self.passages is not None:
            counts = np.bincount(self.passages.ravel(), minlength=len(bias)) + 0.5
            bias.copy_(torch.from_numpy(np.log(counts / counts.sum())))


def _stock_init(parts: Iterable[nn.Module]) -> None:
    for module in (module for part in parts for module in part.modules()):
        if isinstance(module, nn.Linear | nn.Embedding):
            nn.init.trunc_normal_(module.weight, std=_STOCK_STD, a=-2 * _STOCK_STD, b=2 * _STOCK_STD)
        if isinstance(module, nn.Linear):
            nn.init.zeros_(module.bias)
