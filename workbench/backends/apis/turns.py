"""These functions build the chat messages that another API's request is read as."""

import json
from typing import Any

from workbench.backends.apis.values import string
from workbench.types.schemas import Json


def spoken(role: Any, text: str, calls: list[Json] | None = None) -> list[Json]:
    """Returns a list of one chat message, or of none if the message would be empty."""
    if calls:
        return [{"role": role, "content": text, "tool_calls": calls}]
    return [{"role": role, "content": text}] if text else []


def earlier_call(id: Any, name: Any, arguments: Any) -> Json:
    """Returns an entry of `tool_calls` for a call in the conversation so far. Without an id, its name serves as one."""
    function = {"name": name, "arguments": json_text(arguments or {})}
    return {"id": string(id) or string(name), "type": "function", "function": function}


def tool_result(id: Any, text: str) -> Json:
    return {"role": "tool", "tool_call_id": string(id), "content": text}


def json_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
