"""Presets as TOML: shipped, saved in the user's folder, or at a path."""

import os
import re
import shutil
import tomllib
from collections.abc import Iterator, MutableMapping
from itertools import count
from pathlib import Path
from typing import Any

import tomlkit

from workbench.host import paths, privacy
from workbench.host.files import read_text, refusal, write_text
from workbench.host.notices import notice
from workbench.host.scrubber import BLANK, Scrubber, scrubbed
from workbench.messages import say
from workbench.types.errors import InputError, WorkbenchError, about
from workbench.types.preset import FORMAT, Preset
from workbench.types.schemas import Json

MAX_BYTES = 4 * 2**20
_NAME_CHARS = 64


class NameTaken(InputError):
    """A save would replace a preset, or a version of one, that the saver did not start from."""


def preset_names() -> list[str]:
    return sorted(_files())


def load_preset(source: str | os.PathLike[str]) -> Preset:
    """The preset with this shipped or saved name, or at this path. `NAME@2` is a saved preset's second version."""
    path = preset_path(source)
    return parse_preset(read_toml(path), path.name)


def preset_path(source: str | os.PathLike[str]) -> Path:
    path = find_preset(str(source)) or Path(source).expanduser()
    if not os.path.isfile(path):  # noqa: PTH113 - unlike Path.is_file, it takes any text
        raise InputError(about("preset", say("presets.unknown", source=str(source), names=preset_names())))
    return path


def shipped_preset(name: str) -> Preset:
    """Even where a saved one hides it."""
    return load_preset(paths.PRESETS / f"{name}.toml")


def find_preset(name: str) -> Path | None:
    files = {path.stem: path for path in _versions_folder().glob("*.toml")} if "@" in name else _files()
    return next((path for known, path in files.items() if known.casefold() == name.casefold()), None)


def read_toml(path: Path) -> str:
    # A shipped preset is known to be UTF-8, which spares each command the detector's start.
    return path.read_text(encoding="utf-8") if path.parent == paths.PRESETS else read_text(path, MAX_BYTES)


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


def to_toml(preset: Preset, original: str = "") -> str:
    """The model, and the settings that differ from the defaults, without keys. It keeps the layout of `original`."""
    document = tomlkit.parse(original)
    scrubber = Scrubber()
    preset = scrubber.scrubbed(preset)
    changed: Json = {"format": FORMAT} | preset.model_dump(exclude_defaults=True, exclude={"name"})
    changed["backend"] = preset.backend.model_dump(include={"model", "quantisation"}) | changed.get("backend", {})
    _merge(document, changed, preset.model_dump(exclude={"name"}), "")
    return scrubber.text(tomlkit.dumps(document))


def check_name(name: str, field: str = "name") -> str:
    """Of a file in the user's folder, which it must not lead out of."""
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
            known = find_preset(name)
            path = folder / (known.name if known else f"{name}.toml")
            is_unseen = known is not None and read_toml(known) not in (original, text)
            if is_unseen and not replace:
                raise _name_taken(path.stem, original)
            if known and (known == path or is_unseen):
                # It may have been edited by hand, or saved before versions were kept.
                _keep_version(known)
            write_text(path, text)
            _keep_version(path)
    except OSError as error:
        raise WorkbenchError(say("presets.not_saved", folder=str(folder), why=refusal(error))) from None
    notice_blanks(preset)
    return path


def save_beside(preset: Preset, name: str) -> Path:
    """For a saver that cannot be asked: if another preset has the name, this one gets `NAME-2`, and so on."""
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
    if fields := list(_differing(preset.model_dump(), scrubbed(preset).model_dump(), "")):
        notice(say("presets.key_left_out", fields=fields, blank=BLANK))


def _differing(before: Any, after: Any, path: str) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(after, dict) and before.keys() == after.keys():
        for key in before:
            yield from _differing(before[key], after[key], f"{path}.{key}")
    elif before != after:
        yield path.removeprefix(".")


def _name_taken(name: str, original: str) -> NameTaken:
    is_outdated = any(read_toml(path) == original for path in version_files(name).values())
    return NameTaken(say("presets.saved_since" if is_outdated else "presets.name_taken", name=name))


def version_files(name: str) -> dict[int, Path]:
    """A saved preset's versions by their numbers, the oldest first."""
    named = ((path, *path.stem.rpartition("@")) for path in _versions_folder().glob("*@*.toml"))
    own = (
        (int(number), path)
        for path, stem, _, number in named
        if stem.casefold() == name.casefold() and number.isdecimal()
    )
    return dict(sorted(own))


def _keep_version(path: Path) -> None:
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
        raise InputError(about(path, say("presets.null")))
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
