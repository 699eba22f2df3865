import json
import multiprocessing
import re
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from chinese_electra import UserError, finetune
from chinese_electra.bench.bench import bench
from chinese_electra.bench.eval_jobs import missing_suite_data
from chinese_electra.bench.leaderboard import leaderboard
from chinese_electra.bench.store import read_results
from chinese_electra.bench.workers import Failure, default_workers, dispatch, visible_gpus
from tests.tasks import toy


@pytest.fixture
def suite(tmp_path):
    for name, kind, make in (("mood", "classification", toy.reviews), ("names", "ner", toy.sentences)):
        files = {split: f"{name}-{split}.jsonl" for split in ("train", "dev", "test")}
        for seed, file in enumerate(files.values()):
            toy.write_lines(tmp_path / file, make(40, seed))
        settings = {"all": {"epochs": 2, "precision": "fp32", "learning_rate": 1e-2, "batch_size": 4}}
        (tmp_path / f"{name}.yaml").write_text(json.dumps({"kind": kind, "files": files, "settings": settings}))
    (tmp_path / "toy.yaml").write_text(
        "description: Toys & no more\nseeds: 2\ntasks: [{task: mood.yaml}, {task: names.yaml}]"
    )
    return tmp_path / "toy.yaml"


@pytest.fixture
def model(tmp_path):
    return toy.save_model(tmp_path / "model")


def cells(out):
    return {path: path.stat().st_mtime_ns for path in out.glob("cells/*/cell.json")}


@pytest.mark.slow
def test_results_are_those_of_finetune_and_the_summary_is_theirs(suite, model, tmp_path):
    result = bench(suite, {"toy": model, "tf-idf": "tf-idf", "majority": "majority"}, out=tmp_path / "out", workers=1)
    table = pd.read_csv(result.results_csv)
    assert list(table)[:5] == ["model", "task", "seed", "metric", "value"]
    values = table.query("model == 'toy' and task == 'names' and metric == 'f1'")["value"].tolist()
    alone = [finetune(model, task=tmp_path / "names.yaml", seed=seed) for seed in (0, 1)]
    assert values == pytest.approx([run["metrics"]["f1"] for run in alone], abs=1e-3)
    stored = [run for run in read_results(tmp_path / "out") if (run["model"], run["task"]) == ("toy", "names")]
    assert [run["training"] for run in stored] == [run["training"] for run in alone]
    assert alone[0]["training"]["loss"] != alone[1]["training"]["loss"]
    assert [run["tallies"].score() for run in stored] == pytest.approx(values, abs=1e-3)
    assert (stored[0]["costs"]["row_tokens"], stored[0]["subset"], stored[0]["baseline"]) == (64, False, False)
    summary = result.summary.set_index(["model", "task"])
    assert summary.loc["majority", "mean"].tolist() == [50, 0]
    assert summary.loc["tf-idf", "mean"].min() > 90
    pd.testing.assert_frame_equal(leaderboard(tmp_path / "out"), result.summary)


@pytest.mark.slow
def test_only_missing_and_stale_cells_are_run_again(suite, model, tmp_path):
    out = tmp_path / "out"

    def new_cells(**options):
        before = cells(out)
        bench(suite, [model], out=out, workers=1, costs=False, **{"seeds": 1} | options)
        assert before.items() <= cells(out).items()
        return len(cells(out)) - len(before)

    assert [new_cells(), new_cells(), new_cells(seeds=2), new_cells(settings={"batch_size": 8})] == [2, 0, 2, 2]
    toy.write_lines(tmp_path / "mood-test.jsonl", toy.reviews(20, seed=9))
    assert new_cells() == 1
    toy.save_model(model, seed=1)
    assert new_cells() == 2
    bench(suite, ["majority"], out=out, workers=1)
    assert [result["model"] for result in read_results(out)] == [str(model)] * 2 + ["majority"] * 2


@pytest.mark.slow
def test_tasks_and_seeds_can_be_shared_out_and_merged(suite, model, tmp_path):
    def run(folder, **options):
        return bench(suite, {"toy": model}, out=tmp_path / folder, workers=1, costs=False, **options).summary

    assert run("a", seeds=1, tasks=["mood"])["lacks"].tolist() == ["names"]
    assert run("b", seeds=1, tasks="names")["lacks"].tolist() == ["mood"]
    run("c", seeds=1, first_seed=1, tasks=["mood"])
    assert run("c", seeds=1, first_seed=1, tasks=["names"])["lacks"].tolist() == ["", ""]
    pd.testing.assert_frame_equal(leaderboard(*(tmp_path / name for name in "abc")), run("whole"))


def test_a_second_task_after_one_flag_is_not_looked_for_on_the_hub(suite, tmp_path):
    with pytest.raises(UserError, match=r"names is a task, .* Write --task before each task"):
        bench(suite, ["majority", "names"], tasks=["mood"], out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_model_that_ran_under_other_rules_is_left_out_until_it_is_named_again(suite, model, tmp_path):
    def models_after(*models):
        named = {name: model if name == "toy" else name for name in models}
        return set(bench(suite, named, out=tmp_path / "out", seeds=1, workers=1, costs=False).summary["model"])

    assert models_after("toy") == {"toy"}
    stored = cells(tmp_path / "out")
    tasks = [{"task": f"{name}.yaml", "settings_for": {"base": {"epochs": 9}}} for name in ("mood", "names")]
    suite.write_text(json.dumps({"tasks": tasks}))
    assert models_after("majority") == {"majority"}
    assert models_after("toy") == {"toy", "majority"}
    assert stored.items() <= cells(tmp_path / "out").items() and len(cells(tmp_path / "out")) == 4


def test_a_copy_of_another_size_is_not_the_official_task(suite, tmp_path):
    for name, count in (("mood", 40), ("names", 41)):
        spec = json.loads((tmp_path / f"{name}.yaml").read_text())
        (tmp_path / f"{name}.yaml").write_text(json.dumps(spec | {"rows": {"train": count}}))
    assert bench(suite, ["majority"], out=tmp_path / "out", workers=1).summary["subset"].tolist() == [False, True]


def test_a_suite_sets_its_sample_metric_and_settings_by_size(suite, model, tmp_path):
    by_size = {"tiny": {"epochs": 0.5}, "base": {"epochs": 9}}
    entry = {"task": "mood.yaml", "rows": {"train": 8, "test": 6}, "metric": "macro_f1", "settings_for": by_size}
    suite.write_text(json.dumps({"seeds": 1, "tasks": [entry]}))
    for split, scored in ((None, "test"), ("tune", "tune")):
        bench(suite, [model], out=tmp_path / scored, split=split, workers=1, costs=False)
        (result,) = read_results(tmp_path / scored)
        assert (result["headline"], result["settings"]["epochs"], result["subset"]) == ("macro_f1", 0.5, True)
        assert (result["split"], result["data"]["train"]["rows"], result["data"][scored]["rows"]) == (scored, 8, 6)


def test_damaged_metric_stats_are_named(suite, tmp_path):
    bench(suite, ["majority"], out=tmp_path / "out", workers=1)
    path = next((tmp_path / "out").glob("cells/*/tallies.npz"))
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(UserError, match=r"tallies\.npz is missing or damaged"):
        leaderboard(tmp_path / "out")


def test_a_broken_model_does_not_end_the_rest(suite, model, tmp_path):
    (model / "model.safetensors").write_bytes(b"cut short")
    result = bench(suite, {"broken": model, "majority": "majority"}, out=tmp_path / "out", seeds=1, workers=1)
    assert len(result.failures) == 2 and "broken on mood, seed 0" in result.failures[0]
    assert set(result.summary["model"]) == {"majority"}
    later = bench(suite, ["tf-idf"], out=tmp_path / "out", workers=1, baseline="best-baseline")
    assert not later.failures and "cannot load its weights" in later.page.read_text(encoding="utf-8")


def test_mistakes_are_refused_before_any_work(suite, tmp_path, monkeypatch):
    monkeypatch.delenv("CHINESE_ELECTRA_DATA", raising=False)
    assert (len(missing_suite_data("core")), missing_suite_data("quickstart")) == (4, [])
    out = tmp_path / "out"
    for arguments, folder, message in (
        (("core", ["majority"]), out, "CHINESE_ELECTRA_DATA"),
        (("smok", ["majority"]), out, "Did you mean 'smoke'"),
        ((suite, ["majority", tmp_path / "absent"]), out, "no such folder"),
        ((suite, ["majority"]), tmp_path, "holds something else"),
    ):
        with pytest.raises(UserError, match=message):
            bench(*arguments, out=folder)
    for options, message in (({"tasks": ["mod"]}, "Did you mean 'mood'"), ({"baseline": "tfidf"}, "Unknown baseline")):
        with pytest.raises(UserError, match=message):
            bench(suite, ["baselines"], out=out, **options)
    with pytest.raises(UserError, match="Did you mean 'bf16'"):
        bench(suite, ["baselines"], out=out, settings={"precision": "bf61"})
    (toy.save_model(tmp_path / "mute") / "vocab.txt").unlink()
    with pytest.raises(UserError, match="tokenizer"):
        bench(suite, [tmp_path / "mute"], out=out)
    (tmp_path / "names-test.jsonl").unlink()
    with pytest.raises(UserError, match=r"(?s)names-test.*add --task mood"):
        bench(suite, ["baselines"], out=out)
    assert not out.exists()


@pytest.mark.slow
def test_a_dead_worker_costs_one_cell_and_the_others_are_reused(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parent)  # where the workers, too, can import it from
    from probe import Probe

    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    meeting = tmp_path / "meeting"
    meeting.mkdir()
    finished = list(
        dispatch([Probe(dies=True), *(Probe(meeting) for _ in range(5))], 2, lambda amount=1, note="": None, ["4", "7"])
    )
    (failure,) = (outcome for cell, outcome in finished if cell.dies)
    outcomes = [outcome for cell, outcome in finished if not cell.dies]
    assert "status 9" in failure.message
    assert [outcome["threads"] for outcome in outcomes] == ["1"] * 5
    # The dead worker had the first GPU, and so does the one that takes its place.
    assert len({(outcome["process"], outcome["gpu"]) for outcome in outcomes}) == 2
    assert {outcome["gpu"] for outcome in outcomes} == {"4", "7"}
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.slow
def test_a_cuda_fault_costs_one_cell_and_a_crowded_cell_gets_the_card_to_itself(workers, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    from probe import GpuProbe

    monkeypatch.setenv("SPOILED_PROCESS", "")
    probes = [*(GpuProbe(faults=True) for _ in range(2)), GpuProbe(), GpuProbe(crowded=tmp_path / "tried")]
    done = []
    finished = list(dispatch(probes, workers, done.append, ["0"]))
    failed = [cell for cell, outcome in finished if isinstance(outcome, Failure)]
    assert failed == (probes[:2] if workers == 2 else [*probes[:2], probes[3]])  # alone, it would fail again
    assert len(finished) == sum(done) == 4 and 0.25 in done
    assert not multiprocessing.active_children()


@pytest.mark.parametrize(
    ("card_gigabytes", "model_megabytes", "cores", "each"),
    [(80, 48, 64, 8), (80, 410, 64, 5), (16, 1300, 64, 1), (80, 48, 6, 3), (80, 48, 1, 1)],
)
def test_a_card_gets_as_many_workers_as_its_memory_and_the_cores_allow(
    card_gigabytes, model_megabytes, cores, each, monkeypatch
):
    card = SimpleNamespace(total_memory=card_gigabytes << 30)
    monkeypatch.setattr("torch.cuda.get_device_properties", lambda index: card)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=256 << 30))
    monkeypatch.setattr("chinese_electra.bench.workers.usable_cores", lambda: cores)
    assert default_workers([model_megabytes << 20], ["0", "1"]) == 2 * each


def test_gpus_keep_the_names_that_the_scheduler_gave_them(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert visible_gpus() == ["0", "1"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-a1, 5")
    assert visible_gpus() == ["GPU-a1", "5"]


@pytest.mark.slow
def test_bench_from_the_command_line(run_cli, suite, tmp_path):
    out = tmp_path / "out"
    printed = run_cli("bench", "--suite", suite, "--model", "猜=majority", "--out", out, "--workers", 2).stdout
    assert re.search(r"猜 +25\.0 +50\.0 +0\.0", printed)
    rows = json.loads(run_cli("leaderboard", out, "--json").stdout)
    assert [(row["task"], row["mean"], row["std"]) for row in rows] == [("mood", 50, None), ("names", 0, None)]


@pytest.mark.slow
def test_a_checkpoints_defaults_count_only_where_every_model_had_the_same_search(suite, model, tmp_path):
    def weight_decays(out, *models):
        bench(suite, models, out=tmp_path / out, tasks=["mood"], seeds=1, workers=1, costs=False)
        return [result["settings"]["weight_decay"] for result in read_results(tmp_path / out)]

    rival = toy.save_model(tmp_path / "rival", seed=1)
    (model / "finetune_defaults.yaml").write_text("search: grid-of-six\nall: {weight_decay: 0.2}")
    assert weight_decays("alike", model, rival) == [0.01, 0.01]
    suite.write_text("tasks: [{task: mood.yaml, search: grid-of-six}]")
    with pytest.raises(UserError, match="rival has none from it"):
        weight_decays("searched", model, rival)
    (rival / "finetune_defaults.yaml").write_text("search: grid-of-six\nall: {weight_decay: 0.3}")
    assert weight_decays("searched", model, rival) == [0.2, 0.3]
