"""Cut a run into phases: sets of evenly spaced steps with one batch shape and one stage.

The batch shape changes where the sequence-length ramp ends. Within the ramp, phases of several lengths may take turns.
The stages are the objective's: see `Objective.stages`. An extension adds one phase to those of the run that it extends.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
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
    if settings.extensions:
        return _extended_phases(settings)
    steps, stages, ramp_end = settings.steps, stage_steps(settings), _ramp_end(settings)
    boundaries = sorted({ramp_end, steps, *(each.start for each in stages.values())})
    found: list[Phase] = []
    first_sequence = 0
    for start, stop in pairwise(boundaries) if steps else [(0, 0)]:
        lengths = short_lengths(settings) if start < ramp_end else [settings.seq_len]
        stage = next(name for name in reversed(stages) if stages[name].start <= start)
        for turn, seq_len in enumerate(lengths):
            own_steps = range(start + turn, stop, len(lengths))
            batch_size = settings.batch_size * settings.seq_len // seq_len  # the tokens per update stay the same
            distinct = _distinct_batches(settings, own_steps)
            if own_steps or not found:
                found.append(Phase(own_steps, batch_size, seq_len, first_sequence, stage, stages[stage], distinct))
        first_sequence = max(phase.first_sequence + phase.batch_size * phase.distinct_batches for phase in found)
    return found


def phase_at(phases: Sequence[Phase], step: int) -> Phase:
    return next((phase for phase in phases if step in phase.steps), phases[-1])


def last_phase_start(settings: Settings) -> int:
    """From this step on, the run is in its last stage and at its full sequence length."""
    if settings.extensions:
        return settings.first_step
    return max(_ramp_end(settings), *(steps.start for steps in stage_steps(settings).values()))


def _extended_phases(settings: Settings) -> list[Phase]:
    """The earlier run's phases still count as cost and come first."""
    *before, extension = settings.extensions
    earlier = replace(settings, steps=extension.planned_steps, extensions=tuple(before))
    taken = [
        replace(phase, steps=range(steps.start, min(steps.stop, extension.step), steps.step))
        for phase in phases(earlier)
        if (steps := phase.steps).start < extension.step
    ]
    *_, (stage, planned) = stage_steps(replace(settings, steps=settings.extensions[0].planned_steps)).items()
    steps, stage_range = range(extension.step, settings.steps), range(planned.start, settings.steps)
    shape, distinct = (settings.batch_size, settings.seq_len), _distinct_batches(settings, steps)
    return [*taken, Phase(steps, *shape, extension.first_sequence, stage, stage_range, distinct)]


def _ramp_end(settings: Settings) -> int:
    return round(settings.ramp.short_rows_share * settings.steps)


def _distinct_batches(settings: Settings, steps: range) -> int:
    return math.ceil(len(steps) / (settings.distillation.passes if settings.objective_class.needs_teacher else 1))


def short_lengths(settings: Settings) -> list[int]:
    longest = min(settings.ramp.short_row, settings.seq_len)
    return [longest >> halving for halving in range(settings.ramp.halvings + 1)]


def stage_steps(settings: Settings) -> dict[str, range]:
    shares = settings.objective_class.stages(settings)
    starts = [round(share * settings.steps) for share in shares.values()]
    return {name: range(*ends) for name, ends in zip(shares, pairwise([*starts, settings.steps]), strict=True)}
