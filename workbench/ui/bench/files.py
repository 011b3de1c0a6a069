"""This module is the bar above the Bench's form, which picks, starts, saves, imports and exports presets."""

import json
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from workbench.backends.choose import open_backend
from workbench.capture.importing import preset_from_paste
from workbench.export.deploy import deployment
from workbench.host.scrubber import scrubbed
from workbench.messages import say
from workbench.storage.preset_files import NameTaken, notice_blanks
from workbench.storage.preset_toml import to_toml
from workbench.types.errors import InputError
from workbench.types.preset import Preset
from workbench.types.profiles import ProfileName
from workbench.types.schemas import Json
from workbench.ui.bench.versions import Versions
from workbench.ui.bench.workspace import Workspace
from workbench.ui.frame.desk import Desk, FieldValue
from workbench.ui.frame.panel import Panel, action, repeatable

_IN_THE_DRAFT = ("name", "description")
"""These controls of the bar edit the draft. The others are the panel's own fields."""


class PresetFiles(Panel):
    template = "bench/files"

    def __init__(self, desk: Desk, workspace: Workspace) -> None:
        super().__init__(desk, "bench.files", open="", pasted="", server="")
        self._workspace = workspace
        self.drafts = workspace.drafts
        self.versions = Versions(desk, workspace)
        self.proxy: Json = {}
        """The command that serves the preset which was exported last, and how to use it."""

    def value(self, name: str) -> Any:
        if name in _IN_THE_DRAFT:
            return self.drafts.current.value(name)
        return self.drafts.name if name == "preset" else super().value(name)

    def set(self, name: str, value: FieldValue) -> None:
        self.problem = None
        self.notice = ""
        self.remarks = []
        if name == "preset":
            self.drafts.pick(str(value))
        elif name in _IN_THE_DRAFT:
            self.drafts.current.type(name, value)
        else:
            super().set(name, value)

    def context(self) -> dict[str, Any]:
        return {
            "names": [(name, self._label_of(name)) for name in self.drafts.listed_names()],
            "draft": self.drafts.current,
            "servers": [name for name in get_args(ProfileName) if name != "auto"],
            "can_replace": isinstance(self.problem, NameTaken),
        }

    @action
    def toggle(self, drawer: str) -> None:
        """Opens a drawer under the bar, or closes it if it is open. The field `open` holds its name."""
        self.fields["open"] = "" if self.fields["open"] == drawer else drawer

    @action
    @repeatable
    def undo(self) -> None:
        self.drafts.current.undo()

    @action
    @repeatable
    def redo(self) -> None:
        self.drafts.current.redo()

    @action
    def revert(self) -> None:
        self.drafts.current.revert()

    @action
    def start_blank(self) -> None:
        self.drafts.add(Preset())
        self.fields["open"] = ""

    @action
    def start_from_paste(self) -> None:
        self.drafts.add(preset_from_paste(self.text("pasted")))
        self.fields |= {"open": "", "pasted": ""}  # The paste may hold a key.

    @action
    def save(self) -> None:
        self.notice = say("bench.saved", path=str(self.drafts.save()))

    @action
    def replace(self, name: str) -> None:
        """Saves over an existing preset, after Save was refused because its name is taken."""
        if name != self.text("name"):
            raise InputError(say("page.stale_button"))
        path = self.drafts.save(replace=True)
        self.notice = say("bench.replaced", path=str(path))

    @action
    def read_file(self, files: list[Path]) -> None:
        for path in files:
            self.drafts.add_file(path)

    @action
    def export_toml(self) -> None:
        preset = self._workspace.preset()
        self.desk.download(_file_name(preset, "toml"), to_toml(preset, self.drafts.current.toml))
        notice_blanks(preset)

    @action
    def export_deployment(self) -> None:
        preset = self._workspace.preset()
        server = next((name for name in get_args(ProfileName) if name == self.text("server")), None)
        backend = open_backend(preset.backend, self._workspace.keys.key(preset.backend))
        # None, for a size that is not known yet, is refused too.
        if self._workspace.preview().download != 0:
            raise InputError(say("bench.export_needs_model"))

        def work(stop: threading.Event) -> Iterator[Json]:
            # `prepare` works only while it is iterated. Its progress is not shown.
            list(backend.prepare(stop))
            yield deployment(preset, backend, server)

        def hand_over(export: Json) -> None:
            self.proxy = export["proxy"]
            text = json.dumps(scrubbed(export), indent=2, ensure_ascii=False)
            self.desk.download(_file_name(preset, "deploy.json"), text)

        self.start(say("bench.export_deployment"), work, hand_over)

    def _label_of(self, name: str) -> str:
        draft = self.drafts.by_name.get(name)
        return say("bench.unsaved", name=name) if draft and draft.unsaved else name


def _file_name(preset: Preset, suffix: str) -> str:
    return f"{preset.name.strip() or 'preset'}.{suffix}"
