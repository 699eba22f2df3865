"""Cut a run into phases: sets of evenly spaced steps with one batch shape and one stage.

The batch shape changes where the sequence-length ramp ends. Within the ramp, phases of several lengths may take turns.
The stages are the objective's: see `Objective.stages`.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

from chinese_electra.pretraining.settings import Settings


@dataclass(frozen=True)
class Phase:
    steps: range
    batch_size: int
    seq_len: int
    first_sequence: int
    """Sequences are numbered through the whole run."""
    stage: str
    stage_steps: range
    """All the steps of the stage."""
    distinct_batches: int
    """After this many steps the phase begins another pass over the same sequences."""


def phases(settings: Settings) -> list[Phase]:
    """In order. A run of no steps has one empty phase."""
    steps, stages = settings.steps, stage_steps(settings)
    ramp_end = round(settings.ramp.short_rows_share * steps)
    boundaries = sorted({ramp_end, steps, *(each.start for each in stages.values())})
    passes = settings.distillation.passes if settings.objective_class.needs_teacher else 1
    found: list[Phase] = []
    first_sequence = 0
    for start, stop in pairwise(boundaries) if steps else [(0, 0)]:
        lengths = short_lengths(settings) if start < ramp_end else [settings.seq_len]
        stage = next(name for name in reversed(stages) if stages[name].start <= start)
        for turn, seq_len in enumerate(lengths):
            own_steps = range(start + turn, stop, len(lengths))
            batch_size = settings.batch_size * settings.seq_len // seq_len  # the tokens per update stay the same
            distinct = math.ceil(len(own_steps) / passes)
            if own_steps or not found:
                found.append(Phase(own_steps, batch_size, seq_len, first_sequence, stage, stages[stage], distinct))
        first_sequence = max(phase.first_sequence + phase.batch_size * phase.distinct_batches for phase in found)
    return found


def short_lengths(settings: Settings) -> list[int]:
    longest = min(settings.ramp.short_row, settings.seq_len)
    return [longest >> halving for halving in range(settings.ramp.halvings + 1)]


def stage_steps(settings: Settings) -> dict[str, range]:
    shares = settings.objective_class.stages(settings)
    starts = [round(share * settings.steps) for share in shares.values()]
    return {name: range(*ends) for name, ends in zip(shares, pairwise([*starts, settings.steps]), strict=True)}
