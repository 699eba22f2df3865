import math

import pytest
import torch
from sklearn.metrics import log_loss, precision_score, recall_score, roc_auc_score
from torch.nn import functional

from chinese_electra.corpus.shards import Corpus
from chinese_electra.objectives.base import UpdateSize
from chinese_electra.objectives.masking import mask_sequences
from chinese_electra.objectives.registry import build_objective
from chinese_electra.objectives.rtd import detection_metrics
from chinese_electra.pretraining.initialise import initialise
from chinese_electra.pretraining.loader import SequenceLoader
from chinese_electra.pretraining.presets import preset_settings
from tests.toy import SPECIAL, chosen_places, random_rows, toy_objective, toy_settings


def metrics_of(objective, settings, batch):
    masked = mask_sequences(batch, settings.masking, SPECIAL)
    return objective(masked, UpdateSize(batch.ids.numel(), masked.weights.sum())), masked


def test_the_auxiliary_losses_name_the_originals_from_their_places_and_from_cls():
    settings = toy_settings("lean")
    objective = toy_objective(settings)
    metrics, masked = metrics_of(objective, settings, random_rows())
    hidden = objective.discriminator.encoder(objective.corrupt(masked)[1], masked.segments)
    chosen = chosen_places(masked)
    expected = {
        name: functional.cross_entropy(head.logits(head.head(states[chosen])), masked.ids[chosen])
        for name, head, states in (
            ("correction_loss", objective.corrector, hidden),
            ("summary_loss", objective.summariser, hidden[:, :1].expand_as(hidden)),
        )
    }
    torch.testing.assert_close({name: metrics[name] for name in expected}, expected)
    further = expected["correction_loss"] + 0.5 * expected["summary_loss"]
    torch.testing.assert_close(metrics["loss"], metrics["mlm_loss"] + 10 * metrics["detection_loss"] + further)


@pytest.mark.parametrize(("name", "others"), [("rtd", {"detection_loss": 2, "correction_loss": 1}), ("mlm", {})])
def test_detection_and_its_baseline_both_take_the_word_and_matching_losses(name, others):
    settings = toy_settings("fast", objective=name)
    metrics, _ = metrics_of(toy_objective(settings), settings, random_rows())
    weights = {"mlm_loss": 1, "word_loss": 6, "matching_loss": 5} | others
    torch.testing.assert_close(metrics["loss"], sum(weight * metrics[loss] for loss, weight in weights.items()))


def test_a_sample_that_equals_the_original_is_labelled_original():
    settings = toy_settings()
    objective = toy_objective(settings).eval()
    objective.generator.bias.data[7] = 50  # it always writes token 7
    batch = random_rows()
    batch.ids[:3, 1:-1] = 7
    metrics, masked = metrics_of(objective, settings, batch)

    chosen = chosen_places(masked)
    assert chosen[:3].any()
    labels = (chosen & (batch.ids != 7)).float()
    logits = objective.discriminator(batch.ids.masked_fill(chosen, 7), batch.segments)
    torch.testing.assert_close(metrics["replaced_share"], labels.mean())
    torch.testing.assert_close(metrics["detection_loss"], functional.binary_cross_entropy_with_logits(logits, labels))


def test_no_detection_gradient_reaches_the_generators_layers():
    settings = toy_settings()
    objective = toy_objective(settings)
    metrics_of(objective, settings, random_rows())[0]["detection_loss"].backward()
    reached = {name.split(".")[0] for name, weight in objective.named_parameters() if weight.grad is not None}
    assert reached == {"discriminator"}
    assert objective.generator.word_embeddings.grad.any()  # the shared table is meant to get it


def test_the_first_loss_of_the_paper_recipe_is_ln_vocabulary_plus_50_ln_2(small_corpus):
    settings = preset_settings("small", "paper", 21128)
    objective, loader = build_objective(settings), SequenceLoader(Corpus(small_corpus), "train", 64, 0)
    initialise(objective, settings, loader)
    with torch.no_grad():
        metrics, _ = metrics_of(objective, settings, loader.batch(torch.arange(8)))
    assert metrics["mlm_loss"].item() == pytest.approx(math.log(21128), abs=0.1)
    assert metrics["detection_loss"].item() == pytest.approx(math.log(2), abs=0.03)
    assert metrics["loss"].item() == pytest.approx(44.6, abs=1.5)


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
