"""This module writes a chat completion request, or a part of one, in the form that /api/chat takes."""

import json
from collections.abc import Iterable
from contextlib import suppress

from workbench.backends.apis.chat import CHAT
from workbench.backends.apis.ollama.shape import OLLAMA_CHAT
from workbench.backends.apis.turns import names_of_results
from workbench.backends.apis.values import string, table, tables, text_of, with_value
from workbench.types.profiles import OLLAMA_V1_DEFAULTS
from workbench.types.schemas import Json

_V1_SETTINGS = ("temperature", "top_p", "seed", "frequency_penalty", "presence_penalty", "max_tokens", "tools")
"""Ollama's /v1 route carries these settings over unchanged."""


def from_chat(request: Json) -> Json:
    """Returns a chat completion as Ollama's /v1 route would hand it to /api/chat."""
    native: Json = {
        "model": request.get("model"),
        "messages": native_turns(CHAT.messages(request)),
        "options": OLLAMA_V1_DEFAULTS,
        "stream": CHAT.is_streamed(request),
    }
    return with_settings_of(request, native, _V1_SETTINGS)


def with_settings_of(chat: Json, native: Json, names: Iterable[str]) -> Json:
    """Returns the native request with the chat completion's stop strings, its schema and the named settings."""
    stop = chat.get("stop")
    values = {name: CHAT.setting(chat, name) for name in names}
    values["stop"] = [stop] if isinstance(stop, str) else stop
    values["schema"] = CHAT.schema(chat)
    for name, value in values.items():
        if value is not None:
            native = OLLAMA_CHAT.with_setting(native, name, value)
    return native


def native_turns(turns: list[Json]) -> list[Json]:
    """Returns chat messages as /api/chat takes them: the content is a string, and each call's arguments an object."""
    tools = names_of_results(turns)
    return [_native_turn(turn, tools.get(index, "")) for index, turn in enumerate(turns)]


def _native_turn(turn: Json, tool: str) -> Json:
    """`tool` names the tool whose result the turn is. That and its reasoning go into the prompt, by some templates."""
    for name, text in {"tool_name": tool, "thinking": string(turn.get("reasoning"))}.items():
        if text:
            turn = turn | {name: text}
    calls = []
    for call in tables(turn.get("tool_calls")):
        function = dict(table(call.get("function")))
        with suppress(ValueError):
            function["arguments"] = json.loads(string(function.get("arguments")))
        calls.append(call | {"function": function})
    return with_value(turn | {"content": text_of(turn.get("content"))}, "tool_calls", calls or None)
