"""The record of what a corpus was cleared of, from `prepare` to a leaderboard and a card."""

import json

import pytest
from huggingface_hub import ModelCard

from chinese_electra import export, finetune, pipeline, prepare, pretrain
from chinese_electra.corpus.starter import starter_text
from chinese_electra.tasks.catalog import is_cleared, load_task
from chinese_electra.tasks.subsets import with_split
from tests.tasks import toy
from tests.toy import TOY

pytestmark = pytest.mark.slow
QUICK = {"epochs": 1, "max_length": 32}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A pipeline whose suite has one task of the user's own, in files that no search would find."""
    folder = tmp_path_factory.mktemp("cleared")
    news = starter_text().pretraining["news"][:150]
    planted = max(news, key=len)
    toy.write_lines(folder / "text.jsonl", [{"text": text} for text in news])
    rows = toy.reviews(60)
    toy.write_lines(folder / "learn.jsonl", rows[:40])
    toy.write_lines(folder / "exam.jsonl", [*rows[40:], rows[0] | {"text": planted}])
    toy.write_lines(folder / "other.jsonl", rows[45:])
    (folder / "mine.yaml").write_text("kind: classification\nfiles: {train: learn.jsonl, test: exam.jsonl}\n")
    (folder / "suite.yaml").write_text(f"seeds: 1\ntasks:\n  - task: mine.yaml\n    settings: {json.dumps(QUICK)}\n")
    options = {"preset": "tiny", "vocab": "build", "workers": 1, "settings": TOY | {"steps": 1}, "until": "export"}
    pipeline(folder / "text.jsonl", out=folder / "job", suite=str(folder / "suite.yaml"), **options)
    return folder


def cleared_of(model):
    return json.loads((model / "discriminator" / "config.json").read_bytes())["pretraining"]["cleared_of"]


def test_a_pipeline_keeps_its_suites_text_out_and_the_export_says_so(job):
    manifest = json.loads((job / "job/corpus/corpus.json").read_bytes())
    assert manifest["report"]["drops"]["benchmark_overlap"]["count"] == 1
    assert cleared_of(job / "job/export") == list(manifest["cleared_of"])
    assert "exam.jsonl" in (job / "job/export/discriminator/README.md").read_text(encoding="utf-8")


def test_only_a_score_on_text_that_was_kept_out_goes_unmarked(job, tmp_path):
    for name, marked in (("exam", False), ("other", True)):
        tuned, files = tmp_path / name, {"train": job / "learn.jsonl", "dev": job / f"{name}.jsonl"}
        assert finetune(job / "job/export", **files, out=tuned, settings=QUICK, baselines=False)["cleared"] != marked
        card = ModelCard.load(export(tuned, out=tmp_path / f"{name}-export")["model"] / "README.md")
        assert [("‡" in part) for part in card.text.split("## 中文")] == [marked, marked]
        assert ("not known to be cleared" in str(card.data)) == marked


def test_a_split_carved_from_train_is_not_cleared(job):
    keys = cleared_of(job / "job/export")
    for task, split, expected in [(job / "mine.yaml", "test", True), (job / "mine.yaml", "tune", False)]:
        assert is_cleared(with_split(load_task(task), split)[0].origins[split], keys) == expected
    assert is_cleared(with_split(load_task("ner"), "tune")[0].origins["tune"], keys)


def test_a_continued_model_is_cleared_only_of_what_both_corpora_were(job, tmp_path):
    parent = job / "job/export"
    prepare(job / "text.jsonl", out=tmp_path / "corpus", vocab=parent, keep_out=[job / "other.jsonl"], workers=1)
    settings = {key: value for key, value in TOY.items() if "." not in key}
    pretrain(
        preset="tiny", corpus=tmp_path / "corpus", out=tmp_path / "run", init_from=parent, steps=0, settings=settings
    )
    export(tmp_path / "run", out=tmp_path / "export")
    built_in = [f"starter-{task}/{split}" for task in ("ner", "sentiment") for split in ("dev", "test")]
    assert cleared_of(tmp_path / "export") == built_in
