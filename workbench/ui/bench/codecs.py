"""This module says how a preset's values are written in the form's controls, and read back."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from workbench.types.preset import Preset
from workbench.types.schemas import read_json

UNSET = object()
"""This value leaves the setting at its default. A decode parameter is then not sent."""

_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_UNESCAPES = {escape: char for char, escape in _ESCAPES.items()}
_DEFAULTS = Preset().model_dump()


class Codec(NamedTuple):
    """This pair of functions turns a value into what its control shows, and typed text back into a value."""

    show: Callable[[Any], Any]
    read: Callable[[str], Any]
    """It raises ValueError for a text that is no such value."""


def _show_stops(stops: list[str] | None) -> str:
    return "\n".join(stop.translate(str.maketrans(_ESCAPES)) for stop in stops or [])


def _read_stops(text: str) -> list[str]:
    lines = filter(None, re.split(r"\r?\n", text))
    return [re.sub(r"\\[\\nrt]", lambda match: _UNESCAPES[match[0]], line) for line in lines]


def _show_json(value: Any) -> str:
    return "" if value in (None, {}) else json.dumps(value, ensure_ascii=False)


def _read_json(text: str) -> Any:
    return read_json(text) if text.strip() else UNSET


def _show_optional(value: Any) -> Any:
    return "" if value is None else value


def _read_optional(text: str) -> Any:
    return text if text.strip() else UNSET


_STOPS = Codec(_show_stops, _read_stops)
"""Stop strings stand one on a line, with a line break in one written as a backslash and `n`."""
_JSON = Codec(_show_json, _read_json)
_OPTIONAL = Codec(_show_optional, _read_optional)
_TEXT = Codec(show=lambda value: value or "", read=lambda text: text)


def codec_of(keys: tuple[str, ...]) -> Codec:
    """Returns the codec of the value that the keys lead to in a preset."""
    default: Any = _DEFAULTS
    for key in keys:
        default = default.get(key) if isinstance(default, dict) else None
    # Variables, tools' results and the rows of examples and messages have no default to tell their type.
    is_users_text = keys[0] in ("variables", "tool_results") or keys[-1] in ("input", "output", "content")
    if isinstance(default, str) or is_users_text:
        return _TEXT
    if isinstance(default, dict) or keys[-1] in ("calls", "tool_calls"):
        return _JSON
    return _STOPS if keys[-1] == "stop" else _OPTIONAL
