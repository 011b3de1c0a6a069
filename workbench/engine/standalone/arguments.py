"""Checks the arguments of `diagnose`. Each reader takes whatever was given, and raises ValueError for a wrong type."""

import json
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import AliasChoices, AliasPath, BaseModel, Field, TypeAdapter, ValidationError

from workbench.messages import say
from workbench.types.errors import InputError, about, name_the_field
from workbench.types.record import ToolCall, Usage
from workbench.types.schemas import read_json
from workbench.types.vocabulary import StageName

_T = TypeVar("_T")
_Count = Annotated[int, Field(ge=0, lt=2**63)]
_STAGES: TypeAdapter[list[StageName]] = TypeAdapter(list[StageName])
_PROMPT = AliasChoices("prompt_tokens", "input_tokens", "promptTokens", "inputTokens", "promptTokenCount")
_OUTPUT = AliasChoices("completion_tokens", "output_tokens", "completionTokens", "outputTokens", "candidatesTokenCount")
_REASONING = AliasChoices("reasoning_tokens", AliasPath("completion_tokens_details", "reasoning_tokens"))

count: Callable[[object], int] = TypeAdapter(_Count).validate_python


class _GivenUsage(BaseModel):
    prompt_tokens: _Count | None = Field(None, validation_alias=_PROMPT)
    completion_tokens: _Count | None = Field(None, validation_alias=_OUTPUT)
    reasoning_tokens: _Count | None = Field(None, validation_alias=_REASONING)


def checked(key: str, given: object, read: Callable[[Any], _T]) -> _T | None:
    """Raises InputError, naming the key."""
    try:
        return None if given is None else read(given)
    except ValidationError as error:
        raise InputError(about(key, name_the_field(error))) from None
    except (ValueError, InputError) as error:
        raise InputError(about(key, str(error))) from None
    except RecursionError:
        raise InputError(about(key, say("diagnose.too_deep"))) from None


def string(given: object) -> str:
    if not isinstance(given, str):
        raise ValueError(say("diagnose.not_a_string", kind=type(given).__name__))
    return given


def strings(given: object) -> list[str]:
    return [text for text in map(string, given if isinstance(given, list | tuple | set) else [given]) if text]


def stages(given: object) -> list[StageName]:
    return _STAGES.validate_python(strings(given))


def pair(given: object) -> tuple[str, str]:
    markers = [marker.strip() for marker in strings(given)]
    if len(markers) != 2 or not all(markers):
        raise ValueError(say("diagnose.not_a_pair"))
    return markers[0], markers[1]


def plain(given: object) -> Any:
    """An SDK's object as the JSON that it stands for."""
    return given.model_dump(mode="json", warnings=False) if isinstance(given, BaseModel) else given


def decoded(given: object) -> object:
    return read_json(given) if isinstance(given, str) else list(given) if isinstance(given, tuple) else given


def usage(given: object) -> Usage:
    return Usage(**_GivenUsage.model_validate(plain(given)).model_dump())


def field_entries(given: object) -> list[ToolCall]:
    """In OpenAI's form, or flat. Some servers send the arguments as an object."""
    entries = []
    for number, entry in enumerate(map(plain, given if isinstance(given, list | tuple) else [given]), 1):
        function = entry.get("function", entry) if isinstance(entry, dict) else None
        if not isinstance(function, dict):
            raise ValueError(say("diagnose.not_a_call", number=number))
        arguments = function.get("arguments")
        if not isinstance(arguments, str | None):
            arguments = json.dumps(arguments, ensure_ascii=False, default=_not_json)
        entries.append(ToolCall.model_construct(name=string(function.get("name") or ""), arguments=arguments or ""))
    return entries


def _not_json(value: object) -> None:
    raise ValueError(say("diagnose.not_json", kind=type(value).__name__))
