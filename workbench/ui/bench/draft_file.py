"""This module keeps a browser tab's unsaved drafts on disk, so that they also outlast the server.

Where a password is set, a visitor is the random name of one signed-in browser, and the names of its files begin with
it. Without a password, the visitor is the empty string.
"""

import json
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from workbench.host import paths, privacy
from workbench.host.files import write_text
from workbench.host.scrubber import scrubbed
from workbench.types.errors import WorkbenchError
from workbench.types.migrations import migrated
from workbench.ui.bench.draft import Typed
from workbench.ui.bench.drafts import Drafts

_FILES_KEPT = 50
_TYPED = "$typed"


class DraftFile:
    def __init__(self, desk_name: str, drafts: Drafts, visitor: str = "") -> None:
        # This is where the tab's file lies if it was written without a visitor.
        self._unowned_path = _path_of(desk_name, "")
        self._path = _path_of(desk_name, visitor)
        self._drafts = drafts
        self._visitor = visitor
        self._written: dict[str, Any] = {}

    def read(self, last_desk: str = "", *, page_stayed_open: bool = False) -> None:
        """Opens the stored drafts. A tab with no file starts with copies of those of the browser's `last_desk`.

        `page_stayed_open` says that the server was restarted under the open page.
        What the tab left without a visitor, before there was a password or in an earlier release, is taken over.
        """
        with suppress(OSError):
            self._unowned_path.replace(self._path)
        # The tab copies from `last_desk` only if it has no file, is newly opened, and has a desk to copy from.
        reads_own_file = self._path.exists() or page_stayed_open or not last_desk
        path = self._path if reads_own_file else _path_of(last_desk, self._visitor)
        try:
            values = json.loads(path.read_text(encoding="utf-8"), object_hook=_unpacked)
            self._resume(migrated(values, []), reads_own_file=reads_own_file)
            if not page_stayed_open:
                self._drafts.obey_launch()
        except FileNotFoundError:
            return
        except (OSError, ValueError, LookupError, WorkbenchError):
            logging.getLogger(__name__).exception("%s could not be read", path)
        else:
            self.write()

    def write(self) -> None:
        """Writes the drafts if they have changed. A full disk costs only this copy of what is in memory."""
        state = self._state()
        if state == self._written:
            return
        with suppress(OSError, WorkbenchError):
            privacy.make_folder(self._path.parent)
            write_text(self._path, json.dumps({"format": 1} | scrubbed(_packed(state))))
            self._written = state
            _delete_oldest()

    def _resume(self, stored: dict[str, Any], *, reads_own_file: bool) -> None:
        """Opens the stored drafts. Only the tab's own file decides which of them is on show."""
        launched_name = self._drafts.name
        self._drafts.resume(stored["forms"])
        # A save must still know which version the edits began with.
        for name, toml in stored.get("opened", {}).items():
            self._drafts.by_name[name].toml = toml
        if not reads_own_file:
            self._drafts.pick(launched_name)
        elif "current" in stored:
            self._drafts.reopen(stored["current"]["name"], stored["current"]["backend"])

    def _state(self) -> dict[str, Any]:
        """Returns what the file holds.

        `forms` has the unsaved drafts, and `opened` the TOML that each was opened from. `current` names the draft on
        show, with its backend.
        """
        drafts = self._drafts
        forms = {name: draft.form for name, draft in drafts.by_name.items() if draft.unsaved}
        backend = {key: drafts.current.form[key] for key in ("backend", "where")}
        opened = {name: drafts.by_name[name].toml for name in forms}
        return {"forms": forms, "opened": opened, "current": {"name": drafts.name, "backend": backend}}


def delete_drafts(visitor: str) -> None:
    """Deletes the drafts of all of a visitor's tabs, also of those that were closed before the last restart."""
    for path in _folder().glob(f"{visitor}.*.json"):
        with suppress(OSError):
            path.unlink()


def _delete_oldest() -> None:
    """Deletes the files beyond the limit. Those that hold no edited draft go first, and then the oldest."""
    files = list(_folder().glob("*.json"))
    surplus = len(files) - _FILES_KEPT
    if surplus > 0:
        files.sort(key=_worth_of)
        for path in files[:surplus]:
            path.unlink()


def _worth_of(path: Path) -> tuple[bool, float]:
    """Returns a sort key that puts files with no edited draft before the others, and older files before newer ones."""
    has_edited_draft = b'"forms": {}' not in path.read_bytes()
    return has_edited_draft, path.stat().st_mtime


def _path_of(desk_name: str, visitor: str) -> Path:
    return _folder() / (f"{visitor}.{desk_name}.json" if visitor else f"{desk_name}.json")


def _folder() -> Path:
    return paths.home() / "drafts"


def _packed(value: Any) -> Any:
    """Returns the value with each `Typed` in it as `{"$typed": text}`, since JSON would make it a plain string.

    A `Typed` is text as the user entered it in a control, which has not yet been read as a value.
    """
    if isinstance(value, dict):
        return {key: _packed(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_packed, value))
    return {_TYPED: str(value)} if isinstance(value, Typed) else value


def _unpacked(table: dict[str, Any]) -> Any:
    return Typed(table[_TYPED]) if table.keys() == {_TYPED} else table
