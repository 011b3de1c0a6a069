"""This module reads the user's text files, and writes files without keys.

JSON, TOML and logs are Unicode, so their first bytes say how to read them. Only a spreadsheet's table needs a guess.
"""

import io
import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, TextIO

from workbench.host import paths, privacy
from workbench.host.notices import notice
from workbench.host.scrubber import Scrubber
from workbench.messages import say
from workbench.types.errors import InputError, about

BadBytes = Literal["replace", "strict"]
"""Bytes that are no character become U+FFFD, as suits a log that was cut. With `strict`, the file is refused."""

TABLE_SUFFIXES = (".csv", ".tsv")

_MEGABYTE = 2**20
_BUFFER_BYTES = 16 * _MEGABYTE
_LOST_CHARACTER = "\ufffd"
_WHOLE_PER_LOST = 3


def read_text(path: Path, most_bytes: int, bad_bytes: BadBytes = "replace") -> str:
    """Returns a file's text, without a byte-order mark and with plain line ends. Raises InputError, naming the file."""
    too_large = InputError(say("files.too_large", megabytes=most_bytes // _MEGABYTE))
    try:
        with opened(path, bad_bytes) as file:
            if path.stat().st_size > most_bytes:
                raise too_large
            text = file.read(most_bytes + 1)
        # A pipe has no size until it is read.
        if len(text) > most_bytes:
            raise too_large
    except InputError as error:
        raise InputError(about(path.name, str(error))) from None
    if bad_bytes == "replace" and _LOST_CHARACTER in text:
        lines_before = text.count("\n", 0, text.index(_LOST_CHARACTER))
        _notice_lost_character(path, lines_before + 1)
    return text


def read_lines(path: Path, most_chars: int) -> Iterator[str]:
    """Yields a file's lines. Raises InputError with the cause alone, since callers name the file in their own ways."""
    has_noticed = False
    with opened(path, "replace") as file:
        lines = iter(lambda: file.readline(most_chars), "")
        for number, line in enumerate(lines, 1):
            if len(line) == most_chars:
                raise InputError(say("files.long_line", number=number, megabytes=most_chars // _MEGABYTE))
            if "\0" in line:
                raise InputError(say("files.not_text"))
            if not has_noticed and _LOST_CHARACTER in line:
                _notice_lost_character(path, number)
                has_noticed = True
            yield line


def write_text(path: Path, pieces: Iterable[str]) -> None:
    """Writes a file without keys, all or nothing: a kill or a full disk leaves what was there. Raises InputError.

    A file in the home is private. Elsewhere, a file that is written over keeps its mode.
    """
    try:
        if path.exists() and not path.is_file():
            # A pipe or a device, such as /dev/stdout, cannot be replaced.
            _write(path, pieces)
            return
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
    """Says why the system would not open or write a file."""
    match error:
        case FileNotFoundError():
            return say("files.missing")
        case IsADirectoryError():
            return say("files.is_a_folder")
        case PermissionError():
            return say("files.forbidden")
    return error.strerror or str(error)


def _write(path: Path, pieces: Iterable[str]) -> None:
    if isinstance(pieces, str):
        pieces = [pieces]
    scrubber = Scrubber()
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(scrubber.text(piece) for piece in pieces)


@contextmanager
def opened(path: Path, bad_bytes: BadBytes) -> Iterator[TextIO]:
    """Opens a text file in its own encoding. Raises InputError with the cause alone."""
    try:
        with io.BufferedReader(io.FileIO(path), _BUFFER_BYTES) as file:
            yield io.TextIOWrapper(file, _encoding(path, file.peek()), bad_bytes)
    except UnicodeError:
        raise InputError(say("files.not_text")) from None
    except OSError as error:
        raise InputError(refusal(error)) from None


def _encoding(path: Path, start: bytes) -> str:
    """Returns the encoding of a file that starts with these bytes. A guess is named to the user."""
    if path.suffix.lower() not in TABLE_SUFFIXES:
        return json.detect_encoding(start)
    if _is_mostly_utf8(start):
        return "utf-8-sig"

    import chardet

    guess = chardet.detect(
        start, max_bytes=_BUFFER_BYTES, encoding_era=chardet.EncodingEra.MODERN_WEB, compat_names=False
    )
    encoding = guess["encoding"]
    if encoding is None or encoding in ("ascii", "utf-8", "utf-8-sig"):
        return "utf-8-sig"
    notice(about(path.name, say("files.read_as", encoding=encoding)))
    return encoding


def _is_mostly_utf8(start: bytes) -> bool:
    """Says whether the bytes are UTF-8 beyond ASCII, apart from a few cut characters, which would mislead a guess.

    Text in another encoding, read as UTF-8, loses more characters than it happens to form.
    """
    text = start.decode("utf-8", "replace")
    lost = text.count(_LOST_CHARACTER)
    ascii_length = len(text.encode("ascii", "ignore"))
    whole = len(text) - ascii_length - lost
    return whole > lost * _WHOLE_PER_LOST


def _notice_lost_character(path: Path, line_number: int) -> None:
    notice(about(path.name, say("files.lost_character", number=line_number)))
