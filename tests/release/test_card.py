import json
import re
import shutil

import pytest
from huggingface_hub import ModelCard

from chinese_electra import UserError, export, finetune, pretrain, run_bench
from chinese_electra.common.resolver import LOCAL_MODEL
from chinese_electra.pretraining.run_folder import read_metrics
from chinese_electra.release.card import EXPORT_RECORD, model_card
from tests.tasks import toy
from tests.toy import TOY


def run_snippet(folder, monkeypatch, capsys):
    (snippet,) = re.findall(r"(?s)```python\n(.*?)```", (folder / "README.md").read_text(encoding="utf-8"))
    assert "chinese_electra" not in snippet
    monkeypatch.chdir(folder)
    capsys.readouterr()
    exec(snippet, {})
    return capsys.readouterr().out


@pytest.mark.parametrize(("name", "printed"), [("discriminator", r"\('如', 0\.\d+\)"), ("generator", r"\['.+'\]")])
def test_a_pairs_snippets_run(toy_pair, name, printed, monkeypatch, capsys):
    assert re.search(printed, run_snippet(toy_pair / name, monkeypatch, capsys))


def test_xlnets_snippet_runs(small_corpus, tmp_path, monkeypatch, capsys):
    pretrain(preset="tiny", objective="xlnet", corpus=small_corpus, out=tmp_path / "run", steps=0, settings=TOY)
    assert "[1, 10, 64]" in run_snippet(export(tmp_path / "run", out=tmp_path / "out")["model"], monkeypatch, capsys)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "printed"),
    [
        ("classification", "满"),
        ("ner", "地名"),
        ("mrc", r"\[.*\]"),
        ("choice", "北京|上海"),
        ("multilabel", r"\d\.\d"),
        ("regression", r"\d\.\d"),
    ],
)
def test_a_fine_tuned_models_card_has_its_scores_and_a_snippet_that_runs(
    fine_tuned, kind, printed, tmp_path, monkeypatch, capsys
):
    tuned, _ = fine_tuned(kind)
    folder = export(tuned, out=tmp_path / "out")["model"]
    metrics = json.loads((tuned / "finetune.json").read_text(encoding="utf-8"))["metrics"]
    results = ModelCard.load(folder / "README.md").data.eval_results
    assert {each.metric_type: each.metric_value for each in results} == pytest.approx(metrics, abs=0.01)
    assert re.search(printed, run_snippet(folder, monkeypatch, capsys))
    assert not any(str(tuned.parent).encode() in path.read_bytes() for path in folder.iterdir())


def test_a_distilled_model_names_its_teacher_without_its_path(fine_tuned, toy_pair, tmp_path):
    teacher, data = fine_tuned("regression")
    options = {"teacher": teacher, "unlabelled": toy.write_lines(tmp_path / "more.jsonl", toy.ratings(30, seed=5))}
    result = finetune(
        toy_pair, train=data, kind="regression", out=tmp_path / "student", epochs=1, baselines=False, **options
    )
    folder = export(tmp_path / "student", out=tmp_path / "out")["model"]
    card, count = (folder / "README.md").read_text(encoding="utf-8"), result["unlabelled"]["rows"]
    assert f"| Teacher | a local model, fine-tuned on this task; it also labelled {count} " in card
    assert f"| 教师模型 | 本地模型，已在该任务上微调；它还为 {count} 条" in card
    assert card.count(f"| mae | {result['metrics']['mae']:.3f}") == 2
    assert not any(str(teacher).encode() in path.read_bytes() for path in (tmp_path / "out").rglob("*.*"))


def test_the_card_tells_the_run_in_both_languages(toy_run, toy_pair):
    card, last = ModelCard.load(toy_pair / "discriminator" / "README.md"), read_metrics(toy_run)[-1]
    english, chinese = card.text.split("## 中文")
    assert "whole words" in english and "全词掩码" in chinese
    for part in (english, chinese):
        assert f"{last['tokens']:,}" in part and "| news |" in part
    found = {each.metric_type: each.metric_value for each in card.data.eval_results}
    assert found["auc"] == pytest.approx(last["heldout_auc"], abs=0.01)
    assert (card.data.language, card.data.license) == ("zh", None)


@pytest.mark.parametrize(("teacher", "in_chinese"), [(LOCAL_MODEL, "本地模型"), ("hfl/rbt3", "hfl/rbt3")])
def test_the_teacher_is_named_in_each_language(toy_pair, teacher, in_chinese):
    record = EXPORT_RECORD.read(toy_pair)
    record["run"]["settings"] |= {"objective": "distil", "distillation": {"teacher": teacher}}
    card = model_card("generator", toy_pair / "generator", record)
    assert f"| Teacher | {teacher}." in card and f"| 教师模型 | {in_chinese}。" in card


@pytest.mark.parametrize("inherit", [False, True])
def test_a_student_that_inherits_weights_is_bound_by_its_teachers_terms(toy_pair, inherit):
    record = EXPORT_RECORD.read(toy_pair)
    record["run"]["settings"] |= {"objective": "distil", "distillation": {"teacher": "hfl/rbt3", "inherit": inherit}}
    card = ModelCard(model_card("discriminator", toy_pair / "discriminator", record))
    assert ("the teacher's licence" in card.text) == ("教师模型的许可证" in card.text) == inherit
    assert ("from scratch" in card.text, card.data.base_model) == ((False, "hfl/rbt3") if inherit else (True, None))


def test_a_run_that_moved_names_all_its_hardware(toy_pair):
    record = EXPORT_RECORD.read(toy_pair)
    record["run"] |= {"device": "H100", "earlier_hardware": [{"device": "T4", "processes": 8, "until_step": 1500}]}
    card = model_card("discriminator", toy_pair / "discriminator", record)
    assert "| 8 × T4 up to step 1,500; then 1 × H100, for " in card
    assert "| 第 1,500 步及以前为 8 × T4；此后为 1 × H100，共用时 " in card


@pytest.mark.slow
def test_only_scores_of_these_very_weights_reach_the_card(toy_run, toy_pair, tmp_path):
    files = {
        split: toy.write_lines(tmp_path / f"{split}.jsonl", toy.reviews(20, seed)).name
        for seed, split in enumerate(("train", "dev", "test"))
    }
    task = {"kind": "classification", "files": files, "settings": {"all": {"epochs": 1}}}
    (tmp_path / "mood.yaml").write_text(json.dumps(task))
    (tmp_path / "suite.yaml").write_text("description: One toy\nseeds: 2\ntasks: [{task: mood.yaml}]")
    out = shutil.copytree(toy_pair, tmp_path / "export")
    result = run_bench(tmp_path / "suite.yaml", {"toy": out}, out=tmp_path / "bench", workers=1, costs=False)

    folders = export(toy_run, out=out, scores=str(tmp_path / "bench"), licence="apache-2.0")
    card = ModelCard.load(folders["discriminator"] / "README.md")
    (score,) = (each for each in card.data.eval_results if each.dataset_name == "mood")
    assert score.metric_value == pytest.approx(result.summary["mean"].iloc[0], abs=0.01)
    assert (score.task_type, score.dataset_split, card.data.license) == ("text-classification", "test", "apache-2.0")
    assert "mood" not in (folders["generator"] / "README.md").read_text(encoding="utf-8")
    with pytest.raises(UserError, match="no result for these weights"):
        export(toy_run, out=tmp_path / "early", step=3, scores=[tmp_path / "bench"])


def test_tasks_of_any_name_get_ids_that_the_hub_accepts(toy_pair):
    names = ["酒店 评论.csv", "外卖 评论.csv", "my file.csv", "resume_ner"]
    score = {"kind": "ner", "suite": None, "split": "dev", "metric": "f1", "value": 50, "spread": None, "seeds": 1}
    scores = [score | {"task": name, "rows": {"train": 1, "dev": 1}} for name in names]
    card = model_card("discriminator", toy_pair / "discriminator", EXPORT_RECORD.read(toy_pair) | {"scores": scores})
    ids = {each.dataset_name: each.dataset_type for each in ModelCard(card).data.eval_results}
    assert len({ids[name] for name in names}) == 4 and ids["resume_ner"] == "resume_ner"
    # The pattern is the one in the hub's refusals: github.com/embeddings-benchmark/mteb/issues/1111
    assert all(re.fullmatch(r"(?:[\w-]+/)?[\w.-]+", each, re.ASCII) for each in ids.values())


def test_a_repeated_export_keeps_its_own_licence_over_its_sources(toy_run, tmp_path):
    export(toy_run, out=tmp_path / "first", licence="apache-2.0")
    export(tmp_path / "first", out=tmp_path / "second", licence="cc-by-nc-4.0")
    folder = export(tmp_path / "first", out=tmp_path / "second")["discriminator"]
    assert ModelCard.load(folder / "README.md").data.license == "cc-by-nc-4.0"


@pytest.mark.parametrize("base_model", [None, LOCAL_MODEL])
def test_a_continued_model_is_bound_by_the_terms_of_its_base_model(toy_pair, base_model):
    record = EXPORT_RECORD.read(toy_pair)
    record["run"]["settings"]["init_from"] = base_model
    card = model_card("generator", toy_pair / "generator", record)
    assert ("apply too" in card) == ("同样适用" in card) == bool(base_model)


def test_a_users_text_stays_text(toy_run, tmp_path):
    run = shutil.copytree(toy_run, tmp_path / "run")
    record = json.loads((run / "run.json").read_text(encoding="utf-8"))
    (run / "run.json").write_text(json.dumps(record | {"licences": {"news": "a | b\n# <script>[x](y)"}}))
    card = (export(run, out=tmp_path / "out")["generator"] / "README.md").read_text(encoding="utf-8")
    row = next(line for line in card.splitlines() if line.startswith("| news"))
    assert len(re.findall(r"(?<!\\)\|", row)) == 5 and not re.search(r"(?<!\\)[<\]]", row)
