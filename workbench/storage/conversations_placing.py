"""This module gives each run its place in a conversation as it is stored, and takes that away when it is deleted.

Its functions work on an open connection, inside the store's own transaction. So two processes never see half a change.
"""

import sqlite3
from collections.abc import Iterable

from workbench.conversations.marks import Signs
from workbench.conversations.matching import RECENT_SECONDS, Evidence, Link, is_retry, link_between
from workbench.conversations.step_record import KEPT_CHARS, StepRecord
from workbench.conversations.trail import Trail
from workbench.conversations.transcript import Transcript, is_own
from workbench.storage import conversations_tables as tables
from workbench.storage.conversations_tables import StepRow, as_column
from workbench.types.record import Run

_KEPT_PREFIXES = 64
"""A step that continues none keeps this many of its prefixes, by which an earlier step that comes late finds it."""
_MICROSECONDS = 1_000_000
_AND_AFTER = """
WITH RECURSIVE line(number) AS (SELECT ? UNION SELECT steps.number FROM steps JOIN line ON previous = line.number)
SELECT number FROM line
"""
"""This selects a step and all that go on from it."""


def add_conversations(db: sqlite3.Connection, runs: Iterable[Run]) -> None:
    """Creates the tables, and places the runs that an earlier release stored, which must come oldest first."""
    for statement in tables.TABLES:
        db.execute(statement)
    for run in runs:
        # Earlier releases did not mark a suite's cases. A turn that went on from another named it as its parent.
        place(db, run, opens=is_own(run) and not run.parent)


def place(db: sqlite3.Connection, run: Run, *, opens: bool = False) -> None:
    """Puts a run in its conversation, or with `opens` in a new one. One that is stored again keeps its place."""
    transcript = Transcript(run)
    trail = Trail.of(transcript).as_opening() if opens else Trail.of(transcript)
    step = tables.step_of(db, run.id) or _inserted(db, run, trail)
    earlier = tables.step_at(db, step.previous) if step.previous else None
    with_system = not earlier or earlier.trail.system != trail.system
    record = StepRecord.of(transcript, step.link.shared, with_system=with_system, cut=KEPT_CHARS)
    if earlier and trail.echoes(earlier.trail):
        record = record.without_echo(trail.echo_at)
    tables.keep_record(db, step.number, record)
    db.execute("UPDATE steps SET signs = ? WHERE number = ?", (as_column(Signs.of(transcript)), step.number))
    prefixes = [] if earlier else trail.prefixes[:_KEPT_PREFIXES]
    if not trail.is_alone:
        _join_by_labels(db, step.number, run.links.conversation, trail.trace)
    tables.keep_trail(db, step.number, trail._replace(prefixes=prefixes))
    for later in tables.steps_under(db, {-key for key in trail.offers()}):
        link = link_between(trail, later.trail)
        if link and _is_better(link, trail, later):
            _adopt(db, tables.step_at(db, step.number), tables.step_at(db, later.number), link)


def forget(db: sqlite3.Connection, run_id: str) -> None:
    """Takes a run out of its conversation, whose other steps stay together."""
    step = tables.step_of(db, run_id)
    if not step:
        return
    for (number,) in db.execute("SELECT number FROM steps WHERE previous = ?", (step.number,)).fetchall():
        later = tables.step_at(db, number)
        link = Link(shared=min(step.link.shared, later.link.shared))
        db.execute("UPDATE steps SET previous = ?, link = ? WHERE number = ?", (step.previous, as_column(link), number))
    tables.drop_keys(db, step.number)
    db.execute("DELETE FROM step_records WHERE step = ?", (step.number,))
    db.execute("DELETE FROM steps WHERE number = ?", (step.number,))
    _refresh(db, step.conversation)


def step_before(db: sqlite3.Connection, run: Run, trail: Trail) -> tuple[StepRow, Link] | None:
    """Returns the stored step that a run with this trail goes on from."""
    name = run.links.conversation
    links = _links_under(db, trail.wants(), trail, name)
    if not any(link.is_direct for _, link in links):
        # A step may be missing in between, so the longest stored beginning of the request is looked for.
        further_back = (_links_under(db, {prefix}, trail, name) for prefix in reversed(trail.prefixes))
        links += next(filter(None, further_back), [])
    if not links:
        return None
    strongest = max(link.strength for _, link in links)
    tied = [(step, link) for step, link in links if link.strength == strongest]
    # Two conversations may be alike so far. Then a branch stays beside the run that it was made from.
    parent = tables.step_of(db, run.parent) if run.parent else None
    tied = [(step, link) for step, link in tied if parent and step.conversation == parent.conversation] or tied
    # Otherwise the one that waits for its next step gets it.
    waiting = ((step, link) for step, link in tied if _is_waiting(db, step, trail))
    return next(waiting, tied[0])


def _links_under(db: sqlite3.Connection, keys: set[int], trail: Trail, name: str) -> list[tuple[StepRow, Link]]:
    links = []
    for step in tables.steps_under(db, keys):
        link = link_between(step.trail, trail)
        if link and _may_join(step.name, name, link):
            links.append((step, link))
    return links


def _is_better(link: Link, trail: Trail, later: StepRow) -> bool:
    """A run that began after `later`, as when an agent is started again, takes it only with stronger evidence."""
    if trail.created > later.trail.created:
        return link.evidence > later.link.evidence
    return link.strength > later.link.strength


def _may_join(earlier_name: str | None, later_name: str | None, link: Link) -> bool:
    """Conversations of different names never join, and a name is laid on an unnamed one only with good evidence."""
    if not later_name or earlier_name == later_name:
        return True
    return not earlier_name and link.evidence >= Evidence.CALL_IDS


def _is_waiting(db: sqlite3.Connection, step: StepRow, trail: Trail) -> bool:
    is_recent = trail.created - step.trail.created <= RECENT_SECONDS
    return is_recent and not any(later.trail.is_usable for later in tables.steps_after(db, step.number))


def _inserted(db: sqlite3.Connection, run: Run, trail: Trail) -> StepRow:
    name = run.links.conversation
    earlier, link = step_before(db, run, trail) or (None, Link())
    beside = earlier or _first_try(db, trail, name)
    position = round(trail.created * _MICROSECONDS)
    if beside:
        conversation: int | None = beside.conversation
        position = max(position, beside.position + 1)
    else:
        conversation = db.execute("INSERT INTO conversations DEFAULT VALUES").lastrowid
    row = (run.id, conversation, position, earlier.number if earlier else None, as_column(link))
    insert = "INSERT INTO steps (run, conversation, position, previous, link, trail) VALUES (?, ?, ?, ?, ?, ?)"
    number = db.execute(insert, (*row, tables.packed(trail._replace(prefixes=[])))).lastrowid
    assert number
    db.execute("UPDATE conversations SET latest = ? WHERE number = ?", (number, conversation))
    return tables.step_at(db, number)


def _first_try(db: sqlite3.Connection, trail: Trail, name: str) -> StepRow | None:
    """Returns the step that this run asks again. Only the latest with the same request counts."""
    same_request = (step for step in tables.steps_under(db, {trail.asked}) if step.trail.system == trail.system)
    latest = next(same_request, None)
    if latest and (latest.name or "") == name and is_retry(latest.trail, trail):
        return latest
    return None


def _join_by_labels(db: sqlite3.Connection, number: int, name: str, trace: int) -> None:
    """Joins a step's conversation with the one that has its name, and with those that have a step of its trace."""
    step = tables.step_at(db, number)
    if name and not step.name:
        named = db.execute("SELECT number FROM conversations WHERE name = ?", (name,)).fetchone()
        if named:
            _merge(db, step.conversation, named[0])
        else:
            db.execute("UPDATE conversations SET name = ? WHERE number = ?", (name, step.conversation))
    in_trace = tables.steps_under(db, {trace}) if trace else []
    for other in {other.conversation: other.number for other in in_trace}.values():
        _unite(db, tables.step_at(db, number), tables.step_at(db, other))


def _adopt(db: sqlite3.Connection, step: StepRow, later: StepRow, link: Link) -> None:
    """Makes a step the one before `later`, which was stored first and has no better link."""
    is_a_circle = db.execute(f"SELECT 1 FROM ({_AND_AFTER}) WHERE number = ?", (later.number, step.number)).fetchone()
    if is_a_circle or not _may_join(step.name, later.name, link):
        return
    is_held_by_a_label = later.trail.name or later.trail.trace
    if later.previous is None or is_held_by_a_label:
        _unite(db, step, later)
    elif later.conversation != step.conversation:
        # It was put after a step of another conversation, which only began alike.
        move = f"UPDATE steps SET conversation = ? WHERE number IN ({_AND_AFTER})"
        db.execute(move, (step.conversation, later.number))
        _refresh(db, later.conversation)
    if later.position <= step.position:
        shift = f"UPDATE steps SET position = position + ? WHERE number IN ({_AND_AFTER})"
        db.execute(shift, (step.position - later.position + 1, later.number))
    db.execute("UPDATE steps SET previous = ?, link = ? WHERE number = ?", (step.number, as_column(link), later.number))
    with_system = step.trail.system != later.trail.system
    record = tables.record_of(db, later.number)
    tables.keep_record(db, later.number, record.since(link.shared, with_system=with_system))
    if link.is_direct:
        tables.keep_trail(db, later.number, later.trail._replace(prefixes=[]))


def _unite(db: sqlite3.Connection, one: StepRow, other: StepRow) -> None:
    """Makes one conversation of those of two steps, unless each has a name of its own."""
    if one.conversation == other.conversation or (one.name and other.name):
        return
    if one.name:
        _merge(db, other.conversation, one.conversation)
    else:
        _merge(db, one.conversation, other.conversation)


def _merge(db: sqlite3.Connection, conversation: int, into: int) -> None:
    db.execute("UPDATE steps SET conversation = ? WHERE conversation = ?", (into, conversation))
    _refresh(db, conversation)
    _refresh(db, into)


def _refresh(db: sqlite3.Connection, conversation: int) -> None:
    """Notes a conversation's latest step, or deletes a conversation that has none left."""
    (latest,) = db.execute("SELECT max(number) FROM steps WHERE conversation = ?", (conversation,)).fetchone()
    if latest is None:
        db.execute("DELETE FROM conversations WHERE number = ?", (conversation,))
    else:
        db.execute("UPDATE conversations SET latest = ? WHERE number = ?", (latest, conversation))
