"""The few endpoints of the hub that `huggingface_hub` and `datasets` use to read a data set, served on loopback."""

import hashlib
import json
import os
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

_ROUTE = re.compile(r"(?:/api)?/datasets/([^/]+/[^/]+)(?:/(revision|tree|paths-info|resolve)/([^/]+)/?(.*))?")


def use_only(port, home):
    """Point a new process at the stand-in, before it imports the hub's libraries, and at nothing else."""
    for name in [name for name in os.environ if name.startswith("HF_")]:
        del os.environ[name]
    os.environ.update(
        HF_ENDPOINT=f"http://127.0.0.1:{port}",
        HF_HOME=home,
        HF_UPDATE_DOWNLOAD_COUNTS="0",
        HF_HUB_DISABLE_TELEMETRY="1",
        HF_HUB_DISABLE_XET="1",
        no_proxy="127.0.0.1",
    )

    def refuse_other_hosts(event, arguments):
        if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
            raise RuntimeError(f"a test tried to reach {arguments[0]}")

    sys.addaudithook(refuse_other_hosts)


def _digest(data):
    return hashlib.sha1(data).hexdigest()


class StandInHub(ThreadingHTTPServer):
    def __init__(self, repositories):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.repositories = repositories
        self.failing = set()
        self.downloaded = []
        self.asked = []
        """What each request to the API was for: a look-up, `tree` or `paths-info`."""
        self.refusals = {}
        """For `look-up`, `tree` or `resolve`, the statuses to answer with first. None lets a request through."""


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        address = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        route = _ROUTE.fullmatch(unquote(address.path))
        files = self.server.repositories.get(route[1]) if route else None
        if files is None:
            return self.send(404, b"{}", {"X-Error-Code": "RepoNotFound"})
        name, action, _, path = route.groups()
        kind = "look-up" if action in (None, "revision") else action
        if kind != "resolve":
            self.server.asked.append(kind)
        if self.server.refusals.get(kind) and (status := self.server.refusals[kind].pop(0)):
            return self.send(status, b"{}", {"RateLimit": '"api";r=0;t=1'} if status == 429 else {})
        commit = _digest(repr(files).encode())
        entries = {
            folder: {"type": "directory", "path": folder, "oid": commit}
            for file in files
            if (folder := file.rpartition("/")[0])
        } | {
            file: {"type": "file", "path": file, "size": len(data), "oid": _digest(data)}
            for file, data in files.items()
        }
        if action in (None, "revision"):
            return self.send(200, json.dumps({"id": name, "sha": commit}).encode())
        if action == "paths-info":
            paths = json.loads(body)["paths"] if body.startswith("{") else parse_qs(body)["paths"]
            return self.send(200, json.dumps([entries[path] for path in paths if path in entries]).encode())
        if path and path not in entries:
            return self.send(404, b"{}", {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        if action == "tree":
            deep = "recursive=true" in address.query.lower()
            below = [entry for entry in entries if entry.startswith(f"{path}/" if path else "")]
            listed = [entries[entry] for entry in below if deep or entry.rpartition("/")[0] == path]
            return self.send(200, json.dumps(listed).encode())
        if path in self.server.failing:
            return self.send(403, b"{}")
        self.server.downloaded.append(path)
        data, headers = files[path], {"X-Repo-Commit": commit, "ETag": f'"{_digest(files[path])}"'}
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            return self.send(206, data[int(wanted[1]) : int(wanted[2] or len(data)) + 1], headers)
        return self.send(200, data, headers)

    do_GET = do_HEAD = do_POST = respond

    def send(self, status, data, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": str(len(data)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def log_message(self, *arguments):
        pass
