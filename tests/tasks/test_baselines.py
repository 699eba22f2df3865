import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from chinese_electra.tasks import sparse_models, tf_idf
from chinese_electra.tasks.baselines import run_baseline
from chinese_electra.tasks.kinds.choice import ChoiceQuestion
from chinese_electra.tasks.kinds.classification import TextExample
from chinese_electra.tasks.kinds.mrc import Question
from chinese_electra.tasks.kinds.ner import TaggedText
from tests.tasks.test_subsets import task


def test_word_overlap_answers_with_what_stands_beside_the_questions_words():
    passage = "这座桥建于唐代。它的设计者是李春，全长五十米。"
    train = [Question("1", "它的设计者是谁？", passage, ("李春",))]
    dev = [Question("2", "这座桥建于何时？", passage), Question("3", "问", ""), Question("4", "", "无关")]
    predictions, _ = run_baseline("word-overlap", task("mrc", train=train, dev=dev), "dev")
    assert [prediction["answer"] for prediction in predictions] == ["唐代", "", "无关"]


def test_word_overlap_chooses_what_the_passage_mentions_and_majority_the_commonest_place():
    train = [ChoiceQuestion("1", "去哪？", "明天去上海。", ("北京", "上海"), 1)]
    dev = [ChoiceQuestion("2", "吃什么？", "我想吃饺子。", ("饺子", "米饭"))]
    found = [
        run_baseline(name, task("choice", train=train, dev=dev), "dev")[0] for name in ("word-overlap", "majority")
    ]
    assert [predictions[0]["answer"] for predictions in found] == ["饺子", "米饭"]


@pytest.mark.parametrize(
    ("kind", "examples"),
    [
        ("classification", [TextExample("很好", "a"), TextExample("太差", "b")]),
        ("ner", [TaggedText("张三来了", ((0, 2, "PER"),))]),
    ],
)
def test_tf_idf_still_fits_with_no_examples_to_spare(kind, examples):
    few = task(kind, train=examples, dev=examples)
    assert few.kind.score(examples, run_baseline("tf-idf", few, "dev")[0])[few.spec.headline] == 100


TEXTS = st.lists(st.text("好差Aaİ \n\0😀\U0010ffff", max_size=8), min_size=1, max_size=6)


@given(TEXTS.filter(any), TEXTS, st.sampled_from([2, 3]))
def test_ngrams_are_weighted_as_by_scikit_learn(train, others, longest):
    stock = TfidfVectorizer(analyzer="char", ngram_range=(1, longest), sublinear_tf=True).fit(train)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sparse_models, "CHARACTERS_AT_ONCE", 5)
        ours = sparse_models.NgramVectorizer(train, longest).transform(train + others)
    np.testing.assert_allclose(ours.toarray(), stock.transform(train + others).toarray(), rtol=1e-14)


def topics(classes, each, seed):
    """Each class has a dozen favourite characters, which it shares with others."""
    generator, characters = random.Random(seed), [chr(0x4E00 + index) for index in range(150)]
    favourites = [random.Random(label).sample(characters, 12) for label in range(classes)]
    return [
        TextExample(
            "".join(generator.choices(favourites[label], k=7) + generator.choices(characters, k=3)), f"{label:02}"
        )
        for label in range(classes)
        for _ in range(each)
    ]


@pytest.mark.parametrize(("weights_at_once", "least_alike"), [(10**9, 1), (5000, 0.98), (1, 0.98)])
def test_the_classifier_predicts_as_a_stock_svm_does(monkeypatch, weights_at_once, least_alike):
    """Classes that are fitted apart meet the rows in another order, and so agree only to the solver's tolerance."""
    monkeypatch.setattr(sparse_models, "WEIGHTS_AT_ONCE", weights_at_once)
    monkeypatch.setattr(sparse_models, "CHARACTERS_AT_ONCE", 300)
    train, dev = topics(21, 6, seed=0), topics(21, 20, seed=1)
    vectorizer = TfidfVectorizer(analyzer="char", ngram_range=(1, 3), sublinear_tf=True)
    stock = LinearSVC(dual=True, tol=1e-2, random_state=0)
    stock.fit(vectorizer.fit_transform(each.text for each in train), [each.label for each in train])
    expected = stock.predict(vectorizer.transform(each.text for each in dev))
    ours = [prediction["label"] for prediction in tf_idf.Classifier(train, dev, 3).predict(1.0)]
    assert np.mean(expected == ours) >= least_alike and len(set(ours)) == 21


def test_very_many_classes_are_tuned_in_groups_and_then_fitted_together(monkeypatch):
    monkeypatch.setattr(tf_idf, "_MOST_CLASSES_TUNED_TOGETHER", 10)
    monkeypatch.setattr(tf_idf, "_CLASSES_IN_A_GROUP", 8)
    many = task("classification", train=topics(21, 6, seed=0), dev=topics(21, 5, seed=1))
    fit_on, choose_on = many.tuning_splits("dev")
    problems = list(tf_idf.Classifier.tuning_problems(many, fit_on, choose_on))
    assert [len(many.kind.labels(fitted)) for fitted, _ in problems] == [7, 7, 7]
    assert {example for _, held_out in problems for example in held_out} == set(choose_on)
    predictions, chosen = run_baseline("tf-idf", many, "dev")
    assert predictions == tf_idf.Classifier(*many.splits.values(), chosen["longest_ngram"]).predict(chosen["C"])


@pytest.mark.parametrize(("classes", "cost"), [(2, 0.03), (2, 10.0), (7, 1.0)])
def test_a_large_files_solver_finds_the_svm_that_liblinear_does(monkeypatch, classes, cost):
    train, dev = topics(21, 20, seed=0), topics(21, 20, seed=1)
    train, dev = ([TextExample(each.text, str(int(each.label) % classes)) for each in split] for split in (train, dev))
    expected = tf_idf.Classifier(train, dev, 3).predict(cost)
    monkeypatch.setattr(tf_idf, "_MOST_CHARACTERS_FOR_LIBLINEAR", 0)
    monkeypatch.delattr(sparse_models, "LinearSVC")
    assert np.mean(np.array(tf_idf.Classifier(train, dev, 3).predict(cost)) == expected) >= 0.99
