"""A tap in front of the model's server, which notes what the model wrote and what it cost.

It uses none of the workbench's code, so that `benchmarks.agent` can check the proxy against it.
"""

import json
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, TypedDict

import httpx2


class Generation(TypedDict):
    text: str
    prompt_tokens: int
    output_tokens: int


def _generation(response: httpx2.Response) -> Generation:
    """Reads a chat completion or a Responses reply, whole or streamed."""
    if "event-stream" in response.headers["content-type"]:
        events = [json.loads(line[6:]) for line in response.text.split("\n") if line.startswith("data: {")]
    else:
        events = [response.json()]
    text = ""
    usage: dict[str, Any] = {}
    for event in events:
        reply = event.get("response", event)
        usage = reply.get("usage") or usage
        for choice in reply.get("choices", []):
            text += (choice.get("message") or choice["delta"]).get("content") or ""
        for item in reply.get("output", []):
            text += "".join(part["text"] for part in item.get("content", []))
    return Generation(
        text=text,
        prompt_tokens=usage.get("prompt_tokens") or usage.get("input_tokens", 0),
        output_tokens=usage.get("completion_tokens") or usage.get("output_tokens", 0),
    )


@contextmanager
def tapped(upstream: str, generations: defaultdict[str, list[Generation]]) -> Iterator[str]:
    """The /v1 URL of a tap in front of `upstream`. It files each reply of the model under the request's API key."""
    http = httpx2.Client(base_url=upstream.removesuffix("/v1"), trust_env=False, timeout=None)

    class Tap(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            response = http.request(self.command, self.path, content=body, headers={"content-type": "application/json"})
            if response.is_success and self.path.endswith(("/chat/completions", "/responses")):
                key = self.headers["authorization"].removeprefix("Bearer ")
                generations[key].append(_generation(response))
            self.send_response(response.status_code)
            self.send_header("content-type", response.headers.get("content-type", "text/plain"))
            self.send_header("content-length", str(len(response.content)))
            self.end_headers()
            self.wfile.write(response.content)

        def do_GET(self) -> None:
            self.do_POST()

        def log_message(self, *_: Any) -> None:
            pass

    with http, ThreadingHTTPServer(("127.0.0.1", 0), Tap) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
