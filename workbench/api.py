"""Running a preset from Python."""

import os
import threading
from collections.abc import Generator
from typing import Unpack

from workbench.backends.choose import open_backend
from workbench.backends.server.keys import key_for
from workbench.engine.events import Event
from workbench.runs.saving import result, start
from workbench.storage.preset_files import load_preset
from workbench.types.options import Options, with_options
from workbench.types.preset import Preset
from workbench.types.record import Run

PresetSource = Preset | str | os.PathLike[str]


def stream(
    preset: PresetSource,
    input: str | None = None,
    *,
    api_key: str | None = None,
    send_anyway: bool = False,
    cancel: threading.Event | None = None,
    **options: Unpack[Options],
) -> Generator[Event]:
    """Run a preset and yield its events. The last is `Finished`, which holds the `Run`.

    `preset` is a name, a path or a `Preset`, and `input` replaces its own. `send_anyway` sends a prompt that leaves no
    budget. Setting `cancel` stops the run and keeps its text. Bad input raises `InputError`; a cut or failed run does
    not raise, so check `Run.outcome`.
    """
    chosen = with_options(preset if isinstance(preset, Preset) else load_preset(preset), options)
    chosen = chosen if input is None else chosen.edited({"input": input})
    key = api_key or key_for(chosen.backend)
    return start(chosen, open_backend(chosen.backend, key), cancel or threading.Event(), send_anyway=send_anyway)


def run(
    preset: PresetSource,
    input: str | None = None,
    *,
    api_key: str | None = None,
    send_anyway: bool = False,
    cancel: threading.Event | None = None,
    **options: Unpack[Options],
) -> Run:
    """Run a preset to its end. Takes what `stream` takes."""
    return result(stream(preset, input, api_key=api_key, send_anyway=send_anyway, cancel=cancel, **options))
