"""Whether a run gave a case's right answer. `accepted` answers follow the BFCL leaderboard's rules."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from workbench.backends.apis.values import table
from workbench.evals.suites.case import Expected
from workbench.types.record import Call, Run
from workbench.types.schemas import Json, parameters_by_name

_IGNORED_IN_STRINGS = re.compile(r"[ ,./\-_*^]")
_LEFT_OUT = ""


def mistake(expected: Expected, run: Run, tools: list[Json]) -> str:
    """What is wrong with the answer, or nothing. Only a whole and usable reply can be right."""
    if not run.usable:
        return run.verdict or f"The outcome is {run.outcome}."
    if expected.kind == "data":
        return "" if run.outcome == "data" and _equal(run.data, expected.value) else "The data differs."
    if not expected.wants_call:
        if run.calls:
            return f"It called {run.calls[0].name}, where no call is right."
        holds = expected.kind == "no_call" or str(expected.value).casefold() in run.text.casefold()
        return "" if holds else f"The text lacks {expected.value!r}."
    if not run.calls:
        return "It made no call."
    if expected.kind == "any_call":
        return ""
    schemas = parameters_by_name(tools)

    def fault(made: Call, wanted: Call) -> str:
        if made.name != wanted.name:
            return f"It called {made.name}, not {wanted.name}."
        if expected.kind == "accepted":
            return _unaccepted(made.arguments, wanted.arguments, schemas.get(made.name, {}))
        return _difference(made.arguments, wanted.arguments)

    return _unpaired(run.calls, expected.calls, fault)


def _unpaired(made: Sequence[Call], wanted: Sequence[Call], fault: Callable[[Call, Call], str]) -> str:
    """Calls may come in any order, but each answers for one expected call only."""
    if len(made) != len(wanted):
        return f"It made {len(made)} call{'s' * (len(made) > 1)}, not {len(wanted)}."
    if len(made) == 1:
        return fault(made[0], wanted[0])
    from scipy.optimize import linear_sum_assignment

    costs = [[bool(fault(call, one)) * (1 + (call.name != one.name)) for one in wanted] for call in made]
    pairs = zip(*linear_sum_assignment(costs), strict=True)
    return next(filter(None, (fault(made[row], wanted[column]) for row, column in pairs)), "")


def _difference(given: Json, wanted: Json) -> str:
    if missing := wanted.keys() - given.keys():
        return f"{min(missing)} is missing."
    for name, value in given.items():
        if name not in wanted:
            return f"{name} is not expected."
        if not _equal(value, wanted[name]):
            return f"{name} is {_shown(value)}, not {_shown(wanted[name])}."
    return ""


def _equal(given: Any, wanted: Any) -> bool:
    """As JSON values: 1 equals 1.0, but not true."""
    if isinstance(given, dict) and isinstance(wanted, dict):
        return not _difference(given, wanted)
    if isinstance(given, list) and isinstance(wanted, list):
        return len(given) == len(wanted) and all(map(_equal, given, wanted))
    return bool(given == wanted) and isinstance(given, bool) == isinstance(wanted, bool)


def _unaccepted(given: Json, accepted: Json, schema: Json, *, nested: bool = False) -> str:
    """`accepted` gives each key its list of accepted values."""
    choices = {name: values if isinstance(values, list) else [values] for name, values in accepted.items()}
    needed = {name for name, values in choices.items() if _LEFT_OUT not in values}
    if missing := (needed | set(() if nested else schema.get("required", []))) - given.keys():
        return f"{min(missing)} is missing."
    for name, value in given.items():
        if name not in choices:
            return f"{name} is not expected."
        inner = {} if nested else table(table(schema.get("properties")).get(name))
        if not any(_accepts(one, value, inner, loose_items=not nested) for one in choices[name]):
            shown = " or ".join(_shown(one) for one in choices[name] if one != _LEFT_OUT)
            return f"{name} is {_shown(value)}, not {shown or 'left out'}."
    return ""


def _accepts(accepted: Any, value: Any, schema: Json, *, loose_items: bool) -> bool:
    if isinstance(value, str) and isinstance(accepted, str):
        return _plain(value) == _plain(accepted)
    if isinstance(value, dict) and isinstance(accepted, dict):
        return not _unaccepted(value, accepted, schema, nested=True)
    if isinstance(value, list) and loose_items:
        items = [] if accepted == _LEFT_OUT else accepted
        inner = table(schema.get("items"))
        return (
            isinstance(items, list)
            and len(items) == len(value)
            and all(_accepts(one, item, inner, loose_items=False) for one, item in zip(items, value, strict=True))
        )
    # An integer may stand for a float, but not the other way round.
    if schema.get("type") == "integer" and isinstance(value, float) and not isinstance(accepted, float):
        return False
    return _equal(value, accepted)


def _plain(text: str) -> str:
    return _IGNORED_IN_STRINGS.sub("", text).lower().replace("'", '"')


def _shown(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 80 else f"{text[:79]}…"
