"""Exact scoring, and the leaderboard's. The cases in BFCL's form are written for these tests."""

import json

import pytest

from tests.support.commands import records
from tests.support.scripted import ScriptedBackend
from tests.support.servers import call
from workbench import load_preset
from workbench.evals.results import Result
from workbench.evals.suites.case import Case
from workbench.evals.suites.saving import save_copy
from workbench.evals.suites.suite import load_suite

PROPERTIES = {
    "town": {"type": "string"},
    "depth": {"type": "float"},
    "days": {"type": "integer"},
    "unit": {"type": "string", "enum": ["m", "ft"]},
    "quays": {"type": "array", "items": {"type": "string"}},
    "boat": {"type": "dict"},
}
TOOL = {"name": "sea.tide", "parameters": {"type": "dict", "properties": PROPERTIES, "required": ["town"]}}
ACCEPTED = {
    "town": ["St Ives"],
    "depth": [2.0],
    "days": [3, ""],
    "unit": ["m", "fathom", None, ""],
    "quays": [["East Quay", "Old"], ""],
    "boat": [{"name": ["Sea Tern"], "hull": [{"wood": ["oak", "elm"]}, ""]}, ""],
}
LEAST = {"town": "St Ives", "depth": 2.0}


def bfcl(tmp_path, answer):
    name = "own_0" if answer else "irrelevance_0"
    question = {"id": name, "question": [[{"role": "user", "content": "Tide?"}]], "function": [TOOL]}
    (tmp_path / "own.json").write_text(json.dumps(question))
    if answer:
        (tmp_path / "possible_answer").mkdir()
        (tmp_path / "possible_answer/own.json").write_text(json.dumps({"id": name, "ground_truth": answer}))
    return tmp_path / "own.json"


def written(*arguments, name="sea.tide"):
    return "\n".join(f"<tool_call>{json.dumps({'name': name, 'arguments': one})}</tool_call>" for one in arguments)


def result(case, text, **ending):
    preset = case.applied_to(load_preset("tool-contract"))
    return Result.of(case, ScriptedBackend().reply(text, **ending).run(preset, retries=0, max_rounds=0), 0)


@pytest.mark.parametrize(
    ("arguments", "correct", "fits_schema"),
    [
        (LEAST | {"town": "st. ives", "depth": 2}, True, True),
        (LEAST | {"unit": "fathom"}, True, False),
        (LEAST | {"unit": None}, True, False),
        (LEAST | {"quays": ["east-quay", "OLD"]}, True, True),
        (LEAST | {"quays": []}, True, True),
        (LEAST | {"boat": {"name": "sea_tern", "hull": {"wood": "elm"}}}, True, True),
        (LEAST | {"boat": {"name": "Sea Tern", "hull": {"wood": "Elm"}}}, False, True),
        (LEAST | {"boat": {}}, False, True),
        (LEAST | {"quays": ["Old", "East Quay"]}, False, True),
        (LEAST | {"unit": "ft"}, False, True),
        (LEAST | {"days": 3.0}, False, True),
        (LEAST | {"days": ""}, False, False),
        (LEAST | {"depth": "2"}, False, False),
        (LEAST | {"extra": 1}, False, True),
        ({"town": "St Ives"}, False, True),
    ],
)
def test_the_leaderboard_judges_values_and_the_schema_is_a_figure_of_its_own(tmp_path, arguments, correct, fits_schema):
    (case,) = load_suite(bfcl(tmp_path, [{"sea.tide": ACCEPTED}]))
    found = result(case, written(arguments))
    assert (found.correct, found.fits_schema, found.parsed) == (correct, fits_schema, fits_schema)


@pytest.mark.parametrize(
    ("text", "finish", "on_the_leaderboard", "in_our_own"),
    [
        ("No tool fits.", "stop", "right", "right"),
        ("No tool fits, since", "length", "right", "wrong"),
        (written(LEAST), "stop", "wrong", "wrong"),
        (written({"town": 5}), "stop", "wrong", "wrong"),
        (written({}, name="moon"), "stop", "wrong", "wrong"),
        ("No tool", None, "no_answer", "no_answer"),
    ],
)
def test_where_no_call_is_right(tmp_path, text, finish, on_the_leaderboard, in_our_own):
    (case,) = load_suite(save_copy(load_suite(bfcl(tmp_path, None))))
    own = Case(id="a", input="Tide?", tools=case.tools, expected={"kind": "no_call"})
    assert [result(one, text, finish=finish).state for one in (case, own)] == [on_the_leaderboard, in_our_own]


@pytest.mark.parametrize(
    ("wanted", "made", "problem"),
    [
        ([None], [LEAST], ""),
        ([{}], [LEAST], "scoring.unexpected"),
        ([{"town": "<any>", "depth": 2}], [LEAST], ""),
        ([{"town": "<any>", "days": "<any>"}], [{"town": "Looe"}], "scoring.missing"),
        ([{"town": "st ives"}], [{"town": "St Ives"}], "scoring.other_value"),
        ([{"town": "<any>"}, {"town": "Looe"}], [{"town": "Looe"}, {"town": "Par"}], ""),
        ([{"town": "Looe"}, {"town": "Par"}], [{"town": "Looe"}, {"town": "Looe"}], "scoring.other_value"),
        ([None, None], [LEAST], "scoring.call_count"),
    ],
)
def test_our_own_calls_are_exact_in_any_order(tmp_path, wanted, made, problem):
    calls = [{"name": "sea.tide", "arguments": arguments} for arguments in wanted]
    tools = load_suite(bfcl(tmp_path, None))[0].tools
    found = result(Case(id="a", input="Tide?", tools=tools, expected={"kind": "calls", "calls": calls}), written(*made))
    assert (found.correct, found.problem and found.problem.code) == (not problem, problem)


def test_every_text_of_a_list_must_be_there():
    case = Case(id="a", input="Capitals?", expected={"kind": "text", "value": ["Paris", "Rome"]})
    assert [result(case, text).correct for text in ("ROME and Paris.", "Paris.")] == [True, False]


def test_a_servers_tools_field_gets_names_without_dots(workbench, tmp_path, server):
    server.reply(call("sea_tide", json.dumps(LEAST)), finish="tool_calls")
    flags = ("--base-url", server.url, "--model", "m", "--set", "prompt.tools_in=field", "--json")
    (report,) = records(workbench("eval", "tool-contract", bfcl(tmp_path, [{"sea.tide": ACCEPTED}]), *flags))
    assert (server.requests[0]["tools"][0]["function"]["name"], report["correct"], report["schema_ok"]) == (
        "sea_tide",
        1,
        1,
    )
