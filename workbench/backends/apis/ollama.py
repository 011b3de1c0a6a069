"""This module describes Ollama's own routes, /api/chat and /api/generate, and translates to and from them."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from workbench.backends.apis.chat import CHAT
from workbench.backends.apis.shape import ApiShape
from workbench.backends.apis.translator import StreamPlace, Translator, called, counted, ended
from workbench.backends.apis.turns import earlier_call, names_of_results, reasoned, spoken, tool_result
from workbench.backends.apis.values import string, table, tables, text_of, with_value
from workbench.types.profiles import OLLAMA_V1_DEFAULTS
from workbench.types.schemas import Json

_V1_SETTINGS = ("temperature", "top_p", "seed", "frequency_penalty", "presence_penalty", "max_tokens", "tools")
"""`from_chat` carries these settings over unchanged."""


class OllamaChatReply(Translator):
    def __init__(self) -> None:
        self._calls = 0

    @staticmethod
    def place_of(body: Json) -> StreamPlace | None:
        return _place_of(body) if isinstance(body.get("message"), dict) else None

    def chunks(self, body: Json) -> Iterator[Json]:
        message = table(body.get("message"))
        content = message.get("content", body.get("response"))
        thinking = message.get("thinking") if message else body.get("thinking")
        delta = {"content": content, "thinking": thinking}
        yield {"choices": [{"delta": delta, "logprobs": {"content": body.get("logprobs")}}]}
        for call in tables(message.get("tool_calls")):
            function = table(call.get("function"))
            yield called(self._calls, call.get("id"), function.get("name"), function.get("arguments"))
            self._calls += 1
        if body.get("done") is True:
            self.done = True
            yield ended(body.get("done_reason")) | counted(body.get("prompt_eval_count"), body.get("eval_count"))


class OllamaGenerateReply(OllamaChatReply):
    @staticmethod
    def place_of(body: Json) -> StreamPlace | None:
        return _place_of(body) if isinstance(body.get("response"), str) else None


def _place_of(body: Json) -> StreamPlace | None:
    if not isinstance(body.get("done"), bool) and "created_at" not in body:
        return None
    return "last" if body.get("done") is True else "within"


def _messages(request: Json) -> list[Json]:
    messages = spoken("system", string(request.get("system"))) + spoken("user", string(request.get("prompt")))
    for turn in tables(request.get("messages")):
        role = turn.get("role")
        text = text_of(turn.get("content"))
        if role == "tool":
            call_id = turn.get("tool_call_id") or turn.get("tool_name")
            messages.append(tool_result(call_id, text))
        else:
            calls = [_chat_call(call) for call in tables(turn.get("tool_calls"))]
            messages += reasoned(spoken(role, text, calls), string(turn.get("thinking")))
    return messages


def _chat_call(call: Json) -> Json:
    function = table(call.get("function"))
    return earlier_call(call.get("id"), function.get("name"), function.get("arguments"))


def from_chat(request: Json) -> Json:
    """Returns a chat completion as Ollama's /v1 route would hand it to /api/chat."""
    turns = CHAT.messages(request)
    tools = names_of_results(turns)
    native: Json = {
        "model": request.get("model"),
        "messages": [_native_turn(turn, tools.get(index, "")) for index, turn in enumerate(turns)],
        "options": OLLAMA_V1_DEFAULTS,
        "stream": CHAT.is_streamed(request),
    }
    stop = request.get("stop")
    values = {name: CHAT.setting(request, name) for name in _V1_SETTINGS}
    values["stop"] = [stop] if isinstance(stop, str) else stop
    values["schema"] = CHAT.schema(request)
    for name, value in values.items():
        if value is not None:
            native = OLLAMA_CHAT.with_setting(native, name, value)
    return native


def _native_turn(turn: Json, tool: str) -> Json:
    """Returns a chat message as /api/chat takes it: the content is a string, and each call's arguments an object.

    `tool` names the tool whose result it is. That and its reasoning go into the prompt, by some chat templates.
    """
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


OLLAMA_CHAT = ApiShape(
    "ollama-chat",
    route=lambda _: "/api/chat",
    route_pattern="/api/chat",
    knows=lambda request: bool(request.keys() & {"options", "keep_alive", "think"}),
    settings={
        "max_tokens": ("options.num_predict",),
        "window": ("options.num_ctx",),
        "repetition_penalty": ("options.repeat_penalty",),
        **dict.fromkeys(("schema", "json_mode"), ("format",)),
        **{name: (name,) for name in ("model", "messages", "tools", "stream")},
        **dict.fromkeys(("tool_choice", "stream_options"), ()),
    },
    other_settings=("options.{}",),
    messages=_messages,
    translator=OllamaChatReply,
    stop_words={"stop": "stop", "length": "length"},
    beside="/v1",
    streams_by_default=True,
    time_field="created_at",
)
OLLAMA_GENERATE = replace(
    OLLAMA_CHAT,
    name="ollama-generate",
    route=lambda _: "/api/generate",
    route_pattern="/api/generate",
    knows=lambda request: "prompt" in request and not request.keys() & {"messages", "max_tokens"},
    translator=OllamaGenerateReply,
)
