"""Entities that overlap, through joint tags and back."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chinese_electra.finetuning import loading
from chinese_electra.readers.columns import Columns
from chinese_electra.tasks.baselines import run_baseline
from chinese_electra.tasks.features import FeatureEncoder
from chinese_electra.tasks.kinds.ner import Ner, TaggedText, predicted_spans
from chinese_electra.tasks.own_files import task_from_files
from chinese_electra.tasks.settings import FinetuneSettings
from tests.tasks import toy

NESTED = FinetuneSettings(nested_entities=True, max_length=16)


@pytest.fixture(scope="module")
def feature_encoder(tmp_path_factory):
    source = str(toy.save_model(tmp_path_factory.mktemp("model")))
    return FeatureEncoder(loading.load_tokenizer(source, loading.load_config(source)))


def round_trip(example, feature_encoder):
    """What a model that has learnt its targets perfectly would predict, and the count of entities that it loses."""
    labels = Ner().output_labels([example], NESTED)
    windows, counts = Ner().training_features([example], feature_encoder, labels, NESTED)
    outputs = [(window, np.eye(len(labels))[np.maximum(window.targets, 0)]) for window in windows]
    return predicted_spans(Ner().decode(example, outputs, labels, NESTED)), counts[
        "entities_that_overlap_or_split_a_token"
    ]


SPANS = st.builds(
    lambda start, length, name: (start, start + length, name),
    st.integers(0, 20),
    st.integers(1, 10),
    st.sampled_from(["甲", "乙", "a|b"]),
)


@given(st.sets(SPANS, min_size=1, max_size=4))
def test_spans_that_nest_cross_or_coincide_all_come_back(feature_encoder, spans):
    assert round_trip(TaggedText("的" * 30, tuple(sorted(spans))), feature_encoder) == (spans, 0)


def test_entities_more_than_four_deep_are_counted_as_lost(feature_encoder):
    spans = tuple((0, end, "甲") for end in range(1, 6))
    assert round_trip(TaggedText("的" * 6, spans), feature_encoder) == (set(spans[1:]), 1)


def test_flat_data_has_the_same_labels_and_targets_either_way(feature_encoder):
    examples = [TaggedText(row["text"], tuple(map(tuple, row["entities"]))) for row in toy.sentences(20)]
    labels = Ner().output_labels(examples, NESTED)
    assert (labels, Ner().adapted_settings(examples, "f1")) == (Ner().labels(examples), {})
    targets = [
        [features.targets for features in Ner().training_features(examples, feature_encoder, labels, settings)[0]]
        for settings in (NESTED, replace(NESTED, nested_entities=False))
    ]
    assert targets[0] == targets[1]


def test_cmeees_form_is_nested_unless_its_task_keeps_a_fixed_protocol(tmp_path):
    def in_cmeees_form(row):
        spans = [
            {"start_idx": start, "end_idx": end - 1, "type": name, "entity": row["text"][start:end]}
            for start, end, name in row["entities"]
        ]
        return row | {"entities": spans}

    path = toy.write_lines(tmp_path / "a.jsonl", map(in_cmeees_form, toy.nested_sentences(60)))
    task = task_from_files(path, None, None, Columns(), None)
    fixed = replace(task, spec=replace(task.spec, adapt_to_data=False))
    assert (task.adapted_settings, fixed.adapted_settings) == ({"nested_entities": True}, {})
    recalls = [
        Ner().score(task.splits["dev"], run_baseline("tf-idf", each, "dev")[0])["recall"] for each in (task, fixed)
    ]
    assert recalls[0] > 90 and recalls[1] <= 200 / 3 + 1e-9
