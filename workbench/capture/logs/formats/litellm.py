"""This module reads LiteLLM's standard logging payload, and the rows of its proxy's spend logs."""

from collections.abc import Iterator
from functools import partial

from workbench.backends.apis.values import table
from workbench.capture.logs.calls import LoggedCall
from workbench.capture.logs.fields import given, object_in, time_in, word
from workbench.capture.logs.log_format import LogFormat
from workbench.capture.logs.merging import CallReader
from workbench.capture.logs.replies import counts_in
from workbench.types.schemas import Json

_NAME = "logs.form.litellm"
_GENERATING = ("completion", "responses", "messages", "generate_content", "pass_through")
"""A model call's type holds one of these. An embedding's or an image's does not, and a failed call may have none."""


def _payload(record: Json) -> Json:
    return table(record.get("standard_logging_object")) or record


def _recognises(record: Json) -> bool:
    payload = _payload(record)
    return "call_type" in payload and bool(payload.keys() & {"startTime", "request_id", "response_cost", "spend"})


def _calls_in(record: Json) -> Iterator[LoggedCall]:
    row = _payload(record)
    kind = word(row, "call_type")
    if kind and not any(name in kind for name in _GENERATING):
        return
    sent = object_in(row.get("proxy_server_request"))
    sent = table(sent.get("body")) or sent
    error = object_in(row.get("error_information") or object_in(row.get("metadata")).get("error_information"))
    failed = word(row, "status") == "failure"
    yield LoggedCall(
        id=word(row, "request_id", "id"),
        trace=word(row, "trace_id", "session_id"),
        started=time_in(row, "start_time"),
        ended=time_in(row, "end_time"),
        url=word(row, "api_base"),
        model=word(row, "model"),
        settings=sent | object_in(row.get("model_parameters")),
        has_all_settings=bool(sent or row.get("model_parameters")),
        input=given(row, "messages") or sent or None,
        output=None if failed else given(row, "response"),
        usage=counts_in(row),
        error=word(error, "error_message") or word(row, "error_str") or ("failure" if failed else ""),
        error_code=str(error.get("error_code") or ""),
    )


LITELLM = LogFormat(_NAME, _recognises, partial(CallReader, _NAME, _calls_in), ("data.item",))
