"""This module lays options over a preset. The library and every command that runs a model take the same ones."""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict
from urllib.parse import urlsplit

from workbench.messages import say
from workbench.types.errors import InputError, about
from workbench.types.preset import Preset


class Options(TypedDict, total=False):
    """An option that is None leaves the preset's value."""

    model: str | Path | None
    base_url: str | None
    profile: str | None
    """The kind of server, by its name in `types/profiles.py`."""
    api_key_env: str | None
    context: int | None
    threads: int | None
    gpu_layers: int | None
    lora: str | Path | None
    max_tokens: int | Literal["auto"] | None
    thinking: int | Literal["on", "off"] | None
    temperature: float | None
    seed: int | None
    stop: str | Sequence[str] | None
    max_rounds: int | None
    retries: int | None
    variables: Mapping[str, Any] | None
    """Values for the variables that the preset declares."""
    settings: Mapping[str, Any] | None
    """Any other setting, by its dotted path in the preset."""


_DECODE_OPTIONS = ("max_tokens", "thinking", "temperature", "seed", "stop")
_OPTIONS_OF_TABLE = {
    "backend": ("model", "base_url", "profile", "api_key_env", "context", "threads", "gpu_layers", "lora"),
    "decode.chat": _DECODE_OPTIONS,
    "decode.tool": _DECODE_OPTIONS,
    "recovery": ("max_rounds", "retries"),
}


def typed(text: str) -> Any:
    """Returns a value as TOML reads it, or plain text where it is not TOML."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def with_options(preset: Preset, options: Options) -> Preset:
    """Returns a copy of the preset with the options laid over it. Raises InputError."""
    given = _given(options)
    settings = dict(given.get("settings", {}))
    with_settings = preset.edited(settings)
    changes = _by_dotted_path(given, has_tool_decoding=with_settings.decode.tool is not None)
    edited = with_settings.edited(changes)
    # Only the edited preset shows which server is meant, since a setting or an option may name it.
    presets_url = preset.backend.base_url
    if presets_url and _server_of(edited.backend.base_url) != _server_of(presets_url):
        # The preset's key and server profile were given for its own server. They are cleared first and the edits
        # are made again, so that a key or a profile among the edits still counts.
        cleared = {"backend.api_key_env": "", "backend.profile": "auto"}
        edited = preset.edited(cleared | settings).edited(changes)
    return edited.with_variables(given.get("variables", {}))


def _given(options: Options) -> dict[str, Any]:
    """Returns the options that are set, in the types that a preset takes."""
    if unknown := options.keys() - Options.__annotations__.keys():
        raise InputError(about(min(unknown), say("presets.no_such_option")))
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if isinstance(given.get("stop"), str):
        given["stop"] = [given["stop"]]
    if "lora" in given:
        given["lora"] = str(given["lora"])
    if "model" in given:
        model = str(given["model"])
        given["model"] = model
        is_a_local_file = model.lower().endswith(".gguf") and Path(model).expanduser().is_file()
        if is_a_local_file:
            given.setdefault("base_url", "")
    return given


def _by_dotted_path(given: Mapping[str, Any], *, has_tool_decoding: bool) -> dict[str, Any]:
    """Returns the settings that the options change. One for decoding goes to `decode.chat` and any `decode.tool`."""
    changes: dict[str, Any] = {}
    for table, names in _OPTIONS_OF_TABLE.items():
        if table == "decode.tool" and not has_tool_decoding:
            continue
        changes |= {f"{table}.{name}": given[name] for name in names if name in given}
    return changes


def _server_of(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc
