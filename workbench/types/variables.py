"""This module finds and fills variables: the `{{name}}` in a prompt that stands for a value."""

import json
import re
from collections.abc import Mapping
from datetime import date, time
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from workbench.messages import say

_NAME = r"\w(?:[\w. -]{0,62}\w)?"  # parcel, order.id or first name
_VARIABLE = re.compile(r"\{\{\s*(?P<variable>" + _NAME + r")\s*\}\}")  # {{ parcel }}
_SLOT = r"\{(?P<slot>\w+)\}"  # {tools}
_VARIABLE_OR_SLOT = re.compile(f"{_VARIABLE.pattern}|{_SLOT}")


def _checked_name(name: str) -> str:
    if not re.fullmatch(_NAME, name):
        raise ValueError(say("presets.variable_name"))
    return name


def _as_text(value: object) -> object:
    """Returns a value as text, since TOML, JSON and Python all let one be typed without quotes."""
    if isinstance(value, date | time):
        return str(value)
    if isinstance(value, int | float | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return value


TypedText = Annotated[str, BeforeValidator(_as_text)]
Variables = dict[Annotated[str, AfterValidator(_checked_name)], TypedText]


def names_in(text: str) -> list[str]:
    """Returns each name that stands in double braces, declared or not, in order."""
    return list(dict.fromkeys(_VARIABLE.findall(text)))


def fill(text: str, variables: Mapping[str, str], /, **slots: str) -> str:
    """Replaces each declared `{{name}}` and each given `{slot}` in one pass, so that no value is searched again."""

    def value(match: re.Match[str]) -> str:
        if match["variable"]:
            return variables.get(match["variable"], match[0])
        return slots.get(match["slot"], match[0])

    return _VARIABLE_OR_SLOT.sub(value, text)


def fill_all(value: Any, variables: Mapping[str, str]) -> Any:
    """Fills every text in a JSON value. A call's `arguments` may be JSON text, which has to stay valid."""
    if isinstance(value, list):
        return [fill_all(item, variables) for item in value]
    if isinstance(value, dict):
        filled = {}
        for key, item in value.items():
            is_json_text = key == "arguments" and isinstance(item, str)
            filled[key] = fill_all(item, _escaped(variables) if is_json_text else variables)
        return filled
    if isinstance(value, str) and variables:
        return fill(value, variables)
    return value


def _escaped(variables: Mapping[str, str]) -> dict[str, str]:
    """Returns the values as they are written inside a JSON string."""
    return {name: json.dumps(value, ensure_ascii=False)[1:-1] for name, value in variables.items()}
