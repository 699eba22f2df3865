"""What `finetune` does with a folder that another run, or an earlier one, has used."""

import pytest

from chinese_electra import UserError, finetune
from chinese_electra.finetuning import finetune as finetuning
from chinese_electra.finetuning.model_folder import FINETUNED
from chinese_electra.tasks import settings
from tests.tasks import toy


@pytest.fixture
def run(tmp_path):
    model, reviews = toy.save_model(tmp_path / "model"), toy.write_lines(tmp_path / "a.jsonl", toy.reviews(20))

    def run(**options):
        return finetune(model, train=reviews, out=tmp_path / "out", **{"epochs": 1, "baselines": False} | options)

    return run


@pytest.mark.parametrize("stage", ["locate_model", "analyse", "run_baseline"])
def test_of_two_runs_on_one_folder_the_second_to_lock_it_is_refused(run, tmp_path, monkeypatch, stage):
    """A rival runs from start to end at that stage of this one: before its lock, in training, or in the baseline."""
    real, seeds = getattr(finetuning, stage), []

    def attempt(seed):
        try:
            seeds.append(run(seed=seed, baselines=True)["seed"])
        except UserError as error:
            assert "--out" in str(error)

    def with_a_rival(*arguments):
        monkeypatch.undo()
        attempt(2)
        return real(*arguments)

    monkeypatch.setattr(finetuning, stage, with_a_rival)
    attempt(1)
    assert seeds == [FINETUNED.read(tmp_path / "out")["seed"]] == [2 if stage == "locate_model" else 1]


@pytest.mark.parametrize("is_from_the_first_release", [False, True])
def test_a_command_still_matches_its_model_when_defaults_change(run, tmp_path, monkeypatch, is_from_the_first_release):
    first = run()
    if is_from_the_first_release:
        del first["given_settings"]
        FINETUNED.write(tmp_path / "out", first)
    monkeypatch.setitem(settings.MODEL_DEFAULTS, "tiny", settings.MODEL_DEFAULTS["tiny"] | {"batch_size": 5})
    assert run() == first
    with pytest.raises(UserError, match=r"epochs: 1.0 → 2.0"):
        run(epochs=2)


def test_leaving_a_flag_out_is_another_command(run):
    run(batch_size=5)
    with pytest.raises(UserError, match="batch_size: 5 →"):
        run()
