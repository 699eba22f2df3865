from dataclasses import replace

import numpy as np
import pytest

from chinese_electra import UserError, pretrain
from chinese_electra.pretraining import monitoring
from chinese_electra.pretraining.monitoring import health_warnings
from chinese_electra.pretraining.run_folder import read_metrics
from tests.toy import TOY, numbered_vocabulary, toy_settings, write_corpus


@pytest.mark.slow
def test_fast_learns_to_detect_where_paper_collapses_and_says_so(small_corpus, tmp_path, capsys):
    ratios = {}
    for recipe in ("fast", "paper"):
        settings = TOY | {"batch_size": 16, "eval_tokens": 4096}
        result = pretrain(
            preset="tiny", corpus=small_corpus, out=tmp_path / recipe, recipe=recipe, steps=200, settings=settings
        )
        ratios[recipe] = result["heldout_detection_loss"] / result["heldout_constant_guess_loss"]
        assert ("discriminator has collapsed" in capsys.readouterr().err) == (recipe == "paper")
    assert ratios["fast"] < 0.97 < ratios["paper"]


def test_a_stalled_generator_is_named_but_not_during_warm_up():
    line = {
        "heldout_mlm_loss": 6.5,
        "heldout_frequency_guess_loss": 6.5,
        "heldout_detection_loss": 0.2,
        "heldout_constant_guess_loss": 0.4,
    }
    settings = toy_settings(steps=100_000, **{"optimizer.warmup_steps": 1000})
    assert health_warnings(line | {"step": 1000}, settings) == {}
    assert list(health_warnings(line | {"step": 2000}, settings)) == ["stalled"]
    assert health_warnings(line | {"step": 2000, "heldout_mlm_loss": 4}, settings) == {}
    gated = line | {"step": 2000, "heldout_copying_guess_loss": 1.2}
    all_tokens = replace(settings, objective="all-tokens-mlm")
    assert health_warnings(gated | {"heldout_all_tokens_loss": 1.0}, all_tokens) == {}
    stalled = health_warnings(gated | {"heldout_all_tokens_loss": 1.19}, all_tokens)["stalled"]
    assert "copying its input (loss 1.19 against 1.20)" in stalled
    flat = {
        "step": 2000,
        "heldout_mlm_loss": 4,
        "detection_loss": 0.4,
        "heldout_detection_loss": 0.4,
        "heldout_auc": 50,
    }
    for objective in ("rtd", "electra-15"):
        assert list(health_warnings(line | flat, replace(settings, objective=objective))) == ["collapsed"]


@pytest.mark.parametrize(("short_loss", "warned"), [(0.2, False), (0.4, True)])
def test_a_ramp_is_judged_on_the_length_that_it_trains(small_corpus, tmp_path, monkeypatch, capsys, short_loss, warned):
    long_losses = iter([0.4, 0.2])  # no better than the guess until they are trained on

    def measure(self, stepper):
        long_loss = next(long_losses) if self._batch.ids.shape[1] == 32 else None
        guesses = {"heldout_frequency_guess_loss": 6.5, "heldout_constant_guess_loss": 0.4, "heldout_auc": 50}
        return guesses | {"heldout_detection_loss": long_loss or short_loss}

    monkeypatch.setattr(monitoring.HeldOut, "measure", measure)
    monkeypatch.setattr(monitoring, "_FEWEST_STEPS_TO_JUDGE", 0)
    ramp = {"ramp.short_rows_share": 0.5, "ramp.short_row": 16, "eval_every": 2}
    pretrain(preset="tiny", corpus=small_corpus, out=tmp_path, steps=4, settings=TOY | ramp)
    assert ("has collapsed" in capsys.readouterr().err) == warned


@pytest.mark.parametrize(("short_row", "warned"), [(16, False), (32, True)])
def test_a_ramp_that_shortens_nothing_is_warned_of(small_corpus, tmp_path, capsys, short_row, warned):
    ramp = {"ramp.short_rows_share": 0.5, "ramp.short_row": short_row}
    pretrain(preset="tiny", corpus=small_corpus, out=tmp_path, steps=2, settings=TOY | ramp)
    assert ("no sequence is shortened" in capsys.readouterr().err) == warned


def test_no_steps_saves_the_initial_weights(small_corpus, tmp_path):
    for _ in range(2):
        pretrain(preset="tiny", corpus=small_corpus, out=tmp_path, steps=0, settings=TOY)
    (line,) = read_metrics(tmp_path)
    assert (line["step"], line["flops"]) == (0, 0) and line["loss"] > 5


def test_a_dry_run_prints_the_plan_and_writes_nothing(small_corpus, tmp_path, capsys):
    plan = pretrain(preset="tiny", corpus=small_corpus, out=tmp_path / "run", steps=1000, settings=TOY, dry_run=True)
    labels = [line[:13].strip() for line in capsys.readouterr().err.splitlines()]
    assert labels == ["Corpus", "Model", "Recipe", "Tokens", "FLOPs", "Devices", "Memory", "Disk", "Time left"]
    assert plan["tokens"] == 1000 * 6 * 32 and plan["seconds_left"] > 0
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"preset": "huge"}, "Unknown preset 'huge'"),
        ({"recipe": "slow"}, "Unknown recipe 'slow'"),
        ({"objective": "clm"}, "Unknown objective 'clm'"),
        ({"precision": "fp8"}, "Unknown precision 'fp8'"),
        ({"settings": {"colour": 1}}, "Unknown setting 'colour'"),
        ({"corpus": "/no/such/corpus"}, "no such folder"),
        ({"init_from": "/no/such/model"}, "no such folder"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(small_corpus, tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        pretrain(**{"preset": "tiny", "corpus": small_corpus, "out": tmp_path / "run"} | changes)
    assert not (tmp_path / "run").exists()


def test_a_corpus_shorter_than_a_sequence_is_refused(tmp_path):
    corpus = write_corpus(tmp_path / "corpus", numbered_vocabulary(9), {"a": [(np.array([5, 6, 3]), np.ones(3, bool))]})
    with pytest.raises(UserError, match="3 tokens to train on"):
        pretrain(preset="tiny", corpus=corpus, out=tmp_path / "run")


@pytest.mark.slow
def test_a_folder_that_holds_something_else_gets_one_message_and_exit_2(small_corpus, tmp_path, run_cli):
    (tmp_path / "thesis.txt").write_text("mine")
    result = run_cli("pretrain", "--preset", "tiny", "--corpus", small_corpus, "--out", tmp_path, expect=2)
    assert result.stderr.count("\n") == 1 and "thesis.txt" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]
