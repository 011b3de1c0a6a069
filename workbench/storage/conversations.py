"""This module lists, opens and deletes the conversations in the history. A lone run is a conversation of one."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from workbench.backends.apis.values import string
from workbench.conversations.assembly import Entry, assembled
from workbench.conversations.marks import Placed, Signs, marks_in
from workbench.conversations.matching import Link
from workbench.conversations.step_record import KEPT_CHARS, StepRecord
from workbench.conversations.trail import Trail
from workbench.conversations.transcript import Transcript
from workbench.conversations.wording import verdict_on
from workbench.messages import say
from workbench.storage import conversations_tables as tables
from workbench.storage import database
from workbench.storage.conversations_placing import step_before
from workbench.storage.conversations_tables import StepRow
from workbench.storage.history_migrations import MIGRATIONS
from workbench.storage.store import EVERY_RUN, Filter, Store
from workbench.types.conversation import Conversation
from workbench.types.errors import InputError, about
from workbench.types.record import Run

_FIRST_BATCH = 200


class Listed(NamedTuple):
    """This is what a list shows of a conversation."""

    id: str
    runs: list[str]
    """Their ids, in order."""
    verdict: str
    first_fault: str | None
    is_marked: bool
    """Something shows across its steps, such as a call that is made again and again."""
    is_alone: bool
    """It is an experiment, a replay or a suite's case, which joins no conversation."""
    has_unjudged: bool = False
    """A log left out the reply of some step."""

    @property
    def steps(self) -> int:
        return len(self.runs)

    @property
    def first_run(self) -> str:
        return self.runs[0]

    @property
    def latest_run(self) -> str:
        return self.runs[-1]


class Conversations:
    """Wherever a conversation's id is asked for, the id of any of its runs will do."""

    def __init__(self, store: Store | None = None) -> None:
        self._store = store or Store()

    def listed(self, wanted: Filter = EVERY_RUN, limit: int = 50, offset: int = 0) -> list[Listed]:
        """Returns the conversations that have a matching run. The one with the latest such run comes first."""
        with self._reading() as db:
            return [_listed(db, number) for number in islice(self._numbers(db, wanted), offset, offset + limit)]

    def each(self, wanted: Filter = EVERY_RUN) -> Iterator[Listed]:
        """Yields all that `listed` would give, one at a time."""
        with self._reading() as db:
            for number in self._numbers(db, wanted):
                yield _listed(db, number)

    def headline(self, conversation_id: str) -> Listed | None:
        with self._reading() as db:
            number = _number_of(db, conversation_id)
            return _listed(db, number) if number else None

    def run_ids(self, conversation_id: str) -> list[str]:
        """Returns the ids of a conversation's runs, in order. An unknown conversation has none."""
        listed = self.headline(conversation_id)
        return listed.runs if listed else []

    def find(self, conversation_id: str) -> Conversation | None:
        with self._reading() as db:
            number = _number_of(db, conversation_id)
            if not number:
                return None
            steps = tables.steps_in(db, number)
            signs = dict(db.execute("SELECT number, signs FROM steps WHERE conversation = ?", (number,)))
            indexes: dict[int | None, int] = {step.number: index for index, step in enumerate(steps)}
            entries = []
            for step in steps:
                previous = indexes.get(step.previous)
                record = self._record(db, step, None if previous is None else steps[previous])
                own_signs = Signs(*json.loads(signs[step.number]))
                own_signs = own_signs._replace(is_faulty=bool(own_signs.is_faulty))
                entries.append(Entry(step.run_id, step.trail, own_signs, record, previous, step.link))
        return assembled(steps[0].name or steps[0].run_id, entries)

    def get(self, conversation_id: str) -> Conversation:
        conversation = self.find(conversation_id)
        if not conversation:
            raise no_such_conversation(conversation_id)
        return conversation

    def previous(self, run: Run) -> Run | None:
        """Returns the stored step that a run goes on from. The run itself need not be stored."""
        trail = Trail.of(Transcript(run))
        with self._reading() as db:
            found = step_before(db, run, trail)
        return self._store.find(found[0].run_id) if found else None

    def numbers_of(self, run_ids: Iterable[str]) -> Iterator[int]:
        """Yields a number for each stored run, which is the same for runs of one conversation."""
        with self._reading() as db:
            for run_id in run_ids:
                yield from (row[0] for row in db.execute("SELECT conversation FROM steps WHERE run = ?", (run_id,)))

    def following(self, run_ids: Iterable[str]) -> list[str]:
        """Returns the ids of the stored steps that go on from any of these runs."""
        query = "SELECT later.run FROM steps JOIN steps AS later ON later.previous = steps.number WHERE steps.run = ?"
        with self._reading() as db:
            return [later for run_id in run_ids for (later,) in db.execute(query, (run_id,))]

    def delete(self, conversation_id: str) -> int:
        """Deletes all of a conversation's runs, and returns how many there were."""
        run_ids = self.run_ids(conversation_id)
        if not run_ids:
            raise no_such_conversation(conversation_id)
        return self._store.delete(reversed(run_ids))

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        """All the queries of the block see the history as it was at the first, though a proxy goes on saving."""
        with database.connected(self._store.path, MIGRATIONS) as db:
            db.execute("BEGIN")
            yield db

    def _numbers(self, db: sqlite3.Connection, wanted: Filter) -> Iterator[int]:
        if wanted == EVERY_RUN:
            yield from (number for (number,) in db.execute("SELECT number FROM conversations ORDER BY latest DESC"))
            return
        seen = set()
        for run_id in self._matching(wanted):
            row = db.execute("SELECT conversation FROM steps WHERE run = ?", (run_id,)).fetchone()
            if row and row not in seen:
                seen.add(row)
                yield row[0]

    def _matching(self, wanted: Filter) -> Iterator[str]:
        """The batches double, so that skipping the earlier ones costs no more than reading them did."""
        offset = 0
        while batch := self._store.summaries(wanted, offset + _FIRST_BATCH, offset):
            yield from (summary.id for summary in batch)
            offset += len(batch)

    def _record(self, db: sqlite3.Connection, step: StepRow, earlier: StepRow | None) -> StepRecord:
        """Only where the step before was deleted does a step show more messages than it kept, from its whole run."""
        with_system = not earlier or earlier.trail.system != step.trail.system
        shared = step.link.shared
        record = tables.record_of(db, step.number)
        with_echo = not earlier or not step.trail.echoes(earlier.trail)
        is_enough = record.covers(shared, with_system=with_system, with_echo=with_echo)
        run = None if is_enough else self._store.find(step.run_id)
        if run:
            return StepRecord.of(Transcript(run), shared, with_system=with_system, cut=KEPT_CHARS)
        return record.since(shared, with_system=with_system)


def no_such_conversation(conversation_id: str) -> InputError:
    return InputError(about("conversation", say("conversations.unknown", id=conversation_id)))


def _number_of(db: sqlite3.Connection, conversation_id: str) -> int | None:
    by_name = "SELECT number FROM conversations WHERE name = ?1"
    by_run = "SELECT conversation FROM steps WHERE run = ?1"
    row = db.execute(f"{by_name} UNION ALL {by_run}", (string(conversation_id),)).fetchone()
    return row[0] if row else None


def _listed(db: sqlite3.Connection, conversation: int) -> Listed:
    query = "SELECT number, run, previous, link, signs FROM steps WHERE conversation = ? ORDER BY position, number"
    numbers, run_ids, earlier, links, signs = zip(*db.execute(query, (conversation,)), strict=True)
    indexes = {number: index for index, number in enumerate(numbers)}
    steps = []
    for previous, link, own_signs in zip(earlier, _all_read(links), _all_read(signs), strict=True):
        steps.append(Placed(Signs._make(own_signs), indexes.get(previous) if Link._make(link).is_direct else None))
    marks = marks_in(steps)
    faults = (run_id for run_id, step in zip(run_ids, steps, strict=True) if step.signs.is_faulty)
    first = tables.step_at(db, numbers[0])
    return Listed(
        id=first.name or first.run_id,
        runs=list(run_ids),
        verdict=verdict_on(steps, marks, lambda index: tables.record_of(db, numbers[index])),
        first_fault=next(faults, None),
        is_marked=bool(marks),
        is_alone=bool(first.trail.is_alone),
        has_unjudged=any(step.signs.is_unjudged for step in steps),
    )


def _all_read(columns: tuple[str, ...]) -> list[list[int]]:
    """One call of the JSON parser is much quicker than one for each step."""
    values: list[list[int]] = json.loads(f"[{','.join(columns)}]")
    return values
