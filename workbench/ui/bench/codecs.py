"""How a preset's values are written in the form's controls, and read back. Reading raises ValueError."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from workbench.types.schemas import Json, read_json

UNSET = object()
"""Leaves the setting at its default; a decode parameter is then not sent."""

_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_UNESCAPES = {escape: char for char, escape in _ESCAPES.items()}


class Codec(NamedTuple):
    show: Callable[[Any], Any]
    read: Callable[[Any], Any]


def _show_stops(stops: list[str] | None) -> str:
    return "\n".join(stop.translate(str.maketrans(_ESCAPES)) for stop in stops or [])


def _read_stops(text: str | None) -> list[str]:
    lines = filter(None, re.split(r"\r?\n", text or ""))
    return [re.sub(r"\\[\\nrt]", lambda match: _UNESCAPES[match[0]], line) for line in lines]


def _show_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if value else ""


def _read_json(text: str | None) -> Any:
    return read_json(text) if text and text.strip() else UNSET


def _show_messages(messages: list[Json]) -> str:
    return json.dumps(
        [m | {"tool_calls": _show_json(m["tool_calls"]), "tool_call_id": m["tool_call_id"] or ""} for m in messages]
    )


def _read_messages(text: str) -> list[Json]:
    return [
        message
        | {
            "tool_calls": read_json(message["tool_calls"]) if message["tool_calls"].strip() else None,
            "tool_call_id": message["tool_call_id"] or None,
        }
        for message in read_json(text)
    ]


AS_IS = Codec(lambda value: value, lambda value: UNSET if value is None else value)
NUMBER = Codec(lambda value: "" if value is None else str(value), lambda text: (text or "").strip() or UNSET)
STOPS = Codec(_show_stops, _read_stops)
JSON = Codec(_show_json, _read_json)
BLOCKS = Codec(json.dumps, read_json)
MESSAGES = Codec(_show_messages, _read_messages)
