"""Judges whether a run gave a case's right answer: exactly, or by the rules of the BFCL leaderboard."""

import json
import re
from collections.abc import Sequence
from itertools import product
from typing import Any
from unicodedata import normalize

from workbench.backends.apis.values import table
from workbench.engine.finishing import reread
from workbench.evals.suites.case import ANY_VALUE, Expected, ExpectedCall
from workbench.messages import say
from workbench.types.diagnosis import Call
from workbench.types.record import Run
from workbench.types.schemas import Json, parameters_by_name, shortened

_IGNORED_IN_STRINGS = re.compile(r"[ ,./\-_*^]")
"""The leaderboard ignores spaces and these marks, so that "New York, NY" equals "NewYork-NY"."""
_LEFT_OUT = ""
"""Among a key's accepted values, this says that the key may be left out."""
_STANDS_FOR_LEFT_OUT = {"string": "", "array": [], None: ""}
"""The empty value that counts as left out, by the parameter's type."""


def mistake(expected: Expected, run: Run, tools: list[Json]) -> str:
    """Says what is wrong with the run's answer. Returns "" if it is right."""
    calls = _written_calls(run) if expected.leaderboard else run.calls
    if expected.kind == "no_call" and expected.leaderboard and not calls:
        # A call to a tool that was not offered is no decline either.
        return next((finding.message for finding in run.findings if finding.code == "unknown_tool"), "")
    if not run.whole and not calls:
        return run.verdict or say("scoring.unusable", outcome=run.outcome)
    if expected.kind == "data":
        is_right = run.outcome == "data" and _equal(run.data, expected.value)
        return "" if is_right else say("scoring.data_differs")
    if not expected.wants_call:
        if calls:
            return say("scoring.unwanted_call", name=calls[0].name)
        return _lacking(run.text, expected.value or [])
    if not calls:
        return say("scoring.no_call")
    if expected.kind == "any_call":
        return ""
    return _unpaired(calls, expected, parameters_by_name(tools))


def _written_calls(run: Run) -> list[Call]:
    """Returns the run's calls, including those that break their schema."""
    if not any(finding.code == "schema_violation" for finding in run.findings):
        return run.calls
    skipped_stages = run.preset.parser.skip if run.preset else []
    return reread(run, [*skipped_stages, "schema"]).calls


def _lacking(text: str, wanted: str | list[str]) -> str:
    """Names the first wanted phrase that the text lacks. Returns "" if it has them all."""
    folded = normalize("NFKC", text).casefold()
    phrases = [wanted] if isinstance(wanted, str) else wanted
    for words in phrases:
        if normalize("NFKC", words).casefold() not in folded:
            return say("scoring.text_lacks", words=shortened(words))
    return ""


def _unpaired(calls: Sequence[Call], expected: Expected, schemas: dict[str, Json]) -> str:
    """Says why the calls do not match the expected ones. Returns "" if they do.

    Calls may come in any order, but each answers for one expected call only.
    """
    if len(calls) != len(expected.calls):
        return say("scoring.call_count", made=len(calls), wanted=len(expected.calls))

    def fault(call: Call, wanted: ExpectedCall) -> str:
        if call.name != wanted.name:
            return say("scoring.other_tool", made=call.name, wanted=wanted.name)
        if wanted.arguments is None:
            return ""
        if expected.kind == "accepted":
            return _unaccepted(call.arguments, wanted.arguments, schemas.get(call.name, {}))
        return _difference(call.arguments, wanted.arguments)

    def fitting_positions(call: Call) -> list[int]:
        return [position for position, wanted in enumerate(expected.calls) if not fault(call, wanted)]

    paired = _matching([fitting_positions(call) for call in calls])
    spare = [call for position, call in enumerate(calls) if position not in paired.values()]
    unmet = [wanted for position, wanted in enumerate(expected.calls) if position not in paired]
    if not spare:
        return ""
    # A wrong argument to the right tool tells more than a wrong tool does.
    for call, wanted in product(spare, unmet):
        if call.name == wanted.name:
            return fault(call, wanted)
    return fault(spare[0], unmet[0])


def _matching(fits: list[list[int]]) -> dict[int, int]:
    """Pairs as many written calls with expected ones as can be, and returns {expected position: written position}.

    `fits` lists, for each written call, the positions of the expected calls that it fits.
    """
    paired: dict[int, int] = {}

    def place(written: int, tried: set[int]) -> bool:
        """Pairs one written call, moving an earlier one to another partner if need be. Says whether it could."""
        free_first = sorted(fits[written], key=lambda wanted: wanted in paired)
        for wanted in free_first:
            if wanted in tried:
                continue
            tried.add(wanted)
            if wanted not in paired or place(paired[wanted], tried):
                paired[wanted] = written
                return True
        return False

    for written in range(len(fits)):
        place(written, set())
    return paired


def _difference(given: Json, wanted: Json) -> str:
    """Names the first argument that is missing, unexpected or different. Returns "" if there is none."""
    if missing := wanted.keys() - given.keys():
        return say("scoring.missing", name=min(missing))
    for name, value in given.items():
        if name not in wanted:
            return say("scoring.unexpected", name=name)
        if not _equal(value, wanted[name]):
            return say("scoring.other_value", name=name, given=_quoted(value), wanted=_quoted(wanted[name]))
    return ""


def _equal(given: Any, wanted: Any) -> bool:
    """Compares two values as JSON does: 1 equals 1.0, but not true."""
    if isinstance(given, dict) and isinstance(wanted, dict):
        return given.keys() == wanted.keys() and all(_equal(given[name], wanted[name]) for name in given)
    if isinstance(given, list) and isinstance(wanted, list):
        return len(given) == len(wanted) and all(map(_equal, given, wanted))
    if wanted == ANY_VALUE:
        return True
    if isinstance(given, bool) != isinstance(wanted, bool):
        return False
    return bool(given == wanted)


def _unaccepted(given: Json, accepted: Json, schema: Json, depth: int = 0) -> str:
    """Names the first argument that is missing, unexpected or not accepted. Returns "" if there is none.

    `accepted` gives each key its list of accepted values. The schema counts only for a call's own parameters.
    """
    choices = {name: values if isinstance(values, list) else [values] for name, values in accepted.items()}
    needed = {name for name, values in choices.items() if _LEFT_OUT not in values}
    needed.update(schema.get("required", []))
    if missing := needed - given.keys():
        return say("scoring.missing", name=min(missing))
    for name, value in given.items():
        if name not in choices:
            return say("scoring.unexpected", name=name)
        parameter_schema = table(table(schema.get("properties")).get(name))
        if not any(_accepts(choice, value, parameter_schema, depth) for choice in choices[name]):
            return say("scoring.unaccepted", name=name, given=_quoted(value), accepted=_quoted(choices[name]))
    return ""


def _accepts(accepted: Any, value: Any, schema: Json, depth: int) -> bool:
    """Says whether a value counts as this accepted one.

    Strings are compared loosely as a parameter (depth 0), and directly inside its list or object (depth 1).
    """
    kind = schema.get("type") if isinstance(schema.get("type"), str) else None
    if accepted == _LEFT_OUT:
        return kind in _STANDS_FOR_LEFT_OUT and value == _STANDS_FOR_LEFT_OUT[kind]
    if isinstance(value, str) and isinstance(accepted, str) and depth < 2:
        return _loose_form(value) == _loose_form(accepted)
    if isinstance(value, dict) and isinstance(accepted, dict):
        # Some answers write an inner object as it is, without lists of accepted values.
        if depth > 0 and _equal(value, accepted):
            return True
        return not _unaccepted(value, accepted, {}, depth + 1)
    if isinstance(value, list) and isinstance(accepted, list):
        return _accepts_items(accepted, value, table(schema.get("items")), depth)
    # An integer may stand for a float, but not the other way round.
    if kind == "integer" and isinstance(value, float) and not isinstance(accepted, float):
        return False
    return _equal(value, accepted)


def _accepts_items(accepted: list[Any], items: list[Any], item_schema: Json, depth: int) -> bool:
    """Says whether a list has as many items as the accepted one, and each counts as the item in its place."""
    if len(accepted) != len(items):
        return False
    for accepted_item, item in zip(accepted, items, strict=True):
        # An object in a list is compared like one that stands alone.
        item_depth = depth if isinstance(item, dict) else depth + 1
        if not _accepts(accepted_item, item, item_schema, item_depth):
            return False
    return True


def _loose_form(text: str) -> str:
    return _IGNORED_IN_STRINGS.sub("", text).lower().replace("'", '"')


def _quoted(value: Any) -> str:
    return shortened(json.dumps(value, ensure_ascii=False))
