"""`finetune --teacher`: a student with a handful of labels, and a teacher that has seen many."""

import json
import random
import shutil

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

from chinese_electra import UserError, finetune
from chinese_electra.finetuning.loss import Loss
from chinese_electra.finetuning.runner import ModelRunner
from chinese_electra.tasks.features import Features
from chinese_electra.tasks.heads import Head
from chinese_electra.tasks.kinds.ner import Ner, TaggedText
from chinese_electra.text.vocabulary import Vocabulary
from tests.processes import run_in_two_processes
from tests.tasks import toy


def choices(count, seed):
    """Half of the characters are right answers, and the rest wrong ones. A few examples do not show them all."""
    generator, characters = random.Random(seed), [token for token in toy.TOKENS if "一" <= token[0] <= "龥"]
    rows = []
    for _ in range(count):
        answer = generator.choice(characters[::2])
        options = generator.sample([answer, *generator.sample(characters[1::2], 2)], 3)
        rows.append(
            {"context": str(generator.randrange(10**4)), "question": "谁？", "choices": options, "answer": answer}
        )
    return rows


MAKERS = {
    "classification": toy.reviews,
    "ner": toy.sentences,
    "mrc": toy.questions,
    "multilabel": toy.topics,
    "regression": toy.ratings,
    "choice": choices,
}
OPTIONS = toy.LEARN | {"baselines": False}


@pytest.fixture(scope="module")
def student(tmp_path_factory):
    """Its token ids are not the teacher's, and its sequences are shorter."""
    folder = toy.save_model(
        tmp_path_factory.mktemp("student"), "bert", seed=1, max_position_embeddings=32, initializer_range=0.1
    )
    Vocabulary((*toy.TOKENS[:5], *reversed(toy.TOKENS[5:]))).save(folder)
    return folder


@pytest.fixture(scope="module")
def lesson(tmp_path_factory):
    """For a kind, the arguments of a student's run: a few labelled examples, a teacher, and text for it to label."""
    model, found = toy.save_model(tmp_path_factory.mktemp("model"), initializer_range=0.1), {}

    def lesson(kind):
        if kind not in found:
            folder, make = tmp_path_factory.mktemp(kind), MAKERS[kind]
            files = {
                name: toy.write_lines(folder / f"{name}.jsonl", make(count, seed=seed))
                for seed, (name, count) in enumerate({"unlabelled": 200, "dev": 40, "train": 8}.items())
            }
            finetune(model, train=files["unlabelled"], dev=files["dev"], out=folder / "teacher", **OPTIONS)
            found[kind] = files | {"teacher": folder / "teacher", "kind": kind}
        return found[kind]

    return lesson


@pytest.mark.slow
@pytest.mark.parametrize("kind", MAKERS)
def test_a_student_learns_from_its_teacher_what_its_labels_are_too_few_to_teach(student, lesson, kind):
    taught = finetune(student, **lesson(kind), **OPTIONS)
    alone = finetune(student, **lesson(kind) | OPTIONS | {"teacher": None, "unlabelled": None, "epochs": 40})
    assert alone["training"]["loss"] < 0.5  # it has learnt its own examples
    scores = [result["metrics"][result["headline"]] for result in (taught, alone)]
    assert scores[0] >= 85 and scores[0] > scores[1] + 3


def test_the_teacher_runs_once_over_each_example_and_scored_text_is_removed(student, lesson, tmp_path, monkeypatch):
    given, seen, real = lesson("classification"), [], ModelRunner.logits
    dev = [row["text"] for row in toy.reviews(40, seed=1)]
    (tmp_path / "new.txt").write_text("\n".join(["新的好", "", f"{dev[0]}。", "新的差", dev[1]]), encoding="utf-8")

    def logits(runner, examples):
        seen.extend(each.text for each in examples if runner.model.config.model_type == "electra")
        return real(runner, examples)

    monkeypatch.setattr(ModelRunner, "logits", logits)
    options = given | OPTIONS | {"unlabelled": tmp_path / "new.txt", "out": tmp_path / "out"}
    result = finetune(student, **options)
    assert seen == [*(row["text"] for row in toy.reviews(8, seed=2)), "新的好", "新的差"]
    assert (result["unlabelled"]["rows"], result["unlabelled"]["removed_as_scored"]) == (2, 2)
    assert result["teacher"]["model"] == str(given["teacher"]) and not result["teacher"]["same_training_data"]
    assert finetune(student, **options) == result
    with pytest.raises(UserError, match="teacher_fingerprint"):
        finetune(student, **options | {"teacher": None, "unlabelled": None})


def test_a_stock_teachers_labels_are_matched_by_name(student, lesson, tmp_path):
    given = lesson("classification")
    network = transformers.AutoModelForSequenceClassification.from_pretrained(given["teacher"])
    network.classifier.out_proj.load_state_dict(
        {k: v.flip(0) for k, v in network.classifier.out_proj.state_dict().items()}
    )
    network.config.id2label = {1 - index: label for index, label in network.config.id2label.items()}
    shutil.copytree(given["teacher"], tmp_path / "stock", ignore=shutil.ignore_patterns("finetune.json"))
    network.save_pretrained(tmp_path / "stock")
    assert finetune(student, **given | {"teacher": tmp_path / "stock"}, **OPTIONS)["metrics"]["accuracy"] == 100


def test_an_unfit_teacher_is_refused_before_anything_is_written(student, lesson, tmp_path):
    given, rows = lesson("classification"), toy.reviews(20)
    renamed = toy.write_lines(tmp_path / "a.jsonl", [row | {"label": row["label"][0]} for row in rows])
    pairs = toy.write_lines(tmp_path / "b.jsonl", [row | {"text_pair": "的"} for row in rows])
    for changes, message in [
        ({"teacher": lesson("ner")["teacher"]}, "was fine-tuned for ner"),
        ({"teacher": student}, "is a BertModel"),
        ({"train": renamed, "dev": None}, "'不' is in only one"),
        ({"train": pairs, "dev": None, "unlabelled": None}, "one takes a pair"),
        ({"unlabelled": given["dev"]}, "no text that is not also in the dev split"),
        ({"teacher": None}, "--unlabelled needs a --teacher"),
    ]:
        with pytest.raises(UserError, match=message):
            finetune(student, **given | changes, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_teachers_long_token_is_begun_once_by_a_students_short_ones():
    def window(*offsets):
        return Features([0] * len(offsets), [], 0, offsets, range(len(offsets)))

    words, characters = window((0, 1), (1, 4)), window((0, 1), (1, 2), (2, 3), (3, 4))
    example, labels, tags = TaggedText("在南昌市"), ["O", "B-地", "I-地"], np.eye(3)
    (fine,) = Ner().soft_targets(example, [(words, tags[[0, 1]])], [characters], labels, None)
    (coarse,) = Ner().soft_targets(example, [(characters, tags[[0, 1, 2, 2]])], [words], labels, None)
    assert (fine.argmax(1).tolist(), coarse.argmax(1).tolist()) == ([0, 1, 2, 2], [0, 1])


def test_the_loss_has_the_gradient_of_hintons():
    logits, teacher = torch.randn(2, 3, 4, generator=torch.Generator().manual_seed(0))
    logits, soft, labels = logits.requires_grad_(), (teacher / 2).softmax(1), torch.tensor([1, 3, -100])
    batch = [Features([], [], 0, soft_targets=each.numpy()) for each in soft]
    ours = Loss(teacher_weight=0.7, temperature=2).summed(Head(), logits, labels[:, None], batch)
    divergence = torch.nn.functional.kl_div((logits / 2).log_softmax(1), soft, reduction="sum")
    expected = 0.3 * torch.nn.functional.cross_entropy(logits[:2], labels[:2], reduction="sum") + 0.7 * 4 * divergence
    torch.testing.assert_close(*(torch.autograd.grad(loss, logits) for loss in (ours, expected)))


@pytest.mark.slow
def test_two_processes_distil_and_choose_thresholds_as_one_does(student, lesson, tmp_path):
    options = lesson("classification") | {"train": lesson("classification")["dev"], "epochs": 1, "precision": "fp32"}
    alone = finetune(student, **options, tune_thresholds=True, baselines=False, out=tmp_path / "one")
    flags = [f"--{name}={value}" for name, value in (options | {"model": student, "out": tmp_path / "two"}).items()]
    flags += ["--tune-thresholds", "--no-baselines", "--json"]
    together = json.loads(run_in_two_processes("chinese_electra", "finetune", *flags))
    assert (together["processes"], together["thresholds"]) == (2, pytest.approx(alone["thresholds"], abs=1e-4))
    weights = [load_file(tmp_path / name / "model.safetensors") for name in ("one", "two")]
    torch.testing.assert_close(*weights, atol=1e-4, rtol=0)
