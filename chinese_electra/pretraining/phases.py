"""Cut a run into stretches of steps that are alike: in the shape of their batches, and in which networks learn."""

from dataclasses import dataclass
from itertools import pairwise

from chinese_electra.objectives.base import Stage
from chinese_electra.pretraining.settings import Settings


@dataclass(frozen=True)
class Phase:
    steps: range
    rows: int
    length: int
    first_row: int
    """Rows are numbered through the whole run."""
    stage: Stage
    stage_steps: range
    """Each stage has a whole schedule of its own."""


def phases(settings: Settings) -> list[Phase]:
    """The last has the batch that the settings name, unless a ramp covers the whole run."""
    steps, ramp, detection = settings.steps, settings.ramp, settings.detection
    short_until = round(ramp.short_rows_share * steps)
    two_stages = settings.detects and detection.training == "two-stage"
    switch = round(detection.generator_stage_share * steps) * two_stages
    found, first_row = [], 0
    for start, stop in pairwise(sorted({0, short_until, switch, steps})) if steps else [(0, 0)]:
        length = min(ramp.short_row, settings.seq_len) if start < short_until else settings.seq_len
        rows = settings.batch_size * settings.seq_len // length  # shorter rows keep the tokens of an update
        stage: Stage = "generator" if start < switch else "discriminator" if two_stages else "all"
        stage_steps = range(switch) if start < switch else range(switch, steps)
        found.append(Phase(range(start, stop), rows, length, first_row, stage, stage_steps))
        first_row += rows * (stop - start)
    return found
