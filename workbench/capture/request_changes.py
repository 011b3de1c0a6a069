"""This module lists where a preset would send something else than the request that it was made from.

The two requests are compared field by field, so a field that nobody thought of is listed too.
"""

import json
from collections.abc import Iterator
from typing import Any

from workbench.backends.apis.chat import CHAT
from workbench.backends.apis.request import cap_sent, stops_sent
from workbench.backends.apis.shape import SAMPLING, ApiShape
from workbench.backends.apis.values import string, table, tables, without
from workbench.backends.server.known_server import KnownServer
from workbench.backends.server.requests import ServerRequest
from workbench.host.scrubber import BLANK
from workbench.messages import say
from workbench.prompt.compose import compose_conversation
from workbench.prompt.steering import constraint
from workbench.prompt.toolset import Toolset
from workbench.prompt.turn import Turn
from workbench.types.preset import Preset
from workbench.types.schemas import Json

_LISTED = 12
"""At most so many differences are spelt out. The others are only counted."""
_VALUE_CHARS = 60
_DEEPEST = 8
_CARRIED_OVER = (*SAMPLING, "max_tokens", "stop", "tools", "tool_choice", "schema", "json_mode", "window")
"""These settings of another API's request survive when it becomes a preset."""
_CONVERSATION = ("messages", "input", "instructions", "system", "contents", "system_instruction", "prompt")
_MEDIA = ("image", "audio", "video", "file", "document", "inlinedata")


def request_changes(request: Json, shape: ApiShape, preset: Preset) -> list[str]:
    """Returns one sentence for each difference, and none where the preset sends the same request."""
    chat = shape.as_chat(request)
    changes = [] if chat is request else list(_lost_in_translation(request, shape))
    changes += _differences(_comparable(chat), _comparable(_request_of(preset)), "")
    if BLANK in str(request):
        changes.insert(0, say("capture.changed.key", blank=BLANK))
    if len(changes) > _LISTED:
        return [*changes[:_LISTED], say("capture.changed.more", count=len(changes) - _LISTED)]
    return changes


def _request_of(preset: Preset) -> Json:
    """Returns the preset's request to a server that refuses nothing. What a real one refuses is a run's warning."""
    toolset = Toolset.for_preset(preset)
    conversation = compose_conversation(preset, toolset, None)
    after_tool_result = bool(toolset.shown) and not preset.expects_call()
    turn = Turn(
        conversation.messages,
        preset.decode.chat,
        tools=conversation.tools,
        tool_choice="auto" if after_tool_result else preset.prompt.tool_choice,
        after_tool_result=after_tool_result,
        constraint=constraint(preset, toolset.shown, None),
        probabilities=preset.probabilities,
    )
    body = ServerRequest(turn, preset.backend, KnownServer(preset.backend).known).body
    prefill = [{"role": "assistant", "content": preset.remedies.prefill}] if preset.remedies.prefill else []
    return body | {"messages": body["messages"] + prefill, "chat_template_kwargs": preset.prompt.template_args}


def _comparable(chat: Json) -> Json:
    """Returns the request with one spelling for each thing, and without what the choice of a backend decides."""
    other_fields = without(chat, "model", "stream_options", *CHAT.paths("max_tokens"))
    return other_fields | {
        "messages": [turn | {"content": _content(turn.get("content"))} for turn in tables(chat.get("messages"))],
        "max_tokens": cap_sent(chat),
        "stop": stops_sent(chat),
        "stream": chat.get("stream") or None,
        "logprobs": chat.get("logprobs") or None,
        "tool_choice": None if chat.get("tool_choice") == "auto" else chat.get("tool_choice"),
    }


def _content(content: Any) -> Json:
    """Returns the text of a message, and beside it whatever else its parts hold."""
    if not isinstance(content, list):
        return {"text": content}
    parts = tables(content)
    fields: Json = {}
    for number, part in enumerate(parts):
        for name, value in without(part, "type", "text").items():
            fields[f"{number}.{name}"] = value
    texts = [string(part.get("text")) for part in parts]
    fields["text"] = "\n".join(text for text in texts if text)
    return fields


def _differences(asked: Any, sent: Any, path: str) -> Iterator[str]:
    """Yields a sentence for each field at which the captured request (`asked`) and the preset's (`sent`) differ."""
    if asked == sent or (_is_empty(asked) and _is_empty(sent)):
        return
    field = path.removeprefix(".").replace(".content.text", ".content")
    if _is_empty(sent):
        yield say("capture.changed.left_out", field=field)
    elif _is_empty(asked):
        yield say("capture.changed.added", field=field, sent=_brief(sent))
    elif isinstance(asked, dict) and isinstance(sent, dict):
        for name in asked | sent:
            yield from _differences(asked.get(name), sent.get(name), f"{path}.{name}")
    elif isinstance(asked, list) and isinstance(sent, list):
        yield from _differences(dict(enumerate(asked)), dict(enumerate(sent)), path)
    else:
        yield say("capture.changed.other", field=field, asked=_brief(asked), sent=_brief(sent))


def _lost_in_translation(request: Json, shape: ApiShape) -> Iterator[str]:
    """Yields a sentence for each of the fields of another API's request that a chat completion lacks."""
    yield say("capture.changed.as_chat")
    # Each path below ends in a dot, so that `startswith` matches whole names only. Once a field is listed as lost, the
    # fields inside it are not listed again.
    settings = [path for name in _CARRIED_OVER for path in shape.paths(name)]
    carried = tuple(_spelt_alike(path) + "." for path in (*settings, *_CONVERSATION, "model", "stream"))
    conversation = tuple(_spelt_alike(name) + "." for name in _CONVERSATION)
    listed: tuple[str, ...] = ()
    for path, value in _fields(request, "", _DEEPEST):
        alike = _spelt_alike(path) + "."
        if alike.startswith(conversation):
            is_lost = _is_media(path, value)
        else:
            is_lost = not any(alike.startswith(known) or known.startswith(alike) for known in carried)
        if is_lost and not alike.startswith(listed):
            listed += (alike,)
            yield say("capture.changed.left_out", field=path)


def _fields(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    """Yields each field that holds something, before the fields inside it."""
    inner = dict(enumerate(value)) if isinstance(value, list) else table(value)
    for name, item in inner.items():
        if depth and not _is_empty(item):
            yield f"{path}{name}", item
            yield from _fields(item, f"{path}{name}.", depth - 1)


def _is_media(path: str, value: Any) -> bool:
    """Says whether a part is media, by its type, as in `input_image`, or by its name, as in `inlineData`."""
    kind = string(table(value).get("type")) or _spelt_alike(path.rpartition(".")[2])
    return isinstance(value, dict | list) and any(word in kind for word in _MEDIA)


def _spelt_alike(path: str) -> str:
    """Returns one spelling of a path, since Gemini takes a field in snake case and in camel case."""
    return path.replace("_", "").lower()


def _is_empty(value: Any) -> bool:
    return value in (None, "", [], {})


def _brief(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _VALUE_CHARS else text[:_VALUE_CHARS] + "…"
