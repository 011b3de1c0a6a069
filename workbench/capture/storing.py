"""This module stores exchanges as runs, each under an id that a second import finds again."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from workbench.capture.answer.signs import SIGN_KINDS
from workbench.capture.corrections import Corrections, corrected, corrections_of
from workbench.capture.exchange import Exchange
from workbench.capture.recording import runs_of
from workbench.capture.searches import carry_searches, has_same_facts
from workbench.capture.windows import weigh_along
from workbench.diagnosis.faults import is_clean, was_cut
from workbench.host.scrubber import Scrubber
from workbench.storage.conversations import Conversations
from workbench.storage.listing import Filter
from workbench.storage.store import Store
from workbench.types.record import Run
from workbench.types.schemas import Json


class ReadRuns(NamedTuple):
    runs: list[Run]
    known: dict[str, Run]
    """These are the stored runs of the same ids."""


def store_exchanges(
    exchanges: Sequence[Exchange],
    records: Sequence[Json],
    scrubber: Scrubber,
    is_logged: Callable[[Exchange], bool],
    corrections: Corrections,
) -> list[Run]:
    """Stores the runs of one paste and gives them, cut ones first. `records` are runs that the workbench exported."""
    store = Store()
    copies = Counter[str]()

    def copy_number(digest: str) -> int:
        copies[digest] += 1
        return copies[digest]

    runs = [imported_record(record) for record in records]
    runs += read_again(exchanges, store, scrubber, copy_number, is_logged, corrections).runs
    runs.sort(key=worst_first)
    # History lists what was saved last at the top.
    saved = store.save(*reversed(runs), scrubber=scrubber)
    return saved[::-1]


def worst_first(run: Run) -> tuple[bool, ...]:
    return not was_cut(run), run.usable, is_clean(run)


def read_again(
    exchanges: Sequence[Exchange],
    store: Store,
    scrubber: Scrubber,
    copy_number: Callable[[str], int],
    is_logged: Callable[[Exchange], bool],
    corrections: Corrections,
) -> ReadRuns:
    """Returns the exchanges' runs, with what History holds of an earlier import of them. Nothing is stored.

    A log may hold the very same exchange twice. `copy_number` counts a digest's copies, so that each gets its own id.
    """
    id_makers = []
    for exchange in exchanges:
        digest = _digest(exchange)
        # What another system holds twice under one id is one call, which its exporter sent again.
        copy = 1 if exchange.logged and exchange.logged.id else copy_number(digest)
        id_makers.append(partial(_id_for, digest, copy))
    known = {run.id: run for run in store.find_each(id_of_choice(0) for id_of_choice in id_makers)}
    runs: list[Run] = []
    for exchange, id_of_choice in zip(exchanges, id_makers, strict=True):
        choices = _runs_of(exchange, known.get(id_of_choice(0)), corrections, scrubber, is_logged(exchange))
        for number, run in enumerate(choices):
            run.id = id_of_choice(number)
            run.parent = choices[0].id if number else None
        runs += choices
    known |= {run.id: run for run in store.find_each(run.id for run in runs if run.parent in known)}
    weigh_along(runs, Conversations(store).previous)
    for run in runs:
        if earlier := known.get(run.id):
            run.created = earlier.created
            carry_searches(earlier, run)
    return ReadRuns(runs, known)


def stored_run_of(exchange: Exchange) -> Run | None:
    """Returns the run that an earlier import of this exchange stored."""
    return Store().find(_id_for(_digest(exchange), 1, 0))


def forget_runs_of(exchanges: Sequence[Exchange], *, but: Sequence[Exchange]) -> None:
    """Deletes the runs that a corrected role showed to be no replies, unless the user has worked on them."""
    kept = set(map(_digest, but))
    runs = [stored_run_of(exchange) for exchange in exchanges if _digest(exchange) not in kept]
    if untouched := [run.id for run in runs if run and not _is_needed(run)]:
        Store().delete(untouched)


def _is_needed(run: Run) -> bool:
    """Says whether the user has searched, corrected or rerun a run, or a log that they imported holds it too."""
    is_logged = bool(run.capture and run.capture.from_log)
    return bool(run.inquiries or corrections_of(run) or is_logged or Store().summaries(Filter(parent=run.id), limit=1))


def _runs_of(
    exchange: Exchange, known: Run | None, corrections: Corrections, scrubber: Scrubber, is_logged: bool
) -> list[Run]:
    """Returns a run for each choice. `known` is the stored run of an earlier import, whose corrections stand."""
    wanted = {**corrections_of(known), **corrections}
    standing = {kind: values for kind, values in wanted.items() if values is not None}
    was_logged = bool(known and known.capture and known.capture.from_log)
    choices = runs_of(corrected(exchange, standing), "import", scrubber)
    for run in choices:
        assert run.capture
        run.capture.set_aside = [kind for kind, values in standing.items() if not values]
        run.capture.from_log = was_logged or is_logged
    return choices


def _digest(exchange: Exchange) -> str:
    """Returns an id that does not depend on the exchange's wrapping. If half is missing, its facts count too."""
    exchange = exchange.first_reading or exchange
    body = b"".join(piece for _, piece in exchange.response or []).decode(errors="replace")
    stated = [(fact.kind, fact.value) for fact in exchange.facts if fact.kind not in SIGN_KINDS]
    facts = [] if exchange.request and body else stated
    content = [exchange.request, exchange.status, body, exchange.text, exchange.broke, str(exchange.started), facts]
    return _id_for(*content, exchange.logged.id) if exchange.logged else _id_for(*content)


def _id_for(*content: object) -> str:
    return "import-" + hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]


def imported_record(record: Json) -> Run:
    """Returns an exported run. It counts as imported, so that no address in it is trusted."""
    run = Run.read(json.dumps(record))
    imported = run.model_copy(update={"source": "import"})
    known = Store().find(run.id)
    if known is None:
        return imported
    if _adds_nothing(run, known):
        return known
    return imported.model_copy(update={"id": _id_for(record)})


def _adds_nothing(record: Run, known: Run) -> bool:
    """Says whether the stored run is the record's, or has only been searched since the record was exported."""
    if known == record.model_copy(update={"source": known.source}):
        return True
    was_searched_since = len(known.inquiries) > len(record.inquiries)
    holds_its_searches = all(search in known.inquiries for search in record.inquiries)
    return was_searched_since and holds_its_searches and has_same_facts(record, known)
