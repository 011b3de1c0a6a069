"""Model-written and model-labelled outputs, each with its right diagnosis."""

import json
from pathlib import Path

import pytest

import workbench
from tests.support.commands import records
from tests.support.commands import workbench as command

FILE = Path(__file__).parents[1] / "data" / "outputs.jsonl"
CASES = [json.loads(line) for line in FILE.read_text(encoding="utf-8").split("\n") if line]
SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}, "s": {"type": "string"}}, "required": ["n"]}
TOOLS = [{"name": "order", "parameters": SCHEMA}]


@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_each_output_gets_its_diagnosis(case):
    found = workbench.diagnose(case["text"], **{key: case.get(key) for key in ("finish_reason", "stop", "tools")})
    codes, expect = {finding.code for finding in found.findings}, case["expect"]
    assert (found.outcome, [call.model_dump() for call in found.calls]) == (expect["outcome"], expect["calls"])
    assert codes >= set(expect["findings"])
    assert not codes & set(expect["absent"])


def test_the_command_gives_a_line_for_each_line():
    done = command("diagnose", FILE, "--json")
    assert [line["outcome"] for line in records(done)] == [case["expect"]["outcome"] for case in CASES]
    assert done.returncode == 1


@pytest.mark.parametrize(
    ("text", "reason", "outcome", "data", "code"),
    [
        ('{"n": 3, "s": "（好）"}', "stop", "data", {"n": 3, "s": "（好）"}, None),
        ('```json\n{"n": 3}\n```', "stop", "data", {"n": 3}, "code_fence"),
        ("{'n': 3,}", "stop", "data", {"n": 3}, "lenient_json"),
        ('｛"n"：3｝', "stop", "data", {"n": 3}, "fullwidth_symbols"),
        ('<think>{"n": 1}</think>{"n": 3}', "stop", "data", {"n": 3}, "reasoning_leak"),
        ('{"s": "x"}', "stop", "invalid", None, "schema_violation"),
        ('{"n": "3"}', "stop", "invalid", None, "schema_violation"),
        ('{"n": 12', "stop", "truncated", None, "unfinished_structure"),
        ('{"n": 12}', "length", "truncated", None, "cut_by_length"),
        ("I cannot do that.", "stop", "invalid", None, None),
    ],
)
def test_json_under_a_schema(text, reason, outcome, data, code):
    found = workbench.diagnose(text, finish_reason=reason, schema=SCHEMA)
    assert (found.outcome, found.data) == (outcome, data)
    assert code is None or code in {finding.code for finding in found.findings}


@pytest.mark.parametrize(
    ("calls", "more", "outcome", "code"),
    [
        ([("order", '{"n": 12}')], {}, "calls", None),
        ([("order", '{"n": 12')], {}, "truncated", "unfinished_structure"),
        (
            [("order", '{"n": 12}')],
            {"usage": {"completion_tokens": 9}, "max_tokens": 9},
            "truncated",
            "reason_mismatch",
        ),
        ([("order", '{"n": 1}'), ("order", '{"n": ')], {"finish_reason": "length"}, "truncated", "cut_by_length"),
        ([("order", '{"n": 1}'), ("refund", "{}")], {}, "invalid", "unknown_tool"),
        ([("order", '{"s": "x"}')], {}, "invalid", "schema_violation"),
    ],
)
def test_the_tool_calls_field(calls, more, outcome, code):
    field = [{"function": {"name": name, "arguments": arguments}} for name, arguments in calls]
    found = workbench.diagnose("", tool_calls=field, tools=TOOLS, **{"finish_reason": "tool_calls"} | more)
    assert found.outcome == outcome
    assert [call.arguments for call in found.calls] == [{"n": 12}] * (outcome == "calls")
    assert code in {finding.code for finding in found.findings} if code else not found.findings


@pytest.mark.parametrize(("tools", "failed"), [([], []), (TOOLS, ["exact_tags", "bare_json"])])
def test_no_stage_fails_on_plain_chat_unless_a_call_was_on_offer(tools, failed):
    found = workbench.diagnose("Bread rises because of yeast.", finish_reason="stop", tools=tools)
    assert [stage.name for stage in found.stages if stage.status == "failed"] == failed
