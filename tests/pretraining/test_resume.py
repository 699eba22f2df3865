"""A stopped run, however it was stopped, against an unbroken one."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from chinese_electra import UserError, pretrain
from chinese_electra.common.storage import locked_folder
from chinese_electra.pretraining.checkpoints import newest_checkpoint, saved_folders
from chinese_electra.pretraining.run_folder import RUN_RECORD, read_metrics
from chinese_electra.pretraining.settings import stored_settings
from tests.processes import run_in_two_processes
from tests.toy import TOY, assert_same_weights, before_step, write_text_corpus

SETTINGS = TOY | {"dropout": 0.1, "micro_batch": 4, "steps": 34, "save_every": 8, "eval_every": 20}
TIMINGS = ("seconds", "cpu_seconds", "tokens_per_second", "mfu")


def train(corpus, out, **changes):
    return pretrain(preset="tiny", corpus=corpus, out=out, settings=SETTINGS | changes)


def arguments(corpus, out, **changes):
    sets = [f"--set={key}={value}" for key, value in (SETTINGS | changes).items()]
    return ["pretrain", "--preset=tiny", f"--corpus={corpus}", f"--out={out}", *sets]


@pytest.fixture(scope="module")
def unbroken(small_corpus, tmp_path_factory):
    run = tmp_path_factory.mktemp("unbroken")
    train(small_corpus, run)
    return run


def assert_same_run(run, unbroken):
    assert_same_weights(run, unbroken)
    ours, theirs = ([line | dict.fromkeys(TIMINGS) for line in read_metrics(folder)] for folder in (run, unbroken))
    assert ours == theirs


def stop_at(monkeypatch, step, corpus, run, number=signal.SIGTERM, **changes):
    with (
        before_step(monkeypatch, step - 1, lambda _: signal.raise_signal(number)),
        pytest.raises(KeyboardInterrupt) as stop,
    ):
        train(corpus, run, **changes)
    return stop.value


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def test_what_a_run_leaves(unbroken):
    lines = read_metrics(unbroken)
    assert [line["step"] for line in lines] == [1, 10, 20, 30, 34]
    assert lines[-1]["tokens"] == 34 * 6 * 32 and lines[-1]["flops"] == 34 * lines[0]["flops"]
    assert [line["seconds"] for line in lines] == sorted({line["seconds"] for line in lines})
    held_out = "mlm_loss mlm_accuracy detection_loss constant_guess_loss precision recall auc replaced_share"
    assert {f"heldout_{name}" for name in held_out.split()} | {"loss", *TIMINGS} <= lines[-1].keys()
    assert [folder.name for folder in saved_folders(unbroken)] == ["step-00000034", "step-00000032", "step-00000024"]
    assert {path.suffix for path in (unbroken / "checkpoints").glob("*/*")} == {".safetensors", ".json"}
    assert (unbroken / "curves.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads((unbroken / "run.json").read_bytes())["result"]["longest_row"] == 32


def test_a_finished_run_is_left_alone(small_corpus, unbroken):
    before = snapshot(unbroken)
    assert train(small_corpus, unbroken)["step"] == 34
    assert snapshot(unbroken) == before


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_and_the_run_goes_on_exactly(small_corpus, unbroken, tmp_path, monkeypatch, number):
    assert stop_at(monkeypatch, 13, small_corpus, tmp_path, number).exit_status == 128 + number
    assert newest_checkpoint(tmp_path).step == 13

    def check_still_tied(stepper):
        objective = stepper.objective
        assert objective.generator.word_embeddings is objective.discriminator.encoder.embeddings.word.weight
        checked.append(True)

    checked = []
    with before_step(monkeypatch, 13, check_still_tied):
        train(small_corpus, tmp_path)
    assert checked
    assert_same_run(tmp_path, unbroken)


KILLER = """
import os, signal, sys
from chinese_electra.cli.main import main
event, name = sys.argv.pop(1), sys.argv.pop(1)
def kill_there(seen, details):
    if seen == event and name in str(details[0]):
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(kill_there)
main()
"""


@pytest.mark.slow
def test_sigkill_in_the_first_save_in_a_later_one_and_in_pruning(small_corpus, unbroken, tmp_path):
    moments = [
        ("os.rename", "step-00000000.partial"),
        ("open", "step-00000016.partial/optimizer"),
        ("os.rmdir", "step-00000008.partial"),
    ]
    for moment in moments:
        killed = subprocess.run([sys.executable, "-c", KILLER, *moment, *arguments(small_corpus, tmp_path)])
        assert killed.returncode == -signal.SIGKILL
    with (tmp_path / "metrics.jsonl").open("a") as metrics:
        metrics.write('{"step": 34, "tok')
    train(small_corpus, tmp_path)
    assert_same_run(tmp_path, unbroken)
    assert not list(tmp_path.rglob("*.partial"))
    board = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert [point.step for point in board.Scalars("train/loss")] == [1, 10, 20, 30, 34]


@pytest.mark.parametrize("victim", ["weights.safetensors", "optimizer.safetensors", "state.json"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(small_corpus, unbroken, tmp_path, capsys, victim):
    run = shutil.copytree(unbroken, tmp_path / "run")
    path = saved_folders(run)[0] / victim
    data = path.read_bytes()
    path.write_bytes(data.replace(b'"step": 34', b'"step": 33') if victim == "state.json" else data[:-1] + b"\x7f")
    train(small_corpus, run)
    assert "damaged checkpoint step-00000034" in capsys.readouterr().err
    assert_same_run(run, unbroken)


def test_with_no_good_checkpoint_the_run_is_not_silently_restarted(small_corpus, unbroken, tmp_path):
    run = shutil.copytree(unbroken, tmp_path / "run")
    for folder in saved_folders(run):
        (folder / "weights.safetensors").unlink()
    with pytest.raises(UserError, match="Every checkpoint"):
        train(small_corpus, run)
    shutil.rmtree(run / "checkpoints")
    with pytest.raises(UserError, match="checkpoints are gone"):
        train(small_corpus, run)


@pytest.mark.slow
def test_a_full_disk_loses_nothing_saved(small_corpus, unbroken, tmp_path, monkeypatch):
    write = Path.write_bytes

    def fill_up(path, data):
        if "step-00000024" in str(path):
            write(path, data[:100])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
        return write(path, data)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "write_bytes", fill_up)
        train(small_corpus, tmp_path)
    assert sorted(path.name[-2:] for path in (tmp_path / "checkpoints").iterdir()) == ["00", "08", "16"]
    train(small_corpus, tmp_path)
    assert_same_run(tmp_path, unbroken)


@pytest.mark.slow
def test_a_non_finite_loss_stops_the_run_with_the_last_checkpoint_intact(small_corpus, unbroken, tmp_path, monkeypatch):
    def poison(stepper):
        stepper.objective.generator.dense.bias.data[0] = float("nan")

    with before_step(monkeypatch, 15, poison), pytest.raises(UserError, match="step 8 is intact"):
        train(small_corpus, tmp_path)
    train(small_corpus, tmp_path)
    assert_same_run(tmp_path, unbroken)


def test_a_second_process_is_refused(small_corpus, tmp_path):
    with locked_folder(tmp_path), pytest.raises(UserError, match="Another process"):
        train(small_corpus, tmp_path)


def test_changed_settings_or_data_are_named_and_nothing_is_touched(small_corpus, unbroken, tmp_path):
    before = snapshot(unbroken)
    with pytest.raises(UserError, match=r"masking.rate: 0.\d+ → 0.4"):
        train(small_corpus, unbroken, **{"masking.rate": 0.4})
    with pytest.raises(UserError, match=r"corpus.sources.news.tokens"):
        train(write_text_corpus(tmp_path, paragraphs=300), unbroken)
    assert snapshot(unbroken) == before


@pytest.mark.slow
def test_the_fitted_execution_is_stored_for_resume_with_the_fp16_scale(small_corpus, tmp_path, monkeypatch):
    train(small_corpus, tmp_path / "whole", precision="fp16", steps=9)
    stop_at(monkeypatch, 5, small_corpus, tmp_path / "parts", precision="fp16", steps=9)
    train(small_corpus, tmp_path / "parts", precision="auto", micro_batch=None, steps=9)
    assert_same_run(tmp_path / "parts", tmp_path / "whole")


@pytest.mark.slow
def test_two_processes_match_one_and_a_run_may_change_their_number(small_corpus, tmp_path, monkeypatch):
    # Five rows share out unevenly, and two a micro-batch gives the processes different numbers of passes.
    changes = {"dropout": 0, "batch_size": 5, "micro_batch": 2, "steps": 12, "log_every": 2}
    train(small_corpus, tmp_path / "one", **changes | {"micro_batch": 5})
    stop_at(monkeypatch, 3, small_corpus, tmp_path / "two", **changes)
    run_in_two_processes("tests.clean_exit", *arguments(small_corpus, tmp_path / "two", **changes))

    record = json.loads((tmp_path / "two" / "run.json").read_bytes())
    assert record["processes"] == 2
    assert [(each["processes"], each["until_step"]) for each in record["earlier_hardware"]] == [(1, 3)]
    assert_same_weights(tmp_path / "two", tmp_path / "one", rtol=0, atol=2e-5)
    for two, one in zip(read_metrics(tmp_path / "two"), read_metrics(tmp_path / "one"), strict=True):
        for name in ("step", "tokens", "loss", "gradient_norm", "replaced_share"):
            assert two[name] == pytest.approx(one[name], rel=1e-4)


def test_a_signal_in_the_last_step_finishes_the_run_and_still_stops_the_caller(small_corpus, tmp_path, monkeypatch):
    stop_at(monkeypatch, 2, small_corpus, tmp_path, steps=2)
    assert json.loads((tmp_path / "run.json").read_bytes())["result"]["step"] == 2


def test_a_run_stored_with_a_setting_that_is_gone_opens_unless_it_used_it(small_corpus, unbroken, tmp_path):
    run = shutil.copytree(unbroken, tmp_path / "run")

    def reopen(pooling_token):
        record = json.loads((run / "run.json").read_bytes())
        record["settings"]["start"]["pooling_token"] = pooling_token
        record["settings"]["ramp"]["small_batch_share"] = 0.0
        (run / "run.json").write_text(json.dumps(record))
        return train(small_corpus, run)

    assert reopen(False)["step"] == SETTINGS["steps"]
    with pytest.raises(UserError, match="pooling_token"):
        reopen(True)


@pytest.mark.parametrize(("shared", "sharing"), [(True, "embeddings"), (False, "none")])
def test_a_run_stored_with_share_embeddings_opens_with_its_sharing(unbroken, tmp_path, shared, sharing):
    record = json.loads((unbroken / "run.json").read_bytes())
    del record["settings"]["detection"]["sharing"]
    record["settings"]["detection"]["share_embeddings"] = record["inherited"]["detection.share_embeddings"] = shared
    (tmp_path / "run.json").write_text(json.dumps(record))
    migrated = RUN_RECORD.read(tmp_path)
    assert stored_settings(tmp_path, migrated).detection.sharing == sharing
    assert migrated["inherited"] == {"detection.sharing": sharing}


def test_a_run_keeps_its_settings_when_a_default_changes_but_not_when_a_flag_is_dropped(
    small_corpus, tmp_path, monkeypatch
):
    def run(**flags):
        return pretrain(preset="tiny", corpus=small_corpus, out=tmp_path, settings=TOY, **flags)

    result = run(steps=2)
    monkeypatch.setattr("chinese_electra.pretraining.request.DEFAULT_RECIPE", "paper")
    assert run(steps=2) == result
    with pytest.raises(UserError, match="steps: 2 → 2000"):
        run()
