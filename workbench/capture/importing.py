"""This module is the door for whatever a user attached to a report. It has the text read, and stores its runs."""

from pathlib import Path

from workbench.capture.as_preset import preset_for_user
from workbench.capture.paste import MAX_BYTES, read_paste
from workbench.host.files import read_text
from workbench.messages import say
from workbench.types.errors import InputError
from workbench.types.preset import Preset
from workbench.types.record import Run


def import_file(path: Path) -> list[Run]:
    return import_text(read_text(path, MAX_BYTES), path.name)


def import_text(text: str, name: str = "") -> list[Run]:
    """Stores the runs in a text and gives them, cut ones first. Raises InputError, naming the cause and the place."""
    return read_paste(text, name).stored()


def preset_from_paste(text: str, name: str = "captured") -> Preset:
    """Returns a preset for a request as JSON, curl or code, whose variables become the preset's. Raises InputError."""
    paste = read_paste(text)
    if paste.written and len(paste.exchanges) == 1:
        return preset_for_user(paste.written.request, name=name).edited({"variables": paste.written.variables})
    requests = [exchange.request for exchange in paste.exchanges if exchange.request]
    if not requests:
        raise InputError(say("capture.paste.no_request"))
    without_keys = paste.scrubber.scrubbed({"request": requests[-1]})
    return preset_for_user(without_keys["request"], name=name)
