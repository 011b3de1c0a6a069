import json
from collections import Counter

import pytest

from workbench import InputError, Run, diagnose, load_preset
from workbench.evals.answers import right_reply
from workbench.evals.scoring import mistake
from workbench.evals.suites.saving import add_run
from workbench.evals.suites.suite import load_suite
from workbench.types.record import Call

CSV = 'id,input,tool,arguments\na,"Where is 你好, P1?",track_parcel,"{""code"": ""P1""}"\nb,Hello,none,\n'


def test_the_shipped_suite_is_broad_and_its_answers_are_right():
    cases, preset = list(load_suite("everyday")), load_preset("tool-tuned")
    assert len(cases) >= 100 and min(Counter(case.language for case in cases).values()) >= 40
    for case in cases:
        found = diagnose(right_reply(case, case.applied_to(preset)), tools=case.tools, schema=case.output_schema)
        assert not mistake(
            case.expected, Run(outcome=found.outcome, calls=found.calls, data=found.data), case.tools or []
        )


def test_the_halves_share_no_case_or_set_of_tools():
    first, second = (list(half) for half in load_suite("everyday").halves())
    assert abs(len(first) - len(second)) < 8
    assert not {str(case.tools) for case in first if case.tools} & {str(case.tools) for case in second}


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CSV.replace("\n", "\r\n"),
        "My cases,,,\n\n" + CSV + ",,,\n",
        CSV.replace("id,input,tool", " ID,Input ,Tool"),
        CSV.replace(",", ";").replace("你好;", "你好,"),
        CSV.replace(",", "\t").replace("你好\t", "你好,"),
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(tmp_path, saved):
    for name, text in (("clean.csv", CSV), ("saved.csv", saved)):
        (tmp_path / name).write_bytes(text.encode())
    cases = list(load_suite(tmp_path / "saved.csv"))
    assert cases == list(load_suite(tmp_path / "clean.csv"))
    assert (cases[0].expected.calls[0].arguments, cases[1].expected.kind) == ({"code": "P1"}, "no_call")


def test_every_bad_row_is_named(tmp_path):
    (tmp_path / "s.jsonl").write_text('{"input": "a"}\n{"input": \n{"id": "x"}\n')
    with pytest.raises(InputError, match=r"line 2.*line 3 \('x'\): `input` is missing"):
        load_suite(tmp_path / "s.jsonl")


@pytest.mark.parametrize(
    ("arguments", "right"),
    [
        ({"town": "st. ives", "depth": 2}, True),
        ({"town": "St Ives", "depth": 2.0, "unit": "M"}, True),
        ({"town": "St Ives", "depth": 2, "unit": "ft"}, False),
        ({"town": "St Ives", "depth": "2"}, False),
        ({"town": "St Ives"}, False),
        ({"town": "St Ives", "depth": 2, "extra": 1}, False),
    ],
)
def test_bfcls_form_is_read_and_scored_by_its_rules(tmp_path, arguments, right):
    properties = {"town": {"type": "string"}, "depth": {"type": "float"}, "unit": {"type": "string"}}
    tool = {"name": "sea.tide", "parameters": {"type": "dict", "properties": properties, "required": ["town"]}}
    question = {"id": "own_0", "question": [[{"role": "user", "content": "Tide?"}]], "function": [tool]}
    answer = {"id": "own_0", "ground_truth": [{"sea.tide": {"town": ["St Ives"], "depth": [2.0], "unit": ["m", ""]}}]}
    (tmp_path / "possible_answer").mkdir()
    (tmp_path / "own.json").write_text(json.dumps(question))
    (tmp_path / "possible_answer" / "own.json").write_text(json.dumps(answer))
    (case,) = load_suite(tmp_path / "own.json")
    run = Run(outcome="calls", calls=[Call(name="sea.tide", arguments=arguments)])
    assert (not mistake(case.expected, run, case.tools)) == right


def test_a_correction_keeps_what_the_schema_requires_though_the_answer_lets_it_go(tmp_path):
    def taking(properties, *required):
        return {"type": "dict", "properties": properties, "required": list(required)}

    text = {"type": "string"}
    stops = {"type": "array", "items": taking({"town": text, "quay": text}, "town")}
    tool = {"name": "sail", "parameters": taking({"boat": text, "crew": text, "stops": stops}, "boat")}
    accepted = {"boat": ["", "Tern"], "crew": ["Li", ""], "stops": [[{"town": ["Looe", ""], "quay": ["", "East"]}]]}
    question = {"id": "own_0", "question": [[{"role": "user", "content": "Sail."}]], "function": [tool]}
    (tmp_path / "possible_answer").mkdir()
    (tmp_path / "own.json").write_text(json.dumps(question))
    (tmp_path / "possible_answer/own.json").write_text(
        json.dumps({"id": "own_0", "ground_truth": [{"sail": accepted}]})
    )
    (case,) = load_suite(tmp_path / "own.json")
    found = diagnose(right_reply(case, case.applied_to(load_preset("tool-contract"))), tools=case.tools)
    assert [call.arguments for call in found.calls] == [{"boat": "Tern", "stops": [{"town": "Looe"}]}]
    assert not mistake(case.expected, Run(outcome=found.outcome, calls=found.calls), case.tools)


def test_a_run_becomes_a_case():
    calls = [Call(name="track_parcel", arguments={"code": "PX-4471"})]
    add_run("mine", Run(preset=load_preset("tool-contract"), outcome="calls", calls=calls))
    (case,) = load_suite("mine")
    assert (case.input, case.expected.calls[0].arguments, len(case.tools)) == (
        "Where is parcel PX-4471?",
        calls[0].arguments,
        3,
    )
