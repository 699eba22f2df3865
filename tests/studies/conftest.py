import json

import pytest

from tests.tasks import toy
from tests.toy import TOY


@pytest.fixture(scope="session")
def toy_suite(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy-suite")
    prompt = {
        "labels": ["满意", "不满"],
        "prompt": {"pattern": "{text}，{word}", "words": {"满意": "好", "不满": "差"}},
    }
    for name, kind, make, more in (
        ("mood", "classification", toy.reviews, prompt),
        ("names", "ner", toy.sentences, {}),
    ):
        files = {split: f"{name}-{split}.jsonl" for split in ("train", "dev", "test")}
        for seed, file in enumerate(files.values()):
            toy.write_lines(folder / file, make(60, seed))
        settings = {"all": {"epochs": 1, "precision": "fp32", "learning_rate": 3e-3, "batch_size": 8}}
        (folder / f"{name}.yaml").write_text(json.dumps({"kind": kind, "files": files, "settings": settings} | more))
    (folder / "toy.yaml").write_text("description: Toys\ntasks: [{task: mood.yaml}, {task: names.yaml}]")
    return folder / "toy.yaml"


@pytest.fixture
def write_study(tmp_path, toy_suite, monkeypatch):
    """Takes a study's keys, and gives the file of one whose runs take a few steps."""
    monkeypatch.setattr("chinese_electra.pretraining.pretrain.draw_curves", lambda _: None)

    def write(name="mine", **keys):
        scales = {"cpu": {"flops": 1.5e9, "seeds": 1, "suite": str(toy_suite)}}
        (tmp_path / f"{name}.yaml").write_text(json.dumps({"settings": TOY, "scales": scales} | keys))
        return tmp_path / f"{name}.yaml"

    return write
