"""The one mapping between our networks and the stock Transformers classes, used in both directions."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from chinese_electra.model.encoder import LAYER_NORM_EPS, EmbeddingConfig, EncoderConfig, Layer
from chinese_electra.model.networks import Albert, Discriminator, MaskedLanguageModel, Network

_MLM_HEAD = {
    "bert": ("cls.predictions.transform.dense", "cls.predictions.transform.LayerNorm", "cls.predictions.bias"),
    "electra": ("generator_predictions.dense", "generator_predictions.LayerNorm", "generator_lm_head.bias"),
    "albert": ("predictions.dense", "predictions.LayerNorm", "predictions.bias"),
}
FAMILIES = ("bert", "electra")
"""The families that can be read as well as written. They alone can be continued, or be a teacher."""
_LAYER_PARTS = {
    "qkv": ("attention.self", "attention"),
    "attention_out": ("attention.output.dense", "attention.dense"),
    "attention_norm": ("attention.output.LayerNorm", "attention.LayerNorm"),
    "up": ("intermediate.dense", "ffn"),
    "down": ("output.dense", "ffn_output"),
    "norm": ("output.LayerNorm", "full_layer_layer_norm"),
}
"""Our name for each part of a layer: (BERT's and ELECTRA's name, ALBERT's name)."""


def stock_weights(network: Network, family: str) -> dict[str, Tensor]:
    """Name our weights as `family` does. They are views: copying into them loads a checkpoint."""
    encoder, embeddings = network.encoder, network.encoder.embeddings
    modules: dict[str, nn.Module | None] = {
        f"{family}.embeddings.word_embeddings": embeddings.word,
        f"{family}.embeddings.position_embeddings": embeddings.position,
        f"{family}.embeddings.token_type_embeddings": embeddings.segment,
        f"{family}.embeddings.LayerNorm": embeddings.norm,
    }
    if isinstance(network, Albert):
        modules["albert.encoder.embedding_hidden_mapping_in"] = encoder.projection
        modules |= {"albert.pooler": network.pooler, "sop_classifier.classifier": network.order}
    else:
        modules[f"{family}.embeddings_project"] = encoder.projection
    weights: dict[str, Tensor] = {}
    if isinstance(network, MaskedLanguageModel):
        dense, norm, bias = _MLM_HEAD[family]
        modules |= {dense: network.dense, norm: network.norm}
        weights[bias] = network.bias
    else:
        modules["discriminator_predictions.dense"] = network.dense
        modules["discriminator_predictions.dense_prediction"] = network.output
    for name, module in modules.items():
        if module is not None:
            weights.update(module.named_parameters(name))
    for index, layer in enumerate(encoder.each_layer()):
        weights.update(_layer_weights(layer, family, index))
    return {name: weight.detach() for name, weight in weights.items()}


def _layer_weights(layer: Layer, family: str, index: int) -> Iterator[tuple[str, Tensor]]:
    is_albert = family == "albert"
    prefix = "albert.encoder.albert_layer_groups.0.albert_layers.0" if is_albert else f"{family}.encoder.layer.{index}"
    for ours, (bert_name, albert_name) in _LAYER_PARTS.items():
        theirs = albert_name if is_albert else bert_name
        for name, weight in layer.get_submodule(ours).named_parameters():
            parts = zip((".query", ".key", ".value"), weight.chunk(3), strict=True) if ours == "qkv" else [("", weight)]
            yield from ((f"{prefix}.{theirs}{role}.{name}", part) for role, part in parts)


def load_stock_weights(network: Network, family: str, weights: Mapping[str, Tensor]) -> list[str]:
    """Copy in what `weights` has, and return the names of the missing weights."""
    targets = stock_weights(network, family)
    for name in targets.keys() & weights.keys():
        targets[name].copy_(weights[name])
    return [name for name in targets if name not in weights]


def auto_class(network: Network) -> str:
    """The Auto class whose model has all of the network's heads."""
    return "AutoModelForPreTraining" if isinstance(network, Discriminator | Albert) else "AutoModelForMaskedLM"


def to_stock(network: Network, family: str = "electra", **config_fields: Any) -> Any:
    """Build the stock model that computes what `network` does."""
    import transformers

    encoder_config, embedding_config = network.encoder.config, network.encoder.embeddings.config
    if family != "bert":
        config_fields["embedding_size"] = embedding_config.width
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=embedding_config.vocabulary,
        max_position_embeddings=embedding_config.positions,
        type_vocab_size=embedding_config.segments,
        num_hidden_layers=encoder_config.layers,
        hidden_size=encoder_config.hidden,
        num_attention_heads=encoder_config.heads,
        intermediate_size=encoder_config.feed_forward,
        layer_norm_eps=LAYER_NORM_EPS,
        hidden_act="gelu",
        **config_fields,
    )
    model = getattr(transformers, auto_class(network)).from_config(config)
    weights = stock_weights(network, family)
    stock_state = model.state_dict(keep_vars=True)
    with torch.no_grad():
        for name, weight in weights.items():
            stock_state[name].copy_(weight)
    filled = {id(stock_state[name]) for name in weights}
    if unfilled := [name for name, weight in model.named_parameters() if id(weight) not in filled]:
        raise RuntimeError(f"{type(model).__name__} has weights that the mapping does not know: {unfilled}")
    return model.eval()


def configs_of(config: Any) -> tuple[EmbeddingConfig, EncoderConfig]:
    width = config.embedding_size if config.model_type == "electra" else config.hidden_size
    return (
        EmbeddingConfig(width, config.vocab_size, config.max_position_embeddings, config.type_vocab_size),
        EncoderConfig(
            config.num_hidden_layers, config.hidden_size, config.num_attention_heads, config.intermediate_size
        ),
    )
