"""A browser tab's unsaved drafts on disk, so that they also outlast the server."""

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
from workbench.ui.bench.draft import Form, Typed
from workbench.ui.bench.drafts import Drafts

_FILES_KEPT = 50
_TYPED = "$typed"


class DraftFile:
    def __init__(self, desk_name: str, drafts: Drafts, visitor: str = "") -> None:
        self._unowned_path = _folder() / f"{desk_name}.json"
        self._path = _folder() / f"{visitor}.{desk_name}.json" if visitor else self._unowned_path
        self._drafts = drafts
        self._written: dict[str, Form] = {}

    def read(self) -> None:
        """What the tab left without a visitor, before there was a password or in an earlier release, is taken over."""
        with suppress(OSError):
            self._unowned_path.replace(self._path)
        try:
            stored = migrated(json.loads(self._path.read_text(encoding="utf-8"), object_hook=_unpacked), [])
            self._drafts.resume(stored["forms"])
            self._written = stored["forms"]
        except FileNotFoundError:
            pass
        except (OSError, ValueError, LookupError, WorkbenchError):
            logging.getLogger(__name__).exception("%s could not be read", self._path)

    def write(self) -> None:
        """The current draft comes last. A full disk costs only this copy, since the drafts are in memory too."""
        drafts = self._drafts
        names = sorted(drafts.by_name, key=lambda name: name == drafts.name)
        forms = {name: drafts.by_name[name].form for name in names if drafts.by_name[name].unsaved}
        if list(forms.items()) == list(self._written.items()):
            return
        with suppress(OSError, WorkbenchError):
            privacy.make_folder(self._path.parent)
            write_text(self._path, json.dumps({"format": 1, "forms": scrubbed(_packed(forms))}))
            self._written = forms
            for old in sorted(self._path.parent.glob("*.json"), key=lambda path: path.stat().st_mtime)[:-_FILES_KEPT]:
                old.unlink()


def delete_drafts(visitor: str) -> None:
    """Deletes the drafts of all of a visitor's tabs, also of those that were closed before the last restart."""
    for path in _folder().glob(f"{visitor}.*.json"):
        with suppress(OSError):
            path.unlink()


def _folder() -> Path:
    return paths.home() / "drafts"


def _packed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _packed(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_packed, value))
    return {_TYPED: str(value)} if isinstance(value, Typed) else value


def _unpacked(table: dict[str, Any]) -> Any:
    return Typed(table[_TYPED]) if table.keys() == {_TYPED} else table
