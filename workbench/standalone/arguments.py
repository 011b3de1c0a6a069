"""This module checks the arguments of `diagnose`.

Each reader takes whatever was given, and raises ValueError for a value of the wrong type.
"""

import json
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from workbench.capture.facts.vocabulary import FIELDS, KIND_OF_LABEL, bare_label
from workbench.formats.call_format import CallFormat
from workbench.formats.learning import learn
from workbench.formats.model_format import ModelFormat
from workbench.messages import say
from workbench.types.diagnosis import ToolCall
from workbench.types.errors import InputError, about, name_the_field
from workbench.types.schemas import Json, checked_schema, checked_tools, read_json
from workbench.types.vocabulary import StageName

_T = TypeVar("_T")
_Count = Annotated[int, Field(ge=0, lt=2**63)]
_STAGES: TypeAdapter[list[StageName]] = TypeAdapter(list[StageName])
_TABLE: TypeAdapter[Json] = TypeAdapter(Json)
_COUNTS: TypeAdapter[dict[str, int | None]] = TypeAdapter(dict[str, _Count | None])

count: Callable[[object], int] = TypeAdapter(_Count).validate_python


def checked(key: str, given: object, read: Callable[[Any], _T]) -> _T | None:
    """Returns what `read` makes of a value, or None if none was given. Raises InputError, naming the key."""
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
    """Returns one string, or several, as a list without empty ones."""
    listed = given if isinstance(given, list | tuple | set) else [given]
    return [text for text in map(string, listed) if text]


def stages(given: object) -> list[StageName]:
    return _STAGES.validate_python(strings(given))


def call_format(given: object) -> CallFormat:
    """Returns the format whose calls stand between a pair of markers."""
    markers = [marker.strip() for marker in strings(given)]
    if len(markers) != 2 or not all(markers):
        raise ValueError(say("diagnose.not_a_pair"))
    opener, closer = markers
    return CallFormat.between(opener, closer)


def model_format(given: object) -> ModelFormat:
    """Returns what a chat template teaches."""
    return learn(string(given))


def tools(given: object) -> list[Json]:
    return checked_tools(_decoded(given))


def schema(given: object) -> Json:
    return checked_schema(_decoded(given))


def as_json(given: object) -> Any:
    """Returns an SDK's object as the JSON that it stands for, and anything else as it is."""
    return given.model_dump(mode="json", warnings=False) if isinstance(given, BaseModel) else given


def usage(given: object) -> Json:
    """Returns the usage as JSON. Raises ValueError if a known token count in it is no whole number of 0 or more."""
    table = _TABLE.validate_python(as_json(given))
    counts = {key: value for key, value in table.items() if KIND_OF_LABEL.get(bare_label(key), "").endswith("_tokens")}
    return table | _COUNTS.validate_python(counts)


def field_entries(given: object) -> list[ToolCall]:
    """Returns the entries of a `tool_calls` field, which may be in OpenAI's form or flat."""
    listed = given if isinstance(given, list | tuple) else [given]
    entries = []
    for number, entry in enumerate(map(as_json, listed), 1):
        function = entry.get("function", entry) if isinstance(entry, dict) else None
        if not isinstance(function, dict):
            raise ValueError(say("diagnose.not_a_call", number=number))
        name = string(function.get("name") or "")
        entries.append(ToolCall.model_construct(name=name, arguments=_arguments_of(function)))
    return entries


def _arguments_of(function: Json) -> str:
    """Returns a call's arguments as text. Some servers send them as an object, and some libraries rename them."""
    named = (value for key, value in function.items() if bare_label(str(key)) in FIELDS["arguments"])
    arguments = next(named, None)
    if isinstance(arguments, str | None):
        return arguments or ""
    return json.dumps(arguments, ensure_ascii=False, default=_not_json)


def _decoded(given: object) -> object:
    if isinstance(given, str):
        return read_json(given)
    return list(given) if isinstance(given, tuple) else given


def _not_json(value: object) -> None:
    raise ValueError(say("diagnose.not_json", kind=type(value).__name__))
