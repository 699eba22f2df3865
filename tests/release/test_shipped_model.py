"""The pairs in checkpoints/. They are released exports, so these also show that such ones still open."""

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForPreTraining, AutoTokenizer, pipeline

from chinese_electra import UserError, detect, export, finetune, predict, prepare, pretrain
from chinese_electra.common.paths import SHIPPED_MINI, SHIPPED_TINY
from chinese_electra.corpus.starter import starter_text
from chinese_electra.finetuning.model_folder import load_defaults
from chinese_electra.release.card import EXPORT_RECORD, measured_scores, model_card
from tests.manual.pages import ROOT, commands, write_comments

TINY, MINI = ROOT / SHIPPED_TINY, ROOT / SHIPPED_MINI
each_pair = pytest.mark.parametrize("pair", [TINY, MINI], ids=["tiny", "mini"])
MISTYPED = "如果你有什么问题，可已给我打电话。"
ROLES = ("discriminator", "generator")


def weights(pair, role="discriminator"):
    return load_file(pair / role / "model.safetensors")


@each_pair
def test_it_is_small_enough_to_live_in_the_repository(pair):
    assert sum(path.stat().st_size for path in pair.parent.rglob("*") if path.is_file()) <= 50e6
    assert sum(weight.numel() for weight in weights(pair).values()) <= 12.5e6
    assert {weight.dtype for role in ROLES for weight in weights(pair, role).values()} == {torch.float16}


@each_pair
@pytest.mark.parametrize("role", ROLES)
def test_its_card_is_current_and_gives_every_sources_terms(role, pair):
    """After a change to the template, export the pair onto itself."""
    card, record = (pair / role / "README.md").read_text(encoding="utf-8"), EXPORT_RECORD.read(pair)
    assert card == model_card(role, pair / role, record)
    assert "| not stated |" not in card and len(record["run"]["licences"]) == 16


def test_minis_card_names_its_teacher_and_its_scores_are_cleared():
    card = (MINI / "discriminator/README.md").read_text(encoding="utf-8")
    assert "| Teacher | google-bert/bert-base-chinese." in card and "‡" not in card
    assert weights(MINI)["electra.embeddings.word_embeddings.weight"].shape[0] == 21128


def test_a_model_that_is_fine_tuned_from_mini_names_it_and_its_teacher(tmp_path):
    write_comments(tmp_path / "comments.csv")
    finetune(SHIPPED_MINI, train=tmp_path / "comments.csv", out=tmp_path / "tuned", epochs=0.01)
    (folder,) = export(tmp_path / "tuned", out=tmp_path / "export").values()
    card = (folder / "README.md").read_text(encoding="utf-8")
    assert f"fine-tuned from {SHIPPED_MINI}" in card and "base_model:" not in card
    assert "distilled from google-bert/bert-base-chinese" in card and "google-bert/bert-base-chinese 蒸馏而来" in card


@each_pair
def test_its_scores_are_the_committed_results_of_these_very_files(pair):
    def by_task(scores):
        return {score["task"]: round(score["value"], 6) for score in scores}

    measured = by_task(measured_scores(pair / "discriminator", [ROOT / "benchmarks/results/cpu"]))
    assert by_task(EXPORT_RECORD.read(pair)["scores"]) == measured and len(measured) == 6


def test_stock_classes_find_and_mend_a_wrong_character():
    folder = TINY / "discriminator"
    inputs = AutoTokenizer.from_pretrained(folder)(MISTYPED, return_tensors="pt")
    logits = AutoModelForPreTraining.from_pretrained(folder)(**inputs).logits[0]
    assert inputs.tokens()[logits.argmax()] == "已"
    assert pipeline("fill-mask", str(TINY / "generator"))(MISTYPED.replace("已", "[MASK]"))[0]["token_str"] == "以"


@pytest.mark.parametrize("page", ["README.md", "README_zh.md", "docs/releasing.md"])
def test_the_manuals_example_finds_its_typo(page):
    _, model, sentence = next(words for words in commands(ROOT / page) if words[0] == "detect")
    (flag,) = detect(model, sentence)["flagged"]
    assert (flag["text"], flag["suggestions"][0]["text"]) == ("已", "以")


@pytest.mark.slow
def test_its_name_works_in_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert detect(SHIPPED_TINY, "中华人民共河国", threshold=0)["flagged"][5]["suggestions"]
    write_comments(tmp_path / "comments.csv")
    result = finetune(SHIPPED_TINY, train="comments.csv", out="tuned", epochs=1, baselines=False)
    assert (result["hub_model"], result["settings"]["token_learning_rate"]) == (None, 1e-3)
    with pytest.raises(UserError, match="holds no fine-tuned model"):
        next(predict(SHIPPED_TINY, "comments.csv"))

    (tmp_path / "news.txt").write_text("\n".join(starter_text().pretraining["news"][:50]), "utf-8")
    prepare("news.txt", out="corpus", vocab=SHIPPED_TINY, workers=1, clean=False)
    pretrain(preset="tiny", corpus="corpus", out="run", init_from=SHIPPED_TINY, steps=0)
    for source, out in (("run", "continued"), (SHIPPED_TINY, "copy")):
        export(source, out=out, fp16=True)
        torch.testing.assert_close(weights(tmp_path / out), weights(TINY), rtol=0, atol=0)
        assert load_defaults(f"{out}/discriminator").sections["single_texts"] == {"token_learning_rate": 1e-3}


def test_minis_name_works_in_any_folder_and_it_has_the_small_defaults(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_comments(tmp_path / "comments.csv")
    result = finetune(SHIPPED_MINI, train="comments.csv", epochs=0.2, baselines=False)
    assert (result["hub_model"], result["settings"]["learning_rate"]) == (None, 2e-4)


def test_a_users_folder_of_that_name_comes_first(toy_pair, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    export(toy_pair, out=SHIPPED_TINY)
    export(SHIPPED_TINY, out="copy")
    torch.testing.assert_close(weights(tmp_path / "copy"), weights(toy_pair), rtol=0, atol=0)
