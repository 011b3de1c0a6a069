"""The options that override a preset wherever a model runs."""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict
from urllib.parse import urlsplit

from workbench.messages import say
from workbench.types.errors import InputError, about
from workbench.types.preset import Preset


class Options(TypedDict, total=False):
    """None leaves the preset's value."""

    model: str | Path | None
    base_url: str | None
    profile: str | None
    api_key_env: str | None
    context: int | None
    threads: int | None
    gpu_layers: int | None
    lora: str | Path | None
    max_tokens: int | Literal["auto"] | None
    temperature: float | None
    seed: int | None
    stop: str | Sequence[str] | None
    max_rounds: int | None
    retries: int | None
    variables: Mapping[str, Any] | None
    """Values for the variables that the preset declares."""
    settings: Mapping[str, Any] | None
    """Any other setting, by its dotted path in the preset."""


_SECTIONS = {
    "backend": ("model", "base_url", "profile", "api_key_env", "context", "threads", "gpu_layers", "lora"),
    "decode": ("max_tokens", "temperature", "seed", "stop"),
    "recovery": ("max_rounds", "retries"),
}


def typed(text: str) -> Any:
    """A value as TOML reads it, and plain text where it is not TOML."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text


def with_options(preset: Preset, options: Options) -> Preset:
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if unknown := options.keys() - Options.__annotations__.keys():
        raise InputError(about(min(unknown), say("presets.no_such_option")))
    if isinstance(given.get("stop"), str):
        given["stop"] = [given["stop"]]
    if "lora" in given:
        given["lora"] = str(given["lora"])
    if "model" in given:
        given["model"] = str(given["model"])
        if given["model"].lower().endswith(".gguf") and Path(given["model"]).expanduser().is_file():
            given.setdefault("base_url", "")
    settings = dict(given.get("settings", {}))
    decode_profiles = ["decode.chat", "decode.tool"] if preset.edited(settings).decode.tool else ["decode.chat"]
    changes = {
        f"{table}.{name}": given[name]
        for section, names in _SECTIONS.items()
        for table in (decode_profiles if section == "decode" else [section])
        for name in names
        if name in given
    }
    edited = preset.edited(settings).edited(changes)
    if preset.backend.base_url and urlsplit(edited.backend.base_url)[:2] != urlsplit(preset.backend.base_url)[:2]:
        # The preset's key and profile were given for its own server.
        edited = preset.edited({"backend.api_key_env": "", "backend.profile": "auto"} | settings).edited(changes)
    return edited.with_variables(given.get("variables", {}))
