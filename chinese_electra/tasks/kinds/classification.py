"""One label for a text, or for a pair of texts."""

import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from chinese_electra.readers.columns import LABEL_NAMES, PAIR_NAMES, TEXT_NAMES, Columns, repeats_like_labels
from chinese_electra.readers.data_file import DataFile
from chinese_electra.readers.records import Record, quote
from chinese_electra.tasks.features import FeatureEncoder, Features
from chinese_electra.tasks.kinds.base import Kind, Prediction, as_records, id_of, match
from chinese_electra.tasks.metrics import MetricTerm
from chinese_electra.tasks.settings import FinetuneSettings, SettingsTable
from chinese_electra.text.letters import text_key

_BLANK = " \t\r\n\xa0\u3000\u200b\ufeff"
# What pandas, a spreadsheet or a Chinese keyboard makes of 1. Codes such as 01 stay as they are.
_RESPELT_NUMBER = re.compile(r"-?\d{1,9}(\.0+|(\.\d+)?[eE]\+0\d)|[０-９]{1,9}")
# What pandas, databases and spreadsheets write for no value.
_MISSING = re.compile(r"NaN|nan|<NA>|(?i:#?n/a|null|\(null\)|\[null\])|\\N|#[A-Z/0]+[!?]")
_MAY_BE_MISSING = ("NA", "None")
"""R and Python write these for no value, and relation extraction for the class of no relation."""
# `nan` is also the ISO 639-3 code of Min Nan.
_LANGUAGE_CODE = re.compile(r"(cmn|yue|wuu|hak|gan|hsn|cjy|cdo|cpx|mnp|lzh|zho|zh|eng|en|jpn|ja|kor|ko)([-_]\w+)*")


@dataclass(frozen=True, slots=True)
class TextExample:
    text: str
    label: str | None = None
    pair: str | None = None
    id: str | None = field(default=None, compare=False)


def _has_language_codes(labels: Iterable[str]) -> bool:
    return any(map(_LANGUAGE_CODE.fullmatch, labels))


def _read_label(record: Record, name: str, *, is_language: bool = False) -> str:
    value = record.fields.get(name)
    # Annotation tools give a list even for one label.
    label = record.as_text(value[0], name) if isinstance(value, list) and len(value) == 1 else record.text(name)
    label = sys.intern(unicodedata.normalize("NFC", label.strip(_BLANK)))
    if _RESPELT_NUMBER.fullmatch(label) and float(label).is_integer():
        return str(int(float(label)))
    return "" if _MISSING.fullmatch(label) and not (is_language and label == "nan") else label


def _name_other_texts(file: DataFile, text: str, label: str | None) -> None:
    """Many files carry a title or keywords that should go unused, so this is said and not refused."""
    others = [
        name for name in file.finder.text_like([text, label]) if not repeats_like_labels(file.finder.values(name))
    ]
    if others:
        file.note(
            f"only {quote(text)} is read, and not {', '.join(map(quote, others[:5]))}. "
            "Choose another with --text-column, or a second with --pair-column."
        )


class Classification(Kind[TextExample]):
    name = "classification"
    auto_class = "AutoModelForSequenceClassification"
    predicts = "row"
    metrics = ("accuracy", "macro_f1")
    scoring = "accuracy; macro F1 over the labels in the gold or the predictions"
    no_prediction: ClassVar[Prediction] = {"text": "", "label": None, "score": None, "truncated": False}
    # A tiny model's [CLS] barely depends on the text at first. At the other kinds' rates it collapses to one label;
    # with quick tokens under slow layers, even an unpretrained one learns.
    defaults: ClassVar[SettingsTable] = {
        "tiny": {"learning_rate": 2e-4, "head_learning_rate": 3e-4, "token_learning_rate": 1e-2}
    }

    def defaults_for(self, examples: Sequence[TextExample]) -> SettingsTable:
        # A pair's label lies in how its texts relate. Quick tokens memorise the training pairs before that is learnt.
        if any(example.pair is not None for example in examples):
            return {**self.defaults, "tiny": {**self.defaults["tiny"], "token_learning_rate": 2e-4}}
        return self.defaults

    def recognises(self, file: DataFile) -> bool:
        return True

    def find_columns(self, file: DataFile, *, labelled: bool, paired: bool | None = None) -> Columns:
        finder, given = file.finder, file.columns
        text = finder.by_name("--text-column", given.text, TEXT_NAMES, given.given())
        pair = None if paired is False else finder.by_name("--pair-column", given.pair, PAIR_NAMES, given.given())
        label = None
        if labelled:
            label = finder.by_name("--label-column", given.label, LABEL_NAMES, [text, pair])
            label = label or finder.only("--label-column", finder.label_like([text, pair]))
        if text is None:
            texts = finder.names if len(finder.names) == 1 and not labelled else finder.text_like([pair, label])
            if len(texts) == 2 and pair is None and (paired or (paired is None and finder.is_headless())):
                pair = texts.pop()
            text = finder.only("--text-column", texts)
        if paired and pair is None:
            pair = finder.only("--pair-column", finder.text_like([text, label]))
        if labelled and not given.text and pair is None:
            _name_other_texts(file, text, label)
        if label and (doubtful := [each for each in _MAY_BE_MISSING if each in finder.values(label)]):
            file.note(f"the labels {quote(doubtful)} are read as classes. If they mean no label, empty those cells.")
        return Columns(text, pair, label)

    def read(self, file: DataFile, columns: Columns) -> Iterator[TextExample]:
        assert columns.text
        # SNLI and OCNLI mark a pair on which their annotators disagreed with "-".
        no_label = {"", "-"} if columns.pair and "entailment" in file.finder.values(columns.label or "") else {""}
        is_language = bool(columns.label) and _has_language_codes(file.finder.values(columns.label or ""))
        for record in file:
            label = _read_label(record, columns.label, is_language=is_language) if columns.label else ""
            pair = record.text(columns.pair).strip() if columns.pair else None
            yield TextExample(record.text(columns.text).strip(), None if label in no_label else label, pair, record.id)

    def is_labelled(self, example: TextExample) -> bool:
        return example.label is not None and bool(example.text or example.pair)

    def read_predictions(self, file: DataFile, examples: Sequence[TextExample]) -> list[Prediction]:
        file = as_records(file, examples)
        finder = file.finder
        name = finder.predicted() or finder.by_name("--predictions", None, LABEL_NAMES)
        if name is None and len(finder.names) > 1:
            raise file.sample[0].error(f"found no 'label' in {quote(file.sample[0].fields)}. Name that column 'label'.")
        predictions, is_language = [], "nan" in self.labels(examples)
        for example, record in match(list(file), examples, self.is_labelled):
            for part, text in (("text", example.text), ("text_pair", example.pair)):
                if name and text is not None and part in record.fields and record.text(part).strip() != text:
                    raise record.error(f"the gold file has another text here, {quote(text)}. Keep the same order.")
            predictions.append({"label": _read_label(record, name or finder.names[0], is_language=is_language)})
        if {prediction["label"] for prediction in predictions}.isdisjoint(labels := self.labels(examples)):
            raise file.sample[0].error(
                f"no prediction is one of the gold labels, {quote(labels)}; found {quote(predictions[0]['label'])}. "
                "Use the same names."
            )
        return predictions

    def labels(self, examples: Sequence[TextExample]) -> list[str]:
        # Numbers in their own order, so that the label "10" is output 10.
        found = {example.label for example in examples if example.label is not None}
        return sorted(found, key=lambda label: (len(label) if label.isdecimal() else np.inf, label))

    def encode(
        self, examples: Sequence[TextExample], feature_encoder: FeatureEncoder, settings: FinetuneSettings
    ) -> list[list[Features]]:
        if settings.long_texts == "cut" or any(example.pair is not None for example in examples):
            return self._cut_rows(examples, feature_encoder, settings)
        texts = feature_encoder.tokenize([example.text for example in examples])
        return [
            feature_encoder.window_features(tokens, settings.max_length, settings.window_overlap) for tokens in texts
        ]

    def _cut_rows(
        self, examples: Sequence[TextExample], feature_encoder: FeatureEncoder, settings: FinetuneSettings
    ) -> list[list[Features]]:
        firsts = feature_encoder.tokenize([example.text for example in examples])
        seconds = feature_encoder.tokenize([example.pair or "" for example in examples])
        groups = []
        for example, first, second in zip(examples, firsts, seconds, strict=True):
            room = feature_encoder.room(settings.max_length, 1 if example.pair is None else 2)
            # The longer text gives way first.
            kept = first.ids[: max(room - len(second.ids), (room + 1) // 2)]
            row = (
                feature_encoder.encode(kept)
                if example.pair is None
                else feature_encoder.encode(kept, second.ids[: room - len(kept)])
            )
            row.truncated = len(first.ids) + len(second.ids) > room
            groups.append([row])
        return groups

    def training_features(
        self,
        examples: Sequence[TextExample],
        feature_encoder: FeatureEncoder,
        labels: Sequence[str],
        settings: FinetuneSettings,
    ) -> tuple[list[Features], dict[str, int]]:
        label_ids: dict[str | None, int] = {label: index for index, label in enumerate(labels)}
        rows = [row for _, (row,) in self.encoded(examples, feature_encoder, replace(settings, long_texts="cut"))]
        for example, row in zip(examples, rows, strict=True):
            row.targets = [label_ids[example.label]]
        return rows, {"truncated_texts": sum(row.truncated for row in rows)}

    def decode(
        self,
        example: TextExample,
        outputs: Sequence[tuple[Features, np.ndarray]],
        labels: Sequence[str],
        settings: FinetuneSettings,
    ) -> Prediction:
        # The surest window decides: in a mean, many windows with nothing to go on would drown it.
        row, probabilities = max(outputs, key=lambda output: output[1].max())
        best = int(probabilities.argmax())
        texts = id_of(example) | {"text": example.text} | ({} if example.pair is None else {"text_pair": example.pair})
        score = round(float(probabilities[best]), 4)
        return {**texts, "label": labels[best], "score": score, "truncated": row.truncated}

    def metric_terms(self, metric: str, example: TextExample, prediction: Prediction) -> list[MetricTerm]:
        hit = example.label == prediction["label"]
        if metric == "accuracy":
            return [("", hit, 1)]
        return [(str(label), hit, 1) for label in (example.label, prediction["label"])]

    def majority(self, train: Sequence[TextExample], examples: Sequence[TextExample]) -> list[Prediction]:
        ((commonest, _),) = Counter(example.label for example in train).most_common(1)
        return [{"label": commonest} for _ in examples]

    def group(self, example: TextExample) -> str:
        return f"{example.text}\t{example.pair or ''}"

    def near_copy_key(self, example: TextExample) -> str:
        """Pairs are often added a second time in the other order."""
        return "\t".join(sorted(map(text_key, filter(None, (example.text, example.pair)))))

    def label_counts(self, examples: Sequence[TextExample]) -> Counter[str]:
        return Counter(example.label for example in examples if example.label is not None)

    def stratum(self, example: TextExample) -> str:
        return example.label or ""
