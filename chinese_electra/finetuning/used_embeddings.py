"""Train only the word embeddings that the training text uses.

AdamW updates the whole embedding matrix at every step, though most of a vocabulary never occurs in a task. Those
embeddings get no gradient and change by weight decay alone, so they are set aside and decayed once, at the end.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from chinese_electra.tasks.features import Features


def embedded_ids(training: Iterable[Features], pad_id: int) -> set[int]:
    """Segment ids count too, padding's 0 among them, since GPT-2 and XLM look those up in the word embeddings."""
    ids = {pad_id, 0}
    for features in training:
        for sequence in features.sequences:
            ids.update(sequence.ids, sequence.type_ids)
    return ids


@contextmanager
def only_used_embeddings(model: Any, used_ids: Iterable[int]) -> Iterator[None]:
    """Within the block, the model takes only these ids. Make the optimiser inside it."""
    embedding = model.get_input_embeddings()
    whole, padding_id = embedding.weight, getattr(embedding, "padding_idx", None)
    owners = sum(parameter is whole for _, parameter in model.named_parameters(remove_duplicate=False))
    if type(embedding) is not nn.Embedding or owners > 1:  # a tied matrix is also read in other ways
        yield
        return
    ids = torch.tensor(sorted({*used_ids, padding_id or 0}), device=whole.device)
    rows = torch.full((len(whole),), -1, device=whole.device)
    rows[ids] = torch.arange(len(ids), device=whole.device)
    # No id selects the last row, so its ones become the total factor of weight decay.
    embedding.weight = nn.Parameter(torch.cat([whole.detach()[ids], whole.new_ones(1, whole.shape[1])]))
    embedding.padding_idx = None if padding_id is None else int(rows[padding_id])
    try:
        with embedding.register_forward_pre_hook(lambda _, inputs: rows[inputs[0]]):
            yield
    finally:
        trained = embedding.weight.detach()
        whole.detach().mul_(trained[-1]).index_copy_(0, ids, trained[:-1])
        embedding.weight, embedding.padding_idx = whole, padding_id
