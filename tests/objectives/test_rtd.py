import math

import pytest
import torch
from sklearn.metrics import log_loss, precision_score, recall_score, roc_auc_score
from torch.nn import functional

from chinese_electra.corpus.shards import Corpus
from chinese_electra.objectives.base import UpdateSize
from chinese_electra.objectives.masking import mask_sequences
from chinese_electra.objectives.rtd import detection_metrics
from chinese_electra.pretraining.building import build_objective
from chinese_electra.pretraining.initialise import initialise
from chinese_electra.pretraining.loader import SequenceLoader
from chinese_electra.pretraining.presets import preset_settings
from tests.toy import SPECIAL, chosen_places, random_rows, toy_objective, toy_settings


def figures_of(objective, settings, rows):
    masked = mask_sequences(rows, settings.masking, SPECIAL)
    return objective(masked, UpdateSize(rows.ids.numel(), masked.weights.sum())), masked


def test_the_further_losses_name_the_originals_from_their_places_and_from_cls():
    settings = toy_settings("fast")
    objective = toy_objective(settings)
    figures, masked = figures_of(objective, settings, random_rows())
    hidden = objective.discriminator.encoder(objective.corrupt(masked)[1], masked.segments)
    chosen = chosen_places(masked)
    expected = {
        name: functional.cross_entropy(head.logits(head.head(states[chosen])), masked.ids[chosen])
        for name, head, states in (
            ("correction_loss", objective.corrector, hidden),
            ("summary_loss", objective.summariser, hidden[:, :1].expand_as(hidden)),
        )
    }
    torch.testing.assert_close({name: figures[name] for name in expected}, expected)
    further = expected["correction_loss"] + 0.5 * expected["summary_loss"]
    torch.testing.assert_close(figures["loss"], figures["mlm_loss"] + 10 * figures["detection_loss"] + further)


def test_a_sample_that_equals_the_original_is_labelled_original():
    settings = toy_settings()
    objective = toy_objective(settings).eval()
    objective.generator.bias.data[7] = 50  # it always writes token 7
    rows = random_rows()
    rows.ids[:3, 1:-1] = 7
    figures, masked = figures_of(objective, settings, rows)

    chosen = chosen_places(masked)
    assert chosen[:3].any()
    labels = (chosen & (rows.ids != 7)).float()
    logits = objective.discriminator(rows.ids.masked_fill(chosen, 7), rows.segments)
    torch.testing.assert_close(figures["replaced_share"], labels.mean())
    torch.testing.assert_close(figures["detection_loss"], functional.binary_cross_entropy_with_logits(logits, labels))


def test_no_detection_gradient_reaches_the_generators_layers():
    settings = toy_settings()
    objective = toy_objective(settings)
    figures_of(objective, settings, random_rows())[0]["detection_loss"].backward()
    reached = {name.split(".")[0] for name, weight in objective.named_parameters() if weight.grad is not None}
    assert reached == {"discriminator"}
    assert objective.generator.table.grad.any()  # the shared table is meant to get it


def test_the_first_loss_of_the_paper_recipe_is_ln_vocabulary_plus_50_ln_2(small_corpus):
    settings = preset_settings("small", "paper", 21128)
    objective, loader = build_objective(settings), SequenceLoader(Corpus(small_corpus), "train", 64, 0)
    initialise(objective, settings, loader)
    with torch.no_grad():
        figures, _ = figures_of(objective, settings, loader.rows(torch.arange(8)))
    assert figures["mlm_loss"].item() == pytest.approx(math.log(21128), abs=0.1)
    assert figures["detection_loss"].item() == pytest.approx(math.log(2), abs=0.03)
    assert figures["loss"].item() == pytest.approx(44.6, abs=1.5)


def test_detection_metrics_equal_scikit_learns():
    torch.manual_seed(0)
    replaced = torch.rand(2000) < 0.1
    logits = (torch.randn(2000) + 2 * replaced - 1.5).round(decimals=1)  # with ties
    metrics = detection_metrics(logits, replaced)
    logits, replaced = logits.numpy(), replaced.numpy()
    assert metrics["auc"] == pytest.approx(100 * roc_auc_score(replaced, logits))
    assert metrics["precision"] == pytest.approx(100 * precision_score(replaced, logits > 0))
    assert metrics["recall"] == pytest.approx(100 * recall_score(replaced, logits > 0))
    assert metrics["constant_guess_loss"] == pytest.approx(log_loss(replaced, [metrics["replaced_share"]] * 2000))
