"""A student that starts from its teacher's weights: the run, the teacher's cache, and unfit teachers."""

import json
import os
import shutil

import pytest
import torch
from transformers import AutoModel, BertConfig, BertForPreTraining, ElectraConfig, ElectraForPreTraining

from chinese_electra import UserError, detect, export, pipeline, prepare, pretrain
from chinese_electra.corpus.shards import Corpus
from chinese_electra.pretraining.cost import RunCost
from chinese_electra.pretraining.phases import phases
from chinese_electra.pretraining.presets import customise, preset_settings
from chinese_electra.pretraining.run_folder import read_metrics
from chinese_electra.pretraining.teacher import Teacher
from chinese_electra.text.vocabulary import SPECIAL_TOKENS, Vocabulary
from tests.processes import run_in_two_processes
from tests.toy import assert_same_weights, before_step

TEACHER = {"hidden_size": 48, "intermediate_size": 80, "num_hidden_layers": 3, "num_attention_heads": 3}
STUDENT = {
    "model.layers": 2,
    "model.hidden": 32,
    "model.heads": 2,
    "model.feed_forward": 48,
    "embeddings.width": 24,
    "generator.layers": 1,
    "batch_size": 2,
    "seq_len": 64,
    "ramp.short_row": 32,
    "ramp.halvings": 1,
    "distillation.fit_tokens": 3000,
    "distillation.matching_only_share": 0.6,
    "distillation.passes": 2,
    "precision": "fp32",
    "eval_tokens": 256,
    "log_every": 4,
}


@pytest.fixture(autouse=True)
def no_pictures(monkeypatch):
    monkeypatch.setattr("chinese_electra.pretraining.pretrain.draw_curves", lambda run: None)


def save_teacher(folder, vocabulary, model_class=BertForPreTraining, config_class=BertConfig, seed=0, **changes):
    torch.manual_seed(seed)
    config = config_class(vocab_size=len(vocabulary), initializer_range=0.1, **TEACHER | changes)
    model_class(config).save_pretrained(folder)
    vocabulary.save(folder)
    return folder


@pytest.fixture(scope="module")
def vocabulary(small_corpus):
    return Corpus(small_corpus).vocabulary


@pytest.fixture(scope="module")
def teacher(vocabulary, tmp_path_factory):
    return save_teacher(tmp_path_factory.mktemp("teacher"), vocabulary)


@pytest.fixture
def distil(small_corpus, teacher):
    def run(out, settings=(), **options):
        options = {"preset": "mini", "objective": "distil", "teacher": teacher, "steps": 20} | options
        return pretrain(corpus=small_corpus, out=out, settings=STUDENT | dict(settings), **options)

    return run


@pytest.fixture
def teacher_tokens(monkeypatch):
    """The number of tokens in each batch that the teacher reads."""
    counts, original = [], Teacher.on

    def counting(self, device):
        states = original(self, device)
        return lambda ids, segments: counts.append(ids.numel()) or states(ids, segments)

    monkeypatch.setattr(Teacher, "on", counting)
    return counts


def test_mini_is_within_its_size_and_only_a_taught_run_inherits():
    mini = preset_settings("mini", "fast", 21128)
    taught = customise(mini, {"objective": "distil"})
    with torch.device("meta"):
        discriminator = taught.objective_class(taught).networks()["discriminator"]
    assert sum(weight.numel() for weight in discriminator.parameters()) <= 12.5e6
    assert taught.distillation.inherit and not customise(mini, {}).distillation.inherit
    assert not customise(preset_settings("small", "fast", 21128), {"objective": "distil"}).distillation.inherit
    assert (phases(taught)[-1].seq_len, phases(taught)[-1].stage) == (512, "all")


@pytest.mark.parametrize("steps", [1, 2, 7, 50])
def test_every_step_is_in_one_phase_and_is_costed_once(steps):
    settings = customise(preset_settings("mini", "fast", 300), {"objective": "distil", "steps": steps})
    assert sorted(step for phase in phases(settings) for step in phase.steps) == list(range(steps))
    cost = RunCost(settings)
    assert cost.whole.tokens == steps * settings.batch_size * settings.seq_len
    assert sum(cost.between(step, step + 1).flops for step in range(steps)) == cost.whole.flops


@pytest.mark.parametrize("family", ["bert", "electra"])
def test_no_steps_give_a_fitted_student_that_is_nearer_than_a_random_one(family, distil, teacher, vocabulary, tmp_path):
    if family == "electra":
        teacher = save_teacher(
            tmp_path / "teacher", vocabulary, ElectraForPreTraining, ElectraConfig, embedding_size=32
        )
    fitted = distil(tmp_path / "fitted", steps=0, teacher=teacher)
    random = distil(tmp_path / "random", {"distillation.inherit": False}, steps=0, teacher=teacher)
    assert fitted["heldout_distillation_loss"] < 0.9 * random["heldout_distillation_loss"]
    assert json.loads((tmp_path / "fitted" / "run.json").read_bytes())["start"]["flops"] > 0


@pytest.mark.slow
def test_the_teacher_reads_each_sequence_once_and_a_resumed_run_is_the_same(
    distil, teacher_tokens, tmp_path, monkeypatch, capsys
):
    cache = tmp_path / "cache"
    distil(tmp_path / "uncached", {"teacher_cache": str(cache), "distillation.passes": 1, "teacher_cache_gb": 0})
    every_step = sum(teacher_tokens)
    assert not cache.exists() and capsys.readouterr().err.count("has reached teacher_cache_gb") == 1

    teacher_tokens.clear()
    distil(tmp_path / "unbroken", {"teacher_cache": str(cache)})
    # The five phases have 6, 6, 3, 3 and 2 steps, so 3, 3, 1, 1 and 1 repeat a batch of 128 tokens.
    assert every_step - sum(teacher_tokens) == 9 * 128
    assert str(cache) not in (tmp_path / "unbroken" / "run.json").read_text("utf-8")
    lines = read_metrics(tmp_path / "unbroken")
    assert ["detection_loss" in line for line in lines] == [line["step"] > 12 for line in lines]

    with before_step(monkeypatch, 15, lambda _: 1 / 0), pytest.raises(ZeroDivisionError):
        distil(tmp_path / "resumed", save_every=5)
    for path in list((tmp_path / "resumed" / "teacher_states").rglob("*.fp16"))[::2]:
        os.truncate(path, 10)
    distil(tmp_path / "resumed")
    assert_same_weights(tmp_path / "unbroken", tmp_path / "resumed", rtol=0, atol=1e-4)
    assert not (tmp_path / "resumed" / "teacher_states").exists() and any(cache.iterdir())


def test_the_teachers_flops_are_counted_in_the_steps_that_run_it():
    changes = {"objective": "distil", "steps": 4, "ramp.short_rows_share": 0, "distillation.matching_only_share": 0}
    cost = RunCost(customise(preset_settings("mini", "fast", 300), changes | {"distillation.passes": 2}))
    teacher = 2 * 8 * 512 * 8 * (12 * 768**2 + 2 * 512 * 768)
    assert cost.between(0, 2).flops - cost.between(2, 4).flops == 2 * teacher


def test_a_run_past_the_disk_budget_reads_new_text_unless_passes_were_asked_for(
    small_corpus, teacher, tmp_path, capsys
):
    options = {"preset": "mini", "objective": "distil", "corpus": small_corpus, "teacher": teacher, "out": tmp_path}
    settings = STUDENT | {"teacher_cache_gb": 1e-6}
    with pytest.raises(UserError, match="teacher_cache_gb is 1e-06"):
        pretrain(settings=settings, **options)
    del settings["distillation.passes"]
    assert pretrain(settings=settings, dry_run=True, **options)["settings"]["distillation"]["passes"] == 1
    assert "So distillation.passes is 1" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("objective", ["distil", "distil-mlm"])
def test_the_export_is_a_stock_model(objective, distil, tmp_path):
    distil(tmp_path / "run", objective=objective, steps=10)
    folders = export(tmp_path / "run", out=tmp_path / "export")
    assert list(folders)[:2] == (["discriminator", "generator"] if objective == "distil" else ["model"])
    main = next(iter(folders.values()))
    assert AutoModel.from_pretrained(main).config.hidden_size == 32
    assert "| Teacher |" in (main / "README.md").read_text("utf-8")
    if objective == "distil":
        assert detect(tmp_path / "export", "中国人民", threshold=1e-6)["flagged"]


@pytest.mark.parametrize(
    ("teacher_changes", "settings", "message"),
    [
        ({}, {"model.hidden": 64, "model.heads": 4}, "model.hidden is 64 against 48; model.heads is 4 against 3"),
        ({}, {"model.heads": 1}, "model.heads is 32 against 16"),
        ({}, {"distillation.hidden": 768}, "3 layers of 48"),
        ({}, {"distillation.layers": 4}, "Leave distillation.layers out"),
        ({"max_position_embeddings": 32}, {}, "takes 32 tokens"),
        ({"hidden_act": "relu"}, {}, "hidden_act = relu"),
    ],
)
def test_an_unfit_teacher_is_refused_before_any_work(teacher_changes, settings, message, distil, vocabulary, tmp_path):
    teacher = save_teacher(tmp_path / "teacher", vocabulary, **teacher_changes)
    with pytest.raises(UserError, match=message):
        distil(tmp_path / "run", settings, teacher=teacher)
    assert not (tmp_path / "run").exists()


def test_a_teacher_is_refused_with_an_objective_that_would_ignore_it(distil, tmp_path):
    with pytest.raises(UserError, match="Add --objective distil"):
        distil(tmp_path, objective="rtd")


def test_a_teacher_of_another_language_is_refused(distil, tmp_path):
    teacher = save_teacher(tmp_path / "teacher", Vocabulary((*SPECIAL_TOKENS, *"abcdefgh")))
    with pytest.raises(UserError, match=r"does not know \d\d% of the corpus's tokens"):
        distil(tmp_path / "run", teacher=teacher)


def test_a_teacher_of_another_language_is_refused_though_the_corpus_has_its_vocabulary(tmp_path):
    teacher = save_teacher(tmp_path / "teacher", Vocabulary((*SPECIAL_TOKENS, *"abcdefgh。")))
    (tmp_path / "text.txt").write_text("今天的天气很好，我们去公园散步。\n" * 50, "utf-8")
    prepare(tmp_path / "text.txt", out=tmp_path / "corpus", vocab=teacher, clean=False)
    options = {"preset": "mini", "objective": "distil", "teacher": teacher, "settings": STUDENT}
    with pytest.raises(UserError, match=r"would read 88% of the corpus's tokens as \[UNK\]"):
        pretrain(corpus=tmp_path / "corpus", out=tmp_path / "run", **options)


@pytest.mark.parametrize("damage", ["not finite", "but embeddings for 8", "weights"])
def test_a_damaged_teacher_is_refused_before_a_run_or_a_corpus_is_made(damage, distil, vocabulary, tmp_path):
    teacher = save_teacher(tmp_path / "teacher", vocabulary)
    model = BertForPreTraining.from_pretrained(teacher)
    if damage == "not finite":
        model.bert.encoder.layer[0].output.dense.weight.data[0, 0] = float("nan")
    else:
        model = BertForPreTraining(BertConfig(vocab_size=8, **TEACHER))
    model.save_pretrained(teacher)
    if damage == "weights":
        (teacher / "model.safetensors").unlink()
    with pytest.raises(UserError, match=damage):
        distil(tmp_path / "run", teacher=teacher)
    (tmp_path / "text.txt").write_text("今天的天气很好。\n", "utf-8")
    options = {"preset": "mini", "teacher": teacher, "settings": STUDENT | {"objective": "distil", "steps": 2}}
    with pytest.raises(UserError, match=damage):
        pipeline(tmp_path / "text.txt", out=tmp_path / "job", until="export", **options)
    assert not (tmp_path / "run").exists() and not (tmp_path / "job").exists()


def test_a_named_cache_must_be_a_folder_and_stays_wherever_it_is(distil, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="file is a file"):
        distil(tmp_path / "run", {"teacher_cache": str(tmp_path / "file" / "states")})
    cache = tmp_path / "run" / "teacher_states"
    distil(tmp_path / "run", {"teacher_cache": str(cache)}, steps=2)
    assert any(cache.rglob("*.fp16"))


def test_the_plan_needs_no_more_disk_for_the_cache_than_its_budget(distil, tmp_path):
    def disk_bytes(budget):
        settings = {"teacher_cache": str(tmp_path / "cache"), "teacher_cache_gb": budget, "distillation.passes": 1}
        return distil(tmp_path / "run", settings, steps=10**6, plan_for="1xH100")["disk_bytes"]

    assert disk_bytes(2) - disk_bytes(0) == 2e9


def test_a_deeper_student_matches_the_layer_that_it_inherits_last():
    small = customise(preset_settings("small", "fast", 300), {"objective": "distil", "distillation.inherit": True})
    assert small.distillation.layers == small.model.layers == 12


@pytest.mark.parametrize("steps", [0, 5])
def test_an_export_from_before_detection_began_says_so(steps, distil, tmp_path):
    distil(tmp_path / "run", {"keep_every": 1}, steps=steps, save_every=1)
    export(tmp_path / "run", out=tmp_path / "export", step=3 if steps else None)
    card = (tmp_path / "export/discriminator/README.md").read_text("utf-8")
    assert "head is untrained" in card and "输出层尚未训练" in card and "to inherit the teacher's weights" in card
    with pytest.raises(UserError, match="Export a later step"):
        detect(tmp_path / "export", "中国人民")


def test_a_run_does_not_go_on_with_a_changed_teacher(distil, teacher, vocabulary, tmp_path, monkeypatch):
    own = shutil.copytree(teacher, tmp_path / "teacher")
    with before_step(monkeypatch, 1, lambda _: 1 / 0), pytest.raises(ZeroDivisionError):
        distil(tmp_path / "run", teacher=own)
    save_teacher(own, vocabulary, seed=1)
    with pytest.raises(UserError, match="has changed since"):
        distil(tmp_path / "run", teacher=own)


@pytest.mark.slow
def test_two_processes_train_as_one_does(distil, small_corpus, teacher, tmp_path, monkeypatch):
    distil(tmp_path / "one")
    with before_step(monkeypatch, 0, lambda _: 1 / 0), pytest.raises(ZeroDivisionError):
        distil(tmp_path / "two")
    flags = ["--preset=mini", "--objective=distil", f"--teacher={teacher}", "--steps=20"]
    flags += [f"--corpus={small_corpus}", f"--out={tmp_path / 'two'}"]
    flags += [f"--set={key}={value}" for key, value in STUDENT.items()]
    run_in_two_processes("tests.clean_exit", "pretrain", *flags)
    for two, one in zip(read_metrics(tmp_path / "two"), read_metrics(tmp_path / "one"), strict=True):
        assert two["loss"] == pytest.approx(one["loss"], rel=1e-3)
