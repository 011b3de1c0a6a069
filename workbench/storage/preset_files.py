"""Presets as TOML: shipped, saved in the user's folder, or at a path."""

import os
import re
import tomllib
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

import tomlkit

from workbench.host import paths
from workbench.host.files import read_text, write_text
from workbench.types.errors import InputError, WorkbenchError
from workbench.types.preset import FORMAT, Preset
from workbench.types.schemas import Json

MAX_BYTES = 4 * 2**20


def preset_names() -> list[str]:
    return sorted(_files())


def load_preset(source: str | os.PathLike[str]) -> Preset:
    """The preset with this shipped or saved name, or at this path."""
    path = find_preset(str(source)) or Path(source).expanduser()
    if not os.path.isfile(path):  # noqa: PTH113 - unlike Path.is_file, it takes any text
        raise InputError(f"preset: {str(source)!r} is neither a file nor one of {', '.join(preset_names())}")
    return parse_preset(read_toml(path), path.name)


def shipped_preset(name: str) -> Preset:
    """Even where a saved one hides it."""
    return load_preset(paths.PRESETS / f"{name}.toml")


def find_preset(name: str) -> Path | None:
    return next((path for known, path in _files().items() if known.casefold() == name.casefold()), None)


def read_toml(path: Path) -> str:
    return read_text(path, MAX_BYTES)


def parse_preset(text: str, file_name: str) -> Preset:
    try:
        values = tomllib.loads(text)
        if not values:
            raise InputError("the file holds no settings")
        return Preset.checked(values | {"name": Path(file_name).stem})
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file_name}: not valid TOML: {error}") from None
    except RecursionError:
        raise InputError(f"{file_name}: nested too deeply") from None
    except InputError as error:
        raise InputError(f"{file_name}: {error}") from None


def to_toml(preset: Preset, original: str = "") -> str:
    """The settings that differ from the defaults. The comments and layout of `original` are kept."""
    document = tomlkit.parse(original)
    changed = {"format": FORMAT} | preset.model_dump(exclude_defaults=True, exclude={"name"})
    _merge(document, changed, preset.model_dump(exclude={"name"}), "")
    return tomlkit.dumps(document)


def check_name(name: str, field: str = "name") -> str:
    """Of a file in the user's folder, which it must not lead out of."""
    if not re.fullmatch(r"\w[\w .-]{0,63}", name):
        raise InputError(f"{field}: use up to 64 letters, digits, spaces, dots, hyphens or underscores")
    return name


def save_preset(preset: Preset, name: str, original: str = "") -> Path:
    """Write to the user's folder, all or nothing. A saved preset hides a shipped one of the same name."""
    check_name(name)
    text = to_toml(preset, original)
    folder = paths.home() / "presets"
    known = find_preset(name)
    path = folder / (known.name if known else f"{name}.toml")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise WorkbenchError(f"The preset could not be saved in {folder}: {error.strerror}") from None
    write_text(path, text)
    return path


def _files() -> dict[str, Path]:
    return {path.stem: path for folder in (paths.PRESETS, paths.home() / "presets") for path in folder.glob("*.toml")}


def _merge(table: MutableMapping[str, Any], changed: Json, everything: Json, path: str) -> None:
    """Touch only the entries whose value differs, so that a default which the user wrote out stays."""
    for key in list(table):
        if everything.get(key) is None:
            del table[key]
        elif isinstance(table[key], dict) and isinstance(everything[key], dict):
            _merge(table[key], changed.get(key, {}), everything[key], f"{path}{key}.")
        elif tomlkit.item(table[key]).unwrap() not in (everything[key], changed.get(key)):
            table[key] = _item(changed.get(key, everything[key]), path + key)
    for key, value in changed.items():
        if key not in table:
            table[key] = _item(value, path + key)


def _item(value: Any, path: str) -> Any:
    if value is None:
        raise InputError(f"{path}: TOML has no null; leave the key out")
    if isinstance(value, dict):
        return {key: _item(inner, f"{path}.{key}") for key, inner in value.items()}
    if isinstance(value, list):
        return [_item(inner, path) for inner in value]
    return _string(value) if isinstance(value, str) else value


def _string(text: str) -> Any:
    """Prompts stay readable: several lines as they are, and JSON without escaped quotes."""
    if not text.replace("\n", "").isprintable() or "'''" in text or text.endswith("'"):
        # tomlkit writes ESC as `\e`, which TOML 1.0 lacks.
        escaped = re.sub(r'[\x00-\x1f\x7f"\\]', lambda match: f"\\u{ord(match[0]):04x}", text)
        return tomlkit.value(f'"{escaped}"'.replace("\\u000a", "\\n"))
    if "\n" in text:
        return tomlkit.value(f"'''\n{text}'''")
    return tomlkit.string(text, literal='"' in text and "'" not in text)
