import gzip
import json
import runpy
import threading
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from chinese_electra import UserError, prepare
from chinese_electra.corpus.inspect import dump
from chinese_electra.corpus.recipes import resolve_recipe
from chinese_electra.corpus.stages import chunking
from chinese_electra.corpus.starter import starter_text

QUICK = {"vocab": "build", "workers": 1}
HUB_FILES = {
    "wikipedia": "wikimedia/wikipedia/20231101.zh/train-00000-of-00006.parquet",
    "news": "liwu/MNBVC/news/20230196/0.jsonl.gz",
    "educational": "opencsg/Fineweb-Edu-Chinese-V2.1/4_5/000000.parquet",
    "skypile": "Skywork/SkyPile-150B/data/2020-40_zh_head_0000.jsonl",
    "web": "HuggingFaceFW/fineweb-2/data/cmn_Hani/train/000_00000.parquet",
}


@pytest.fixture(scope="module")
def mirror(tmp_path_factory, make_documents, write_jsonl):
    """Folders in the form of each source's repository."""
    folder = tmp_path_factory.mktemp("mirror")
    for seed, name in enumerate(HUB_FILES.values()):
        path, texts = folder / name, make_documents(100, seed)
        path.parent.mkdir(parents=True)
        if path.suffix == ".parquet":
            pq.write_table(pa.table({"id": list(map(str, range(100))), "text": texts}), path)
        elif path.suffix == ".gz":
            records = [{"文件名": "a.txt", "段落": [{"行号": 1, "md5": "0", "内容": text}]} for text in texts]
            path.write_bytes(gzip.compress("\n".join(map(json.dumps, records)).encode()))
        else:
            write_jsonl(path, texts)
    return folder


@pytest.mark.parametrize(("name", "sources"), [("wikipedia", 1), ("20g", 3), ("180g", 5)])
def test_each_recipe_runs_on_a_mirror(tmp_path, mirror, name, sources):
    summary = prepare(name, out=tmp_path / "out", overrides={"mirror": str(mirror)}, **QUICK)
    assert summary["documents"] == 100 * sources
    assert all(source["licence"] and (source["weight"] or sources == 1) for source in summary["sources"].values())


@pytest.mark.slow
def test_a_recipe_reads_from_a_hub_what_it_reads_from_a_mirror(tmp_path, mirror, run_cli):
    repositories = {}
    for name in HUB_FILES.values():
        owner, repository, file = name.split("/", 2)
        repositories[f"{owner}/{repository}"] = {file: (mirror / name).read_bytes()}
        # The stand-in lists only folders that hold a file.
        repositories[f"{owner}/{repository}"] |= {(folder / "NOTE").as_posix(): b"" for folder in Path(file).parents}
    with runpy.run_path(str(Path(__file__).parents[1] / "readers" / "stand_in_hub.py"))["StandInHub"](
        repositories
    ) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path), "no_proxy": "127.0.0.1"}
        env |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1", "HF_TOKEN": ""}
        command = ("prepare", "180g", "--out", tmp_path / "out", "--vocab", "build", "--workers", 2, "--json")
        try:
            summary = json.loads(run_cli(*command, env=env).stdout)
            repositories["wikimedia/wikipedia"]["README.md"] = b"A new commit that leaves the text alone."
            assert "already prepared" in run_cli(*command, env=env).stderr
        finally:
            hub.shutdown()
    local = prepare("180g", out=tmp_path / "local", overrides={"mirror": str(mirror)}, **QUICK)
    assert summary["fingerprint"] == local["fingerprint"]


def test_the_budget_is_divided_by_shares(tmp_path, mirror, make_documents):
    summary = prepare("20g", out=tmp_path / "out", overrides={"mirror": str(mirror), "budget_gb": 3e-5}, **QUICK)
    for name, budget in (("wikipedia", 4200), ("educational", 10_800), ("web", 15_000)):
        sizes = [len(text.encode()) for text in make_documents(100, list(HUB_FILES).index(name))]
        kept = summary["sources"][name]["documents"]
        assert sum(sizes[: kept - 1]) < budget <= sum(sizes[:kept])


def test_files_beyond_the_budget_are_never_read(tmp_path, make_documents, write_jsonl, small_pieces, monkeypatch):
    texts, read, read_piece = make_documents(2000), set(), chunking.read_piece
    for start in range(0, 2000, 100):
        write_jsonl(tmp_path / "many" / f"{start:04d}.jsonl", texts[start : start + 100])
    monkeypatch.setattr(chunking, "read_piece", lambda piece, *rest: read.add(piece.input) or read_piece(piece, *rest))
    budget = sum(len(text.encode()) for text in texts[:730])
    prepare(tmp_path / "many", out=tmp_path / "out", overrides={"budget_gb": budget / 1e9, "heldout_share": 0}, **QUICK)
    assert [line.replace(" ", "") for line in dump(tmp_path / "out")] == [text.lower() for text in texts[:730]]
    assert len(read) == 8


def test_a_dry_run_needs_no_network_and_writes_nothing(tmp_path, run_cli):
    result = run_cli("prepare", "180g", "--out", tmp_path / "out", "--dry-run", env={"HF_HUB_OFFLINE": "1"})
    assert all(label in result.stdout for label in ("Download: ", "Disk: ", "Time: ", "ODC-By"))
    assert not (tmp_path / "out").exists()
    assert prepare("180g", dry_run=True)["text_bytes"] == pytest.approx(180e9, rel=0.01)


def test_the_estimate_is_near_the_truth_on_real_text(tmp_path, shared_data):
    path = shared_data / "formats" / "cluecorpus_sentence_per_line.txt"
    estimate, summary = prepare(path, dry_run=True), prepare(path, out=tmp_path / "out", **QUICK)
    assert estimate["download_bytes"] == 0
    assert estimate["corpus_bytes"] == pytest.approx(summary["bytes"], rel=0.15)


@pytest.mark.slow
def test_quickstart_keeps_nearly_all_the_starter_text_in_a_compact_vocabulary(tmp_path):
    summary = prepare("quickstart", out=tmp_path / "out", workers=1)
    for name, texts in starter_text().pretraining.items():
        source = summary["sources"][name]
        assert source["documents"] + source["dropped"] == len(texts)
        assert source["documents"] > 0.98 * len(texts)
    assert summary["unknown_rate"] < 2e-4
    assert summary["vocabulary_size"] < 6000


def test_a_users_recipe_finds_files_beside_it(tmp_path, make_documents, write_jsonl):
    write_jsonl(tmp_path / "data" / "a.jsonl", make_documents(4), key="正文")
    (tmp_path / "mine.yaml").write_text("sources:\n  新闻:\n    input: data/*.jsonl\n    text_field: 正文\n", "utf-8")
    assert prepare(tmp_path / "mine.yaml", out=tmp_path / "out", **QUICK)["sources"]["新闻"]["documents"] == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sources: {a: {input: x, wieght: 1}}", "Did you mean 'sources.a.weight'"),
        ("sources: {a: {input: x, weight: 1}, b: {input: y}}", "'b' has no weight"),
        ("sources: {a: {input: x, weight: -1}}", "above 0"),
        ("sources: {a: {input: x, budget_share: 1}, b: {input: y}}", "add up to 1"),
        ("sources: {a: {input: []}}", "is empty"),
        ("sources: {}", "no source"),
    ],
)
def test_a_wrong_recipe_is_refused_by_file(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(UserError, match=rf"mine\.yaml: .*{message}"):
        resolve_recipe(tmp_path / "mine.yaml", {})


def test_a_source_with_a_dot_in_its_name_can_be_set(tmp_path):
    (tmp_path / "mine.yaml").write_text("sources: {zh.wiki: {input: x}}")
    assert resolve_recipe(tmp_path / "mine.yaml", {"sources.zh.wiki.weight": "2"}).sources["zh.wiki"].weight == 2


@pytest.mark.parametrize("given", [".", "*.txt", "../alice/"])
def test_a_source_is_not_named_after_its_user(given, tmp_path, monkeypatch):
    (tmp_path / "alice").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "alice"))
    monkeypatch.chdir(tmp_path / "alice")
    assert list(resolve_recipe([given], {}).sources) == ["text"]


def test_sources_are_named_after_their_inputs():
    inputs = ["a/news.jsonl.gz", "b/news.txt", "wiki/**/*.txt"]
    assert list(resolve_recipe(inputs, {}).sources) == ["news", "news-2", "wiki"]
    assert list(resolve_recipe([f"{number}.txt" for number in range(100)], {}).sources) == ["files"]
    with pytest.raises(UserError, match="Give it alone"):
        resolve_recipe(["wikipedia", "a.txt"], {})
