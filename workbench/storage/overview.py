"""This module answers what a live list of conversations asks: has the history changed, and which steps match."""

import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from time import time_ns
from typing import NamedTuple

from workbench.storage import listing
from workbench.storage.listing import Filter, Summary
from workbench.storage.store import Store

LOST_PROMPT = Filter(finding="prompt_dropped")

_CLOCK_TICK_NS = 2 * 10**9
"""Some file systems date a write only this finely."""
_AMONG = "id IN (SELECT value FROM json_each(?))"


class FileState(NamedTuple):
    size: int
    written: int
    is_settled: bool
    """A second write within one tick may leave the size and the date alone, so the state changes once more after it."""


def state_of(store: Store) -> list[FileState]:
    """Returns a value that differs after any process has stored, changed or deleted a run. It opens no file."""
    states = []
    for path in (store.path, Path(f"{store.path}-wal")):
        with suppress(OSError):
            status = path.stat()
            is_settled = abs(time_ns() - status.st_mtime_ns) > _CLOCK_TICK_NS
            # A reader makes an empty log too.
            if status.st_size:
                states.append(FileState(status.st_size, status.st_mtime_ns, is_settled))
    return states


def summaries_by_id(store: Store, run_ids: Sequence[str]) -> dict[str, Summary]:
    """Returns the summaries of those of the runs that are stored."""
    with store.reading() as db:
        rows = db.execute(f"SELECT {listing.LISTED_COLUMNS} FROM runs WHERE {_AMONG}", (json.dumps(run_ids),))
        summaries = [listing.listed(*row) for row in rows]
    return {summary.id: summary for summary in summaries}


def matching(store: Store, wanted: Filter, run_ids: Sequence[str]) -> set[str]:
    """Returns those of the runs that match the filter. It reads no further back than the oldest of them."""
    with store.reading() as db:
        (oldest,) = db.execute(f"SELECT min(number) FROM runs WHERE {_AMONG}", (json.dumps(run_ids),)).fetchone()
        if oldest is None:
            return set()
        latest_first = listing.select(db, "number, id", wanted, -1, 0)
        since_oldest = takewhile(lambda row: row[0] >= oldest, latest_first)
        return {run_id for _, run_id in since_oldest}.intersection(run_ids)
