"""The learning rate at each step, as a share of its peak."""

from chinese_electra.pretraining.phases import Phase
from chinese_electra.pretraining.settings import Extension, OptimizerConfig, Settings


def lr_scale(settings: Settings, phase: Phase, step: int) -> float:
    if settings.extensions:
        return _extended_schedule(settings.optimizer, settings.extensions[-1], step, settings.steps)
    steps = range(settings.steps) if settings.objective_class.has_one_schedule else phase.stage_steps
    return schedule(settings.optimizer, step - steps.start, len(steps))


def schedule(settings: OptimizerConfig, step: int, steps: int) -> float:
    """`step` is counted from 0. The decay runs during the warm-up too."""
    warmed = min(1.0, step / settings.warmup_steps) if settings.warmup_steps else 1.0
    done = step / steps
    if done < settings.hold_share:
        return warmed * (1 - (1 - settings.hold_end_rate) * done / settings.hold_share)
    return warmed * (settings.hold_end_rate * (1 - done) / (1 - settings.hold_share))


def _extended_schedule(settings: OptimizerConfig, extension: Extension, step: int, steps: int) -> float:
    """Warm up from the checkpoint's learning rate, and reach zero at `steps`.

    Where a run planned at this length would still hold its learning rate, the extension follows that run. Otherwise it
    decays from as far above that run's learning rate as the checkpoint's is below it, to make up for the shorter run's
    own decay. So a finished run that is doubled returns to its peak, one that gets a few more steps stays low, a held
    one simply decays, and one that keeps its length keeps its schedule.
    """
    start = extension.step

    def target(step: int) -> float:
        if start < settings.hold_share * steps:
            return schedule(settings, step, steps)
        mirrored = 2 * schedule(settings, start, steps) - extension.lr_scale
        top = max(extension.lr_scale, min(settings.hold_end_rate, mirrored))
        return top * (steps - step) / (steps - start)

    warmup_steps = min(settings.warmup_steps, (steps - start) // 10)
    warmup_left = max(0.0, 1 - (step - start) / warmup_steps) if warmup_steps else 0.0
    if not extension.has_optimizer_state:  # Adam's first updates are too large, as at the start of a run
        return (1 - warmup_left) * target(step)
    return target(step) - warmup_left * (target(start) - extension.lr_scale)
