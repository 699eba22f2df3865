import json
import re
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

from chinese_electra import UserError, pipeline
from chinese_electra.common.storage import locked_folder
from chinese_electra.corpus.shards import Corpus
from chinese_electra.corpus.starter import starter_text
from chinese_electra.pretraining.divergence import record_divergence
from chinese_electra.pretraining.run_folder import RUN_RECORD
from chinese_electra.workflows.launch import launch_pretraining
from tests.pretraining.test_inherited_distillation import STUDENT, save_teacher
from tests.toy import TOY

CHECKOUT = Path(__file__).resolve().parents[2]
QUICK = TOY | {"steps": 3}


def as_flags(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]


@pytest.mark.slow
def test_the_180g_script_runs_every_stage_on_the_files_given_and_resumes(tmp_path, script, monkeypatch):
    (tmp_path / "我的 text.txt").write_text("\n".join(starter_text().pretraining["news"][:300]), encoding="gb18030")
    monkeypatch.setenv("CHINESE_ELECTRA_STEPS", "4")
    monkeypatch.setenv("CHINESE_ELECTRA_SEEDS", "1")
    arguments = "我的 text.txt", "--smoke", "--out", "job", "--workers", 1, *as_flags(TOY)
    first = script("pretrain_180g.sh", *arguments, "--json")
    labels = ["Corpus", "Model", "Recipe", "Tokens", "FLOPs", "Devices", "Memory", "Disk", "Time left", "Bench"]
    assert list(json.loads(first.out)["plan"]) == labels
    assert first.err.index("Time left") < first.err.index("[1/4] prepare")
    for name in ("corpus/corpus.json", "export/discriminator/vocab.txt", "export/generator", "bench/leaderboard.html"):
        assert (tmp_path / "job" / name).exists()
    assert json.loads((tmp_path / "job/run/run.json").read_bytes())["result"]["step"] == 4
    assert set(pd.read_csv(tmp_path / "job/bench/results.csv")["model"]) == {"electra-tiny", "tf-idf", "majority"}

    results = [path for path in (tmp_path / "job").rglob("*") if path.suffix in (".ids", ".safetensors", ".npz")]
    written = [path.stat().st_mtime_ns for path in results]
    again = script("pretrain_180g.sh", *arguments)
    assert "already prepared" in again.err and "already finished" in again.err
    assert [path.stat().st_mtime_ns for path in results] == written and len({path.suffix for path in results}) == 3

    (tmp_path / "我的 text.txt").unlink()
    options = {"out": "job", "smoke": True, "settings": TOY | {"steps": 4}}
    with pytest.raises(UserError, match="as the only INPUT"):
        pipeline("我的 text.txt", **options)
    assert pipeline("job/corpus", until="export", **options)["folders"]["export"] == "job/export"


@pytest.mark.slow
def test_a_teacher_gives_the_corpus_its_vocabulary_and_an_unfit_one_is_refused_first(small_corpus, tmp_path, script):
    (tmp_path / "text.txt").write_text("\n".join(starter_text().pretraining["news"][:100]), encoding="utf-8")
    vocabulary = Corpus(small_corpus).vocabulary
    teacher = save_teacher(tmp_path / "teacher", vocabulary)
    arguments = "text.txt", "--smoke", "--preset=mini", "--teacher", teacher, "--out=job", "--until=export"
    with pytest.raises(UserError, match="has no teacher"):
        script("pretrain_small.sh", *arguments)
    with pytest.raises(UserError, match="cannot inherit"):
        script("pretrain_small.sh", *arguments, "--objective=distil")
    assert not (tmp_path / "job").exists()

    shape = {key: value for key, value in STUDENT.items() if key.startswith(("model.", "embeddings.", "generator."))}
    flags = as_flags(shape | {"eval_tokens": 512})
    script("pretrain_small.sh", *arguments, "--objective=distil", "--workers=1", *flags)
    assert Corpus(tmp_path / "job/corpus").vocabulary == vocabulary
    assert "initialised from its teacher's" in (tmp_path / "job/export/discriminator/README.md").read_text("utf-8")


@pytest.mark.slow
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


@pytest.mark.slow
def test_on_a_cpu_the_real_job_is_refused_with_the_offer_of_smoke(tmp_path, script, monkeypatch, capsys):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(UserError, match=r"cannot finish.*--smoke.*--plan-for"):
        script("pretrain_small.sh", "--seq-len", 32)
    plan = capsys.readouterr().err
    assert "small, 12 layers of 256" in plan and "fast recipe" in plan and "1,000,000 steps × 1024 " in plan
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_login_node_plans_for_gpus_beside_the_corpus_and_the_disk(tmp_path, script):
    outcome = json.loads(script("pretrain_180g.sh", "--plan-for", "8xH800", "--preset=tiny", "--json").out)
    plan = outcome["plan"]
    assert plan["Devices"].startswith("8 × H800: bf16, micro-batch 2") and "256 tokens a step" in plan["Warning"]
    assert "to prepare" in plan["Corpus"] and "days" in plan["GPU-hours"] and "for the corpus" in plan["Disk"]
    assert not outcome["folders"] and not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_script_extends_a_job_on_its_own_corpus_or_on_new_text(small_corpus, tmp_path, script):
    script("pretrain_180g.sh", small_corpus, "--preset=tiny", "--until=pretrain", "--out=job", *as_flags(QUICK))
    script("pretrain_180g.sh", "--extend=job", "--steps=5", "--until=export", "--out=longer")
    assert json.loads((tmp_path / "longer/export/discriminator/config.json").read_bytes())["pretraining"]["steps"] == 5
    (tmp_path / "more.txt").write_text("\n".join(starter_text().pretraining["news"][600:800]), encoding="utf-8")
    arguments = "--extend=longer@5", "--steps=7", "--until=export", "--out=other", "--workers=1", "--suite=smoke"
    script("pretrain_180g.sh", "more.txt", *arguments)
    record = json.loads((tmp_path / "other/run/run.json").read_bytes())
    assert [part["until_step"] for part in record["extends"]] == [3, 5] and record["result"]["step"] == 7
    assert "| news, up to step 5 |" in (tmp_path / "other/export/discriminator/README.md").read_text("utf-8")


def test_the_weeks_flags_reach_a_launchers_command(small_corpus, toy_run, tmp_path, script, stand_in, monkeypatch):
    monkeypatch.setenv("PATH", stand_in("launcher", f'echo "$@" > {tmp_path}/launched'))
    monkeypatch.setattr("chinese_electra.pretraining.watchers.require_extra", lambda *_: None)
    arguments = f"--extend={toy_run}@3", "--steps=9", "--score-every=2", "--tracker=mlflow", "--skip-bad-batches"
    script("pretrain_180g.sh", *arguments, "--launcher=launcher", "--processes=1", "--until=pretrain", "--out=job")
    expected = {"--skip-bad-batches", f"--extend={toy_run}@3", f"--corpus={small_corpus}", "--out=job/run"}
    expected |= {"--set=steps=9", "--set=score_every=2", "--set=tracker=mlflow"}
    assert set((tmp_path / "launched").read_text().split()[3:]) == expected


def test_a_login_node_plans_what_is_left_of_a_job_that_is_running(small_corpus, tmp_path):
    options = {"out": tmp_path, "preset": "tiny", "settings": QUICK, "suite": "smoke"}
    pipeline(small_corpus, until="prepare", **options)
    with locked_folder(tmp_path):
        assert "for 3 steps" in pipeline(small_corpus, plan_for="2xA800", **options)["plan"]["Time left"]


def test_after_a_divergence_the_last_message_names_the_flag(toy_run, tmp_path):
    def launch():
        launch_pretraining({"out": tmp_path}, {}, 2, "false")

    with pytest.raises(UserError, match=r"above\. The same command resumes"):
        launch()
    RUN_RECORD.write(tmp_path, RUN_RECORD.read(toy_run))
    record_divergence(tmp_path, 2)
    with pytest.raises(UserError, match="With --skip-bad-batches"):
        launch()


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


@pytest.mark.slow
def test_the_slurm_example_trains_through_a_stand_in_srun(small_corpus, tmp_path, script, stand_in, venv, monkeypatch):
    stand_in("python", f'[ "$2" != chinese_electra.workflows.torchrun ] || exec "{sys.executable}" "$@"', venv / "bin")
    stand_in("scontrol", "echo 127.0.0.1; echo other-node")
    path = stand_in("srun", f'echo "$@" > {tmp_path}/srun.log; exec "${{@:2}}"')
    slurm = {"SLURM_SUBMIT_DIR": str(CHECKOUT), "SLURM_JOB_NODELIST": "n[1-2]", "SLURM_JOB_NUM_NODES": "1"}
    slurm |= {"SLURM_GPUS_ON_NODE": "2", "SLURM_JOB_ID": "7", "MASTER_PORT": "0", "PET_LOCAL_ADDR": "127.0.0.1"}
    slurm |= {"PATH": path, "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    for name, value in slurm.items():
        monkeypatch.setenv(name, value)
    script("pretrain_180g.slurm", small_corpus, "--preset=tiny", "--until=export", "--out=job", *as_flags(QUICK))
    assert "--rdzv-endpoint=127.0.0.1:0 -m chinese_electra pretrain" in (tmp_path / "srun.log").read_text()
    assert json.loads((tmp_path / "job/run/run.json").read_bytes())["processes"] == 2
    assert (tmp_path / "job/export/discriminator/model.safetensors").is_file()


@pytest.mark.parametrize(("gpus", "wanted"), [("GPU 0: H100", "torch===2.13.0"), ("", "torch==2.13.0+cpu")])
def test_set_up_takes_a_cuda_build_only_with_a_gpu_and_installs_once(
    tmp_path, command_of, stand_in, venv, monkeypatch, gpus, wanted
):
    if shutil.which("sbatch"):
        pytest.skip("on a cluster, set-up always takes the CUDA build")
    log = tmp_path / "pip.log"
    stand_in("python", f'[ "$1" = -m ] && echo "${{@: -1}}" >> {log}', venv / "bin")
    monkeypatch.setenv("PATH", stand_in("nvidia-smi", f"echo '{gpus}'"))
    for _ in range(2):
        command = command_of("pretrain_base.sh", "a b.txt")
        assert command == ["pipeline", "--default-corpus", "20g", "--default-preset", "base", "a b.txt"]
    first, *side_by_side, last = log.read_text().splitlines()
    assert (first, last) == (wanted, str(venv / "lib"))
    assert set(side_by_side) == {str(CHECKOUT), str(venv / "lib/*/site-packages/sympy")} and len(side_by_side) == 2
