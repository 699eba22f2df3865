import gzip
import os
import subprocess
import sys

import pytest

from chinese_electra import UserError, prepare
from chinese_electra.corpus.stages.chunking import read_sources
from chinese_electra.corpus.stages.stage import CorpusStats, InProcess
from chinese_electra.readers import ReadOptions, find_inputs

# Stands in for Slurm: it runs the job script's array here, one task after another, and waits as `--wait` asks.
SBATCH = r"""#!/bin/bash
script="${@: -1}"
cat "$script" >> "$(dirname "$0")/submitted"
grep -qx '#SBATCH --wait' "$script" || exit 1
[ -e "$(dirname "$0")/refuse" ] && exit 1
echo "Submitted batch job 1"
for task in $(seq 0 "$(sed -n 's/^#SBATCH --array=0-//p' "$script")"); do
    SLURM_ARRAY_TASK_ID=$task SLURM_NODELIST=localhost bash "$script" &>> "$(dirname "$0")/log" || failed=1
done
exit "${failed:-0}"
"""
SRUN = '#!/bin/bash\nexec "${@:4}"\n'
SCONTROL = "#!/bin/bash\necho localhost\n"


@pytest.fixture
def path(tmp_path, make_documents, write_jsonl, small_pieces):
    texts = make_documents(300)
    return write_jsonl(tmp_path / "a.jsonl", [*texts, *texts[::50], "Only English words are here."])


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    folder = tmp_path / "bin"
    folder.mkdir()
    for name, script in (("sbatch", SBATCH), ("srun", SRUN), ("scontrol", SCONTROL)):
        (folder / name).write_text(script)
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    return folder


@pytest.fixture
def assert_same_as_one_worker(tmp_path, path, stored_files):
    def check(executor_options, **options):
        expected = prepare(path, out=tmp_path / "one", workers=1, **options)
        assert prepare(path, out=tmp_path / "many", workers=2, **executor_options, **options) == expected
        assert stored_files(tmp_path / "many") == stored_files(tmp_path / "one")

    return check


@pytest.mark.slow
def test_two_spawned_workers_give_the_same_corpus(assert_same_as_one_worker, monkeypatch):
    monkeypatch.setattr("chinese_electra.common.pool._can_fork", lambda: False)
    assert_same_as_one_worker({}, vocab="build")


@pytest.mark.slow
def test_a_script_without_a_main_guard_may_use_workers(tmp_path, path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, pyarrow, chinese_electra\n"  # pyarrow rules out forking
        "print(chinese_electra.prepare([sys.argv[1]] * 2, out=sys.argv[2], vocab='build', workers=2)['documents'])"
    )
    result = subprocess.run([sys.executable, script, path, tmp_path / "out"], capture_output=True, text=True)
    assert result.stdout == "300\n", result.stderr


def test_one_compressed_file_becomes_many_jobs(tmp_path, path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(path.read_bytes()))
    inputs = {"a": find_inputs(str(tmp_path / "a.gz"), ReadOptions())}
    chunks = read_sources(InProcess(), tmp_path / "work", inputs, {"a": None}, CorpusStats())
    assert len(chunks) >= 3
    assert sum(chunk.documents for chunk in chunks) == 307


@pytest.mark.slow
def test_a_workers_error_reaches_the_user_as_one_message(tmp_path, path, make_documents, write_jsonl, run_cli):
    whole = gzip.compress(write_jsonl(tmp_path / "b.jsonl", make_documents(9000)).read_bytes(), 1)
    (tmp_path / "b.gz").write_bytes(whole[:-100])
    arguments = ("--out", tmp_path / "out", "--vocab", "build", "--workers", 2)
    result = run_cli("prepare", path, tmp_path / "b.gz", *arguments, expect=2)
    assert result.stderr.splitlines()[-1].startswith(f"Error: {tmp_path / 'b.gz'}")


@pytest.mark.slow
def test_slurms_job_scripts_give_the_same_corpus(assert_same_as_one_worker, slurm):
    assert_same_as_one_worker({"executor": "slurm", "sbatch": {"account": "nlp"}}, vocab="build")
    submitted = (slurm / "submitted").read_text()
    assert "#SBATCH --account=nlp\n" in submitted
    assert "#SBATCH --array=0-1\n" in submitted
    assert "--partition" not in submitted


def test_a_failed_slurm_job_is_reported(tmp_path, path, slurm):
    (slurm / "refuse").touch()
    with pytest.raises(UserError, match="jobs did not finish on slurm"):
        prepare(path, out=tmp_path / "out", vocab="build", executor="slurm")
    with pytest.raises(UserError, match="without spaces or symbols"):
        prepare(path, out=tmp_path / "a;b", vocab="build", executor="slurm")


@pytest.mark.filterwarnings("ignore:placement_group:DeprecationWarning")  # from datatrove
def test_ray_on_loopback_gives_the_same_corpus(assert_same_as_one_worker, monkeypatch):
    pytest.importorskip("ray")
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    assert_same_as_one_worker({"executor": "ray"}, vocab="bert-base-chinese")
