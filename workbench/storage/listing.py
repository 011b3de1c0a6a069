"""This module keeps what lists need of each run, a row and some tags, and finds the runs that match a filter."""

import json
import sqlite3
from dataclasses import asdict, dataclass
from datetime import UTC
from typing import Any, NamedTuple, Self

from workbench.diagnosis.answer import answer_rounds
from workbench.diagnosis.faults import all_codes, first_cut, has_leak, was_cut
from workbench.messages import Message
from workbench.messages.stored import ModelWithMessages
from workbench.storage import word_index
from workbench.storage.compression import compressed, decompressed
from workbench.types.record import Delivery, Run
from workbench.types.vocabulary import RepairResult

_MOST_COUNTED = 2000
"""A query starts from its filter's rarest tag. To find that quickly, each tag's runs are counted only up to this."""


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

    @property
    def lacks_reply(self) -> bool:
        """A log left out the reply, and its ending shows no fault."""
        return isinstance(self.verdict, Message) and self.verdict.code == "logs.verdict.not_recorded"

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
LISTED_COLUMNS = f"said, {_COLUMNS}"
"""`listed` makes a summary of these columns of `runs`."""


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


def add(db: sqlite3.Connection, run: Run) -> int:
    """Lists a run as the latest, and returns the number of its row."""
    summary = Summary.of(run)
    said = json.dumps(_Verdict(verdict=run.verdict).said, separators=(",", ":"))
    row = (compressed(said.encode()), *summary)
    slots = ", ".join("?" * len(row))
    number = db.execute(f"INSERT INTO runs ({LISTED_COLUMNS}) VALUES ({slots})", row).lastrowid or 0
    db.executemany("INSERT INTO tags VALUES (?, ?)", [(tag, number) for tag in _tags(run, summary)])
    word_index.add(db, number, *word_index.texts_of(run))
    return number


def remove(db: sqlite3.Connection, number: int) -> None:
    db.execute("DELETE FROM runs WHERE number = ?", (number,))
    db.execute("DELETE FROM tags WHERE run = ?", (number,))
    word_index.remove(db, number)


def select(db: sqlite3.Connection, columns: str, wanted: Filter, limit: int, offset: int) -> sqlite3.Cursor:
    """Returns the matching rows of `runs`, the latest first.

    The query walks one index from its newest end and stops at the limit: that of the words if it can, or else that of
    the rarest tag. The rest of the filter is tested row by row. CROSS JOIN makes SQLite keep that order of tables.
    """
    count = f"SELECT count(*) FROM (SELECT 1 FROM tags WHERE tag = ? LIMIT {_MOST_COUNTED})"
    tags = sorted(wanted.tags(), key=lambda tag: db.execute(count, (tag,)).fetchone()[0])
    if trigrams := word_index.query(wanted.search):
        source = "trigrams CROSS JOIN runs ON number = trigrams.rowid"
        order = "trigrams.rowid"
        tests = [("trigrams MATCH ?", trigrams)]
    elif tags:
        source = "tags CROSS JOIN runs ON number = tags.run"
        order = "tags.run"
        tests = [("tag = ?", tags.pop(0))]
    else:
        source = "runs"
        order = "number"
        tests = []
    tests += [("EXISTS (SELECT 1 FROM tags AS t WHERE t.tag = ? AND t.run = number)", tag) for tag in tags]
    conditions = [test for test, _ in tests]
    if wanted.search:
        conditions.append(word_index.condition(db, wanted.search))
    where = " AND ".join(conditions) or "1"
    query = f"SELECT {columns} FROM {source} WHERE {where} ORDER BY {order} DESC LIMIT ? OFFSET ?"
    parameters = [value for _, value in tests]
    return db.execute(query, (*parameters, limit, offset))


def listed(said: bytes, *columns: Any) -> Summary:
    """Returns the summary in a row. `said` is the column with the code of its verdict."""
    summary = Summary(*columns)
    worded = _Verdict.model_validate({"verdict": summary.verdict, "said": json.loads(decompressed(said))})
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
