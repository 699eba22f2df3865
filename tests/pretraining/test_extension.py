"""Kept checkpoints, `--extend`, and going on past a divergence."""

import shutil
import signal
from contextlib import contextmanager

import pytest
import torch
from safetensors.torch import load_file

from chinese_electra import UserError, export, pretrain
from chinese_electra.corpus.shards import Corpus
from chinese_electra.objectives.masking import sequence_keys
from chinese_electra.pretraining.checkpoints import checkpoint_at, checkpoint_folders, saved_folders
from chinese_electra.pretraining.loader import SequenceLoader
from chinese_electra.pretraining.run_folder import RUN_RECORD, read_metrics
from chinese_electra.pretraining.step import Stepper
from tests.pretraining.test_resume import assert_same_run, snapshot
from tests.toy import (
    TOY,
    assert_same_weights,
    before_step,
    final_weights,
    numbered_vocabulary,
    write_corpus,
    write_text_corpus,
)

pytestmark = pytest.mark.slow

SETTINGS = TOY | {"steps": 20, "save_every": 8, "log_every": 1, "optimizer.warmup_steps": 2, "dropout": 0.1}
HELD = {"optimizer.hold_share": 0.8, "detection.word_tokens": 5000}  # the second would follow the planned length


def train(corpus, out, skip_bad_batches=False, **changes):
    settings = SETTINGS | changes
    return pretrain(preset="tiny", corpus=corpus, out=out, settings=settings, skip_bad_batches=skip_bad_batches)


def extend(run, out, steps, corpus=None, **changes):
    return pretrain(extend=run, out=out, steps=steps, corpus=corpus, settings={"log_every": 1} | changes)


def learning_rates(run):
    peak = RUN_RECORD.read(run)["settings"]["optimizer"]["learning_rate"]
    return {line["step"]: line["learning_rate"] / peak for line in read_metrics(run)}


@contextmanager
def sequences_read(monkeypatch):
    """The training sequences that steps read, as (length, number)."""
    seen, read = [], SequenceLoader.read

    def recording(self, numbers):
        if self.tokens > 5000:  # not the held-out text
            seen.extend((self._length, number) for number in numbers.tolist())
        return read(self, numbers)

    with monkeypatch.context() as patch:
        patch.setattr(SequenceLoader, "read", recording)
        yield seen


@pytest.fixture(scope="module")
def finished(small_corpus, tmp_path_factory):
    run = tmp_path_factory.mktemp("finished")
    train(small_corpus, run)
    return run


@pytest.fixture(scope="module")
def held(small_corpus, tmp_path_factory):
    run = tmp_path_factory.mktemp("held")
    train(small_corpus, run, **HELD)
    return run


def test_each_tenth_is_kept_and_exports_and_the_plan_counts_the_disk(small_corpus, finished, held, tmp_path):
    assert sorted(checkpoint_folders(finished)) == list(range(2, 21, 2))
    assert [folder.name[-2:] for folder in saved_folders(finished)] == ["20", "16", "08"]
    assert not checkpoint_at(finished, 6).has("optimizer") and checkpoint_at(held, 6).has("optimizer")
    assert export(finished, out=tmp_path / "export", step=2)["discriminator"].is_dir()
    for run, changes in ((finished, {}), (held, HELD)):
        plan = pretrain(preset="tiny", corpus=small_corpus, out=run, settings=SETTINGS | changes, plan_for="H100")
        used = sum(path.stat().st_size for path in run.rglob("*.safetensors"))
        being_written = sum(path.stat().st_size for path in saved_folders(run)[0].iterdir())
        assert used + being_written <= plan["disk_bytes"] < 1.25 * (used + being_written)


@pytest.mark.parametrize(("every", "steps"), [(0, []), (7, [7, 14])])
def test_keep_every_replaces_the_tenths_and_changes_no_weight(small_corpus, finished, tmp_path, every, steps):
    train(small_corpus, tmp_path, keep_every=every)
    assert sorted(int(path.name[-2:]) for path in tmp_path.glob("kept/*")) == steps
    assert_same_run(tmp_path, finished)


def test_an_extension_reads_new_text_warms_up_again_and_leaves_the_old_run(finished, tmp_path, monkeypatch):
    before, restored = snapshot(finished), {}

    def note_state(stepper):
        restored.update({name: tensor.clone() for name, tensor in stepper.optimizer.tensors.items()})

    with sequences_read(monkeypatch) as seen, before_step(monkeypatch, 20, note_state):
        result = extend(finished, tmp_path, 40)
    assert snapshot(finished) == before
    assert seen == [(32, number) for number in range(20 * 6, 40 * 6)]
    torch.testing.assert_close(
        restored, load_file(saved_folders(finished)[0] / "optimizer.safetensors"), rtol=0, atol=0
    )
    assert (result["step"], result["tokens"]) == (40, 40 * 6 * 32)
    assert read_metrics(tmp_path)[:20] == read_metrics(finished)
    rates = learning_rates(tmp_path)
    assert [rates[step] for step in (21, 23, 31, 40)] == pytest.approx([0, 0.9, 0.5, 0.05])


def test_a_held_run_extended_from_its_hold_is_the_run_planned_at_that_length(small_corpus, held, tmp_path):
    train(small_corpus, tmp_path / "planned", steps=30, **HELD)
    extend(f"{held}@6", tmp_path / "extended", 30)
    assert_same_weights(tmp_path / "extended", tmp_path / "planned")


def test_a_short_decay_from_a_held_checkpoint_gives_a_finished_model(held, tmp_path):
    extend(f"{held}@14", tmp_path / "run", 16)
    assert [learning_rates(tmp_path / "run")[step] for step in (14, 15, 16)] == pytest.approx([1, 1, 0.5])
    card = (export(tmp_path / "run", out=tmp_path / "export")["discriminator"] / "README.md").read_text("utf-8")
    assert "16 steps" in card and "before the learning rate had decayed" not in card
    assert str(held) not in (tmp_path / "export/export.json").read_text("utf-8")


def test_a_tenth_without_optimiser_state_warms_up_from_zero_and_says_so(finished, tmp_path, capsys):
    extend(f"{finished}@10", tmp_path, 30)
    assert "optimiser state was not kept" in capsys.readouterr().err
    top = 2 * (1 - 10 / 30) - (1 - 10 / 20)
    assert [learning_rates(tmp_path)[step] for step in (11, 12, 13)] == pytest.approx([0, 0.475 * top, 0.9 * top])


@pytest.mark.parametrize("ratio", [1, 0.8, 0.5])
def test_at_the_same_length_a_lower_peak_lowers_every_learning_rate_alike(finished, tmp_path, ratio):
    """This is the advice for a run that diverges again."""
    extend(f"{finished}@16", tmp_path, 20, **{"optimizer.learning_rate": ratio * 1e-3})
    assert RUN_RECORD.read(tmp_path)["settings"]["optimizer"]["muon_learning_rate"] == pytest.approx(ratio * 2e-3)
    old, new = ([line["learning_rate"] for line in read_metrics(run)[16:]] for run in (finished, tmp_path))
    assert new == pytest.approx([ratio * each for each in old])


def test_the_plan_says_when_an_extension_runs_out_of_unseen_text(small_corpus, finished, tmp_path, capsys):
    tokens = SequenceLoader(Corpus(small_corpus), "train", 32, 0).tokens
    most_steps = tokens // (6 * 30)
    for steps in (most_steps, most_steps + 1):
        pretrain(extend=finished, steps=steps, out=tmp_path, plan_for="H100")
        said = capsys.readouterr().err
        assert (f"has {tokens - 20 * 6 * 30:,} that the model has not seen" in said) == (steps > most_steps)


def test_an_extension_survives_stops_and_the_loss_of_the_old_run(finished, tmp_path, monkeypatch):
    old = shutil.copytree(finished, tmp_path / "old")
    extend(old, tmp_path / "unbroken", 30)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="cut short"):
        patch.setattr(shutil, "copyfile", lambda *_: (_ for _ in ()).throw(OSError("cut short")))
        extend(old, tmp_path / "new", 30)
    with before_step(monkeypatch, 24, lambda _: signal.raise_signal(signal.SIGTERM)), pytest.raises(KeyboardInterrupt):
        extend(old, tmp_path / "new", 30)
    shutil.rmtree(old)
    with pytest.raises(UserError, match="steps: 30 → 31"):
        extend(old, tmp_path / "new", 31)
    with pytest.raises(UserError, match="from step 20"):
        extend(f"{old}@8", tmp_path / "new", 30)
    extend(old, tmp_path / "new", 30)
    assert_same_run(tmp_path / "new", tmp_path / "unbroken")


def test_another_corpus_is_read_from_its_start_and_the_first_from_where_it_was_left(
    small_corpus, finished, tmp_path, monkeypatch
):
    other = write_text_corpus(tmp_path / "other", 300, Corpus(small_corpus).vocabulary)
    with sequences_read(monkeypatch) as seen:
        extend(finished, tmp_path / "second", 22, other)
        extend(tmp_path / "second", tmp_path / "third", 24, small_corpus)
    assert [number for _, number in seen] == [*range(12), *range(120, 132)]
    parts = RUN_RECORD.read(tmp_path / "third")["extends"]
    assert [(part["until_step"], part["corpus"]["fingerprint"]) for part in parts] == [
        (20, Corpus(small_corpus).fingerprint),
        (22, Corpus(other).fingerprint),
    ]
    shutil.rmtree(other)
    with pytest.raises(UserError, match="is no longer at"):
        extend(tmp_path / "second", tmp_path / "fourth", 24)


@pytest.mark.parametrize(
    "changes", [{"ramp.short_rows_share": 0.5, "ramp.short_row": 16}, {"detection.training": "two-stage"}]
)
def test_a_ramp_or_an_early_stage_is_not_repeated_nor_extended(small_corpus, tmp_path, monkeypatch, changes):
    with sequences_read(monkeypatch) as earlier:
        first = train(small_corpus, tmp_path / "old", steps=10, **changes)
    with pytest.raises(UserError, match="Choose step 5 or a later one"):
        extend(f"{tmp_path}/old@4", tmp_path / "new", 12)
    with sequences_read(monkeypatch) as later:
        result = extend(tmp_path / "old", tmp_path / "new", 12)
    assert later == [(32, earlier[-1][1] + count) for count in range(1, 13)]
    last_step = first["flops"] - read_metrics(tmp_path / "old")[-2]["flops"]
    assert result["flops"] == first["flops"] + 2 * last_step and "detection_loss" in result


def test_a_distilled_run_goes_on_with_its_teacher(small_corpus, toy_pair, tmp_path):
    distil = {"objective": "distil", "distillation.teacher": str(toy_pair / "discriminator"), "distillation.layers": 2}
    distil |= {"distillation.passes": 2, "distillation.matching_only_share": 0.5}
    train(small_corpus, tmp_path / "old", steps=4, **distil)
    result = extend(tmp_path / "old", tmp_path / "new", 8)
    assert result["distillation_loss"] > 0 and result["detection_loss"] > 0
    # Each of its two stages read one batch twice.
    assert RUN_RECORD.read(tmp_path / "new")["extends"][0]["first_unseen"] == 2 * 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": None}, "needs --steps"),
        ({"steps": 20}, "Give more than 20"),
        ({"batch_size": 8}, "batch_size: 6 → 8"),
        ({"preset": "base"}, "preset: tiny → base"),
        ({"init_from": "other"}, "init_from"),
        ({"extend": "{run}@7"}, "no checkpoint of step 7"),
        ({"extend": "{run}/absent"}, "no such folder"),
        ({"out": "{run}"}, "new folder outside it"),
        ({"extend": None}, "Give --corpus"),
    ],
)
def test_a_mistaken_extension_is_refused_and_writes_nothing(finished, tmp_path, options, message):
    before = snapshot(finished)
    options = {key: value.format(run=finished) if isinstance(value, str) else value for key, value in options.items()}
    with pytest.raises(UserError, match=message):
        pretrain(**{"extend": finished, "steps": 30, "out": tmp_path / "new"} | options)
    assert snapshot(finished) == before and not (tmp_path / "new").exists()


def test_another_vocabulary_an_unfinished_run_and_a_repeating_one_are_refused(small_corpus, finished, tmp_path):
    ids = torch.arange(5, 100).numpy()
    other = write_corpus(tmp_path / "other", numbered_vocabulary(500), {"a": [(ids, ids > 0)]})
    with pytest.raises(UserError, match="Prepare it again with `--vocab"):
        extend(finished, tmp_path / "new", 30, other)
    old, record = shutil.copytree(finished, tmp_path / "old"), RUN_RECORD.read(finished)
    RUN_RECORD.write(old, {key: value for key, value in record.items() if key != "result"})
    with pytest.raises(UserError, match="is unfinished"):
        extend(old, tmp_path / "new", 30)
    RUN_RECORD.write(old, record | {"settings": record["settings"] | {"repeats": 2}})
    with pytest.raises(UserError, match="set `repeats`"):
        extend(old, tmp_path / "new", 30)


def make_sequence_bad(monkeypatch, number):
    """The loss of any batch that holds this sequence is not finite, whenever it is read."""
    step, key = Stepper.step, sequence_keys(0, torch.tensor([number]))

    def bad_step(self, batch, count):
        metrics = step(self, batch, count)
        return metrics | {"loss": metrics["loss"] * torch.nan} if (batch.keys == key).any() else metrics

    monkeypatch.setattr(Stepper, "step", bad_step)


def test_after_a_non_finite_loss_one_flag_skips_the_batches(small_corpus, finished, tmp_path, monkeypatch):
    make_sequence_bad(monkeypatch, 12 * 6)
    run = tmp_path / "run"
    for _ in range(2):
        with pytest.raises(UserError, match=r"by step 13.*step 8 is intact.*--skip-bad-batches"):
            train(small_corpus, run)
    with sequences_read(monkeypatch) as seen:
        stop = before_step(monkeypatch, 14, lambda _: signal.raise_signal(signal.SIGTERM))
        with stop, pytest.raises(KeyboardInterrupt):
            train(small_corpus, run, skip_bad_batches=True)
        train(small_corpus, run, skip_bad_batches=True)  # the same command again skips no more
        extend(run, tmp_path / "longer", 21)
    assert [number for _, number in seen] == list(range(13 * 6, 26 * 6))
    record = RUN_RECORD.read(run)
    assert record["skipped_batches"] == [{"from_step": 8, "to_step": 13, "sequences": 30}]
    assert "diverged_by_step" not in record and [line["step"] for line in read_metrics(run)] == list(range(1, 21))
    assert checkpoint_at(run, 8).weights_sha256 == checkpoint_at(finished, 8).weights_sha256
    assert checkpoint_at(run, 10).weights_sha256 != checkpoint_at(finished, 10).weights_sha256
    assert all(weight.isfinite().all() for weight in final_weights(run).values())
