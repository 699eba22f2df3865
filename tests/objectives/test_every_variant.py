"""Each rival and variant goes through the same loop, resume, FLOP count and export."""

import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode
from transformers import AutoConfig, AutoModel, AutoTokenizer

from chinese_electra import export, pretrain
from chinese_electra.model.kernels import ONEDNN_SWITCH
from chinese_electra.objectives.base import UpdateSize
from chinese_electra.pretraining.run_folder import read_metrics
from tests.toy import (
    SAME_SHAPE,
    SPECIAL,
    TOY,
    assert_same_weights,
    before_step,
    random_rows,
    toy_objective,
    toy_settings,
)

PAIR, ALONE = {"discriminator": "electra", "generator": "electra"}, {"discriminator": "electra"}
RIVALS_SUMMARY = {"detection.rival_summary_weight": 0.5}
VARIANTS = {
    "electra-15": ({"objective": "electra-15"}, PAIR),
    "replace-mlm": ({"objective": "replace-mlm"}, {"model": "bert"}),
    "all-tokens-mlm": ({"objective": "all-tokens-mlm"}, {"model": "bert"}),
    "mask-proposal": ({"objective": "mask-proposal"}, {"model": "bert"}),
    "albert": ({"objective": "albert", "embeddings.width": 32}, {"model": "albert"}),
    "xlnet": ({"objective": "xlnet"}, {"model": "xlnet"}),
    "unigram": ({"detection.generator": "unigram"}, ALONE),
    "bigram": ({"detection.generator": "bigram"}, ALONE),
    "further-losses": ({"detection.correction_weight": 1, "detection.summary_weight": 0.5}, PAIR),
    "word-and-matching-losses": ({"detection.word_weight": 1, "detection.matching_weight": 1}, PAIR),
    "mlm-with-summary": ({"objective": "mlm", "detection.summary_weight": 0.5}, {"model": "bert"}),
    "all-tokens-with-summary": ({"objective": "all-tokens-mlm", **RIVALS_SUMMARY}, {"model": "bert"}),
    "mask-proposal-with-summary": ({"objective": "mask-proposal", **RIVALS_SUMMARY}, {"model": "bert"}),
    "uniform": ({"detection.generator": "uniform"}, ALONE),
    "no-sharing": ({"detection.sharing": "none"}, PAIR),
    "everything": ({"detection.sharing": "everything"}, PAIR),
    "disentangled": ({"detection.sharing": "disentangled"}, PAIR),
    "two-stage": ({"detection.training": "two-stage", **SAME_SHAPE}, PAIR),
    "adversarial": ({"detection.training": "adversarial"}, PAIR),
    "ngram": ({"masking.unit": "ngram"}, PAIR),
    "ramps": ({"ramp.short_rows_share": 0.7, "ramp.short_row": 16}, PAIR),
}


class Crash(Exception):
    pass


def crash(_):
    raise Crash


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.slow
def test_it_resumes_exactly_and_exports_to_stock_classes(name, small_corpus, tmp_path, monkeypatch):
    changes, families = VARIANTS[name]
    options = {"preset": "tiny", "corpus": small_corpus, "steps": 6, "save_every": 3, "settings": TOY | changes}
    monkeypatch.setattr("chinese_electra.pretraining.pretrain.draw_curves", lambda _: None)
    pretrain(out=tmp_path / "unbroken", **options)
    with before_step(monkeypatch, 4, crash), pytest.raises(Crash):
        pretrain(out=tmp_path / "resumed", **options)
    result = pretrain(out=tmp_path / "resumed", **options)
    assert_same_weights(tmp_path / "resumed", tmp_path / "unbroken")
    assert result["tokens"] == 6 * TOY["batch_size"] * TOY["seq_len"]
    assert result["flops"] == read_metrics(tmp_path / "unbroken")[-1]["flops"] > 0

    folders = export(tmp_path / "resumed", out=tmp_path / "export")
    assert {part: AutoConfig.from_pretrained(folder).model_type for part, folder in folders.items()} == families
    main = next(iter(folders.values()))
    settings = toy_settings(**changes)
    assert set(families.values()) == {settings.stock_family} and settings.detects == (main.name == "discriminator")
    states = AutoModel.from_pretrained(main)(**AutoTokenizer.from_pretrained(main)("中国人民", return_tensors="pt"))
    assert states.last_hidden_state.shape == (1, 6, TOY["model.hidden"])


@pytest.mark.parametrize(
    ("name", "stage"),
    [
        *((name, "all") for name in VARIANTS if name != "two-stage"),
        ("two-stage", "generator"),
        ("two-stage", "discriminator"),
    ],
)
def test_its_flop_count_is_what_torch_counts(name, stage, monkeypatch):
    monkeypatch.setenv(ONEDNN_SWITCH, "0")
    settings = toy_settings(**VARIANTS[name][0], dropout=0)
    objective = toy_objective(settings)
    objective.stage = stage
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        batch = objective.mask(random_rows(), settings.masking, SPECIAL)
        objective(batch, UpdateSize(6 * 32, batch.weights.sum()))["loss"].backward()
    counted = 6 * objective.flops_per_sequence(32, settings.masking.slots(32))
    assert counted == pytest.approx(counter.get_total_flops(), rel=0.02 if name == "xlnet" else 0)


@pytest.mark.parametrize("name", VARIANTS)
def test_its_update_does_not_depend_on_the_micro_batch(name):
    settings = toy_settings(**VARIANTS[name][0], dropout=0)
    gradients = []
    for micro_batch in (6, 2):
        objective = toy_objective(settings)
        batch = objective.mask(random_rows(), settings.masking, SPECIAL)
        for part in batch.split(micro_batch):
            objective(part, UpdateSize(6 * 32, batch.weights.sum()))["loss"].backward()
        gradients.append(
            {name: weight.grad for name, weight in objective.named_parameters() if weight.grad is not None}
        )
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)
