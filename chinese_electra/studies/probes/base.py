"""What a study asks of a probe."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from chinese_electra.bench.cells import Entrant, Trial
from chinese_electra.pretraining.settings import Settings


@dataclass(frozen=True)
class Subject:
    entrant: Entrant
    seed: int
    settings: Settings | None
    """None for a model that the study did not pretrain."""


class Probe(ABC):
    needs_weights = True

    @property
    def identity(self) -> Any:
        """Whatever, beside the model and the tasks, decides the figures. A change makes stored ones stale."""
        return 1

    def trials(self, trials: Sequence[Trial]) -> list[Trial]:
        """Those of the suite's that it uses."""
        return []

    def conditions(self) -> AbstractContextManager[None]:
        """Under which it measures, and its device is described."""
        return nullcontext()

    @abstractmethod
    def measure(self, subject: Subject, trials: Sequence[Trial]) -> dict[str, float]: ...
