"""This module reads a log that was exported as a table, in which each row is a record."""

import csv
import io
import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby, islice
from operator import itemgetter

from workbench.capture.bulk.frames import FENCE
from workbench.capture.bulk.records import MAX_RECORD_CHARS, Pieces, Record, Unread
from workbench.capture.logs.log_format import LogFormat
from workbench.capture.logs.registry import LOG_FORMATS
from workbench.messages import say

_DELIMITERS = ",;\t"
_LEAST_DELIMITERS = 2
_HEADERS_TRIED = 8
_ROWS_TRIED = 20
_MOST_HEADER_CHARS = 20_000
_NULLS = ("", "null", "\\N")

# A cell holds a whole prompt, and the module has no other way to allow that.
csv.field_size_limit(MAX_RECORD_CHARS)


def table_format(head: str) -> tuple[LogFormat, str, int] | None:
    """Finds a table whose rows are a known log's records. Returns its format, delimiter and count of title lines."""
    for title_lines, header in enumerate(head[:_MOST_HEADER_CHARS].split("\n")[:_HEADERS_TRIED]):
        delimiter = max(_DELIMITERS, key=header.count)
        if header.count(delimiter) < _LEAST_DELIMITERS:
            continue
        for row in islice(rows_of(enumerate(io.StringIO(head), 1), delimiter, title_lines), _ROWS_TRIED):
            for log_format in LOG_FORMATS:
                if isinstance(row, Record) and log_format.recognises(row.value):
                    return log_format, delimiter, title_lines
    return None


def rows_of(pieces: Pieces, delimiter: str, title_lines: int) -> Iterator[Record | Unread]:
    """A row with too few or too many cells is lost, since its cells may stand under the wrong names."""
    lines = ("".join(piece for _, piece in line) for _, line in groupby(pieces, itemgetter(0)))
    reader = csv.reader(islice(lines, title_lines, None), delimiter=delimiter, strict=True)
    try:
        names = [name.strip() for name in next(reader, [])]
        for cells in reader:
            if not any(map(str.strip, cells)):
                continue
            if len(cells) == len(names):
                yield Record(title_lines + reader.line_num, _record(dict(zip(names, cells, strict=True))))
            elif not FENCE.match(delimiter.join(cells)):
                yield Unread(title_lines + reader.line_num, say("logs.fault.row"))
    except csv.Error:
        yield Unread(title_lines + reader.line_num, say("bulk.fault.rest_lost", problem=say("logs.fault.row")))


def _record(row: dict[str, str]) -> dict[str, object]:
    """Some exports write every cell as JSON, so that even the id stands in quotation marks of its own."""
    is_json = row.get("id", "").startswith('"')
    record: dict[str, object] = {}
    for name, cell in row.items():
        record[name] = None if cell in _NULLS else cell
        if is_json:
            with suppress(ValueError, RecursionError):
                record[name] = json.loads(cell)
    return record
