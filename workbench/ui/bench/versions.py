"""This module lists the saved versions of the draft's preset, with their figures and differences from the draft."""

from typing import Any, NamedTuple

from workbench.evals.measurements import figures_for
from workbench.messages import say
from workbench.storage.preset_files import load_preset, preset_path, read_toml
from workbench.storage.preset_versions import PresetVersion, restore, versions
from workbench.types.preset import Preset
from workbench.ui.bench.workspace import Workspace
from workbench.ui.frame.desk import Desk
from workbench.ui.frame.panel import Panel, action
from workbench.views.diff import preset_changes

_LISTED = 20


class VersionRow(NamedTuple):
    version: PresetVersion
    preset: Preset
    figures: list[str]


class Versions(Panel):
    template = "bench/versions"

    def __init__(self, desk: Desk, workspace: Workspace) -> None:
        super().__init__(desk, "bench.versions")
        self._drafts = workspace.drafts
        self._compared: int | None = None

    def rows(self) -> list[VersionRow]:
        rows = []
        for version in versions(self._drafts.name)[:_LISTED]:
            preset = self._drafts.as_opened(load_preset(version.source))
            rows.append(VersionRow(version, preset, list(figures_for(preset))))
        return rows

    def context(self) -> dict[str, Any]:
        rows = self.rows()
        compared = next((row.preset for row in rows if row.version.number == self._compared), None)
        changes = preset_changes(compared, self._drafts.current.preset()) if compared else None
        return {"rows": rows, "compared": self._compared, "changes": changes}

    @action
    def compare(self, number: int) -> None:
        self._compared = None if self._compared == number else number

    @action
    def restore(self, number: int) -> None:
        """Makes an earlier version the saved one, and opens it. What the draft held is one Undo away."""
        draft = self._drafts.current
        restored = restore(self._drafts.name, number)
        draft.replace(self._drafts.as_opened(restored))
        draft.toml = read_toml(preset_path(self._drafts.name))
        draft.mark_saved()
        self.notice = say("bench.versions.restored", number=number)
