"""A head with many labels gets a learning rate of its own."""

from dataclasses import replace

import pytest

from chinese_electra.bench.eval_jobs import TaskConfig
from chinese_electra.tasks.catalog import NO_DEFAULTS
from chinese_electra.tasks.kinds.texts import TextExample
from chinese_electra.tasks.settings import ModelTraits, resolve_settings
from tests.tasks.test_subsets import task

TINY, MINI = ModelTraits("electra", 128, 512, 512), ModelTraits("electra", 256, 512, 512)
PUBLISHED_BASE = ModelTraits("electra", 768, 512, None)


def labelled(kind, labels):
    examples = [TextExample(f"文本{at}", label) for at, label in enumerate(labels)]
    return task(kind, train=examples, dev=examples)


def settings(data, traits, **changes):
    return resolve_settings(traits, data.settings_tables(NO_DEFAULTS), changes)


@pytest.mark.parametrize(
    ("kind", "labels", "expected"),
    [
        ("classification", "abcdefghi", [3e-4, None, None]),
        ("classification", "abcdefghij", [2e-3, 2e-3, 1e-3]),
        ("multilabel", [("a",), ("a", "b")], [5e-3, 5e-3, 1e-3]),
    ],
)
def test_the_heads_learning_rate_by_labels_and_model_size(kind, labels, expected):
    data = labelled(kind, labels)
    assert [settings(data, traits).head_learning_rate for traits in (TINY, MINI, PUBLISHED_BASE)] == expected


def test_a_raised_learning_rate_comes_with_bias_correction():
    few, many = (settings(labelled("classification", labels), PUBLISHED_BASE) for labels in ("ab", "abcdefghij"))
    assert (few.bias_correction, many.bias_correction, many.learning_rate) == (False, True, few.learning_rate)


def test_a_fixed_protocol_and_the_users_own_setting_are_kept():
    data = labelled("classification", "abcdefghij")
    assert settings(replace(data, spec=replace(data.spec, adapt_to_data=False)), MINI).head_learning_rate is None
    assert settings(data, MINI, head_learning_rate=1e-4).head_learning_rate == 1e-4


@pytest.mark.parametrize(("labels", "comparable"), [("abcdefghi", True), ("abcdefghij", False)])
def test_scores_from_other_learning_rates_are_not_compared(labels, comparable):
    adapted = labelled("classification", labels)
    fixed = replace(adapted, spec=replace(adapted.spec, adapt_to_data=False))
    first, second = (TaskConfig(data, "dev", {}, {}, {}).conditions for data in (adapted, fixed))
    assert (first == second) == comparable
