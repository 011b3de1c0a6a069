"""These functions build the chat messages that another API's request is read as."""

import json
from typing import Any

from workbench.backends.apis.values import string, table, tables
from workbench.types.schemas import Json


def spoken(role: Any, text: str, calls: list[Json] | None = None) -> list[Json]:
    """Returns a list of one chat message, or of none if the message would be empty."""
    if calls:
        return [{"role": role, "content": text, "tool_calls": calls}]
    return [{"role": role, "content": text}] if text else []


def reasoned(messages: list[Json], reasoning: str) -> list[Json]:
    """Returns the messages with the reasoning that the client sent back beside them, if it sent any."""
    return [message | {"reasoning": reasoning} for message in messages] if reasoning else messages


def earlier_call(id: Any, name: Any, arguments: Any) -> Json:
    """Returns an entry of `tool_calls` for a call in the conversation so far. Without an id, its name serves as one."""
    function = {"name": name, "arguments": json_text(arguments or {})}
    return {"id": string(id) or string(name), "type": "function", "function": function}


def tool_result(id: Any, text: str) -> Json:
    return {"role": "tool", "tool_call_id": string(id), "content": text}


def names_of_results(messages: list[Json]) -> dict[int, str]:
    """Returns the tool's name for each tool result, by the result's index. It is empty where nothing tells it."""
    names: dict[int, str] = {}
    unanswered: list[Json] = []
    for index, message in enumerate(messages):
        unanswered = tables(message.get("tool_calls")) or unanswered
        if message.get("role") not in ("tool", "function"):
            continue
        call_id = string(message.get("tool_call_id"))
        # A result that names its call by the tool's name, or not at all, answers the first call that fits.
        fitting = (call for call in unanswered if call_id in (call.get("id"), _tool_of(call), ""))
        call = next(fitting, None)
        if call is not None:
            unanswered.remove(call)
        names[index] = _tool_of(call or {}) or string(message.get("name"))
    return names


def _tool_of(call: Json) -> str:
    return string(table(call.get("function")).get("name"))


def json_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
