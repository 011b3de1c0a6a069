"""This module is the Reproduce tab's job of importing a paste or a file, and gathers what the tab lists of it."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from workbench.backends.protocol import Progress
from workbench.capture.bulk.summary import ImportSummary
from workbench.capture.importing import import_events
from workbench.host.notices import notices_to
from workbench.messages import say
from workbench.storage.conversations import Conversations, Listed
from workbench.types.record import Run

_MOST_IDS = 2_000
"""The ids of so many calls are kept, to find conversations by. A log of any size then takes the same memory."""
_MOST_CONVERSATIONS = 20


@dataclass
class Imported:
    summary: ImportSummary
    run_ids: list[str]
    """The ids of the first calls."""
    conversations: list[Listed]
    """The first conversations. Those with a faulty call come before the others."""
    remarks: list[str]


def importing(source: Path | str, name: str, stop: threading.Event) -> Iterator[Progress | Imported]:
    """Imports an uploaded file or a text. The last event is what was imported."""
    try:
        yield from _events(source, name, stop)
    finally:
        if isinstance(source, Path):
            source.unlink(missing_ok=True)  # It may hold keys.


def _events(source: Path | str, name: str, stop: threading.Event) -> Iterator[Progress | Imported]:
    remarks: list[str] = []
    run_ids: list[str] = []

    def keep_id(run: Run) -> None:
        if len(run_ids) < _MOST_IDS:
            run_ids.append(run.id)

    with notices_to(remarks.append):
        for event in import_events(source, stop, name, keep_id):
            if isinstance(event, ImportSummary):
                faulty_ids = [run.id for run in event.faulty]
                yield Imported(event, run_ids, _conversations_of([*faulty_ids, *run_ids]), remarks)
            else:
                yield Progress(say("reproduce.log.progress", count=event.calls), event.share)


def _conversations_of(run_ids: list[str]) -> list[Listed]:
    conversations = Conversations()
    found: list[Listed] = []
    covered: set[str] = set()
    for run_id in run_ids:
        if len(found) == _MOST_CONVERSATIONS:
            break
        if run_id not in covered and (listed := conversations.headline(run_id)):
            found.append(listed)
            covered.update(listed.runs)
    return found
