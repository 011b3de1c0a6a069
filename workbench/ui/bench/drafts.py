"""A draft for each preset that was opened, so that picking another loses nothing."""

from collections.abc import Mapping
from itertools import count
from pathlib import Path

from workbench.host import paths
from workbench.messages import say
from workbench.storage.preset_files import find_preset, parse_preset, preset_names, read_toml, save_preset
from workbench.types.errors import InputError, about
from workbench.types.options import with_options
from workbench.types.preset import Preset
from workbench.ui.bench.draft import Draft, Form, names_no_backend
from workbench.ui.launch import Launch


class Drafts:
    def __init__(self, launch: Launch) -> None:
        self._options, self.name = launch.options, launch.preset.name
        self._was_asked_for = launch.is_specific
        path = find_preset(self.name)
        first = self._from_file(path, launch.preset) if path else Draft(launch.preset)
        if launch.replay:
            first.form = first.form | {"where": first.form["where"] | {"kind": "replay", "replay": launch.replay.id}}
        self.by_name = {self.name: first}

    @property
    def current(self) -> Draft:
        return self.by_name[self.name]

    def names(self) -> list[str]:
        return sorted({*preset_names(), *self.by_name})

    def pick(self, name: str) -> None:
        """By name alone: a path here would let a visitor read files."""
        known = self.by_name.get(name)
        path = find_preset(name)
        if known is None and path is None:
            raise InputError(about("preset", say("bench.no_such_preset", name=name)))
        if path and (known is None or (not known.unsaved and known.toml != read_toml(path))):
            self.by_name[name] = self._from_file(path)
        self.by_name[name].adopt_backend(self.current)
        self.name = name

    def resume(self, forms: Mapping[str, Form]) -> None:
        """Opens the drafts that an earlier server kept. What this one was started with wins, and Undo leads back."""
        first, launched = self.name, self.current.form
        for name, form in forms.items():
            if name not in self.by_name and not find_preset(name):
                self.by_name[name] = Draft(Preset(name=name))
            self.pick(name)
            self.current.resume(form)
        if self._was_asked_for:
            self.name = first
            self.current.resume(launched)

    def holds(self, draft: Draft) -> bool:
        return draft in self.by_name.values()

    def take_up(self, draft: Draft) -> None:
        """Makes it the current one. A new one gets a name that nothing else has."""
        if not self.holds(draft):
            wanted, taken = draft.value("name") or "new", {name.casefold() for name in self.names()}
            names = (wanted if number == 1 else f"{wanted} {number}" for number in count(1))
            name = next(name for name in names if name.casefold() not in taken)
            self.by_name[name], draft.form = draft, draft.form | {"name": name}
        self.name = next(name for name, known in self.by_name.items() if known is draft)

    def add(self, preset: Preset, toml: str = "", *, keeps_backend: bool = False) -> None:
        follows = names_no_backend(preset) and not keeps_backend
        draft = Draft(with_options(preset, self._options) if follows else preset, toml, follows=follows)
        draft.adopt_backend(self.current)
        self.take_up(draft)

    def add_file(self, path: Path) -> None:
        toml = read_toml(path)
        self.add(parse_preset(toml, path.name), toml)

    def as_opened(self, preset: Preset) -> Preset:
        """With the backend that it would run on here."""
        draft = Draft(with_options(preset, self._options), follows=names_no_backend(preset))
        draft.adopt_backend(self.current)
        return draft.preset()

    def save(self) -> Path:
        """Under the name in the draft. The preset that it was opened as then opens from its own file again."""
        draft = self.current
        preset = draft.preset()
        path = save_preset(preset, preset.name.strip(), draft.toml)
        del self.by_name[self.name]
        if other := self.by_name.get(path.stem):
            other.replace(preset)
        draft = self.by_name[path.stem] = other or draft
        self.name, draft.toml = path.stem, read_toml(path)
        draft.mark_saved()
        return path

    def _from_file(self, path: Path, preset: Preset | None = None) -> Draft:
        toml = read_toml(path)
        own = parse_preset(toml, path.name)
        follows = path.parent == paths.PRESETS or names_no_backend(own)
        return Draft(preset or with_options(own, self._options), toml, saved=True, follows=follows)
