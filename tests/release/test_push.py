"""The real `huggingface_hub`, in a process of its own, against a stand-in hub."""

import io
import multiprocessing
import os
import shutil
import threading
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr

import pytest

from chinese_electra import UserError, export
from tests.readers.stand_in_hub import use_only
from tests.release.receiving_hub import TOKEN, ReceivingHub

pytestmark = pytest.mark.slow


def exporting(folder, token, options):
    """Return all that it said, an error too."""
    os.environ["HF_TOKEN"] = token
    with redirect_stderr(io.StringIO()) as log:
        try:
            export(folder, out=folder, **options)
        except UserError as error:
            log.write(f"Error: {error}")
    return log.getvalue()


@pytest.fixture(scope="module")
def hub():
    with ReceivingHub() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def pair(toy_pair, tmp_path_factory):
    folder = shutil.copytree(toy_pair, tmp_path_factory.mktemp("alice") / "export")
    (folder / "discriminator" / "my-notes.txt").write_text("private")
    return folder


@pytest.fixture(scope="module")
def push(hub, pair, tmp_path_factory):
    isolation = hub.server_port, str(tmp_path_factory.mktemp("hub-home"))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), use_only, isolation) as pool:
        yield lambda name, token=TOKEN, **options: pool.submit(
            exporting, pair, token, options | {"push": name}
        ).result()


def test_both_models_arrive_whole_and_private_and_nothing_else_does(hub, pair, push):
    log = push("team/tiny")
    for name, repository in (("discriminator", "team/tiny"), ("generator", "team/tiny-generator")):
        files = {path.name: path.read_bytes() for path in (pair / name).iterdir() if path.name != "my-notes.txt"}
        assert hub.files[repository] == files and hub.private[repository] is True, log
    written = [path.read_bytes() for path in pair.rglob("*") if path.is_file()]
    for secret in (TOKEN, "alice", str(pair.parent.parent)):
        assert not any(secret.encode() in content for content in (log.encode(), *written))


def test_a_public_repository_is_written_to_only_when_asked(hub, push):
    hub.private["team/open-generator"], hub.files["team/open-generator"] = False, {"onnx/model.onnx": b"old"}
    assert "is public. Nothing was uploaded" in push("team/open-discriminator")
    assert not hub.files["team/open-discriminator"]
    assert "stays private" in push("team/open-discriminator", public=True)
    assert "model.safetensors" in hub.files["team/open-generator"]
    assert "onnx/model.onnx" not in hub.files["team/open-generator"]
    push("team/new", public=True)
    assert hub.private["team/new"] is False


def test_a_dry_run_lists_the_files_and_asks_the_hub_nothing(hub, push):
    before = len(hub.requests)
    log = push("team/dry", token="", dry_run=True)
    assert "Would upload to the private repository team/dry-generator" in log and "vocab.txt" in log
    assert len(hub.requests) == before


def test_a_missing_or_refused_token_is_explained_and_never_quoted(push):
    assert "needs a token" in push("team/none", token="")
    log = push("team/wrong", token="hf_wrongToken")
    assert "HTTP 401" in log and "hf_wrongToken" not in log and "alice" not in log


@pytest.mark.parametrize("name", ["tiny", "a/b/c", "team/中文", "../up"])
def test_a_bad_name_is_refused_before_anything_is_written(toy_run, tmp_path, name):
    with pytest.raises(UserError, match="OWNER/NAME"):
        export(toy_run, out=tmp_path / "out", push=name, dry_run=True)
    assert not (tmp_path / "out").exists()


def test_a_busy_hub_is_waited_out_at_every_step(hub, push):
    hub.busy = {"/create": 429, "/team/patient": 503, "/commit/main": 502}
    log = push("team/patient")
    assert "model.safetensors" in hub.files["team/patient"] and not hub.busy, log
    assert log.count("Trying again") == 3
