"""Folders laid out as the published Chinese checkpoints are, through every kind of task."""

import json

import pytest
import sentencepiece
import torch
import transformers
from safetensors.torch import load_file

from chinese_electra import finetune, predict
from chinese_electra.bench.costs import measure_costs
from chinese_electra.tasks.kinds import find_kind
from tests.tasks import toy

# The pretraining class, and how config.json departs from what that class writes.
FORMS = {
    "roberta-wwm": ("bert", "BertForPreTraining", {"directionality": "bidi", "output_past": True, "pad_token_id": 1}),
    "macbert": ("bert", "BertForMaskedLM", {"directionality": "bidi", "pooler_type": "first_token_transform"}),
    "electra": ("electra", "ElectraForPreTraining", {}),
    "albert": ("albert", "AlbertForMaskedLM", {}),
    "bert-called-roberta": ("bert", "BertForMaskedLM", {"model_type": "roberta"}),
    "no-family": ("albert", "AlbertForMaskedLM", {"model_type": None}),
    "googles-config": ("bert", "BertForPreTraining", {"model_type": None, "architectures": None}),
    "xlnet": ("xlnet", "XLNetLMHeadModel", {}),
}
EXAMPLES = {"classification": toy.reviews, "ner": toy.sentences, "mrc": toy.questions, "choice": toy.choices}
EXAMPLES |= {"multilabel": toy.topics, "regression": toy.ratings}


def save_form(folder, form):
    """Pickled weights with their pretraining head, and of the tokenizer only its vocabulary."""
    family, head, departures = FORMS[form]
    config = transformers.AutoConfig.from_pretrained(toy.save_model(folder, family))
    torch.save(getattr(transformers, head)(config).state_dict(), folder / "pytorch_model.bin")
    stated = json.loads((folder / "config.json").read_text()) | departures
    (folder / "config.json").write_text(json.dumps({key: value for key, value in stated.items() if value is not None}))
    for path in folder.iterdir():
        if path.name not in ("config.json", "pytorch_model.bin", "vocab.txt"):
            path.unlink()
    if form == "googles-config":
        (folder / "config.json").rename(folder / "bert_config.json")
    if family == "xlnet":
        (folder / "vocab.txt").unlink()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(row["text"] + "好差谁？" for row in toy.sentences(200)),
            model_prefix=folder / "spiece",
            vocab_size=60,
            character_coverage=1,
            control_symbols=["<cls>", "<sep>", "<pad>", "<mask>", "<eod>"],
            user_defined_symbols=["<eop>"],
            minloglevel=2,
        )
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_each_form_fine_tunes_its_own_weights_on_every_kind_and_reloads(tmp_path, form):
    source = save_form(tmp_path / "model", form)
    pretrained = torch.load(source / "pytorch_model.bin")
    table = next(name for name in pretrained if "word_embedding" in name)
    for kind, make in EXAMPLES.items():
        path, out = toy.write_lines(tmp_path / f"{kind}.jsonl", make(20)), tmp_path / kind
        options = {"epochs": 0.1, "settings": {"token_learning_rate": 1e-6}, "baselines": False}
        result = finetune(source, train=path, dev=path, out=out, **options)
        assert result["training"]["unknown_rate"] == 0
        torch.testing.assert_close(load_file(out / "model.safetensors")[table], pretrained[table], atol=1e-5, rtol=0)
        stock, report = getattr(transformers, find_kind(kind).auto_class).from_pretrained(out, output_loading_info=True)
        assert (stock.config.model_type, report["missing_keys"]) == (FORMS[form][0], set())
        tokenizer = transformers.AutoTokenizer.from_pretrained(out)
        assert tokenizer.unk_token_id not in tokenizer("张三在北京")["input_ids"]
        stored = list(map(json.loads, (out / "predictions.jsonl").read_text(encoding="utf-8").splitlines()))
        assert list(predict(out, path)) == stored


def test_xlnet_finds_entities_at_their_characters_and_agrees_with_the_stock_pipeline(tmp_path):
    source, out = save_form(tmp_path / "model", "xlnet"), tmp_path / "out"
    path = toy.write_lines(tmp_path / "a.jsonl", toy.sentences(150))
    assert finetune(source, train=path, baselines=False, **toy.LEARN)["metrics"]["f1"] > 90
    finetune(source, train=toy.write_lines(path, toy.reviews(40)), out=out, epochs=1, precision="fp32")
    stock = transformers.pipeline("text-classification", str(out))([row["text"] for row in toy.reviews(40)])
    ours = [row["score"] for row in predict(out, path, precision="fp32")]
    assert ours == pytest.approx([row["score"] for row in stock], abs=1e-4)


def test_unknown_tokens_are_counted_where_their_id_is_0(tmp_path):
    source = save_form(tmp_path / "model", "xlnet")
    assert transformers.AutoTokenizer.from_pretrained(source).unk_token_id == 0
    path = toy.write_lines(tmp_path / "a.jsonl", [row | {"text": row["text"] + "龘"} for row in toy.reviews(20)])
    assert finetune(source, train=path, epochs=0.1, baselines=False)["training"]["unknown_rate"] > 0


@pytest.mark.parametrize("form", ["albert", "xlnet", "bert-called-roberta"])
def test_costs_are_measured_for_each_family(tmp_path, form):
    costs = measure_costs(str(save_form(tmp_path, form)))
    assert min(costs[name] for name in ("parameters", "inference_flops", "latency_ms", "rows_per_second")) > 0
    assert costs["pretraining_flops"] is None
