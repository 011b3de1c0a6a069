"""The saved versions of the draft's preset, each with its figures and how it differs from the draft."""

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
        presets = {
            version: self._drafts.as_opened(load_preset(version.source))
            for version in versions(self._drafts.name)[:_LISTED]
        }
        return [VersionRow(version, preset, list(figures_for(preset))) for version, preset in presets.items()]

    def context(self) -> dict[str, Any]:
        rows = self.rows()
        compared = next((row.preset for row in rows if row.version.number == self._compared), None)
        changes = compared and preset_changes(compared, self._drafts.current.preset())
        return {"rows": rows, "compared": self._compared, "changes": changes}

    @action
    def compare(self, number: int) -> None:
        self._compared = None if self._compared == number else number

    @action
    def restore(self, number: int) -> None:
        """What the draft held is one Undo away."""
        draft = self._drafts.current
        draft.replace(self._drafts.as_opened(restore(self._drafts.name, number)))
        draft.toml = read_toml(preset_path(self._drafts.name))
        draft.mark_saved()
        self.notice = say("bench.versions.restored", number=number)
