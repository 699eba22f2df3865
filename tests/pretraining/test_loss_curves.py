"""A tiny seeded run of each objective must give the training losses stored in `loss_curves.json`.

A refactoring leaves that file alone. After a deliberate change to what pretraining computes, or to the pinned version
of torch, record it again and say why in the commit:

    python -m tests.pretraining.test_loss_curves

On another CPU, rounding can change which token a generator samples, and the curve then moves by far more than rounding.
That is a rare accident of one seed, while a change to the code moves the curves of all seeds. So the tolerance is
tight, and one matching seed is enough. The later seeds run only if the earlier ones do not match.
"""

import json
import re
import tempfile
from pathlib import Path
from unittest.mock import Mock, patch

import numpy as np
import pytest
import torch
from transformers import BertConfig, BertModel

from chinese_electra import pretrain
from tests.toy import SAME_SHAPE, SPECIAL, TOY, numbered_vocabulary, write_corpus

STORED = Path(__file__).with_name("loss_curves.json")
TORCH_VERSION = torch.__version__.partition("+")[0]
SEEDS = (0, 1, 2)
STEPS = 8
RELATIVE_TOLERANCE = 1e-4
VOCABULARY_SIZE = 120
TEACHER_WIDTH = 32

RIVALS = ("mlm", "electra-15", "replace-mlm", "all-tokens-mlm", "mask-proposal", "xlnet")
PRESET_SHAPE = {key: value for key, value in TOY.items() if "." not in key}
CASES = {
    "rtd": ("fast", TOY),
    **{name: ("fast", TOY | {"objective": name}) for name in RIVALS},
    "albert": ("fast", TOY | {"objective": "albert", "embeddings.width": 32}),
    "distil": ("fast", TOY | {"objective": "distil", "distillation.layers": 1, "distillation.hidden": TEACHER_WIDTH}),
    "rtd-lean": ("lean", TOY),
    "rtd-paper": ("paper", TOY),
    "mlm-paper": ("paper", TOY | {"objective": "mlm"}),
    "rtd-preset-shape": ("fast", PRESET_SHAPE),  # the toy shape has no room for the alignment head
    "rtd-two-stage": ("fast", TOY | SAME_SHAPE | {"detection.training": "two-stage"}),
    "rtd-adversarial": ("fast", TOY | {"detection.training": "adversarial"}),
    "rtd-disentangled": ("fast", TOY | {"detection.sharing": "disentangled"}),
    "rtd-bigram-generator": ("fast", TOY | {"detection.generator": "bigram"}),
    "rtd-ngram-masking": ("fast", TOY | {"masking.unit": "ngram"}),
    "rtd-length-ramp": ("fast", TOY | {"ramp.short_rows_share": 0.5, "ramp.short_row": 16}),
}


def write_inputs(folder):
    """A corpus of made-up words, and a teacher. NumPy promises that `RandomState` never changes its numbers."""
    random, vocabulary = np.random.RandomState(0), numbered_vocabulary(VOCABULARY_SIZE)
    words = [[SPECIAL.sep], *(random.randint(5, VOCABULARY_SIZE, random.randint(1, 4)) for _ in range(200))]
    frequencies = 1 / np.arange(10, 10 + len(words))

    def shard(length):
        text = [words[index] for index in random.choice(len(words), length, p=frequencies / frequencies.sum())]
        return np.concatenate(text), np.concatenate([np.arange(len(word)) == 0 for word in text])

    write_corpus(folder / "corpus", vocabulary, {"words": [shard(20_000)]}, heldout=shard(300))

    shape = {"hidden_size": TEACHER_WIDTH, "intermediate_size": 128, "num_hidden_layers": 1, "num_attention_heads": 2}
    teacher = BertModel(BertConfig(vocab_size=VOCABULARY_SIZE, **shape))
    for _, weight in sorted(teacher.named_parameters()):
        if weight.ndim == 2:
            weight.data.copy_(torch.from_numpy(random.normal(0, 0.2, weight.shape)))
    teacher.save_pretrained(folder / "teacher")
    vocabulary.save(folder / "teacher")
    return folder


def eigh_with_fixed_signs(matrix, eigh=torch.linalg.eigh):
    """The initial embeddings are built from eigenvectors, whose signs LAPACK may choose differently on another CPU."""
    values, vectors = result = eigh(matrix)
    return type(result)((values, vectors * (vectors**3).sum(0).sign()))


def loss_curve(inputs, case, seed, changes=None):
    recipe, settings = CASES[case]
    settings = settings | {"precision": "fp32", "log_every": 1} | (changes or {})
    if case == "distil":
        settings["distillation.teacher"] = str(inputs / "teacher")
    with (
        tempfile.TemporaryDirectory() as run,
        patch("torch.linalg.eigh", eigh_with_fixed_signs),
        patch.multiple("matplotlib.figure.Figure", draw=Mock(), add_subplot=Mock()),  # curves.png is slow to draw
    ):
        options = {"preset": "tiny", "recipe": recipe, "steps": STEPS, "seed": seed, "settings": settings}
        pretrain(corpus=inputs / "corpus", out=run, **options)
        return [json.loads(line)["loss"] for line in Path(run, "metrics.jsonl").read_text().splitlines()]


def assert_matches(stored, inputs, case, changes=None):
    report = []
    for seed, expected in zip(SEEDS, stored[case], strict=True):
        curve = loss_curve(inputs, case, seed, changes)
        if curve == pytest.approx(expected, rel=RELATIVE_TOLERANCE):
            return
        report.append(f"seed {seed}\n  stored {expected}\n  now    {[round(loss, 5) for loss in curve]}")
    raise AssertionError("\n".join([f"The loss curve of {case} has changed.", *report]))


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return write_inputs(tmp_path_factory.mktemp("loss-curves"))


@pytest.fixture(scope="module")
def stored():
    recorded = json.loads(STORED.read_text())
    if recorded["torch"] != TORCH_VERSION:
        pytest.skip(f"recorded with torch {recorded['torch']}; another version may draw other initial weights")
    return recorded["curves"]


@pytest.mark.parametrize("case", CASES)
def test_the_loss_curve_is_the_stored_one(stored, inputs, case):
    assert_matches(stored, inputs, case)


@pytest.mark.parametrize(
    "changes", [{"detection.weight": 50.5}, {"optimizer.learning_rate": 1.02e-3}, {"masking.rate": 0.16}], ids=str
)
@pytest.mark.slow
def test_a_small_change_to_the_recipe_is_noticed(stored, inputs, changes):
    with pytest.raises(AssertionError, match="has changed"):
        assert_matches(stored, inputs, "rtd-paper", changes)


def test_the_curves_were_recorded_with_the_pinned_torch():
    """Otherwise the tests above would skip everywhere."""
    setup = (Path(__file__).parents[2] / "scripts" / "setup.sh").read_text()
    assert json.loads(STORED.read_text())["torch"] == re.search(r"^TORCH_VERSION=(.+)$", setup, re.MULTILINE)[1]


def record():
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        inputs = write_inputs(Path(folder))
        for case in CASES:
            curves = [[round(loss, 5) for loss in loss_curve(inputs, case, seed)] for seed in SEEDS]
            lines.append(f'  "{case}": {json.dumps(curves)}')
    STORED.write_text(f'{{"torch": "{TORCH_VERSION}", "curves": {{\n' + ",\n".join(lines) + "\n}}\n")


if __name__ == "__main__":
    record()
