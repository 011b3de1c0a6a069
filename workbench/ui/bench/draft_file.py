"""A browser tab's unsaved drafts on disk, so that they also outlast the server."""

import json
import logging
from contextlib import suppress
from typing import Any

from workbench.host import paths
from workbench.host.files import write_text
from workbench.host.scrubber import scrubbed
from workbench.types.errors import WorkbenchError
from workbench.types.migrations import migrated
from workbench.ui.bench.draft import Form, Typed
from workbench.ui.bench.drafts import Drafts

_FILES_KEPT = 50
_TYPED = "$typed"


class DraftFile:
    def __init__(self, desk_name: str, drafts: Drafts) -> None:
        self._path, self._drafts = paths.home() / "drafts" / f"{desk_name}.json", drafts
        self._written: dict[str, Form] = {}

    def read(self) -> None:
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
            self._path.parent.mkdir(parents=True, exist_ok=True)
            write_text(self._path, json.dumps({"format": 1, "forms": scrubbed(_packed(forms))}))
            self._written = forms
            for old in sorted(self._path.parent.glob("*.json"), key=lambda path: path.stat().st_mtime)[:-_FILES_KEPT]:
                old.unlink()


def _packed(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _packed(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_packed, value))
    return {_TYPED: str(value)} if isinstance(value, Typed) else value


def _unpacked(table: dict[str, Any]) -> Any:
    return Typed(table[_TYPED]) if table.keys() == {_TYPED} else table
