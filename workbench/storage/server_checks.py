"""This module keeps the results of server checks, one JSON file for each. Their runs are in the history."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from workbench.host import paths, privacy
from workbench.host.files import read_text, refusal, write_text
from workbench.messages import say
from workbench.types.errors import InputError, about, name_the_field
from workbench.types.server_check import ServerCheck

_MOST_BYTES = 2**22
_ID = re.compile(r"check-[0-9a-f-]{1,64}")


def save(result: ServerCheck) -> None:
    """Raises InputError if the file cannot be written."""
    try:
        privacy.make_folder(_folder())
    except OSError as error:
        raise InputError(about(_folder(), refusal(error))) from None
    write_text(_folder() / f"{result.id}.json", result.model_dump_json())


def get(check_id: str) -> ServerCheck:
    """Returns the stored check with this id, or the latest of all for "last". Raises InputError."""
    if check_id == "last" and (last := next(latest_first(), None)):
        return last
    path = _folder() / f"{check_id}.json"
    if not _ID.fullmatch(check_id) or not path.is_file():
        raise InputError(about("check", say("check.not_stored", id=check_id)))
    return _read(path)


def latest_first() -> Iterator[ServerCheck]:
    """Yields the stored checks. A file that cannot be read is passed over."""
    for path in sorted(_folder().glob("check-*.json"), key=_stored_at, reverse=True):
        with suppress(InputError):
            yield _read(path)


def latest(base_url: str, model: str) -> ServerCheck | None:
    """Returns the last check that was made of this server and model."""
    return next((result for result in latest_first() if (result.base_url, result.model) == (base_url, model)), None)


def _folder() -> Path:
    return paths.home() / "checks"


def _stored_at(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return 0


def _read(path: Path) -> ServerCheck:
    try:
        return ServerCheck.model_validate_json(read_text(path, _MOST_BYTES, "strict"))
    except ValidationError as error:
        raise InputError(about(path.name, say("check.unreadable", problem=name_the_field(error)))) from None
