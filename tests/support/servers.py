"""Servers on loopback: one that plays a script, and the real llama-server.

    server.reply("Hel", "lo", finish="length", usage=(12, 2))     # streamed or whole, as the request asks
    server.reply("Hel", 0.5, "lo", finish=None, then="sever")     # a number is a pause in seconds
    server.reply({"reasoning_content": "Hm"}, "Yes")              # a dict is a delta
    server.send(b"data: ...", event({...}), then="stall")         # exact bytes
    server.error(429, "Slow down", headers={"Retry-After": "3"})
    server.hang()                                                 # not even headers
    server.route("/v1/models", {"data": [{"id": "m"}]})           # any other path is a 404

Replies are played in order; one with `repeat=True` is played for ever. They answer on the chat route of any API that
has no `route` of its own. `reply` writes chat completions, and tests/proxy/apis writes a reply in each API.
"""

import gzip
import json
import select
import socket
import subprocess
import time
import urllib.request
from collections import deque
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

import pytest

from tests.support import needs

LLAMA_WINDOW = 1024
CHAT_ROUTES = ("/chat/completions", "/responses", "/v1/messages", "/api/chat")
DONE = b"data: [DONE]\n\n"


def event(body):
    return f"data: {json.dumps(body)}\n\n".encode()


def chunk(delta=None, finish=None, **choice):
    """One streamed event. `delta` is text or a dict."""
    delta = {"content": delta} if isinstance(delta, str) else delta or {}
    return event({"choices": [{"index": 0, "delta": delta, "finish_reason": finish, **choice}]})


def call(name, arguments, index=0, id="call_1"):
    """A delta that holds a tool call."""
    return {"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]}


@dataclass
class Response:
    parts: list
    status: int | None = 200
    headers: dict | None = None
    then: str = "end"
    """`end` the body in good order, `sever` the socket, or `stall` until the client leaves."""


@dataclass
class Seen:
    method: str
    path: str
    headers: dict
    body: dict | None
    is_scripted: bool = False


class ScriptedServer:
    def __init__(self):
        self.seen = []
        """Every request, probes included."""
        self.stalled = Event()
        self.client_left = Event()
        """The client closed its connection while the server was stalling or writing."""
        self.closing = Event()
        self._script = deque()
        self._routes = {}
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.root = f"http://127.0.0.1:{self._http.server_port}"
        self.url = f"{self.root}/v1"
        Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def requests(self):
        """The bodies of the chat requests."""
        return [seen.body for seen in self.seen if seen.is_scripted]

    @property
    def headers(self):
        """The headers of the chat requests, with names in lower case."""
        return [seen.headers for seen in self.seen if seen.is_scripted]

    def reply(self, *pieces, finish="stop", usage=None, then="end", repeat=False, **choice):
        """`usage` is (prompt, completion) or a dict. `choice` adds fields beside the finish reason."""
        if isinstance(usage, tuple):
            usage = {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}

        def respond(request):
            if not request.get("stream"):
                pauses = [piece for piece in pieces if isinstance(piece, int | float)]
                entry = {"index": 0, "message": _message(pieces), "finish_reason": finish, **choice}
                return Response([*pauses, {"choices": [entry], "usage": usage}], then=then)
            parts = [chunk(piece) if isinstance(piece, str | dict) else piece for piece in pieces]
            parts += [chunk(finish=finish, **choice)] if finish else []
            parts += [event({"choices": [], "usage": usage})] if usage else []
            return Response(parts + [DONE] * bool(finish and then == "end"), then=then)

        return self.respond(respond, repeat=repeat)

    def send(self, *parts, status=200, headers=None, then="end", repeat=False):
        """Each part is bytes, a dict to send as JSON, or a pause."""
        return self.respond(lambda _: Response(list(parts), status, headers, then), repeat=repeat)

    def error(self, status, message, headers=None, repeat=False, **fields):
        return self.send({"error": {"message": message, **fields}}, status=status, headers=headers, repeat=repeat)

    def hang(self, then="stall"):
        return self.send(status=None, then=then)

    def respond(self, function, repeat=False):
        """`function` takes the request's body and gives a Response."""
        self._script.append((function, repeat))
        return self

    def route(self, path, answer):
        """`answer` is JSON, a Response, or a function from the request's body to either. "*" is every other path."""
        self._routes[path] = answer
        return self

    def close(self):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()

    def response_to(self, seen):
        self.seen.append(seen)
        seen.is_scripted = self._is_scripted(seen)
        if seen.is_scripted:
            if not self._script:
                return Response([{"error": {"message": "the test scripted no further reply"}}], 500)
            function, _ = self._script[0] if self._script[0][1] else self._script.popleft()
            return function(seen.body)
        answer = self._routes.get(seen.path, self._routes.get("*", Response([{"error": "not found"}], 404)))
        answer = answer(seen.body) if callable(answer) else answer
        return answer if isinstance(answer, Response) else Response([answer])

    def _is_scripted(self, seen):
        """Ollama is also asked to render a prompt on its chat route, which takes no reply from the script."""
        if seen.path.endswith("/chat/completions"):
            return True
        is_chat = seen.path.partition("?")[0].endswith(CHAT_ROUTES) and "_debug_render_only" not in (seen.body or {})
        return is_chat and bool(self._script) and seen.path not in self._routes


def _message(pieces):
    message = {"role": "assistant"}
    for piece in pieces:
        if isinstance(piece, str | dict):
            for name, value in ({"content": piece} if isinstance(piece, str) else piece).items():
                message[name] = message[name] + value if name in message else value
    return message


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        owner = self.server.owner
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        if headers.get("content-encoding") == "gzip":
            content = gzip.decompress(content)
        response = owner.response_to(Seen(self.command, self.path, headers, json.loads(content) if content else None))
        self.close_connection = True
        try:
            if response.status:
                self._write(response)
            if response.then == "stall":
                self._stall()
        except OSError:
            owner.client_left.set()

    do_POST = do_GET

    def _write(self, response):
        is_json = isinstance(response.parts, list) and any(isinstance(part, dict | list) for part in response.parts)
        headers = {"Content-Type": "application/json" if is_json else "text/event-stream", **(response.headers or {})}
        self.send_response(response.status)
        for name, value in {**headers, "Transfer-Encoding": "chunked", "Connection": "close"}.items():
            self.send_header(name, value)
        self.end_headers()
        for part in response.parts:
            if isinstance(part, int | float):
                self.server.owner.closing.wait(part)
            elif data := part if isinstance(part, bytes) else json.dumps(part).encode():
                self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))
        if response.then == "end":
            self.wfile.write(b"0\r\n\r\n")

    def _stall(self):
        owner = self.server.owner
        owner.stalled.set()
        while not owner.closing.is_set():
            if select.select([self.connection], [], [], 0.02)[0] and not self.connection.recv(1):
                raise ConnectionResetError

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    scripted = ScriptedServer()
    yield scripted
    scripted.close()


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@pytest.fixture(scope="session")
def llama_server(request, tmp_path_factory):
    """The /v1 URL of a real llama-server with SmolLM2-135M and a window of LLAMA_WINDOW."""
    with llama_server_with(request.getfixturevalue("tiny_gguf"), tmp_path_factory.mktemp("llama-server")) as url:
        yield url


@contextmanager
def llama_server_with(model, folder, slots=1, flags=()):
    """Of two flags that set one thing the later holds, so `flags` can also change the window."""
    program = needs.program("llama-server", advice="install llama.cpp (conda-forge or Homebrew) to get llama-server")
    log, port = folder / "log", free_port()
    options = f"--host 127.0.0.1 --port {port} -c {LLAMA_WINDOW * slots} --parallel {slots} --threads 1 --no-warmup"
    with log.open("wb") as output:
        command = [program, "--model", model, *options.split(), *flags]
        process = subprocess.Popen(command, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 120
        while not _is_healthy(port):
            if process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(f"llama-server did not start:\n{log.read_text(errors='replace')[-2000:]}")
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        process.kill()
        process.wait()


def _is_healthy(port):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), direct.open(f"http://127.0.0.1:{port}/health", timeout=2):
        return True
    return False
