import json
import random

import pytest
import torch
import transformers
from safetensors.torch import load_file
from transformers import AlbertConfig, AlbertForSequenceClassification

from chinese_electra import UserError, finetune, predict, score
from chinese_electra.finetuning import loading
from chinese_electra.finetuning.runner import ModelRunner
from chinese_electra.finetuning.training import lr_scale, make_optimizer, parameter_groups, unshare_layers
from chinese_electra.tasks.features import FeatureEncoder
from chinese_electra.tasks.kinds.classification import Classification, TextExample
from chinese_electra.tasks.settings import FinetuneSettings, ModelTraits, resolve_settings
from tests.processes import run_in_two_processes
from tests.tasks import toy


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return toy.save_model(tmp_path_factory.mktemp("model"), pretraining={"longest_row": 24, "masking": "word"})


@pytest.fixture(scope="module")
def reviews(tmp_path_factory):
    return toy.write_lines(tmp_path_factory.mktemp("data") / "reviews.jsonl", toy.reviews(200))


@pytest.fixture(scope="module")
def classifier(model, reviews, tmp_path_factory):
    out = tmp_path_factory.mktemp("classifier")
    return out, finetune(model, train=reviews, out=out, **toy.LEARN)


def test_a_classifier_learns_and_agrees_with_the_stock_pipeline(classifier, tmp_path):
    out, result = classifier
    assert (result["metrics"]["accuracy"], result["collapsed"]) == (100, False)
    assert (result["settings"]["max_length"], result["masking"]) == (24, "word")
    texts = ["这个好, 是的", "差[MASK]ABC", "差" + "的" * 500]
    (tmp_path / "new.txt").write_text("\n".join(texts), encoding="utf-8")
    ours = list(predict(out, tmp_path / "new.txt", precision="fp32", long_texts="cut"))
    stock = transformers.pipeline("text-classification", str(out))(texts, truncation=True)
    assert [row["label"] for row in ours] == [row["label"] for row in stock] == ["满意", "不满", "不满"]
    assert [row["score"] for row in ours] == pytest.approx([row["score"] for row in stock], abs=1e-4)
    assert [(row["text"], row["truncated"]) for row in ours] == list(zip(texts, [False, False, True], strict=True))


def test_a_tagger_finds_entities_far_past_its_window(model, tmp_path):
    out = tmp_path / "out"
    finetune(model, train=toy.write_lines(tmp_path / "a.jsonl", toy.sentences(150, mentions=5)), out=out, **toy.LEARN)
    gold = toy.write_lines(tmp_path / "gold.jsonl", [*toy.sentences(3, seed=1, mentions=60), {"text": ""}])
    assert score(gold=gold, predictions=toy.write_lines(tmp_path / "p.jsonl", predict(out, gold)))["f1"] == 100
    stock = transformers.pipeline("token-classification", str(out), aggregation_strategy="simple")("我在南昌市和张三")
    assert [(each["entity_group"], each["start"], each["end"]) for each in stock] == [("地名", 2, 5), ("人名", 6, 8)]


def test_a_reader_finds_answers_in_any_window(model, tmp_path):
    out, gold = tmp_path / "out", toy.write_lines(tmp_path / "dev.jsonl", toy.questions(20, seed=1))
    result = finetune(
        model, train=toy.write_lines(tmp_path / "a.json", toy.questions(60)), dev=gold, out=out, **toy.LEARN
    )
    assert result["training"]["windowed_texts"] > 40
    assert result["metrics"]["em"] >= 90
    assert score(gold=gold, predictions=out / "predictions.jsonl") == result["metrics"]
    again = toy.write_lines(tmp_path / "p.jsonl", predict(out, gold, precision="fp32"))
    assert again.read_bytes() == (out / "predictions.jsonl").read_bytes()
    _, report = transformers.AutoModelForQuestionAnswering.from_pretrained(out, output_loading_info=True)
    assert not report["missing_keys"] and not report["unexpected_keys"]


@pytest.mark.slow
def test_a_pair_model_reads_the_second_text_under_the_users_column_names(model, tmp_path):
    path, out = tmp_path / "a.csv", tmp_path / "out"
    path.write_text("甲,乙,丙\n" + "".join(f"的,{row['text']},{row['label']}\n" for row in toy.reviews(200)), "utf-8")
    finetune(model, train=path, text_column="甲", pair_column="乙", out=out, **toy.LEARN)
    path.write_text("乙,甲\n我的差,的\n这是好,的\n", "utf-8")
    assert [row["label"] for row in predict(out, path)] == ["不满", "满意"]


@pytest.mark.parametrize("family", ["bert", "electra", "roberta", "albert", "xlnet"])
def test_padded_logits_and_gradients_are_the_stock_models(tmp_path, family):
    source = str(toy.save_model(tmp_path, family, initializer_range=0.2))
    config = loading.load_config(source)
    tokenizer = loading.load_tokenizer(source, config)
    tokenizer.padding_side = "left" if family == "xlnet" else "right"
    network, _ = loading.load_with_new_head(source, config, Classification.auto_class, ["a", "b"], 0.0)
    settings, feature_encoder = FinetuneSettings(precision="fp32"), FeatureEncoder(tokenizer)
    runner = ModelRunner(network.eval(), feature_encoder, Classification(), ["a", "b"], settings, torch.device("cpu"))
    examples = [TextExample("好", pair="差"), TextExample("我们的张三", pair="在北京")]
    batch = [features for (features,) in Classification().encode(examples, feature_encoder, settings)]
    for label, features in enumerate(batch):
        features.targets = [label]
    stock = torch.cat([network(**tokenizer(each.text, each.pair, return_tensors="pt")).logits for each in examples])
    torch.testing.assert_close(torch.from_numpy(runner.run(runner.inputs(batch))["logits"]), stock)
    losses = runner.summed_loss(batch), torch.nn.functional.cross_entropy(stock, torch.arange(2), reduction="sum")
    embeddings = network.get_input_embeddings().weight
    torch.testing.assert_close(*(torch.autograd.grad(loss, embeddings) for loss in losses))


def test_capitals_are_lowered_for_a_vocabulary_without_them(reviews, tmp_path):
    source = toy.save_model(tmp_path / "model", "bert", lower_case=False)
    result = finetune(source, train=reviews, out=tmp_path / "out", epochs=0.1)
    assert result["settings"]["lower_case"] is True
    assert transformers.AutoTokenizer.from_pretrained(tmp_path / "out").tokenize("AB") == ["a", "##b"]
    assert (tmp_path / "out" / "vocab.txt").read_bytes() == (source / "vocab.txt").read_bytes()


def test_a_long_text_is_classified_by_its_surest_window(classifier, tmp_path):
    generator = random.Random(0)
    texts = [toy.filler(generator, 30, 30) + mark + toy.filler(generator, 7, 7) for mark in "好差" * 5]
    (tmp_path / "new.txt").write_text("\n".join(texts), encoding="utf-8")
    whole, cut = (
        list(predict(classifier[0], tmp_path / "new.txt", precision="fp32", long_texts=way)) for way in (None, "cut")
    )
    stock = transformers.pipeline("text-classification", str(classifier[0]))
    surest = [max(stock([text[:20], text[18:]]), key=lambda row: row["score"]) for text in texts]
    assert [(row["label"], row["truncated"]) for row in whole] == [(row["label"], False) for row in surest]
    assert [row["score"] for row in whole] == pytest.approx([row["score"] for row in surest], abs=1e-4)
    assert [row["label"] for row in whole] != [row["label"] for row in cut]


@pytest.mark.slow
def test_a_small_file_gets_more_epochs_unless_they_are_given(model, reviews):
    options = {"train": reviews, "rows": {"train": 16}, "baselines": False}
    assert finetune(model, **options)["training"]["epochs"] == 20
    assert finetune(model, **options, batch_size=2)["training"]["steps"] == 100
    assert finetune(model, **options, epochs=2)["training"]["steps"] == 2


@pytest.mark.slow
def test_a_chooser_learns_with_any_number_of_choices_and_agrees_with_the_stock_class(model, tmp_path):
    out, gold = tmp_path / "out", toy.write_lines(tmp_path / "dev.jsonl", toy.choices(30, seed=1))
    train = toy.write_lines(tmp_path / "a.jsonl", toy.choices(100))
    result = finetune(model, train=train, dev=gold, out=out, **toy.LEARN)
    assert (result["kind"], result["metrics"]) == ("choice", {"accuracy": 100})
    assert list(result["baselines"]) == ["majority", "word-overlap"]
    assert score(gold=gold, predictions=out / "predictions.jsonl") == {"accuracy": 100}
    stock = transformers.AutoModelForMultipleChoice.from_pretrained(out)
    tokenizer = transformers.AutoTokenizer.from_pretrained(out, split_special_tokens=False)
    for row, ours in zip(toy.choices(6, seed=1), predict(out, gold, precision="fp32"), strict=False):
        endings = [f"{row['question']}[SEP]{choice}" for choice in row["choices"]]
        inputs = tokenizer([row["context"]] * len(endings), endings, padding=True, return_tensors="pt")
        probs = stock(**{name: values[None] for name, values in inputs.items()}).logits[0].softmax(0)
        assert (ours["choice"], ours["score"]) == (probs.argmax(), pytest.approx(probs.max().item(), abs=1e-4))


def test_a_fine_tuned_head_is_kept_only_for_the_same_labels(classifier):
    source, old = str(classifier[0]), weights(classifier[0])["classifier.out_proj.weight"]
    for labels, kept in ((classifier[1]["labels"], True), (["体育", "财经"], False)):
        network, _ = loading.load_with_new_head(
            source, loading.load_config(source), Classification.auto_class, labels, 0
        )
        assert torch.equal(network.classifier.out_proj.weight, old) == kept


def test_a_record_keeps_its_id_in_its_prediction(classifier, tmp_path):
    (tmp_path / "a.csv").write_text("id,text\n007,好\nb,\n", encoding="utf-8")
    assert [row["id"] for row in predict(classifier[0], tmp_path / "a.csv")] == ["007", "b"]


def test_layers_learn_at_electras_rates(model):
    network, head = loading.load_with_new_head(
        str(model), loading.load_config(str(model)), Classification.auto_class, "ab", None
    )
    groups = parameter_groups(network, head, FinetuneSettings(learning_rate=1, head_learning_rate=3, layer_decay=0.5))
    by_id = {id(member): (group["lr"], group["weight_decay"]) for group in groups for member in group["params"]}
    rates = {name: by_id[id(parameter)] for name, parameter in network.named_parameters()}
    assert rates["classifier.out_proj.weight"] == (3, 0.01)
    assert rates["electra.encoder.layer.1.output.dense.weight"] == (0.25, 0.01)
    assert rates["electra.encoder.layer.0.output.LayerNorm.weight"] == (0.125, 0)
    assert rates["electra.embeddings.word_embeddings.weight"] == (0.0625, 0.01)
    assert [lr_scale(step, 5, 0.2) for step in range(5)] == [0.5, 1, 0.75, 0.5, 0.25]


def test_an_alberts_layers_get_their_own_rates_once_they_are_unshared():
    config = AlbertConfig(vocab_size=9, hidden_size=8, num_attention_heads=1, intermediate_size=8, num_hidden_layers=3)
    network = AlbertForSequenceClassification(config)

    def layer_rates():
        groups = parameter_groups(network, (), FinetuneSettings(learning_rate=1, layer_decay=0.5))
        rates = {id(member): group["lr"] for group in groups for member in group["params"]}
        return [rates[id(next(layer.parameters()))] for layer in network.albert.encoder.albert_layer_groups]

    assert layer_rates() == [0.25]
    unshare_layers(network)
    assert layer_rates() == [0.0625, 0.125, 0.25]


def test_without_bias_correction_an_update_is_that_of_googles_bert_code(model):
    config = loading.load_config(str(model))
    network, head = loading.load_with_new_head(str(model), config, Classification.auto_class, "ab", None)
    optimizer = make_optimizer(network, head, FinetuneSettings(learning_rate=0.1, bias_correction=False))
    weight = network.classifier.dense.weight
    expected, mean, square = weight.detach().clone(), 0, 0
    for _ in range(3):
        weight.grad = torch.randn_like(weight)
        mean, square = 0.9 * mean + 0.1 * weight.grad, 0.999 * square + 0.001 * weight.grad**2
        expected -= 0.1 * (mean / (square.sqrt() + 1e-6) + 0.01 * expected)
        optimizer.step()
    torch.testing.assert_close(weight.detach(), expected)


def test_defaults_follow_the_model_then_the_task_then_the_user():
    def resolve(family, width, **changes):
        task = {"all": {"max_length": 256}, "bert-base": {"learning_rate": 2e-5}}
        settings = resolve_settings(ModelTraits(family, width, 512, 128), [task], changes)
        return settings.learning_rate, settings.layer_decay, settings.max_length

    assert resolve("electra", 256) == resolve("bert", 256) == (2e-4, 1, 128)
    assert resolve("electra", 1024) == (5e-5, 0.9, 128)
    assert resolve("bert", 768) == (2e-5, 1, 128)
    assert resolve("bert", 768, learning_rate=1e-5, max_length=300) == (1e-5, 1, 300)
    assert resolve("bert", 128) == resolve("electra", 128)


@pytest.mark.parametrize(("second", "rate"), [("", 1e-2), (",很好", 2e-4)])
def test_a_tiny_models_tokens_learn_slowly_on_pairs(second, rate, model, tmp_path):
    rows = [f"{row['text']}{second},{row['label']}" for row in toy.reviews(40)]
    (tmp_path / "a.csv").write_text("\n".join(["sentence1" + ",sentence2" * bool(second) + ",label", *rows]), "utf-8")
    result = finetune(model, train=tmp_path / "a.csv", epochs=0.1, baselines=False)
    assert result["settings"]["token_learning_rate"] == rate


def weights(folder):
    return load_file(folder / "model.safetensors")


@pytest.mark.slow
def test_micro_batches_leave_the_update_alone_and_the_seed_does_not(model, reviews, tmp_path):
    for name, options in {"whole": {}, "cut": {"settings": {"micro_batch_tokens": 40}}, "other": {"seed": 1}}.items():
        finetune(model, train=reviews, out=tmp_path / name, epochs=0.5, precision="fp32", **options)
    torch.testing.assert_close(weights(tmp_path / "whole"), weights(tmp_path / "cut"), atol=1e-5, rtol=0)
    with pytest.raises(AssertionError):
        torch.testing.assert_close(weights(tmp_path / "whole"), weights(tmp_path / "other"), atol=1e-3, rtol=0)


@pytest.mark.parametrize(("steps", "mixed"), [(99, True), (100, False)])
def test_only_a_long_run_takes_batches_of_one_length(model, tmp_path, monkeypatch, steps, mixed):
    rows = [{"text": "的" * (at % 2 * 9) + f"{at:02}", "label": str(at % 2)} for at in range(16)]
    path, labels, real = toy.write_lines(tmp_path / "a.jsonl", rows), [], ModelRunner.summed_loss
    monkeypatch.setattr(
        ModelRunner,
        "summed_loss",
        lambda self, rows: labels.append({row.targets[0] for row in rows}) or real(self, rows),
    )
    finetune(
        model,
        train=path,
        dev=path,
        batch_size=4,
        epochs=steps / 4,
        precision="fp32",
        baselines=False,
        settings={"fewest_steps_to_group": None},
    )
    assert (len(labels), max(map(len, labels)) == 2) == (steps, mixed)


@pytest.mark.slow
def test_two_processes_train_as_one_does(model, reviews, tmp_path):
    # 17 rows leave a last batch of one, and so a process with nothing to do.
    alone = finetune(
        model, train=reviews, out=tmp_path / "one", rows={"train": 17}, batch_size=8, epochs=3, precision="fp32"
    )
    flags = ["--model", model, "--train", reviews, "--out", tmp_path / "two", "--rows", "train=17", "--batch-size", "8"]
    flags += ["--epochs=3", "--precision=fp32", "--json"]
    together = json.loads(run_in_two_processes("tests.clean_exit", "finetune", *flags))
    assert (together["processes"], together["metrics"]) == (2, alone["metrics"])
    torch.testing.assert_close(weights(tmp_path / "one"), weights(tmp_path / "two"), atol=1e-4, rtol=0)


def test_a_finished_model_is_never_overwritten(model, reviews, classifier):
    out, result = classifier
    written = (out / "model.safetensors").stat().st_mtime_ns
    assert finetune(model, train=reviews, out=out, **toy.LEARN) == result
    with pytest.raises(UserError, match="seed: 0 → 1"):
        finetune(model, train=reviews, out=out, seed=1, **toy.LEARN)
    with pytest.raises(UserError, match="holds something else"):
        finetune(model, train=reviews, out=model)
    assert (out / "model.safetensors").stat().st_mtime_ns == written


def test_a_diverged_run_saves_no_model_and_can_be_repeated(model, reviews, tmp_path):
    with pytest.raises(UserError, match="Lower --learning-rate"):
        finetune(model, train=reviews, out=tmp_path, learning_rate=1e30)
    with pytest.raises(UserError, match="did not finish"):
        predict(tmp_path, reviews)
    assert finetune(model, train=reviews, out=tmp_path, epochs=0.1)["training"]["steps"] > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_length": 65}, "only 64 positions"),
        ({"epochs": 1e12}, "epochs should be at most"),
        ({"epochs": 0}, "epochs should be above 0"),
        ({"settings": {"learnig_rate": 1}}, "Did you mean 'learning_rate'"),
        ({"task": "ner"}, "either --task NAME or --train FILE"),
        ({"kind": "nre"}, "Unknown kind"),
        ({"split": "test"}, "Unknown split"),
        ({"rows": {"train": 1}}, "nothing to learn"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(model, reviews, tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        finetune(model, train=reviews, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_model_that_lacks_weights_or_a_vocabulary_is_refused(reviews, tmp_path):
    config = toy.save_model(tmp_path) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"num_hidden_layers": 3}))
    with pytest.raises(UserError, match=r"encoder\.layer\.2"):
        finetune(tmp_path, train=reviews)
    (tmp_path / "vocab.txt").unlink()
    with pytest.raises(UserError, match="tokenizer"):
        finetune(tmp_path, train=reviews)


@pytest.mark.slow
def test_predict_and_score_from_the_command_line(run_cli, classifier, reviews, tmp_path):
    (tmp_path / "p.jsonl").write_text(run_cli("predict", classifier[0], reviews).stdout, encoding="utf-8")
    printed = run_cli(
        "score", "--kind", "classification", "--gold", reviews, "--predictions", tmp_path / "p.jsonl", "--json"
    )
    assert json.loads(printed.stdout) == {"accuracy": 100, "macro_f1": 100}
    assert "no such file" in run_cli("predict", classifier[0], tmp_path / "absent.csv", expect=2).stderr
