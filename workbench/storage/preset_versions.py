"""This module lists the earlier versions of a saved preset, compares them, and goes back to one."""

from datetime import datetime
from difflib import unified_diff
from typing import NamedTuple

from workbench.messages import say
from workbench.storage.preset_files import load_preset, read_toml, save_preset, version_files
from workbench.storage.preset_toml import to_toml
from workbench.types.errors import InputError, about
from workbench.types.preset import Preset


class PresetVersion(NamedTuple):
    number: int
    source: str
    """This is `NAME@NUMBER`, which `load_preset` and every command take."""
    saved: datetime
    """The time is local."""


def versions(name: str) -> list[PresetVersion]:
    """Returns the versions of a saved preset, the latest first."""
    return [
        PresetVersion(number, path.stem, datetime.fromtimestamp(path.stat().st_mtime).astimezone())
        for number, path in reversed(version_files(name).items())
    ]


def without_version(source: str) -> str:
    """Returns `NAME` for `NAME@2`."""
    name, mark, number = source.rpartition("@")
    return name if mark and number.isdecimal() else source


def difference(before: Preset, after: Preset) -> list[str]:
    """Returns a unified diff of two presets' settings. It is empty where only names and comments differ."""
    old = to_toml(before).split("\n")
    new = to_toml(after).split("\n")
    return list(unified_diff(old, new, before.name, after.name, lineterm=""))


def restore(name: str, number: int) -> Preset:
    """Saves that version again as the latest, so that the ones after it stay."""
    path = version_files(name).get(number)
    if not path:
        raise InputError(about("version", say("presets.no_version", name=name, number=number)))
    saved_path = save_preset(load_preset(path), name, read_toml(path), replace=True)
    return load_preset(saved_path)
