"""This module finds the backend that a stored run may be sent to again without asking."""

from workbench.capture.rerun.sending import Sending, is_own, was_made_here
from workbench.types.errors import InputError
from workbench.types.preset import BackendSettings, Preset
from workbench.types.record import Run


def own_backend(run: Run, preset: Preset) -> BackendSettings | None:
    """Returns the settings of the run's `preset`, with the server and model that it ran on.

    It returns None unless the user chose them, since an address that came with an import is never contacted.
    """
    if run.preset:
        return preset.backend if is_own(run) else None
    if not was_made_here(run):
        return None
    try:
        sent_to = Sending.of(run, {}).settings
    except InputError:
        return None
    return preset.backend.model_copy(update={"base_url": sent_to.base_url, "model": sent_to.model})
