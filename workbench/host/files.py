"""Reading the user's text files in any usual encoding, and writing files without keys."""

import io
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from workbench.host import paths, privacy
from workbench.host.notices import notice
from workbench.host.scrubber import Scrubber
from workbench.messages import say
from workbench.types.errors import InputError, about

_SAMPLE_BYTES = 16 * 2**20
_UTF_8 = (None, "ascii", "utf-8", "utf-8-sig")


def read_text(path: Path, most_bytes: int) -> str:
    """Without a byte-order mark, and with plain line ends. Raises InputError, naming the file."""
    try:
        with _opened(path) as file:
            # A pipe has no size until it is read.
            text = None if path.stat().st_size > most_bytes else file.read(most_bytes + 1)
        if text is None or len(text) > most_bytes:
            raise InputError(say("files.too_large", megabytes=most_bytes // 2**20))
    except InputError as error:
        raise InputError(about(path.name, str(error))) from None
    return text


def read_lines(path: Path, most_chars: int) -> Iterator[str]:
    """One at a time. Raises InputError with the cause alone, since callers name the file in their own ways."""
    with _opened(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(most_chars), ""), 1):
            if len(line) == most_chars:
                raise InputError(say("files.long_line", number=number, megabytes=most_chars // 2**20))
            if "\0" in line:
                raise InputError(say("files.not_text"))
            yield line


def write_text(path: Path, pieces: Iterable[str]) -> None:
    """Without keys, and all or nothing: a kill or a full disk leaves what was there. Raises InputError.

    A file in the home is private. Elsewhere, a file that is written over keeps its mode.
    """
    try:
        if path.exists() and not path.is_file():
            return _write(path, pieces)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            draft = Path(scratch) / "draft"
            _write(draft, pieces)
            if path.exists():
                privacy.copy_access(path, draft)
            if paths.is_in_home(path):
                privacy.close_to_others(draft)
            draft.replace(path.resolve())
    except OSError as error:
        raise InputError(about(path, refusal(error))) from None


def refusal(error: OSError) -> str:
    """Why the system would not open or write a file."""
    match error:
        case FileNotFoundError():
            return say("files.missing")
        case IsADirectoryError():
            return say("files.is_a_folder")
        case PermissionError():
            return say("files.forbidden")
    return error.strerror or str(error)


def _write(path: Path, pieces: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(map(Scrubber().text, [pieces] if isinstance(pieces, str) else pieces))


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    import chardet

    try:
        with path.open("rb") as file:
            sample = file.read(_SAMPLE_BYTES)
            encoding = chardet.detect(
                sample, max_bytes=_SAMPLE_BYTES, encoding_era=chardet.EncodingEra.MODERN_WEB, compat_names=False
            )["encoding"]
            if encoding in _UTF_8:
                encoding = "utf-8-sig"
            else:
                notice(about(path.name, say("files.read_as", encoding=encoding)))
            yield io.TextIOWrapper(io.BufferedReader(_Rewound(sample, file)), encoding)
    except UnicodeError:
        raise InputError(say("files.not_text")) from None
    except OSError as error:
        raise InputError(refusal(error)) from None


class _Rewound(io.RawIOBase):
    """A file from its start again, which a pipe cannot do by seeking."""

    def __init__(self, start: bytes, rest: BinaryIO) -> None:
        self._start = io.BytesIO(start)
        self._rest = rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._start.read(len(buffer)) or self._rest.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
