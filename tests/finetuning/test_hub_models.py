"""A model by its hub name, through the real clients in a process of their own, against a stand-in hub."""

import hashlib
import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from chinese_electra import finetune
from tests.finetuning.test_families import save_form
from tests.readers.stand_in_hub import use_only
from tests.tasks import toy


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        hub, name = self.server, self.path.partition("?")[0].rpartition("/")[2]
        hub.asked.append(self.path)
        data, status = hub.files.get(name, b"{}"), 200 if name in hub.files else 404
        if (self.command, name) in hub.busy:
            data, status = b"{}", hub.busy.pop((self.command, name))
        self.send_response(status)
        headers = {"X-Repo-Commit": "1" * 40, "ETag": hashlib.sha1(data).hexdigest(), "Content-Length": len(data)}
        for key, value in (headers | ({"X-Error-Code": "EntryNotFound"} if status == 404 else {})).items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(data)

    do_GET = do_HEAD = respond

    def log_message(self, *arguments):
        pass


def settings_of(model, train):
    result = finetune(model, train=train, epochs=0.1, baselines=False)
    for thread in threading.enumerate():
        if "conversion" in thread.name:
            thread.join()
    return result["settings"]


@pytest.mark.slow
def test_a_busy_hub_gives_a_pickled_model_with_its_defaults_and_no_conversion_is_asked_for(tmp_path):
    folder = save_form(tmp_path / "model", "electra")
    (folder / "finetune_defaults.yaml").write_text("all: {batch_size: 5}")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as hub:
        hub.files, hub.asked = {path.name: path.read_bytes() for path in folder.iterdir()}, []
        hub.files["pickled"] = b'{"id": "owner/pickled", "private": false}'
        hub.busy = {("GET", "config.json"): 503, ("GET", "pytorch_model.bin"): 500, ("HEAD", "vocab.txt"): 429}
        hub.busy["GET", "vocab.txt"] = 502
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        isolation = hub.server_port, str(tmp_path / "home")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), use_only, isolation) as process:
            train = toy.write_lines(tmp_path / "a.jsonl", toy.reviews(20))
            assert process.submit(settings_of, "owner/pickled", train).result()["batch_size"] == 5
        hub.shutdown()
    assert not hub.busy
    assert not any("/commits/" in path for path in hub.asked)  # where a conversion first looks for an earlier one
