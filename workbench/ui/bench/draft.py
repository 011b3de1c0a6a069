"""This module holds a preset as it is being edited: whatever was typed, valid or not, and every step back."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any, NamedTuple

from workbench.messages import say
from workbench.types.errors import InputError, about
from workbench.types.prefix import shared_length
from workbench.types.preset import DEFAULT_MODEL, BackendSettings, Preset
from workbench.ui.bench.codecs import UNSET, codec_of

Form = dict[str, Any]
"""A form holds a preset's values, and under `where` the backend's kind and a model for each kind.

It is never changed in place, so Undo can keep it.
"""

_MOST_STEPS = 500
_OF_THE_PRESET = ("margin", "stream", "extra")
"""These settings under `backend` belong to the preset, not to a model or server. They stay when the backend changes."""
# These paths of a form say where it runs. The model is among them as `where.local` and `where.server`.
_BACKEND_PATHS = frozenset(
    [f"backend.{name}" for name in BackendSettings.model_fields if name not in (*_OF_THE_PRESET, "model")]
    + ["where.kind", "where.local", "where.server", "where.replay"]
)


class Typed(str):
    """This is text as it stands in a control, not yet read as a value."""


class _CheckedForm(NamedTuple):
    form: Form
    preset: Preset


class Draft:
    def __init__(self, preset: Preset, toml: str = "", *, saved: bool = False, follows: bool | None = None) -> None:
        """Opens the preset for editing. `saved` says that it is as its file has it.

        A draft that `follows` has no backend of its own. It takes over the one that the user chose in the draft before
        it (see `adopt_backend`), until one of its own backend settings is edited. By default, a draft follows if its
        preset names no backend.
        """
        self.form = _form_of(preset)
        self.toml = toml
        """The preset's file, whose comments a save keeps."""
        self._follows = names_no_backend(preset) if follows is None else follows
        self._chosen = set() if self._follows else _backend_paths(self.form)
        """The paths of the backend's settings that the user chose, which go along to a draft that follows."""
        self._saved = self.form if saved else None
        self._past: list[Form] = []
        self._undone: list[Form] = []
        self._typing_in = ""
        """The control and the manner of the last step, if it was typing. More of the same joins that step."""
        self._checked: _CheckedForm | None = None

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
        """Returns the form as a preset. Raises InputError, naming the first bad field."""
        if self._checked is None or self._checked.form is not self.form:
            self._checked = _CheckedForm(self.form, _preset_of(self.form))
        return self._checked.preset

    def holds(self, preset: Preset) -> bool:
        """Says whether the form reads as this preset, however its values were typed."""
        try:
            return self.preset() == preset
        except InputError:
            return False

    def preset_with(self, changes: Mapping[str, Any]) -> Preset:
        """Returns the preset with values laid over it for one use. The draft stays as it is."""
        return _preset_of(_with(self.form, changes)) if changes else self.preset()

    def value(self, path: str) -> Any:
        """Returns what the path's control shows."""
        keys = _keys(path)
        value = _at(self.form, keys)
        return value if isinstance(value, Typed) else codec_of(keys).show(value)

    def type(self, path: str, value: str | bool | list[str]) -> None:
        """Puts what the user typed or picked into the form.

        A stretch of typing in one control is one step of Undo, and a stretch of deleting is another. So Undo brings
        back any text that was there.
        """
        if not isinstance(value, str):
            self.edit({path: value})
            return
        before = str(self.value(path))
        if value == before:
            return
        form = _with(self.form, {path: Typed(value)})
        if path == "prompt.tool_choice":
            form = _without_extra_tool_choice(form)
        manner = _manner(before, value)
        self._step(form, f"{manner} {path}" if manner else "")

    def edit(self, changes: Mapping[str, Any]) -> None:
        """Sets new values at dotted paths, as one step."""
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
        """Takes the backend that was chosen in the other draft, if this one follows. That is no edit, and no step."""
        if not self._follows or not other._chosen:
            return
        backend = {path: _at(other.form, _keys(path)) for path in other._chosen}
        self.form = _with(self.form, backend)
        if self._saved:
            self._saved = _with(self._saved, backend)
        self._past = [_with(form, backend) for form in self._past]
        self._undone = [_with(form, backend) for form in self._undone]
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
        """Makes `form` the current one, as a step that Undo can take back.

        If `typing_in` is the same as last time and not empty, the change joins the last step.
        """
        if form == self.form:
            return
        chosen = {path for path in _BACKEND_PATHS if _at(form, _keys(path)) != _at(self.form, _keys(path))}
        if chosen:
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
    """Says whether the preset leaves its model, its server and their settings at the defaults."""
    return preset.backend == without_backend(preset).backend


def without_backend(preset: Preset) -> Preset:
    """Returns the preset with its model, its server and their settings back at the defaults."""
    kept = preset.backend.model_dump(include=set(_OF_THE_PRESET))
    return preset.model_copy(update={"backend": BackendSettings(**kept)})


def _without_extra_tool_choice(form: Form) -> Form:
    """Drops `tool_choice` from the extra request fields, where a pasted request's would overrule the control."""
    try:
        extra = _read(form["backend"]["extra"], ("backend", "extra"))
    except InputError:
        # Half-typed JSON stays as it is. The form says what is wrong with it, and nothing runs.
        return form
    if not isinstance(extra, dict) or "tool_choice" not in extra:
        return form
    other_fields = {name: value for name, value in extra.items() if name != "tool_choice"}
    return _with(form, {"backend.extra": other_fields})


def _manner(before: str, after: str) -> str:
    """Returns "adding" or "deleting", or nothing where some text was replaced by other text."""
    same_at_start = shared_length(before, after)
    same_at_end = shared_length(before[::-1], after[::-1])
    if same_at_start + same_at_end < min(len(before), len(after)):
        return ""
    return "adding" if len(after) > len(before) else "deleting"


def _backend_paths(form: Form) -> set[str]:
    """Returns the backend's settings that a preset chose. One that runs on a server has no say in the local model."""
    unused = {"where.local", "backend.quantisation"} if form["where"]["kind"] == "server" else {"where.server"}
    return set(_BACKEND_PATHS - unused)


def _form_of(preset: Preset) -> Form:
    model = preset.backend.model
    if preset.backend.base_url:
        where = {"kind": "server", "replay": "", "local": DEFAULT_MODEL, "server": model}
    else:
        where = {"kind": "local", "replay": "", "local": model, "server": ""}
    return preset.model_dump() | {"where": where}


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
    """Returns the value at `keys` with all typed text in it read. Raises InputError, naming the field."""
    if isinstance(value, dict):
        read = {key: _read(inner, (*keys, key)) for key, inner in value.items()}
        return {key: inner for key, inner in read.items() if inner is not UNSET}
    if isinstance(value, list):
        return [_read(inner, (*keys, str(index))) for index, inner in enumerate(value)]
    if not isinstance(value, Typed):
        return value
    try:
        return codec_of(keys).read(str(value))
    except ValueError as error:
        raise InputError(about(".".join(keys), str(error))) from None


def _merged(defaults: Any, values: Any) -> Any:
    """Returns the values, with the defaults for whatever they lack at any depth."""
    if not (isinstance(defaults, dict) and isinstance(values, dict)):
        return values
    return defaults | {key: _merged(defaults.get(key), value) for key, value in values.items()}


def _keys(path: str) -> tuple[str, ...]:
    """Splits a dotted path. The name of a variable or a tool may itself hold a dot."""
    if path.startswith(("variables.", "tool_results.")):
        return tuple(path.split(".", 1))
    return tuple(path.split("."))


def _at(tree: Any, keys: tuple[str, ...]) -> Any:
    """Returns the value that the keys lead to, or None."""
    for key in keys:
        if isinstance(tree, list):
            tree = {str(index): item for index, item in enumerate(tree)}
        tree = tree.get(key) if isinstance(tree, dict) else None
    return tree


def _with(form: Form, changes: Mapping[str, Any]) -> Form:
    """Returns a copy of the form with new values at dotted paths."""
    form = deepcopy(form)
    for path, value in changes.items():
        # The form keeps a model for each kind of backend.
        keys = ("where", form["where"]["kind"]) if path == "backend.model" else _keys(path)
        # A profile for calls that is first edited starts as a copy of the one for chat.
        if keys[:2] == ("decode", "tool") and form["decode"]["tool"] is None:
            form["decode"]["tool"] = deepcopy(form["decode"]["chat"])
        _put(form, keys, value)
    return form


def _put(form: Form, keys: tuple[str, ...], value: Any) -> None:
    table_keys = keys[:-1]
    table = _at(form, table_keys)
    if isinstance(table, Typed):  # JSON that was typed, such as the extra request fields.
        table = _read(table, table_keys)
        if table is UNSET:
            table = {}
        _put(form, table_keys, table)
    if not isinstance(table, dict):
        raise InputError(about(".".join(keys), say("common.no_such_setting")))
    table[keys[-1]] = value
