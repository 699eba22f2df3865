"""Give each depth of an ALBERT a layer of its own, starting as a copy of the shared one."""

from copy import deepcopy
from typing import Any

import torch

from chinese_electra.common.errors import UserError


def unshare_layers(model: Any) -> None:
    """The result is still a stock ALBERT, with as many groups as layers, and computes what it did."""
    config = model.config
    if config.model_type != "albert":
        raise UserError(f"unshare_layers is for ALBERT, and this model is a {config.model_type}. Leave it unset.")
    encoder, depth = model.base_model.encoder, config.num_hidden_layers
    groups = [encoder.albert_layer_groups[layer * config.num_hidden_groups // depth] for layer in range(depth)]
    # The memo keeps one config for all copies: the attention's implementation is read from it.
    encoder.albert_layer_groups = torch.nn.ModuleList(deepcopy(group, {id(config): config}) for group in groups)
    config.num_hidden_groups = depth
