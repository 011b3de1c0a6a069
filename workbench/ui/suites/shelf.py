"""This module keeps a browser tab's work on the Suites tab on disk, beside its drafts, to outlast the server."""

import logging
import secrets
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self, TypeVar

from pydantic import BaseModel

from workbench.evals.suites.rows import MAX_CHARS
from workbench.host import paths, privacy
from workbench.host.files import read_lines, write_text
from workbench.host.scrubber import scrubbed
from workbench.types.errors import WorkbenchError

_SHELVES_KEPT = 50
_UPLOADS = "uploads"


class Kept(BaseModel):
    """This is the base of each model that a shelf stores, as one JSON file."""

    format: Literal[1] = 1


_Kept = TypeVar("_Kept", bound=Kept)


class Shelf:
    """A shelf is the private folder in which one browser tab's work on the Suites tab is stored.

    A shelf without a folder stores nothing. A failed write is ignored, since the work is still in memory.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder
        self._known: dict[str, Kept] = {}
        """What was last read or written under each name, so that the same is not written again."""

    @classmethod
    def of(cls, visitor: str, desk_name: str, last_desk: str = "") -> Self:
        """Returns a browser tab's shelf. A tab with none starts with a copy of the shelf of `last_desk`."""
        folder = _folder_of(visitor, desk_name)
        if last_desk and not folder.exists():
            with suppress(OSError):
                shutil.copytree(_folder_of(visitor, last_desk), folder)
                folder.touch()
                _delete_oldest()
        return cls(folder)

    def close(self) -> None:
        """Makes the shelf keep nothing from now on, not even what a job that is ending still finds."""
        self._folder = None

    def read(self, name: str, default: _Kept) -> _Kept:
        """Gives what was last written under the name, or else the default."""
        kept = default
        try:
            if self._folder:
                file = self._folder / f"{name}.json"
                kept = default.model_validate_json(file.read_bytes())
        except FileNotFoundError:
            pass
        except (OSError, ValueError, WorkbenchError):
            logging.getLogger(__name__).exception("%s in %s could not be read", name, self._folder)
        self._known[name] = kept
        return kept

    def write(self, name: str, kept: Kept) -> None:
        """Writes only what has changed, and without keys."""
        if not self._folder or kept == self._known.get(name):
            return
        with suppress(OSError, WorkbenchError):
            privacy.make_folder(self._folder)
            write_text(self._folder / f"{name}.json", scrubbed(kept).model_dump_json())
            self._known[name] = kept
            _delete_oldest()

    def store_upload(self, source: Path) -> str:
        """Copies a folder's text files without keys. Gives the copy's name, or nothing if none could be made."""
        if not self._folder:
            return ""
        name = secrets.token_hex(8)
        copy = self._folder / _UPLOADS / name
        try:
            for file in filter(Path.is_file, source.rglob("*")):
                target = copy / file.relative_to(source)
                privacy.make_folder(target.parent)
                write_text(target, read_lines(file, MAX_CHARS))
        except (OSError, WorkbenchError):
            shutil.rmtree(copy, ignore_errors=True)
            return ""
        if not self._folder:
            # The visitor signed out meanwhile.
            # This deletes the shelf's whole folder, which the copying may have made again.
            shutil.rmtree(copy.parent.parent, ignore_errors=True)
        return name

    def upload_folder(self, name: str) -> Path | None:
        if not self._folder or not name:
            return None
        return self._folder / _UPLOADS / name

    def delete_upload(self, name: str) -> None:
        if folder := self.upload_folder(name):
            shutil.rmtree(folder, ignore_errors=True)


def delete_shelves(visitor: str) -> None:
    """Deletes the shelves of all of a visitor's tabs, also of tabs that were closed before the last restart."""
    for folder in _root().glob(f"{visitor}.*.suites"):
        shutil.rmtree(folder, ignore_errors=True)


def _delete_oldest() -> None:
    """Deletes the oldest shelves where there are too many. Those that hold no pairs go first."""
    folders = list(_root().glob("*.suites"))
    if len(folders) > _SHELVES_KEPT:
        folders.sort(key=lambda folder: ((folder / "pairs.json").exists(), folder.stat().st_mtime))
        for old in folders[:-_SHELVES_KEPT]:
            shutil.rmtree(old, ignore_errors=True)


def _folder_of(visitor: str, desk_name: str) -> Path:
    owner = f"{visitor}.{desk_name}" if visitor else desk_name
    return _root() / f"{owner}.suites"


def _root() -> Path:
    return paths.home() / "drafts"
