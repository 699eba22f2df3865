"""`--score-every` and `--tracker`. Each tracker runs offline or on local files, in a home of its own."""

import json
import multiprocessing
import os
import signal

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from chinese_electra import UserError, export, pretrain, run_bench
from chinese_electra.pretraining import trackers
from chinese_electra.pretraining.background import Background
from chinese_electra.pretraining.run_folder import RUN_RECORD, SCORES_FILE, read_metrics, read_scores, write_lines
from chinese_electra.pretraining.scoring import Scorer
from tests.pretraining import scorers
from tests.toy import TOY, assert_same_weights, before_step

pytestmark = pytest.mark.slow

SETTINGS = TOY | {"steps": 8, "log_every": 1, "save_every": 2, "dropout": 0.1}
STAND_IN = Scorer(len, scorers.step_as_score)
TELEMETRY_OFF = {"WANDB_ERROR_REPORTING": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}


def train(corpus, out, settings=None, **options):
    return pretrain(preset="tiny", corpus=corpus, out=out, settings=SETTINGS | (settings or {}), **options)


def stop_after(monkeypatch, step, *arguments, **options):
    stop = before_step(monkeypatch, step - 1, lambda _: signal.raise_signal(signal.SIGTERM))
    with stop, pytest.raises(KeyboardInterrupt):
        train(*arguments, **options)


@pytest.fixture(scope="module")
def unwatched(small_corpus, tmp_path_factory):
    run = tmp_path_factory.mktemp("unwatched")
    train(small_corpus, run)
    return run


def test_scores_are_benchs_and_reach_the_metrics_tensorboard_and_the_picture(
    small_corpus, unwatched, tmp_path, monkeypatch
):
    figures = []
    monkeypatch.setattr("chinese_electra.pretraining.run_folder.save_figure", lambda figure, _: figures.append(figure))
    run = tmp_path / "run"
    result = train(small_corpus, run, {"score_suite": "smoke"}, score_every=5)
    assert_same_weights(run, unwatched)

    scores = read_scores(run)
    assert [(line["step"], line["tokens"]) for line in scores] == [(5, 5 * 6 * 32), (8, 8 * 6 * 32)]
    model = export(run, out=tmp_path / "export", step=5)["discriminator"]
    by_hand = run_bench("smoke", [model], out=tmp_path / "bench", seeds=1, workers=1, split="tune", costs=False)
    expected = by_hand.summary.set_index("task")["mean"]
    assert [scores[0][f"score_{task}"] for task in ("ner", "sentiment")] == pytest.approx(
        expected[["ner", "sentiment"]]
    )
    assert [line["step"] for line in read_metrics(run) if "score" in line] == [5, 8]
    assert result["score"] == scores[-1]["score"] == RUN_RECORD.read(run)["result"]["score"]
    board = EventAccumulator(str(run / "tensorboard/scores")).Reload().Scalars("score/average")
    assert [point.step for point in board] == [line["tokens"] for line in scores]
    (panel,) = [axes for axes in figures[-1].axes if axes.get_xlabel() == "tokens"]
    assert panel.lines[0].get_xydata().tolist() == [[line["tokens"], line["score"]] for line in scores]


def test_a_scorer_that_hangs_does_not_hold_the_training_up(small_corpus, tmp_path, monkeypatch):
    stop_after(monkeypatch, 7, small_corpus, tmp_path, score_every=2, scorer=Scorer(len, scorers.hang))
    assert not multiprocessing.active_children() and not read_scores(tmp_path)
    train(small_corpus, tmp_path, score_every=2, scorer=STAND_IN)
    assert [line["score"] for line in read_scores(tmp_path)] == [2, 4, 6, 8]


def test_a_failure_in_scoring_is_a_warning_and_the_same_command_retries(small_corpus, unwatched, tmp_path, capsys):
    train(small_corpus, tmp_path, score_every=2, scorer=Scorer(len, scorers.fail_at_2_and_die_at_4))
    said = capsys.readouterr().err
    assert "step 2 could not be scored (ValueError: no data)" in said and "step 4 could not be scored (Broken" in said
    assert [line["step"] for line in read_scores(tmp_path)] == [6, 8]
    assert_same_weights(tmp_path, unwatched)
    train(small_corpus, tmp_path, score_every=2, scorer=STAND_IN)
    assert [line["score"] for line in read_metrics(tmp_path) if "score" in line] == [2, 4, 6, 8]


def test_scores_of_other_tasks_or_that_cannot_be_written_only_draw_a_warning(small_corpus, tmp_path, capsys):
    train(small_corpus, tmp_path)
    write_lines(tmp_path / SCORES_FILE, [{"step": 4, "tokens": 768, "score": 1, "score_other": 1}])
    (tmp_path / "tensorboard/scores").write_text("not a folder")
    assert train(small_corpus, tmp_path, score_every=4, scorer=STAND_IN)["score"] == 8
    said = capsys.readouterr().err
    assert "scored on other tasks" in said and "step 8 could not all be written" in said


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score_every": 0}, "at least 1"),
        ({"score_every": 2, "settings": {"score_suite": "absent"}}, "Unknown suite"),
        ({"tracker": "comet"}, "Choose from: wandb, swanlab, mlflow"),
        ({"tracker": "wandb"}, r"chinese-electra\[wandb\]"),
    ],
)
def test_a_mistake_is_refused_before_training(small_corpus, tmp_path, monkeypatch, options, message):
    monkeypatch.setattr("chinese_electra.common.machine.has_extra", lambda _: False)
    with pytest.raises(UserError, match=message):
        train(small_corpus, tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


@pytest.fixture
def tracker_home(tmp_path, monkeypatch):
    """With none of the user's logins or servers. Returns the environments that trackers' processes were given."""
    for name in [name for name in os.environ if name.startswith(("WANDB_", "SWANLAB_", "MLFLOW_"))]:
        monkeypatch.delenv(name)
    home, environments = tmp_path / "home", []
    home.mkdir()
    private = {"HOME": str(home)} | {f"XDG_{kind}_HOME": str(home / kind) for kind in ("CONFIG", "CACHE", "DATA")}

    def in_home(threads, environment):
        environments.append(environment)
        return Background(threads, environment | private | TELEMETRY_OFF)

    monkeypatch.setattr(trackers, "Background", in_home)
    return environments


def mlflow_points(run, tag):
    """From its file store, which has a line of time, value and step for each point."""
    (path,) = (run / "mlflow/store").glob(f"*/*/metrics/{tag}")
    return [(int(line.split()[2]), float(line.split()[1])) for line in path.read_text().splitlines()]


@pytest.mark.parametrize("name", ["wandb", "swanlab", "mlflow"])
def test_a_tracker_is_offline_by_default_and_a_resumed_run_continues_its_record(
    small_corpus, unwatched, tmp_path, monkeypatch, tracker_home, capsys, name
):
    monkeypatch.setattr(trackers, "_SECONDS_TO_STOP", 120)
    run = tmp_path / "run"
    stop_after(monkeypatch, 3, small_corpus, run, tracker=name)
    (first,) = json.loads((run / name / "sent.json").read_bytes()).values()
    train(small_corpus, run, tracker=name, score_every=4, scorer=STAND_IN)
    (second,) = json.loads((run / name / "sent.json").read_bytes()).values()
    assert "Warning" not in capsys.readouterr().err
    assert first["step"] == 3 and second == {"id": first["id"], "step": 8, "scored_steps": [4, 8]}
    assert TELEMETRY_OFF.items() <= tracker_home[0].items()
    assert_same_weights(run, unwatched)

    if name == "mlflow":
        assert mlflow_points(run, "train/loss") == [(line["step"], line["loss"]) for line in read_metrics(run)]
        assert mlflow_points(run, "score/average") == [(4, 4), (8, 8)]
    else:  # offline, each start has a log of its own under the run's one id, and the tracker's `sync` joins them
        logs = sorted((run / name).rglob(f"*{first['id']}/*.{name}"))
        assert [b"train/loss" in log.read_bytes() for log in logs] == [True, True]
        assert [b"score/average" in log.read_bytes() for log in logs] == [False, True]


def test_an_outage_stops_nothing_and_the_same_command_sends_the_rest(small_corpus, tmp_path, tracker_home, capsys):
    run = tmp_path / "run"
    train(small_corpus, run)
    (run / "checkpoints/step-00000008/weights.safetensors").unlink()
    (run / "mlflow").mkdir()
    (run / "mlflow/store").write_text("not a folder")
    assert train(small_corpus, run, tracker="mlflow")["step"] == 8
    said = capsys.readouterr().err
    assert said.count("mlflow failed") == 1 and "The same command sends the rest" in said
    (run / "mlflow/store").unlink()
    train(small_corpus, run, tracker="mlflow")
    assert [step for step, _ in mlflow_points(run, "train/loss")] == list(range(1, 9))
