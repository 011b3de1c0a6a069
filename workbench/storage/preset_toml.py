"""This module writes a preset as TOML that people can read, and keeps the comments and layout of an earlier file."""

import re
from collections.abc import MutableMapping
from typing import Any

import tomlkit

from workbench.host.scrubber import Scrubber
from workbench.messages import say
from workbench.types.errors import InputError, about
from workbench.types.preset import Preset
from workbench.types.preset.migrations import FORMAT
from workbench.types.schemas import Json

_NEEDS_AN_ESCAPE = re.compile(r'[\x00-\x1f\x7f"\\]')


def to_toml(preset: Preset, original: str = "") -> str:
    """Returns the model and the settings that differ from the defaults, without keys, in the layout of `original`."""
    document = tomlkit.parse(original)
    scrubber = Scrubber()
    preset = scrubber.scrubbed(preset)
    changed: Json = {"format": FORMAT} | preset.model_dump(exclude_defaults=True, exclude={"name"})
    model = preset.backend.model_dump(include={"model", "quantisation"})
    changed["backend"] = model | changed.get("backend", {})
    _merge(document, changed, preset.model_dump(exclude={"name"}), "")
    return scrubber.text(tomlkit.dumps(document))


def _merge(table: MutableMapping[str, Any], changed: Json, everything: Json, path: str) -> None:
    """Updates only the entries whose value differs, so that a default which the user wrote out stays.

    `everything` holds all the table's settings, and `changed` those that must be written.
    """
    for key in list(table):
        if everything.get(key) is None:
            del table[key]
        elif isinstance(table[key], dict) and isinstance(everything[key], dict):
            _merge(table[key], changed.get(key, {}), everything[key], f"{path}{key}.")
        else:
            written = tomlkit.item(table[key]).unwrap()
            if written not in (everything[key], changed.get(key)):
                table[key] = _item(changed.get(key, everything[key]), path + key)
    for key, value in changed.items():
        if key not in table:
            table[key] = _item(value, path + key)


def _item(value: Any, path: str) -> Any:
    """Returns a value for tomlkit to write. Raises InputError for None, which TOML lacks."""
    if value is None:
        raise InputError(about(path, say("presets.null")))
    if isinstance(value, dict):
        return {key: _item(inner, f"{path}.{key}") for key, inner in value.items()}
    if isinstance(value, list):
        return [_item(inner, path) for inner in value]
    return _string(value) if isinstance(value, str) else value


def _string(text: str) -> Any:
    """Returns a string that stays readable: several lines as they are, and JSON without escaped quotes."""
    is_printable = text.replace("\n", "").isprintable()
    would_close_its_quotes = "'''" in text or text.endswith("'")
    if not is_printable or would_close_its_quotes:
        # tomlkit writes ESC as `\e`, which TOML 1.0 lacks.
        escaped = _NEEDS_AN_ESCAPE.sub(_escape, text)
        return tomlkit.value(f'"{escaped}"')
    if "\n" in text:
        return tomlkit.value(f"'''\n{text}'''")
    return tomlkit.string(text, literal='"' in text and "'" not in text)


def _escape(match: re.Match[str]) -> str:
    char = match[0]
    return "\\n" if char == "\n" else f"\\u{ord(char):04x}"
