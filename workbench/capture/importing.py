"""This module is the door for whatever a user attached to a report: a ticket, or a log of any size."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from threading import Event

from workbench.capture.as_preset import preset_for_user
from workbench.capture.bulk.batches import store_in_batches
from workbench.capture.bulk.layout import layout_of, sample_of
from workbench.capture.bulk.reading import LogReading
from workbench.capture.bulk.source import source_of
from workbench.capture.bulk.strangers import is_for_diagnose, not_understood, refuse_a_stranger, what_it_seems
from workbench.capture.bulk.summary import ImportEvent, ImportProgress, ImportSummary
from workbench.capture.bulk.tally import Tally
from workbench.capture.paste import MAX_BYTES, Paste, read_paste
from workbench.capture.storing import worst_first
from workbench.host.notices import notice
from workbench.messages import say
from workbench.storage.store import Store
from workbench.types.errors import InputError, about
from workbench.types.preset import Preset
from workbench.types.record import Run


def import_events(
    given: Path | str, stop: Event | None = None, name: str = "", on_run: Callable[[Run], object] | None = None
) -> Iterator[ImportEvent]:
    """Stores the runs in a file or a text. Yields its progress, and last its summary.

    `on_run` is given each stored run just before the summary, when no later step can change it any more.
    Raises InputError, naming the cause and the place.
    """
    name = name or (given.name if isinstance(given, Path) else say("capture.paste.name"))
    stop = stop or Event()
    store = Store()
    with closing(Tally(store)) as tally:
        try:
            outcome = yield from _read(given, name, store, tally, stop)
        except InputError as error:
            raise InputError(about(name, str(error))) from None
        if isinstance(outcome, str):
            summary = yield from _store_paste(read_paste(outcome, name), tally)
        else:
            summary = _summary_of_log(outcome, tally)
        if on_run:
            for run in tally.runs():
                on_run(run)
    yield summary


def import_file(path: Path) -> list[Run]:
    return _all_runs(path, "")


def import_text(text: str, name: str = "") -> list[Run]:
    """Stores the runs in a text and gives them, cut ones first. Raises InputError, naming the cause and the place."""
    return _all_runs(text, name)


def preset_from_paste(text: str, name: str = "captured") -> Preset:
    """Returns a preset for a request as JSON, curl or code, whose variables become the preset's. Raises InputError."""
    paste = read_paste(text)
    if paste.written and len(paste.exchanges) == 1:
        return preset_for_user(paste.written.request, name=name).edited({"variables": paste.written.variables})
    requests = [exchange.request for exchange in paste.exchanges if exchange.request]
    if not requests:
        raise InputError(say("capture.paste.no_request"))
    without_keys = paste.scrubber.scrubbed({"request": requests[-1]})
    return preset_for_user(without_keys["request"], name=name)


def _read(
    given: Path | str, name: str, store: Store, tally: Tally, stop: Event
) -> Generator[ImportEvent, None, LogReading | str]:
    """Stores a log's runs as it is read. Of a paste it returns the text."""
    with source_of(given, name) as source:
        sample = sample_of(source)
        layout = layout_of(source, sample)
        if not layout or (not layout.format and is_for_diagnose(source)):
            refuse_a_stranger(source, sample)
            return source.whole(MAX_BYTES)
        reading = LogReading(source, layout)
        yield from store_in_batches(reading, store, tally, stop)
    if tally.count() or not reading.is_finished:
        return reading
    if not layout.format:
        raise not_understood(what_it_seems(sample))
    if reading.bad_lines:
        raise InputError(reading.passed_over())
    raise InputError(say("bulk.no_calls", format=say(layout.format.name)))


def _store_paste(paste: Paste, tally: Tally) -> Generator[ImportEvent, None, ImportSummary]:
    runs = paste.stored()
    tally.add(runs)
    yield ImportProgress(len(runs), 1, runs)
    return replace(tally.summary(), paste=paste, bad_lines=len(paste.bad_lines))


def _summary_of_log(reading: LogReading, tally: Tally) -> ImportSummary:
    if reading.bad_lines:
        notice(about(reading.source.name, reading.passed_over()))
    summary = tally.summary()
    summary.bad_lines = reading.bad_lines
    summary.stopped = not reading.is_finished
    summary.all_whole &= reading.is_complete
    return summary


def _all_runs(given: Path | str, name: str) -> list[Run]:
    runs: list[Run] = []
    for _ in import_events(given, name=name, on_run=runs.append):
        pass
    return sorted(runs, key=worst_first)
