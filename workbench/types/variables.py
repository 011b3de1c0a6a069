"""Variables: the `{{name}}` in a prompt that stands for a value."""

import json
import re
from collections.abc import Mapping
from datetime import date, time
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from workbench.messages import say

_NAME = r"\w(?:[\w. -]{0,62}\w)?"
_VARIABLE = re.compile(rf"\{{\{{\s*(?P<variable>{_NAME})\s*\}}\}}")
_VARIABLE_OR_SLOT = re.compile(rf"{_VARIABLE.pattern}|\{{(?P<slot>\w+)\}}")


def _checked_name(name: str) -> str:
    if not re.fullmatch(_NAME, name):
        raise ValueError(say("presets.variable_name"))
    return name


def _as_text(value: object) -> object:
    """TOML, JSON and Python all let a value be typed without quotes."""
    if isinstance(value, date | time):
        return str(value)
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, int | float | list | dict) else value


TypedText = Annotated[str, BeforeValidator(_as_text)]
Variables = dict[Annotated[str, AfterValidator(_checked_name)], TypedText]


def names_in(text: str) -> list[str]:
    """Each name that stands in double braces, declared or not, in order."""
    return list(dict.fromkeys(_VARIABLE.findall(text)))


def fill(text: str, variables: Mapping[str, str], /, **slots: str) -> str:
    """Replaces each declared `{{name}}` and each given `{slot}` in one pass, so that no value is searched again."""

    def value(match: re.Match[str]) -> str:
        return variables.get(match["variable"], match[0]) if match["variable"] else slots.get(match["slot"], match[0])

    return _VARIABLE_OR_SLOT.sub(value, text)


def fill_all(value: Any, variables: Mapping[str, str]) -> Any:
    """Fills every text in a JSON value. A call's `arguments` may be JSON text, which has to stay valid."""
    if isinstance(value, list):
        return [fill_all(item, variables) for item in value]
    if isinstance(value, dict):
        return {
            key: fill_all(item, _escaped(variables) if key == "arguments" and isinstance(item, str) else variables)
            for key, item in value.items()
        }
    return fill(value, variables) if isinstance(value, str) and variables else value


def _escaped(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: json.dumps(value, ensure_ascii=False)[1:-1] for name, value in variables.items()}
