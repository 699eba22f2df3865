import pytest
from transformers import BertConfig

from chinese_electra import UserError
from chinese_electra.finetuning.loading import model_traits
from chinese_electra.tasks.kinds import KINDS
from chinese_electra.tasks.settings import FinetuneSettings, ModelTraits, non_default, resolve_settings, settings_from


@pytest.mark.parametrize("null", [None, "null"])
def test_null_puts_a_setting_back_to_its_default(null):
    electra_base = ModelTraits("electra", 768, 512, None)
    assert not resolve_settings(electra_base, [], {}).bias_correction
    assert resolve_settings(electra_base, [], {"bias_correction": null}).bias_correction
    assert resolve_settings(electra_base, [{"all": {"bias_correction": null}}], {}).bias_correction
    with pytest.raises(UserError, match="Did you mean 'bias_correction'"):
        settings_from({"bias_corection": null})


def test_a_stored_null_is_the_default():
    stored = dict.fromkeys(["fewest_steps", "fewest_steps_to_group", "cudnn_attention", "unshare_layers", "dropout"])
    assert settings_from(stored) == FinetuneSettings()
    assert non_default(stored | {"epochs": 3, "dropout": 0.0, "bias_correction": True}) == {"dropout": 0.0}


def test_a_published_small_checkpoint_keeps_its_published_settings():
    published, ours = (resolve_settings(ModelTraits("electra", 256, 512, longest), [], {}) for longest in (None, 512))
    assert (published.learning_rate, published.layer_decay, published.bias_correction) == (3e-4, 0.8, False)
    assert (published.batch_size, published.dropout) == (32, None)
    assert (ours.layer_decay, ours.bias_correction, ours.batch_size, ours.dropout) == (1, True, 16, 0)


@pytest.mark.parametrize(("layers", "learning_rate"), [(3, 1e-4), (6, 3e-5), (12, 3e-5)])
def test_a_base_model_of_three_layers_gets_the_learning_rate_published_for_rbt3(layers, learning_rate):
    traits = model_traits(BertConfig(num_hidden_layers=layers))
    assert resolve_settings(traits, [], {}).learning_rate == learning_rate


@pytest.mark.parametrize(
    ("longest_sequence", "layers", "for_texts", "for_tokens"),
    [(128, 12, 1e-4, 2e-4), (512, 24, 1e-4, 2e-4), (512, 8, 2e-4, 2e-4), (None, 12, 3e-4, 3e-4)],
    ids=["small", "small-ex", "mini", "published"],
)
def test_only_a_deep_small_model_of_ours_classifies_at_half_the_learning_rate(
    longest_sequence, layers, for_texts, for_tokens
):
    traits = ModelTraits("electra", 256, 512, longest_sequence, layers)
    found = {name: resolve_settings(traits, [kind.defaults], {}).learning_rate for name, kind in KINDS.items()}
    assert found == dict.fromkeys(KINDS, for_texts) | {"ner": for_tokens, "mrc": for_tokens}
