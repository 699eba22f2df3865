"""Class weights, thresholds and average precision, against scikit-learn's."""

import random
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, f1_score
from sklearn.svm import LinearSVC
from sklearn.utils.class_weight import compute_class_weight

from chinese_electra import UserError, score
from chinese_electra.tasks import rare_classes, sparse_models
from chinese_electra.tasks.baselines import run_baseline
from chinese_electra.tasks.kinds.classification import Classification, TextExample
from tests.tasks import toy
from tests.tasks.test_subsets import task

EXAMPLES = [TextExample(str(at), label) for at, label in enumerate("a" * 90 + "b" * 8 + "c" * 2)]


def test_balanced_weights_are_scikit_learns_and_others_keep_the_scale_of_the_loss():
    def weights(rule):
        return Classification().class_weights(EXAMPLES, "abc", rule)

    expected = compute_class_weight("balanced", classes=np.array(list("abc")), y=[each.label for each in EXAMPLES])
    assert weights("balanced") == pytest.approx(expected)
    assert weights("sqrt") / weights("sqrt")[0] == pytest.approx(np.sqrt(expected / expected[0]))
    assert weights("b=3, c=2") == pytest.approx(np.array([1, 3, 2]) / 1.18)
    for rule, message in [("balance", "Did you mean 'balanced'"), ("d=2", "Unknown label"), ("b=-1", "above 0")]:
        with pytest.raises(UserError, match=message):
            weights(rule)


@pytest.mark.parametrize(
    ("counts", "unequal"), [([980, 20], True), ([196, 4], True), ([500, 500, 1], False), ([300, 40], False)]
)
def test_a_stray_label_does_not_make_classes_unequal(counts, unequal):
    assert rare_classes.are_very_unequal(counts) == unequal


def test_average_precision_is_scikit_learns_also_from_a_file(tmp_path):
    generator = np.random.default_rng(0)
    is_rare = generator.random(300) < 0.1
    probs = (0.3 * is_rare + 0.7 * generator.random(300)).round(1)  # with many ties
    expected = 100 * average_precision_score(is_rare, probs)
    assert rare_classes.average_precision(probs, is_rare) == pytest.approx(expected)
    gold = [{"text": f"第{at}条", "label": "a" if rare else "b"} for at, rare in enumerate(is_rare)]
    predictions = [{"label": "b", "probabilities": {"a": each, "b": 1 - each}} for each in probs]
    paths = toy.write_lines(tmp_path / "gold.jsonl", gold), toy.write_lines(tmp_path / "p.jsonl", predictions)
    assert score(gold=paths[0], predictions=paths[1])["average_precision"] == pytest.approx(expected)


def calibrated(seed, count=20_000):
    """The true probabilities of a class that 2% of the examples have."""
    generator = np.random.default_rng(seed)
    is_rare = generator.random(count) < 0.02
    log_odds = 2 * (generator.normal(size=count) + 2 * is_rare) - 2 + np.log(0.02 / 0.98)
    rare = 1 / (1 + np.exp(-log_odds))
    return np.stack([1 - rare, rare], 1), np.stack([~is_rare, is_rare], 1)


def test_a_chosen_threshold_is_nearly_the_best_on_new_examples():
    train = [TextExample("", label) for label in "a" * 49 + "b"]
    thresholds, shift = Classification().choose_thresholds(train, "ab", *calibrated(0))
    probs, truth = calibrated(1)
    decided = (np.log(probs) + shift).argmax(1) == 1
    assert (decided == (probs[:, 1] > thresholds[1])).all()
    best = max(f1_score(truth[:, 1], probs[:, 1] > each) for each in np.linspace(0.05, 0.6, 12))
    assert f1_score(truth[:, 1], decided) > max(best - 0.02, f1_score(truth[:, 1], probs[:, 1] > 0.5) + 0.05)


def test_a_threshold_is_found_among_probabilities_that_barely_differ():
    probs, truth = calibrated(0, 2000)
    scores = np.log(probs) / 100 + [4, 0]
    offsets = rare_classes.best_offsets(scores, truth, truth.sum(0))
    assert f1_score(truth[:, 1], (scores + offsets).argmax(1)) > 0.3


def test_a_label_gets_a_cutoff_of_its_own_only_with_enough_examples():
    truth = np.arange(200)[:, None] < [50, 50, 5, 5]
    cutoffs = rare_classes.best_cutoffs(np.where(truth, 1.0, -1.0) + np.array([-3, 3, 0, 0]), truth)
    assert -4 < cutoffs[0] < -2 and 2 < cutoffs[1] < 4 and cutoffs[2] == cutoffs[3]


def test_the_weighted_svm_for_large_files_is_liblinears():
    generator = np.random.default_rng(0)
    features = generator.normal(size=(300, 5))
    truth = features[:, :1] + generator.normal(size=(300, 1)) > 2
    expected = LinearSVC(C=0.1, class_weight={0: 1, 1: 9}).fit(features, truth[:, 0].astype(int))
    found = sparse_models.margins_by_label(features, truth, features, 0.1, np.array([9.0]), copy=False)
    np.testing.assert_allclose(found[:, 0], expected.decision_function(features), atol=0.03)


def test_tf_idf_finds_more_of_a_rare_class_unless_the_task_keeps_a_fixed_protocol():
    def examples(count, generator):
        def text(is_rare):
            hints = [mark for mark in "张三李四王五" if generator.random() < (0.4 if is_rare else 0.05)]
            return toy.filler(generator, 6, 9) + "".join(hints)

        return [TextExample(text(at % 25 == 0), "rare" if at % 25 == 0 else "usual") for at in range(count)]

    adapted = task("classification", train=examples(600, random.Random(0)), dev=examples(2000, random.Random(1)))
    assert (adapted.spec.headline, adapted.adapted_settings) == ("accuracy", {})  # which they would lower
    adapted = replace(adapted, spec=replace(adapted.spec, metric="macro_f1"))
    fixed = replace(adapted, spec=replace(adapted.spec, metric=None, adapt_to_data=False))
    assert not replace(adapted, spec=replace(adapted.spec, adapt_to_data=False)).adapted_settings
    (ours, chosen), (plain, plainly_chosen) = (run_baseline("tf-idf", each, "dev") for each in (adapted, fixed))
    scores = [Classification().score(adapted.splits["dev"], each)["macro_f1"] for each in (ours, plain)]
    assert scores[0] > scores[1] + 3
    assert "class_weights" in chosen and "class_weights" not in plainly_chosen
