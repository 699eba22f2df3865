from dataclasses import astuple

import pytest
import torch

from chinese_electra.common.errors import UserError
from chinese_electra.objectives.registry import build_objective
from chinese_electra.pretraining.autotune import MADE_UP_SPECIAL_IDS, random_batch
from chinese_electra.pretraining.dry_run import repetition_warning
from chinese_electra.pretraining.presets import PRESETS, RECIPES, customise, preset_settings
from chinese_electra.pretraining.schedule import schedule
from chinese_electra.pretraining.step import Execution, Stepper

# Chinese-ELECTRA's README and configs: model, embedding, generator, rate, batch, steps, millions of parameters.
PUBLISHED = {
    "small": ((12, 256, 4, 1024), 128, (12, 64, 1, 256), 5e-4, 1024, 1_000_000, 12),
    "small-ex": ((24, 256, 4, 1024), 256, (24, 64, 1, 256), 5e-4, 384, 2_000_000, 25),
    "base": ((12, 768, 12, 3072), 768, (12, 192, 3, 768), 2e-4, 256, 1_000_000, 102),
    "large": ((24, 1024, 16, 4096), 1024, (24, 256, 4, 1024), 1e-4, 96, 2_000_000, 324),
}


@pytest.mark.parametrize("preset", PUBLISHED)
def test_published_shapes_and_schedules(preset):
    paper, fast = (preset_settings(preset, recipe, 21128) for recipe in ("paper", "fast"))
    optimizer = paper.optimizer
    found = astuple(paper.model), paper.embeddings.width, astuple(paper.generator), optimizer.learning_rate
    assert (*found, paper.batch_size, paper.steps) == PUBLISHED[preset][:6]
    assert (paper.seq_len, paper.dropout, paper.detection.weight, paper.masking.rate) == (512, 0.1, 50, 0.15)
    assert (optimizer.warmup_steps, optimizer.epsilon, optimizer.weight_decay, optimizer.clip_norm) == (
        10000,
        1e-6,
        0.01,
        1,
    )
    assert (optimizer.beta1, optimizer.beta2, optimizer.bias_correction, optimizer.muon_learning_rate) == (
        0.9,
        0.999,
        False,
        None,
    )
    for step in (0, 5000, 10000, 600_000):
        assert schedule(optimizer, step, paper.steps) == pytest.approx((1 - step / paper.steps) * min(1, step / 10000))
    assert (fast.model, fast.generator, fast.embeddings) == (paper.model, paper.generator, paper.embeddings)
    with torch.device("meta"):
        parameters = sum(weight.numel() for weight in build_objective(paper).discriminator.encoder.parameters())
    assert parameters / 1e6 == pytest.approx(PUBLISHED[preset][6], abs=0.6)


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.slow
def test_every_preset_takes_a_step(preset, recipe):
    # An optimiser's cost does not fall with the batch, so a whole stack would be slow with Muon, or at large's size.
    depth = {"model.layers": 1, "generator.layers": 1} if recipe == "fast" or preset == "large" else {}
    settings = customise(preset_settings(preset, recipe, 21128), {"steps": 1, "batch_size": 1, "seq_len": 16} | depth)
    objective = build_objective(settings)
    before = objective.discriminator.encoder.layers[0].qkv.weight.clone()
    stepper = Stepper(objective, settings, Execution("fp32", 1), MADE_UP_SPECIAL_IDS)
    assert stepper.step(random_batch(settings, 1, torch.device("cpu")), 0)["loss"].isfinite()
    assert not objective.discriminator.encoder.layers[0].qkv.weight.equal(before)


def test_steps_rescale_the_warm_up_unless_it_is_given():
    base = preset_settings("base", "paper", 21128)
    assert customise(base, {"steps": 5000}).optimizer.warmup_steps == 50
    assert customise(base, {"steps": "5e3", "optimizer.warmup_steps": "7"}).optimizer.warmup_steps == 7


def test_muons_learning_rate_follows_the_learning_rate_unless_it_is_given():
    tiny, lower = preset_settings("tiny", "fast", 100), {"optimizer.learning_rate": 1e-5}
    assert customise(tiny, lower).optimizer.muon_learning_rate == pytest.approx(2e-5)
    assert customise(tiny, lower | {"optimizer.muon_learning_rate": "null"}).optimizer.muon_learning_rate is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"optimizer.learning_rat": 1}, "Did you mean 'optimizer.learning_rate'"),
        ({"detection.share_embeddings": "false"}, "Unknown setting 'detection.share_embeddings'"),
        ({"objective": "mlm", "detection.training": "two-stage"}, "must be rtd for detection.training=two-stage"),
        ({"steps": -1}, "steps is -1; it must be at least 0"),
        ({"dropout": "nan"}, "dropout should be a number"),
        ({"seq_len": 513}, "at most the model's 512 positions"),
        ({"model.heads": 3}, "a multiple of model.heads"),
        ({"masking.unit": "phrase"}, "Choose from: word, token"),
        ({"embeddings.vocabulary": 5}, "prepare --vocab"),
    ],
)
def test_bad_settings_are_named(changes, message):
    with pytest.raises(UserError, match=message):
        customise(preset_settings("tiny", "fast", 100), changes)


def test_more_than_fifty_passes_over_the_corpus_are_warned_of_with_the_steps_that_fit():
    settings = customise(preset_settings("tiny", "fast", 300), {"steps": 1000})  # 2,048,000 tokens
    assert repetition_warning(settings, 40_960) is None
    warning = repetition_warning(settings, 20_480)
    assert "100 times" in warning and "--steps to 500." in warning
    assert repetition_warning(customise(settings, {"repeats": 100}), 20_480) is None
