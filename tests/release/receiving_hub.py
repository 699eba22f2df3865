"""The few endpoints of the hub that `huggingface_hub` uses to upload a model, served on loopback."""

import base64
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = "hf_standInTokenThatMustStaySecret"
_MODEL = re.compile(r"/api/models/([^/]+/[^/?]+)(?:/(tree|preupload|commit)/main)?.*")


class ReceivingHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.private, self.files, self.large_files, self.requests = {}, {}, {}, []
        self.busy = {}
        """The end of a path, and the status with which it is refused once."""

    @property
    def address(self):
        return f"http://127.0.0.1:{self.server_port}"


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        hub, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        hub.requests.append(self.path)
        if end := next(filter(self.path.endswith, hub.busy), None):
            return self.send({}, hub.busy.pop(end))
        if self.command == "PUT":
            hub.large_files[self.path.rpartition("/")[2]] = body
        if self.command in ("HEAD", "PUT") or self.path == "/api/validate-yaml":
            return self.send({})
        if self.headers.get("Authorization") != f"Bearer {TOKEN}":
            return self.send({"error": f"Invalid credentials for alice: {self.headers.get('Authorization')}"}, 401)
        if self.path == "/api/repos/create":
            return self.create(json.loads(body))
        if self.path.endswith("/info/lfs/objects/batch"):
            wanted = json.loads(body)["objects"]
            places = [{"actions": {"upload": {"href": f"{hub.address}/large/{each['oid']}"}}} for each in wanted]
            return self.send({"objects": list(map(dict.__or__, wanted, places))})
        name, action = _MODEL.fullmatch(self.path).groups()
        if action == "tree":
            return self.send([{"type": "file", "path": path, "size": 1, "oid": "0" * 40} for path in hub.files[name]])
        if action == "preupload":
            files = json.loads(body)["files"]
            modes = ["lfs" if each["path"].endswith((".safetensors", ".onnx")) else "regular" for each in files]
            flags = [{"uploadMode": mode, "shouldIgnore": False} for mode in modes]
            return self.send({"files": list(map(dict.__or__, files, flags))})
        if action == "commit":
            return self.commit(name, map(json.loads, body.splitlines()))
        return self.send({"id": name, "private": hub.private[name], "sha": "0" * 40})

    do_GET = do_HEAD = do_POST = do_PUT = respond

    def create(self, asked):
        hub, name = self.server, f"{asked['organization']}/{asked['name']}"
        status = 409 if name in hub.private else 200
        hub.private.setdefault(name, asked.get("private", asked.get("visibility") == "private"))
        hub.files.setdefault(name, {})
        self.send({"url": f"{hub.address}/{name}"}, status)

    def commit(self, name, changes):
        hub, files = self.server, self.server.files[name]
        for change in changes:
            value = change["value"]
            if change["key"] == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif change["key"] == "lfsFile":
                files[value["path"]] = hub.large_files[value["oid"]]
            elif change["key"] == "deletedFile":
                del files[value["path"]]
        self.send({"commitUrl": f"{hub.address}/{name}/commit/{'1' * 40}", "commitOid": "1" * 40})

    def send(self, value, status=200):
        data = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def log_message(self, *arguments):
        pass
