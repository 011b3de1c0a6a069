"""Changing one thing in somebody else's request, in the terms of its own API."""

import json
from contextlib import suppress
from typing import Any

from workbench.backends.apis.values import string, table, tables
from workbench.capture.as_preset import messages_of, text_of
from workbench.diagnosis.request import CAP_FIELDS, cap_sent, schema_sent, stops_sent, tools_sent
from workbench.prompt.compose import written_calls
from workbench.types.preset import CallFormat
from workbench.types.record import Api
from workbench.types.schemas import Json

_TOOLS_AS_TEXT = (
    "You may call these tools:\n{tools}\n\nTo call one, reply with only:\n"
    '<tool_call>{"name": "NAME", "arguments": {...}}</tool_call>'
)


def with_setting(request: Json, api: Api, name: str, value: Any) -> Json:
    """`name` is as OpenAI has it. None takes the setting out."""
    if api.startswith("ollama"):
        native = {"max_tokens": "num_predict"}.get(name, name)
        return request | {"options": _with(table(request.get("options")), native, value)}
    for own in [field for field in CAP_FIELDS if field in request and name == "max_tokens"] or [name]:
        request = _with(request, own, value)
    return request


def is_streamed(request: Json, api: Api) -> bool:
    return bool(request.get("stream", api.startswith("ollama")))


def with_streaming(request: Json, api: Api, *, on: bool) -> Json:
    counts = {"include_usage": True} if on and api == "chat" else None
    return _with(request | {"stream": on}, "stream_options", counts)


def last_turn_only(request: Json) -> Json:
    """The system prompt, and all from the last user message on."""
    turns = tables(request.get("messages"))
    last = max((at for at, turn in enumerate(turns) if turn.get("role") == "user"), default=0)
    kept = [turn for at, turn in enumerate(turns) if at >= last or turn.get("role") in ("system", "developer")]
    return request | {"messages": kept} if turns else request


def tools_as_text(request: Json) -> Json:
    """With no `tools` field, the server's tool parser leaves the model's text alone."""
    listing = "\n".join(json.dumps(tool, ensure_ascii=False) for tool in tools_sent(request) or [])
    turns = [_as_text(turn) for turn in messages_of(request)]
    contract = turns.pop(0)["content"] + "\n\n" if turns and turns[0]["role"] == "system" else ""
    system = {"role": "system", "content": contract + _TOOLS_AS_TEXT.replace("{tools}", listing)}
    fields = ("tools", "functions", "tool_choice", "parallel_tool_calls")
    return {name: value for name, value in request.items() if name not in fields} | {"messages": [system, *turns]}


def for_ollama(request: Json) -> Json:
    """A chat completion as Ollama's own /v1 route would hand it to /api/chat."""
    names = ("temperature", "top_p", "seed", "frequency_penalty", "presence_penalty")
    options = {"temperature": 1.0, "top_p": 1.0} | {
        name: request[name] for name in names if request.get(name) is not None
    }
    options = _with(_with(options, "num_predict", cap_sent(request)), "stop", stops_sent(request) or None)
    native = {"model": request.get("model"), "messages": [*map(_for_ollama, messages_of(request))], "options": options}
    native = _with(_with(native, "tools", request.get("tools")), "format", schema_sent(request))
    return native | {"stream": is_streamed(request, "chat")}


def _for_ollama(turn: Json) -> Json:
    calls = []
    for call in tables(turn.get("tool_calls")):
        function = dict(table(call.get("function")))
        with suppress(ValueError):
            function["arguments"] = json.loads(string(function.get("arguments")))
        calls.append(call | {"function": function})
    return _with(turn | {"content": text_of(turn.get("content"))}, "tool_calls", calls or None)


def _as_text(turn: Json) -> Json:
    calls = tables(turn.get("tool_calls"))
    content = text_of(turn.get("content")) + (written_calls(calls, CallFormat()) if calls else "")
    return {"role": "user" if turn.get("role") == "tool" else turn.get("role"), "content": content}


def _with(fields: Json, name: str, value: Any) -> Json:
    return {key: own for key, own in fields.items() if key != name} if value is None else fields | {name: value}
