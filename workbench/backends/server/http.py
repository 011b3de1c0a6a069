"""This module makes one HTTP exchange.

The exchange runs on a thread of its own, so that a caller can always walk away.
"""

import json
import socket
import ssl
import struct
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache
from queue import Empty, Full, Queue
from threading import Event, Lock, Thread
from time import monotonic
from typing import Any
from urllib.parse import urlsplit

import httpx2

from workbench.backends.server.endpoint import Endpoint
from workbench.backends.server.keys import OPENAI_ORIGIN, origin
from workbench.messages import say
from workbench.types.schemas import Json

_TICK_SECONDS = 0.1
_CONNECT_SECONDS = 10
_MAX_ANSWER_BYTES = 32 * 2**20
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)
"""This value of SO_LINGER (on, for 0 seconds) makes closing a socket reset its connection."""


@dataclass(frozen=True)
class Head:
    status: int
    headers: dict[str, str]


@dataclass(frozen=True)
class End:
    fault: str = ""
    """Why the connection failed, unless the body ended in good order."""


class HttpCall:
    """A POST of `body`, or a GET without one. Nothing is retried and no redirect is followed."""

    def __init__(self, url: str, headers: dict[str, str], body: Json | None = None) -> None:
        self._url = url
        self._headers = headers
        self._body = body
        self._items: Queue[Head | bytes | End] = Queue(maxsize=256)
        self._closed = Event()
        self._lock = Lock()
        self._socket: socket.socket | None = None
        Thread(target=self._run, name="workbench-http", daemon=True).start()

    def __iter__(self) -> Iterator[Head | bytes | End | None]:
        """Yields a Head, the body's bytes and an End, with None for each tenth of a second in which nothing came."""
        item = None
        while not isinstance(item, End):
            try:
                item = self._items.get(timeout=_TICK_SECONDS)
            except Empty:
                item = None
            yield item

    def close(self) -> None:
        """Ends the exchange by shutting its socket down, since closing the response would not wake a stalled read."""
        self._closed.set()
        with self._lock:
            if self._socket:
                with suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)
                self._socket.close()
                self._socket = None

    def _run(self) -> None:
        end = End()
        try:
            self._send()
        except Exception as error:  # Whatever it is, the caller is waiting to hear of it.
            end = End(_fault_of(error))
        self._put(end)

    def _send(self) -> None:
        method = "GET" if self._body is None else "POST"
        with self._client() as client:
            request = client.build_request(method, self._url, content=self._content())
            self._pass_on(client.send(request, stream=True))

    def _client(self) -> httpx2.Client:
        return httpx2.Client(
            verify=_certificates(),
            trust_env=urlsplit(self._url).hostname not in _LOOPBACK,
            follow_redirects=False,
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            event_hooks={"request": [self._before_sending]},
        )

    def _content(self) -> bytes | None:
        return None if self._body is None else json.dumps(self._body).encode()

    def _before_sending(self, request: httpx2.Request) -> None:
        """The `openai` client fills headers from OPENAI_* variables, whatever the host, so they are written afresh."""
        headers = dict(request.headers) if origin(self._url) == OPENAI_ORIGIN else {}
        headers.pop("authorization", None)
        headers |= {"host": request.url.netloc.decode(), "user-agent": "llm-output-workbench"}
        headers |= {"accept": "application/json, text/event-stream", "accept-encoding": "identity"}
        if self._body is not None:
            headers |= {"content-type": "application/json", "content-length": str(len(request.content))}
        request.headers = httpx2.Headers(headers | self._headers)
        request.extensions["trace"] = self._note_socket

    def _note_socket(self, event: str, details: dict[str, Any]) -> None:
        """Keeps the socket for `close`. The HTTP library calls this at each step of making the connection."""
        if event.endswith("connect_tcp.complete"):
            with self._lock:
                # A copy, because TLS takes the original over.
                self._socket = details["return_value"].get_extra_info("socket").dup()
            if self._closed.is_set():
                self.close()

    def _pass_on(self, response: httpx2.Response) -> None:
        with closing(response):
            self._put(Head(response.status_code, dict(response.headers)))
            for data in response.iter_bytes():
                if self._closed.is_set():
                    # A server that has filled the buffers waits in its write, and only a reset wakes it.
                    connection = response.extensions["network_stream"].get_extra_info("socket")
                    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
                    return
                self._put(data)

    def _put(self, item: Head | bytes | End) -> None:
        while not self._closed.is_set():
            with suppress(Full):
                self._items.put(item, timeout=_TICK_SECONDS)
                return


def _fault_of(error: BaseException) -> str:
    """Returns what went wrong, in words."""
    return str(error).rstrip(".") or type(error).__name__


@cache
def _certificates() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


@dataclass(frozen=True)
class HttpAnswer:
    status: int | None = None
    """None if no whole answer came; `fault` then says why."""
    body: bytes = b""
    fault: str = ""

    def json(self) -> Any:
        """Returns the body's JSON, or None unless the request succeeded with JSON."""
        if self.status != 200:
            return None
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            return None


def fetch(
    endpoint: Endpoint, path: str, body: Json | None = None, *, seconds: float, stop: Event | None = None
) -> HttpAnswer:
    """Makes a small request beside the rounds, and gives it up after `seconds` in all or on `stop`."""
    return fetch_url(endpoint.url_of(path), endpoint.headers(), body, seconds=seconds, stop=stop)


def fetch_url(
    url: str, headers: dict[str, str], body: Json | None, *, seconds: float, stop: Event | None
) -> HttpAnswer:
    deadline = monotonic() + seconds
    head = None
    content = bytearray()
    with closing(HttpCall(url, headers, body)) as exchange:
        for item in exchange:
            if isinstance(item, Head):
                head = item
            elif isinstance(item, bytes):
                content += item
            elif isinstance(item, End):
                status = head.status if head and not item.fault else None
                return HttpAnswer(status, bytes(content), item.fault)
            if len(content) > _MAX_ANSWER_BYTES:
                return HttpAnswer(fault=say("backends.answer_too_large", mib=_MAX_ANSWER_BYTES >> 20))
            if monotonic() > deadline or (stop and stop.is_set()):
                break
    return HttpAnswer(fault=say("backends.answer_too_late", seconds=seconds))
