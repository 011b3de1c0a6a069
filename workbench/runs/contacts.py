"""This module remembers which servers have answered this process, whichever tab, suite or rerun asked them."""

from workbench.types.record import Run
from workbench.types.rounds import Round
from workbench.types.vocabulary import UNREACHABLE

_answered: dict[str, bool] = {}


def has_answered(base_url: str) -> bool | None:
    """Returns whether the server was reached the last time, or None if it was never contacted."""
    return _answered.get(base_url)


def note_contact(base_url: str, *, answered: bool) -> None:
    _answered[base_url] = answered


def note_run(run: Run) -> None:
    """Notes whether the run's server answered."""
    if run.source != "workbench" or not run.preset or not run.rounds:
        return  # A replay or an import contacts nobody.
    note_round(run.preset.backend.base_url, run.rounds[-1])


def note_round(base_url: str, round_: Round) -> None:
    """Notes whether the server to which the round was sent answered."""
    if round_.ending.cause == "cancelled":
        return  # It may have been stopped before it reached the server.
    failure = round_.signals.failure
    unreachable = failure is not None and failure.code == UNREACHABLE
    note_contact(base_url, answered=not unreachable)
