import random

import numpy as np
import pytest
from seqeval.metrics import classification_report
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from chinese_electra import finetune
from chinese_electra.cli.finetune_view import format_result
from chinese_electra.readers.spans import tags_to_spans
from chinese_electra.tasks.evaluation import analyse
from chinese_electra.tasks.kinds.classification import Classification, TextExample
from chinese_electra.tasks.kinds.ner import Ner, TaggedText, entity_prediction
from tests.tasks import toy


def test_classes_and_confusions_are_scikit_learns_and_the_surest_mistake_comes_first():
    generator = random.Random(0)
    gold, guesses = generator.choices("abc", [5, 3, 1], k=200), generator.choices("abd", k=200)
    predictions = [{"label": label, "score": generator.random()} for label in guesses]
    found = analyse(Classification(), [TextExample(str(at), label) for at, label in enumerate(gold)], predictions)
    ours = [[row[name] for row in found["per_class"]] for name in ("precision", "recall", "f1", "support")]
    theirs = np.array(precision_recall_fscore_support(gold, guesses, zero_division=0)) * [[100], [100], [100], [1]]
    np.testing.assert_allclose(ours, theirs)
    matrix = np.zeros((4, 4))
    for cell in found["confusion"]:
        matrix["abcd".index(cell["gold"]), "abcd".index(cell["predicted"])] = cell["count"]
    np.testing.assert_equal(matrix, confusion_matrix(gold, guesses))
    wrong = [row["score"] for row, label in zip(predictions, gold, strict=True) if row["label"] != label]
    assert [row["score"] for row in found["mistakes"]] == sorted(wrong, reverse=True)
    assert all(row["text"] == str(row["example"] - 1) for row in found["mistakes"])


def test_entity_types_are_scored_as_seqeval_does():
    generator = random.Random(0)
    gold, guesses = ([generator.choices(["O", "B-A", "I-A", "B-Z"], k=9) for _ in range(60)] for _ in range(2))
    examples = [TaggedText("字" * 9, tuple(tags_to_spans(tags))) for tags in gold]
    found = analyse(Ner(), examples, [entity_prediction("字" * 9, tags_to_spans(tags)) for tags in guesses])
    theirs = classification_report(gold, guesses, output_dict=True)
    assert len(found["per_class"]) == 2
    for row in found["per_class"]:
        expected = theirs[row["label"]]
        assert (row["f1"], row["support"]) == (pytest.approx(100 * expected["f1-score"]), expected["support"])


def test_a_users_file_ends_with_baselines_tables_and_the_mislabelled_row(tmp_path):
    train = toy.write_lines(tmp_path / "train.jsonl", toy.reviews(200))
    dev = toy.write_lines(tmp_path / "dev.jsonl", [*toy.reviews(9, seed=1), {"text": "我们好\x1b[2J", "label": "不满"}])
    model, out = toy.save_model(tmp_path / "model"), tmp_path / "out"
    assert list(finetune(model, train=train, dev=dev, out=out, baselines=False, **toy.LEARN)["baselines"]) == [
        "majority"
    ]
    result = finetune(model, train=train, dev=dev, out=out, **toy.LEARN)  # adds what an interrupted call left out
    lines = [line.split() for line in format_result(result).splitlines()]
    assert [line[:2] for line in lines[4:7]] == [["model", "88.89"], ["majority", "44.44"], ["tf-idf", "88.89"]]
    assert ["不满", "100.0", "80.0", "88.9"] in [line[:4] for line in lines]
    assert ["不满", "4", "1"] in lines and ["满意", "0", "4"] in lines
    assert ["不满", "满意", "我们好\\x1b[2J"] in lines
    assert len((out / "mistakes.jsonl").read_text(encoding="utf-8").splitlines()) == 1
