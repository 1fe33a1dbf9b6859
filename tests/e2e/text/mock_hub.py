"""A hub on loopback, which answers as Hugging Face's does and can be made to fail."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


def is_large(path):
    return ".onnx" in path


def etag_of(path, content):
    if is_large(path):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class MockHub:
    """Large files are redirected to a second server, which stands for the hub's storage."""

    def __init__(self):
        self.commits = {}  # This maps a repository and a revision to a commit.
        self.files = {}  # This maps a commit to its files.
        self.token = None
        self.faults = []  # One is taken for each download of a large file.
        self.downloads = []  # The path, the first byte and the Authorization of each.
        self.servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
        self.endpoint, self.storage = (
            f"http://127.0.0.1:{each.server_port}" for each in self.servers
        )
        for server in self.servers:
            server.hub = self
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def publish(self, repository, folder, revision="main"):
        files = {
            str(each.relative_to(folder)): each.read_bytes()
            for each in folder.rglob("*")
            if each.is_file()
        }
        commit = hashlib.sha1(repr((repository, sorted(files.items()))).encode()).hexdigest()
        self.commits[repository, revision] = self.commits[repository, commit] = commit
        self.files[commit] = files
        return commit


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def answer(self, status, body=b"", headers=(), sent=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:sent])

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        hub = self.server.hub
        path = self.path.partition("?")[0]
        if stored := re.fullmatch(r"/stored/(\w+)/(.+)", path):
            return self.send_file(stored[1], unquote(stored[2]))
        if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            return self.answer(401, headers={"X-Error-Message": "Invalid credentials"})
        if "/old/" in path:  # The owner has been renamed.
            return self.answer(307, headers={"Location": path.replace("/old/", "/acme/")})
        found = re.fullmatch(
            r"(?:/api/models)?/([^/]+/[^/]+)/(?:revision|resolve)/([^/]+)(?:/(.+))?", path
        )
        commit = found and hub.commits.get((found[1], unquote(found[2])))
        if not commit or (found[3] and unquote(found[3]) not in hub.files[commit]):
            return self.answer(404, headers={"X-Error-Message": "Not found"})
        if not found[3]:
            siblings = [{"rfilename": name} for name in hub.files[commit]]
            return self.answer(200, json.dumps({"sha": commit, "siblings": siblings}).encode())
        name = unquote(found[3])
        content, location = hub.files[commit][name], f"/stored/{commit}/{found[3]}"
        headers = {"X-Repo-Commit": commit, "X-Linked-ETag": f'"{etag_of(name, content)}"'}
        if is_large(name):
            return self.answer(
                302,
                headers=headers
                | {"X-Linked-Size": len(content), "Location": hub.storage + location},
            )
        return self.answer(307, headers=headers | {"Location": location})

    def send_file(self, commit, name):
        hub = self.server.hub
        content = hub.files[commit][name]
        headers = {"ETag": f'"{etag_of(name, content)}"', "X-Repo-Commit": commit}
        if self.command == "HEAD":
            return self.answer(200, content, headers)
        start = int(re.sub(r"\D", "", self.headers.get("Range", "0")))
        hub.downloads.append((name, start, self.headers["Authorization"]))
        fault = hub.faults.pop(0) if hub.faults and is_large(name) else None
        if fault == "down":
            return self.answer(503)
        if fault == "damaged":
            content = bytes(len(content))
        if start == 0 or fault == "no ranges":
            return self.answer(200, content, headers, sent=1000 if fault == "cut" else None)
        headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        return self.answer(206, content[start:], headers, sent=1000 if fault == "cut" else None)
