"""The interface of a kind of task, and how a file of predictions is matched with the gold examples.

A new kind is a subclass of `Kind` in a file of its own, registered in `kinds/__init__.py`. No other code asks which
kind it has been given. Kinds do not import torch, so `score`, `check-data` and ONNX serving start quickly.
"""

import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import numpy as np

from chinese_electra.common.errors import UserError
from chinese_electra.common.log import NOTICE, logger
from chinese_electra.readers.columns import Columns
from chinese_electra.readers.data_file import DataFile
from chinese_electra.readers.records import Record
from chinese_electra.tasks.features import FeatureEncoder, Features, chunks
from chinese_electra.tasks.findings import CheckedFile, Finding
from chinese_electra.tasks.heads import Head
from chinese_electra.tasks.metrics import MetricStats, MetricTerm, Resamplable, score_terms
from chinese_electra.tasks.settings import FinetuneSettings, SettingsTable
from chinese_electra.text.letters import text_key

if TYPE_CHECKING:
    from chinese_electra.tasks.catalog import Task

Example = TypeVar("Example")
Prediction = dict[str, Any]
"""One line of `predict`'s output."""
Outputs = Sequence[tuple[Features, np.ndarray]]
"""Each window of an example, with the model's output for it after the head's activation."""
Confusion = tuple[str | None, str | None]
"""A gold label and the predicted one. None on the side that has no counterpart."""
BaselineResult = tuple[list[Prediction], dict[str, Any]]
"""The predictions, and the settings that the baseline chose."""

# A chunk is large enough to hold sequences of similar length, and small enough to stream.
_CHUNK_EXAMPLES = 1024
_CHUNK_CHARACTERS = 2_000_000
_MOST_SPECIAL_TOKENS = 5


@dataclass(frozen=True)
class Comparison:
    """A prediction beside its example's gold answer, for error analysis."""

    gold: str
    predicted: str
    severity: float
    """0 for a correct prediction. Mistakes are listed by it, highest first."""
    confusions: Sequence[Confusion] = ()


class Kind(ABC, Generic[Example]):
    name: ClassVar[str]
    auto_class: ClassVar[str]
    """The stock Transformers class that loads a fine-tuned model."""
    head: ClassVar[Head]
    hub_task: ClassVar[str]
    """The `pipeline_tag` of a model card."""
    metrics: ClassVar[tuple[str, ...]]
    """The first ranks models, unless a task names another."""
    errors: ClassVar[tuple[str, ...]] = ()
    """The metrics for which lower is better. They cannot rank models."""
    scoring: ClassVar[str]
    """A description of the metrics, recorded with each result."""
    baseline: ClassVar[str]
    """The name of what `fit_baseline` fits."""
    no_prediction: ClassVar[Prediction]
    """What `predict` gives for a record with no text."""
    mistake_headings: ClassVar[tuple[str, str, str]] = ("gold", "predicted", "text")
    defaults: ClassVar[SettingsTable] = {}
    task_keys: ClassVar[tuple[str, ...]] = ()
    """The keys of a task's YAML file that only some kinds take, and this one does."""
    has_named_labels: ClassVar[bool] = False
    """Whether the labels are names that the user chose, such as classes or entity types."""
    has_classes: ClassVar[bool] = False
    """Whether each label applies to an example or not, and so has a weight, a threshold and an average precision."""
    labels_are_offsets: ClassVar[bool] = False
    """Whether editing an example's text would invalidate its labels."""
    extracts_answers: ClassVar[bool] = False
    """Whether the answer is copied from a passage, so that only the question can be edited."""

    # Reading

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
        """Join the examples that a file spreads over several records, each under the index of its first record."""
        return dict(enumerate(examples))

    def read_labelled(self, file: DataFile, columns: Columns, *, quiet: bool = False) -> list[Example]:
        examples = self.merged(list(self.read(file, columns))).values()
        labelled = [example for example in examples if self.is_labelled(example)]
        if not labelled:
            raise UserError(
                f"{file.path}: no row has both {columns.text!r} and {columns.label!r}. Check those columns."
            )
        if (left_out := len(examples) - len(labelled)) and not quiet:
            logger.log(NOTICE, f"{file.path}: {left_out:,} examples lack a text or a label, and are left out.")
        return labelled

    def confirm_kind(self, file: DataFile, columns: Columns, examples: Sequence[Example], remedy: str) -> None:
        """Refuse examples whose labels look like another kind's. `remedy` says how to insist on this kind."""
        return

    def doubts(self, file: DataFile, columns: Columns, examples: Sequence[Example]) -> Iterator[str]:
        """What to tell a user whose file was detected as this kind, and may have been meant otherwise."""
        return iter(())

    @abstractmethod
    def read_predictions(self, file: DataFile, examples: Sequence[Example]) -> list[Prediction]:
        """One prediction for each of the gold file's labelled `examples`, from `predict` or in the official form."""

    # The parts of an example

    @abstractmethod
    def texts(self, example: Example) -> list[str]:
        """The pieces of the model's input that are not empty."""

    @abstractmethod
    def answer(self, example: Example) -> Any:
        """The gold answer, in a form that is equal for examples that agree."""

    @abstractmethod
    def group(self, example: Example) -> str:
        """Examples of one group, such as the questions on a passage, stay on one side of a split."""

    def near_copy_key(self, example: Example) -> str:
        """Equal for groups whose texts differ only in spacing, punctuation, case or width."""
        return text_key(self.group(example))

    def input_of(self, example: Example) -> str:
        """All that a model sees of an example. Two examples with the same input are duplicates."""
        return self.group(example)

    def has_input(self, example: Example) -> bool:
        return has_content(self.input_of(example))

    def is_labelled(self, example: Example) -> bool:
        return True

    def stratum(self, example: Example) -> str:
        """A split takes the same share of each stratum."""
        return ""

    def label_counts(self, examples: Sequence[Example]) -> Counter[str]:
        """How often each label, or entity type, occurs."""
        return Counter()

    def with_short_passage(self, example: Example, characters: int) -> Example | None:
        """The example with its passage cut to `characters`, or None if its answer would not fit."""
        raise UserError(f"passage_characters does not apply to tasks of the kind {self.name}. Remove it.")

    # Settings

    def defaults_for(self, examples: Sequence[Example]) -> SettingsTable:
        """`defaults`, as they suit these training examples."""
        return self.defaults

    def adapted_settings(self, examples: Sequence[Example], metric: str) -> dict[str, Any]:
        """Settings that raise `metric` given something in these training examples, such as rare classes."""
        return {}

    def adapted_learning_rates(self, examples: Sequence[Example]) -> SettingsTable:
        """By model size, where these training examples call for others than the defaults. No baseline reads them."""
        return {}

    def default_metric(self, examples: Sequence[Example]) -> str:
        """The metric that ranks models on a user's own file."""
        return self.metrics[0]

    @property
    def sections(self) -> tuple[str, ...]:
        """This kind's sections of a checkpoint's finetune_defaults.yaml."""
        return (self.name,)

    def section_for(self, examples: Sequence[Example]) -> str:
        return self.name

    # From examples to the model, and back

    @abstractmethod
    def labels(self, examples: Sequence[Example]) -> list[str]:
        """The names of the head's outputs."""

    def output_labels(self, examples: Sequence[Example], settings: FinetuneSettings) -> list[str]:
        """`labels`, with any that the settings add."""
        return self.labels(examples)

    def nothing_to_learn(self, examples: Sequence[Example]) -> str | None:
        """Why no model can be trained on these examples, if none can."""
        labels = self.labels(examples)
        return None if len(labels) > 1 else f"every training example is labelled '{labels[0]}'"

    @abstractmethod
    def encode(
        self, examples: Sequence[Example], feature_encoder: FeatureEncoder, settings: FinetuneSettings
    ) -> list[list[Features]]:
        """The windows of each example, without targets."""

    def encoded(
        self, examples: Sequence[Example], feature_encoder: FeatureEncoder, settings: FinetuneSettings
    ) -> Iterator[tuple[Example, list[Features]]]:
        """Each example with its windows, tokenizing one chunk at a time."""
        for chunk in self.in_chunks(examples):
            for example, windows in zip(chunk, self.encode(chunk, feature_encoder, settings), strict=True):
                for window in windows:
                    window.example = example
                yield example, windows

    def in_chunks(self, examples: Iterable[Example]) -> Iterator[list[Example]]:
        return chunks(examples, lambda example: len(self.input_of(example)), _CHUNK_CHARACTERS, _CHUNK_EXAMPLES)

    def tokens_that_always_fit(self, settings: FinetuneSettings) -> int:
        """An example with no more tokens than this is neither truncated nor split into windows."""
        return settings.max_length - _MOST_SPECIAL_TOKENS

    @abstractmethod
    def training_features(
        self,
        examples: Sequence[Example],
        feature_encoder: FeatureEncoder,
        labels: Sequence[str],
        settings: FinetuneSettings,
    ) -> tuple[list[Features], dict[str, int]]:
        """Sequences with their targets, and counts of what could not be encoded as given."""

    def output_scaling(self, examples: Sequence[Example], labels: Sequence[str]) -> tuple[float, np.ndarray] | None:
        """A scale and a shift for a new head's outputs in training. They are folded into its weights afterwards."""
        return None

    def soft_targets(
        self,
        example: Example,
        teacher: Outputs,
        windows: Sequence[Features],
        labels: Sequence[str],
        feature_encoder: FeatureEncoder,
    ) -> list[np.ndarray]:
        """A teacher's outputs, laid out for each of the student's `windows`. The two may tokenize differently."""
        return [teacher[0][1] for _ in windows]

    @abstractmethod
    def decode(
        self, example: Example, outputs: Outputs, labels: Sequence[str], settings: FinetuneSettings
    ) -> Prediction: ...

    def probabilities(self, example: Example, outputs: Outputs) -> np.ndarray | None:
        """The probability of each of the head's labels for the whole example, where the kind has such a thing."""
        return None

    @abstractmethod
    def stock_example(self, *, paired: bool) -> str:
        """Python that runs a fine-tuned model in stock Transformers, for its card."""

    # For a kind that `has_classes`

    def classes_of(self, example: Example) -> Sequence[str]:
        raise NotImplementedError

    def truth(self, examples: Sequence[Example], labels: Sequence[str]) -> np.ndarray:
        """Whether each label applies to each example, of shape (examples, labels)."""
        truth, label_ids = np.zeros((len(examples), len(labels)), bool), {name: at for at, name in enumerate(labels)}
        for row, example in zip(truth, examples, strict=True):
            row[[label_ids[label] for label in self.classes_of(example) if label in label_ids]] = True
        return truth

    def class_weights(self, examples: Sequence[Example], labels: Sequence[str], rule: str) -> np.ndarray:
        """The weights that the head's loss takes, by the setting `class_weights`."""
        raise NotImplementedError

    def choose_thresholds(
        self, train: Sequence[Example], labels: Sequence[str], probs: np.ndarray, truth: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """From held-out examples: each label's threshold, and the shift of the logits that applies it."""
        raise NotImplementedError

    # Evaluation

    def metric_terms(self, metric: str, example: Example, prediction: Prediction) -> Iterable[MetricTerm]:
        """What one example adds to a metric. A kind with other metrics overrides `score` and `metric_stats`."""
        raise NotImplementedError

    def score(self, examples: Sequence[Example], predictions: Sequence[Prediction]) -> dict[str, float]:
        pairs = list(zip(examples, predictions, strict=True))
        return {
            metric: score_terms(term for pair in pairs for term in self.metric_terms(metric, *pair))
            for metric in self.metrics
        }

    def metric_stats(self, metric: str, examples: Sequence[Example], predictions: Sequence[Prediction]) -> Resamplable:
        terms = [self.metric_terms(metric, *pair) for pair in zip(examples, predictions, strict=True)]
        return MetricStats.of([self.group(example) for example in examples], terms)

    @abstractmethod
    def compare(self, example: Example, prediction: Prediction) -> Comparison: ...

    def analysis(self, examples: Sequence[Example], predictions: Sequence[Prediction]) -> dict[str, Any]:
        """Further tables for the error analysis, each a list of rows under its name."""
        return {}

    def shown_text(self, example: Example) -> str:
        """What stands for an example in the list of mistakes."""
        return " | ".join(self.texts(example))

    @abstractmethod
    def majority(self, train: Sequence[Example], examples: Sequence[Example]) -> list[Prediction]:
        """The predictions of the best guess that ignores the input."""

    @abstractmethod
    def fit_baseline(self, task: "Task", split: str) -> BaselineResult:
        """The strongest baseline without a network. It is deterministic, and chooses no setting on `split`."""

    # check-data

    def check(self, checked: CheckedFile) -> Iterator[Finding]:
        """The findings that only this kind can have, in any labelled file."""
        return iter(())

    def check_training_data(self, checked: CheckedFile) -> Iterator[Finding]:
        """Those that matter only in the file that is trained on."""
        return iter(())

    def salvage(self, checked: CheckedFile, record: Record) -> Example | None:
        """The usable part of a record that `read` refused, with the rest added to `checked.bad_spans`."""
        return None


def id_of(example: Any) -> Prediction:
    """A record's `id` goes into its prediction, so that the two files can be joined."""
    return {} if example.id is None else {"id": example.id}


def has_content(text: str) -> bool:
    """False for a text of nothing but spaces, zero-width marks and control characters, which tokenizers drop."""
    return any(not character.isspace() and unicodedata.category(character) not in ("Cc", "Cf") for character in text)


def repeats(found: str, gold: str) -> bool:
    """Whether a file of predictions has the gold's text. In CSV, `predict` guards a formula with an apostrophe."""
    return found == gold or (found.startswith("'") and found[1:] == gold)


def as_records(file: DataFile, examples: Sequence[Any]) -> DataFile:
    """One JSON object from id to prediction becomes a record for each id. Any other file stays as it is."""
    only, ids = file.sample[0], {example.id for example in examples}
    is_one_object = file.format == "json" and len(file.sample) == 1
    if not (is_one_object and only.fields and all(name in ids or name.isdecimal() for name in only.fields)):
        return file
    return file.made_of([replace(only, fields={"id": key, "prediction": value}) for key, value in only.fields.items()])


def match(
    records: Sequence[Record], examples: Sequence[Any], is_labelled: Callable[[Any], bool]
) -> list[tuple[Any, Record]]:
    """Each labelled example with its prediction's record: by id where both have ids, else by position.

    The unlabelled examples may or may not have been predicted too.
    """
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
    # `predict` answers even a blank row, which is left out of a gold file.
    with_text = [record for record in filled if record.fields.get("text", record.fields.get("question")) != ""]
    gold_with_text = [example for example in examples if getattr(example, "text", None) != ""]
    for predicted, gold in product((records, filled, with_text), (examples, gold_with_text, labelled)):
        if len(predicted) == len(gold):
            return [pair for pair in zip(gold, predicted, strict=True) if is_labelled(pair[0])]
    raise UserError(
        f"{records[0].path} holds {len(filled):,} predictions and the gold file {len(examples):,} examples. "
        "Give one prediction for each, in the same order or under the gold's `id`."
    )
