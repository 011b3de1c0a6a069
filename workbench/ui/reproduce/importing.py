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
from workbench.storage.store import Store

MOST_LISTED = 50

_ASKED_CHARS = 90
_MOST_CONVERSATIONS = 20


@dataclass
class Imported:
    summary: ImportSummary
    conversations: list[Listed]
    """The first conversations. Those with a faulty call come before the others."""
    asked: dict[str, str]
    """The start of what each listed call was asked, by its id. It tells rows with the same verdict apart."""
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
    with notices_to(remarks.append):
        for event in import_events(source, stop, name):
            if isinstance(event, ImportSummary):
                yield _imported(event, remarks)
            else:
                yield Progress(say("reproduce.log.progress", count=event.calls), event.share)


def _imported(summary: ImportSummary, remarks: list[str]) -> Imported:
    faulty_ids = [run.id for run in summary.faulty]
    conversations = _conversations_of([*faulty_ids, *summary.first_ids])
    listed_ids = [*faulty_ids[:MOST_LISTED], *(conversation.first_run for conversation in conversations)]
    asked = {run.id: run.asked[:_ASKED_CHARS] for run in Store().find_each(listed_ids)}
    return Imported(summary, conversations, asked, remarks)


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
