"""A run's networks as stock Transformers models."""

from collections.abc import Mapping
from typing import Any

from chinese_electra.model.encoder import ResidualEmbeddings
from chinese_electra.model.networks import Network
from chinese_electra.model.stock import to_stock
from chinese_electra.pretraining.cost import RunCost
from chinese_electra.pretraining.run_folder import longest_sequence
from chinese_electra.pretraining.settings import Settings
from chinese_electra.text.vocabulary import Vocabulary


def stock_family(settings: Settings) -> str:
    """BERT has no projection after its embeddings. An MLM that needs one is an ElectraForMaskedLM."""
    if settings.objective in ("albert", "xlnet"):
        return settings.objective
    return "electra" if settings.detects or settings.embeddings.width != settings.model.hidden else "bert"


def stock_model(network: Any, settings: Settings, step: int, vocabulary: Vocabulary, run: Mapping[str, Any]) -> Any:
    special, history = vocabulary.special, _history(settings, step, run)
    fields = {"pad_token_id": special.pad, "pretraining": history, "tokenizer_class": "BertTokenizer"}
    if settings.objective in ("albert", "xlnet"):
        fields |= {"bos_token_id": special.cls, "eos_token_id": special.sep}
    if not isinstance(network, Network):
        network.config.update(fields | {"dropout": 0.1})
        return network
    if isinstance(network.encoder.embeddings, ResidualEmbeddings):
        network.encoder.embeddings = network.encoder.embeddings.summed()
    return to_stock(network, stock_family(settings), **fields)


def _history(settings: Settings, step: int, run: Mapping[str, Any]) -> dict[str, Any]:
    """Stored in config.json, which keeps it through fine-tuning. After `--init-from`, only this run is counted."""
    cost = RunCost(settings).between(0, step)
    return {
        "preset": settings.preset,
        "recipe": settings.recipe,
        "objective": settings.objective,
        "masking": settings.masking.unit,
        "steps": step,
        "tokens": cost.tokens,
        "flops": cost.flops,
        "longest_row": longest_sequence(run),
        "continued": settings.init_from is not None,
        **({} if run.get("cleared_of") is None else {"cleared_of": list(run["cleared_of"])}),
    }
