"""This module names the run that a panel acts on, for `Panel.target`."""

from collections.abc import Callable

from workbench.types.errors import InputError
from workbench.types.record import Run


def run_target(run: Callable[[], Run]) -> str:
    """`run` raises InputError while there is none, and then the name is empty."""
    try:
        return run().id
    except InputError:
        return ""
