"""Pinned URLs, against a server on loopback."""

import hashlib
import io
import socket
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from chinese_electra import UserError, list_tasks
from chinese_electra.common.hub import MAX_ATTEMPTS
from chinese_electra.corpus.cleaning import CleaningSettings, evaluation_sets
from chinese_electra.tasks import downloads as from_url
from chinese_electra.tasks.catalog import load_task, missing_data

FILES = {"train.csv": "text,label\n很好,1\n很差,0\n".encode(), "dev.csv": "text,label\n不错,1\n".encode()}
TEXTS = ["很好", "很差", "不错"]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path[1:]
        self.server.asked.append(name)
        answer = self.server.files.get(name)
        if callable(answer):
            return answer(self)
        self.begin(404 if answer is None else 200, {"Content-Length": len(answer or b"")})
        self.wfile.write(answer or b"")

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.asked = dict(FILES), []
        server.handle_error = lambda *arguments: None  # a client that hangs up is what some tests want
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    for name in ("CHINESE_ELECTRA_OFFLINE", "HF_HUB_OFFLINE", "CHINESE_ELECTRA_DATA"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("CHINESE_ELECTRA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "tasks"


@pytest.fixture
def make_task(tmp_path, server):
    def make(name="task", *, archive=None, port=server.server_port, files=FILES, **keys):
        downloads = {
            f"reviews/{file}": {
                "url": f"http://127.0.0.1:{port}/{archive or file}",
                "sha256": hashlib.sha256(content).hexdigest(),
                "in_zip": bool(archive),
            }
            for file, content in files.items()
        }
        keys = {"files": {"train": "reviews/train.csv", "dev": "reviews/dev.csv"}, "downloads": downloads, **keys}
        keys |= {"kind": "classification", "report": "dev", "source": "its home page", "licence": "CC BY-NC 4.0"}
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(keys))
        return tmp_path / f"{name}.yaml"

    return make


def texts(path):
    return [example.text for split in load_task(path).splits.values() for example in split]


def kept(cache):
    return sorted(path.name for path in cache.rglob("*") if path.is_file() and path.name != ".lock")


def zipped(members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def test_a_task_is_downloaded_once_with_its_licence_and_then_needs_no_network(make_task, server, capsys, monkeypatch):
    task = make_task()
    assert "downloaded when" in missing_data(task) and list_tasks(task)[0]["data"] == "downloadable"
    assert server.asked == []
    assert texts(task) == TEXTS
    assert "Licence: CC BY-NC 4.0" in capsys.readouterr().err
    monkeypatch.setenv("CHINESE_ELECTRA_OFFLINE", "1")
    assert texts(task) == TEXTS and missing_data(task) is None
    assert server.asked == ["train.csv", "dev.csv"]


def test_the_users_own_file_comes_before_a_download(make_task, server, tmp_path, monkeypatch):
    (tmp_path / "data" / "reviews").mkdir(parents=True)
    (tmp_path / "data" / "reviews" / "dev.csv").write_text("text,label\n自备,1\n", encoding="utf-8")
    monkeypatch.setenv("CHINESE_ELECTRA_DATA", str(tmp_path / "data"))
    assert texts(make_task()) == ["很好", "很差", "自备"]
    assert server.asked == ["train.csv"]


@pytest.mark.parametrize("switch", ["CHINESE_ELECTRA_OFFLINE", "HF_HUB_OFFLINE"])
def test_a_switch_turns_downloads_off(make_task, server, cache, monkeypatch, switch):
    monkeypatch.setenv(switch, "1")
    with pytest.raises(UserError, match=rf"(?s)reviews/train\.csv.*its home page.*CHINESE_ELECTRA_DATA.*{switch}"):
        load_task(make_task())
    assert server.asked == [] and not cache.exists()


def test_nothing_is_fetched_for_a_task_that_would_still_lack_a_split(make_task, server):
    with pytest.raises(UserError, match="no download for: dev"):
        load_task(make_task(files={"train.csv": FILES["train.csv"]}))
    assert server.asked == []


def test_a_zip_is_fetched_once_and_only_the_pinned_members_are_kept(make_task, server, cache, tmp_path):
    members = {"数据/训练.csv": FILES["train.csv"], "../../outside.csv": FILES["dev.csv"], "test.csv": b"other"}
    server.files["all.zip"] = zipped(members)
    assert texts(make_task(archive="all.zip")) == TEXTS
    assert server.asked == ["all.zip"] and kept(cache) == ["dev.csv", "train.csv"]
    assert not list(tmp_path.rglob("outside.csv"))


def test_a_redirect_is_followed(make_task, server):
    server.files["moved.csv"] = FILES["train.csv"]
    server.files["train.csv"] = lambda handler: handler.begin(302, {"Location": "/moved.csv", "Content-Length": 0})
    assert texts(make_task()) == TEXTS


def cut_short(handler):
    handler.begin(200, {"Content-Length": 100})
    handler.wfile.write(b"text,")


def endless(handler, pause=0.0):
    handler.begin(200, {})
    while True:
        handler.wfile.write(b"x" if pause else b"x" * 4096)
        time.sleep(pause)


@pytest.mark.parametrize(
    ("archive", "answer", "message"),
    [
        (None, b"<html>Please log in</html>", "SHA-256 [0-9a-f]{64}, but it has [0-9a-f]{64}. Nothing was kept"),
        (None, None, "answered HTTP 404"),
        (None, cut_short, "broke off after 5 of 100 bytes"),
        (None, lambda handler: time.sleep(1), "timed out"),
        (None, lambda handler: handler.wfile.write(b"\x1b[2Jnot HTTP\r\n"), r"\(BadStatusLine\)"),
        (None, lambda handler: handler.begin(200, {"Content-Length": 1 << 40}), "over the limit"),
        (None, endless, "over the limit"),
        (None, lambda handler: endless(handler, 0.01), "still arriving"),
        ("all.zip", b"no zip", "cut short or damaged"),
        ("all.zip", zipped({"train.csv": FILES["train.csv"]}), r"dev\.csv .* no file in it has that"),
        ("all.zip", zipped(FILES).replace(b"text,", b"next,"), "damaged zip"),
        ("all.zip", zipped({str(number): b"" for number in range(1001)}), "holds 1,001 files"),
    ],
    ids=range(12),
)
def test_a_failed_download_keeps_nothing_and_says_where_to_put_the_files(
    make_task, server, cache, monkeypatch, archive, answer, message
):
    server.files[archive or "train.csv"] = answer
    monkeypatch.setattr(from_url, "MAX_BYTES", 200_000)
    if message in ("timed out", "still arriving"):
        monkeypatch.setattr(from_url, "TIMEOUT_SECONDS" if message == "timed out" else "MAX_SECONDS", 0.2)
    with pytest.raises(UserError, match=rf"(?s)reviews/train\.csv.*its home page.*CHINESE_ELECTRA_DATA.*{message}"):
        load_task(make_task(archive=archive))
    assert kept(cache) == [] and len(server.asked) == 1


def test_a_refused_connection_is_a_user_error(make_task):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(UserError, match=r"could not be fetched.*refused"):
            load_task(make_task(port=closed.getsockname()[1]))


def test_a_cache_that_cannot_be_written_names_the_variable(make_task, tmp_path):
    (tmp_path / "cache").write_text("a file")
    with pytest.raises(UserError, match="CHINESE_ELECTRA_CACHE selects another"):
        load_task(make_task())


def test_a_download_that_has_changed_on_disk_is_fetched_again(make_task, server, cache, monkeypatch):
    task = make_task()
    load_task(task)
    next(cache.rglob("dev.csv")).write_text("text,label\n改过,1\n", encoding="utf-8")
    with monkeypatch.context() as patch, pytest.raises(UserError, match=r"needs reviews/dev\.csv"):
        patch.setenv("CHINESE_ELECTRA_OFFLINE", "1")
        load_task(task)
    assert texts(task) == TEXTS
    assert server.asked == ["train.csv", "dev.csv", "dev.csv"]


def test_two_tasks_with_the_same_file_names_keep_their_own(make_task, server):
    first = make_task()
    load_task(first)
    server.files["dev.csv"] = "text,label\n另一份,1\n".encode()
    assert texts(make_task("second", files=server.files))[-1] == "另一份"
    assert texts(first) == TEXTS and len(server.asked) == 3


def test_those_who_ask_at_once_share_one_download(make_task, server):
    def slowly(handler):
        time.sleep(0.3)
        handler.begin(200, {})
        handler.wfile.write(FILES["train.csv"])

    server.files["train.csv"] = slowly
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(texts, [make_task()] * 3)) == [TEXTS] * 3
    assert server.asked == ["train.csv", "dev.csv"]


def test_a_borrowed_split_brings_its_download_and_no_other(make_task, server):
    make_task("lender")
    keys = {"kind": "classification", "splits_from": {"train": "sentiment", "dev": "lender.yaml"}, "report": "dev"}
    (path := make_task()).write_text(yaml.safe_dump(keys))
    assert list_tasks(path, download=True)[0]["data"] == "present"
    assert server.asked == ["dev.csv"]


def test_one_failure_stops_no_other_task(make_task):
    tasks = list_tasks(
        [make_task("lost", archive="gone.zip", files=dict.fromkeys(FILES, b"")), make_task()], download=True
    )
    assert [task["data"] for task in tasks] == ["downloadable", "present"]
    assert "HTTP 404" in tasks[0]["problem"] and tasks[1]["problem"] is None


def test_a_corpus_is_kept_clear_of_what_was_downloaded(make_task, cache, monkeypatch):
    monkeypatch.delenv("CHINESE_ELECTRA_DATA", raising=False)
    assert texts(make_task()) == TEXTS
    assert evaluation_sets(CleaningSettings())[-1].key == hashlib.sha256(FILES["dev.csv"]).hexdigest()[:16]


@pytest.mark.parametrize(
    ("answers", "waits", "arrives"),
    [
        ([(429, {"Retry-After": 7}), (503, {}), (429, {"RateLimit": '"api";r=0;t=290'})], [7, 2, 290], True),
        ([(502, {})] * MAX_ATTEMPTS, [1, 2, 4, 8, 16], False),
        ([(429, {"Retry-After": 86400})], [], False),
        ([(403, {})], [], False),
    ],
)
def test_a_busy_server_is_waited_out_within_limits(make_task, server, monkeypatch, answers, waits, arrives):
    slept, remaining = [], list(answers)

    def refuse(handler):
        status, headers = remaining.pop(0)
        if not remaining:
            server.files["train.csv"] = FILES["train.csv"]
        handler.begin(status, headers)

    server.files["train.csv"] = refuse
    monkeypatch.setattr(time, "sleep", slept.append)
    if arrives:
        assert texts(make_task()) == TEXTS
    else:
        with pytest.raises(UserError, match=f"answered HTTP {answers[-1][0]}"):
            texts(make_task())
    assert slept == waits
