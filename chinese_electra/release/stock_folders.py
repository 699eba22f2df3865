"""The Transformers model family that a run is exported as."""

from chinese_electra.pretraining.settings import Settings


def stock_family(settings: Settings) -> str:
    """BERT has no projection after its embeddings. An MLM that needs one is an ElectraForMaskedLM."""
    if settings.objective in ("albert", "xlnet"):
        return settings.objective
    return "electra" if settings.detects or settings.embeddings.width != settings.model.hidden else "bert"
