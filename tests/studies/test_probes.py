from random import Random

import pytest
import torch
import transformers

from chinese_electra import study
from chinese_electra.studies.probes import fill_mask
from chinese_electra.studies.probes.fill_mask import Gap, load_fillers, make_gaps
from tests.tasks import toy


@torch.no_grad()
def test_a_word_is_scored_as_the_stock_models_score_it(toy_pair):
    gaps = [Gap("中国", "民", ["人", "的"]), Gap("", "年的工作", ["新", "一"])]
    discriminator, generator = load_fillers(str(toy_pair / "discriminator"))
    fill = transformers.pipeline("fill-mask", str(toy_pair / "generator"))
    stock = transformers.AutoModelForPreTraining.from_pretrained(toy_pair / "discriminator")
    for gap, likely, original in zip(gaps, generator.scores(gaps), discriminator.scores(gaps), strict=True):
        probs = {each["token_str"]: each["score"] for each in fill(f"{gap.before}[MASK]{gap.after}", targets=gap[2])}
        assert likely.exp().tolist() == pytest.approx([probs[word] for word in gap.candidates], rel=1e-3)
        filled = fill.tokenizer([gap.before + word + gap.after for word in gap.candidates], return_tensors="pt")
        torch.testing.assert_close(original, -stock(**filled).logits[:, 1 + len(gap.before)], atol=1e-4, rtol=1e-3)


def test_a_gap_hides_one_character_among_ten():
    texts = [row["text"] for row in toy.sentences(60)]
    gaps, answers = make_gaps(texts, Random(0))
    assert set(answers) == set(range(10)) and all(len(set(gap.candidates)) == 10 for gap in gaps)
    for gap, answer in zip(gaps, answers, strict=True):
        assert any(gap.before + gap.candidates[answer] + gap.after in text for text in texts)


def toy_detector(folder):
    """An untrained pair that knows the toy tasks' characters."""
    for name, factory in (("discriminator", "ElectraForPreTraining"), ("generator", "ElectraForMaskedLM")):
        toy.save_model(folder / name, num_hidden_layers=1)
        getattr(transformers, factory).from_pretrained(folder / name).save_pretrained(folder / name)
    return folder


@pytest.mark.slow
def test_a_discriminator_learns_a_prompt(tmp_path, monkeypatch):
    monkeypatch.setattr(fill_mask, "_LR_TIMES_HIDDEN", 0.2)  # it starts untrained
    monkeypatch.setattr(fill_mask, "_STEPS", 200)
    filler = next(each for each in load_fillers(str(toy_detector(tmp_path) / "discriminator")) if each.role != "mlm")
    gaps, answers = [Gap(f"{mark}，", "", ["好", "差"]) for mark in "差好"] * 4, [1, 0] * 4
    assert filler.accuracy(gaps, answers) < 100
    assert fill_mask._few_shot_tuned(filler, gaps, answers, Random(0)).accuracy(gaps, answers) == 100


@pytest.mark.slow
def test_prompts_are_learnt_and_a_model_that_knows_one_word_breaks_without_it(write_study, tmp_path, monkeypatch):
    monkeypatch.setattr("chinese_electra.studies.probes.fill_mask._LR_TIMES_HIDDEN", 0.2)  # it starts untrained
    monkeypatch.setattr("chinese_electra.studies.probes.fill_mask._GAPS", 50)
    pair = toy_detector(tmp_path / "pair")
    (tmp_path / "lexicon.txt").write_text("好 差\n", encoding="utf-8")
    arms = {"pair": {"model": str(pair), "finetune": {"epochs": 8}}}
    spec = write_study(arms=arms, tasks=[], probes=["cloze", "prompt", "robustness"], lexicon="lexicon.txt")
    (metrics,) = study(spec, out=tmp_path / "out", workers=1).summary.to_dict("records")
    assert metrics["prompt, 16-shot (mlm)"] > 75 > metrics["prompt, zero-shot (mlm)"]
    assert 0 <= metrics["cloze, open (mlm)"] < metrics["cloze, of ten (mlm)"]
    assert metrics["mood: before synonyms"] > 85
    assert metrics["synonym drop"] == pytest.approx(metrics["mood: before synonyms"] - metrics["mood: after synonyms"])
    assert metrics["synonym drop"] > 30 > metrics["typo drop"]


@pytest.mark.slow
def test_costs_follow_from_the_shapes(write_study, tmp_path):
    arms = {name: {"recipe": "paper", "settings": {"objective": name}} for name in ("mlm", "rtd", "albert")}
    result = study(write_study(arms=arms, tasks=[], probes=["cost"]), out=tmp_path / "out", workers=1)
    bert, electra, albert = result.summary.to_dict("records")
    assert bert["step FLOPs ÷ BERT's"] == bert["weights ÷ BERT's"] == bert["peak memory ÷ BERT's"] == 1
    assert albert["weights ÷ BERT's"] < 1 and albert["step FLOPs ÷ BERT's"] == pytest.approx(1, abs=0.02)
    assert electra["weights, MB"] == pytest.approx(bert["weights, MB"], rel=0.01)
    assert not (tmp_path / "out" / "runs").exists()


def test_xlnet_is_timed_on_one_thread_against_a_bert_with_as_wide_embeddings(write_study, tmp_path):
    narrow = {"recipe": "paper", "settings": {"objective": "xlnet", "embeddings.width": 8}}
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        result = study(write_study(arms={"xlnet": narrow}, tasks=[], probes=["cost"]), out=tmp_path / "out", workers=1)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(threads)
    assert result.summary["weights ÷ BERT's"][0] == pytest.approx(1, abs=0.1)
    assert "1 thread" in (tmp_path / "out" / "mine.md").read_text(encoding="utf-8")
