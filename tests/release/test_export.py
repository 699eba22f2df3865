import json
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file

from chinese_electra import UserError, export, pretrain
from chinese_electra.corpus.shards import Corpus
from chinese_electra.release import sources, verify
from chinese_electra.text.vocabulary_sources import load_vocabulary
from tests.toy import TOY, final_weights


def trained(corpus, run, **changes):
    pretrain(preset="tiny", corpus=corpus, out=run, steps=2, settings=TOY | changes)
    return run


@pytest.mark.parametrize(
    ("changes", "classes"),
    [
        ({}, {"discriminator": "ElectraForPreTraining", "generator": "ElectraForMaskedLM"}),
        ({"objective": "mlm"}, {"model": "BertForMaskedLM"}),
        ({"objective": "mlm", "embeddings.width": 32}, {"model": "ElectraForMaskedLM"}),
    ],
)
def test_folders_load_in_stock_classes_with_nothing_missing(small_corpus, tmp_path, changes, classes):
    run = trained(small_corpus, tmp_path / "run", **changes)
    folders = export(run, out=tmp_path / "export")
    assert folders.keys() == classes.keys()
    vocabulary = Corpus(small_corpus).vocabulary
    (embeddings,) = (weight for name, weight in final_weights(run).items() if name.endswith("word.weight"))
    for name, folder in folders.items():
        factory = transformers.AutoModelForPreTraining if name == "discriminator" else transformers.AutoModelForMaskedLM
        model, report = factory.from_pretrained(folder, output_loading_info=True)
        assert type(model).__name__ == classes[name]
        assert len({path.stat().st_mode for path in folder.iterdir()}) == 1  # a colleague can read the weights too
        assert not report["missing_keys"] and not report["unexpected_keys"]
        assert torch.equal(model.get_input_embeddings().weight, embeddings)
        assert model.config.pretraining["longest_row"] == 32 and model.config.pretraining["masking"] == "word"
        assert (folder / "vocab.txt").read_text(encoding="utf-8").split("\n")[:-1] == list(vocabulary.tokens)
        assert transformers.AutoTokenizer.from_pretrained(folder).tokenize("中国[MASK]") == ["中", "国", "[MASK]"]
    assert len(transformers.pipeline("fill-mask", str(folder))("中[MASK]人民")) == 5


def test_an_export_is_never_overwritten_by_another_run(small_corpus, toy_run, tmp_path):
    assert export(toy_run, out=tmp_path / "export") == export(toy_run, out=tmp_path / "export")
    with pytest.raises(UserError, match="another run"):
        export(trained(small_corpus, tmp_path / "other", seed=1), out=tmp_path / "export")
    with pytest.raises(UserError, match="holds something else"):
        export(toy_run, out=tmp_path)
    with pytest.raises(UserError, match="one part of an export"):
        export(tmp_path / "export" / "generator", out=tmp_path / "new")
    assert load_vocabulary(tmp_path / "export") == Corpus(small_corpus).vocabulary
    with pytest.raises(UserError, match="holds no run"):
        export(small_corpus, out=tmp_path / "new")


def word_embeddings(folder):
    return load_file(folder / "model.safetensors")["electra.embeddings.word_embeddings.weight"]


def test_any_saved_step_is_exported(toy_run, toy_pair, tmp_path):
    early = export(toy_run, out=tmp_path / "early", step=3)["discriminator"]
    (saved,) = (path for path in toy_run.rglob("weights.safetensors") if path.parent.name.endswith("3"))
    assert torch.equal(word_embeddings(early), load_file(saved)["discriminator.encoder.embeddings.word.weight"])
    assert not torch.equal(word_embeddings(early), word_embeddings(toy_pair / "discriminator"))
    assert "step 3 of a run of 6" in (early / "README.md").read_text(encoding="utf-8")
    with pytest.raises(UserError, match=r"3.*6"):
        export(toy_run, out=tmp_path / "none", step=4)
    assert not (tmp_path / "none").exists()


def test_fp16_halves_the_file_and_still_loads_as_fp32(toy_pair, tmp_path):
    whole, half = toy_pair / "discriminator", export(toy_pair, out=tmp_path / "half", fp16=True)["discriminator"]
    assert (half / "model.safetensors").stat().st_size < 0.52 * (whole / "model.safetensors").stat().st_size
    loaded = transformers.AutoModel.from_pretrained(half).get_input_embeddings().weight
    assert loaded.dtype == torch.float32 and torch.equal(loaded, word_embeddings(whole).half().float())


def with_other_weights(folder):
    model = transformers.AutoModelForPreTraining.from_pretrained(folder)
    model.discriminator_predictions.dense_prediction.bias.data += 0.1
    model.save_pretrained(folder)


def with_other_tokenizer(folder):
    transformers.AutoTokenizer.from_pretrained(folder, tokenize_chinese_chars=False).save_pretrained(folder)


@pytest.mark.parametrize(
    ("spoil", "message", "new_process"),
    [
        pytest.param(with_other_weights, "logits differ", True, marks=pytest.mark.slow),
        (with_other_tokenizer, "other ids", False),
    ],
)
def test_an_export_that_fails_verification_leaves_nothing(
    toy_run, tmp_path, monkeypatch, exports_reload_in_this_process, spoil, message, new_process
):
    def verify_spoilt(folders, fp16):
        spoil(next(iter(folders)))
        verify.verify_folders(folders, fp16)

    monkeypatch.setattr(sources, "verify_folders", verify_spoilt)
    if new_process:
        monkeypatch.setattr(verify, "reload_in_new_process", exports_reload_in_this_process)
    with pytest.raises(RuntimeError, match=message):
        export(toy_run, out=tmp_path / "export")
    assert not list(tmp_path.iterdir())


def test_a_killed_export_is_finished_by_the_same_call(toy_run, toy_pair, tmp_path):
    out = shutil.copytree(toy_pair, tmp_path / "export")
    (out / "generator").rename(out / "generator.partial")
    (out / "generator.partial" / "model.safetensors").write_bytes(b"half")
    folders = export(toy_run, out=out)
    assert torch.equal(word_embeddings(folders["generator"]), word_embeddings(toy_pair / "generator"))
    assert not list(out.glob("*.partial"))


def test_no_file_names_a_local_path(small_corpus, toy_pair, tmp_path):
    start = shutil.copytree(toy_pair, tmp_path / "secret-project")
    pretrain(preset="tiny", corpus=small_corpus, out=tmp_path / "run", init_from=start, steps=1, batch_size=2)
    export(tmp_path / "run", out=tmp_path / "export")
    record = json.loads((tmp_path / "export" / "export.json").read_text(encoding="utf-8"))
    assert record["run"]["settings"]["init_from"] == "a local model"
    for path in filter(lambda path: path.is_file(), (tmp_path / "export").rglob("*")):
        assert b"secret-project" not in path.read_bytes() and str(tmp_path.parent).encode() not in path.read_bytes()
