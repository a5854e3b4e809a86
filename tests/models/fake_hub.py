"""As much of the Hugging Face Hub as a download needs, serving one folder on the loopback interface."""

import hashlib
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def digest_of(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()


class FakeHub(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder = folder
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commit = "a" * 40
        self.branches = {}  # besides main, with their commits
        self.status = 200
        self.paths = []  # of every request
        self.sent = []  # the names of the files downloaded
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, self.path.split("?")[0]
        hub.paths.append(path)
        status, body, commit = hub.status, b"", hub.commit
        if path.startswith("/api/models/"):
            revision = path.partition("/revision/")[2]
            commit = revision if len(revision) == 40 else hub.branches.get(revision) if revision else hub.commit
            status = status if commit else 404
            siblings = [
                {"rfilename": file.name, "size": file.stat().st_size, "blobId": digest_of(file)}
                for file in hub.folder.iterdir()
            ]
            body = json.dumps({"id": "owner/tiny", "sha": commit, "siblings": siblings}).encode()
        elif "/resolve/" in path:
            file = hub.folder / path.rsplit("/", 1)[1]
            body = file.read_bytes()
            if span := self.headers.get("Range"):
                first, last = map(int, span.removeprefix("bytes=").split("-"))
                status, body = 206, body[first : last + 1]
            elif self.command == "GET":
                hub.sent.append(file.name)
        else:
            status = 404
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("X-Repo-Commit", hub.commit)
        self.send_header("X-HF-Warning", "unauthenticated; Please set a token.")
        if commit is None:
            self.send_header("X-Error-Code", "RevisionNotFound")
        self.end_headers()
        if self.command == "GET":
            with suppress(ConnectionError):
                self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *args):
        pass
