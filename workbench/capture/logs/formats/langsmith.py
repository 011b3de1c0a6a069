"""This module reads LangSmith's runs, whether LangChain logged them or a wrapped client did."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from workbench.backends.apis.values import table, tables
from workbench.capture.logs.calls import LoggedCall
from workbench.capture.logs.fields import given, object_in, time_in, word
from workbench.capture.logs.log_format import LogFormat
from workbench.capture.logs.merging import CallReader
from workbench.capture.logs.replies import counts_in
from workbench.types.schemas import Json

_NAME = "logs.form.langsmith"


def _recognises(record: Json) -> bool:
    return "run_type" in record and bool(record.keys() & {"inputs", "outputs", "trace_id", "start_time"})


def _calls_in(run: Json) -> Iterator[LoggedCall]:
    if word(run, "run_type").lower() == "llm":
        yield _call_of(run)
    for child in tables(run.get("child_runs")):
        inherited = {"trace_id": given(run, "trace_id", "id"), "parent_run_id": run.get("id")}
        yield from _calls_in(inherited | child)


def _call_of(run: Json) -> LoggedCall:
    extra = object_in(run.get("extra"))
    metadata = table(extra.get("metadata"))
    noted = {name.removeprefix("ls_"): value for name, value in metadata.items() if name.startswith("ls_")}
    settings = noted | table(noted.get("invocation_params")) | table(extra.get("invocation_params"))
    return LoggedCall(
        id=word(run, "id", "run_id"),
        parent=word(run, "parent_run_id"),
        trace=word(run, "trace_id"),
        conversation=word(metadata, "thread_id", "conversation_id", "session_id"),
        started=time_in(run, "start_time"),
        ended=time_in(run, "end_time"),
        model=word(settings, "model", "model_name", "model_id"),
        settings=settings,
        has_all_settings="_type" in settings,  # LangChain marks its own parameters so.
        input=object_in(run.get("inputs")) or None,
        output=_output(object_in(run.get("outputs"))),
        usage=counts_in(table(metadata.get("usage_metadata")) or run),
        error=word(run, "error"),
    )


def _output(outputs: Json) -> Any:
    """LangSmith puts a result that is no dictionary under a name of its own."""
    if outputs.keys() in ({"output"}, {"outputs"}):
        return next(iter(outputs.values()))
    return outputs or None


LANGSMITH = LogFormat(_NAME, _recognises, partial(CallReader, _NAME, _calls_in), ("runs.item", "data.item"))
