"""Each task whose files are at hand, from its files to a score, and the samples that committed results rest on."""

import json
from pathlib import Path

import pytest

from chinese_electra import UserError, finetune, predict, score
from chinese_electra.bench.eval_jobs import EvalJob, ModelRef, load_suite, load_task_configs
from chinese_electra.bench.store import read_results
from chinese_electra.common.paths import shipped_files
from chinese_electra.tasks.catalog import load_task
from chinese_electra.tasks.settings import ModelTraits
from tests.tasks import toy

NOT_AT_HAND = {"bq", "chid", "cmnli", "csl", "drcd", "iflytek", "lcqmc", "thucnews", "xnli"}
IN_MORE_TASKS = {"duee_labels", "ocnli_50k", "sighan2015", "sts_b"}
TRAITS = {
    "bert-base-chinese": ModelTraits("bert", 768, 512, None),
    "bert-3-layers": ModelTraits("bert", 768, 512, None, layers=3),
    "multilingual-minilm": ModelTraits("bert", 384, 512, None),
    "chinese-electra-mini": ModelTraits("electra", 256, 512, 512),
    "mini-mlm": ModelTraits("bert", 256, 512, 512),
    "chinese-electra-tiny": ModelTraits("electra", 128, 512, 512),
    "tiny-electra": ModelTraits("electra", 128, 512, 128),
    "tiny-bert": ModelTraits("bert", 128, 512, 128),
}
RESULTS = Path(__file__).parents[2] / "benchmarks" / "results"


@pytest.fixture(autouse=True)
def data(shared_data, monkeypatch):
    monkeypatch.setenv("CHINESE_ELECTRA_DATA", str(shared_data / "tasks"))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return toy.save_model(tmp_path_factory.mktemp("model"))


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(shipped_files("benchmarks/tasks").keys() - NOT_AT_HAND))
def test_a_task_runs_from_its_files_to_the_score_of_its_saved_predictions(
    name, model, shared_data, monkeypatch, tmp_path
):
    if name in IN_MORE_TASKS:
        monkeypatch.setenv("CHINESE_ELECTRA_DATA", str(shared_data / "more_tasks"))
    task = load_task(name)
    monkeypatch.setattr("chinese_electra.finetuning.finetune.load_task", lambda _: task)  # read once
    rows = {"train": 24, task.spec.report: 8}
    result = finetune(model, task=name, rows=rows, epochs=0.2, precision="fp32", out=tmp_path)
    examples = task.sliced(rows).splits[task.spec.report]
    saved = list(map(json.loads, (tmp_path / "predictions.jsonl").read_text(encoding="utf-8").splitlines()))
    assert [each.get("text") or each["question"] for each in saved] == [task.kind.texts(each)[0] for each in examples]
    assert len(saved) == 8 and task.kind.score(examples, saved) == result["metrics"]


@pytest.mark.parametrize(("name", "file"), [("cluewsc2020", "cluewsc2020/dev"), ("csl_few", "csl/dev_few_all")])
def test_predict_marks_and_joins_a_raw_file_as_training_did(name, file, model, shared_data, tmp_path):
    result = finetune(model, task=name, split="dev", rows={"train": 24}, epochs=0.2, out=tmp_path / "out")
    predictions = list(predict(tmp_path / "out", shared_data / "tasks" / f"{file}.json.gz"))
    keys = [prediction.pop("idx") for prediction in predictions if "idx" in prediction]
    assert len(set(keys)) == (
        len(predictions) if name == "cluewsc2020" else 0
    )  # only `predict` gives a file's keys back
    path = toy.write_lines(tmp_path / "p.jsonl", predictions)
    assert path.read_bytes() == (tmp_path / "out" / "predictions.jsonl").read_bytes()
    assert score(task=name, split="dev", predictions=path) == result["metrics"]


@pytest.mark.parametrize("name", sorted(NOT_AT_HAND))
def test_the_others_say_where_to_get_their_files(name):
    with pytest.raises(UserError, match="CHINESE_ELECTRA_DATA"):
        load_task(name)


@pytest.mark.parametrize("name", shipped_files("benchmarks/suites"))
def test_a_suite_names_only_shipped_tasks(name):
    assert {entry.task for entry in load_suite(name)[1].tasks} <= shipped_files("benchmarks/tasks").keys()


@pytest.mark.slow
def test_the_cpu_suite_is_still_the_one_that_its_committed_results_were_measured_on():
    path, suite = load_suite("cpu")
    task_configs = load_task_configs(path, suite.tasks, None, {})
    measured = {(result["task"], result["conditions"]) for result in read_results(RESULTS / "cpu")}
    assert measured == {(task_config.task.name, task_config.conditions) for task_config in task_configs}
    # `conditions` covers the task's and the suite's settings, and this the defaults beneath them.
    by_name = {task_config.task.name: task_config for task_config in task_configs}
    for result in read_results(RESULTS / "cpu"):
        traits = None if result["baseline"] else TRAITS[result["model"]]
        cell = EvalJob(ModelRef("", "", result["model_fingerprint"], traits), by_name[result["task"]], result["seed"])
        assert cell.config_hash == result["recipe"]
    for task_config in task_configs:
        train, scored = (
            set(map(task_config.task.kind.group, task_config.task.splits[name]))
            for name in ("train", task_config.split)
        )
        assert train.isdisjoint(scored)
