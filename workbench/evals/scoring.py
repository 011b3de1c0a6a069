"""Whether a run gave a case's right answer: exactly, or by the rules of the BFCL leaderboard."""

import json
import re
from collections.abc import Sequence
from typing import Any
from unicodedata import normalize

from workbench.backends.apis.values import table
from workbench.engine.finishing import reread
from workbench.evals.suites.case import ANY_VALUE, Expected, ExpectedCall
from workbench.messages import say
from workbench.types.record import Call, Run
from workbench.types.schemas import Json, parameters_by_name, shortened

_IGNORED_IN_STRINGS = re.compile(r"[ ,./\-_*^]")
_LEFT_OUT = ""
_STANDS_FOR_LEFT_OUT = {"string": "", "array": [], None: ""}


def mistake(expected: Expected, run: Run, tools: list[Json]) -> str:
    """What is wrong with the answer, or nothing."""
    calls = _written_calls(run) if expected.leaderboard else run.calls
    unknown = next((found for found in run.findings if found.code == "unknown_tool"), None)
    if expected.kind == "no_call" and expected.leaderboard and not calls:
        return unknown.message if unknown else ""
    if not run.whole and not calls:
        return run.verdict or say("scoring.unusable", outcome=run.outcome)
    if expected.kind == "data":
        return "" if run.outcome == "data" and _equal(run.data, expected.value) else say("scoring.data_differs")
    if not expected.wants_call:
        return say("scoring.unwanted_call", name=calls[0].name) if calls else _lacking(run.text, expected.value or [])
    if not calls:
        return say("scoring.no_call")
    return "" if expected.kind == "any_call" else _unpaired(calls, expected, parameters_by_name(tools))


def _written_calls(run: Run) -> list[Call]:
    """Also those that break their schema."""
    if not any(found.code == "schema_violation" for found in run.findings):
        return run.calls
    return reread(run, [*(run.preset.parser.skip if run.preset else []), "schema"]).calls


def _lacking(text: str, wanted: str | list[str]) -> str:
    folded = normalize("NFKC", text).casefold()
    for words in [wanted] if isinstance(wanted, str) else wanted:
        if normalize("NFKC", words).casefold() not in folded:
            return say("scoring.text_lacks", words=shortened(words))
    return ""


def _unpaired(made: Sequence[Call], expected: Expected, schemas: dict[str, Json]) -> str:
    """Calls may come in any order, but each answers for one expected call only."""
    if len(made) != len(expected.calls):
        return say("scoring.call_count", made=len(made), wanted=len(expected.calls))

    def fault(call: Call, wanted: ExpectedCall) -> str:
        if call.name != wanted.name:
            return say("scoring.other_tool", made=call.name, wanted=wanted.name)
        if wanted.arguments is None:
            return ""
        if expected.kind == "accepted":
            return _unaccepted(call.arguments, wanted.arguments, schemas.get(call.name, {}))
        return _difference(call.arguments, wanted.arguments)

    taken = _matching([[at for at, one in enumerate(expected.calls) if not fault(call, one)] for call in made])
    spare = [call for at, call in enumerate(made) if at not in taken.values()]
    unmet = [one for at, one in enumerate(expected.calls) if at not in taken]
    pairs = sorted(((call, one) for call in spare for one in unmet), key=lambda pair: pair[0].name != pair[1].name)
    return fault(*pairs[0]) if pairs else ""


def _matching(fits: list[list[int]]) -> dict[int, int]:
    """The most pairs that can be made, as {expected: made}. `fits` lists the expected calls that each made one fits."""
    taken: dict[int, int] = {}

    def place(made: int, tried: set[int]) -> bool:
        for wanted in sorted(fits[made], key=taken.__contains__):
            if wanted not in tried:
                tried.add(wanted)
                if wanted not in taken or place(taken[wanted], tried):
                    taken[wanted] = made
                    return True
        return False

    for made in range(len(fits)):
        place(made, set())
    return taken


def _difference(given: Json, wanted: Json) -> str:
    if missing := wanted.keys() - given.keys():
        return say("scoring.missing", name=min(missing))
    for name, value in given.items():
        if name not in wanted:
            return say("scoring.unexpected", name=name)
        if not _equal(value, wanted[name]):
            return say("scoring.other_value", name=name, given=_quoted(value), wanted=_quoted(wanted[name]))
    return ""


def _equal(given: Any, wanted: Any) -> bool:
    """As JSON values: 1 equals 1.0, but not true."""
    if isinstance(given, dict) and isinstance(wanted, dict):
        return given.keys() == wanted.keys() and all(_equal(given[name], wanted[name]) for name in given)
    if isinstance(given, list) and isinstance(wanted, list):
        return len(given) == len(wanted) and all(map(_equal, given, wanted))
    return wanted == ANY_VALUE or (bool(given == wanted) and isinstance(given, bool) == isinstance(wanted, bool))


def _unaccepted(given: Json, accepted: Json, schema: Json, depth: int = 0) -> str:
    """`accepted` gives each key its list of accepted values. The schema counts only for a call's own parameters."""
    choices = {name: values if isinstance(values, list) else [values] for name, values in accepted.items()}
    needed = {name for name, values in choices.items() if _LEFT_OUT not in values}
    if missing := needed.union(schema.get("required", [])) - given.keys():
        return say("scoring.missing", name=min(missing))
    for name, value in given.items():
        if name not in choices:
            return say("scoring.unexpected", name=name)
        inner = table(table(schema.get("properties")).get(name))
        if not any(_accepts(one, value, inner, depth) for one in choices[name]):
            return say("scoring.unaccepted", name=name, given=_quoted(value), accepted=_quoted(choices[name]))
    return ""


def _accepts(accepted: Any, value: Any, schema: Json, depth: int) -> bool:
    """Strings are compared loosely as a parameter (depth 0), and directly inside its list or object (depth 1)."""
    kind = schema.get("type") if isinstance(schema.get("type"), str) else None
    if accepted == _LEFT_OUT:
        return kind in _STANDS_FOR_LEFT_OUT and value == _STANDS_FOR_LEFT_OUT[kind]
    if isinstance(value, str) and isinstance(accepted, str) and depth < 2:
        return _plain(value) == _plain(accepted)
    if isinstance(value, dict) and isinstance(accepted, dict):
        # Some answers write an inner object as it is, without lists of accepted values.
        return (depth > 0 and _equal(value, accepted)) or not _unaccepted(value, accepted, {}, depth + 1)
    if isinstance(value, list) and isinstance(accepted, list):
        items = table(schema.get("items"))
        return len(accepted) == len(value) and all(
            # An object in a list is compared like one that stands alone.
            _accepts(one, item, items, depth + (not isinstance(item, dict)))
            for one, item in zip(accepted, value, strict=True)
        )
    # An integer may stand for a float, but not the other way round.
    if kind == "integer" and isinstance(value, float) and not isinstance(accepted, float):
        return False
    return _equal(value, accepted)


def _plain(text: str) -> str:
    return _IGNORED_IN_STRINGS.sub("", text).lower().replace("'", '"')


def _quoted(value: Any) -> str:
    return shortened(json.dumps(value, ensure_ascii=False))
