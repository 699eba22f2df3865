import json

import pandas as pd

from benchmarks.experiments import task_distillation
from tests.tasks import toy


def test_the_experiment_gives_every_arm_and_counts_the_scored_text_that_it_removed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, test = toy.save_model(tmp_path / "model"), toy.reviews(4, seed=1)
    toy.write_lines(tmp_path / "train.jsonl", toy.reviews(24) + test)
    toy.write_lines(tmp_path / "test.jsonl", test)
    files = {"train": "train.jsonl", "test": "test.jsonl"}
    (tmp_path / "toy.yaml").write_text(json.dumps({"kind": "classification", "files": files}))
    (tmp_path / "suite.yaml").write_text(json.dumps({"tasks": [{"task": "toy.yaml", "rows": {"train": 8}}]}))
    flags = ["--suite=suite.yaml", "--tasks=toy", "--seeds=1", "--work=work", "--out=a.csv"]
    monkeypatch.setattr("sys.argv", ["task_distillation", str(model), f"--teacher={model}", *flags])
    task_distillation.main()
    table = pd.read_csv(tmp_path / "a.csv").set_index("run")
    distilled = table.loc["student with teacher and unlabelled text"]
    assert (len(table), distilled.unlabelled_rows, distilled.removed_as_scored) == (5, 16, 4)
