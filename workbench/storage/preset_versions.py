"""The earlier versions of a saved preset: listing them, comparing them, and going back to one."""

from datetime import datetime
from difflib import unified_diff
from typing import NamedTuple

from workbench.messages import say
from workbench.storage.preset_files import load_preset, read_toml, save_preset, to_toml, version_files
from workbench.types.errors import InputError, about
from workbench.types.preset import Preset


class PresetVersion(NamedTuple):
    number: int
    source: str
    """`NAME@NUMBER`, which `load_preset` and every command take."""
    saved: datetime
    """In local time."""


def versions(name: str) -> list[PresetVersion]:
    """The latest first."""
    return [
        PresetVersion(number, path.stem, datetime.fromtimestamp(path.stat().st_mtime).astimezone())
        for number, path in reversed(version_files(name).items())
    ]


def without_version(source: str) -> str:
    """`NAME` for `NAME@2`."""
    name, mark, number = source.rpartition("@")
    return name if mark and number.isdecimal() else source


def difference(before: Preset, after: Preset) -> list[str]:
    """The lines of a unified diff of their settings. It is empty where nothing but names and comments differ."""
    old, new = (to_toml(preset).split("\n") for preset in (before, after))
    return list(unified_diff(old, new, before.name, after.name, lineterm=""))


def restore(name: str, number: int) -> Preset:
    """Saves that version again as the latest, so that the ones after it stay."""
    if not (path := version_files(name).get(number)):
        raise InputError(about("version", say("presets.no_version", name=name, number=number)))
    return load_preset(save_preset(load_preset(path), name, read_toml(path), replace=True))
