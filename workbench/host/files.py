"""Reading and writing the user's text files."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from workbench.types.errors import InputError

_NOT_TEXT = "not UTF-8 text; save it again as UTF-8"


def read_text(path: Path, most_bytes: int) -> str:
    """Without a byte-order mark, and with plain line ends. Raises InputError, naming the file."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            # A pipe has no size until it is read.
            text = None if path.stat().st_size > most_bytes else file.read(most_bytes + 1)
    except UnicodeDecodeError:
        raise InputError(f"{path.name}: {_NOT_TEXT}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if text is None or len(text) > most_bytes:
        raise InputError(f"{path.name}: larger than the limit of {most_bytes // 2**20} MB")
    return text


def read_lines(path: Path, most_chars: int) -> Iterator[str]:
    """One at a time. Raises InputError with the cause alone, since callers name the file in their own ways."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(most_chars), ""), 1):
                if len(line) == most_chars:
                    raise InputError(f"line {number}: longer than {most_chars // 2**20} MB")
                if "\0" in line:
                    raise InputError(_NOT_TEXT)
                yield line
    except UnicodeDecodeError:
        raise InputError(_NOT_TEXT) from None
    except OSError as error:
        raise InputError(error.strerror) from None


def write_text(path: Path, pieces: Iterable[str]) -> None:
    """All or nothing, so that a kill or a full disk leaves what was there. Raises InputError, naming the file."""
    try:
        if path.exists() and not path.is_file():
            return _write(path, pieces)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            _write(Path(scratch) / "draft", pieces)
            (Path(scratch) / "draft").replace(path.resolve())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _write(path: Path, pieces: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines([pieces] if isinstance(pieces, str) else pieces)
