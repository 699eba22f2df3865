"""Named entities, as spans of characters. The model tags tokens with `B-`, `I-` and `O`."""

from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import numpy as np

from chinese_electra.readers.columns import ENTITY_NAMES, TEXT_NAMES, Columns, fold
from chinese_electra.readers.data_file import DataFile
from chinese_electra.readers.records import Record, quote
from chinese_electra.readers.spans import (
    Span,
    counts_differ,
    find_mention,
    in_characters,
    likeliest_well_formed,
    tags_to_spans,
    written_spans,
)
from chinese_electra.tasks.features import IGNORED, FeatureEncoder, Features, Offsets, trim_span
from chinese_electra.tasks.kinds.base import Kind, Prediction, as_records, id_of, match
from chinese_electra.tasks.metrics import MetricTerm
from chinese_electra.tasks.settings import FinetuneSettings, SettingsTable


@dataclass(frozen=True)
class TaggedText:
    text: str
    entities: tuple[Span, ...] = ()
    id: str | None = field(default=None, compare=False)


def _read_entities(record: Record, text: str, value: Any, find_count: Callable[[], str]) -> tuple[Span, ...]:
    """`find_count` says how the file's offsets count, and is called only where that matters."""
    spans = set()
    for start, end, kind, mention in written_spans(record, value):
        count = find_count() if counts_differ(text, end) else "characters"
        found = (
            in_characters(text, start, end, count)
            if mention is None
            else find_mention(text, start, end, mention, count)
        )
        if found is None and mention is not None:
            raise record.error(
                f"the entity {quote(mention)} is not at {start} to {end}, where the text has "
                f"{quote(text[start:end])}. Correct its offsets, which count characters from 0."
            )
        if found is None or not kind:
            advice = " If an emoji or CRLF was counted otherwise, pass --offsets." if counts_differ(text, end) else ""
            raise record.error(
                f"the entity {quote([start, end, kind])} has no type, or is not within the text's {len(text)} "
                f"characters. Correct it: offsets count from 0, and the end is exclusive.{advice}"
            )
        start, end = trim_span(text, *found)
        if start < end:
            spans.add((start, end, kind))
    return tuple(sorted(spans))


def tag_tokens(example: TaggedText, offsets: Sequence[tuple[int, int]]) -> list[str]:
    """Tag each token that an entity touches. Of entities that overlap, the first and then the longest is kept."""
    starts, ends = (array("I", (pair[side] for pair in offsets)) for side in (0, 1))
    tags = ["O"] * len(offsets)
    for start, end, kind in sorted(example.entities, key=lambda span: (span[0], -span[1])):
        first, stop = bisect_right(ends, start), bisect_left(starts, end)
        if first < stop and tags[first] == "O":
            tags[first:stop] = [f"B-{kind}", *[f"I-{kind}"] * (stop - first - 1)]
    return tags


def tagged_spans(text: str, offsets: Sequence[tuple[int, int]], tags: Sequence[str]) -> list[Span]:
    spans = [(*trim_span(text, offsets[a][0], offsets[b - 1][1]), kind) for a, b, kind in tags_to_spans(tags)]
    return [span for span in spans if span[0] < span[1]]


def entity_prediction(text: str, spans: Iterable[Span]) -> Prediction:
    entities = [{"start": start, "end": end, "type": kind, "text": text[start:end]} for start, end, kind in spans]
    return {"text": text, "entities": entities}


def _owned_offsets(rows: Iterable[Features]) -> Offsets:
    return Offsets(offset for row in rows for offset in row.offsets[row.owned.start : row.owned.stop])


class Ner(Kind[TaggedText]):
    name = "ner"
    auto_class = "AutoModelForTokenClassification"
    predicts = "token"
    metrics = ("f1", "precision", "recall", "mention_macro_f1")
    scoring = (
        "micro F1 over exact character spans and types, tags read as conlleval does; "
        "mention_macro_f1 is CLUENER's mean over types, of each text's set of mentions"
    )
    no_prediction: ClassVar[Prediction] = {"text": "", "entities": []}
    # Short rows in small batches give a tiny model more updates for the same tokens.
    defaults: ClassVar[SettingsTable] = {"tiny": {"batch_size": 8, "max_length": 64}}

    def recognises(self, file: DataFile) -> bool:
        def holds_spans(value: Any) -> bool:
            first = value[0] if isinstance(value, list) and value else value
            return isinstance(first, list | dict)

        known = " ".join(ENTITY_NAMES).split()
        names = [name for name in file.finder.names if name == file.columns.label or fold(name) in known]
        names = [file.columns.label] if file.columns.label in names else names
        values = [record.fields.get(name) for record in file.sample for name in names]
        return any(value != [] and holds_spans(value) for value in values) or (
            bool(values) and all(v == [] for v in values)
        )

    def find_columns(self, file: DataFile, *, labelled: bool, paired: bool | None = None) -> Columns:
        finder, given = file.finder, file.columns
        text = finder.by_name("--text-column", given.text, TEXT_NAMES)
        text = text or finder.only("--text-column", finder.text_like([]))
        if not labelled:
            return Columns(text)
        label = finder.by_name("--label-column", given.label, ENTITY_NAMES) or finder.only("--label-column", [])
        return Columns(text, label=label)

    def read(self, file: DataFile, columns: Columns) -> Iterator[TaggedText]:
        assert columns.text
        find_count = partial(file.offset_count, columns.text, columns.label or "")
        for record in file:
            text = record.text(columns.text)
            spans = record.fields.get(columns.label) if columns.label else None
            yield TaggedText(text, _read_entities(record, text, spans, find_count), record.id)

    def read_predictions(self, file: DataFile, examples: Sequence[TaggedText]) -> list[Prediction]:
        """They need not repeat the text, and CLUENER's do not."""
        file = as_records(file, examples)
        finder = file.finder
        name = finder.predicted() or finder.by_name("--predictions", None, ENTITY_NAMES)
        if name is None:
            raise file.sample[0].error(f"found no 'entities' in {quote(file.sample[0].fields)}. Name that field so.")
        text_name = finder.by_name("--predictions", None, TEXT_NAMES)
        find_count = partial(file.offset_count, text_name or "", name)
        predictions = []
        for example, record in match(list(file), examples, self.is_labelled):
            if text_name and (text := record.text(text_name)) != example.text:
                raise record.error(
                    f"found {quote(text)} where the gold file has {quote(example.text)}. "
                    "Keep the same texts in the same order."
                )
            spans = _read_entities(record, example.text, record.fields.get(name), find_count)
            predictions.append(entity_prediction(example.text, spans))
        return predictions

    def labels(self, examples: Sequence[TaggedText]) -> list[str]:
        kinds = sorted({kind for example in examples for _, _, kind in example.entities})
        return ["O", *(f"{role}-{kind}" for kind in kinds for role in "BI")]

    def encode(
        self, examples: Sequence[TaggedText], feature_encoder: FeatureEncoder, settings: FinetuneSettings
    ) -> list[list[Features]]:
        texts = feature_encoder.tokenize([example.text for example in examples])
        return [
            feature_encoder.window_features(tokens, settings.max_length, settings.window_overlap) for tokens in texts
        ]

    def training_features(
        self,
        examples: Sequence[TaggedText],
        feature_encoder: FeatureEncoder,
        labels: Sequence[str],
        settings: FinetuneSettings,
    ) -> tuple[list[Features], dict[str, int]]:
        label_ids = {label: index for index, label in enumerate(labels)}
        rows, inexact, windowed = [], 0, 0
        for example, group in self.encoded(examples, feature_encoder, settings):
            offsets = _owned_offsets(group)
            tags = tag_tokens(example, offsets)
            inexact += len(set(example.entities) - set(tagged_spans(example.text, offsets, tags)))
            windowed += len(group) > 1
            remaining = iter(tags)
            for row in group:
                row.targets = [IGNORED] * len(row.ids)
                for index in row.owned:
                    row.targets[row.first + index] = label_ids[next(remaining)]
            rows += [row for row in group if row.owned]
        return rows, {"windowed_texts": windowed, "entities_that_overlap_or_split_a_token": inexact}

    def decode(
        self,
        example: TaggedText,
        outputs: Sequence[tuple[Features, np.ndarray]],
        labels: Sequence[str],
        settings: FinetuneSettings,
    ) -> Prediction:
        probabilities = np.concatenate([found[row.first :][row.owned.start : row.owned.stop] for row, found in outputs])
        if settings.constrain_tags:
            best = likeliest_well_formed(np.log(probabilities.clip(min=1e-30, out=probabilities), out=probabilities))
        else:
            best = probabilities.argmax(-1).tolist()
        tags = [labels[index] for index in best]
        offsets = _owned_offsets(row for row, _ in outputs)
        return id_of(example) | entity_prediction(example.text, tagged_spans(example.text, offsets, tags))

    def metric_terms(self, metric: str, example: TaggedText, prediction: Prediction) -> list[MetricTerm]:
        gold = set(example.entities)
        guessed = {(entity["start"], entity["end"], entity["type"]) for entity in prediction["entities"]}
        if metric == "mention_macro_f1":
            mentions = [{(kind, example.text[start:end]) for start, end, kind in spans} for spans in (gold, guessed)]
            return [
                (each[0], each in mentions[0] and each in mentions[1], 1) for side in mentions for each in sorted(side)
            ]
        hits = len(gold & guessed)
        if metric == "f1":
            return [("", 2 * hits, len(gold) + len(guessed))]
        return [("", hits, len(guessed if metric == "precision" else gold))]

    def majority(self, train: Sequence[TaggedText], examples: Sequence[TaggedText]) -> list[Prediction]:
        return [entity_prediction(example.text, []) for example in examples]

    def group(self, example: TaggedText) -> str:
        return example.text

    def label_counts(self, examples: Sequence[TaggedText]) -> Counter[str]:
        return Counter(kind for example in examples for _, _, kind in example.entities)

    def stratum(self, example: TaggedText) -> str:
        return " ".join(sorted({kind for _, _, kind in example.entities}))
