"""`bench` on a user's own file, on a single task, and on a pretraining run as it stands."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from chinese_electra import UserError, finetune, leaderboard, run_bench
from chinese_electra.bench.bench import score_checkpoint
from chinese_electra.bench.eval_jobs import EvalJob, load_suite
from chinese_electra.bench.models import resolved_models
from chinese_electra.bench.run_checkpoint import RunCheckpoint
from chinese_electra.bench.store import Store, read_results
from chinese_electra.cli.main import app
from chinese_electra.common.resolver import locate_model
from chinese_electra.common.schema import override
from chinese_electra.pretraining.checkpoints import Checkpoint, saved_folders
from tests.tasks import toy

pytestmark = pytest.mark.slow

QUICK = {"settings": {"epochs": 1, "precision": "fp32"}, "workers": 1, "costs": False}
EXAMPLES = [
    ("classification", toy.reviews),
    ("multilabel", toy.topics),
    ("regression", toy.ratings),
    ("ner", toy.sentences),
    ("ner", toy.nested_sentences),
    ("mrc", toy.questions),
    ("choice", toy.choices),
]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return toy.save_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def task(tmp_path):
    for seed, split in enumerate(("train", "dev")):
        toy.write_lines(tmp_path / f"{split}.jsonl", toy.reviews(20, seed))
    spec = {"kind": "classification", "files": {"train": "train.jsonl", "dev": "dev.jsonl"}, "report": "dev"}
    (tmp_path / "mood.yaml").write_text(json.dumps(spec | {"settings": {"all": QUICK["settings"]}}))
    return tmp_path / "mood.yaml"


@pytest.mark.parametrize(("kind", "examples"), EXAMPLES)
def test_a_file_of_any_kind_is_scored_as_finetune_scores_it(kind, examples, model, tmp_path):
    train = toy.write_lines(tmp_path / "mine.jsonl", examples(60))
    result = run_bench(models={"toy": model, "all": "baselines"}, train=train, out=tmp_path / "out", seeds=2, **QUICK)
    alone = finetune(model, train=train, seed=1, settings=QUICK["settings"])
    stored = {(each["model"], each["seed"]): each for each in read_results(tmp_path / "out")}
    assert [stored["toy", 1][key] for key in ("kind", "metrics", "settings", "training")] == [
        *(kind, alone["metrics"], alone["settings"], alone["training"])
    ]
    assert {name: each["metrics"] for (name, _), each in stored.items() if each["baseline"]} == alone["baselines"]
    (row,) = result.summary.query("model == 'toy'").itertuples()
    assert row.seeds == 2 and row.low <= row.difference <= row.high and not result.failures
    Store(tmp_path / "out").pack()
    pd.testing.assert_frame_equal(leaderboard(tmp_path / "out"), result.summary)


def test_the_command_takes_finetunes_flags_and_needs_no_folder(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("评论.csv", "dev.csv")):
        rows = [
            f"{'甲乙'[index // 2 % 2]},{row['text']},{row['label']}" for index, row in enumerate(toy.reviews(40, seed))
        ]
        Path(name).write_text("\n".join(["label,内容,态度", *rows]), encoding="gb18030")
    arguments = ["bench", "--train", "评论.csv", "--dev", "dev.csv", "--label-column", "态度", "--encoding", "gb18030"]
    arguments += ["--model", f"toy={model}", "baselines", "--set", "epochs=1", "--workers", "1", "--no-costs"]
    printed = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
    results = read_results(Path("runs/bench-评论"))
    assert [(each["model"], each["data"]["dev"]["rows"]) for each in results].count(("toy", 40)) == 3
    assert set(results[0]["labels"]) == {"满意", "不满"} and "difference from tf-idf" in printed
    monkeypatch.setattr(EvalJob, "run", lambda *_: pytest.fail("it ran again"))
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).stdout == printed


def test_a_single_task_is_a_suite(task, tmp_path):
    summary = run_bench(task, ["majority"], out=tmp_path / "out", workers=1).summary
    assert summary[["table", "task", "mean"]].values.tolist() == [["mood", "mood", 50]]
    assert [entry.task for entry in load_suite("tnews")[1].tasks] == ["tnews"]
    assert len(load_suite("ner")[1].tasks) == 4  # also a task's name


def test_flags_that_do_not_go_together_are_refused(task, tmp_path):
    train = tmp_path / "train.jsonl"
    for options, message in (
        ({}, "either --suite NAME or --train FILE"),
        ({"suite": task, "train": train}, "either --suite NAME or --train FILE"),
        ({"suite": task, "dev": train}, "go with --train"),
        ({"train": train, "label_column": "mood"}, "--label-column"),
        ({"train": train, "submit": tmp_path / "submit"}, "--suite clue"),
    ):
        with pytest.raises(UserError, match=message):
            run_bench(models=["majority"], out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_run_is_the_model_that_its_export_is(toy_run, toy_pair):
    with resolved_models([toy_run, f"{toy_run}@6", f"{toy_run}@3"]) as (newest, last, earlier):
        assert newest.fingerprint == last.fingerprint == locate_model(toy_pair)[1] != earlier.fingerprint
    assert not Path(newest.source).exists()
    for step, message in (("4", "Choose from: .*3, 6"), ("last", "number of a saved step")):
        with pytest.raises(UserError, match=message), resolved_models([f"{toy_run}@{step}"]):
            pass


def test_a_run_may_prune_its_checkpoints_while_they_are_scored(toy_run, task, tmp_path, monkeypatch):
    run, real = shutil.copytree(toy_run, tmp_path / "run"), EvalJob.run
    expected = score_checkpoint(run, 3, task, out=tmp_path / "steps")

    def prune_and_run(job, advance):
        shutil.rmtree(run / "checkpoints", ignore_errors=True)
        return real(job, advance)

    monkeypatch.setattr(EvalJob, "run", prune_and_run)
    assert score_checkpoint(run, 3, task, out=tmp_path / "again") == expected
    (result,) = read_results(tmp_path / "again")
    assert expected == dict.fromkeys(("mood", "average"), result["metrics"]["accuracy"])
    assert (result["model"], result["pretraining"]["steps"]) == ("step-3", 3)


def test_a_checkpoint_that_is_pruned_while_it_is_read_gives_way_to_the_next(toy_run, toy_pair, tmp_path, monkeypatch):
    run, real = shutil.copytree(toy_run, tmp_path / "run"), Checkpoint.load
    sixth, third, *_ = saved_folders(run)
    unsaved = sixth.rename(tmp_path / "unsaved")

    def save_prune_and_load(checkpoint, *arguments):
        if unsaved.exists():
            unsaved.rename(sixth)
            shutil.rmtree(third)
        real(checkpoint, *arguments)

    monkeypatch.setattr(Checkpoint, "load", save_prune_and_load)
    with resolved_models([run]) as (found,):
        assert found.fingerprint == locate_model(toy_pair)[1]


def test_a_distilled_run_names_its_teacher_unless_that_is_a_local_path(toy_run):
    loaded = RunCheckpoint(toy_run, None)
    assert "teacher" not in loaded._pretraining()
    loaded.record["parent"] = {"teacher": "its/teacher"}
    assert loaded._pretraining()["teacher"] == "its/teacher"
    loaded.settings = override(loaded.settings, {"objective": "distil", "distillation.teacher": "big/model"})
    assert loaded._pretraining()["teacher"] == "a local model"
    loaded.record["hub_models"] = ["big/model"]
    assert loaded._pretraining()["teacher"] == "big/model"


def test_a_hub_model_that_is_known_to_be_distilled_is_marked(tmp_path):
    cached = toy.save_model(tmp_path / "models--hfl--minirbt-h256" / "snapshots" / "0abc")
    train, models = toy.write_lines(tmp_path / "train.jsonl", toy.reviews(20)), {"minirbt": cached}
    options = {"seeds": 1, "workers": 1, "costs": False, "settings": {"epochs": 0.1}}
    result = run_bench(train=train, dev=train, models=models, out=tmp_path / "bench", **options)
    assert result.summary["teacher"].tolist() == ["hfl/chinese-roberta-wwm-ext"]
