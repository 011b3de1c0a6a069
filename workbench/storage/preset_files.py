"""This module finds, reads and saves preset files: shipped ones, those in the user's folder, and any at a path."""

import os
import re
import shutil
import tomllib
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from workbench.host import paths, privacy
from workbench.host.files import read_text, refusal, write_text
from workbench.host.notices import notice
from workbench.host.scrubber import BLANK, scrubbed
from workbench.messages import say
from workbench.storage.preset_toml import to_toml
from workbench.types.errors import InputError, WorkbenchError, about
from workbench.types.preset import Preset

MAX_BYTES = 4 * 2**20
_NAME_CHARS = 64


class NameTaken(InputError):
    """A save would replace a preset, or a version of one, that the saver did not start from."""


def preset_names() -> list[str]:
    return sorted(_files())


def load_preset(source: str | os.PathLike[str]) -> Preset:
    """Returns the preset with this shipped or saved name, or at this path. `NAME@2` is its second saved version."""
    path = preset_path(source)
    return parse_preset(read_toml(path), path.name)


def preset_path(source: str | os.PathLike[str]) -> Path:
    path = find_preset(str(source)) or Path(source).expanduser()
    if not os.path.isfile(path):  # noqa: PTH113 - unlike Path.is_file, it takes any text
        raise InputError(about("preset", say("presets.unknown", source=str(source), names=preset_names())))
    return path


def shipped_preset(name: str) -> Preset:
    """Returns a shipped preset, even where a saved one hides it."""
    return load_preset(paths.PRESETS / f"{name}.toml")


def find_preset(name: str) -> Path | None:
    """Returns the file of the preset or version with this name, in any case."""
    files = _all_version_files() if "@" in name else _files()
    for known_name, path in files.items():
        if known_name.casefold() == name.casefold():
            return path
    return None


def read_toml(path: Path) -> str:
    """Returns a preset's text. One that is not Unicode is refused, since its prompt would be run and saved garbled."""
    return read_text(path, MAX_BYTES, "strict")


def parse_preset(text: str, file_name: str) -> Preset:
    try:
        if values := tomllib.loads(text):
            return Preset.checked(values | {"name": Path(file_name).stem})
        problem: str = say("presets.empty")
    except tomllib.TOMLDecodeError as error:
        problem = say("presets.not_toml", problem=str(error))
    except RecursionError:
        problem = say("presets.too_deep")
    except InputError as error:
        problem = str(error)
    raise InputError(about(file_name, problem))


def check_name(name: str, field: str = "name") -> str:
    """Returns a name for a file in the user's folder. Raises InputError for one that could lead out of it."""
    if not re.fullmatch(r"\w[\w .-]*", name) or len(name) > _NAME_CHARS:
        raise InputError(about(field, say("presets.bad_name")))
    return name


def save_preset(preset: Preset, name: str, original: str = "", *, replace: bool = False) -> Path:
    """Writes to the user's folder, as the name's next version. A saved preset hides a shipped one of the same name.

    `original` is the text of the file that the preset was opened from. If the name now holds anything else, this
    raises NameTaken unless it is told to `replace` that. What is replaced is kept as a version.
    """
    check_name(name)
    text = to_toml(preset, original)
    folder = _versions_folder().parent
    try:
        with privacy.lock(_versions_folder() / "lock"):
            existing = find_preset(name)
            path = folder / (existing.name if existing else f"{name}.toml")
            # The file is unseen if it holds neither what the saver started from nor what is being saved.
            is_unseen = existing is not None and read_toml(existing) not in (original, text)
            if is_unseen and not replace:
                raise _name_taken(path.stem, original)
            if existing and (existing == path or is_unseen):
                # It may have been edited by hand, or saved before versions were kept.
                _keep_version(existing)
            write_text(path, text)
            _keep_version(path)
    except OSError as error:
        raise WorkbenchError(say("presets.not_saved", folder=str(folder), why=refusal(error))) from None
    notice_blanks(preset)
    return path


def save_beside(preset: Preset, name: str) -> Path:
    """Saves without asking or replacing. If another preset has the name, this one gets `NAME-2`, and so on."""
    numbers = count(2)
    free_name = name
    while True:
        try:
            return save_preset(preset, free_name)
        except NameTaken:
            suffix = f"-{next(numbers)}"
            free_name = name[: _NAME_CHARS - len(suffix)] + suffix


def notice_blanks(preset: Preset) -> None:
    """Says which settings lose a key when the preset is written."""
    fields = list(_differing(preset.model_dump(), scrubbed(preset).model_dump(), ""))
    if fields:
        notice(say("presets.key_left_out", fields=fields, blank=BLANK))


def _differing(before: Any, after: Any, path: str) -> Iterator[str]:
    """Yields the dotted paths at which two values differ."""
    if isinstance(before, dict) and isinstance(after, dict) and before.keys() == after.keys():
        for key in before:
            yield from _differing(before[key], after[key], f"{path}.{key}")
    elif before != after:
        yield path.removeprefix(".")


def _name_taken(name: str, original: str) -> NameTaken:
    is_outdated = any(read_toml(path) == original for path in version_files(name).values())
    return NameTaken(say("presets.saved_since" if is_outdated else "presets.name_taken", name=name))


def version_files(name: str) -> dict[int, Path]:
    """Returns a saved preset's versions by their numbers, the oldest first."""
    by_number = {}
    for source, path in _all_version_files().items():
        preset_name, _, number = source.rpartition("@")
        if preset_name and preset_name.casefold() == name.casefold() and number.isdecimal():
            by_number[int(number)] = path
    return dict(sorted(by_number.items()))


def _keep_version(path: Path) -> None:
    """Copies a preset's file as its next version, unless the latest one is the same."""
    text = read_toml(path)
    earlier = version_files(path.stem)
    latest = max(earlier, default=0)
    if not earlier or read_toml(earlier[latest]) != text:
        version = _versions_folder() / f"{path.stem}@{latest + 1}.toml"
        write_text(version, text)
        shutil.copystat(path, version)
        privacy.close_to_others(version)


def _versions_folder() -> Path:
    return paths.home() / "presets" / "versions"


def _all_version_files() -> dict[str, Path]:
    return _files_in(_versions_folder())


def _files() -> dict[str, Path]:
    """Returns every preset's file by its name. A saved preset hides a shipped one."""
    return _files_in(paths.PRESETS) | _files_in(paths.home() / "presets")


def _files_in(folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in folder.glob("*.toml")}
