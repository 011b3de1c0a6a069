"""A preset as controls. Each control is bound to a dotted path, so the form is the only state of what is edited."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import gradio as gr
from gradio.components import Component

from workbench.types.errors import InputError
from workbench.types.preset import Preset
from workbench.ui.bench.codecs import AS_IS, NUMBER, UNSET, Codec
from workbench.ui.widgets import Values, panel

_C = TypeVar("_C", bound=Component)


class _Switch(NamedTuple):
    box: gr.Checkbox
    path: str
    off: Any
    suggestion: Any


class Form:
    def __init__(self, preset: Preset) -> None:
        self._first = preset.model_dump()
        self._fields: dict[str, tuple[Component, Codec]] = {}
        self._switches: list[_Switch] = []
        self.headings: dict[str, tuple[str, gr.HTML]] = {}
        """By path: the title above an editor, which also shows its tokens, notes and errors."""

    @property
    def components(self) -> list[Component]:
        return [control for control, _ in self._fields.values()] + [switch.box for switch in self._switches]

    def place(self, path: str) -> Component:
        """Shows a control that was made with `render=False`."""
        control, _ = self._fields[path]
        control.render()  # type: ignore[no-untyped-call]
        return control

    def controls_under(self, section: str, but: Collection[str]) -> list[Component]:
        named = ((path.partition("."), control) for path, (control, _) in self._fields.items())
        return [control for (head, _, key), control in named if head == section and key not in but]

    def first(self, path: str, codec: Codec = AS_IS) -> Any:
        """What a control starts with."""
        return codec.show(self._shown(self._first, path))

    def bind(self, path: str, control: _C, codec: Codec = AS_IS) -> _C:
        self._fields[path] = control, codec
        return control

    def heading(self, path: str, title: str) -> None:
        self.headings[path] = title, panel()

    def text(self, path: str, label: str, codec: Codec = AS_IS, **props: Any) -> gr.Textbox:
        props = {"max_lines": 12, "min_width": 90, "elem_classes": "mono", **props}
        return self.bind(path, gr.Textbox(self.first(path, codec), label=label, **props), codec)

    def editor(self, path: str, title: str, **props: Any) -> gr.Textbox:
        self.heading(path, title)
        props = {"show_label": False, "container": False, "lines": 2, **props}
        return self.text(path, title, **props)

    def number(self, path: str, label: str, placeholder: str = "unset") -> gr.Textbox:
        return self.text(path, label, NUMBER, placeholder=placeholder, max_lines=1)

    def check(self, path: str, label: str, info: str | None = None, **props: Any) -> gr.Checkbox:
        return self.bind(path, gr.Checkbox(self.first(path), label=label, info=info, min_width=120, **props))

    def choice(self, path: str, label: str, choices: Any, **props: Any) -> gr.Radio:
        return self.bind(path, gr.Radio(list(choices), value=self.first(path), label=label, **props))

    def several(self, path: str, label: str, choices: Any, **props: Any) -> gr.CheckboxGroup:
        return self.bind(path, gr.CheckboxGroup(list(choices), value=self.first(path), label=label, **props))

    @contextmanager
    def switch(self, label: str, info: str, path: str, *, off: Any, suggestion: Any) -> Iterator[None]:
        """A tick box for a setting that has no such flag. The controls inside show only while it is on."""
        with gr.Column(elem_classes="switch"):
            box = gr.Checkbox(_at(self._first, path) != off, label=label, info=info)
            self._switches.append(_Switch(box, path, off, suggestion))
            with gr.Column(elem_classes="settings"):
                yield

    def values(self, preset: Preset) -> Values:
        tree = preset.model_dump()
        values: Values = {box: _at(tree, path) != off for box, path, off, _ in self._switches}
        return values | {
            control: codec.show(self._shown(tree, path)) for path, (control, codec) in self._fields.items()
        }

    def changes(self, values: Values) -> dict[str, Any]:
        """For `Preset.edited`. Raises InputError, naming the field."""
        changes = {}
        for path, (control, codec) in self._fields.items():
            try:
                changes[path] = codec.read(values[control])
            except ValueError as error:
                raise InputError(f"{path}: {error}") from None
        changes |= {path: off for box, path, off, _ in self._switches if not values[box]}
        return {path: value for path, value in changes.items() if value is not UNSET}

    def _shown(self, tree: dict[str, Any], path: str) -> Any:
        """Behind a switch that is off stands a value that is worth switching on."""
        for _, switched, off, suggestion in self._switches:
            if f"{path}.".startswith(f"{switched}.") and _at(tree, switched) == off:
                return _at({"": suggestion}, path.removeprefix(switched))
        return _at(tree, path)


def _at(tree: Any, path: str) -> Any:
    return reduce(lambda table, key: (table or {}).get(key), path.split("."), tree)
