"""Which sequences each step trains on."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

from chinese_electra.corpus.shards import Corpus
from chinese_electra.objectives.masking import SequenceBatch, mix
from chinese_electra.pretraining.loader import prefetch, training_loader
from chinese_electra.pretraining.phases import Phase, phase_at, phases
from chinese_electra.pretraining.settings import Settings


@dataclass(frozen=True)
class Skip:
    """After a divergence, the run went back to `from_step` and left out the batches that had led up to `to_step`."""

    from_step: int
    to_step: int
    sequences: int


class Batches:
    def __init__(self, settings: Settings, skips: Sequence[Skip] = ()) -> None:
        self._settings, self._skips, self._phases = settings, skips, phases(settings)

    def read(
        self, corpus: Corpus, first_step: int, device: torch.device, rank: int, processes: int
    ) -> Iterator[SequenceBatch]:
        """This process's part of each step's batch, to the end of the run."""

        def of_phase(phase: Phase) -> Iterator[SequenceBatch]:
            loader = training_loader(corpus, self._settings, phase.seq_len)
            own = torch.arange(phase.batch_size).tensor_split(processes)[rank]
            turns = range(bisect_left(phase.steps, first_step), len(phase.steps))
            numbers = (self._first_sequence(phase, turn) + own for turn in turns)
            for turn, batch in zip(turns, prefetch(loader, numbers, device), strict=True):
                repeat = turn // phase.distinct_batches
                yield batch._replace(keys=mix(batch.keys + repeat)) if repeat else batch  # each pass has its own masks

        batches = {phase: of_phase(phase) for phase in self._phases}
        return (next(batches[phase_at(self._phases, step)]) for step in range(first_step, self._settings.steps))

    def skip(self, from_step: int, to_step: int) -> Skip:
        sequences = sum(phase_at(self._phases, step).batch_size for step in range(from_step, to_step))
        return Skip(from_step, to_step, sequences)

    def first_unseen(self, step: int) -> int:
        """The number of a sequence from which on the run had read none when it had taken `step` steps."""
        begun = [phase for phase in self._phases if self._settings.first_step <= phase.steps.start <= step]
        turns = (min(bisect_left(phase.steps, step), phase.distinct_batches) for phase in begun)
        read = max(phase.first_sequence + count * phase.batch_size for phase, count in zip(begun, turns, strict=True))
        return read + self._skipped(step)

    def _first_sequence(self, phase: Phase, turn: int) -> int:
        unskipped = phase.first_sequence + turn % phase.distinct_batches * phase.batch_size
        return unskipped + self._skipped(phase.steps[turn])

    def _skipped(self, step: int) -> int:
        return sum(skip.sequences for skip in self._skips if skip.from_step <= step)
