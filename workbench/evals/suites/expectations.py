"""The ways in which a row can state its right answer."""

import ast
import json
import re
from contextlib import suppress
from typing import Any

from workbench.evals.suites.case import Expected, ExpectedCall
from workbench.evals.suites.written_calls import calls_in, looks_like_a_call
from workbench.messages import say
from workbench.types.errors import about
from workbench.types.schemas import Json, parameters_by_name, read_json

KEYS = ("ground_truth", "calls", "tool", "data", "contains", "expect")
ABOUT_A_REPLY = ("outcome", "findings", "absent")
"""Keys of `expect` in files that were made for `diagnose`."""

_NO_CALL = ("none", "no call", "no_call", "no calls", "decline")
_ANY_CALL = ("any call", "any_call")
_ARGUMENT_KEYS = ("arguments", "args", "parameters")
_LABEL_KEYS = ("name", "id", "type", "index")


def decoded(value: Any, key: str) -> Any:
    """A table's cell holds JSON as text."""
    try:
        return read_json(value) if isinstance(value, str) else value
    except ValueError as error:
        raise ValueError(about(key, str(error))) from None


def expected_in(row: Json, tools: list[Json]) -> Expected | None:
    """`tools` are those on offer, by which a call is told from words. Raises ValueError."""
    stated = {key: _stated(row, key, tools) for key in KEYS if row.get(key) not in (None, "")}
    if "tool" not in stated and row.get("arguments") not in (None, "", {}, "{}"):
        return _stated(row | {"tool": _only_name(stated)}, "tool", tools)
    answers = [one for one in stated.values() if one]
    if any(one.kind == "text" for one in answers):
        # Expecting words already expects no call.
        answers = [one for one in answers if one.kind != "no_call"]
    if any(one != answers[0] for one in answers):
        raise ValueError(say("cases.two_answers", keys=list(stated)))
    return answers[0] if answers else None


def _only_name(stated: dict[str, Expected | None]) -> str:
    match list(stated.values()):
        case [Expected(calls=[ExpectedCall(name=name, arguments=None)])]:
            return name
    raise ValueError(say("cases.arguments_alone"))


def _stated(row: Json, key: str, tools: list[Json]) -> Expected | None:
    value = row[key]
    if key == "data":
        return Expected(kind="data", value=decoded(value, key))
    if key == "contains":
        return Expected(kind="text", value=_texts(value))
    if (words := str(value).strip().lower()) in _NO_CALL + _ANY_CALL:
        return Expected(kind="no_call" if words in _NO_CALL else "any_call")
    if key == "tool" and row.get("arguments") not in (None, ""):
        return _calls({"name": value, "arguments": row["arguments"]}, key)
    offered = list(parameters_by_name(tools))
    if not _is_json(value, offered):
        if calls := calls_in(str(value), tools):
            return Expected(kind="calls", calls=calls)
        return _calls(value, key) if key in ("tool", "calls") else Expected(kind="text", value=_texts(value))
    value = decoded(value, key)
    if _lists_written_calls(value, offered):
        return _calls([call.model_dump() for call in calls_in("\n".join(value), tools)] or value, key)
    return _by_shape(value, tools) if key == "expect" else _calls(value, key)


def _texts(value: Any) -> str | list[str]:
    if isinstance(value, str) and re.match(r"""\[\s*["']""", value):
        # A list in a cell, as JSON or as pandas writes one.
        with suppress(ValueError, SyntaxError, TypeError, MemoryError):
            value = ast.literal_eval(value)
    items = value if isinstance(value, list) else [value]
    if not items or not all(isinstance(item, str | int | float) and item != "" for item in items):
        raise ValueError(say("cases.not_texts"))
    texts = [item if isinstance(item, str) else json.dumps(item) for item in items]
    return texts if isinstance(value, list) else texts[0]


def _is_json(value: Any, offered: list[str]) -> bool:
    """Whether it is a list or an object, or a cell that sets out to hold one. `[find(code="P1")]` does not."""
    if not isinstance(value, str):
        return isinstance(value, list | dict)
    if re.match(r"\s*\[\s*[^\W\d]", value):
        return not looks_like_a_call(value.strip(), offered)
    return value.lstrip().startswith(("[", "{"))


def _lists_written_calls(value: Any, offered: list[str]) -> bool:
    texts = value if isinstance(value, list) and all(isinstance(entry, str) for entry in value) else []
    return any(looks_like_a_call(text, offered) for text in texts)


def _by_shape(value: Any, tools: list[Json]) -> Expected | None:
    if is_nested(value):
        return expected_in(value, tools) or (Expected(kind="no_call") if value.get("outcome") == "text" else None)
    entries = value if isinstance(value, list) else [value]
    offered = list(parameters_by_name(tools))
    if all(_is_call(one) or (entries is value and _is_accepted(one)) or _names(one, offered) for one in entries):
        return _calls(entries, "expect")
    return Expected(kind="data", value=value)


def is_nested(value: Any) -> bool:
    """Whether `expect` holds further keys of a row, and not the answer itself."""
    return isinstance(value, dict) and bool(value) and value.keys() <= {*KEYS, "arguments", *ABOUT_A_REPLY}


def _calls(value: Any, key: str) -> Expected:
    entries = value if isinstance(value, list) else [value]
    if not entries:
        return Expected(kind="no_call")
    if all(map(_is_accepted, entries)) and not any(map(_is_call, entries)):
        calls = [ExpectedCall(name=name, arguments=accepted) for entry in entries for name, accepted in entry.items()]
        return Expected(kind="accepted", calls=calls, leaderboard=True)
    return Expected(kind="calls", calls=[_call(entry, key) for entry in entries])


def _function(entry: Any) -> Json:
    function = entry.get("function", entry) if isinstance(entry, dict) else None
    return function if isinstance(function, dict) else {}


def _names(entry: Any, offered: list[str]) -> bool:
    """Whether it is a tool's name, has one as its `name`, or has one as its only key."""
    function = _function(entry)
    only_key = next(iter(function)) if len(function) == 1 else None
    return any(name in offered for name in (entry, function.get("name"), only_key))


def _is_call(entry: Any) -> bool:
    return "name" in _function(entry) and any(key in _function(entry) for key in _ARGUMENT_KEYS)


def _is_accepted(entry: Any) -> bool:
    """BFCL's form: {name: {parameter: [accepted values]}}."""
    if not isinstance(entry, dict) or len(entry) != 1:
        return False
    (parameters,) = entry.values()
    return isinstance(parameters, dict) and all(isinstance(values, list) for values in parameters.values())


def _call(entry: Any, key: str) -> ExpectedCall:
    function = {"name": entry} if isinstance(entry, str) else _function(entry)
    if unknown := function.keys() - {*_LABEL_KEYS, *_ARGUMENT_KEYS}:
        raise ValueError(about(key, say("cases.call_key", key=min(unknown))))
    arguments = decoded(next((function[name] for name in _ARGUMENT_KEYS if name in function), None), "arguments")
    name = function.get("name")
    if not isinstance(name, str) or re.search(r"[(<{]|^\s*$", name) or not isinstance(arguments, dict | None):
        raise ValueError(about(key, say("cases.not_calls")))
    return ExpectedCall(name=name.strip(), arguments=arguments)
