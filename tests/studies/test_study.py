import json
from types import SimpleNamespace

import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

from chinese_electra import UserError, finetune, study
from chinese_electra.bench.eval_jobs import EvalJob
from chinese_electra.bench.migration import old_config_hash
from chinese_electra.bench.workers import dispatch
from chinese_electra.cli.main import app
from chinese_electra.common.paths import shipped_files
from chinese_electra.studies import jobs
from chinese_electra.studies import study as schedule
from chinese_electra.studies.folder import StudyStore
from chinese_electra.studies.spec import SCALES, SHIPPED_STUDIES, load_study
from tests.tasks import toy
from tests.toy import before_step

DISPATCH = "chinese_electra.bench.workers.dispatch"
BERT = {"settings": {"objective": "mlm"}}


def stored(out):
    return {path: path.stat().st_mtime_ns for kind in ("runs", "cells") for path in out.glob(f"{kind}/*/*.json")}


@pytest.mark.slow
def test_arms_get_equal_flops_and_the_table_is_what_finetune_gives(write_study, small_corpus, toy_suite, tmp_path):
    out = tmp_path / "out"
    result = study(write_study(arms={"bert": BERT, "=ELECTRA|1": {}}), out=out, corpus=small_corpus, seeds=2, workers=1)
    bert, electra = result.summary.to_dict("records")
    assert electra["flops"] == pytest.approx(bert["flops"], rel=0.15) and not result.failures
    assert electra["difference"] == pytest.approx(electra["mean"] - bert["mean"])
    assert electra["low"] <= electra["difference"] <= electra["high"]
    assert not bert["learnt"] and "bert ‡" in result.text and r"ELECTRA\|1" in result.table.read_text(encoding="utf-8")
    assert result.picture.read_bytes().startswith(b"\x89PNG")

    table = pd.read_csv(result.results_csv)
    assert list(table)[:5] == ["model", "task", "seed", "metric", "value"] and "=ELECTRA|1" not in set(table["model"])
    listed = StudyStore(out).findings("mine").listing["replicates"]
    (run,) = (entry["run"] for entry in listed if (entry["arm"], entry["seed"]) == ("bert", 1))
    alone = finetune(out / "work" / run / "export" / "model", task=toy_suite.with_name("names.yaml"), seed=1)
    (value,) = table.query("model == 'bert' and task == 'names' and metric == 'f1' and seed == 1")["value"]
    assert value == pytest.approx(alone["metrics"]["f1"], abs=1e-3)


@pytest.mark.slow
def test_a_ratio_carries_its_rivals_mark_and_a_collapsed_task_is_flagged(write_study, small_corpus, tmp_path):
    path, store = (
        write_study(arms={"a@1": {}, "b@2": BERT | {"budget": 2}}, tasks=["mood"]),
        StudyStore(tmp_path / "out"),
    )
    study(path, corpus=small_corpus, out=store.folder, workers=1)
    for entry in store.findings("mine").listing["replicates"]:
        key = entry["cells"]["mood"]
        store.save("cells", key, store.load("cells", key) | {"collapsed": entry["arm"] == "a@1"})
    table = study(path, out=store.folder, report_only=True).table.read_text(encoding="utf-8")
    first, second, ratio = (line for line in table.splitlines() if "@" in line and "Against" not in line)
    assert " ! |" in first and " ! |" not in second and "\n- ! " in table
    assert ratio.startswith(r"| b\@2 ‡ |")


@pytest.mark.slow
def test_a_gpu_run_is_timed_by_the_wall_and_says_how_many_shared_it(write_study, small_corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(schedule, "visible_gpus", lambda: ["0", "1"])
    monkeypatch.setattr(DISPATCH, lambda jobs, workers, advance, gpus: dispatch(jobs, 1, advance))
    monkeypatch.setattr(jobs, "default_device", lambda: torch.device("cuda"))
    path, store = write_study(arms={"a": {}}, tasks=["mood"]), StudyStore(tmp_path / "out")
    study(path, corpus=small_corpus, out=store.folder, seeds=3, workers=3)
    for entry in store.findings("mine").listing["replicates"]:
        run = store.load("runs", entry["run"])
        store.save("runs", entry["run"], run | {"cost": run["cost"] | {"seconds": 600, "cpu_seconds": 60}})
    result = study(path, out=store.folder, report_only=True)
    assert "| Minutes |" in result.text and "| 10.0 |" in result.text and "shared by 2 runs" in result.text
    assert result.summary[["seconds", "cpu_seconds"]].to_numpy().tolist() == [[600, 60]]


def test_only_devices_that_timed_something_are_named(tmp_path):
    store, probes = StudyStore(tmp_path), {"cloze": "cloze", "cost": "cost"}
    store.save("runs", "run", {"device": "the run's"})
    for name in probes:
        store.save("probes", name, {"probe": name, "figures": {}, "device": f"the {name} probe's"})
    replicate = store.replicate({"arm": "a", "seed": 0, "run": "run", "cells": {}, "probes": probes})
    assert replicate.devices == {"the run's", "the cost probe's"}


@pytest.mark.slow
def test_a_run_that_moved_is_not_timed_as_one_devices(write_study, small_corpus, tmp_path, monkeypatch):
    path = write_study(arms={"a": {"settings": {"save_every": 1}}}, tasks=["mood"])

    def stop(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("chinese_electra.pretraining.pretrain.describe_device", lambda _: "the first")
    with before_step(monkeypatch, 2, stop), pytest.raises(KeyboardInterrupt):
        study(path, corpus=small_corpus, out=tmp_path / "out", workers=1)
    monkeypatch.setattr("chinese_electra.pretraining.pretrain.describe_device", lambda _: "the second")
    study(path, corpus=small_corpus, out=tmp_path / "out", workers=1)
    assert StudyStore(tmp_path / "out").findings("mine").arms["a"][0].run["device"] == "the first, then the second"


@pytest.mark.slow
def test_a_stopped_study_resumes_and_another_reuses_its_arms(write_study, small_corpus, tmp_path, monkeypatch):
    def stop(_):
        raise KeyboardInterrupt

    options = {"out": tmp_path / "out", "corpus": small_corpus, "workers": 1}
    first = write_study(arms={"bert": BERT, "electra": {}}, tasks=["mood"])
    assert "left out: 1 of 2" in study(first, arms="bert", **options).text
    with before_step(monkeypatch, 2, stop), pytest.raises(KeyboardInterrupt):
        study(first, **options)
    for record in options["out"].glob("work/*/run/run.json"):  # d2f8fd6 stored these settings under the name `fast`
        assert '"lean"' in record.read_text()
        record.write_text(record.read_text().replace('"lean"', '"fast"'))
    assert len(study(first, **options).summary) == 2
    before = stored(options["out"])
    assert len(study(first, out=options["out"], report_only=True).summary) == 2

    arms = {"same": {"settings": {"masking.unit": "word"}}, "new": {"settings": {"masking.unit": "token"}}}
    result = study(write_study("other", arms=arms, tasks=["mood"]), **options)
    after = stored(options["out"])
    assert before.items() <= after.items() and len(after) == len(before) + 2
    assert set(pd.read_csv(result.results_csv)["study"]) == {"mine", "other"}


@pytest.mark.slow
def test_packed_results_under_old_keys_are_found_as_done(write_study, small_corpus, tmp_path, monkeypatch):
    path, store = write_study(arms={"a": {}}, tasks=["mood"], probes=["cloze"]), StudyStore(tmp_path / "out")
    with monkeypatch.context() as first_release:
        first_release.setattr(EvalJob, "config_hash", property(old_config_hash))
        before = study(path, corpus=small_corpus, out=store.folder, workers=1).summary
    (old,) = store.findings("mine").listing["replicates"]
    assert store.pack() == 3
    monkeypatch.setattr(DISPATCH, lambda *_: pytest.fail("it ran again"))
    pd.testing.assert_frame_equal(study(path, corpus=small_corpus, out=store.folder, workers=1).summary, before)
    (new,) = store.findings("mine").listing["replicates"]
    assert new["run"] == old["run"] and new["cells"] != old["cells"] and new["probes"] != old["probes"]


@pytest.mark.slow
def test_every_arm_gets_the_same_tuning_away_from_the_reported_split(write_study, small_corpus, tmp_path):
    spec = write_study(arms={"bert": BERT, "electra": {}}, tasks=["mood"], rate_factors=[0.5, 2])
    study(spec, out=tmp_path / "out", corpus=small_corpus, workers=1)
    cells = [json.loads(path.read_text(encoding="utf-8")) for path in (tmp_path / "out").glob("cells/*/cell.json")]
    assert sorted(cell["split"] for cell in cells) == ["test"] * 2 + ["tune"] * 4
    findings = StudyStore(tmp_path / "out").findings("mine")
    for arm, (reported,) in findings.arms.items():
        assert reported.cells["mood"]["split"] == "test"
        assert reported.run["settings"]["optimizer"]["learning_rate"] == 1e-3 * findings.listing["rate_factors"][arm]


@pytest.mark.slow
def test_an_arm_continues_another_on_training_text_alone(write_study, small_corpus, tmp_path):
    arms = {"first": {}, "further": {"continues": "first", "text": "tasks", "budget": 0.5}}
    summary = study(write_study(arms=arms), out=tmp_path / "out", corpus=small_corpus, workers=1).summary
    assert summary["flops"][1] == pytest.approx(1.5 * summary["flops"][0], rel=0.2)
    (first,), (further,) = StudyStore(tmp_path / "out").findings("mine").arms.values()
    assert first.run["settings"]["seed"] != further.run["settings"]["seed"]  # or it would see the same sequences again
    assert first.origin == further.origin
    (text,) = (tmp_path / "out" / "work").glob("text-*/text.jsonl")
    passages = {json.loads(line)["text"] for line in text.read_text(encoding="utf-8").splitlines()}
    assert toy.reviews(60, 0)[0]["text"] in passages and not passages & {row["text"] for row in toy.reviews(60, 1)}


def test_text_that_is_seen_more_often_than_asked_is_reported(write_study, small_corpus, tmp_path, monkeypatch, capsys):
    path = write_study(arms={"fresh": {}, "slice": {"settings": {"repeats": 3}}}, tasks=["mood"])
    options = {"out": tmp_path / "out", "corpus": small_corpus, "arms": "fresh", "workers": 1}
    plenty = study(path, **options)
    assert "Passes" not in plenty.text
    monkeypatch.setattr("chinese_electra.studies.jobs.Texts.tokens", lambda *_: plenty.summary["tokens"][0] / 2)
    assert "Passes over it: fresh 2." in study(path, **options).text
    assert "Passes over it: fresh 2." in capsys.readouterr().err


@pytest.mark.slow
def test_published_checkpoints_runs_on_stand_ins_and_settles_nothing_with_them(toy_suite, tmp_path):
    families = {"bert-base": "bert", "albert-base": "albert", "xlnet-base": "xlnet", "electra-small": "electra"}
    made = {family: toy.save_model(tmp_path / family, family) for family in families.values()}
    models = {arm: made[families.get(arm, "bert")] for arm in load_study("published-checkpoints")[1].arms}
    out = tmp_path / "out"
    result = study("published-checkpoints", out=out, models=models, arms=families, suite=toy_suite, seeds=1, workers=1)
    summary = result.summary.set_index("arm")
    assert summary.loc[list(families), ["mood", "names", "parameters, M"]].notna().all(axis=None)
    assert summary.loc["albert-base", "parameters, M"] < summary.loc["bert-base", "parameters, M"]
    assert not (out / "runs").exists() and StudyStore(out).labels() == ["published-checkpoints-trial"]
    assert pd.read_csv(out / "claims.csv").empty


@pytest.mark.parametrize(
    ("arm", "gpus", "workers"),
    [("electra-small", [], 3), ("electra-base", [], 1), ("albert-base", [], 1), ("electra-small", ["0", "1"], 2)],
)
def test_no_more_runs_start_at_once_than_memory_holds_and_a_timed_run_has_its_own_gpu(
    arm, gpus, workers, tmp_path, monkeypatch
):
    started = []
    monkeypatch.setattr("chinese_electra.bench.workers.usable_cores", lambda: 16)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=8 << 30))
    monkeypatch.setattr(schedule, "visible_gpus", gpus.copy)

    def note_and_stop(jobs, count, *_):
        started.append(count)
        raise UserError("far enough")

    monkeypatch.setattr(DISPATCH, note_and_stop)
    with pytest.raises(UserError, match="far enough"):
        study("costs", out=tmp_path, arms=arm)
    assert started == [workers]


@pytest.mark.parametrize("name", shipped_files(SHIPPED_STUDIES))
@pytest.mark.slow
def test_every_shipped_study_has_a_cost_at_every_scale(name):
    spec = load_study(name)[1]
    for scale in SCALES:
        planned = study(name, scale=scale, dry_run=True).summary
        assert list(planned["arm"]) == list(spec.arms)
        if spec.pretrains and spec.equal == "flops":
            wanted = [spec.scale(scale).flops * arm.budget * (not arm.model) for arm in spec.arms.values()]
            for arm, flops, row in zip(spec.arms.values(), wanted, planned.itertuples(), strict=True):
                is_limited = row.flops < flops and row.tokens == pytest.approx(arm.max_tokens or -1, rel=0.01)
                # Each phase rounds up the batches that a teacher reads, which shows in a run of a few hundred steps.
                tolerance = max(0.01, 4 / max(1, row.steps))
                assert is_limited or row.flops == pytest.approx(flops, rel=tolerance)
        else:
            # A run is a whole number of steps, and the arms' batch sizes may differ.
            batch_tokens = planned["tokens"] // planned["steps"].clip(lower=1)
            assert (planned["tokens"].groupby(batch_tokens).nunique() == 1).all()
            assert planned["tokens"].max() - planned["tokens"].min() <= batch_tokens.max() / 2


def test_the_cost_counts_a_shared_run_once_and_runs_on_other_text_apart():
    assert list(study("albert-quality", dry_run=True).summary["total_flops"] > 0) == [True, True, True, False]
    assert study("in-domain", dry_run=True).summary["total_flops"].all()


def test_the_cost_of_an_arm_holds_its_parent_and_its_limit():
    result = study("in-domain", scale="small", arms="task-text", dry_run=True)
    assert list(result.summary["arm"]) == ["electra", "task-text"] and "each of 3 runs" in result.text
    assert result.summary["tokens"][1] == pytest.approx(1e8, rel=0.01)


def test_a_dry_run_checks_names_and_says_what_is_ignored(write_study, capsys):
    with pytest.raises(UserError, match="yardstick"):
        study("rtd-beats-mlm", suite="yardstik", dry_run=True)
    with pytest.raises(UserError, match="mood, names"):
        study(write_study(arms={"a": {}}, tasks=["tnews"]), dry_run=True)
    study(write_study(arms={"a": {}}, settings={"steps": 5}), dry_run=True)
    assert "settings.steps is ignored" in capsys.readouterr().err


def test_a_dry_run_names_the_corpus_that_was_given(small_corpus):
    assert f"Pretraining on {small_corpus} with" in study("rtd-beats-mlm", corpus=small_corpus, dry_run=True).text


def test_a_dry_run_prints_the_cost_and_writes_nothing(tmp_path):
    arguments = ["study", "rtd-beats-mlm", "--scale", "base", "--out", str(tmp_path / "out"), "--dry-run"]
    assert "1.6e+20 FLOPs" in CliRunner().invoke(app, arguments).stdout and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"arms": {}}, "no arm"),
        ({"arms": {"a": {"setings": {}}}}, "setings"),
        ({"arms": {"a": {"settings": {"masking.rate": 2}}}}, "The arm a: masking.rate"),
        ({"arms": {"a": {"settings": {"steps": 5}}}}, "cannot set steps"),
        ({"arms": {"a": {"continues": "b"}, "b": {}}}, "no pretrained arm above"),
        ({"arms": {"a": {"settings": {"objective": "albert"}}, "b": {"continues": "a"}}}, "b: albert cannot continue"),
        ({"arms": {"a": {}, "b": {"continues": "a", "settings": {"model.layers": 3}}}}, "b: model.layers comes from"),
        ({"arms": {"a": {}, "b": {"continues": "a", "generator_depth": 1}}}, "b: generator.layers comes from"),
        ({"arms": {"a": {"settings": {"detection.training": "two-stage"}}, "b": {"continues": "a"}}}, "together"),
        ({"arms": {"a": {}}, "tasks": ["tnews"]}, "mood, names"),
        ({"arms": {"a": {}}, "probes": ["clozed"]}, "cloze"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(write_study, small_corpus, tmp_path, keys, message):
    with pytest.raises(UserError, match=message):
        study(write_study(**keys), out=tmp_path / "out", corpus=small_corpus)
    assert not (tmp_path / "out").exists()
