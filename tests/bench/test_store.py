"""Packed results, and results that an earlier release stored under other keys."""

import json
import tarfile
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from chinese_electra import UserError, leaderboard, run_bench
from chinese_electra.bench.eval_jobs import EvalJob, ModelRef, load_suite, load_task_configs
from chinese_electra.bench.migration import old_config_hash
from chinese_electra.bench.store import Store
from chinese_electra.common.storage import short_digest
from chinese_electra.tasks.settings import ModelTraits
from tests.bench.synthetic import costs, runs, write_folder


def test_packed_results_give_the_same_leaderboard_and_unzip_to_the_same_files(tmp_path):
    folder = write_folder(tmp_path / "bench", runs("a", "t", 70, costs=costs(4e6)) + runs("tf-idf", "t", 60))
    before = leaderboard(folder)
    files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.glob("cells/*/*")}
    assert (Store(folder).pack(), Store(folder).pack()) == (4, 0)
    pd.testing.assert_frame_equal(leaderboard(folder), before)
    (path,) = folder.glob("packed/*")
    with zipfile.ZipFile(path) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == files
    assert not list(folder.glob("cells/*"))
    path.with_name("cut-short.zip").write_bytes(path.read_bytes()[:100])
    with pytest.raises(UserError, match=r"cut-short\.zip is damaged"):
        leaderboard(folder)


@pytest.mark.parametrize("packed", [False, True])
def test_results_of_the_first_release_are_carried_over_and_nothing_runs_again(packed, tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).parents[1] / "stored" / "d2f8fd6.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(EvalJob, "run", lambda *_: pytest.fail("it ran again"))

    def keys():
        return {cell["key"] for cell in json.loads(Path("results/bench.json").read_text(encoding="utf-8"))["cells"]}

    before, old_keys = leaderboard("results"), keys()
    if packed:
        Store(Path("results")).pack()
    for seeds in (1, 2):  # the seed that is not asked for comes along
        result = run_bench("suite.yaml", {"toy": "export", "tf-idf": "tf-idf"}, out="results", seeds=seeds, workers=1)
        pd.testing.assert_frame_equal(result.summary.sort_index(), before)
        assert (len(keys()), len(keys() - old_keys)) == (3, 2)  # a baseline has no settings, so it keeps its key


@pytest.mark.parametrize(("given", "hashed"), [(True, {"bias_correction": True}), (None, {})])
def test_a_key_hashes_only_what_differs_from_the_defaults_and_an_old_one_what_was_not_null(given, hashed):
    path, suite = load_suite("smoke")
    model = ModelRef("m", "m", "fingerprint", ModelTraits("bert", 768, 512, None))
    plain, job = (
        EvalJob(model, config, 0)
        for changes in ({}, {"bias_correction": given})
        for config in load_task_configs(path, suite.tasks[1:], None, changes)
    )
    changed = {"epochs": 1.0, "max_length": 32}
    assert job.settings == plain.settings
    assert job.config_hash == short_digest(["fingerprint", job.task_config.basis, changed])
    defaults = {
        **{"batch_size": 32, "micro_batch_tokens": 4096, "learning_rate": 3e-5, "layer_decay": 1.0},
        **{"warmup_share": 0.1, "weight_decay": 0.01, "precision": "auto", "long_texts": "cut"},
        **{"window_overlap": 0.125, "constrain_tags": True, "max_question_tokens": 64, "max_answer_tokens": 64},
    }
    assert old_config_hash(job) == short_digest(["fingerprint", job.task_config.basis, defaults | changed | hashed])
