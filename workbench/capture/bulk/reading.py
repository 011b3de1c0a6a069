"""This module turns a log's records into exchanges as they come, and notes the lines that it cannot read."""

import json
from collections.abc import Iterator

from workbench.capture.bulk.frames import unframed
from workbench.capture.bulk.layout import Layout
from workbench.capture.bulk.records import Record, Unread, records_across_lines, records_by_line
from workbench.capture.bulk.source import Source
from workbench.capture.bulk.tables import rows_of
from workbench.capture.exchange import Exchange
from workbench.capture.importers import bodies
from workbench.capture.importers.pairing import Pairing, is_exported_run
from workbench.capture.importers.scanner import Scanner
from workbench.capture.importers.wrappings import unwrapped
from workbench.capture.logs.log_format import LogFormat
from workbench.messages import Message, say
from workbench.types.errors import InputError
from workbench.types.record import Run
from workbench.types.schemas import Json

Step = list[Exchange | Json]
"""This is what one record completes, which may be nothing: exchanges, and runs that the workbench exported."""

_STILL_OPEN = 64
"""So many of the latest exchanges wait for more lines, since the chunks of streams may interleave."""
_BAD_LINES_NAMED = 20


class LogReading:
    """This is one pass over a log."""

    def __init__(self, source: Source, layout: Layout) -> None:
        self.bad_lines = 0
        self.is_finished = False
        self.source = source
        self._named: list[Unread] = []
        self._layout = layout
        self._records = _records_of(source, layout)

    def steps(self) -> Iterator[Step]:
        log_format = self._layout.format
        yield from self._of_a_format(log_format) if log_format else self._plain()
        self.is_finished = True

    @property
    def is_complete(self) -> bool:
        """Among plain requests and responses, a line that cannot be read is mostly some other program's."""
        may_hold_other_lines = self._layout.is_by_line and not self._layout.format
        return self.is_finished and (may_hold_other_lines or not self.bad_lines)

    def passed_over(self) -> Message:
        numbers = [str(unread.line) for unread in self._named]
        if self.bad_lines > len(numbers):
            numbers.append("…")
        first = say("bulk.fault.at", line=self._named[0].line, problem=self._named[0].problem)
        return say("capture.note.passed_over", count=self.bad_lines, lines=numbers, first=first)

    def _lose(self, unread: Unread) -> None:
        self.bad_lines += 1
        if len(self._named) < _BAD_LINES_NAMED:
            self._named.append(unread._replace(text=""))

    def _of_a_format(self, log_format: LogFormat) -> Iterator[Step]:
        reader = log_format.reader()
        for record in self._records:
            completed: Step = []
            if isinstance(record, Unread):
                self._lose(record)
            elif not isinstance(record.value, dict):
                self._lose(Unread(record.line, say("capture.fault.no_object")))
            else:
                try:
                    completed += reader.read(record.value)
                except InputError as error:
                    self._lose(Unread(record.line, say("bulk.fault.record", problem=str(error))))
                except RecursionError:
                    self._lose(Unread(record.line, say("capture.fault.too_deep")))
            yield completed
        for exchange in reader.finish():
            yield [exchange]

    def _plain(self) -> Iterator[Step]:
        pairing = Pairing()
        for record in self._records:
            try:
                self._pair(record, pairing)
            except InputError as error:
                self._lose(Unread(record.line, say("bulk.fault.record", problem=str(error))))
            except RecursionError:
                self._lose(Unread(record.line, say("capture.fault.too_deep")))
            yield pairing.take_all_but(_STILL_OPEN)
        yield pairing.take_all_but(0)

    def _pair(self, record: Record | Unread, pairing: Pairing) -> None:
        if isinstance(record, Record):
            if is_exported_run(record.value):
                Run.read(json.dumps(record.value))  # One that cannot be read is lost here, where its line is known.
            if pairing.value(record.value, say("capture.form.json")):
                return
            record = Unread(record.line, say("capture.fault.no_exchange"), bodies.encoded(record.value).decode())
        # The line may have a prefix, be an event of a stream, be wrapped by a log driver or be cut off.
        scanner = Scanner(unwrapped(record.text), pairing, record.line)
        scanner.scan()
        if not record.text or not scanner.read_every_line:
            self._lose(record)


def _records_of(source: Source, layout: Layout) -> Iterator[Record | Unread]:
    if layout.delimiter:
        return rows_of(source.pieces(), layout.delimiter, layout.title_lines)
    # Among plain requests and responses, a line of words may be part of an exchange.
    pieces = unframed(source.pieces()) if layout.format else source.pieces()
    split = records_by_line if layout.is_by_line else records_across_lines
    return split(pieces, layout.places)
