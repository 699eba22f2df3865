"""What a kind of task has to provide, and how predictions are paired with examples. Kinds import no torch."""

import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, ClassVar, Generic, Literal, TypeVar

import numpy as np

from chinese_electra.common.errors import UserError
from chinese_electra.common.log import NOTICE, logger
from chinese_electra.readers.columns import Columns
from chinese_electra.readers.data_file import DataFile
from chinese_electra.readers.records import Record
from chinese_electra.tasks.features import FeatureEncoder, Features, chunks
from chinese_electra.tasks.metrics import MetricStats, MetricTerm, score_terms
from chinese_electra.tasks.settings import FinetuneSettings, SettingsTable
from chinese_electra.text.letters import text_key

# --- What a kind of task has to provide. Kinds import no torch, so scoring starts at once.

Example = TypeVar("Example")
Prediction = dict[str, Any]
"""One line of `predict`'s output."""
_EXAMPLES_AT_ONCE = 1024
"""Enough to find rows of like length among, and few enough to stream."""
_CHARACTERS_AT_ONCE = 2_000_000


def id_of(example: Any) -> Prediction:
    """A record's `id` goes into its prediction, so that the two files can be joined."""
    return {} if example.id is None else {"id": example.id}


def is_visible(text: str) -> bool:
    """False for a text of nothing but spaces, zero-width marks and control characters, which tokenizers drop."""
    return any(not character.isspace() and unicodedata.category(character) not in ("Cc", "Cf") for character in text)


class Kind(ABC, Generic[Example]):
    name: ClassVar[str]
    auto_class: ClassVar[str]
    predicts: ClassVar[Literal["row", "token", "span", "choice"]]
    metrics: ClassVar[tuple[str, ...]]
    """The first ranks models, unless a task names another."""
    scoring: ClassVar[str]
    """The scoring mode, recorded with each result."""
    no_prediction: ClassVar[Prediction]
    """What `predict` gives for a row with nothing to go on."""
    defaults: ClassVar[SettingsTable] = {}

    def defaults_for(self, examples: Sequence[Example]) -> SettingsTable:
        """`defaults`, as they suit these training examples."""
        return self.defaults

    @abstractmethod
    def recognises(self, file: DataFile) -> bool:
        """Whether a labelled file looks like this kind."""

    @abstractmethod
    def find_columns(self, file: DataFile, *, labelled: bool, paired: bool | None = None) -> Columns:
        """Complete `file.columns`. `paired` says whether there must be a second text, where that is known."""

    @abstractmethod
    def read(self, file: DataFile, columns: Columns) -> Iterator[Example]:
        """One example for each record, in order, with or without a label."""

    def merged(self, examples: list[Example]) -> dict[int, Example]:
        """One example for those that a file spreads over several records, under the index of the first."""
        return dict(enumerate(examples))

    def is_labelled(self, example: Example) -> bool:
        return True

    def has_input(self, example: Example) -> bool:
        return is_visible(self.input_of(example))

    def read_labelled(self, file: DataFile, columns: Columns, *, quiet: bool = False) -> list[Example]:
        examples = self.merged(list(self.read(file, columns))).values()
        labelled = [example for example in examples if self.is_labelled(example)]
        if not labelled:
            raise UserError(
                f"{file.path}: no row has both {columns.text!r} and {columns.label!r}. Check those columns."
            )
        if len(labelled) < len(examples) and not quiet:
            logger.log(
                NOTICE,
                f"{file.path}: {len(examples) - len(labelled):,} examples lack a text or a label, and are left out.",
            )
        return labelled

    @abstractmethod
    def read_predictions(self, file: DataFile, examples: Sequence[Example]) -> list[Prediction]:
        """One prediction for each of the gold file's labelled `examples`, from `predict` or in the official form."""

    @abstractmethod
    def labels(self, examples: Sequence[Example]) -> list[str]:
        """The names of the head's outputs."""

    @abstractmethod
    def encode(
        self, examples: Sequence[Example], feature_encoder: FeatureEncoder, settings: FinetuneSettings
    ) -> list[list[Features]]:
        """The rows of each example, without targets."""

    def encoded(
        self, examples: Sequence[Example], feature_encoder: FeatureEncoder, settings: FinetuneSettings
    ) -> Iterator[tuple[Example, list[Features]]]:
        """Each example with its rows, holding the tokens of only a few at a time."""
        for chunk in self.in_chunks(examples):
            yield from zip(chunk, self.encode(chunk, feature_encoder, settings), strict=True)

    def in_chunks(self, examples: Iterable[Example]) -> Iterator[list[Example]]:
        return chunks(examples, lambda example: len(self.input_of(example)), _CHARACTERS_AT_ONCE, _EXAMPLES_AT_ONCE)

    @abstractmethod
    def training_features(
        self,
        examples: Sequence[Example],
        feature_encoder: FeatureEncoder,
        labels: Sequence[str],
        settings: FinetuneSettings,
    ) -> tuple[list[Features], dict[str, int]]:
        """Rows with targets, and counts of what could not be encoded as given."""

    @abstractmethod
    def decode(
        self,
        example: Example,
        outputs: Sequence[tuple[Features, np.ndarray]],
        labels: Sequence[str],
        settings: FinetuneSettings,
    ) -> Prediction:
        """Turn the probabilities for an example's rows into a prediction."""

    @abstractmethod
    def metric_terms(self, metric: str, example: Example, prediction: Prediction) -> Iterable[MetricTerm]:
        """What one example adds to a metric."""

    def score(self, examples: Sequence[Example], predictions: Sequence[Prediction]) -> dict[str, float]:
        """Metrics from 0 to 100."""
        pairs = list(zip(examples, predictions, strict=True))
        return {
            metric: score_terms(mark for pair in pairs for mark in self.metric_terms(metric, *pair))
            for metric in self.metrics
        }

    def metric_stats(self, metric: str, examples: Sequence[Example], predictions: Sequence[Prediction]) -> MetricStats:
        marks = [self.metric_terms(metric, *pair) for pair in zip(examples, predictions, strict=True)]
        return MetricStats.of([self.group(example) for example in examples], marks)

    @abstractmethod
    def majority(self, train: Sequence[Example], examples: Sequence[Example]) -> list[Prediction]:
        """What a guess that learns next to nothing predicts."""

    @abstractmethod
    def group(self, example: Example) -> str:
        """Examples with the same group stay on one side of a split."""

    def near_copy_key(self, example: Example) -> str:
        """Equal for groups whose texts are the same, however they are spelt."""
        return text_key(self.group(example))

    def input_of(self, example: Example) -> str:
        """All that a model sees of an example. Two examples with the same input are repeats."""
        return self.group(example)

    def label_counts(self, examples: Sequence[Example]) -> Counter[str]:
        """How often each label, or type of entity, occurs."""
        return Counter()

    def stratum(self, example: Example) -> str:
        """A split takes the same share of each stratum."""
        return ""


# --- Pair the records of a file of predictions with the gold examples: by id where both have ids, else by position.


def as_records(file: DataFile, examples: Sequence[Any]) -> DataFile:
    """One JSON object from id to prediction becomes a record for each id. Any other file stays as it is."""
    only, ids = file.sample[0], {example.id for example in examples}
    if (
        file.format != "json"
        or len(file.sample) > 1
        or not all(name in ids or name.isdecimal() for name in only.fields)
    ):
        return file
    records = [replace(only, fields={"id": name, "prediction": value}) for name, value in only.fields.items()]
    return file.made_of(records) if records else file


def match(
    records: Sequence[Record], examples: Sequence[Any], is_labelled: Callable[[Any], bool]
) -> list[tuple[Any, Record]]:
    """Each labelled example with its record, whether or not the unlabelled ones were predicted too."""
    labelled = list(filter(is_labelled, examples))
    filled = [record for record in records if not record.is_blank]
    by_id = {record.id: record for record in filled}
    if None not in by_id and len(by_id) == len(filled):
        wanted = [example.id for example in labelled]
        if len(set(wanted)) == len(wanted) and by_id.keys() >= set(wanted):
            return [(example, by_id[example.id]) for example in labelled]
        for first in (0, 1):  # ids that count the rows, as in CLUE's submissions
            counted = [str(number) for number in range(first, first + len(filled))]
            if by_id.keys() == set(counted):
                records = filled = [by_id[number] for number in counted]
    # `predict` answers even a blank row, which a gold file's reading leaves out.
    with_text = [record for record in filled if record.fields.get("text", record.fields.get("question")) != ""]
    gold_with_text = [example for example in examples if getattr(example, "text", None) != ""]
    for guesses, gold in product((records, filled, with_text), (examples, gold_with_text, labelled)):
        if len(guesses) == len(gold):
            return [pair for pair in zip(gold, guesses, strict=True) if is_labelled(pair[0])]
    raise UserError(
        f"{records[0].path} holds {len(filled):,} predictions and the gold file {len(examples):,} examples. "
        "Give one prediction for each, in the same order or under the gold's `id`."
    )
