"""What the kinds that label a whole text, or a pair of texts, have in common: columns, encoding and splitting."""

import re
import sys
import unicodedata
from abc import abstractmethod
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from chinese_electra.readers.columns import LABEL_NAMES, PAIR_NAMES, TEXT_NAMES, Columns, repeats_like_labels
from chinese_electra.readers.data_file import DataFile
from chinese_electra.readers.records import Record, quote
from chinese_electra.tasks.features import FeatureEncoder, Features
from chinese_electra.tasks.findings import CheckedFile, Finding, finding
from chinese_electra.tasks.kinds.base import Kind, Prediction, id_of, match, repeats
from chinese_electra.tasks.label_forms import read_number
from chinese_electra.tasks.settings import FinetuneSettings, SettingsTable
from chinese_electra.text.letters import text_key

_BLANK = " \t\r\n\xa0\u3000\u200b\ufeff"
# What pandas, a spreadsheet or a Chinese keyboard makes of a whole number. Codes such as 01 stay as they are.
_RESPELT_NUMBER = re.compile(r"-?\d{1,9}(\.0+|(\.\d+)?[eE]\+0\d)|[０-９]{1,9}")
MISSING = re.compile(r"NaN|nan|<NA>|(?i:#?n/a|null|\(null\)|\[null\])|\\N|#[A-Z/0]+[!?]")
"""What pandas, databases and spreadsheets write for no value."""


@dataclass(frozen=True, slots=True)
class TextExample:
    text: str
    label: Any = None
    """In the kind's own form, such as a class's name. None for an unlabelled example."""
    pair: str | None = None
    id: str | None = field(default=None, compare=False)


def normalise_label(label: str) -> str:
    label = sys.intern(unicodedata.normalize("NFC", label.strip(_BLANK)))
    return str(int(float(label))) if _RESPELT_NUMBER.fullmatch(label) and float(label).is_integer() else label


def sorted_labels(labels: Iterable[str]) -> list[str]:
    """Numbers in numerical order, so that the label "10" is output 10."""
    return sorted(labels, key=lambda label: (len(label) if label.isdecimal() else sys.maxsize, label))


def read_probabilities(record: Record, labels: Iterable[str]) -> Prediction:
    """What `predict --probabilities` added to a prediction, if anything. With --out, each class has a column."""
    fields = record.fields
    columns = {label: read_number(str(fields[name])) for label in labels if (name := f"prob_{label}") in fields}
    found = fields.get("probabilities", columns if len(columns) > 1 else None)
    are_numbers = isinstance(found, dict) and all(isinstance(value, int | float) for value in found.values())
    return {"probabilities": found} if are_numbers else {}


def unguarded(label: str, known: Container[str]) -> str:
    """In CSV, `predict` puts an apostrophe before a label such as + or @客服, which Excel would take for a formula."""
    return label[1:] if label.startswith("'") and label not in known and label[1:] in known else label


def are_pairs(examples: Iterable[TextExample]) -> bool:
    return any(example.pair is not None for example in examples)


class TextKind(Kind[TextExample]):
    auto_class = "AutoModelForSequenceClassification"
    hub_task = "text-classification"
    baseline = "tf-idf"
    defaults: ClassVar[SettingsTable] = {
        # A tiny model's [CLS] state barely depends on the text at first, and at the other kinds' learning rates it
        # collapses to one label. With a high learning rate for the embeddings and a low one for the encoder, it learns.
        "tiny": {"learning_rate": 2e-4, "head_learning_rate": 3e-4, "token_learning_rate": 1e-2},
        # Half of the other kinds' learning rate, as benchmarks/experiments/finetune_search.py chose for `small`.
        "deep-small": {"learning_rate": 1e-4},
    }

    def find_columns(self, file: DataFile, *, labelled: bool, paired: bool | None = None) -> Columns:
        finder, given = file.finder, file.columns
        text, pair = self.named_texts(file, paired=paired)
        labels = self.find_label_columns(file, [text, pair]) if labelled else []
        if text is None:
            texts = finder.names if len(finder.names) == 1 and not labelled else finder.text_like([pair, *labels])
            if len(texts) == 2 and pair is None and (paired or (paired is None and finder.is_headless())):
                pair = texts.pop()
            text = finder.only("--text-column", texts)
        if paired and pair is None:
            pair = finder.only("--pair-column", finder.text_like([text, *labels]))
        if labelled and not given.text and pair is None:
            _note_unread_texts(file, text, labels)
        return Columns(text, pair, ",".join(labels) or None)

    def named_texts(self, file: DataFile, *, paired: bool | None = None) -> tuple[str | None, str | None]:
        """The columns of the first and the second text, as far as flags and names identify them."""
        finder, given = file.finder, file.columns
        return (
            finder.by_name("--text-column", given.text, TEXT_NAMES, given.given()),
            None if paired is False else finder.by_name("--pair-column", given.pair, PAIR_NAMES, given.given()),
        )

    def find_label_columns(self, file: DataFile, taken: Sequence[str | None]) -> list[str]:
        named = file.finder.by_name("--label-column", file.columns.label, LABEL_NAMES, taken)
        return [named or file.finder.only("--label-column", file.finder.label_like(taken))]

    def example(self, record: Record, columns: Columns, label: Any) -> TextExample:
        assert columns.text
        pair = record.text(columns.pair).strip() if columns.pair else None
        return TextExample(record.text(columns.text).strip(), label, pair, record.id)

    def prediction_column(self, file: DataFile, usual_name: str, other_names: Sequence[str]) -> str:
        finder = file.finder
        name = finder.predicted() or finder.by_name("--predictions", None, (usual_name, *other_names))
        if name is None and len(finder.names) > 1:
            found = quote(file.sample[0].fields)
            raise file.sample[0].error(
                f"found no '{usual_name}' in {found}. Name that column '{usual_name}', or pass --kind if the task is "
                f"not {self.name}."
            )
        return name or finder.names[0]

    def matched_records(self, file: DataFile, examples: Sequence[TextExample]) -> Iterator[Record]:
        """The record of each labelled example's prediction. Where it repeats the text, that has to agree."""
        repeats_texts = len(file.finder.names) > 1
        for example, record in match(list(file), examples, self.is_labelled):
            for name, text in (("text", example.text), ("text_pair", example.pair)):
                if (
                    repeats_texts
                    and text is not None
                    and name in record.fields
                    and not repeats(record.text(name).strip(), text)
                ):
                    raise record.error(f"the gold file has another text here, {quote(text)}. Keep the same order.")
            yield record

    def texts(self, example: TextExample) -> list[str]:
        return [text for text in (example.text, example.pair) if text]

    def answer(self, example: TextExample) -> Any:
        return example.label

    def group(self, example: TextExample) -> str:
        return f"{example.text}\t{example.pair or ''}"

    def near_copy_key(self, example: TextExample) -> str:
        """Pairs are often added a second time in the other order."""
        return "\t".join(sorted(map(text_key, self.texts(example))))

    def is_labelled(self, example: TextExample) -> bool:
        return example.label is not None and bool(example.text or example.pair)

    def defaults_for(self, examples: Sequence[TextExample]) -> SettingsTable:
        # A pair's label depends on how its texts relate. Embeddings with a high learning rate memorise the training
        # pairs before the encoder has learnt that.
        if are_pairs(examples):
            return {**self.defaults, "tiny": {**self.defaults["tiny"], "token_learning_rate": 2e-4}}
        return self.defaults

    def encode(
        self, examples: Sequence[TextExample], feature_encoder: FeatureEncoder, settings: FinetuneSettings
    ) -> list[list[Features]]:
        firsts = feature_encoder.tokenize([example.text for example in examples])
        if settings.long_texts == "windows" and not are_pairs(examples):
            return [feature_encoder.windows(text, settings.max_length, settings.window_overlap) for text in firsts]
        seconds = feature_encoder.tokenize([example.pair or "" for example in examples])
        encoded = []
        for example, first, second in zip(examples, firsts, seconds, strict=True):
            room = feature_encoder.room(settings.max_length, 1 if example.pair is None else 2)
            kept = [first.ids[: max(room - len(second.ids), (room + 1) // 2)]]  # the longer text is truncated first
            if example.pair is not None:
                kept.append(second.ids[: room - len(kept[0])])
            features = feature_encoder.encode(*kept)
            features.truncated = len(first.ids) + len(second.ids) > room
            encoded.append([features])
        return encoded

    def training_features(
        self,
        examples: Sequence[TextExample],
        feature_encoder: FeatureEncoder,
        labels: Sequence[str],
        settings: FinetuneSettings,
    ) -> tuple[list[Features], dict[str, int]]:
        label_ids, sequences = {label: index for index, label in enumerate(labels)}, []
        for example, (features,) in self.encoded(examples, feature_encoder, replace(settings, long_texts="cut")):
            features.targets = self.targets(example, label_ids)
            sequences.append(features)
        return sequences, {"truncated_texts": sum(features.truncated for features in sequences)}

    @abstractmethod
    def targets(self, example: TextExample, label_ids: Mapping[str, int]) -> list[Any]: ...

    def counts_in_order(self, examples: Sequence[TextExample], labels: Sequence[str]) -> np.ndarray:
        counts = self.label_counts(examples)
        return np.array([counts[label] for label in labels])

    def echo(self, example: TextExample) -> Prediction:
        """The part of a prediction that repeats the input."""
        return id_of(example) | {"text": example.text} | ({} if example.pair is None else {"text_pair": example.pair})

    def stock_example(self, *, paired: bool, options: str = "") -> str:
        text = '{"text": "今天天气很好。", "text_pair": "今天是晴天。"}' if paired else '"这家酒店的房间很干净。"'
        return (
            "from transformers import pipeline\n\n"
            'model = "."  # this folder, or its name on the hub\n'
            f'print(pipeline("text-classification", model{options})({text}))'
        )

    def check_for_one_label(self, checked: CheckedFile) -> Iterator[Finding]:
        if self.nothing_to_learn(checked.examples):
            place = checked.place(checked.items[0].record, quote(checked.examples[0].label))
            message, remedy = (
                "Rows, all with one and the same label",
                "There is nothing to learn. Check --label-column and --kind.",
            )
            yield from finding("one_label", "warning", [place], message, remedy, len(checked.items))


def _note_unread_texts(file: DataFile, text: str, labels: Sequence[str]) -> None:
    """Many files have a title or keywords that should go unused, so this is a note and not an error."""
    finder = file.finder
    others = [name for name in finder.text_like([text, *labels]) if not repeats_like_labels(finder.values(name))]
    if others:
        file.note(
            f"only {quote(text)} is read, and not {', '.join(map(quote, others[:5]))}. "
            "Choose another with --text-column, or a second with --pair-column."
        )
