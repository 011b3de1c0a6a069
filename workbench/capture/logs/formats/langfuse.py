"""This module reads Langfuse's observations, as its API, its page and its export to blob storage give them."""

from collections.abc import Iterator
from functools import partial

from workbench.backends.apis.values import tables
from workbench.capture.logs.calls import LoggedCall
from workbench.capture.logs.fields import given, object_in, time_in, tokens, word
from workbench.capture.logs.log_format import LogFormat
from workbench.capture.logs.merging import CallReader
from workbench.capture.logs.replies import REASONS, counts_in
from workbench.types.rounds import Usage
from workbench.types.schemas import Json

_NAME = "logs.form.langfuse"
_TYPES = "GENERATION SPAN EVENT AGENT TOOL CHAIN RETRIEVER EVALUATOR EMBEDDING GUARDRAIL".split()  # noqa: SIM905


def _recognises(record: Json) -> bool:
    is_observation = record.get("type") in _TYPES and bool(given(record, "trace_id", "start_time"))
    is_trace = "htmlPath" in record or {"bookmarked", "public"} <= record.keys()
    return is_observation or is_trace or any(map(_recognises, tables(record.get("observations"))))


def _type_of(record: Json) -> str:
    return word(record, "type").strip().upper()


def _calls_in(record: Json) -> Iterator[LoggedCall]:
    """Yields the generations of a trace, or the one that a record is."""
    for observation in [record, *tables(record.get("observations"))]:
        kind = _type_of(observation)
        names_a_model = given(observation, "model", "provided_model_name")
        if kind == "GENERATION" or (kind not in _TYPES and names_a_model):
            call = call_of(observation)
            call.conversation = call.conversation or word(record, "session_id", "trace.session_id")
            if "embedding" not in f"{call.model} {observation.get('name')}".lower():  # Older SDKs log them so.
                yield call


def call_of(observation: Json) -> LoggedCall:
    metadata = object_in(observation.get("metadata"))
    kept_in_metadata = {name: metadata[name] for name in ("tools", "response_format") if name in metadata}
    failed = word(observation, "level").upper() == "ERROR"
    return LoggedCall(
        id=word(observation, "id"),
        parent=word(observation, "parent_observation_id"),
        trace=word(observation, "trace_id"),
        conversation=word(observation, "session_id"),
        started=time_in(observation, "start_time"),
        ended=time_in(observation, "end_time"),
        model=word(observation, "model", "provided_model_name"),
        settings=kept_in_metadata | object_in(given(observation, "model_parameters")),
        input=given(observation, "input"),
        output=given(observation, "output"),
        reasons=[word(metadata, *REASONS)],
        usage=_usage(observation),
        error=(word(observation, "status_message") or "ERROR") if failed else "",
    )


def _usage(observation: Json) -> Usage:
    details = object_in(given(observation, "usage_details"))
    if details and not details.keys() & {"input", "output"}:
        return counts_in(details)
    fields = observation | {"usage": object_in(observation.get("usage"))}
    prompt = tokens(fields, "usage.input", "usage.prompt_tokens", "input_usage", "prompt_tokens")
    written = tokens(fields, "usage.output", "usage.completion_tokens", "output_usage", "completion_tokens")
    return Usage(
        prompt_tokens=_sum(details, "input") or prompt,
        completion_tokens=_sum(details, "output") or written,
        reasoning_tokens=tokens(details, "output_reasoning_tokens", "output_reasoning"),
        cached_tokens=tokens(details, "input_cached_tokens", "input_cache_read", "cache_read_input_tokens"),
    )


def _sum(details: Json, side: str) -> int:
    """Langfuse takes cached and reasoning tokens out of `input` and `output`, and lists them beside those."""
    return sum(tokens(details, name) or 0 for name in details if side in name)


LANGFUSE = LogFormat(_NAME, _recognises, partial(CallReader, _NAME, _calls_in), ("data.item", "observations.item"))
