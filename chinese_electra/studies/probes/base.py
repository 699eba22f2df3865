"""What a study asks of a probe."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from chinese_electra.bench.eval_jobs import ModelRef, TaskConfig
from chinese_electra.pretraining.settings import Settings


@dataclass(frozen=True)
class Subject:
    model_ref: ModelRef
    seed: int
    settings: Settings | None
    """None for a model that the study did not pretrain."""


class Probe(ABC):
    needs_weights = True

    @property
    def identity(self) -> Any:
        """Whatever, beside the model and the tasks, decides the metrics. A change makes stored ones stale."""
        return 1

    def task_configs(self, task_configs: Sequence[TaskConfig]) -> list[TaskConfig]:
        """The suite's tasks that it uses."""
        return []

    def conditions(self) -> AbstractContextManager[None]:
        """The context in which it measures and its device is described, such as a limit on threads."""
        return nullcontext()

    @abstractmethod
    def measure(self, subject: Subject, task_configs: Sequence[TaskConfig]) -> dict[str, float]: ...
