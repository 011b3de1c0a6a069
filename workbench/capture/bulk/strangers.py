"""This module refuses a structured file that no reader understands, and says what it seems to be.

Searched like a ticket, such a file would give a run whose reply is some part of the file's own structure.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from workbench.backends.apis.values import table, tables
from workbench.capture.bulk.layout import Sample
from workbench.capture.bulk.source import Source
from workbench.capture.facts.objects import facts_of_each_record
from workbench.capture.importers.pairing import Pairing
from workbench.capture.importers.scanner import Scanner
from workbench.capture.importers.wrappings import unwrapped
from workbench.messages import Message, say
from workbench.types.errors import InputError
from workbench.types.schemas import Json

_BY_SUFFIX = {".csv": "table", ".tsv": "table", ".xml": "xml", ".yaml": "yaml", ".yml": "yaml", ".toml": "toml"}
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_BY_KEYS = {
    "otlp_traces": {"resourceSpans"},
    "otlp_metrics": {"resourceMetrics"},
    "otlp_logs": {"resourceLogs"},
    "jaeger": {"traceID", "spans"},
    "zipkin": {"traceId", "localEndpoint"},
    "notebook": {"cells", "nbformat"},
    "openapi": {"openapi", "paths"},
    "package": {"name", "version", "dependencies"},
    "chat_export": {"mapping", "current_node"},
}
_OF_A_LOG = re.compile(
    r"""
    (?: trace|span|session|request|run ) _?id | @?timestamp | ts | start(?:ed)?_?(?:time|at) | level | severity
    """,
    re.IGNORECASE | re.VERBOSE,
)
"""It matches a key such as `trace_id`, which a log's records have and a model's own JSON seldom has."""
_ENDING = re.compile(
    r"""
    (?: finish|stop|done ) _?reason [\\"']* \s? [:=] \s? \\? ["'] \w      # "finish_reason": "length"
    """,
    re.IGNORECASE | re.VERBOSE,
)
_OF_A_REPLY = re.compile(
    r"""
    " (?: content | \w*text | tool_calls | arguments | parameters | response | reply | output | completion | error
        | message | \w+_?reason ) " \s* :                                 # "content":
    """,
    re.IGNORECASE | re.VERBOSE,
)
_MANY = 3
_LEVELS = 3
_KEYS_NAMED = 6
_KEY_CHARS = 40


def refuse_a_stranger(source: Source, sample: Sample) -> None:
    """Raises InputError for a structured file that holds no exchange, and is no snippet of one reply either."""
    _, dot, ending = source.name.lower().rpartition(".")
    suffix = dot + ending
    if suffix in _BY_SUFFIX and not sample.values and source.head.strip():
        raise not_understood(say(f"bulk.seems.{_BY_SUFFIX[suffix]}"))
    is_structured = sample.is_whole or not source.is_all_seen or suffix in _JSON_SUFFIXES
    if not sample.values or not is_structured or not _is_a_stranger(source, sample, suffix in _JSON_SUFFIXES):
        return
    if not _holds_an_exchange(source, sample):
        raise not_understood(what_it_seems(sample))


def not_understood(seems: Message) -> InputError:
    return InputError(say("bulk.not_understood", seems=seems))


def what_it_seems(sample: Sample) -> Message:
    if kind := _kind_by_keys(sample):
        return say(f"bulk.seems.{kind}")
    records = max(_lists_of_records(sample.values, _LEVELS), key=len, default=[])
    if not records:
        return say("bulk.seems.log")
    keys = [key[:_KEY_CHARS] for key in islice(records[0], _KEYS_NAMED)]
    return say("bulk.seems.records" if len(records) > 1 else "bulk.seems.object", keys=keys)


def is_for_diagnose(source: Source) -> bool:
    """Says whether the lines are replies with their endings, which the reader of pastes takes."""
    first_lines = source.head.split("\n", _MANY * 10)[: _MANY * 10]
    return bool(facts_of_each_record("\n".join(first_lines)))


def _is_a_stranger(source: Source, sample: Sample, is_a_json_file: bool) -> bool:
    if _kind_by_keys(sample):
        return True
    endings = len(_ENDING.findall(source.head))
    if endings == 1:
        return False
    lists = [records for records in _lists_of_records(sample.values, _LEVELS) if len(records) >= _MANY]
    is_a_log = any(any(map(_OF_A_LOG.fullmatch, records[0])) for records in lists)
    if is_a_log or (lists and endings >= _MANY):
        return True
    is_a_list = len(sample.values) >= _MANY or len(tables(sample.values[0])) >= _MANY
    tells_of_no_reply = sample.is_whole and not _OF_A_REPLY.search(source.head)
    return is_a_json_file and (tells_of_no_reply or (is_a_list and sample.is_whole))


def _holds_an_exchange(source: Source, sample: Sample) -> bool:
    if Pairing().value(sample.values, "") or is_for_diagnose(source):
        return True
    # A log driver may have put each line into a string.
    text = unwrapped(source.head)
    if text == source.head:
        return False
    scanner = Scanner(text)
    scanner.scan()
    return bool(scanner.pairing.exchanges())


def _kind_by_keys(sample: Sample) -> str | None:
    outer = sample.values[0] if sample.values else None
    for candidate in (table(outer), *tables(outer)[:1], *tables(table(outer).get("data"))[:1]):
        for kind, keys in _BY_KEYS.items():
            if keys <= candidate.keys():
                return kind
    return None


def _lists_of_records(value: Any, levels: int) -> Iterator[list[Json]]:
    """Yields the objects of each array, down to a depth. Only the first object of an array is looked into."""
    records = tables(value)
    if records:
        yield records
    if not levels:
        return
    inner = value[:1] if isinstance(value, list) else table(value).values()
    for item in inner:
        yield from _lists_of_records(item, levels - 1)
