"""Named entities, as spans of characters. The model tags tokens with `B-`, `I-` and `O`.

Entities that overlap are put in layers, the outermost first, and a token that has tags in several layers gets one joint
tag, such as `I-ORG|B-LOC` (Alex et al. 2007). The model is then still a stock token classifier. To decode, the joint
tags' probabilities are summed into each layer's own tags.
"""

import re
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import pairwise, product, zip_longest
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from chinese_electra.common.errors import UserError
from chinese_electra.readers.columns import ENTITY_NAMES, TEXT_NAMES, Columns, is_named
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
from chinese_electra.tasks.findings import CheckedFile, Finding, Place, finding
from chinese_electra.tasks.heads import TokenHead
from chinese_electra.tasks.kinds.base import (
    BaselineResult,
    Comparison,
    Confusion,
    Kind,
    Outputs,
    Prediction,
    as_records,
    id_of,
    match,
    repeats,
)
from chinese_electra.tasks.metrics import MetricTerm
from chinese_electra.tasks.settings import FinetuneSettings, SettingsTable

if TYPE_CHECKING:
    from chinese_electra.tasks.catalog import Task

_MOST_LAYERS = 4
_BETWEEN_LAYERS = re.compile(r"\|(?=[BI]-|O\|)")
_STOCK_EXAMPLE = """\
from transformers import pipeline

model = "."  # this folder, or its name on the hub
print(pipeline("token-classification", model, aggregation_strategy="simple")("李明在北京大学工作。"))"""


@dataclass(frozen=True)
class TaggedText:
    text: str
    entities: tuple[Span, ...] = ()
    id: str | None = field(default=None, compare=False)


def _read_entities(record: Record, text: str, value: Any, find_count: Callable[[], str]) -> tuple[Span, ...]:
    """`find_count` says how the file's offsets count, and is called only where that matters."""
    spans = set()
    for start, end, entity_type, mention in written_spans(record, value):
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
        if found is None or not entity_type:
            advice = " If an emoji or CRLF was counted otherwise, pass --offsets." if counts_differ(text, end) else ""
            raise record.error(
                f"the entity {quote([start, end, entity_type])} has no type, or is not within the text's {len(text)} "
                f"characters. Correct it: offsets count from 0, and the end is exclusive.{advice}"
            )
        start, end = trim_span(text, *found)
        if start < end:
            spans.add((start, end, entity_type))
    return tuple(sorted(spans))


def tag_tokens(example: TaggedText, offsets: Sequence[tuple[int, int]]) -> list[str]:
    """Tag each token that an entity touches. Of entities that overlap, the first and then the longest is kept."""
    starts, ends = (array("I", (pair[side] for pair in offsets)) for side in (0, 1))
    tags = ["O"] * len(offsets)
    for start, end, entity_type in sorted(example.entities, key=lambda span: (span[0], -span[1])):
        first, stop = bisect_right(ends, start), bisect_left(starts, end)
        if first < stop and tags[first] == "O":
            tags[first:stop] = [f"B-{entity_type}", *[f"I-{entity_type}"] * (stop - first - 1)]
    return tags


def in_layers(example: TaggedText) -> list[TaggedText]:
    """Copies of an example, each with entities that do not overlap. Each entity is in the first that has room."""
    layers: list[list[Span]] = [[]]
    for span in sorted(example.entities, key=lambda span: (span[0], -span[1], span[2])):
        if (layer := next((each for each in layers if not each or each[-1][1] <= span[0]), None)) is None:
            layers.append(layer := [])
        layer.append(span)
    return [replace(example, entities=tuple(layer)) for layer in layers[:_MOST_LAYERS]]


def _joint_tag(tags: Sequence[str]) -> str:
    depth = max((layer + 1 for layer, tag in enumerate(tags) if tag != "O"), default=1)
    return "|".join(tags[:depth])


def _joint_tags_of(example: TaggedText) -> Iterator[str]:
    """Every joint tag that any tokenizer could need: each stack of types, with `B-` or `I-` in each layer."""
    if len(layers := in_layers(example)) == 1:
        return
    characters = [(index, index + 1) for index in range(len(example.text))]
    for stack in set(zip(*([tag[2:] for tag in tag_tokens(layer, characters)] for layer in layers), strict=True)):
        if any(stack[1:]):
            yield from map(_joint_tag, product(*([f"B-{name}", f"I-{name}"] if name else ["O"] for name in stack)))


def _tag_with_layers(example: TaggedText, offsets: Offsets, known: Container[str]) -> list[str]:
    """A token across the edges of several entities may have a stack with no joint tag. It keeps its outer tag."""
    stacks = zip(*(tag_tokens(layer, offsets) for layer in in_layers(example)), strict=True)
    return [tag if (tag := _joint_tag(stack)) in known else stack[0] for stack in stacks]


def _split_layers(tags: Iterable[str]) -> list[tuple[str, ...]]:
    """From a joint tag for each position, each layer's tag for each position."""
    return list(zip_longest(*map(_split_joint_tag, tags), fillvalue="O"))


@lru_cache(maxsize=4096)
def _split_joint_tag(tag: str) -> tuple[str, ...]:
    return tuple(_BETWEEN_LAYERS.split(tag))


@lru_cache(maxsize=8)
def _layer_matrices(labels: tuple[str, ...]) -> list[np.ndarray]:
    """For each layer, the matrix that sums the labels' probabilities into those of the plain tags, which come first."""
    plain = [label for label in labels if len(_split_joint_tag(label)) == 1]
    return [np.equal.outer(np.array(layer), np.array(plain)).astype(np.float32) for layer in _split_layers(labels)]


@lru_cache(maxsize=8)
def _continuation_matrix(labels: tuple[str, ...]) -> np.ndarray:
    """Moves the probability of each `B-` to its `I-`, in every layer."""
    inside = ["|".join(re.sub("^B-", "I-", tag) for tag in _split_joint_tag(label)) for label in labels]
    return np.equal.outer(np.array(inside), np.array(labels)).astype(np.float32)


def tagged_spans(text: str, offsets: Sequence[tuple[int, int]], tags: Sequence[str]) -> list[Span]:
    spans = [
        (*trim_span(text, offsets[first][0], offsets[stop - 1][1]), entity_type)
        for first, stop, entity_type in tags_to_spans(tags)
    ]
    return [span for span in spans if span[0] < span[1]]


def entity_prediction(text: str, spans: Iterable[Span]) -> Prediction:
    entities = [{"start": start, "end": end, "type": name, "text": text[start:end]} for start, end, name in spans]
    return {"text": text, "entities": entities}


def predicted_spans(prediction: Prediction) -> set[Span]:
    return {(entity["start"], entity["end"], entity["type"]) for entity in prediction["entities"]}


def _owned_offsets(windows: Iterable[Features]) -> Offsets:
    """The offsets of each token of a text, once."""
    return Offsets(offset for window in windows for offset in window.offsets[window.owned.start : window.owned.stop])


def _owned_probs(outputs: Outputs) -> np.ndarray:
    """The tag probabilities of each token of a text, from the window in which it has the most context."""
    return np.concatenate(
        [probs[window.text_start :][window.owned.start : window.owned.stop] for window, probs in outputs]
    )


class Ner(Kind[TaggedText]):
    name = "ner"
    auto_class = "AutoModelForTokenClassification"
    head = TokenHead()
    hub_task = "token-classification"
    baseline = "tf-idf"
    mistake_headings = ("missed", "wrongly found", "text")
    task_keys = ("corrections",)
    has_named_labels = True
    labels_are_offsets = True
    metrics = ("f1", "precision", "recall", "mention_macro_f1")
    scoring = (
        "micro F1 over exact character spans and types, tags read as conlleval does; "
        "mention_macro_f1 is CLUENER's mean over types, of each text's set of mentions"
    )
    no_prediction: ClassVar[Prediction] = {"text": "", "entities": []}
    # Short sequences in small batches give a tiny model more updates for the same tokens.
    defaults: ClassVar[SettingsTable] = {"tiny": {"batch_size": 8, "max_length": 64}}

    def recognises(self, file: DataFile) -> bool:
        def holds_spans(value: Any) -> bool:
            first = value[0] if isinstance(value, list) and value else value
            return isinstance(first, list | dict)

        names = [name for name in file.finder.names if name == file.columns.label]
        names = names or [name for name in file.finder.names if is_named(name, ENTITY_NAMES)]
        values = [record.fields.get(name) for record in file.sample for name in names]
        filled = [value for value in values if value != []]
        return any(map(holds_spans, filled)) if filled else bool(values)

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
            if text_name and not repeats(text := record.text(text_name), example.text):
                raise record.error(
                    f"found {quote(text)} where the gold file has {quote(example.text)}. "
                    "Keep the same texts in the same order."
                )
            spans = _read_entities(record, example.text, record.fields.get(name), find_count)
            predictions.append(entity_prediction(example.text, spans))
        return predictions

    def texts(self, example: TaggedText) -> list[str]:
        return [example.text] if example.text else []

    def answer(self, example: TaggedText) -> tuple[Span, ...]:
        return example.entities

    def group(self, example: TaggedText) -> str:
        return example.text

    def stratum(self, example: TaggedText) -> str:
        return " ".join(sorted(self.label_counts([example])))

    def label_counts(self, examples: Sequence[TaggedText]) -> Counter[str]:
        return Counter(entity_type for example in examples for _, _, entity_type in example.entities)

    def adapted_settings(self, examples: Sequence[TaggedText], metric: str) -> dict[str, Any]:
        return {"nested_entities": True} if any(map(_first_overlap, examples)) else {}

    def labels(self, examples: Sequence[TaggedText]) -> list[str]:
        return ["O", *(f"{role}-{entity_type}" for entity_type in sorted(self.label_counts(examples)) for role in "BI")]

    def output_labels(self, examples: Sequence[TaggedText], settings: FinetuneSettings) -> list[str]:
        joint = {tag for example in examples for tag in _joint_tags_of(example)} if settings.nested_entities else ()
        return [*self.labels(examples), *sorted(joint)]

    def encode(
        self, examples: Sequence[TaggedText], feature_encoder: FeatureEncoder, settings: FinetuneSettings
    ) -> list[list[Features]]:
        texts = feature_encoder.tokenize([example.text for example in examples])
        return [feature_encoder.windows(tokens, settings.max_length, settings.window_overlap) for tokens in texts]

    def training_features(
        self,
        examples: Sequence[TaggedText],
        feature_encoder: FeatureEncoder,
        labels: Sequence[str],
        settings: FinetuneSettings,
    ) -> tuple[list[Features], dict[str, int]]:
        label_ids = {label: index for index, label in enumerate(labels)}
        sequences, inexact, windowed = [], 0, 0
        for example, windows in self.encoded(examples, feature_encoder, settings):
            offsets = _owned_offsets(windows)
            if settings.nested_entities and _first_overlap(example):
                tags = _tag_with_layers(example, offsets, label_ids)
                layers: Sequence[Sequence[str]] = _split_layers(tags)
            else:
                layers = [tags := tag_tokens(example, offsets)]
            encoded = {span for layer in layers for span in tagged_spans(example.text, offsets, layer)}
            inexact += len(set(example.entities) - encoded)
            windowed += len(windows) > 1
            remaining = iter(tags)
            for window in windows:
                window.targets = targets = [IGNORED] * len(window.ids)
                for index in window.owned:
                    targets[window.text_start + index] = label_ids[next(remaining)]
            sequences += [window for window in windows if window.owned]
        return sequences, {"windowed_texts": windowed, "entities_that_overlap_or_split_a_token": inexact}

    def soft_targets(
        self,
        example: TaggedText,
        teacher: Outputs,
        windows: Sequence[Features],
        labels: Sequence[str],
        feature_encoder: FeatureEncoder,
    ) -> list[np.ndarray]:
        """A token takes the tags of the teacher's token at its first character. Inside that token, `B-` is `I-`."""
        probs, offsets = _owned_probs(teacher), _owned_offsets(window for window, _ in teacher)
        starts, ends = np.array([trim_span(example.text, *offset) for offset in offsets], int).reshape(-1, 2).T
        found = []
        for window in windows:
            own = np.array([trim_span(example.text, *offset)[0] for offset in _owned_offsets([window])])
            targets = np.zeros((len(window.ids), len(labels)), np.float16)
            if len(probs):
                source = np.searchsorted(ends, own, "right").clip(max=len(probs) - 1)
                mapped, is_inside = probs[source], starts[source] < own
                mapped[is_inside] = mapped[is_inside] @ _continuation_matrix(tuple(labels))
                targets[window.text_start :][window.owned.start : window.owned.stop] = mapped
            found.append(targets)
        return found

    def decode(
        self, example: TaggedText, outputs: Outputs, labels: Sequence[str], settings: FinetuneSettings
    ) -> Prediction:
        joint_probs, matrices = _owned_probs(outputs), _layer_matrices(tuple(labels))
        offsets, spans = _owned_offsets(window for window, _ in outputs), []
        for matrix in matrices:
            probs = joint_probs @ matrix if len(matrices) > 1 else joint_probs
            if settings.constrain_tags:
                best = likeliest_well_formed(np.log(probs.clip(min=1e-30, out=probs), out=probs))
            else:
                best = probs.argmax(-1).tolist()
            spans += tagged_spans(example.text, offsets, [labels[index] for index in best])
        return id_of(example) | entity_prediction(example.text, sorted(set(spans)) if len(matrices) > 1 else spans)

    def stock_example(self, *, paired: bool) -> str:
        return _STOCK_EXAMPLE

    def metric_terms(self, metric: str, example: TaggedText, prediction: Prediction) -> list[MetricTerm]:
        gold, predicted = set(example.entities), predicted_spans(prediction)
        if metric == "mention_macro_f1":
            sides = [{(span[2], example.text[span[0] : span[1]]) for span in spans} for spans in (gold, predicted)]
            shared = sides[0] & sides[1]
            return [(mention[0], mention in shared, 1) for side in sides for mention in sorted(side)]
        hits = len(gold & predicted)
        if metric == "f1":
            return [("", 2 * hits, len(gold) + len(predicted))]
        return [("", hits, len(predicted if metric == "precision" else gold))]

    def compare(self, example: TaggedText, prediction: Prediction) -> Comparison:
        """A missed entity is confused with a spurious one at the same offsets, and else with nothing."""
        gold, predicted = set(example.entities), predicted_spans(prediction)
        missed, spurious = sorted(gold - predicted), sorted(predicted - gold)
        confusions: list[Confusion] = [(entity_type, entity_type) for *_, entity_type in gold & predicted]
        unmatched = list(spurious)
        for start, end, entity_type in missed:
            mistaken = next((span for span in unmatched if span[:2] == (start, end)), None)
            confusions.append((entity_type, mistaken[2] if mistaken else None))
            if mistaken:
                unmatched.remove(mistaken)
        confusions += [(None, entity_type) for *_, entity_type in unmatched]

        def shown(spans: list[Span]) -> str:
            return ", ".join(f"{example.text[start:end]}/{entity_type}" for start, end, entity_type in spans)

        return Comparison(shown(missed), shown(spurious), len(missed) + len(spurious), confusions)

    def majority(self, train: Sequence[TaggedText], examples: Sequence[TaggedText]) -> list[Prediction]:
        return [entity_prediction(example.text, []) for example in examples]

    def fit_baseline(self, task: "Task", split: str) -> BaselineResult:
        from chinese_electra.tasks import tf_idf  # scikit-learn is slow to import

        return tf_idf.fit_and_predict(tf_idf.NestedTagger if task.adapted_settings else tf_idf.Tagger, task, split)

    def check(self, checked: CheckedFile) -> Iterator[Finding]:
        yield from finding(
            "bad_spans",
            "error",
            checked.bad_spans,
            "Entities that do not fit their text",
            "Correct them: finetune stops at the first. Offsets count characters from 0, and ends are exclusive.",
        )
        overlaps = [
            checked.place(item.record, found) for item in checked.items if (found := _first_overlap(item.example))
        ]
        yield from finding(
            "overlapping_entities",
            "note",
            overlaps,
            "Texts with entities that overlap",
            "All are trained on and predicted, as nested entities. If an overlap is a mistake, keep one of them.",
        )
        path = str(checked.file.path)
        yield from finding(
            "broken_tags",
            "warning",
            [Place(path, place, quote(tags)) for item in checked.items for place, tags in item.record.broken_tags],
            "Entities whose tags break the scheme, such as an I- that continues nothing",
            "Each is read as an entity, as conlleval reads it. Check where it should begin and end.",
        )

    def check_training_data(self, checked: CheckedFile) -> Iterator[Finding]:
        if not any(example.entities for example in checked.examples):
            place = checked.place(checked.items[0].record, "no entities")
            remedy = "There is nothing to learn. Check --label-column and --kind."
            yield from finding("one_label", "warning", [place], "Rows, all with no entity", remedy, len(checked.items))

    def salvage(self, checked: CheckedFile, record: Record) -> TaggedText | None:
        """Read the record's spans one at a time, to find all that are bad. None if the fault lies elsewhere."""
        name = checked.columns.label
        assert name

        def read(spans: Any) -> TaggedText:
            one = replace(record, fields=record.fields | {name: spans})
            return next(self.read(checked.file.narrowed_to(iter([one])), checked.columns))

        try:
            bare = read([])
        except UserError:
            return None
        # If it is unclear how the whole file counts offsets, that is raised here, and not blamed on each span.
        checked.file.offset_count(checked.columns.text or "", name)
        good: set[Span] = set()
        for spans in _one_at_a_time(record.fields.get(name)):
            try:
                good.update(read(spans).entities)
            except UserError as error:
                checked.bad_spans.append(checked.refusal(record, error))
        return replace(bare, entities=tuple(sorted(good)))


def _first_overlap(example: TaggedText) -> str | None:
    for first, second in pairwise(example.entities):  # sorted, so if any two overlap then two neighbours do
        if second[0] < first[1]:
            return " and ".join(
                f"{quote(example.text[slice(*span[:2])])} {quote(list(span))}" for span in (first, second)
            )
    return None


def _one_at_a_time(spans: Any) -> list[Any]:
    if isinstance(spans, list):
        return [[span] for span in spans]
    try:  # CLUENER: type → mention → offsets
        return [{name: {text: [at]}} for name, found in spans.items() for text in found for at in found[text]]
    except (AttributeError, TypeError, IndexError):
        return [spans]
