"""ModelScope's real client against a stand-in, in a temporary home, and unable to reach anything else."""

import json
import os
import shutil
import socket
import sys
import threading
from pathlib import Path
from unittest.mock import patch

import pytest
from huggingface_hub import ModelCard

from chinese_electra import UserError, detect, export, finetune, predict, prepare, pretrain, run_bench
from chinese_electra.common import hub
from chinese_electra.common.resolver import find_model, locate_model, resolve_name
from chinese_electra.corpus.shards import Corpus
from chinese_electra.text.vocabulary_sources import load_vocabulary
from tests.release.stand_in_modelscope import INTERNAL, PRIVATE, PUBLIC, TOKEN, Model, StandInModelScope
from tests.tasks import toy
from tests.toy import TOY, assert_same_weights

NAME = "modelscope:team/tiny"
TEACHER_SHAPE = {"model.feed_forward": 256}
NO_RETRIES = {"MODELSCOPE_API_MAX_RETRIES": "1", "MODELSCOPE_REPO_TREE_PAGE_MAX_ATTEMPTS": "1"}
"""The client reads these when it is first imported."""


@pytest.fixture(autouse=True)
def modelscope(tmp_path_factory, monkeypatch):
    home, strays, resolve = tmp_path_factory.mktemp("home"), [], socket.getaddrinfo

    def resolve_only_the_stand_in(host, port, *arguments, **options):
        if (host, port) != server.server_address:
            strays.append((host, port))
            raise OSError(f"a test tried to reach {host}")
        return resolve(host, port, *arguments, **options)

    with StandInModelScope() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        environment = {name: value for name, value in os.environ.items() if "MODELSCOPE" not in name}
        environment |= NO_RETRIES | {
            "MODELSCOPE_ENDPOINT": server.address,
            "MODELSCOPE_HOME": str(home / "credentials"),
            "MODELSCOPE_CACHE": str(home / "client-cache"),
            "CHINESE_ELECTRA_CACHE": str(home / "cache"),
            "CHINESE_ELECTRA_OFFLINE": "0",
            "no_proxy": "127.0.0.1",
        }
        monkeypatch.setattr(socket, "getaddrinfo", resolve_only_the_stand_in)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(home / "huggingface"))
        new_command()
        with patch.dict(os.environ, environment, clear=True):
            yield server
        server.shutdown()
    assert not strays and not server.unknown


def new_command():
    """A command asks for a model's list of files once."""
    hub._modelscope_listing.cache_clear()


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def published(modelscope, toy_pair):
    """The toy pair, with the clutter of a real repository."""
    clutter = {"configuration.json": b"{}", "pytorch_model.bin": b"again", "modeling.py": b"code", "docs/a.txt": b""}
    modelscope.models["team/tiny"] = Model(files_in(toy_pair / "discriminator") | clutter)
    modelscope.models["team/tiny-generator"] = Model(files_in(toy_pair / "generator"))
    return modelscope.models["team/tiny"]


@pytest.fixture
def push(toy_pair, tmp_path):
    pair = shutil.copytree(toy_pair, tmp_path / "export")
    (pair / "discriminator" / "my-notes.txt").write_text("private")
    os.environ["MODELSCOPE_API_TOKEN"] = TOKEN
    return lambda name=NAME, **options: export(pair, out=pair, push=name, **options)


def test_a_model_is_downloaded_once_without_clutter_and_has_its_folders_fingerprint(modelscope, published, toy_pair):
    source, fingerprint = locate_model(NAME)
    expected = files_in(toy_pair / "discriminator")
    del expected["README.md"]
    assert files_in(Path(source)) == expected and fingerprint == locate_model(toy_pair)[1]
    published.files["README.md"] = b"An edit to the card"
    new_command()
    assert find_model("modelscope://team/tiny") == find_model(Path(NAME)) == source
    assert sorted(modelscope.downloads) == sorted(expected)


def test_a_new_version_leaves_the_old_folder_alone_and_keeps_none_of_its_files(published):
    old, before = locate_model(NAME)
    del published.files["model.safetensors"]
    new_command()
    new, after = locate_model(NAME)
    assert before != after and Path(old, "model.safetensors").is_file()
    assert Path(new, "pytorch_model.bin").is_file() and not Path(new, "model.safetensors").exists()


def test_a_vocabulary_needs_no_weights(modelscope, published, small_corpus):
    assert load_vocabulary(NAME) == Corpus(small_corpus).vocabulary and modelscope.downloads == ["vocab.txt"]


def test_prepare_takes_the_vocabulary(published, small_corpus, tmp_path):
    (tmp_path / "text.txt").write_text("中国人民的新的一年。\n\n我们在北京工作。", encoding="utf-8")
    prepare(tmp_path / "text.txt", out=tmp_path / "corpus", vocab=NAME, workers=1, clean=False)
    assert Corpus(tmp_path / "corpus").vocabulary == Corpus(small_corpus).vocabulary


def test_detect_finds_the_generator_too(published, toy_pair):
    found = detect(NAME, "中国人民", threshold=0)
    assert found == detect(toy_pair, "中国人民", threshold=0) and found["flagged"][0]["suggestions"]


@pytest.mark.slow
@pytest.mark.parametrize("role", ["init_from", "teacher"])
def test_pretraining_gives_what_it_does_from_the_folder(modelscope, small_corpus, tmp_path, role):
    pretrain(preset="tiny", corpus=small_corpus, out=tmp_path / "first", steps=0, settings=TOY | TEACHER_SHAPE)
    pair = export(tmp_path / "first", out=tmp_path / "pair")
    modelscope.models["team/tiny"] = Model(files_in(pair["discriminator"]))
    modelscope.models["team/tiny-generator"] = Model(files_in(pair["generator"]))
    for run, model in (("remote", NAME), ("local", str(tmp_path / "pair"))):
        if role == "teacher":
            teacher = {"distillation.teacher": model, "distillation.layers": 1, "distillation.hidden": 64}
            options = {"objective": "distil", "settings": TOY | teacher}
        else:
            options = {"init_from": model, "settings": {key: value for key, value in TOY.items() if "." not in key}}
        pretrain(preset="tiny", corpus=small_corpus, out=tmp_path / run, steps=2, **options)
    assert_same_weights(tmp_path / "remote", tmp_path / "local")
    card = ModelCard.load(export(tmp_path / "remote", out=tmp_path / "export")["discriminator"] / "README.md")
    assert NAME in card.text and card.data.base_model is None


@pytest.mark.slow
def test_finetune_and_bench_give_what_they_do_from_the_folder(published, toy_pair, tmp_path):
    for seed, split in enumerate(("train", "dev", "test")):
        toy.write_lines(tmp_path / f"{split}.jsonl", toy.reviews(20, seed))
    for out, model in (("remote", NAME), ("local", toy_pair)):
        finetune(model, train=tmp_path / "train.jsonl", out=tmp_path / out, epochs=1, baselines=False)
    assert files_in(tmp_path / "remote")["model.safetensors"] == files_in(tmp_path / "local")["model.safetensors"]

    files = {split: f"{split}.jsonl" for split in ("train", "dev", "test")}
    task = {"kind": "classification", "files": files, "settings": {"all": {"epochs": 1}}}
    (tmp_path / "mood.yaml").write_text(json.dumps(task))
    (tmp_path / "suite.yaml").write_text("seeds: 1\ntasks: [{task: mood.yaml}]")
    result = run_bench(tmp_path / "suite.yaml", [NAME], out=tmp_path / "bench", workers=1, costs=False)
    assert list(result.summary["model"]) == [NAME]
    card = export(toy_pair, out=tmp_path / "export", scores=[tmp_path / "bench"])["discriminator"] / "README.md"
    assert "| mood |" in card.read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_pushed_fine_tuned_model_predicts_by_its_name(fine_tuned, tmp_path):
    tuned, data = fine_tuned("classification")
    os.environ["MODELSCOPE_API_TOKEN"] = TOKEN
    export(tuned, out=tmp_path / "export", onnx=True, push=NAME)
    assert list(predict(NAME, data)) == list(predict(tuned, data))
    labels = [[row["label"] for row in predict(model, data, runtime="onnx")] for model in (NAME, tmp_path / "export")]
    assert labels[0] == labels[1]


@pytest.mark.parametrize("why", ["ModelScope is out of reach", "CHINESE_ELECTRA_OFFLINE is set"])
def test_the_cache_serves_when_modelscope_cannot(modelscope, published, capsys, why):
    source = find_model(NAME)
    load_vocabulary(f"{NAME}-generator")
    modelscope.refusals["list_files"] = 503
    os.environ["CHINESE_ELECTRA_OFFLINE"] = str(int("OFFLINE" in why))
    modelscope.requests.clear()
    new_command()
    assert find_model(NAME) == source and f"{why}. Using the cached copy" in capsys.readouterr().err
    with pytest.raises(UserError, match=f"{why}, and the cached copy .* lacks"):
        find_model(f"{NAME}-generator")
    with pytest.raises(UserError, match=r"cannot be reached|not in the cache"):
        find_model("modelscope:team/other")
    assert bool(modelscope.requests) == ("OFFLINE" not in why)


@pytest.mark.slow
def test_a_damaged_download_is_not_kept(modelscope, published, toy_pair):
    modelscope.corrupt = {"model.safetensors"}
    with pytest.raises(UserError, match="could not be downloaded"):
        find_model(NAME)
    modelscope.corrupt = set()
    assert locate_model(NAME)[1] == locate_model(toy_pair)[1]


def test_a_listed_path_cannot_leave_the_cache(modelscope, published, tmp_path):
    published.files |= {"../outside.txt": b"x", str(tmp_path / "outside.txt"): b"x"}
    resolve_name(NAME).download_folder(None, "")
    assert "docs/a.txt" in modelscope.downloads and not any("outside" in name for name in modelscope.downloads)


def test_a_private_absent_or_foreign_model_is_explained(modelscope, published):
    published.visibility, modelscope.models["team/foreign"] = PRIVATE, Model({"graph.pb": b"x"})
    for name in (NAME, "modelscope:team/absent"):
        with pytest.raises(UserError, match=r"refuses or lacks .*HTTP 404.*MODELSCOPE_API_TOKEN"):
            find_model(name)
    with pytest.raises(UserError, match="no PyTorch weights"):
        find_model("modelscope:team/foreign")
    with pytest.raises(UserError, match=r"has no vocab\.txt"):
        load_vocabulary("modelscope:team/foreign")
    os.environ["MODELSCOPE_API_TOKEN"] = TOKEN
    assert Path(find_model(NAME), "config.json").is_file()


@pytest.mark.parametrize("name", ["modelscope:tiny", "modelscope:a/b/c", "modelscope:team/中文", "modelscope:../up"])
def test_a_bad_name_is_refused_without_a_request(modelscope, push, name):
    for use in (find_model, push):
        with pytest.raises(UserError, match="Write modelscope:OWNER/NAME"):
            use(name)
    assert not modelscope.requests


def test_without_hugging_face_modelscope_is_suggested_and_never_asked(modelscope, published, push):
    with pytest.raises(UserError, match="give modelscope:team/tiny instead"):
        find_model("team/tiny")
    with pytest.raises(UserError, match="give modelscope:google-bert/bert-base-chinese instead"):
        load_vocabulary("bert-base-chinese")
    with pytest.raises(UserError, match="--push modelscope:team/tiny"):
        push("team/tiny")
    assert not modelscope.requests


def test_the_missing_extra_is_named_and_a_dry_run_needs_none(modelscope, push, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "modelscope_hub", None)
    for use in (find_model, push):
        with pytest.raises(UserError, match=r"chinese-electra\[modelscope\]"):
            use(NAME)
    push(dry_run=True)
    assert f"Would upload to the private repository {NAME}-generator" in capsys.readouterr().err


def test_both_models_arrive_whole_private_and_unlicensed_and_nothing_else_does(modelscope, push, toy_pair, capsys):
    folders = push()
    for role, name in (("discriminator", "team/tiny"), ("generator", "team/tiny-generator")):
        files = files_in(toy_pair / role)
        assert modelscope.models[name] == Model(files | {"configuration.json": b"{}"}, PRIVATE, "Other")
        assert files_in(folders[role]).keys() - {"my-notes.txt"} == files.keys()
    output = capsys.readouterr()
    assert not output.out and output.err.count("\n") == output.err.count("Uploaded to") == 2


@pytest.mark.parametrize("visibility", [PUBLIC, INTERNAL])
def test_a_repository_that_others_can_see_is_written_to_only_when_asked(modelscope, push, capsys, visibility):
    generator = modelscope.models["team/tiny-generator"] = Model({"onnx/model.onnx": b"old"}, visibility)
    with pytest.raises(UserError, match=r"is public\. Nothing was uploaded"):
        push()
    assert not any("model.safetensors" in model.files for model in modelscope.models.values())
    push(public=True)
    assert "stays private" in capsys.readouterr().err and modelscope.models["team/tiny"].visibility == PRIVATE
    assert "model.safetensors" in generator.files and "onnx/model.onnx" not in generator.files


def test_public_and_the_licence_are_passed_on(modelscope, push):
    push(public=True, licence="cc-by-nc-4.0")
    assert {(model.visibility, model.licence) for model in modelscope.models.values()} == {(PUBLIC, "cc-by-nc-4.0")}


@pytest.mark.parametrize(("token", "message"), [("", "needs a ModelScope token"), ("ms-wrong", "HTTP 401")])
def test_a_missing_or_refused_token_stops_the_export_and_is_never_quoted(toy_pair, tmp_path, capsys, token, message):
    os.environ["MODELSCOPE_API_TOKEN"] = token
    with pytest.raises(UserError, match=message) as caught:
        export(toy_pair, out=tmp_path / "out", push=NAME)
    said = str(caught.value) + capsys.readouterr().err
    assert "ms-wrong" not in said and "alice" not in said and not (tmp_path / "out").exists()


@pytest.mark.parametrize("route", ["create", "commit"])
def test_a_refused_upload_is_reported_and_the_same_call_then_finishes(modelscope, push, route):
    modelscope.refusals[route] = 403
    with pytest.raises(UserError, match=f"The upload to {NAME} failed .* The export itself is whole"):
        push()
    modelscope.refusals.clear()
    push()
    assert [("model.safetensors" in model.files, model.visibility) for model in modelscope.models.values()] == [
        (True, PRIVATE)
    ] * 2
