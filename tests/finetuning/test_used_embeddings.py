"""Setting the unused embeddings aside gives the weights that AdamW gives on the whole model."""

from contextlib import nullcontext

import pytest
import torch
import transformers
from safetensors.torch import load_file

from chinese_electra import finetune
from chinese_electra.finetuning.used_embeddings import only_used_embeddings
from tests.tasks import toy

SHAPE = {"vocab_size": 50, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}


def trained(family, auto_class, context):
    torch.manual_seed(0)
    model = auto_class.from_config(transformers.AutoConfig.for_model(family, pad_token_id=7, **SHAPE))
    batches = torch.tensor([3, 7, 20, 21, 49])[torch.randint(5, (6, 2, 4))]
    with context(model, [3, 20, 21, 49]):
        rows = len(model.get_input_embeddings().weight)
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.01, eps=1e-6, weight_decay=2.0)
        for ids in batches:
            model(ids, labels=ids % 2).loss.backward()
            optimizer.step()
            optimizer.zero_grad()
    return model, rows


@pytest.mark.parametrize(
    ("family", "auto_class", "rows"),
    [
        ("bert", transformers.AutoModelForTokenClassification, 6),
        ("xlm-roberta", transformers.AutoModelForTokenClassification, 6),  # its positions depend on the padding's id
        ("bert", transformers.AutoModelForMaskedLM, 50),
    ],
)
def test_the_weights_are_those_of_training_the_whole_model(family, auto_class, rows):
    whole, _ = trained(family, auto_class, lambda *_: nullcontext())
    model, trained_rows = trained(family, auto_class, only_used_embeddings)
    assert trained_rows == rows
    torch.testing.assert_close(model.state_dict(), whole.state_dict())
    every_id = torch.arange(50)[None]
    torch.testing.assert_close(model.eval()(every_id).logits, whole.eval()(every_id).logits)


@pytest.mark.parametrize(
    ("family", "make"), [("electra", toy.reviews), ("electra", toy.choices), ("gpt2", toy.questions)]
)
def test_finetune_saves_the_same_model_without_it(family, make, tmp_path, monkeypatch):
    source, path = toy.save_model(tmp_path / "model", family), toy.write_lines(tmp_path / "train.jsonl", make(20))
    options = {"train": path, "dev": path, "epochs": 2, "precision": "fp32", "baselines": False}
    options["settings"] = {"weight_decay": 10.0}
    finetune(source, out=tmp_path / "with", **options)
    monkeypatch.setattr("chinese_electra.finetuning.training.only_used_embeddings", lambda *_: nullcontext())
    finetune(source, out=tmp_path / "without", **options)
    torch.testing.assert_close(*(load_file(tmp_path / name / "model.safetensors") for name in ("with", "without")))
