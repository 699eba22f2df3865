"""`--objective distil`, taught by a stock BERT whose vocabulary is in another order than the corpus's."""

import shutil

import pytest
import torch
from torch.nn.functional import normalize
from transformers import AutoModel, BertConfig, BertForPreTraining

from chinese_electra import export, pretrain
from chinese_electra.corpus.shards import Corpus
from chinese_electra.objectives.config import DistillationConfig
from chinese_electra.pretraining.run_folder import read_metrics
from chinese_electra.pretraining.teacher import Teacher
from chinese_electra.text.vocabulary import Vocabulary
from tests.toy import TOY, assert_same_weights, before_step

HIDDEN = 32


@pytest.fixture(scope="module")
def vocabulary(small_corpus):
    return Corpus(small_corpus).vocabulary


@pytest.fixture(scope="module")
def teacher_folder(vocabulary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("teacher")
    torch.manual_seed(0)
    shape = {"hidden_size": HIDDEN, "intermediate_size": 4 * HIDDEN, "num_hidden_layers": 3, "num_attention_heads": 2}
    BertForPreTraining(BertConfig(vocab_size=len(vocabulary), initializer_range=0.2, **shape)).save_pretrained(folder)
    Vocabulary(vocabulary.tokens[::-1]).save(folder)
    return folder


def test_the_targets_are_the_stock_teachers_states_for_the_same_characters(teacher_folder, vocabulary):
    teacher = Teacher(DistillationConfig(str(teacher_folder), 2, HIDDEN), vocabulary)
    ids, segments = torch.randint(len(vocabulary), (2, 20)), torch.randint(2, (2, 20))
    stock = AutoModel.from_pretrained(teacher_folder)
    wanted = stock(len(vocabulary) - 1 - ids, token_type_ids=segments, output_hidden_states=True).hidden_states[2]
    torch.testing.assert_close(teacher.on(torch.device("cpu"))(ids, segments)[:, :, 0], wanted, atol=1e-4, rtol=1e-4)


def test_embeddings_as_wide_as_the_teachers_keeps_the_angles_between_its_vectors(teacher_folder, vocabulary):
    table = torch.randn(len(vocabulary), HIDDEN)
    Teacher(DistillationConfig(str(teacher_folder), 0, HIDDEN), vocabulary).init_embeddings(table)
    known = torch.arange(len(vocabulary)) != vocabulary.special.unknown
    theirs = AutoModel.from_pretrained(teacher_folder).embeddings.word_embeddings.weight.flip(0)[known]
    ours, theirs = normalize(table[known]), normalize(theirs - theirs.mean(0))
    torch.testing.assert_close(ours @ ours.T, theirs @ theirs.T, atol=1e-4, rtol=0)


@pytest.mark.slow
def test_the_student_nears_its_teacher_resumes_exactly_and_says_so(teacher_folder, small_corpus, tmp_path, monkeypatch):
    taught = {"distillation.teacher": str(teacher_folder), "distillation.layers": 1, "distillation.hidden": HIDDEN}
    options = {"preset": "tiny", "corpus": small_corpus, "objective": "distil", "steps": 40, "save_every": 30}
    options["settings"] = TOY | taught
    pretrain(out=tmp_path / "unbroken", **options)
    distances = [line["distillation_loss"] for line in read_metrics(tmp_path / "unbroken") if "loss" in line]
    assert distances[-1] < 0.7 * distances[0]

    with before_step(monkeypatch, 35, lambda _: 1 / 0), pytest.raises(ZeroDivisionError):
        pretrain(out=tmp_path / "resumed", **options)
    pretrain(out=tmp_path / "resumed", **options)
    assert_same_weights(tmp_path / "unbroken", tmp_path / "resumed")

    card = (export(tmp_path / "resumed", out=tmp_path / "export")["discriminator"] / "README.md").read_text("utf-8")
    assert "| Teacher |" in card and str(teacher_folder) not in card


def test_a_teacher_may_be_a_whole_export_in_the_home_folder(teacher_folder, vocabulary, tmp_path, monkeypatch):
    shutil.copytree(teacher_folder, tmp_path / "export" / "model")
    monkeypatch.setenv("HOME", str(tmp_path))
    tables = [torch.ones(len(vocabulary), HIDDEN).tril() for _ in range(2)]
    for name, table in zip((str(teacher_folder), "~/export"), tables, strict=True):
        torch.manual_seed(0)
        Teacher(DistillationConfig(name, 0, HIDDEN), vocabulary).init_embeddings(table)
    assert torch.equal(*tables)
