"""This module reads OpenTelemetry's spans and log records. What their attributes mean is in `conventions.py`."""

from collections.abc import Iterator
from typing import Any

from workbench.backends.apis.values import member, string, table, tables
from workbench.capture.logs.calls import LoggedCall
from workbench.capture.logs.fields import given, number, time_in, word
from workbench.capture.logs.formats.conventions import add_event, call_in
from workbench.capture.logs.log_format import LogFormat
from workbench.capture.logs.merging import CallReader, complete
from workbench.types.schemas import Json

_NAME = "logs.form.otlp"
_PLACES = (
    "resourceSpans.item.scopeSpans.item.spans.item",
    "resourceLogs.item.scopeLogs.item.logRecords.item",
    "resource_spans.item.scope_spans.item.spans.item",
    "resource_logs.item.scope_logs.item.log_records.item",
    "batches.item.scopeSpans.item.spans.item",
)
_FAILED = (2, "2", "STATUS_CODE_ERROR", "ERROR")


class _Reader(CallReader):
    """A call's messages may come as log records, one for each, before or after its span."""

    def __init__(self) -> None:
        super().__init__(_NAME, self._calls_of)

    def _calls_of(self, record: Json) -> Iterator[LoggedCall]:
        if given(record, "start_time_unix_nano", "start_time"):
            yield from _calls_of_span(record)
            return
        trace, span = _ids(record)
        call = self.waiting(trace, span) or LoggedCall(span, trace=trace)
        if span and _add_event(call, record):
            call.started = call.started or time_in(record, "time_unix_nano", "observed_time_unix_nano")
            yield call


def _recognises(record: Json) -> bool:
    is_timed = given(record, "start_time_unix_nano", "time_unix_nano", "observed_time_unix_nano")
    is_printed_by_the_sdk = "attributes" in record and given(record, "context.span_id")
    return bool(is_timed or is_printed_by_the_sdk or (given(record, "span_id") and given(record, "event_name")))


def _ids(record: Json) -> tuple[str, str]:
    trace = word(record, "trace_id", "context.trace_id")
    span = word(record, "span_id", "context.span_id")
    return trace.removeprefix("0x"), span.removeprefix("0x")


def _calls_of_span(span: Json) -> Iterator[LoggedCall]:
    attributes = _attributes(span.get("attributes"))
    call = call_in(attributes)
    if call is None:
        return
    call.trace, call.id = _ids(span)
    call.parent = word(span, "parent_span_id", "parent_id").removeprefix("0x")
    call.started = time_in(span, "start_time_unix_nano", "start_time")
    call.ended = time_in(span, "end_time_unix_nano", "end_time")
    told_by_events = LoggedCall(call.id)
    exception = ""
    for event in tables(span.get("events")):
        _add_event(told_by_events, event)
        exception = string(_attributes(event.get("attributes")).get("exception.message")) or exception
    if given(span, "status.code", "status.status_code", "status_code") in _FAILED or call.error_code:
        stated = word(span, "status.message", "status.description", "status_message")
        call.error = stated or exception or call.error or call.error_code or "ERROR"
    complete(call, told_by_events)
    yield call


def _add_event(call: LoggedCall, event: Json) -> bool:
    attributes = _attributes(event.get("attributes"))
    name = word(event, "event_name", "name") or string(attributes.get("event.name"))
    time = given(event, "observed_time_unix_nano", "time_unix_nano")
    return add_event(call, name, attributes, _plain(event.get("body")), time)


def _attributes(listed: Any) -> Json:
    if isinstance(listed, dict):
        return listed
    return {string(pair.get("key")): _plain(pair.get("value")) for pair in tables(listed)}


def _plain(value: Any) -> Any:
    """Returns what one of OTLP's typed values holds: {"intValue": "8"} is 8."""
    if (array := member(value, "array_value")) is not None:
        return [_plain(item) for item in tables(table(array).get("values"))]
    if (pairs := member(value, "kvlist_value")) is not None:
        return _attributes(table(pairs).get("values"))
    if (whole := member(value, "int_value")) is not None:
        return number(whole)
    scalars = (member(value, name) for name in ("string_value", "double_value", "bool_value"))
    return next((scalar for scalar in scalars if scalar is not None), None)


OTLP = LogFormat(_NAME, _recognises, _Reader, _PLACES)
