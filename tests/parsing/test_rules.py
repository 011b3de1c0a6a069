"""Cases at the edge of the parser's rules."""

import pytest

from tests.parsing.dialect_samples import FORMS, TOOLS, calls_of, codes_of, tool
from workbench import diagnose
from workbench.formats.builtin import REASONING
from workbench.parsing.parser import parse
from workbench.parsing.reply import Reply, Rules
from workbench.types.diagnosis import ToolCall
from workbench.types.rounds import Ending

PAY = ("pay_bill", {"payee": "Ada"})
CALL = FORMS[0].write(PAY)


def read(text, **more):
    found = diagnose(text, **{"tools": TOOLS, "finish_reason": "stop"} | more)
    return found.outcome, calls_of(found), codes_of(found)


@pytest.mark.parametrize("tools", [None, [tool("hammer"), tool("a")]], ids=["unknown", "offered"])
@pytest.mark.parametrize(
    "text",
    [
        "<tool>hammer</tool>",
        "<tools>\n<tool>hammer</tool>\n<tool>saw</tool>\n</tools>",
        "You need:\n<tool_use>hammer</tool_use>",
        '<tools><tool name="a"/></tools>',
        '<tools>\n  <tool name="hammer" size="2">heavy</tool>\n</tools>',
        "<tool>\n<name>hammer</name>\n</tool>",
        "<tool>hammer (large)</tool>",
        "<tools>[]</tools>",
        '<function name="area"><param name="r">2</param></function>',
    ],
)
def test_ordinary_xml_is_no_call(text, tools):
    assert read(text, tools=tools) == ("text", [], set())


@pytest.mark.parametrize("marker", ["tool", "tools", "function_call"])
def test_a_misnamed_marker_around_a_real_call(marker):
    assert read(CALL.replace("tool_call", marker)) == ("calls", [PAY], {"malformed_tag"})


def test_a_bare_name_under_a_misspelt_marker_is_a_call_only_if_it_was_offered():
    text = "<tool_cal>list_alarms</tool_call>"
    assert read(text) == ("calls", [("list_alarms", {})], {"malformed_tag"})
    assert read(text, tools=None)[:2] == ("text", [])


@pytest.mark.parametrize("tools", [None, TOOLS], ids=["unknown", "offered"])
@pytest.mark.parametrize("rest", ["<function=", "<function=g", "<function=g>", "<func", "<", "<tool_call", "[TOOL_"])
def test_a_second_call_that_is_cut_takes_the_first_with_it(rest, tools):
    assert read(f"<function=list_alarms>{{}}</function>\n{rest}", tools=tools)[:2] == ("truncated", [])


@pytest.mark.parametrize("form", [form for form in FORMS if form.syntax == "xml"], ids=lambda form: form.name)
def test_a_value_that_ends_in_its_own_closer_is_ambiguous(form):
    closer = next(c for c in ("</parameter>", "</arg_value>", "</｜DSML｜parameter>") if c in form.write(PAY))
    assert read(form.write(("send_mail", {"to": f"a\n{closer}", "urgent": True})))[:2] == ("invalid", [])


@pytest.mark.parametrize(
    ("text", "is_role"),
    [
        ("AI: a short history", False),
        ("AI: A Short History\n\nThe field began in 1956.", False),
        ("## AI: what comes next?", False),
        ("AI：一部简史", False),
        ("Assistant: duties and pay", False),
        ("AI: Sure, it is paid.", True),
        ("AI: The capital of France is Paris.", True),
        ("AI：好的，已经缴费。", True),
        ("Assistant: Paris", True),
        (f"AI: {CALL}", True),
    ],
)
def test_a_title_is_no_role_name(text, is_role):
    assert read(text)[2] == ({"role_prefix"} if is_role else set())


@pytest.mark.parametrize("markers", REASONING, ids=lambda markers: markers.opener)
def test_a_call_is_no_call_between_any_reasoning_markers(markers):
    assert read(markers.around(CALL) + "Which bill?") == ("text", [], {"reasoning_leak"})
    assert read(CALL + markers.closer + "Which bill?") == ("text", [], {"reasoning_leak"})
    assert read(markers.opener + CALL)[:2] == ("truncated", [])


def test_without_the_schema_stage_nothing_is_checked():
    calls = [("pay_bill", {"amount": 3}), ("buy_cake", {})]
    for form in (FORMS[0], FORMS[2]):
        assert read(form.write(*calls), skip=["schema"]) == ("calls", calls, set())
    found = diagnose('{"n": "3"}', schema={"properties": {"n": {"type": "integer"}}}, skip=["schema"])
    assert (found.outcome, found.data, found.stages[-1].status) == ("data", {"n": "3"}, "skipped")


def test_what_a_schema_cannot_check_is_said_and_the_rest_is_checked():
    tools = [tool("pay_bill", payee={"type": "string", "pattern": "(?<"}, amount="integer")]

    def judged(arguments):
        return parse(Reply(FORMS[0].write(("pay_bill", arguments))), Rules(tools=tools), Ending(cause="complete"))

    found = judged({"payee": "Ada"})
    assert (found.outcome, len(found.warnings), found.stages[-1].reason.code) == ("calls", 1, "stages.partly_checked")
    assert judged({"amount": "lots"}).outcome == "invalid"


def test_a_call_that_a_server_left_in_the_text():
    def codes(reply, **rules):
        return codes_of(parse(reply, Rules(tools=TOOLS, **rules), Ending(cause="complete")))

    assert codes(Reply(CALL), server_parses=True) == {"call_not_parsed"}
    assert codes(Reply(CALL)) == set()
    assert codes(Reply(f"For example:\n{CALL}"), server_parses=True) == {"tag_as_example"}
    in_field = [ToolCall(name="pay_bill", arguments='{"payee": "Ada"}')]
    assert codes(Reply("", tool_calls=in_field), server_parses=True) == set()
    assert codes(Reply(CALL, tool_calls=in_field), server_parses=True) == {"call_not_parsed"}


@pytest.mark.parametrize(("cause", "is_empty"), [("complete", True), ("cancelled", False), ("dropped", False)])
def test_an_interrupted_reply_is_not_blamed_for_being_empty(cause, is_empty):
    assert ("empty_output" in codes_of(parse(Reply(""), Rules(), Ending(cause=cause)))) == is_empty
