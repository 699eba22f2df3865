import pytest

from chinese_electra import UserError, finetune
from tests.tasks import toy

DEFAULTS = """
all: {weight_decay: 0.2, batch_size: 7}
single_texts: {token_learning_rate: 4e-3, batch_size: 5}
ner: {max_length: 20}
"""
FORMS = {
    "single_texts": toy.reviews(20),
    "pairs": [row | {"text_pair": "好"} for row in toy.reviews(20)],
    "ner": toy.sentences(20),
}


@pytest.fixture
def settings_of(tmp_path):
    toy.save_model(tmp_path / "model")

    def settings_of(form, model="model", **options):
        path = toy.write_lines(tmp_path / "a.jsonl", FORMS[form])
        return finetune(tmp_path / model, train=path, epochs=0.1, baselines=False, **options)["settings"]

    return settings_of


@pytest.mark.parametrize(
    ("form", "changed"),
    [
        ("single_texts", {"token_learning_rate": 4e-3, "batch_size": 5}),
        ("pairs", {"batch_size": 7}),
        ("ner", {"max_length": 20, "batch_size": 7}),
    ],
)
def test_they_apply_to_their_own_form_of_task(settings_of, tmp_path, form, changed):
    without = settings_of(form)
    (tmp_path / "model/finetune_defaults.yaml").write_text(DEFAULTS)
    assert settings_of(form) == without | {"weight_decay": 0.2} | changed


def test_flags_override_them_and_a_fine_tuned_model_keeps_them(settings_of, tmp_path):
    (tmp_path / "model/finetune_defaults.yaml").write_text(DEFAULTS)
    assert settings_of("single_texts", batch_size=3, out=tmp_path / "tuned")["batch_size"] == 3
    assert settings_of("single_texts", "tuned")["batch_size"] == 5


@pytest.mark.parametrize("text", ["pair: {epochs: 1}", "ner: {epoch: 1}", "all: {learning_rate: -1}"])
def test_a_mistake_in_them_is_refused_by_file(settings_of, tmp_path, text):
    (tmp_path / "model/finetune_defaults.yaml").write_text(text)
    with pytest.raises(UserError, match=r"finetune_defaults.yaml: .*(Did you mean|above 0)"):
        settings_of("single_texts")
