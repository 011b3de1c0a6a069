"""This module looks at the start of a text, and tells whether it is a log to be read record by record."""

import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product
from typing import Any, NamedTuple

from pydantic_core import from_json

from workbench.backends.apis.values import table, tables
from workbench.capture.bulk.frames import unframed
from workbench.capture.bulk.records import value_of_line, values_at
from workbench.capture.bulk.source import MEGABYTE, Source
from workbench.capture.bulk.tables import table_format
from workbench.capture.importers import bodies
from workbench.capture.importers.pairing import is_exported_run
from workbench.capture.importers.values import DECODER
from workbench.capture.logs.log_format import LogFormat
from workbench.capture.logs.registry import LOG_FORMATS
from workbench.types.schemas import Json

HEAD_CHARS = MEGABYTE
"""Requests and responses in a shorter text are read as one paste."""

_LONG_HEAD_CHARS = 16 * MEGABYTE
_RECORDS_TRIED = 200
_LEAST_OF_A_LOG = 0.8
"""If less of a text is the log, the words around it make it a ticket."""
_OPENS_JSON = re.compile(r'\s*(?:\[\s*)?\{\s*"')  # {" or [{"
_ENDS_IN_AN_OBJECT = re.compile(r'[^\s{]?[^{]{0,200}\{\s?".*[}\]],?\s*$')  # 12:00:01 INFO {"id": "a"}
_SPACE = re.compile(r"\s*")


class Sample(NamedTuple):
    """This is the JSON that a text starts with."""

    values: list[Any]
    is_by_line: bool
    """Most lines hold an object each."""
    is_whole: bool
    """The text is these values, all whole, with nothing around them."""


class Layout(NamedTuple):
    format: LogFormat | None
    """It is None for plain requests and responses."""
    places: tuple[str, ...]
    is_by_line: bool
    delimiter: str = ""
    """It is set for a table."""
    title_lines: int = 0
    """So many lines stand above a table's header."""


def sample_of(source: Source) -> Sample:
    source.look_at(HEAD_CHARS)
    sample = _sample_of_head(source)
    has_long_records = not source.is_all_seen and len(sample.values) == 1 and not _known_layout(sample)
    if has_long_records and len([*values_at(sample.values[0], "item")]) < 2:
        source.look_at(_LONG_HEAD_CHARS)
        return _sample_of_head(source)
    return sample


def _sample_of_head(source: Source) -> Sample:
    """A known log is looked at without its frame."""
    bare = "".join(line for _, line in unframed(enumerate(io.StringIO(source.head), 1)))
    if _LEAST_OF_A_LOG * len(source.head) <= len(bare) < len(source.head):
        sample = _sample(bare, source.is_all_seen)
        if _known_layout(sample):
            return sample
    return _sample(source.head, source.is_all_seen)


def layout_of(source: Source, sample: Sample) -> Layout | None:
    """Returns None for a text that is to be read as one paste."""
    if known := _known_layout(sample):
        return known
    if found := table_format(source.head):
        log_format, delimiter, title_lines = found
        return Layout(log_format, (), is_by_line=False, delimiter=delimiter, title_lines=title_lines)
    if len(source.head) < HEAD_CHARS:
        return None
    if sample.is_by_line:
        return Layout(None, ("",), is_by_line=True)
    if sample.values and isinstance(sample.values[0], list):
        return Layout(None, ("item",), is_by_line=False)
    if len(sample.values) == 1 and (place := _place_of_exchanges(table(sample.values[0]))):
        return Layout(None, (place,), is_by_line=False)
    return None


def _place_of_exchanges(wrapper: Json) -> str | None:
    """Finds the array in an object such as {"calls": [...]}. An object that is itself an exchange has none."""
    if is_exported_run(wrapper) or bodies.is_response(wrapper) or bodies.entry_of(wrapper, ""):
        return None
    for key, value in wrapper.items():
        if "." not in key and any(bodies.entry_of(entry, "") for entry in tables(value)[:_RECORDS_TRIED]):
            return f"{key}.item"
    return None


def _known_layout(sample: Sample) -> Layout | None:
    for log_format, array in product(LOG_FORMATS, ("", "item")):
        inner = tuple(f"{array}.{place}".removeprefix(".") for place in log_format.places)
        for places in (inner, (array,)):
            records = (record for value in sample.values for place in places for record in values_at(value, place))
            tried = (record for record in islice(records, _RECORDS_TRIED) if isinstance(record, dict))
            if any(map(log_format.recognises, tried)):
                return Layout(log_format, places, sample.is_by_line)
    return None


def _sample(head: str, is_all: bool) -> Sample:
    lines = [line for line in head.split("\n") if line.strip() not in ("", "[", "]")]
    if not is_all:
        del lines[-1:]
    object_lines = sum(bool(_ENDS_IN_AN_OBJECT.match(line)) for line in lines)
    opens_json = bool(_OPENS_JSON.match(head))
    is_by_line = len(lines) > 1 and object_lines * 2 >= len(lines)
    # An array may be written with its brackets on the lines of its first and last items.
    if is_by_line and not (opens_json and _is_left_open(lines[0]) and _is_one_value(head, is_all)):
        values = list(_values_of(lines))
        is_a_log = opens_json or not is_all or ("```" not in head and len(values) > 2)
        return Sample(values if is_a_log else [], is_by_line=True, is_whole=len(values) == len(lines))
    if not opens_json:
        return Sample([], is_by_line=False, is_whole=False)
    return _values_in_a_row(head)


def _is_left_open(line: str) -> bool:
    return not list(_values_of([line]))


def _is_one_value(head: str, is_all: bool) -> bool:
    with suppress(ValueError):
        from_json(head.encode(errors="replace"), allow_partial=not is_all)
        return True
    return False


def _values_of(lines: list[str]) -> Iterator[Any]:
    for line in lines:
        with suppress(ValueError, RecursionError):
            yield value_of_line(line)


def _values_in_a_row(head: str) -> Sample:
    """The last value is taken as far as it goes."""
    values = []
    at = len(head) - len(head.lstrip())
    while at < len(head):
        try:
            value, end = DECODER.raw_decode(head, at)
        except RecursionError:
            break
        except ValueError as error:
            sound_part = head[at : getattr(error, "pos", at)]
            with suppress(ValueError):
                values.append(from_json(sound_part.encode(errors="replace"), allow_partial=True))
            break
        values.append(value)
        space = _SPACE.match(head, end)
        at = space.end() if space else end
    return Sample(values, is_by_line=False, is_whole=at >= len(head))
