"""This module writes logged messages as chat messages, in whichever library's notation they were kept.

Any log can hold any notation, since most keep what the application handed them.
"""

from typing import Any

from workbench.backends.apis.turns import json_text, tool_result
from workbench.backends.apis.values import first_at, string, table, tables, text_of
from workbench.capture.logs.fields import decoded, given, word
from workbench.types.schemas import Json

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "chatbot": "assistant"}
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool", "AIMessageChunk")
_CALLS = ("tool_call", "tool-call", "tool_use", "function_call", "custom_tool_call")
_RESULTS = ("tool_call_response", "tool-result", "tool_result", "function_call_output", "custom_tool_call_output")
_THOUGHTS = ("reasoning", "thinking")
_TEXTS = ("", "text", "input_text", "output_text")


def is_message(value: Any) -> bool:
    """Says whether a value is a message, or an item of the Responses API, and not merely JSON that a model wrote."""
    fields = table(value)
    if fields.get("type") in (*_CALLS, *_RESULTS, *_THOUGHTS) or "lc" in fields:
        return True
    has_body = bool(fields.keys() & {"content", "parts", "tool_calls", "function_call", "data"})
    return has_body and ("role" in fields or fields.get("type") in _LANGCHAIN_TYPES)


def chat_messages(logged: Any, role: str = "user") -> list[Json]:
    """Returns the messages in a text, a message or a list of them. `role` is for those that name none."""
    messages: list[Json] = []
    for entry in logged if isinstance(logged, list) else [logged]:
        if isinstance(entry, list):
            messages += chat_messages(entry, role)
        elif isinstance(entry, str):
            messages.append({"role": role, "content": string(entry)})
        elif isinstance(entry, dict):
            messages += _messages_of(entry, role)
    return messages


def as_one(messages: list[Json]) -> Json:
    """Returns the pieces of one reply, such as its thought, its words and each call, as one message."""
    reply: Json = {"role": "assistant", "content": None}
    for message in messages:
        for name in ("content", "reasoning", "refusal"):
            if message.get(name) is not None:
                reply[name] = (reply.get(name) or "") + text_of(message[name])
        if message.get("tool_calls"):
            reply.setdefault("tool_calls", []).extend(message["tool_calls"])
    return reply


def with_replies_joined(messages: list[Json]) -> list[Json]:
    """Returns the messages with each call joined to the reply before it, which the Responses API lists apart."""
    joined: list[Json] = []
    for message in messages:
        follows_a_reply = bool(joined) and joined[-1]["role"] == "assistant"
        if follows_a_reply and message.get("tool_calls"):
            joined[-1] = as_one([joined[-1], message])
        else:
            joined.append(message)
    return joined


def unwrapped(entry: Json) -> Json:
    """Returns a message's own fields, which LangChain keeps under `kwargs` or `data`."""
    if "lc" in entry:
        path = entry.get("id")
        class_name = string(path[-1]) if isinstance(path, list) and path else ""
        return table(entry.get("kwargs")) | {"type": class_name.partition("Message")[0].lower()}
    if entry.get("type") in _LANGCHAIN_TYPES and isinstance(entry.get("data"), dict):
        return table(entry["data"]) | {"type": entry["type"]}
    return entry


def _messages_of(entry: Json, default_role: str) -> list[Json]:
    entry = unwrapped(entry)
    kind = entry.get("type")
    if kind in (*_CALLS, *_THOUGHTS, *_RESULTS):
        entry = {"role": "tool" if kind in _RESULTS else "assistant", "parts": [entry]}
    role = word(entry, "role") or (string(kind) if kind in _LANGCHAIN_TYPES else default_role)
    role = role.lower().removesuffix("messagechunk")
    message: Json = {"role": _ROLES.get(role, role), "content": None}
    body = first_at(entry, ("parts", "content", "text"))
    results = _add_parts(message, body) if _is_parts(body) else []
    if body is not None and not _is_parts(body):
        message["content"] = string(json_text(body))
    if calls := _calls_beside(entry):
        message["tool_calls"] = calls
    if reasoning := word(entry, "reasoning_content", "reasoning", "thinking", "additional_kwargs.reasoning_content"):
        message["reasoning"] = reasoning
    if refusal := word(entry, "refusal", "additional_kwargs.refusal"):
        message["refusal"] = refusal
    if message["role"] == "tool":
        message["tool_call_id"] = word(entry, "tool_call_id", "additional_kwargs.tool_call_id", "id")
    is_only_results = results and not message["content"] and "tool_calls" not in message
    return results if is_only_results else [*results, message]


def _is_parts(body: Any) -> bool:
    marks = {"type", "text", "functionCall", "function_call", "functionResponse", "function_response", "inlineData"}
    return isinstance(body, list) and all(isinstance(part, str) or marks & table(part).keys() for part in body)


def _add_parts(message: Json, parts: Any) -> list[Json]:
    """Writes the parts into the message, and returns the tools' results among them, which are messages themselves."""
    texts: list[str] = []
    images: list[Json] = []
    results: list[Json] = []
    for logged in parts:
        part = logged if isinstance(logged, dict) else {"text": logged}
        kind = word(part, "type")
        text = word(part, "text", "content", "thinking", "reasoning")
        if kind in _CALLS or given(part, "function_call"):
            message.setdefault("tool_calls", []).append(_call(part))
        elif kind in _RESULTS or given(part, "function_response"):
            results.append(_result(part))
        elif kind in _THOUGHTS or part.get("thought"):
            message["reasoning"] = message.get("reasoning", "") + (text or text_of(part.get("summary")))
        elif kind == "refusal":
            message["refusal"] = text or word(part, "refusal")
        elif kind in _TEXTS:
            texts.append(text)
        elif kind == "image_url":
            images.append(part)
    # A reply's parts are pieces of one text, and a prompt's are paragraphs.
    words = ("" if message["role"] == "assistant" else "\n").join(texts)
    message["content"] = [{"type": "text", "text": words}, *images] if images else words
    return results


def _calls_beside(entry: Json) -> list[Json]:
    """Returns the calls that stand beside a message's content, as the server wrote them if that was kept."""
    raw = tables(given(entry, "additional_kwargs.tool_calls"))
    parsed = tables(decoded(given(entry, "tool_calls"))) + tables(entry.get("invalid_tool_calls"))
    return [_call(call) for call in raw or parsed or tables([entry.get("function_call")])]


def _call(logged: Json) -> Json:
    """Returns an entry of `tool_calls`. Its arguments are None where the log left them out."""
    function = table(given(logged, "function", "function_call")) or logged
    arguments = first_at(function, ("arguments", "args", "input"))
    if logged.get("type") == "custom_tool_call":
        arguments = {"input": arguments}  # Such a tool takes free text, which is not broken JSON.
    return {
        "id": word(logged, "call_id", "tool_call_id", "id"),
        "type": "function",
        "function": {
            "name": word(function, "name", "tool_name"),
            "arguments": None if arguments is None else string(json_text(arguments)),
        },
    }


def _result(part: Json) -> Json:
    part = table(given(part, "function_response")) or part
    value = first_at(part, ("response", "result", "output", "content"))
    text = text_of(value) or string(json_text("" if value is None else value))
    return tool_result(word(part, "call_id", "tool_use_id", "tool_call_id", "id", "name"), text)
