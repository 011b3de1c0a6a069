"""The ways in which a row can state its right answer."""

from typing import Any

from workbench.evals.suites.case import Expected, ExpectedCall
from workbench.types.schemas import Json, read_json

KEYS = ("ground_truth", "calls", "tool", "data", "contains", "expect")
_NO_CALL = ("none", "no call", "no_call", "no calls", "decline")
_ANY_CALL = ("any call", "any_call")
_ARGUMENT_KEYS = ("arguments", "args", "parameters")


def decoded(value: Any, key: str) -> Any:
    """A cell holds JSON as text."""
    try:
        return read_json(value) if isinstance(value, str) else value
    except ValueError as error:
        raise ValueError(f"`{key}` is {error}") from None


def expected_in(row: Json) -> Expected | None:
    key = next((key for key in KEYS if row.get(key) not in (None, "")), None)
    if key is None:
        return None
    value = row[key]
    words = value.strip().lower() if isinstance(value, str) else ""
    if key == "data":
        return Expected(kind="data", value=decoded(value, key))
    if key != "contains" and words in _NO_CALL + _ANY_CALL:
        return Expected(kind="no_call" if words in _NO_CALL else "any_call")
    if key == "tool":
        return _calls([{"name": value, "arguments": row.get("arguments", {})}], key)
    if key == "contains" or (key in ("expect", "ground_truth") and _is_words(value)):
        return Expected(kind="text", value=str(value))
    value = decoded(value, key)
    return _by_shape(value) if key == "expect" else _calls(value, key)


def _is_words(value: Any) -> bool:
    return not isinstance(value, list | dict) and not str(value).lstrip().startswith(("[", "{"))


def _by_shape(value: Any) -> Expected | None:
    if isinstance(value, dict) and value.keys() <= {*KEYS, "arguments", "outcome", "findings", "absent"}:
        return expected_in(value) or (Expected(kind="no_call") if value.get("outcome") == "text" else None)
    entries = value if isinstance(value, list) else [value]
    if all(_is_call(entry) or (entries is value and _is_accepted(entry)) for entry in entries):
        return _calls(entries, "expect")
    return Expected(kind="data", value=value)


def _calls(value: Any, key: str) -> Expected:
    entries = value if isinstance(value, list) else [value]
    if not entries:
        return Expected(kind="no_call")
    if all(map(_is_accepted, entries)) and not any(map(_is_call, entries)):
        calls = [ExpectedCall(name=name, arguments=accepted) for entry in entries for name, accepted in entry.items()]
        return Expected(kind="accepted", calls=calls, leaderboard=True)
    return Expected(kind="calls", calls=[_call(entry, key) for entry in entries])


def _is_call(entry: Any) -> bool:
    function = entry.get("function", entry) if isinstance(entry, dict) else None
    return isinstance(function, dict) and "name" in function and any(key in function for key in _ARGUMENT_KEYS)


def _is_accepted(entry: Any) -> bool:
    """BFCL's form: {name: {parameter: [accepted values]}}."""
    if not isinstance(entry, dict) or len(entry) != 1:
        return False
    (parameters,) = entry.values()
    return isinstance(parameters, dict) and all(isinstance(values, list) for values in parameters.values())


def _call(entry: Any, key: str) -> ExpectedCall:
    function = entry.get("function", entry) if isinstance(entry, dict) else None
    if isinstance(function, dict) and isinstance(function.get("name"), str):
        arguments = decoded(next((function[name] for name in _ARGUMENT_KEYS if name in function), {}), "arguments")
        if isinstance(arguments, dict):
            return ExpectedCall(name=function["name"], arguments=arguments)
    raise ValueError(f'`{key}` must hold calls such as {{"name": "f", "arguments": {{"x": 1}}}}')
