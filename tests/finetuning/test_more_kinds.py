"""Multi-label, regression, nested entities and rare classes, from a file to stock Transformers."""

import json
import random

import pytest
import transformers
from sklearn.metrics import average_precision_score

from chinese_electra import UserError, finetune, predict, score
from chinese_electra.cli.finetune_view import format_result
from tests.tasks import toy

MAKERS = {"multilabel": toy.topics, "regression": toy.ratings, "ner": toy.nested_sentences}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return toy.save_model(tmp_path_factory.mktemp("model"), initializer_range=0.1, hidden_dropout_prob=0.0)


@pytest.fixture(scope="module")
def trained(model, tmp_path_factory):
    """For a kind: its folder, which holds train.jsonl, dev.jsonl and the model in out/, and the result."""
    found = {}

    def trained(kind):
        if kind not in found:
            folder = tmp_path_factory.mktemp(kind)
            train = toy.write_lines(folder / "train.jsonl", MAKERS[kind](240))
            dev = toy.write_lines(folder / "dev.jsonl", MAKERS[kind](30, seed=1))
            found[kind] = folder, finetune(model, train=train, dev=dev, out=folder / "out", **toy.LEARN)
        return found[kind]

    return trained


def saved_predictions(folder):
    return list(map(json.loads, (folder / "out" / "predictions.jsonl").read_text(encoding="utf-8").splitlines()))


@pytest.mark.slow
@pytest.mark.parametrize("kind", MAKERS)
def test_each_is_detected_learnt_predicted_and_scored(trained, kind):
    folder, result = trained(kind)
    assert (result["kind"], list(result["baselines"])) == (kind, ["majority", "tf-idf"])
    assert result["metrics"][result["headline"]] > 90
    assert list(predict(folder / "out", folder / "dev.jsonl", precision="fp32")) == saved_predictions(folder)
    assert score(gold=folder / "dev.jsonl", predictions=folder / "out" / "predictions.jsonl") == result["metrics"]
    assert ("By gold score" if kind == "regression" else "By class") in format_result(result)


def test_the_stock_pipeline_gives_the_same_labels(trained):
    folder, _ = trained("multilabel")
    ours = saved_predictions(folder)
    stock = transformers.pipeline("text-classification", str(folder / "out"), top_k=None)([row["text"] for row in ours])
    for row, found in zip(ours, stock, strict=True):
        applying = {each["label"]: each["score"] for each in found if each["score"] > 0.5}
        assert dict(zip(row["labels"], row["scores"], strict=True)) == pytest.approx(applying, abs=1e-4)
    assert {len(row["labels"]) for row in ours} >= {0, 1, 2}


def test_a_text_gets_a_label_if_every_training_text_had_one(model, tmp_path):
    path = toy.write_lines(tmp_path / "a.jsonl", [row for row in toy.topics(60) if row["labels"]])
    options = {"train": path, "epochs": 0.1, "baselines": False}
    assert finetune(model, **options, out=tmp_path / "out")["settings"]["fewest_labels"] == 1
    assert all(row["labels"] for row in saved_predictions(tmp_path))


def test_scores_keep_their_unit_in_the_stock_pipeline_in_bf16_and_in_further_training(trained):
    folder, result = trained("regression")
    ours = saved_predictions(folder)
    assert result["metrics"]["mae"] < 0.5
    stock = transformers.pipeline("text-classification", str(folder / "out"), function_to_apply="none")
    for others, tolerance in (
        (stock([row["text"] for row in ours]), 0.01),
        (predict(folder / "out", folder / "dev.jsonl", precision="bf16"), 0.3),
    ):
        assert [row["score"] for row in others] == pytest.approx([row["score"] for row in ours], abs=tolerance)
    files = {"train": folder / "train.jsonl", "dev": folder / "dev.jsonl"}
    assert finetune(folder / "out", **files, epochs=0.1, precision="fp32", baselines=False)["metrics"]["mae"] < 0.6


def test_nested_entities_are_joint_tags_to_a_stock_model(trained):
    folder, result = trained("ner")
    assert result["training"]["entities_that_overlap_or_split_a_token"] == 0
    stock = transformers.pipeline("token-classification", str(folder / "out"))("我在北京王五的")
    assert [each["entity"] for each in stock] == ["B-机构|B-地名", "I-机构|I-地名", "I-机构", "I-机构"]


@pytest.fixture(scope="module")
def unequal(tmp_path_factory):
    """好 marks every rare example, and so many others that it is still wrong three times in four."""

    def rows(count, generator):
        marks = {0: ("好", "少"), 1: ("好", "多"), 2: ("好", "多"), 3: ("好", "多")}
        drawn = (marks.get(at % 30, ("差", "多")) for at in range(count))
        return [{"text": toy.filler(generator, 5, 5) + mark, "label": label} for mark, label in drawn]

    folder = tmp_path_factory.mktemp("unequal")
    sizes = {"train": 600, "dev": 300}
    return {name: toy.write_lines(folder / name, rows(count, random.Random(count))) for name, count in sizes.items()}


def recall_of_the_rare(result):
    return result["per_class"][1]["recall"]


@pytest.mark.slow
def test_each_lever_raises_the_recall_of_a_rare_class(model, unequal, tmp_path):
    options = unequal | toy.LEARN | {"epochs": 2, "baselines": False}
    plain = finetune(model, **options, class_weights="none", tune_thresholds=False)
    weighted = finetune(model, **options, class_weights="少=30", tune_thresholds=False)
    tuned = finetune(model, **options, class_weights="none", tune_thresholds=True, out=tmp_path / "out")
    assert recall_of_the_rare(plain) == 0 and min(map(recall_of_the_rare, (weighted, tuned))) >= 70
    assert tuned["training"]["rows"] == 480 and tuned["thresholds"]["少"] < 0.3

    # The thresholds are in the weights.
    ours = saved_predictions(tmp_path)
    stock = transformers.pipeline("text-classification", str(tmp_path / "out"), top_k=None)(
        [row["text"] for row in ours]
    )
    assert [found[0]["label"] for found in stock] == [row["label"] for row in ours]
    probs = [next(each["score"] for each in found if each["label"] == "少") for found in stock]
    expected = 100 * average_precision_score([at % 30 == 0 for at in range(300)], probs)
    assert tuned["average_precision"] == tuned["per_class"][1]["average_precision"] == pytest.approx(expected, abs=1)


@pytest.mark.slow
def test_a_users_unequal_file_is_judged_by_macro_f1_and_finds_the_rare_class_by_default(model, unequal):
    result = finetune(model, **unequal, **toy.LEARN | {"epochs": 2})
    assert result["headline"] == "macro_f1" and recall_of_the_rare(result) >= 70
    assert result["baseline_average_precision"]["tf-idf"] > 15
    assert "Average precision: model" in format_result(result)


def test_weights_and_thresholds_apply_to_several_labels_and_not_to_entities(model, trained):
    options = {"class_weights": "sqrt", "tune_thresholds": True, "baselines": False, **toy.LEARN}
    result = finetune(model, train=trained("multilabel")[0] / "train.jsonl", **options)
    assert result["thresholds"].keys() == set(toy.TOPICS.values()) and result["metrics"]["micro_f1"] > 90
    with pytest.raises(UserError, match="do not apply to the kind ner"):
        finetune(model, train=trained("ner")[0] / "train.jsonl", **options)


@pytest.mark.parametrize("several", [False, True])
def test_a_table_of_predictions_scores_as_the_run_did_even_if_labels_look_like_formulas(model, tmp_path, several):
    rows = toy.topics(60) if several else toy.reviews(60)
    for row in rows:
        row |= {"labels": [f"@{each}" for each in row["labels"]]} if several else {"label": f"@{row['label']}"}
    path = toy.write_lines(tmp_path / "a.jsonl", rows)
    result = finetune(model, train=path, dev=path, out=tmp_path / "out", baselines=False, **toy.LEARN)
    expected = result["metrics"] | {"average_precision": result["average_precision"]}
    for table in (tmp_path / f"table.{ending}" for ending in ("csv", "xlsx", "parquet", "jsonl")):
        predict(tmp_path / "out", path, out=table, probabilities=True, precision="fp32")
        assert score(gold=path, predictions=table) == pytest.approx(expected, abs=0.1)
