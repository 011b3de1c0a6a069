"""This module lists the APIs, and tells which one an address, a request or a reply belongs to."""

import re
from collections.abc import Callable

from workbench.backends.apis import ollama
from workbench.backends.apis.anthropic import ANTHROPIC
from workbench.backends.apis.anthropic.requests import MessagesRequest
from workbench.backends.apis.chat import CHAT
from workbench.backends.apis.chat.requests import ChatRequest
from workbench.backends.apis.gemini import GEMINI
from workbench.backends.apis.ollama.requests import OllamaRequest
from workbench.backends.apis.repairing import ClientRequest
from workbench.backends.apis.responses import RESPONSES
from workbench.backends.apis.responses.requests import ResponsesRequest
from workbench.backends.apis.shape import ApiShape
from workbench.backends.apis.translator import StreamPlace
from workbench.backends.apis.values import tables
from workbench.types.record import Api
from workbench.types.schemas import Json

# The first that knows a request gets it, and chat completions take the rest.
APIS: dict[Api, ApiShape] = {
    api.name: api for api in (GEMINI, RESPONSES, ANTHROPIC, ollama.OLLAMA_GENERATE, ollama.OLLAMA_CHAT, CHAT)
}

REPAIRABLE: dict[Api, Callable[[Json], ClientRequest]] = {
    "chat": ChatRequest,
    "responses": ResponsesRequest,
    "anthropic": MessagesRequest,
    "ollama-chat": OllamaRequest,
}
"""The APIs that the repairing proxy can write, each with the class that takes a client's request."""


def api_at(url: str) -> Api | None:
    """Returns the API whose route this is, if any."""
    path = url.partition("?")[0]
    for name, api in APIS.items():
        if re.search(f"{api.route_pattern}/?$", path, re.IGNORECASE):
            return name
    return None


def api_of(request: Json) -> Api:
    """Returns the API that a request's fields point to, for where neither the address nor the reply tells."""
    return next(name for name, api in APIS.items() if api.knows(request))


def api_of_reply(body: Json) -> Api | None:
    """Returns the API of a whole reply, or of one object of a stream."""
    candidates = [CHAT] if "choices" in body else APIS.values()
    return next((api.name for api in candidates if api.translator.place_of(body)), None)


def place_in_stream(body: Json) -> StreamPlace | None:
    """Returns where the object stands in its reply, or None if it is no part of a reply."""
    api = api_of_reply(body)
    return APIS[api].translator.place_of(body) if api else None


def is_request(body: Json) -> bool:
    turns = tables(body.get("messages")) or tables(body.get("contents"))
    if any("role" in turn or "parts" in turn for turn in turns):
        return True
    has_input = any(body.get(name) for name in ("prompt", "input", "contents"))
    return "model" in body and has_input and not api_of_reply(body)


def with_window(request: Json, api: Api, size: int) -> tuple[Json, Api]:
    """Returns the request with a window of its own, and its API. The server must have `window_per_request`."""
    if not APIS[api].paths("window"):
        request = ollama.from_chat(APIS[api].as_chat(request))
        api = "ollama-chat"
    return APIS[api].with_setting(request, "window", size), api
