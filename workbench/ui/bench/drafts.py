"""This module keeps a draft for each preset that was opened, so that picking another loses nothing."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from workbench.host import paths
from workbench.messages import language, say
from workbench.storage.preset_files import find_preset, load_preset, parse_preset, preset_names, read_toml, save_preset
from workbench.storage.preset_versions import without_version
from workbench.types.errors import InputError, about
from workbench.types.options import with_options
from workbench.types.preset import Preset
from workbench.ui.bench.draft import Draft, Form, names_no_backend
from workbench.ui.launch import Launch


def listed_presets() -> list[str]:
    """Returns the presets to pick from. The Chinese twin of a shipped one is listed only on the Chinese page."""
    if language() == "zh":
        return preset_names()
    twins = {path.stem for path in paths.PRESETS.glob("*-zh.toml") if find_preset(path.stem) == path}
    return [name for name in preset_names() if name not in twins]


def _is_behind_its_file(draft: Draft, path: Path) -> bool:
    """Says whether the file has changed under a draft that has no edits to lose."""
    return not draft.unsaved and draft.toml != read_toml(path)


class Drafts:
    def __init__(self, launch: Launch) -> None:
        self._options = launch.options
        self.name = launch.preset.name
        """The current draft's key in `by_name`. Typing a name in the form does not change it."""
        self._launch = launch
        path = find_preset(self.name)
        first = self._from_file(path, launch.preset) if path else Draft(launch.preset)
        if launch.replay:
            where = first.form["where"] | {"kind": "replay", "replay": launch.replay.id}
            first.form = first.form | {"where": where}
        self.by_name = {self.name: first}
        self._launched_form = first.form
        self._saved_as: dict[str, str] = {}
        """The name under which each draft was saved, by its name before. A page may still show the old one."""

    @property
    def current(self) -> Draft:
        return self.by_name[self.name]

    def names(self) -> list[str]:
        return sorted({*preset_names(), *self.by_name})

    def listed_names(self) -> list[str]:
        return sorted({*listed_presets(), *self.by_name})

    def pick(self, name: str) -> None:
        """Makes a preset's draft the current one. It takes only a name, since a path would let a visitor read files."""
        known = self.by_name.get(name)
        path = find_preset(name)
        if known is None and path is None:
            raise InputError(about("preset", say("bench.no_such_preset", name=name)))
        if path and (known is None or _is_behind_its_file(known, path)):
            self.by_name[name] = self._from_file(path)
        self.by_name[name].adopt_backend(self.current)
        self.name = name

    def return_to(self, name: str) -> bool:
        """Makes the draft that a page showed under this name the current one, and says whether it could."""
        if name not in self.by_name:
            name = self._saved_as.get(name, name)
        if name in self.by_name:
            self.name = name
        elif find_preset(name):
            self.pick(name)
        return self.name == name

    def resume(self, forms: Mapping[str, Form]) -> None:
        """Opens the drafts that an earlier server kept."""
        for name, form in forms.items():
            if name not in self.by_name and not find_preset(name):
                self.by_name[name] = Draft(Preset(name=name))
            self.pick(name)
            self.current.resume(form)

    def reopen(self, name: str, backend: Form) -> None:
        """Goes to the draft that was on show under an earlier server, with the backend that it followed there."""
        if self.return_to(name):
            # This draft only carries the stored backend, since `adopt_backend` takes one from another draft.
            followed = Draft(Preset())
            followed.resume(backend)
            self.current.adopt_backend(followed)

    def obey_launch(self) -> None:
        """Lays what the command asked for over a resumed draft, as a step that Undo can take back."""
        if not self._launch.is_specific:
            return
        self.name = self._launch.preset.name
        if self.current.form == self._launched_form:
            return
        # Options can be laid over the edits. A file from elsewhere, or a run to replay, takes their place.
        with suppress(InputError):
            by_name = with_options(load_preset(self.name), self._options) if find_preset(self.name) else None
            if by_name == self._launch.preset and not self._launch.replay:
                self.current.replace(with_options(self.current.preset(), self._options))
                return
        self.current.resume(self._launched_form)

    def holds(self, draft: Draft) -> bool:
        return draft in self.by_name.values()

    def take_up(self, draft: Draft) -> None:
        """Makes the draft the current one. A new one gets a name that nothing else has."""
        if not self.holds(draft):
            name = self._free_name(draft.value("name") or "new")
            self.by_name[name] = draft
            draft.form = draft.form | {"name": name}
        self.name = next(name for name, known in self.by_name.items() if known is draft)

    def add(self, preset: Preset, toml: str = "", *, keeps_backend: bool = False) -> None:
        """Opens the preset as a new draft. If it names no backend, it runs on the current one unless told not to."""
        follows = names_no_backend(preset) and not keeps_backend
        if follows:
            preset = with_options(preset, self._options)
        draft = Draft(preset, toml, follows=follows)
        draft.adopt_backend(self.current)
        self.take_up(draft)

    def namesake(self, preset: Preset) -> Draft | None:
        """Picks and returns the draft of the preset that this one is a version or a variant of, if there is one."""
        name = without_version(preset.name)
        if name not in self.names():
            return None
        self.pick(name)
        return self.current

    def add_file(self, path: Path) -> None:
        toml = read_toml(path)
        self.add(parse_preset(toml, path.name), toml)

    def as_opened(self, preset: Preset) -> Preset:
        """Returns the preset as it would open now: with the command's options, and any backend it follows."""
        draft = Draft(with_options(preset, self._options), follows=names_no_backend(preset))
        draft.adopt_backend(self.current)
        return draft.preset()

    def save(self, *, replace: bool = False) -> Path:
        """Saves the current draft under the name in its form. The preset it was opened as keeps its own file."""
        draft = self.current
        preset = draft.preset()
        path = save_preset(preset, preset.name.strip(), draft.toml, replace=replace)
        del self.by_name[self.name]
        self._saved_as[self.name] = path.stem
        if path.stem in self.by_name:
            # The draft that was saved over stays, so that Undo leads back to what it held.
            draft = self.by_name[path.stem]
            draft.replace(preset)
        self.by_name[path.stem] = draft
        self.name = path.stem
        draft.toml = read_toml(path)
        draft.mark_saved()
        return path

    def _free_name(self, wanted: str) -> str:
        """Returns the wanted name, with a number after it if it is taken."""
        taken = {name.casefold() for name in self.names()}
        name = wanted
        number = 1
        while name.casefold() in taken:
            number += 1
            name = f"{wanted} {number}"
        return name

    def _from_file(self, path: Path, preset: Preset | None = None) -> Draft:
        toml = read_toml(path)
        in_file = parse_preset(toml, path.name)
        follows = path.parent == paths.PRESETS or names_no_backend(in_file)
        return Draft(preset or with_options(in_file, self._options), toml, saved=True, follows=follows)
