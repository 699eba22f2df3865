"""The endpoints of ModelScope that `modelscope_hub` 0.5.1 uses for models, served on loopback.

Paths, fields and codes follow that client's source: `_legacy_api.py` (create_repo, get_repo_info, _list_files_page,
download_stream, validate_blobs, upload_blob, create_commit), `_openapi.py` (get_model), `_upload.py` (_build_operation)
and `errors.py` (raise_for_status). Any other request is recorded as unknown, and fails the test.
"""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

TOKEN = "ms-standInTokenThatMustStaySecret"
PRIVATE, INTERNAL, PUBLIC = 1, 3, 5
_NAME = r"([\w.-]+/[\w.-]+)"
_ROUTES = {
    "create": r"POST /api/v1/models",
    "put_blob": r"PUT /blobs/(\w+)",
    "describe": rf"GET /(?:open)?api/v1/models/{_NAME}",
    "list_files": rf"GET /api/v1/models/{_NAME}/repo/files",
    "download": rf"GET /api/v1/models/{_NAME}/repo",
    "offer_blobs": rf"POST /api/v1/repos/models/{_NAME}/info/lfs/objects/batch",
    "commit": rf"POST /api/v1/repos/models/{_NAME}/commit/master",
}


@dataclass
class Model:
    files: dict[str, bytes] = field(default_factory=dict)
    visibility: int = PUBLIC
    licence: str | None = None


class StandInModelScope(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.models, self.blobs, self.requests, self.downloads, self.unknown = {}, {}, [], [], []
        self.refusals = {}
        """The status with which a route answers."""
        self.corrupt = set()
        """Files that are sent with other bytes than were listed."""


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        hub, url = self.server, urlsplit(self.path)
        self.body, self.query = self.rfile.read(int(self.headers.get("Content-Length", 0))), dict(parse_qsl(url.query))
        hub.requests.append(request := f"{self.command} {url.path}")
        route = next((route for route, pattern in _ROUTES.items() if re.fullmatch(pattern, request)), None)
        if route is None:
            hub.unknown.append(request)
            return self.refuse(404, "no such route")
        if route in hub.refusals:
            return self.refuse(hub.refusals[route], "refused")
        authorization = self.headers.get("Authorization")
        if authorization != f"Bearer {TOKEN}" and (authorization or self.command != "GET"):
            return self.refuse(401, f"Invalid credentials for alice: {authorization}")
        arguments = re.fullmatch(_ROUTES[route], request).groups()
        if _NAME not in _ROUTES[route]:
            return getattr(self, route)(*arguments)
        model = hub.models.get(arguments[0])
        if model is None or (model.visibility != PUBLIC and not authorization):
            return self.refuse(404, "not found")
        return getattr(self, route)(model)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = respond

    def create(self):
        asked = json.loads(self.body)
        if (name := f"{asked['Path']}/{asked['Name']}") in self.server.models:
            return self.refuse(400, "The model already exists")
        self.server.models[name] = Model({"configuration.json": b"{}"}, asked["Visibility"], asked["License"])
        return self.answer({})

    def describe(self, model):
        if self.path.startswith("/openapi") and model.visibility != INTERNAL:
            return self.send(json.dumps({"data": {"private": model.visibility == PRIVATE}}).encode())
        return self.answer({"Visibility": model.visibility})

    def list_files(self, model):
        files = [
            {"Path": path, "Type": "blob", "Size": len(data), "Sha256": hashlib.sha256(data).hexdigest()}
            for path, data in model.files.items()
        ]
        folders = [{"Path": name, "Type": "tree"} for name in {path.rpartition("/")[0] for path in model.files} if name]
        self.answer({"Files": files + folders})

    def download(self, model):
        self.server.downloads.append(path := self.query["FilePath"])
        self.send(model.files[path][::-1] if path in self.server.corrupt else model.files[path])

    def offer_blobs(self, model):
        wanted = [each["oid"] for each in json.loads(self.body)["objects"] if each["oid"] not in self.server.blobs]
        uploads = [
            {"oid": oid, "actions": {"upload": {"href": f"{self.server.address}/blobs/{oid}"}}} for oid in wanted
        ]
        self.answer({"objects": uploads})

    def put_blob(self, oid):
        self.server.blobs[hashlib.sha256(self.body).hexdigest()] = self.body
        self.answer({})

    def commit(self, model):
        for action in json.loads(self.body)["actions"]:
            if action["action"] == "delete":
                del model.files[action["path"]]
            elif action["type"] == "lfs":
                model.files[action["path"]] = self.server.blobs[action["sha256"]]
            else:
                model.files[action["path"]] = base64.b64decode(action["content"])
        self.answer({})

    def answer(self, data):
        self.send(json.dumps({"Code": 200, "Success": True, "Data": data}).encode())

    def refuse(self, status, message):
        self.send(json.dumps({"Success": False, "Message": message}).encode(), status)

    def send(self, data, status=200):
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass
