"""This module keeps the history: every run, in one SQLite file that the page, the proxy and the commands share."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from datetime import UTC
from pathlib import Path
from typing import Any, NamedTuple, Self

from workbench.diagnosis.answer import answer_rounds
from workbench.diagnosis.faults import all_codes, first_cut, has_leak, was_cut
from workbench.host import paths
from workbench.host.files import read_text
from workbench.host.scrubber import Scrubber
from workbench.messages import say
from workbench.messages.stored import ModelWithMessages
from workbench.storage import database
from workbench.storage.history_migrations import MIGRATIONS
from workbench.types.errors import InputError, about
from workbench.types.record import Delivery, Run
from workbench.types.vocabulary import RepairResult

MAX_RECORD_BYTES = 256 * 2**20

_SEARCHED_CHARS = 20_000
"""Of a longer text, only the start and the end are indexed for the search, this many characters in all."""
_MOST_COUNTED = 2000
"""A query starts from its filter's rarest tag. To find that quickly, each tag's runs are counted only up to this."""
_TRIGRAM_CHARS = 3


class Summary(NamedTuple):
    """A summary holds what lists and charts need of a run."""

    id: str
    created: str
    source: str
    model: str
    preset: str
    outcome: str
    cause: str
    """This is the cause of the first cut, or else of the last ending."""
    cut: bool
    leaked: bool
    degraded: bool
    length: int
    """The answer's tokens, over all its rounds."""
    resent: int
    """Prompt tokens that continuations sent."""
    verdict: str
    input: str
    experiment: bool = False
    repairs: str = ""
    """What the repairing proxy mended, separated by spaces, or else `failed`."""

    @property
    def repair_result(self) -> RepairResult | None:
        if self.repairs == "failed":
            return "failed"
        return "repaired" if self.repairs else None

    @classmethod
    def of(cls, run: Run) -> Self:
        delivery = run.delivery or Delivery()
        last_cause = run.rounds[-1].ending.cause if run.rounds else "cancelled"
        continuations = [round_ for round_ in run.rounds if round_.kind == "continue"]
        return cls(
            id=run.id,
            created=run.created.astimezone(UTC).isoformat(timespec="seconds"),
            source=run.source,
            model=run.model.label,
            preset=run.preset.name if run.preset else "",
            outcome=run.outcome,
            cause=first_cut(run) or last_cause,
            cut=was_cut(run),
            leaked=has_leak(run),
            degraded=run.degraded,
            length=sum(placed.round.usage.completion_tokens or 0 for placed in answer_rounds(run.rounds)),
            resent=sum(round_.usage.prompt_tokens or 0 for round_ in continuations),
            verdict=run.verdict,
            input=run.asked[:200],
            experiment=run.experiment,
            repairs="failed" if delivery.failed else " ".join(delivery.repairs),
        )


_COLUMNS = ", ".join(Summary._fields)


class _Verdict(ModelWithMessages):
    """A listed verdict keeps its code, so that it can be shown in any language."""

    verdict: str


@dataclass(frozen=True)
class Filter:
    """A filter chooses runs from the history. A run must match all the fields that are set."""

    search: str = ""
    """Words in the id, verdict, input or answer."""
    outcome: str = ""
    cause: str = ""
    finding: str = ""
    model: str = ""
    preset: str = ""
    source: str = ""
    parent: str = ""
    traffic: bool = False
    """It leaves out what would skew a rate: calls imported alone for their fault, replays, reruns and experiments."""
    repaired: bool = False
    repair_failed: bool = False

    def tags(self) -> list[str]:
        """Returns a tag, such as `outcome:calls`, for each field that is set. Runs are indexed by such tags."""
        return [f"{name}:{value}" for name, value in asdict(self).items() if value and name != "search"]


EVERY_RUN = Filter()


class Store:
    """Runs are listed in the order in which they were stored, the latest first."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path or paths.home() / "runs.sqlite"

    def save(self, *runs: Run, scrubber: Scrubber | None = None) -> list[Run]:
        """Gives the runs as they are stored, without keys. A run replaces an earlier one of its id."""
        stored = [(scrubber or Scrubber()).scrubbed(run) for run in runs]
        rows = [(run, Summary.of(run), run.model_dump_json()) for run in stored]
        with self._open() as db, database.writing(db):
            for run, summary, record in rows:
                _put(db, run, summary, record)
        return stored

    def update(self, run_id: str, change: Callable[[Run], None]) -> None:
        """Changes a run if it is stored. No other process can save in between, so neither's change is lost."""
        with self._open() as db, database.writing(db):
            if run := _find(db, run_id):
                change(run)
                run = Scrubber().scrubbed(run)
                _put(db, run, Summary.of(run), run.model_dump_json())

    def find(self, run_id: str) -> Run | None:
        with self._open() as db:
            return _find(db, run_id)

    def get(self, run_id: str) -> Run:
        run = self.find(run_id)
        if not run:
            raise InputError(about("run", say("storage.no_such_run", id=run_id)))
        return run

    def delete(self, run_ids: Iterable[str]) -> int:
        with self._open() as db:
            db.execute("PRAGMA secure_delete = ON")
            with database.writing(db):
                return sum(_remove(db, run_id) for run_id in run_ids)

    def summaries(self, wanted: Filter = EVERY_RUN, limit: int = 50, offset: int = 0) -> list[Summary]:
        with self._open() as db:
            return [_listed(*row) for row in _select(db, f"said, {_COLUMNS}", wanted, limit, offset)]

    def records(self, wanted: Filter = EVERY_RUN, limit: int = -1) -> Iterator[str]:
        """Yields the matching runs as JSON. To SQLite, a limit of -1 means no limit."""
        with self._open() as db:
            column = "(SELECT record FROM records WHERE records.run = number)"
            yield from (row[0] for row in _select(db, column, wanted, limit, 0))

    def values(self, field: str, most: int = 200) -> list[str]:
        """Returns what a field of `Filter` can be set to. It jumps from value to value, and so skips their runs."""
        prefix = f"{field}:"
        past_the_last = f"{field};"  # A semicolon sorts right after a colon.
        next_tag = "SELECT min(tag) FROM tags WHERE tag > ? AND tag < ?"
        values: list[str] = []
        tag = prefix
        with self._open() as db:
            while len(values) < most:
                (tag,) = db.execute(next_tag, (tag, past_the_last)).fetchone()
                if not tag:
                    break
                values.append(tag.removeprefix(prefix))
        return values

    def _open(self) -> AbstractContextManager[sqlite3.Connection]:
        return database.connected(self.path, MIGRATIONS)


def load_run(source: str) -> Run:
    """Returns the run in this record file, or the stored run with this id."""
    path = Path(source).expanduser()
    if path.suffix.lower() != ".json" and not os.path.isfile(path):  # noqa: PTH113 - it takes any text
        return Store().get(source)
    text = read_text(path, MAX_RECORD_BYTES, "strict")
    try:
        return Run.read(text)
    except InputError as error:
        raise InputError(about(path.name, str(error))) from None


def _listed(said: str, *columns: Any) -> Summary:
    """Returns the summary in a row. `said` is the column with the code of its verdict."""
    summary = Summary(*columns)
    worded = _Verdict.model_validate({"verdict": summary.verdict, "said": json.loads(said)})
    return summary._replace(verdict=worded.verdict)


def _tags(run: Run, summary: Summary) -> set[str]:
    """Returns the tags under which a filter finds the run."""
    single_tags = Filter(
        outcome=run.outcome,
        model=summary.model,
        preset=summary.preset,
        source=run.source,
        parent=run.parent or "",
        traffic=_is_traffic(run),
        repaired=summary.repair_result == "repaired",
        repair_failed=summary.repair_result == "failed",
    ).tags()
    causes = {f"cause:{round_.ending.cause}" for round_ in run.rounds}
    findings = {f"finding:{code}" for code in all_codes(run)}
    return {*single_tags, *causes, *findings}


def _is_traffic(run: Run) -> bool:
    """Says whether a run counts towards rates. A call that was imported alone does not: it was picked for its fault."""
    is_from_a_log = run.capture is not None and run.capture.from_log
    if run.source == "import" and not is_from_a_log:
        return False
    return not run.experiment and run.source != "replay"


def _searched(run: Run) -> str:
    """Returns the text in which a search looks for the run."""
    calls = " ".join(f"{call.name} {call.arguments}" for call in run.tool_calls)
    texts = (run.id, run.verdict, run.asked, run.text, calls)
    return "\n".join(map(_start_and_end, texts))


def _start_and_end(text: str) -> str:
    if len(text) <= _SEARCHED_CHARS:
        return text
    half = _SEARCHED_CHARS // 2
    return f"{text[:half]}\n{text[-half:]}"


def _find(db: sqlite3.Connection, run_id: str) -> Run | None:
    row = db.execute("SELECT record FROM runs JOIN records ON run = number WHERE id = ?", (run_id,)).fetchone()
    return Run.read(row[0]) if row else None


def _put(db: sqlite3.Connection, run: Run, summary: Summary, record: str) -> None:
    _remove(db, run.id)
    row = (*summary, json.dumps(_Verdict(verdict=run.verdict).said))
    slots = ", ".join("?" * len(row))
    number = db.execute(f"INSERT INTO runs ({_COLUMNS}, said) VALUES ({slots})", row).lastrowid
    db.execute("INSERT INTO records VALUES (?, ?)", (number, record))
    db.executemany("INSERT INTO tags VALUES (?, ?)", [(tag, number) for tag in _tags(run, summary)])
    db.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", (number, _searched(run)))


def _remove(db: sqlite3.Connection, run_id: str) -> bool:
    if row := db.execute("SELECT number FROM runs WHERE id = ?", (run_id,)).fetchone():
        for table, key in (("runs", "number"), ("records", "run"), ("tags", "run"), ("words", "rowid")):
            db.execute(f"DELETE FROM {table} WHERE {key} = ?", row)
    return bool(row)


def _select(db: sqlite3.Connection, columns: str, wanted: Filter, limit: int, offset: int) -> sqlite3.Cursor:
    """Returns the matching rows, the latest first.

    The query walks one index from its newest end and stops at the limit: that of the words if it can, or else that of
    the rarest tag. The rest of the filter is tested row by row. CROSS JOIN makes SQLite keep that order of tables.
    """
    count = f"SELECT count(*) FROM (SELECT 1 FROM tags WHERE tag = ? LIMIT {_MOST_COUNTED})"
    tags = sorted(wanted.tags(), key=lambda tag: db.execute(count, (tag,)).fetchone()[0])
    words = wanted.search.replace("\0", " ").split()
    # A trigram index cannot find fewer than three characters, and many Chinese words have two.
    short_words = [word for word in words if len(word) < _TRIGRAM_CHARS]
    indexed = " ".join(_quoted(word) for word in words if len(word) >= _TRIGRAM_CHARS)
    if indexed:
        source = "words CROSS JOIN runs ON number = words.rowid"
        order = "words.rowid"
        tests = [("words MATCH ?", indexed)]
    elif tags:
        source = "tags CROSS JOIN runs ON number = tags.run"
        order = "tags.run"
        tests = [("tag = ?", tags.pop(0))]
    else:
        source = "runs"
        order = "number"
        tests = []
    tests += [("EXISTS (SELECT 1 FROM tags AS t WHERE t.tag = ? AND t.run = number)", tag) for tag in tags]
    holds = "EXISTS (SELECT 1 FROM words AS w WHERE w.rowid = number AND instr(lower(w.text), lower(?)))"
    tests += [(holds, word) for word in short_words]
    where = " AND ".join(test for test, _ in tests) or "1"
    query = f"SELECT {columns} FROM {source} WHERE {where} ORDER BY {order} DESC LIMIT ? OFFSET ?"
    parameters = [value for _, value in tests]
    return db.execute(query, (*parameters, limit, offset))


def _quoted(word: str) -> str:
    """Quotes a word, so that SQLite's search takes none of its characters for an operator."""
    escaped = word.replace('"', '""')
    return f'"{escaped}"'
