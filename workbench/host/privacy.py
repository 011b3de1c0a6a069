"""This module keeps what the workbench stores from the machine's other users, whatever the umask is.

Folders are 0700 and files 0600. Whoever stores something makes its folder and its lock here.
"""

import os
import stat
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import BaseFileLock, FileLock

_FILE_MODE = 0o600
_FOLDER_MODE = 0o700
_OTHERS = stat.S_IRWXG | stat.S_IRWXO
_STORED = ("runs.sqlite*", "evaluations.sqlite*", "drafts", "presets", "running", "suites", "tour")
"""Earlier releases let other users read these. Only they are made private, since a home may hold other files too."""


def make_folder(folder: Path) -> None:
    """Makes a private folder, and those above it that are missing. Raises OSError."""
    for level in [*reversed(folder.parents), folder]:
        if not level.is_dir():
            level.mkdir(_FOLDER_MODE, exist_ok=True)


def lock(path: Path, *, blocking: bool = True, thread_local: bool = True) -> BaseFileLock:
    """Gives a lock between processes, whose file and folder are private. Raises OSError."""
    make_folder(path.parent)
    return FileLock(path, mode=_FILE_MODE, blocking=blocking, thread_local=thread_local)


def close_to_others(path: Path) -> None:
    """Takes every right from the group and from others, where the system allows it.

    What a link leads to is not ours, and neither is a folder that everybody shares, such as /tmp.
    """
    with suppress(OSError):
        mode = path.lstat().st_mode
        # The sticky bit, S_ISVTX, marks a folder that everybody shares.
        is_ours = not stat.S_ISLNK(mode) and not mode & stat.S_ISVTX
        if is_ours and mode & _OTHERS:
            path.chmod(stat.S_IMODE(mode) & ~_OTHERS)


def close_home(home: Path) -> None:
    """Makes a home that exists already private, with what is stored in it."""
    if os.path.isdir(home):  # noqa: PTH112 - unlike Path.is_dir, it never raises
        close_to_others(home.resolve())
        _close_stored_files(home)


def copy_access(original: Path, replacement: Path) -> None:
    """Lets nobody read the replacement of a file who could not read the original. Raises OSError."""
    before = original.stat()
    mode = stat.S_IMODE(before.st_mode)
    if replacement.stat().st_gid != before.st_gid:
        try:
            # The -1 leaves the owner as it is, so that only the group changes.
            os.chown(replacement, -1, before.st_gid)
        except OSError:
            mode &= ~stat.S_IRWXG
    # A file system without modes, such as FAT, refuses.
    with suppress(PermissionError):
        replacement.chmod(mode)


@cache
def _close_stored_files(home: Path) -> None:
    """Closes what a home holds. Once in a process is enough, since what is stored later is private from the start."""
    for pattern in _STORED:
        for entry in home.glob(pattern):
            close_to_others(entry)
            if not entry.is_symlink():
                _close_contents(entry)


def _close_contents(top: Path) -> None:
    for folder, subfolders, files in os.walk(top):
        for name in subfolders + files:
            close_to_others(Path(folder, name))
