"""A preset as it is being edited: whatever was typed, valid or not, and every step back."""

from collections.abc import Mapping
from copy import deepcopy
from functools import partial
from typing import Any

from workbench.messages import say
from workbench.types.errors import InputError, about
from workbench.types.prefix import shared_length
from workbench.types.preset import DEFAULT_MODEL, BackendSettings, Preset
from workbench.ui.bench.codecs import UNSET, codec_of

Form = dict[str, Any]
"""A preset's values, and under `where` the backend's kind and a model for each kind. It is never changed in place."""

_MOST_STEPS = 500
_OF_THE_PRESET = ("margin", "stream", "extra")
"""The settings under `backend` that stay when the backend changes."""
_BACKEND_PATHS = frozenset(
    [f"backend.{name}" for name in BackendSettings.model_fields if name not in (*_OF_THE_PRESET, "model")]
    + ["where.kind", "where.local", "where.server", "where.replay"]
)


class Typed(str):
    """Text as it stands in a control, not yet read as a value."""


class Draft:
    def __init__(self, preset: Preset, toml: str = "", *, saved: bool = False, follows: bool | None = None) -> None:
        """A draft that `follows` runs on the backend that was chosen last, until one is typed into it."""
        self.form = _form_of(preset)
        self.toml = toml
        """The preset's file, whose comments a save keeps."""
        self._follows = names_no_backend(preset) if follows is None else follows
        self._chosen = set() if self._follows else _backend_paths(self.form)
        """The backend's settings that the user chose, which go along to a draft that follows."""
        self._saved = self.form if saved else None
        self._past: list[Form] = []
        self._undone: list[Form] = []
        self._typing_in = ""
        self._read: tuple[Form, Preset] | None = None

    @property
    def unsaved(self) -> bool:
        return self.form != self._saved

    @property
    def can_undo(self) -> bool:
        return bool(self._past)

    @property
    def can_revert(self) -> bool:
        return self._saved is not None and self.unsaved

    @property
    def can_redo(self) -> bool:
        return bool(self._undone)

    def preset(self) -> Preset:
        """Raises InputError, naming the first bad field."""
        if self._read is None or self._read[0] is not self.form:
            self._read = self.form, _preset_of(self.form)
        return self._read[1]

    def holds(self, preset: Preset) -> bool:
        """However its values were typed."""
        try:
            return self.preset() == preset
        except InputError:
            return False

    def preset_with(self, changes: Mapping[str, Any]) -> Preset:
        """The preset with values laid over it for one use. The draft stays as it is."""
        return _preset_of(_with(self.form, changes)) if changes else self.preset()

    def value(self, path: str) -> Any:
        """What the path's control shows."""
        keys = _keys(path)
        value = _at(self.form, keys)
        return value if isinstance(value, Typed) else codec_of(keys).show(value)

    def type(self, path: str, value: str | bool | list[str]) -> None:
        """Typing on in one control is one step, and so is deleting on. So Undo brings back any text that was there."""
        if not isinstance(value, str):
            self.edit({path: value})
        elif value != (before := str(self.value(path))):
            manner = _manner(before, value)
            self._step(_with(self.form, {path: Typed(value)}), manner and f"{manner} {path}")

    def edit(self, changes: Mapping[str, Any]) -> None:
        """New values at dotted paths, as one step."""
        self._step(_with(self.form, changes))

    def replace(self, preset: Preset) -> None:
        self._step(_form_of(preset))

    def resume(self, form: Form) -> None:
        """Takes a form that an earlier server kept. Settings that it lacks get their defaults."""
        self._step(_merged(_form_of(Preset()), form))

    def revert(self) -> None:
        self._step(self._saved or self.form)

    def mark_saved(self) -> None:
        self._saved = self.form
        self._typing_in = ""

    def adopt_backend(self, other: "Draft") -> None:
        if self._follows and other._chosen:
            adopt = partial(_with, changes={path: _at(other.form, _keys(path)) for path in other._chosen})
            self.form, self._saved = adopt(self.form), self._saved and adopt(self._saved)
            self._past, self._undone = list(map(adopt, self._past)), list(map(adopt, self._undone))
            self._chosen |= other._chosen

    def undo(self) -> None:
        if self._past:
            self._undone.append(self.form)
            self.form = self._past.pop()
            self._typing_in = ""

    def redo(self) -> None:
        if self._undone:
            self._past.append(self.form)
            self.form = self._undone.pop()
            self._typing_in = ""

    def _step(self, form: Form, typing_in: str = "") -> None:
        if form == self.form:
            return
        if chosen := {path for path in _BACKEND_PATHS if _at(form, _keys(path)) != _at(self.form, _keys(path))}:
            self._follows = False
            self._chosen = self._chosen | chosen
        if self._undone:  # What was undone stays within reach of Undo.
            self._past += [self.form, *reversed(self._undone)]
        if not typing_in or typing_in != self._typing_in:
            self._past.append(self.form)
        self.form = form
        self._undone = []
        self._typing_in = typing_in
        del self._past[:-_MOST_STEPS]


def names_no_backend(preset: Preset) -> bool:
    return preset.backend == without_backend(preset).backend


def without_backend(preset: Preset) -> Preset:
    kept = preset.backend.model_dump(include=set(_OF_THE_PRESET))
    return preset.model_copy(update={"backend": BackendSettings(**kept)})


def _manner(before: str, after: str) -> str:
    """Empty where some text was replaced by other text."""
    if shared_length(before, after) + shared_length(before[::-1], after[::-1]) < min(len(before), len(after)):
        return ""
    return "adding" if len(after) > len(before) else "deleting"


def _backend_paths(form: Form) -> set[str]:
    """A preset that runs on a server has no say in the local model."""
    unused = {"where.local", "backend.quantisation"} if form["where"]["kind"] == "server" else {"where.server"}
    return set(_BACKEND_PATHS - unused)


def _form_of(preset: Preset) -> Form:
    model = preset.backend.model
    on_server = bool(preset.backend.base_url)
    models = {"local": DEFAULT_MODEL, "server": model} if on_server else {"local": model, "server": ""}
    return preset.model_dump() | {"where": {"kind": "server" if on_server else "local", "replay": ""} | models}


def _preset_of(form: Form) -> Preset:
    where = form["where"]
    values = _read({key: value for key, value in form.items() if key != "where"}, ())
    if where["kind"] != "server":
        values["backend"] |= {"model": str(where["local"]), "base_url": ""}
    elif values["backend"]["base_url"].strip():
        values["backend"] |= {"model": str(where["server"]), "lora": ""}
    else:
        raise InputError(about("backend.base_url", say("bench.address_missing")))
    return Preset.checked(values)


def _read(value: Any, keys: tuple[str, ...]) -> Any:
    if isinstance(value, dict):
        read = {key: _read(inner, (*keys, key)) for key, inner in value.items()}
        return {key: inner for key, inner in read.items() if inner is not UNSET}
    if isinstance(value, list):
        return [_read(inner, (*keys, str(index))) for index, inner in enumerate(value)]
    try:
        return codec_of(keys).read(str(value)) if isinstance(value, Typed) else value
    except ValueError as error:
        raise InputError(about(".".join(keys), str(error))) from None


def _merged(defaults: Any, values: Any) -> Any:
    if not (isinstance(defaults, dict) and isinstance(values, dict)):
        return values
    return defaults | {key: _merged(defaults.get(key), value) for key, value in values.items()}


def _keys(path: str) -> tuple[str, ...]:
    """The name of a variable or a tool may hold a dot."""
    return tuple(path.split(".", 1 if path.startswith(("variables.", "tool_results.")) else -1))


def _at(tree: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        if isinstance(tree, list):
            tree = {str(index): item for index, item in enumerate(tree)}
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree


def _with(form: Form, changes: Mapping[str, Any]) -> Form:
    form = deepcopy(form)
    for path, value in changes.items():
        keys = _keys("where." + form["where"]["kind"] if path == "backend.model" else path)
        if keys[:2] == ("decode", "tool") and form["decode"]["tool"] is None:
            form["decode"]["tool"] = deepcopy(form["decode"]["chat"])
        _put(form, keys, value)
    return form


def _put(form: Form, keys: tuple[str, ...], value: Any) -> None:
    table = _at(form, keys[:-1])
    if isinstance(table, Typed):  # JSON that was typed, such as the extra request fields.
        table = _read(table, keys[:-1])
        _put(form, keys[:-1], table := {} if table is UNSET else table)
    if not isinstance(table, dict):
        raise InputError(about(".".join(keys), say("common.no_such_setting")))
    table[keys[-1]] = value
