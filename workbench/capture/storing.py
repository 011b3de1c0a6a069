"""This module stores exchanges as runs, each under an id that a second import finds again."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial

from workbench.capture.corrections import Corrections, corrected, corrections_of
from workbench.capture.exchange import Exchange
from workbench.capture.recording import runs_of
from workbench.capture.searches import carry_searches, has_same_facts
from workbench.capture.windows import weigh_along
from workbench.diagnosis.faults import is_clean, was_cut
from workbench.host.scrubber import Scrubber
from workbench.storage.conversations import Conversations
from workbench.storage.store import Store
from workbench.types.record import Run
from workbench.types.schemas import Json


def store_exchanges(
    exchanges: Sequence[Exchange],
    records: Sequence[Json],
    scrubber: Scrubber,
    is_logged: Callable[[Exchange], bool],
    corrections: Corrections,
) -> list[Run]:
    store = Store()
    find = cache(store.find)
    seen = Counter[str]()
    runs = [_imported_record(record) for record in records]
    for exchange in exchanges:
        digest = _digest(exchange)
        # A log may hold the very same exchange twice. The count gives each copy an id of its own.
        seen[digest] += 1
        id_of_choice = partial(_id_for, digest, seen[digest])
        choices = _runs_of(exchange, find(id_of_choice(0)), corrections, scrubber, is_logged(exchange))
        for number, run in enumerate(choices):
            run.id = id_of_choice(number)
            run.parent = choices[0].id if number else None
        runs += choices
    weigh_along(runs[len(records) :], Conversations(store).previous)
    for run in runs:
        if known := find(run.id):
            run.created = known.created
            carry_searches(known, run)
    runs.sort(key=lambda run: (not was_cut(run), run.usable, is_clean(run)))
    # History lists what was saved last at the top.
    saved = store.save(*reversed(runs), scrubber=scrubber)
    return saved[::-1]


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
    body = b"".join(piece for _, piece in exchange.response or []).decode(errors="replace")
    facts = [] if exchange.request and body else [(fact.kind, fact.value) for fact in exchange.facts]
    return _id_for(exchange.request, exchange.status, body, exchange.text, exchange.broke, str(exchange.started), facts)


def _id_for(*content: object) -> str:
    return "import-" + hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]


def _imported_record(record: Json) -> Run:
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
