"""What a released commit stored opens whole, and repeating the command that began it goes on where it stopped."""

import json
import tarfile
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import chinese_electra as product
from chinese_electra.common.errors import UserError
from tests.stored import commands
from tests.toy import final_weights


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.tar.xz")), ids=lambda path: path.name, autouse=True)
def unpacked(request, tmp_path, monkeypatch):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


def assert_ends_as_it_did_then(run):
    # The archive was written on one processor, and another rounds differently.
    torch.testing.assert_close(final_weights(Path(run)), load_file(f"{run}-final.safetensors"), rtol=0, atol=5e-5)


def test_a_corpus_opens():
    summary = product.inspect("corpus")
    assert (summary["documents"], summary["tokens"]) == (150, 11400)


@pytest.mark.parametrize("name", commands.RUNS)
def test_an_unfinished_run_ends_with_the_weights_that_its_release_gave(name):
    assert commands.pretrain(name)["step"] == 6
    assert_ends_as_it_did_then(f"runs/{name}")


def test_a_pipeline_keeps_the_recipe_that_was_its_default():
    # A corpus knows its inputs by their place and time, and these have been unpacked elsewhere.
    product.pipeline("pipeline/corpus", out="pipeline", preset="small", settings=commands.SHAPE, until="export")
    assert_ends_as_it_did_then("pipeline/run")
    assert read_json("pipeline/export/discriminator/config.json")["pretraining"]["recipe"] == "paper"


def test_a_stored_run_still_refuses_another_setting():
    with pytest.raises(UserError, match="recipe: paper → fast"):
        product.pretrain(preset="tiny", recipe="fast", corpus="corpus", out="runs/paper", settings=commands.SHAPE)


def test_a_finished_run_exports_the_weights_that_it_did():
    assert commands.pretrain("fast", "runs/finished") == read_json("runs/finished/run.json")["result"]
    product.export("runs/finished", out="again")
    for role in ("discriminator", "generator"):
        then, now = (load_file(f"{folder}/{role}/model.safetensors") for folder in ("export", "again"))
        torch.testing.assert_close(now, then, rtol=0, atol=0)


def test_a_finished_run_can_be_extended_once_its_corpus_is_named():
    with pytest.raises(UserError, match="is not recorded"):
        product.pretrain(extend="runs/finished", steps=8, out="longer")
    assert product.pretrain(extend="runs/finished", corpus="corpus", steps=8, out="longer")["step"] == 8
    assert "8 steps" in (product.export("longer", out="again")["discriminator"] / "README.md").read_text("utf-8")


def test_an_export_can_be_exported_again_and_fine_tuned():
    assert product.export("export", out="again").keys() >= {"discriminator", "generator"}
    result = product.finetune("export", train="reviews.csv", dev="reviews_dev.csv", settings={"epochs": 1})
    assert sorted(result["labels"]) == sorted(commands.OPINIONS)


@pytest.mark.parametrize("name", commands.TASKS)
def test_a_fine_tuned_model_predicts_what_it_did(name):
    def without_scores(value):
        if isinstance(value, dict):
            return {key: without_scores(each) for key, each in value.items() if key != "score"}
        return list(map(without_scores, value)) if isinstance(value, list) else value

    then, now = read_json(f"finetuned/{name}.json"), list(product.predict(f"finetuned/{name}", "new.txt"))
    for before, after in zip(then, now, strict=True):
        assert without_scores({key: after[key] for key in before}) == without_scores(before)
        assert after.get("score", 0) == pytest.approx(before.get("score", 0), abs=5e-3)


def test_results_give_the_scores_that_they_did():
    stored = [read_json(path) for path in Path("results/cells").glob("*/cell.json")]
    scores = [cell["metrics"]["accuracy"] for cell in stored if not cell["baseline"]]
    table = product.leaderboard("results")
    assert table.query("model == 'toy' and task == 'reviews'")["mean"].item() == pytest.approx(sum(scores) / 2)
