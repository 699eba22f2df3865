"""`--init-from`, on checkpoints made by the stock classes."""

import json
import shutil

import pytest
import torch
import transformers

from chinese_electra import UserError, export, finetune, pretrain
from chinese_electra.corpus.shards import Corpus
from chinese_electra.pretraining.request import Request
from chinese_electra.pretraining.stock_models import read_stock_model
from tests.tasks import toy
from tests.toy import before_step, numbered_vocabulary

pytestmark = pytest.mark.slow

SHAPE = {"num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 96, "max_position_embeddings": 64}


def save(model, folder, vocabulary):
    model.save_pretrained(folder)
    vocabulary.save(folder)
    return model.eval()


def electra(kind, hidden, embedding=48):
    return kind(transformers.ElectraConfig(vocab_size=500, hidden_size=hidden, embedding_size=embedding, **SHAPE))


@pytest.fixture
def vocabulary(small_corpus):
    return Corpus(small_corpus).vocabulary


@pytest.fixture
def continued(small_corpus, tmp_path, capsys):
    def run(source, steps=0, **options):
        options |= {"batch_size": 4, "precision": "fp32", "steps": steps}
        pretrain(preset="tiny", corpus=small_corpus, out=tmp_path / "run", init_from=source, **options)
        return export(tmp_path / "run", out=tmp_path / "export"), capsys.readouterr().err

    return run


def assert_same_weights(model, folder):
    torch.testing.assert_close(type(model).from_pretrained(folder).state_dict(), model.state_dict(), rtol=0, atol=0)


def test_reading_a_model_leaves_the_callers_logging_as_it_was(toy_pair):
    logging = transformers.logging
    logging.set_verbosity_warning()
    logging.enable_progress_bar()
    read_stock_model(str(toy_pair / "discriminator"), "AutoModelForPreTraining")
    assert logging.get_verbosity() == logging.WARNING and logging.is_progress_bar_enabled()


@pytest.mark.parametrize("tied", [True, False])
def test_a_pair_arrives_whole(tmp_path, vocabulary, continued, tied):
    discriminator, generator = (
        electra(transformers.ElectraForPreTraining, 64),
        electra(transformers.ElectraForMaskedLM, 32),
    )
    if tied:
        generator.electra.embeddings.load_state_dict(discriminator.electra.embeddings.state_dict())
    save(discriminator, tmp_path / "zh-discriminator", vocabulary)
    save(generator, tmp_path / "zh-generator", vocabulary)
    folders, said = continued(tmp_path / "zh-discriminator")
    assert_same_weights(discriminator, folders["discriminator"])
    assert_same_weights(generator, folders["generator"])
    assert ("each keeps its own" in said) != tied


@pytest.mark.parametrize(
    ("fault", "message"), [("missing", "No generator comes with"), ("width", "does not fit"), ("config", "is unusable")]
)
def test_a_missing_or_ill_fitting_generator_is_replaced(tmp_path, vocabulary, continued, fault, message):
    discriminator = save(electra(transformers.ElectraForPreTraining, 64), tmp_path / "pair/discriminator", vocabulary)
    if fault != "missing":
        save(
            electra(transformers.ElectraForMaskedLM, 32, 16 if fault == "width" else 48),
            tmp_path / "pair/generator",
            vocabulary,
        )
    if fault == "config":
        path = tmp_path / "pair/generator/config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"hidden_size": 64}))
    folders, said = continued(tmp_path / "pair")
    assert message in said and "A new generator" in said
    assert_same_weights(discriminator, folders["discriminator"])


def test_a_bert_becomes_a_discriminator_and_resumes_without_its_source(tmp_path, vocabulary, continued):
    config = transformers.BertConfig(vocab_size=500, hidden_size=64, **SHAPE)
    bert = save(transformers.BertForPreTraining(config), tmp_path / "bert", vocabulary)
    folders, said = continued(tmp_path / "bert", steps=3)
    assert "with a new head" in said
    ids = torch.randint(5, 500, (2, 20))
    before, after = (
        model(ids).last_hidden_state
        for model in (bert.bert, transformers.AutoModel.from_pretrained(folders["discriminator"]))
    )
    assert 0.9 < torch.cosine_similarity(before, after, dim=2).mean() < 1

    shutil.rmtree(tmp_path / "bert")
    shutil.rmtree(tmp_path / "run/checkpoints/step-00000003")
    assert continued(tmp_path / "bert", steps=3)[0] == folders  # export would refuse other weights


def test_a_bert_goes_on_as_an_mlm_with_its_head(tmp_path, vocabulary, continued):
    config = transformers.BertConfig(vocab_size=500, hidden_size=64, **SHAPE)
    bert = save(transformers.BertForMaskedLM(config), tmp_path / "bert", vocabulary)
    assert_same_weights(bert, continued(tmp_path / "bert", objective="mlm")[0]["model"])


def test_a_model_continued_from_a_distilled_one_still_names_its_teacher(tmp_path, vocabulary, continued):
    student = electra(transformers.ElectraForPreTraining, 64)
    student.config.pretraining = {"teacher": "owner/teacher"}
    save(student, tmp_path / "student", vocabulary)
    config = json.loads((continued(tmp_path / "student")[0]["discriminator"] / "config.json").read_bytes())
    assert config["pretraining"]["teacher"] == "owner/teacher"


def test_what_cannot_be_continued_is_refused(tmp_path, vocabulary, continued):
    save(electra(transformers.ElectraForPreTraining, 64), tmp_path / "other", numbered_vocabulary(500))
    with pytest.raises(UserError, match="Prepare it again with `--vocab"):
        continued(tmp_path / "other")
    transformers.AlbertConfig().save_pretrained(tmp_path / "albert")
    with pytest.raises(UserError, match="family 'albert'"):
        continued(tmp_path / "albert")
    save(electra(transformers.ElectraForPreTraining, 64), tmp_path / "good", vocabulary)
    with pytest.raises(UserError, match=r"model.layers comes from --init-from"):
        continued(tmp_path / "good", settings={"model.layers": 3})
    assert not (tmp_path / "run").exists()


def test_a_bert_with_googles_config_is_continued(tmp_path, vocabulary, continued):
    config = transformers.BertConfig(vocab_size=500, hidden_size=64, **SHAPE)
    bert = save(transformers.BertForMaskedLM(config), tmp_path / "bert", vocabulary)
    stated = json.loads((tmp_path / "bert/config.json").read_text())
    del stated["model_type"]
    (tmp_path / "bert/config.json").unlink()
    (tmp_path / "bert/bert_config.json").write_text(json.dumps(stated))
    assert_same_weights(bert, continued(tmp_path / "bert", objective="mlm")[0]["model"])


@pytest.mark.parametrize(("parents", "kept"), [(None, 64), (48, 48), (16, 24)])
def test_the_parents_usable_length_and_defaults_reach_fine_tuning(tmp_path, vocabulary, continued, parents, kept):
    parent = electra(transformers.ElectraForPreTraining, 64)
    parent.config.pretraining = parents and {"longest_row": parents}
    save(parent, tmp_path / "parent", vocabulary)
    (tmp_path / "parent/finetune_defaults.yaml").write_text("single_texts: {token_learning_rate: 0.004}")
    continued(tmp_path / "parent", steps=1, seq_len=24)
    for gone in ("parent", "export", "run/checkpoints/step-00000001"):  # a resumed run has only its record
        shutil.rmtree(tmp_path / gone)
    continued(tmp_path / "parent", steps=1, seq_len=24)
    reviews = toy.write_lines(tmp_path / "a.jsonl", toy.reviews(20))
    settings = finetune(tmp_path / "export", train=reviews, epochs=0.1, baselines=False)["settings"]
    assert (settings["max_length"], settings["token_learning_rate"]) == (kept, 0.004)
    assert json.loads((tmp_path / "run/run.json").read_bytes())["result"]["longest_row"] == kept


@pytest.mark.parametrize(
    ("tokens", "steps", "batch_size"), [(25_000, 244, 8), (10**7, 3052, 64), (10**9, 7629, 256), (10**11, 100_000, 256)]
)
def test_the_default_length_follows_the_corpus(tokens, steps, batch_size):
    def resolve(**changes):
        settings = Request("base", None, "a model", changes).resolve(21128, None, {}, tokens)
        return settings.steps, settings.batch_size

    assert resolve() == (steps, batch_size)
    assert resolve(steps=50) == (50, 256) and resolve(batch_size=4)[1] == 4


@pytest.mark.parametrize(("recipe", "weight"), [(None, 10), ("fast", 10), ("lean", 10), ("paper", 50)])
def test_a_continued_model_has_the_detection_weight_of_a_recipe_without_the_word_loss(recipe, weight):
    settings = Request("base", recipe, "a model", {}).resolve(21128, None, {})
    assert (settings.detection.weight, settings.optimizer.beta2) == (weight, 0.999)
    assert Request("base", recipe, "a model", {"detection.weight": 3}).resolve(21128, None, {}).detection.weight == 3


def test_a_run_begun_with_the_presets_steps_keeps_them(small_corpus, toy_pair, tmp_path, monkeypatch):
    def plan(out):
        return pretrain(preset="tiny", corpus=small_corpus, out=out, init_from=toy_pair, plan_for="H100")["settings"]

    with monkeypatch.context() as patch, before_step(patch, 0, lambda _: 1 / 0), pytest.raises(ZeroDivisionError):
        patch.setattr("chinese_electra.pretraining.request.length_for_corpus", lambda *_, **__: {})
        pretrain(preset="tiny", corpus=small_corpus, out=tmp_path / "old", init_from=toy_pair)
    assert (plan(tmp_path / "old")["steps"], plan(tmp_path / "old")["batch_size"]) == (2000, 16)
    new, tokens = plan(tmp_path / "new"), sum(shard.length for shard in Corpus(small_corpus).sources[0].train)
    assert new["steps"] * new["batch_size"] * new["seq_len"] == pytest.approx(40 * tokens, rel=0.01)
