"""These are the events by which a run tells its caller how it is going."""

from dataclasses import dataclass

from workbench.backends.protocol import Progress
from workbench.types.record import Run
from workbench.types.rounds import Round


@dataclass(frozen=True)
class RoundStarted:
    round: Round
    """Its request and budget are set; the rest fills in as it streams."""


@dataclass(frozen=True)
class Written:
    """Text was added to a channel of the answer, after any trimming at a seam."""

    channel: str
    text: str


@dataclass(frozen=True)
class Cleared:
    """The answer starts over, so that what was written is no part of it."""


@dataclass(frozen=True)
class Updated:
    """This is the run so far, with its text and findings up to date. It comes up to about thirty times a second."""

    run: Run


@dataclass(frozen=True)
class RoundEnded:
    round: Round


@dataclass(frozen=True)
class OtherChoice:
    """The server sent several choices. Each one after the first is a run of its own."""

    run: Run


@dataclass(frozen=True)
class Finished:
    """This is always the last event."""

    run: Run


Event = Progress | RoundStarted | Written | Cleared | Updated | RoundEnded | OtherChoice | Finished
