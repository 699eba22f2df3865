"""The Transformers model family that a run is exported as."""

from chinese_electra.pretraining.settings import Settings


def stock_family(settings: Settings) -> str:
    return settings.stock_family
