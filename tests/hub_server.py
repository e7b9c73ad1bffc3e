"""A mock of the Hub's HTTP interface on loopback, for the real client to push to and load from."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_test"
USER = "tester"
MIN_LFS_SIZE = 1_000_000
_REPO_ID = r"(?P<repo_id>[\w.-]+/[\w.-]+)"
_REVISION = r"(?P<revision>[^/]+)"
_API = rf"/api/(?:models|datasets)/{_REPO_ID}"


def compute_commit_hash(files):
    content = b"".join(name.encode() + data for name, data in files.items())
    return hashlib.sha1(content).hexdigest()


def describe_file(name, content):
    object_id = hashlib.sha1(content).hexdigest()
    return {"type": "file", "path": name, "size": len(content), "oid": object_id}


class Repo:
    """A repository without history. `files` holds the contents of the main branch by name."""

    def __init__(self, private):
        self.private = private
        self.files = {}
        self.branches = {}

    def find_files(self, revision):
        """Return the files of a branch or of its head commit, or None for an unknown revision."""
        for branch, files in {"main": self.files, **self.branches}.items():
            if revision in (branch, compute_commit_hash(files)):
                return files
        return None


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def send_reply(self, body, status=200, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def route_request(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = urlsplit(self.path).path
        is_authorized = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        if path == "/api/validate-yaml":
            return self.send_reply({})
        if path == "/api/repos/create":
            if not is_authorized:
                return self.send_reply({"error": "Invalid token"}, 401)
            return self.create_repo()
        if path.startswith("/blobs/"):
            self.server.blobs[path.removeprefix("/blobs/")] = self.body
            return self.send_reply({})
        for pattern, handle in [
            (rf"{_API}/branch/(?P<branch>.+)", self.create_branch),
            (rf"{_API}/preupload/{_REVISION}", self.send_upload_modes),
            (rf"{_API}/commit/{_REVISION}", self.apply_commit),
            (rf"{_API}/tree/{_REVISION}/?(?P<directory>.*)", self.send_tree),
            (rf"{_API}/paths-info/{_REVISION}", self.send_paths_info),
            (rf"{_API}(?:/revision/{_REVISION})?", self.send_repo_info),
            (rf"(?:/datasets)?/{_REPO_ID}\.git/info/lfs/objects/batch", self.send_upload_urls),
            (rf"(?:/datasets)?/{_REPO_ID}/resolve/{_REVISION}/(?P<name>.*)", self.send_file),
        ]:
            if match := re.fullmatch(pattern, path):
                parameters = {key: unquote(text or "") for key, text in match.groupdict().items()}
                self.repo_id = parameters.pop("repo_id")
                self.repo = self.server.repos.get(self.repo_id)
                if self.repo is None or (self.repo.private and not is_authorized):
                    return self.send_reply({}, 404, X_Error_Code="RepoNotFound")
                self.files = self.repo.find_files(parameters.pop("revision", None) or "main")
                if self.files is None:
                    return self.send_reply({}, 404, X_Error_Code="RevisionNotFound")
                return handle(**parameters)
        return self.send_reply({}, 404)

    do_GET = do_HEAD = do_POST = do_PUT = route_request

    def create_repo(self):
        """Like the Hub, leave the visibility of an existing repository unchanged."""
        request = json.loads(self.body)
        repo_id = f"{request.get('organization') or USER}/{request['name']}"
        status = 409 if repo_id in self.server.repos else 200
        private = bool(request.get("private")) or request.get("visibility") == "private"
        self.server.repos.setdefault(repo_id, Repo(private))
        self.send_reply({"url": f"{self.server.url}/{repo_id}"}, status)

    def create_branch(self, branch):
        if self.repo.find_files(branch) is not None:
            return self.send_reply({"error": "Reference already exists"}, 409)
        self.repo.branches[branch] = dict(self.files)
        return self.send_reply({})

    def send_upload_modes(self):
        files = [
            {
                "path": file["path"],
                "uploadMode": "lfs" if file["size"] > MIN_LFS_SIZE else "regular",
                "shouldIgnore": False,
            }
            for file in json.loads(self.body)["files"]
        ]
        self.send_reply({"files": files})

    def send_upload_urls(self):
        objects = [
            item | {"actions": {"upload": {"href": f"{self.server.url}/blobs/{item['oid']}"}}}
            for item in json.loads(self.body)["objects"]
        ]
        self.send_reply({"objects": objects})

    def apply_commit(self):
        for operation in map(json.loads, self.body.splitlines()):
            value = operation["value"]
            if operation["key"] == "file":
                self.files[value["path"]] = base64.b64decode(value["content"])
            elif operation["key"] == "lfsFile":
                self.files[value["path"]] = self.server.blobs[value["oid"]]
            elif operation["key"] == "deletedFile":
                del self.files[value["path"]]
        commit_hash = compute_commit_hash(self.files)
        url = f"{self.server.url}/{self.repo_id}/commit/{commit_hash}"
        self.send_reply({"commitOid": commit_hash, "commitUrl": url})

    def send_repo_info(self):
        self.send_reply(
            {
                "id": self.repo_id,
                "private": self.repo.private,
                "sha": compute_commit_hash(self.files),
                "siblings": [{"rfilename": name} for name in self.files],
            }
        )

    def send_tree(self, directory):
        names = [name for name in self.files if name.startswith(directory)]
        if directory and not names:
            return self.send_reply({}, 404, X_Error_Code="EntryNotFound")
        return self.send_reply([describe_file(name, self.files[name]) for name in names])

    def send_paths_info(self):
        names = [name for name in self.files if name in unquote(self.body)]
        self.send_reply([describe_file(name, self.files[name]) for name in names])

    def send_file(self, name):
        commit_hash = compute_commit_hash(self.files)
        if name not in self.files:
            return self.send_reply({}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit_hash)
        etag = describe_file(name, self.files[name])["oid"]
        return self.send_reply(self.files[name], ETag=f'"{etag}"', X_Repo_Commit=commit_hash)


def start():
    """Start a server on a free port, and return it."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.repos = {}
    server.blobs = {}
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server
