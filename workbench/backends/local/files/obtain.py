"""This module finds, downloads or converts a model. Processes that want the same one do that work only once."""

import shutil
from pathlib import Path

from filelock import Timeout

from workbench.backends.local.files.source import (
    OnHub,
    Slot,
    Tell,
    clear_leftovers,
    locate,
    refusal,
    slot_for,
    split_parts,
)
from workbench.messages import say
from workbench.types.errors import WorkbenchError, about


def obtain(model: str, quantisation: str, tell: Tell, *, requantise: bool = False) -> Path:
    """Returns the GGUF file to load. Raises InputError or WorkbenchError."""
    source = locate(model)
    if isinstance(source, Path) and not source.is_dir():
        if not source.is_file():
            raise refusal(say("models.not_a_file", path=str(source)))
        source = Path(split_parts(str(source))[0])
        if not requantise:
            return source
    elif isinstance(source, Path) and not (source / "config.json").is_file():
        raise refusal(say("models.no_config", path=str(source)))
    try:
        clear_leftovers(source)
        slot = slot_for(source, quantisation)
        return slot.finished() or _fill(slot, source, quantisation, tell)
    except OSError as error:
        raise WorkbenchError(
            about("backend.model", say("models.set_up_failed", model=model, cause=str(error)))
        ) from None


def _fill(slot: Slot, source: Path | OnHub, quantisation: str, tell: Tell) -> Path:
    """Makes the slot's file under its lock, unless another process has made it meanwhile."""
    slot.folder.mkdir(parents=True, exist_ok=True)
    lock = slot.lock()
    try:
        lock.acquire(blocking=False)
    except Timeout:
        tell(say("models.waiting"), None)
        lock.acquire()
    try:
        slot.scratch.mkdir(exist_ok=True)
        return slot.finished() or _make(slot, source, quantisation, tell)
    finally:
        shutil.rmtree(slot.scratch, ignore_errors=True)
        lock.release()


def _make(slot: Slot, source: Path | OnHub, quantisation: str, tell: Tell) -> Path:
    """Downloads, converts and quantises as needed, and returns the GGUF file. One from the hub is used as it is."""
    # These are slow to import, and needed only once for a model.
    from workbench.backends.local.files import convert, hub, quantise

    if isinstance(source, OnHub):
        tell(say("models.looking_up", repo=source.repo), None)
        fetched = hub.Repository(source).fetch(quantisation, tell)
        name = source.repo
    else:
        fetched = source
        name = source.name
    # `whole` is the model before it is quantised. `result` gets its final name only once it is complete.
    whole = slot.scratch / "whole"
    result = slot.scratch / "result"
    if fetched.is_file() and isinstance(source, OnHub):
        result.write_text(str(fetched.absolute()), "utf-8")
        result.replace(slot.pointer)
        return fetched
    if fetched.is_file():
        whole = fetched
    else:
        convert.write_gguf(fetched, name, whole, tell)
    quantise.quantise(whole, result, quantisation, tell)
    return result.replace(slot.converted)
