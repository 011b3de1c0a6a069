"""This module names the run that a panel acts on, for `Panel.target`."""

from collections.abc import Callable

from workbench.types.errors import InputError
from workbench.types.record import Run


def run_target(run: Callable[[], Run]) -> str:
    """Returns the run's id. It is empty while there is no run, which `run` says by raising InputError."""
    try:
        return run().id
    except InputError:
        return ""
