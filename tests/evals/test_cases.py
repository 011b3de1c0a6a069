import csv
import io
import json
from collections import Counter

import pytest

from tests.support.scripted import ScriptedBackend
from workbench import InputError, Run, diagnose, load_preset
from workbench.evals.answers import right_reply
from workbench.evals.scoring import mistake
from workbench.evals.suites.case import Expected, ExpectedCall
from workbench.evals.suites.saving import add_run, keep_answer, save_copy, take_back
from workbench.evals.suites.suite import find_suite, load_suite, typed_suite
from workbench.evals.suites.written_calls import calls_in
from workbench.runs.turns import next_turn
from workbench.types.errors import innermost

CSV = 'id,input,tool,arguments\na,"Where is 你好, P1?",track_parcel,"{""code"": ""P1""}"\nb,Hello,none,\n'


def test_the_shipped_suite_is_broad_and_its_answers_are_right():
    cases, preset = list(load_suite("everyday")), load_preset("tool-tuned")
    assert len(cases) >= 100 and min(Counter(case.language for case in cases).values()) >= 40
    for case in cases:
        reply = right_reply(case, case.applied_to(preset))
        found = diagnose(reply, tools=case.tools, schema=case.output_schema)
        run = Run(outcome=found.outcome, text=reply, calls=found.calls, data=found.data)
        assert not mistake(case.expected, run, case.tools or [])


def test_the_halves_share_no_case_or_set_of_tools():
    first, second = (list(half) for half in load_suite("everyday").halves())
    assert abs(len(first) - len(second)) < 8
    assert not {str(case.tools) for case in first if case.tools} & {str(case.tools) for case in second}


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CSV.replace("\n", "\r\n"),
        "My cases,,,\n\n" + CSV + ",,,\n",
        f"```csv\n{CSV}```\n",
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


def read(tmp_path, text, name="s.jsonl", preset="tool-contract", **edits):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_suite(tmp_path / name, presets=[load_preset(preset).edited(edits)])


def test_every_bad_row_is_named(tmp_path):
    with pytest.raises(InputError) as raised:
        read(tmp_path, '{"input": "a"}\n{"input": \n{"id": "x"}\n')
    broken, empty = (fault.params for fault in innermost(str(raised.value))[1].params["clauses"])
    assert (broken["place"].params, empty["problem"].code) == ({"number": 2}, "cases.no_input")
    assert (empty["place"].params["place"].params, empty["place"].params["id"]) == ({"number": 3}, "'x'")


NAME_ALONE = Expected(kind="calls", calls=[ExpectedCall(name="track_parcel")])
WITH_CODE = Expected(kind="calls", calls=[ExpectedCall(name="track_parcel", arguments={"code": "P1"})])
ARGUMENTS = {"code": 'a), "b', "on": [True, None]}, None, {}
SEVERAL = Expected(kind="calls", calls=[ExpectedCall(name="track_parcel", arguments=one) for one in ARGUMENTS])
TWO_TOWNS = Expected(kind="text", value=["Paris", "Rome"])


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ({"expected_tool": "track_parcel"}, NAME_ALONE),
        ({"expected_tool": "track_parcel", "arguments": ""}, NAME_ALONE),
        ({"expected": "track_parcel"}, NAME_ALONE),
        ({"expected": ["track_parcel"]}, NAME_ALONE),
        ({"call": {"name": "track_parcel"}}, NAME_ALONE),
        ({"Expected result": "track_parcel", "args": {"code": "P1"}}, WITH_CODE),
        ({"expected": 'track_parcel(code="P1")'}, WITH_CODE),
        ({"expected": '<tool_call>{"name": "track_parcel", "arguments": {"code": "P1"}}</tool_call>'}, WITH_CODE),
        ({"expected": WITH_CODE.described}, WITH_CODE),
        ({"expected": "`track_parcel ({'code': 'P1'})`"}, WITH_CODE),
        ({"expected": "[track_parcel(code='P1')]"}, WITH_CODE),
        ({"calls": ['track_parcel(code="P1")']}, WITH_CODE),
        ({"expected": ['track_parcel({"code": "P1"})']}, WITH_CODE),
        ({"expected": SEVERAL.described}, SEVERAL),
        ({"expected": 'track_parcel(code="a), \\"b", on=(true, None)); track_parcel, track_parcel()'}, SEVERAL),
        ({"contains": "track_parcel(P1)"}, Expected(kind="text", value="track_parcel(P1)")),
        ({"expected": "Paris (France)"}, Expected(kind="text", value="Paris (France)")),
        ({"expected": "Try track_parcel later"}, Expected(kind="text", value="Try track_parcel later")),
        ({"expected": {"name": "Ada"}}, Expected(kind="data", value={"name": "Ada"})),
        ({"contains": ["Paris", "Rome"]}, TWO_TOWNS),
        ({"contains": "['Paris', 'Rome']"}, TWO_TOWNS),
        ({"contains": ["Paris", "Rome"], "calls": []}, TWO_TOWNS),
        ({"contains": 42}, Expected(kind="text", value="42")),
    ],
)
def test_a_right_answer_means_the_same_in_every_kind_of_file(tmp_path, stated, expected):
    row, table = {"input": "Hi"} | stated, io.StringIO()
    csv.writer(table).writerows([row, [one if isinstance(one, str) else json.dumps(one) for one in row.values()]])
    files = {"s.jsonl": json.dumps(row), "s.json": json.dumps([row], indent=2), "s.csv": table.getvalue()}
    for name, text in files.items():
        suite = read(tmp_path, text, name)
        assert ([case.expected for case in suite], suite.notes) == ([expected], [])


@pytest.mark.parametrize(
    ("stated", "code"),
    [
        ({"tool": "track_parcel", "contains": "Paris"}, "cases.two_answers"),
        ({"arguments": {"code": "P1"}}, "cases.arguments_alone"),
        ({"calls": [{"name": "track_parcel", "argument": {"code": "P1"}}]}, "cases.call_key"),
        ({"expected": 'track_parcel({"code": "P1"'}, "cases.unreadable_call"),
        ({"expected": "track_parcel(code=PX-1)"}, "cases.unreadable_call"),
        ({"expected": "track_parcel（code=“P1”）"}, "cases.unreadable_call"),
        ({"expected": 'Call track_parcel(code="P1") first'}, "cases.unreadable_call"),
        ({"expected": 'track_parcel(code="P1"), track_parcel(code='}, "cases.unreadable_call"),
        ({"expected": '<tool_call>{"name": "track_parcel", "argu'}, "cases.unreadable_call"),
        ({"expected": {"track_parcel": {"code": "P1"}}}, "cases.call_key"),
        ({"contains": []}, "cases.not_texts"),
        ({"contains": {"a": 1}}, "cases.not_texts"),
        ({"variables": {"town": "Looe"}}, "cases.undeclared"),
        ({"input": "", "variables": {}}, "cases.no_input"),
        ({"tools": [], "tool": "track_parcel"}, "cases.not_its_tool"),
        ({"query": "a", "question": "b", "input": None, "target": 1, "answer": 2}, "cases.twins"),
    ],
)
def test_what_cannot_be_used_is_refused(tmp_path, stated, code):
    with pytest.raises(InputError) as raised:
        read(tmp_path, json.dumps({"input": "Hi"} | stated))
    assert innermost(innermost(str(raised.value))[1].params["problem"])[1].code == code


def test_what_is_not_used_is_named(tmp_path):
    rows = [
        {"format": 1, "author": "me"},
        {"input": "a", "Note": "x", "prompt": "b", "blank": "", "tool": "trak_parcel"},
        {"messages": [{"role": "user", "content": "a", "mood": "calm"}], "expect": {"calls": [], "absent": ["x"]}},
    ]
    notes = [innermost(note)[1] for note in read(tmp_path, "\n".join(map(json.dumps, rows))).notes]
    assert {note.code: note.params["names"] for note in notes} == {
        "cases.unused": ["Note", "author", "expect.absent", "messages.mood", "prompt"],
        "cases.not_offered": ["trak_parcel"],
    }


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("utf-16", "包裹在哪里？"),
        ("gbk", "请问我的包裹现在到哪里了，什么时候能送到？"),
        ("cp1252", "Où est déjà le colis – très léger ?"),
    ],
)
def test_a_file_from_excel_or_powershell_is_read_and_its_encoding_named(tmp_path, encoding, text):
    suite = read(tmp_path, f"input,tool\r\n{text},none\r\n".encode(encoding), "s.csv")
    assert ([case.input for case in suite], [innermost(note)[1].code for note in suite.notes]) == (
        [text],
        ["files.read_as"],
    )


def test_columns_and_the_variables_key_fill_the_presets_variables(tmp_path):
    edits = {
        "input": "Say {{question}} in {{target}}.",
        "variables": {"question": "hi", "target": "Dutch", "language": "en"},
    }
    table = read(
        tmp_path, "Question,target,language,contains\nyes,French,fr,oui\nno,,,nee\n", "s.csv", "plain", **edits
    )
    lines = read(
        tmp_path,
        '{"variables": {"question": 7}}\n{"input": "{{target}}?"}',
        preset="plain",
        **edits,
    )
    asked = [case.applied_to(load_preset("plain").edited(edits)).filled() for case in (*table, *lines)]
    assert [one.input for one in asked] == ["Say yes in French.", "Say no in Dutch.", "Say 7 in Dutch.", "Dutch?"]
    assert (table[0].language, table[0].variables["language"], table[0].expected.value) == ("fr", "fr", "oui")


@pytest.mark.parametrize(
    "stated", [{"system": "Be brief."}, {"messages": [{"role": "system", "content": "Be brief."}]}]
)
def test_a_cases_system_text_joins_the_presets(tmp_path, stated):
    (case,) = read(tmp_path, json.dumps({"input": "Hi"} | stated))
    backend = ScriptedBackend().reply("Hello.")
    backend.run(case.applied_to(load_preset("tool-contract")))
    first, *others = backend.requests[0]["messages"]
    assert first["content"].endswith("\n\nBe brief.") and "system" not in [one["role"] for one in others]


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


def test_any_turn_becomes_a_case_with_its_history_and_variables():
    preset = load_preset("tool-contract").edited({"input": "Where is {{parcel}}?", "variables": {"parcel": "P1"}})
    backend = ScriptedBackend().reply('<tool_call>{"name": "track_parcel", "arguments": {"code": "P1"}}</tool_call>')
    first = backend.reply("It is in Looe.", repeat=True).run(preset)
    second = backend.run(next_turn(first, results=['{"town": "Looe"}']))
    add_run("mine", first)
    add_run("mine", second, "Looe")
    other = preset.edited({"input": "Something else", "variables.parcel": "P9"})
    called, answered = load_suite("mine", presets=[other])
    assert (called.expected, called.variables, answered.expected.value) == (WITH_CODE, {"parcel": "P1"}, "Looe")
    for case in (called, answered):
        backend.run(case.applied_to(other))
    assert backend.requests[2:] == backend.requests[:2]
    with pytest.raises(InputError) as raised:
        add_run("mine", first)
    assert raised.value.code == "cases.already_in"


def test_a_marked_answer_changes_its_case_alone(home):
    (home / "suites").mkdir(parents=True)
    rows = [{"input": "a", "expected": "x", "note": "mine"}, {"input": "b", "contains": "y"}]
    (home / "suites/mine.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for case in typed_suite(["a", "c"]):
        keep_answer("mine", case.model_copy(update={"expected": WITH_CODE}))
    saved = load_suite("mine")
    assert [(case.id, case.input) for case in saved] == [("1", "a"), ("2", "b"), ("3", "c")]
    assert [case.expected for case in typed_suite(["c", "a", "b", "d"], saved)] == [
        WITH_CODE,
        WITH_CODE,
        Expected(kind="text", value="y"),
        None,
    ]
    assert '"note": "mine"' in (home / "suites/mine.jsonl").read_text()


def test_a_marked_answer_is_taken_back_unless_it_has_changed_since(home):
    (case,) = typed_suite(["a"])
    added = keep_answer("mine", case.model_copy(update={"expected": TWO_TOWNS}))
    replaced = keep_answer("mine", case.model_copy(update={"expected": WITH_CODE}))
    with pytest.raises(InputError) as raised:
        take_back(added)
    assert (raised.value.code, load_suite("mine")[0].expected) == ("cases.changed_since", WITH_CODE)
    take_back(replaced)
    assert load_suite("mine")[0].expected == TWO_TOWNS
    take_back(added)
    assert find_suite("mine") is None


def test_a_call_is_read_for_variants_with_the_same_tools_and_under_a_misspelt_name(tmp_path):
    answers = ['<tool_call>{"name": "track_parcel", "arguments": {"code": "P1"}}</tool_call>', 'trak(code="P1")']
    (tmp_path / "s.json").write_text(json.dumps([{"input": "Hi", "expected": answer} for answer in answers]))
    suite = load_suite(tmp_path / "s.json", presets=[load_preset("tool-contract")] * 2)
    assert [str(case.expected.calls[0]) for case in suite] == [WITH_CODE.described, 'trak({"code": "P1"})']
    assert [innermost(note)[1].code for note in suite.notes] == ["cases.not_offered"]


def test_a_json_list_may_be_one_long_line(tmp_path):
    assert len(read(tmp_path, json.dumps([{"input": "word " * 20_000}] * 90), "s.json")) == 90


def test_a_saved_copy_holds_the_same_cases():
    suite = load_suite("everyday").narrowed(sample=20)
    assert (name := save_copy(suite), list(load_suite(name))) == ("everyday-2", list(suite))


@pytest.mark.parametrize("written", ['track_parcel: {"code": "P1"}', "track_parcel code=P1", 'track_parcel ("P1")'])
def test_arguments_after_a_tools_name_are_never_taken_for_words(written):
    with pytest.raises(ValueError, match="track_parcel"):
        calls_in(written, load_preset("tool-contract").prompt.offered_tools())
