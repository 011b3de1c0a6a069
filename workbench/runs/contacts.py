"""Which servers have answered this process, whichever tab, suite or rerun asked them."""

from workbench.types.record import Run
from workbench.types.vocabulary import UNREACHABLE

_answered: dict[str, bool] = {}


def has_answered(base_url: str) -> bool | None:
    """Whether the server was reached the last time. None if it was never contacted."""
    return _answered.get(base_url)


def note_contact(base_url: str, *, answered: bool) -> None:
    _answered[base_url] = answered


def note_run(run: Run) -> None:
    """A replay contacts nobody, and a run that was stopped may not have got that far."""
    if run.source != "workbench" or not (run.preset and run.rounds) or run.rounds[-1].ending.cause == "cancelled":
        return
    failure = run.rounds[-1].signals.failure
    note_contact(run.preset.backend.base_url, answered=not (failure and failure.code == UNREACHABLE))
