"""This module holds what an import tells its caller: its progress, and at the end its summary."""

from dataclasses import dataclass, field
from typing import NamedTuple

from workbench.capture.paste import Paste
from workbench.types.record import Run


@dataclass(frozen=True)
class ImportProgress:
    """A batch of runs has been stored."""

    calls: int
    """So many are stored by now."""
    share: float | None
    """This is how much of the file was read, from 0 to 1. A pipe does not tell."""
    runs: list[Run]
    """These are the runs of this batch."""


class Fault(NamedTuple):
    """This is one kind of fault among the imported runs."""

    code: str
    """This is a finding's code, or else the outcome of runs that have no finding."""
    runs: int
    title: str
    fix: str
    """This is the fix for the example. It is empty where none is known."""
    example: str
    """This is the id of the first run that has the fault."""


class FaultyRun(NamedTuple):
    id: str
    verdict: str
    codes: tuple[str, ...]


@dataclass
class ImportSummary:
    """This is always an import's last event."""

    calls: int = 0
    conversations: int = 0
    clean: int = 0
    unjudged: int = 0
    """The log lacks the replies of so many calls, which are neither clean nor faulty."""
    known: int = 0
    """So many of the calls were in History already."""
    faults: list[Fault] = field(default_factory=list)
    """The commonest comes first."""
    faulty: list[FaultyRun] = field(default_factory=list)
    """These are the first faulty runs, in the file's order. `faulty_count` counts them all."""
    first_ids: list[str] = field(default_factory=list)
    """These are the ids of the first runs, clean or not, in the same order."""
    bad_lines: int = 0
    all_whole: bool = True
    """Every reply is known to be whole, and no call of the log is known to be left unread."""
    stopped: bool = False
    """The user stopped the import. What it had stored stays."""
    first: Run | None = None
    """This is the run to show first: a cut one if there is any."""
    paste: Paste | None = None
    """This is set if the text was read as one paste, and not record by record."""

    @property
    def faulty_count(self) -> int:
        return self.calls - self.clean - self.unjudged


ImportEvent = ImportProgress | ImportSummary
