import json
import re
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

from chinese_electra import UserError, pipeline
from chinese_electra.corpus.starter import starter_text
from tests.toy import TOY

CHECKOUT = Path(__file__).resolve().parents[2]
QUICK = TOY | {"steps": 3}


def test_the_180g_script_runs_every_stage_on_the_files_given_and_resumes(tmp_path, script):
    (tmp_path / "我的 text.txt").write_text("\n".join(starter_text().pretraining["news"][:600]), encoding="gb18030")
    environment = {"CHINESE_ELECTRA_STEPS": "4", "CHINESE_ELECTRA_SEEDS": "1"}
    first = script("pretrain_180g.sh", "我的 text.txt", "--smoke", "--out", "job", "--json", env=environment)
    labels = ["Corpus", "Model", "Recipe", "Tokens", "FLOPs", "Devices", "Memory", "Disk", "Time left", "Bench"]
    assert list(json.loads(first.stdout)["plan"]) == labels
    assert first.stderr.index("Time left") < first.stderr.index("[1/4] prepare")
    for name in ("corpus/corpus.json", "export/discriminator/vocab.txt", "export/generator", "bench/leaderboard.html"):
        assert (tmp_path / "job" / name).exists()
    assert json.loads((tmp_path / "job/run/run.json").read_bytes())["result"]["step"] == 4
    assert set(pd.read_csv(tmp_path / "job/bench/results.csv")["model"]) == {"electra-tiny", "tf-idf", "majority"}

    again = script("pretrain_180g.sh", "我的 text.txt", "--smoke", "--out", "job", env=environment)
    assert "already prepared" in again.stderr and "already finished" in again.stderr
    assert "cells to run" not in again.stderr

    (tmp_path / "我的 text.txt").unlink()
    with pytest.raises(UserError, match="as the only INPUT"):
        pipeline(tmp_path / "我的 text.txt", out=tmp_path / "job", smoke=True, settings={"steps": 4})
    pipeline(tmp_path / "job/corpus", out=tmp_path / "job", smoke=True, settings={"steps": 4}, until="export")


def test_a_compared_model_with_the_runs_own_name_does_not_replace_it(small_corpus, toy_pair, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(toy_pair, "electra-tiny")
    entered = {}

    def bench(suite, models, **options):
        entered.update(models)
        raise UserError("far enough")

    monkeypatch.setattr("chinese_electra.workflows.pipeline.bench", bench)
    with pytest.raises(UserError, match="far enough"):
        pipeline(small_corpus, out="job", smoke=True, settings=QUICK, compare=["electra-tiny", "baselines"])
    assert entered["electra-tiny"] == "electra-tiny" and entered["electra-tiny-this-run"] == Path("job/export")


def test_on_a_cpu_the_real_job_is_refused_with_the_offer_of_smoke(tmp_path, script):
    said = script("pretrain_small.sh", "--seq-len", 32, expect=2, env={"HF_HUB_OFFLINE": "1"}).stderr
    assert "small, 12 layers of 256" in said and "fast recipe" in said and "1,000,000 steps × 1024 rows" in said
    assert "cannot finish" in said.splitlines()[-1] and "--smoke" in said.splitlines()[-1]
    assert not list(tmp_path.iterdir())


def test_a_dry_run_names_every_obstacle_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: type("Usage", (), {"free": 10**9}))
    outcome = pipeline(out=tmp_path / "job", preset="tiny", settings=TOY | {"steps": 10**9}, dry_run=True)
    assert re.search(r"wikipedia.* about 1[78]\d.\d GB of text", outcome["plan"]["Corpus"])
    assert [obstacle.split()[1] for obstacle in outcome["obstacles"]] == ["needs", "would"]
    assert not (tmp_path / "job").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": "./absent.txt"}, "absent.txt"),
        ({"preset": "huge"}, "Unknown preset"),
        ({"settings": {"colour": 1}}, "Unknown setting"),
        ({"suite": "absent"}, "Unknown suite"),
        ({"compare": "./absent"}, "no such folder"),
        ({"launcher": "no-such-launcher", "processes": 2}, "does not start with a program"),
    ],
)
def test_mistakes_are_found_before_anything_is_spent(tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        pipeline(**{"out": tmp_path / "job", "smoke": True} | options)
    assert not (tmp_path / "job").exists()


def test_the_slurm_example_trains_through_a_stand_in_srun(small_corpus, tmp_path, script, stand_in):
    stand_in("scontrol", "echo 127.0.0.1; echo other-node")
    path = stand_in("srun", f'echo "$@" > {tmp_path}/srun.log; exec "${{@:2}}"')
    slurm = {"SLURM_SUBMIT_DIR": str(CHECKOUT), "SLURM_JOB_NODELIST": "n[1-2]", "SLURM_JOB_NUM_NODES": "1"}
    slurm |= {"SLURM_GPUS_ON_NODE": "2", "SLURM_JOB_ID": "7", "MASTER_PORT": "0", "PET_LOCAL_ADDR": "127.0.0.1"}
    slurm |= {"PATH": path, "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    sets = [f"--set={key}={value}" for key, value in QUICK.items()]
    script(
        "pretrain_180g.slurm",
        small_corpus,
        "--preset=tiny",
        "--until=export",
        "--out",
        tmp_path / "job",
        *sets,
        env=slurm,
    )
    assert "--rdzv-endpoint=127.0.0.1:0 -m chinese_electra pretrain" in (tmp_path / "srun.log").read_text()
    assert json.loads((tmp_path / "job/run/run.json").read_bytes())["processes"] == 2
    assert (tmp_path / "job/export/discriminator/model.safetensors").is_file()


@pytest.mark.parametrize(("gpus", "wanted"), [("GPU 0: H100", "torch===2.13.0"), ("", "torch==2.13.0+cpu")])
def test_set_up_takes_a_cuda_build_only_with_a_gpu_and_installs_once(tmp_path, script, stand_in, gpus, wanted):
    if shutil.which("sbatch"):
        pytest.skip("on a cluster, set-up always takes the CUDA build")
    venv, log = tmp_path / "venv", tmp_path / "pip.log"
    stand_in("python", f'[ "$1" = -m ] && echo "${{@: -1}}" >> {log}', venv / "bin")
    stand_in("pip", "", venv / "bin")
    stand_in("chinese-electra", 'echo "$@"', venv / "bin")
    environment = {"PATH": stand_in("nvidia-smi", f"echo '{gpus}'"), "CHINESE_ELECTRA_VENV": str(venv)}
    for _ in range(2):
        said = script("pretrain_base.sh", "a b.txt", env=environment).stdout
        assert said == "pipeline --default-corpus 20g --default-preset base a b.txt\n"
    first, *side_by_side, last = log.read_text().splitlines()
    assert (first, last) == (wanted, str(venv / "lib"))
    assert set(side_by_side) == {str(CHECKOUT), str(venv / "lib/*/site-packages/sympy")} and len(side_by_side) == 2
