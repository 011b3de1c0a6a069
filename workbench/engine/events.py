"""What a run tells its caller while it goes on."""

from dataclasses import dataclass

from workbench.backends.protocol import Progress
from workbench.types.record import Round, Run


@dataclass(frozen=True)
class RoundStarted:
    round: Round
    """Its request and budget are set; the rest fills in as it streams."""


@dataclass(frozen=True)
class Written:
    """Text added to a channel of the answer, after any trimming at a seam."""

    channel: str
    text: str


@dataclass(frozen=True)
class Cleared:
    """The answer starts over, so that what was written is no part of it."""


@dataclass(frozen=True)
class Updated:
    """Up to about thirty times a second: the run so far, with its text and findings brought up to date."""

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
    """Always the last event."""

    run: Run


Event = Progress | RoundStarted | Written | Cleared | Updated | RoundEnded | OtherChoice | Finished
