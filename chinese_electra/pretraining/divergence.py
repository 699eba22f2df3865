"""A loss that is no longer finite: record where it happened, and with `--skip-bad-batches` go on past it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from chinese_electra.common.errors import UserError
from chinese_electra.pretraining.batches import Batches, Skip
from chinese_electra.pretraining.run_folder import RUN_RECORD
from chinese_electra.pretraining.settings import Settings


def record_divergence(run: Path, step: int) -> None:
    """The next start writes the record anew, without this."""
    RUN_RECORD.write(run, RUN_RECORD.read(run) | {"diverged_by_step": step})


def divergence_error(run: Path, step: int, saved_step: int, in_fp16: bool) -> UserError:
    precision = "resume with --precision bf16 or fp32, or " if in_fp16 else ""
    new_run = f"go on with --extend {run}@{saved_step} and" if saved_step else "start a new run with"
    return UserError(
        f"The loss or the weights stopped being finite by step {step:,}. The checkpoint of step {saved_step:,} is "
        "intact. To go back to it and on past the batches since, run the same command with --skip-bad-batches. "
        f"If it happens again, {precision}{new_run} a lower learning rate (--set optimizer.learning_rate=...)."
    )


def stored_skips(record: Mapping[str, Any]) -> list[Skip]:
    return [Skip(**skip) for skip in record.get("skipped_batches", [])]


def skip_past_divergence(record: Mapping[str, Any], settings: Settings, resumed_step: int) -> Skip | None:
    """None unless the run's last start ended in a divergence, so that repeating the command skips nothing more."""
    if "diverged_by_step" not in record:
        return None
    return Batches(settings).skip(resumed_step, record["diverged_by_step"])
