"""The inherited initialisation, against teachers whose computation a student can or cannot hold."""

import pytest
import torch

from chinese_electra.model.encoder import EmbeddingConfig, Embeddings, Encoder, EncoderConfig
from chinese_electra.model.shrinking import least_squares, shrink

VOCABULARY = 200
TEACHER = EncoderConfig(4, 48, 4, 96)


def encoder(config, width):
    return Encoder(Embeddings(EmbeddingConfig(width, VOCABULARY, 32)), config, 0.0).eval().requires_grad_(False)


def batches(count):
    shapes = [(16, 32), (32, 16)] * count
    return [(torch.randint(VOCABULARY, shape), torch.randint(2, shape)) for shape in shapes]


def explained_variance(teacher, student, teacher_ids):
    """Of the teacher's last hidden states, by a linear map from the student's, on new text."""

    def states():
        pairs = [(student(ids, segments), teacher(teacher_ids[ids], segments)) for ids, segments in batches(3)]
        return [torch.cat([part.flatten(0, 1) for part in side]) for side in zip(*pairs, strict=True)]

    weight, bias = least_squares(*states())
    ours, theirs = states()
    return 1 - ((ours @ weight.T + bias - theirs).square().mean() / theirs.var(0).mean()).item()


def make_teacher(width):
    torch.manual_seed(0)
    teacher = encoder(TEACHER, width)
    for layer in teacher.each_layer():  # so that attention is sharp, and every sublayer changes the states
        for linear in (layer.qkv, layer.attention_out, layer.up, layer.down):
            linear.weight *= 2
    return teacher


def test_least_squares_finds_a_linear_layer():
    torch.manual_seed(0)
    linear, inputs = torch.nn.Linear(8, 5).requires_grad_(False), torch.randn(500, 8) + 3
    for found, wanted in zip(least_squares(inputs, linear(inputs), 0), linear.parameters(), strict=True):
        torch.testing.assert_close(found, wanted, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("width", "least"), [(48, 0.85), (24, 0.7)], ids=["bert", "electra with a projection"])
def test_a_student_of_the_same_shape_computes_nearly_what_its_teacher_does(width, least):
    """Its LayerNorms scale each token a little differently, which this teacher's sharp attention amplifies."""
    teacher, student, teacher_ids = make_teacher(width), encoder(TEACHER, 48), torch.randperm(VOCABULARY)
    assert explained_variance(teacher, student, teacher_ids) < 0.2
    shrink(teacher, student, batches(8), teacher_ids)
    assert explained_variance(teacher, student, teacher_ids) > least


def test_heads_and_neurons_that_do_nothing_are_the_ones_left_out():
    teacher, student = make_teacher(48), encoder(EncoderConfig(4, 48, 4, 32), 48)
    for layer in teacher.each_layer():
        layer.down.weight[:, torch.randperm(96)[:64]] = 0
        layer.attention_out.weight[:, :12] = 0
    shrink(teacher, student, batches(8), torch.arange(VOCABULARY))
    assert explained_variance(teacher, student, torch.arange(VOCABULARY)) > 0.85


@pytest.mark.parametrize("layers", [4, 3, 1])
def test_a_narrower_and_shallower_student_keeps_a_part(layers):
    teacher, student, ids = make_teacher(48), encoder(EncoderConfig(layers, 32, 4, 64), 24), torch.arange(VOCABULARY)
    before = explained_variance(teacher, student, ids)
    assert shrink(teacher, student, batches(8), ids) > 0
    assert explained_variance(teacher, student, ids) > before + 0.08
