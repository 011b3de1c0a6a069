"""Diagnoses one output that was made elsewhere. No model is involved."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from workbench.diagnosis.endings import Limits, judge
from workbench.parsing.parser import parse
from workbench.parsing.reply import Reply, Rules
from workbench.types.errors import InputError, name_the_field
from workbench.types.record import Diagnosis, Ending, Signals, ToolCall, Usage
from workbench.types.schemas import Json, checked_schema, checked_tools, read_json
from workbench.types.vocabulary import StageName

_T = TypeVar("_T")
_Count = Annotated[int, Field(ge=0, lt=2**63)]


class _Details(BaseModel):
    reasoning_tokens: _Count | None = None


class _Usage(BaseModel):
    prompt_tokens: _Count | None = None
    input_tokens: _Count | None = None
    completion_tokens: _Count | None = None
    output_tokens: _Count | None = None
    reasoning_tokens: _Count | None = None
    completion_tokens_details: _Details | None = None


_COUNT: TypeAdapter[int] = TypeAdapter(_Count)
_STAGES: TypeAdapter[list[StageName]] = TypeAdapter(list[StageName])


def diagnose(
    text: str | None,
    *,
    finish_reason: str | None = None,
    stop: str | Sequence[str] | None = None,
    tools: Sequence[Json] | str | None = None,
    tool_calls: Sequence[Json] | None = None,
    schema: Json | str | None = None,
    usage: Mapping[str, Any] | None = None,
    max_tokens: int | None = None,
    reasoning: str | None = None,
    skip: Sequence[str] | None = None,
    markers: Sequence[str] | None = None,
) -> Diagnosis:
    """What an output holds and what is wrong with it. Raises InputError, naming the key, for a bad argument.

    `stop`, `tools`, `schema` and `max_tokens` are as the request had them; `text`, `finish_reason`, `tool_calls`,
    `usage` and `reasoning` are as the reply had them. Without `finish_reason`, the text goes by its structure.
    `skip` names parser stages to switch off, and `markers` is an opener and a closer of your own.
    """
    reply = Reply(
        text=_checked("text", text, _string) or "",
        reasoning=_checked("reasoning", reasoning, _string) or "",
        tool_calls=_checked("tool_calls", tool_calls, _field_entries) or (),
    )
    rules = Rules(
        tools=_checked("tools", tools, lambda given: checked_tools(_decoded(given))),
        schema=_checked("schema", schema, lambda given: checked_schema(_decoded(given))),
        stop=_checked("stop", stop, _strings) or (),
        markers=_checked("markers", markers, _pair),
        skip=_checked("skip", skip, lambda given: _STAGES.validate_python(_strings(given))) or (),
    )
    signals = Signals(
        finish_reason=_checked("finish_reason", finish_reason, _string) or None,
        usage=_checked("usage", usage, _usage),
        done=True,
    )
    limits = Limits(cap=_checked("max_tokens", max_tokens, _COUNT.validate_python), stop=rules.stop)
    ending, about_the_server = judge(signals, limits, reply)
    if signals.finish_reason is None and ending.cause != "max_tokens":
        ending = Ending(cause="unknown", certain=False, evidence="The text came without its ending.")
    diagnosis = parse(reply, rules, ending)
    diagnosis.findings += about_the_server
    return diagnosis


def _checked(key: str, given: object, read: Callable[[Any], _T]) -> _T | None:
    try:
        return None if given is None else read(given)
    except ValidationError as error:
        raise InputError(f"{key}: {name_the_field(error)}") from None
    except ValueError as error:
        raise InputError(f"{key}: {error}") from None
    except RecursionError:
        raise InputError(f"{key}: nested too deeply") from None


def _string(given: object) -> str:
    if not isinstance(given, str):
        raise ValueError(f"expected a string, not {type(given).__name__}")
    return given


def _strings(given: object) -> list[str]:
    return [text for text in map(_string, given if isinstance(given, list | tuple | set) else [given]) if text]


def _pair(given: object) -> tuple[str, str]:
    markers = [marker.strip() for marker in _strings(given)]
    if len(markers) != 2 or not all(markers):
        raise ValueError('expected an opener and a closer, such as ["<call>", "</call>"]')
    return markers[0], markers[1]


def _decoded(given: object) -> object:
    return read_json(given) if isinstance(given, str) else list(given) if isinstance(given, tuple) else given


def _usage(given: object) -> Usage:
    counts = _Usage.model_validate(given)
    return Usage(
        prompt_tokens=counts.prompt_tokens or counts.input_tokens,
        completion_tokens=counts.completion_tokens or counts.output_tokens,
        reasoning_tokens=(counts.completion_tokens_details or counts).reasoning_tokens,
    )


def _field_entries(given: object) -> list[ToolCall]:
    """In OpenAI's form, or flat. Some servers send the arguments as an object."""
    entries = []
    for number, entry in enumerate(given if isinstance(given, list | tuple) else [given], 1):
        function = entry.get("function", entry) if isinstance(entry, dict) else None
        if not isinstance(function, dict):
            raise ValueError(f'entry {number} should be like {{"function": {{"name": ..., "arguments": ...}}}}')
        arguments = function.get("arguments")
        if not isinstance(arguments, str | None):
            arguments = json.dumps(arguments, ensure_ascii=False, default=_not_json)
        entries.append(ToolCall.model_construct(name=_string(function.get("name") or ""), arguments=arguments or ""))
    return entries


def _not_json(value: object) -> None:
    raise ValueError(f"a {type(value).__name__} is no JSON value")
