"""This module sums up an import. What it must remember of each run is on disk, so that memory stays flat."""

import sqlite3
from collections.abc import Iterable, Iterator
from itertools import islice

from workbench.capture.bulk.summary import Fault, FaultyRun, ImportSummary
from workbench.diagnosis.faults import all_codes, is_clean, is_unjudged, was_cut
from workbench.fixes.remedies import remedy
from workbench.messages import say
from workbench.storage.conversations import Conversations
from workbench.storage.store import Store
from workbench.types.findings import KINDS
from workbench.types.record import Run

FAULTY_LISTED = 1000

_READ_AT_ONCE = 200
_TABLES = """
CREATE TABLE copies (digest PRIMARY KEY, count) WITHOUT ROWID;
CREATE TABLE runs (id UNIQUE, is_clean, is_whole, is_cut, is_usable, is_unjudged);
CREATE TABLE faults (run, code, cause, PRIMARY KEY (run, code)) WITHOUT ROWID;
CREATE TABLE conversations (number INTEGER PRIMARY KEY);
"""
_ADD = """
INSERT INTO runs VALUES (?1, ?2, ?3, ?4, ?5, ?6)
ON CONFLICT DO UPDATE SET is_clean = ?2, is_whole = ?3, is_cut = ?4, is_usable = ?5, is_unjudged = ?6
"""
_TOTALS = "SELECT count(*), total(is_clean), total(is_unjudged), total(is_whole) FROM runs"
_WORST = "SELECT id FROM runs ORDER BY is_cut DESC, is_unjudged, is_usable, is_clean, rowid LIMIT 1"
_BY_KIND = """
SELECT code, cause, count(*), id, min(runs.rowid) FROM faults JOIN runs ON id = run
GROUP BY code, cause ORDER BY 3 DESC, 5
"""


class Tally:
    """Its database is a temporary one of SQLite's, which holds ids and codes but no text of a run."""

    def __init__(self, store: Store) -> None:
        self.known = 0
        self._store = store
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(_TABLES)

    def close(self) -> None:
        self._db.close()

    def copy_number(self, digest: str) -> int:
        """Counts one more exchange with this digest, and returns how many there are now."""
        counting = "INSERT INTO copies VALUES (?, 1) ON CONFLICT DO UPDATE SET count = count + 1 RETURNING count"
        return int(self._db.execute(counting, (digest,)).fetchone()[0])

    def count(self) -> int:
        return int(self._db.execute("SELECT coalesce(max(rowid), 0) FROM runs").fetchone()[0])

    def has(self, run_id: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM runs WHERE id = ?", (run_id,)).fetchone())

    def add(self, runs: Iterable[Run]) -> None:
        """A run that is added again keeps its place, and counts as it is now."""
        for run in runs:
            self._db.execute(_ADD, (run.id, is_clean(run), run.whole, was_cut(run), run.usable, is_unjudged(run)))
            self._db.execute("DELETE FROM faults WHERE run = ?", (run.id,))
            faults = [(run.id, code, _cause_of(run, code)) for code in _faults_of(run)]
            self._db.executemany("INSERT INTO faults VALUES (?, ?, ?)", faults)

    def runs(self, where: str = "true", most: int = -1) -> Iterator[Run]:
        """Yields the runs as they are stored now, in the order in which they were added."""
        rows = self._db.execute(f"SELECT id FROM runs WHERE {where} ORDER BY rowid LIMIT ?", (most,))
        while run_ids := [run_id for (run_id,) in islice(rows, _READ_AT_ONCE)]:
            yield from self._store.find_each(run_ids)

    def summary(self) -> ImportSummary:
        calls, clean, unjudged, whole = self._db.execute(_TOTALS).fetchone()
        worst = self._db.execute(_WORST)
        faulty = self.runs("NOT is_clean AND NOT is_unjudged", FAULTY_LISTED)
        first_ids = self._db.execute("SELECT id FROM runs ORDER BY rowid LIMIT ?", (FAULTY_LISTED,))
        return ImportSummary(
            calls=calls,
            conversations=self._conversations(),
            clean=int(clean),
            unjudged=int(unjudged),
            known=self.known,
            faults=[self._fault(*kind) for *kind, _ in self._db.execute(_BY_KIND)],
            faulty=[FaultyRun(run.id, run.verdict, _faults_of(run)) for run in faulty],
            first_ids=[run_id for (run_id,) in first_ids],
            all_whole=whole == calls,
            first=next((self._store.find(run_id) for (run_id,) in worst), None),
        )

    def _conversations(self) -> int:
        """They are counted at the end, since a later step may have joined two."""
        run_ids = (run_id for (run_id,) in self._db.execute("SELECT id FROM runs"))
        numbers = Conversations(self._store).numbers_of(run_ids)
        self._db.executemany("INSERT OR IGNORE INTO conversations VALUES (?)", ((number,) for number in numbers))
        return int(self._db.execute("SELECT count(*) FROM conversations").fetchone()[0])

    def _fault(self, code: str, cause: str, count: int, run_id: str) -> Fault:
        if code not in KINDS:
            return Fault(code, count, say(f"view.outcome.{code}"), "", run_id)
        run = self._store.find(run_id)
        findings = [*run.findings, *(found for round_ in run.rounds for found in round_.findings)] if run else []
        fix = next((remedy(finding, run) for finding in findings if finding.code == code), "")
        title = say(f"findings.{code}.label")
        if cause:
            title = say("bulk.summary.with_cause", title=title, cause=say(f"view.cause.{cause}"))
        return Fault(code, count, title, fix, run_id)


def _cause_of(run: Run, code: str) -> str:
    """A cut by the cap and a cut by the window have one code, and are told apart since their fixes differ."""
    marks_the_ending = any(kind.marks_the_ending for name, kind in KINDS.items() if name == code)
    return run.rounds[-1].ending.cause if marks_the_ending and run.rounds else ""


def _faults_of(run: Run) -> tuple[str, ...]:
    """Returns the codes of a faulty run, without those that only warn, or only follow from another of its faults."""
    if is_clean(run) or is_unjudged(run):
        return ()
    codes = sorted(code for code in all_codes(run) if not KINDS[code].is_warning)
    causes = [code for code in codes if not KINDS[code].is_side_effect]
    return tuple(causes or codes) or (run.outcome,)
