"""Which checkpoints a run keeps for good, and the disk that all its checkpoints take."""

from chinese_electra.pretraining.settings import Settings

_WEIGHT_BYTES = 4
_OPTIMIZER_BYTES = 8  # AdamW's two moments. Muon has one.


def kept_parts(settings: Settings) -> dict[int, tuple[str, ...]]:
    """By step: each tenth, and each step that is scored. The last step is left out, since it is never pruned.

    A run that holds its learning rate keeps the optimiser's state too, so that `--extend` can decay from any tenth.
    """
    own = range(settings.first_step + 1, settings.steps)

    def multiples(every: int | None) -> list[int]:
        return [step for step in range(0, settings.steps, every) if step in own] if every else []

    milestones = multiples(settings.keep_every)
    if settings.keep_every is None and settings.steps >= 10:
        milestones = [step for tenth in range(1, 10) if (step := settings.steps * tenth // 10) in own]
    parts = ("weights", "optimizer") if settings.optimizer.hold_share else ("weights",)
    return dict.fromkeys(multiples(settings.score_every), ("weights",)) | dict.fromkeys(milestones, parts)


def checkpoint_bytes(settings: Settings, weights: int, table_bytes: int) -> int:
    """One more than `keep_checkpoints` exists while a new one is written."""
    full = _WEIGHT_BYTES + _OPTIMIZER_BYTES
    kept = sum(full if "optimizer" in parts else _WEIGHT_BYTES for parts in kept_parts(settings).values())
    resumable = settings.keep_checkpoints + 1
    return weights * (full * resumable + kept) + table_bytes * (resumable + len(kept_parts(settings)))
