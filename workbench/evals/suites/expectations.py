"""Reads a row's right answer, in any of the ways in which a row can state it."""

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
"""A row can state its right answer under any of these keys."""
ABOUT_A_REPLY = ("outcome", "findings", "absent")
"""These keys stand inside `expect` in files that were made for `diagnose`. They describe a reply, not an answer."""

_NO_CALL = ("none", "no call", "no_call", "no calls", "decline")
_ANY_CALL = ("any call", "any_call")
_ARGUMENT_KEYS = ("arguments", "args", "parameters")
_LABEL_KEYS = ("name", "id", "type", "index")
"""These are the keys that an expected call may have besides its arguments. Only `name` is used."""
_LIST_OF_TEXTS = re.compile(r"""\[\s*["']""")
"""It matches the start of `["Paris", "France"]` or `['Paris']`."""
_BRACKET_THEN_NAME = re.compile(
    r"""
    \s* \[ \s*
    [^\W\d]      # a letter or an underscore, as in [find(code="P1")] or [true]
    """,
    re.VERBOSE,
)
_NO_TOOL_NAME = re.compile(
    r"""
      [(<{]      # part of a whole call, as in find(code="P1")
    | ^ \s* $    # blank
    """,
    re.VERBOSE,
)


def decoded(value: Any, key: str) -> Any:
    """Reads text as JSON, which is how a table's cell holds it. Any other value stays. Raises ValueError."""
    try:
        return read_json(value) if isinstance(value, str) else value
    except ValueError as error:
        raise ValueError(about(key, str(error))) from None


def expected_in(row: Json, tools: list[Json]) -> Expected | None:
    """Returns the right answer that a row states, or None if it states none. Raises ValueError.

    `tools` are those on offer, by which a call is told from words.
    """
    stated = {key: _stated(row, key, tools) for key in KEYS if row.get(key) not in (None, "")}
    # A row may name the tool under another key, such as `expect`, and give its arguments separately.
    if "tool" not in stated and row.get("arguments") not in (None, "", {}, "{}"):
        return _stated(row | {"tool": _only_name(stated)}, "tool", tools)
    answers = [answer for answer in stated.values() if answer]
    if any(answer.kind == "text" for answer in answers):
        # Expecting words already expects no call.
        answers = [answer for answer in answers if answer.kind != "no_call"]
    if any(answer != answers[0] for answer in answers):
        raise ValueError(say("cases.two_answers", keys=list(stated)))
    return answers[0] if answers else None


def _only_name(stated: dict[str, Expected | None]) -> str:
    """Returns the tool that a separate `arguments` key belongs to: the one that the row names without arguments."""
    match list(stated.values()):
        case [Expected(calls=[ExpectedCall(name=name, arguments=None)])]:
            return name
    raise ValueError(say("cases.arguments_alone"))


def _stated(row: Json, key: str, tools: list[Json]) -> Expected | None:
    """Reads the answer under one key of a row."""
    value = row[key]
    if key == "data":
        return Expected(kind="data", value=decoded(value, key))
    if key == "contains":
        return Expected(kind="text", value=_texts(value))
    words = str(value).strip().lower()
    if words in _NO_CALL:
        return Expected(kind="no_call")
    if words in _ANY_CALL:
        return Expected(kind="any_call")
    if key == "tool" and row.get("arguments") not in (None, ""):
        return _calls({"name": value, "arguments": row["arguments"]}, key)
    offered = list(parameters_by_name(tools))
    if not _is_json(value, offered):
        return _stated_in_words(value, key, tools)
    value = decoded(value, key)
    if _lists_written_calls(value, offered):
        calls = calls_in("\n".join(value), tools)
        entries = [call.model_dump() for call in calls]
        return _calls(entries or value, key)
    return _by_shape(value, tools) if key == "expect" else _calls(value, key)


def _stated_in_words(value: Any, key: str, tools: list[Json]) -> Expected:
    """Reads an answer that is not JSON: calls written out, a tool's name, or words that the reply must hold."""
    if calls := calls_in(str(value), tools):
        return Expected(kind="calls", calls=calls)
    if key in ("tool", "calls"):
        return _calls(value, key)
    return Expected(kind="text", value=_texts(value))


def _texts(value: Any) -> str | list[str]:
    """Returns the text, or the list of texts, that a reply must hold. Raises ValueError."""
    if isinstance(value, str) and _LIST_OF_TEXTS.match(value):
        # A list in a cell, as JSON or as pandas writes one.
        with suppress(ValueError, SyntaxError, TypeError, MemoryError):
            value = ast.literal_eval(value)
    items = value if isinstance(value, list) else [value]
    if not items or not all(isinstance(item, str | int | float) and item != "" for item in items):
        raise ValueError(say("cases.not_texts"))
    texts = [item if isinstance(item, str) else json.dumps(item) for item in items]
    return texts if isinstance(value, list) else texts[0]


def _is_json(value: Any, offered: list[str]) -> bool:
    """Says whether it is a list or an object, or a cell that sets out to hold one. `[find(code="P1")]` does not."""
    if not isinstance(value, str):
        return isinstance(value, list | dict)
    if _BRACKET_THEN_NAME.match(value):
        return not looks_like_a_call(value.strip(), offered)
    return value.lstrip().startswith(("[", "{"))


def _lists_written_calls(value: Any, offered: list[str]) -> bool:
    """Says whether it is a list of texts with a call written out among them, as in `["find(code='P1')"]`."""
    if not isinstance(value, list) or not all(isinstance(entry, str) for entry in value):
        return False
    return any(looks_like_a_call(text, offered) for text in value)


def _by_shape(value: Any, tools: list[Json]) -> Expected | None:
    """Reads the JSON under `expect`, which may hold further keys of a row, calls, or data."""
    if is_nested(value):
        expected = expected_in(value, tools)
        if expected is None and value.get("outcome") == "text":
            return Expected(kind="no_call")
        return expected
    offered = list(parameters_by_name(tools))

    def stands_for_a_call(entry: Any) -> bool:
        # Outside a list, an object in BFCL's form could just as well be data.
        is_listed_answer = isinstance(value, list) and _is_accepted(entry)
        return _is_call(entry) or is_listed_answer or _names_a_tool(entry, offered)

    entries = value if isinstance(value, list) else [value]
    if all(map(stands_for_a_call, entries)):
        return _calls(entries, "expect")
    return Expected(kind="data", value=value)


def is_nested(value: Any) -> bool:
    """Says whether `expect` holds further keys of a row, and not the answer itself."""
    return isinstance(value, dict) and bool(value) and value.keys() <= {*KEYS, "arguments", *ABOUT_A_REPLY}


def _calls(value: Any, key: str) -> Expected:
    """Reads one call or a list of calls. An empty list expects no call."""
    entries = value if isinstance(value, list) else [value]
    if not entries:
        return Expected(kind="no_call")
    if all(map(_is_accepted, entries)) and not any(map(_is_call, entries)):
        calls: list[ExpectedCall] = []
        for entry in entries:
            calls += [ExpectedCall(name=name, arguments=accepted) for name, accepted in entry.items()]
        return Expected(kind="accepted", calls=calls, leaderboard=True)
    return Expected(kind="calls", calls=[_call(entry, key) for entry in entries])


def _function(entry: Any) -> Json:
    """Returns a call's name and arguments, also where OpenAI's form wraps them in `function`."""
    function = entry.get("function", entry) if isinstance(entry, dict) else None
    return function if isinstance(function, dict) else {}


def _names_a_tool(entry: Any, offered: list[str]) -> bool:
    """Says whether the entry is a tool's name, has one as its `name`, or has one as its only key."""
    function = _function(entry)
    only_key = next(iter(function)) if len(function) == 1 else None
    return any(name in offered for name in (entry, function.get("name"), only_key))


def _is_call(entry: Any) -> bool:
    function = _function(entry)
    return "name" in function and any(key in function for key in _ARGUMENT_KEYS)


def _is_accepted(entry: Any) -> bool:
    """Says whether the entry is in BFCL's form: {name: {parameter: [accepted values]}}."""
    if not isinstance(entry, dict) or len(entry) != 1:
        return False
    (parameters,) = entry.values()
    return isinstance(parameters, dict) and all(isinstance(values, list) for values in parameters.values())


def _call(entry: Any, key: str) -> ExpectedCall:
    function = {"name": entry} if isinstance(entry, str) else _function(entry)
    if unknown := function.keys() - {*_LABEL_KEYS, *_ARGUMENT_KEYS}:
        raise ValueError(about(key, say("cases.call_key", key=min(unknown))))
    given_arguments = next((function[spelling] for spelling in _ARGUMENT_KEYS if spelling in function), None)
    arguments = decoded(given_arguments, "arguments")
    name = function.get("name")
    if not isinstance(name, str) or _NO_TOOL_NAME.search(name) or not isinstance(arguments, dict | None):
        raise ValueError(about(key, say("cases.not_calls")))
    return ExpectedCall(name=name.strip(), arguments=arguments)
