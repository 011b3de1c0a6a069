"""The Hugging Face hub played from loopback, and caches that start empty."""

import hashlib
import json
import shutil
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Event, Thread

import pytest

COMMIT = "c" * 40
FILE_ROUTE = "/{repo_id}/resolve/{revision}/{filename}"


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.repos: dict[str, dict[str, Path]] = {}
        self.downloaded = []
        self.down = False
        self.flowing = Event()
        """While clear, a large file stalls half-way."""
        self.flowing.set()


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        repo, _, name = path.removeprefix("/api/models").strip("/").partition("/resolve/")
        if hub.down or repo not in hub.repos:
            self.send_error(503 if hub.down else 404)
        elif name:
            self._send_file(name.partition("/")[2], hub.repos[repo])
        else:
            files = [{"rfilename": name} for name in hub.repos[repo]]
            listing = {"id": repo, "sha": COMMIT, "siblings": files}
            self._start(len(body := json.dumps(listing).encode()))
            self.wfile.write(body)

    def _send_file(self, name, files):
        size = files[name].stat().st_size
        self._start(size, {"ETag": f'"{hashlib.sha256(name.encode()).hexdigest()}"', "X-Repo-Commit": COMMIT})
        if self.command == "GET":
            self.server.downloaded.append(name)
            with files[name].open("rb") as file, suppress(OSError):
                self.wfile.write(file.read(size // 2))
                if size > 10**7:
                    self.server.flowing.wait()
                shutil.copyfileobj(file, self.wfile)

    def _start(self, size, headers=()):
        self.send_response(200)
        for name, value in {"Content-Length": size, **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def caches(tmp_path, monkeypatch):
    """The folder that holds both the workbench's cache and the hub's."""
    folder = tmp_path / "caches"
    monkeypatch.setenv("WORKBENCH_CACHE", str(folder / "workbench"))
    monkeypatch.setenv("HF_HOME", str(folder / "hf"))
    monkeypatch.setenv("HF_HUB_CACHE", str(folder / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(folder / "hub"))
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def hub(caches, monkeypatch):
    with Hub() as server:
        monkeypatch.setenv("HF_ENDPOINT", endpoint := f"http://127.0.0.1:{server.server_port}")
        # This process has read the variable already.
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", endpoint)
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", endpoint + FILE_ROUTE)
        for name in ("HF_TOKEN", "HF_HUB_OFFLINE"):
            monkeypatch.delenv(name, raising=False)
        Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.flowing.set()
        server.shutdown()
