"""See where an LLM's output was cut or leaked, which layer broke it, and what fixes it.

The names here are the public API; every submodule is internal.
"""

from workbench.api import arun, astream, explain, run, stream
from workbench.backends.protocol import Progress
from workbench.engine.events import Cleared, Event, Finished, OtherChoice, RoundEnded, RoundStarted, Updated, Written
from workbench.standalone import diagnose
from workbench.storage.preset_files import load_preset
from workbench.types.diagnosis import Diagnosis
from workbench.types.errors import InputError, WorkbenchError
from workbench.types.preset import Preset
from workbench.types.record import Run
from workbench.why.values import Explanation

__all__ = [
    "Cleared",
    "Diagnosis",
    "Event",
    "Explanation",
    "Finished",
    "InputError",
    "OtherChoice",
    "Preset",
    "Progress",
    "RoundEnded",
    "RoundStarted",
    "Run",
    "Updated",
    "WorkbenchError",
    "Written",
    "arun",
    "astream",
    "diagnose",
    "explain",
    "load_preset",
    "run",
    "stream",
]
