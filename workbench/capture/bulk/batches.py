"""This module stores a log's exchanges a batch at a time. Each batch is one transaction, so a kill loses no other."""

from collections.abc import Iterator
from itertools import islice
from threading import Event

from workbench.capture.bulk.reading import LogReading, Step
from workbench.capture.bulk.source import MEGABYTE
from workbench.capture.bulk.summary import ImportProgress
from workbench.capture.bulk.tally import Tally
from workbench.capture.exchange import Exchange
from workbench.capture.recording import scrubber_for
from workbench.capture.storing import imported_record, read_again
from workbench.capture.windows import weigh_along
from workbench.diagnosis.faults import all_codes
from workbench.host.scrubber import BLANK, Scrubber
from workbench.storage.conversations import Conversations
from workbench.storage.store import Store
from workbench.types.record import Run

BATCH_CALLS = 100

_BATCH_BYTES = 4 * MEGABYTE


def store_in_batches(reading: LogReading, store: Store, tally: Tally, stop: Event) -> Iterator[ImportProgress]:
    scrubber = Scrubber()
    stored_too_early = 0  # So many runs were stored before the latest key was named.
    try:
        keys_known = scrubber.keys_known
        calls = 0
        for progress in _stored_batches(reading, store, tally, stop, scrubber):
            if scrubber.keys_known > keys_known:
                stored_too_early = calls
            keys_known = scrubber.keys_known
            calls = progress.calls
            yield progress
    finally:
        _blank_late_keys(tally.runs(most=stored_too_early), store, scrubber)


def _blank_late_keys(runs: Iterator[Run], store: Store, scrubber: Scrubber) -> None:
    """It is one pass at the end, since a log may name a new key in every batch."""
    blanked = (clean for run in runs if (clean := scrubber.scrubbed(run)) != run)
    has_replaced = False
    while batch := list(islice(blanked, BATCH_CALLS)):
        store.save_scrubbed(batch)
        has_replaced = True
    if has_replaced:
        store.erase_remains()


def _keeping_blanks(run: Run, known: Run | None) -> Run:
    """An earlier import may have blanked a key that this one has not come to yet, and must not store again."""
    if known is None or known == run:
        return run
    return known if known.model_dump_json().count(BLANK) > run.model_dump_json().count(BLANK) else run


def _stored_batches(
    reading: LogReading, store: Store, tally: Tally, stop: Event, scrubber: Scrubber
) -> Iterator[ImportProgress]:
    for batch in _batches(reading, stop):
        exchanges = [item for item in batch if isinstance(item, Exchange)]
        scrubber_for(exchanges, scrubber)
        keys_known = scrubber.keys_known
        read = read_again(exchanges, store, scrubber, tally.copy_number, lambda _: True, {})
        tally.known += sum(not tally.has(run_id) for run_id in read.known)
        exported = [scrubber.scrubbed(imported_record(item)) for item in batch if not isinstance(item, Exchange)]
        runs = [*exported, *read.runs]
        if scrubber.keys_known > keys_known:  # A reply named a key, which a run before it may hold too.
            runs = [scrubber.scrubbed(run) for run in runs]
        runs = [_keeping_blanks(run, read.known.get(run.id)) for run in runs]
        # A step finds its place quickest if the one before it is stored already.
        changed = sorted((run for run in runs if run != read.known.get(run.id)), key=lambda run: run.created)
        store.save_scrubbed(changed)
        tally.add(runs)
        tally.add(_weigh_later_steps(changed, store, tally, scrubber))
        yield ImportProgress(tally.count(), reading.source.share, runs)


def _batches(reading: LogReading, stop: Event) -> Iterator[Step]:
    batch: Step = []
    began_at = 0
    for step in reading.steps():
        for item in step:
            batch.append(item)
            if len(batch) == BATCH_CALLS:
                yield batch
                batch = []
            if stop.is_set():
                break
        if stop.is_set():
            break
        if reading.source.taken - began_at > _BATCH_BYTES:
            yield batch
            batch = []
            began_at = reading.source.taken
    if batch:
        yield batch


def _weigh_later_steps(runs: list[Run], store: Store, tally: Tally, scrubber: Scrubber) -> list[Run]:
    """Weighs the steps that were stored before the step that they go on from, as in a log with the newest first.

    Returns those that turn out to have lost part of their prompt.
    """
    conversations = Conversations(store)
    in_the_batch = {run.id for run in runs}
    later_ids = [run_id for run_id in conversations.following(in_the_batch) if run_id not in in_the_batch]
    later = [run for run in store.find_each(filter(tally.has, later_ids)) if "prompt_dropped" not in all_codes(run)]
    weigh_along(later, conversations.previous)
    marked = [run for run in later if "prompt_dropped" in all_codes(run)]
    return store.save(*marked, scrubber=scrubber) if marked else []
