"""How a preset's values are written in the form's controls, and read back."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from workbench.types.preset import Preset
from workbench.types.schemas import read_json

UNSET = object()
"""Leaves the setting at its default; a decode parameter is then not sent."""

_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_UNESCAPES = {escape: char for char, escape in _ESCAPES.items()}
_DEFAULTS = Preset().model_dump()


class Codec(NamedTuple):
    show: Callable[[Any], Any]
    read: Callable[[str], Any]
    """Raises ValueError."""


def _show_stops(stops: list[str] | None) -> str:
    return "\n".join(stop.translate(str.maketrans(_ESCAPES)) for stop in stops or [])


def _read_stops(text: str) -> list[str]:
    lines = filter(None, re.split(r"\r?\n", text))
    return [re.sub(r"\\[\\nrt]", lambda match: _UNESCAPES[match[0]], line) for line in lines]


_STOPS = Codec(_show_stops, _read_stops)
_JSON = Codec(
    lambda value: "" if value in (None, {}) else json.dumps(value, ensure_ascii=False),
    lambda text: read_json(text) if text.strip() else UNSET,
)
_OPTIONAL = Codec(lambda value: "" if value is None else value, lambda text: text if text.strip() else UNSET)
_TEXT = Codec(lambda value: value or "", lambda text: text)


def codec_of(keys: tuple[str, ...]) -> Codec:
    """By the keys that lead to the value in a preset."""
    default: Any = _DEFAULTS
    for key in keys:
        default = default.get(key) if isinstance(default, dict) else None
    if (
        isinstance(default, str)
        or keys[0] in ("variables", "tool_results")
        or keys[-1] in ("input", "output", "content")
    ):
        return _TEXT
    if isinstance(default, dict) or keys[-1] in ("calls", "tool_calls"):
        return _JSON
    return _STOPS if keys[-1] == "stop" else _OPTIONAL
