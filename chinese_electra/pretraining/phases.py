"""Cut a run into phases: stretches of steps with one batch shape and one stage.

The batch shape changes where the sequence-length ramp ends. The stages are the objective's: see `Objective.stages`.
"""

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
    """All the steps of the stage, which its learning-rate schedule spans."""


def phases(settings: Settings) -> list[Phase]:
    """In order. A run of no steps has one empty phase."""
    steps, stages = settings.steps, stage_steps(settings)
    ramp_end = round(settings.ramp.short_rows_share * steps)
    boundaries = sorted({ramp_end, steps, *(each.start for each in stages.values())})
    found, first_sequence = [], 0
    for start, stop in pairwise(boundaries) if steps else [(0, 0)]:
        seq_len = min(settings.ramp.short_row, settings.seq_len) if start < ramp_end else settings.seq_len
        batch_size = settings.batch_size * settings.seq_len // seq_len  # the tokens per update stay the same
        stage = next(name for name in reversed(stages) if stages[name].start <= start)
        found.append(Phase(range(start, stop), batch_size, seq_len, first_sequence, stage, stages[stage]))
        first_sequence += batch_size * (stop - start)
    return found


def stage_steps(settings: Settings) -> dict[str, range]:
    shares = settings.objective_class.stages(settings)
    starts = [round(share * settings.steps) for share in shares.values()]
    return {name: range(*ends) for name, ends in zip(shares, pairwise([*starts, settings.steps]), strict=True)}
