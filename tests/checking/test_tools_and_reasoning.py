"""The checks `tools`, `tool_result` and `reasoning`, on servers that answer as vLLM, SGLang and gateways do."""

import json
from dataclasses import dataclass
from threading import Event

import pytest

from tests.support.servers import DONE, Response, call, chunk, event
from workbench.checking.runner import Plan, check_server
from workbench.types.preset import BackendSettings

ARGUMENTS = '{"city": "Paris"}'
CALL = call("get_weather", ARGUMENTS)
HERMES = f'<tool_call>\n{{"name": "get_weather", "arguments": {ARGUMENTS}}}\n</tool_call>'
CODER = "<tool_call>\n<function=get_weather>\n<parameter=city>\nParis\n</parameter>\n</function>\n</tool_call>"
MISTRAL = f"[TOOL_CALLS]get_weather[ARGS]{ARGUMENTS}"
LLAMA = f'{{"name": "get_weather", "parameters": {ARGUMENTS}}}'
NO_PARSER = '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'
THOUGHT = {"reasoning_content": "Let me add"}


@dataclass
class Cut:
    delta: object


def refusal(message, status=400):
    return Response([{"object": "error", "message": message, "code": status}], status)


def whole_prompt(request):
    return json.dumps([request["messages"], request.get("tools")])


def without_tools(request):
    return json.dumps(request["messages"])


def without_results(request):
    return whole_prompt(request | {"messages": [turn for turn in request["messages"] if turn["role"] != "tool"]})


def by_mode(streamed, whole):
    return lambda request: streamed if request["stream"] else whole


def checked(server, name, reply, owner="vllm", template=whole_prompt, renders=False):
    """`reply` is a text, a delta, a Cut or a Response, or a function from the request to one."""

    def respond(request):
        answer = reply(request) if callable(reply) else reply
        if isinstance(answer, Response):
            return answer
        delta = answer.delta if isinstance(answer, Cut) else answer
        delta = {"content": delta} if isinstance(delta, str) else delta
        finish = "tool_calls" if "tool_calls" in delta else "stop"
        written = min(12, request["max_tokens"] - 1)
        if isinstance(answer, Cut):
            finish = "length"
            written = request["max_tokens"]
        usage = {"prompt_tokens": len(template(request)) // 4, "completion_tokens": written}
        if request["stream"]:
            return Response([chunk(delta), chunk(finish=finish), event({"choices": [], "usage": usage}), DONE])
        return Response([{"choices": [{"index": 0, "message": delta, "finish_reason": finish}], "usage": usage}])

    def tokenize(request):
        return {"tokens": list((template(request) if "messages" in request else request["prompt"]).encode())}

    server.route("/v1/models", {"data": [{"id": "m", "owned_by": owner}]})
    if renders:
        server.route("/tokenize", tokenize)
        server.route("/detokenize", lambda request: {"prompt": bytes(request["tokens"]).decode()})
    server.respond(respond, repeat=True)
    plan = Plan.of(BackendSettings(base_url=server.url, model="m"), only=[name])
    *_, result = check_server(plan, None, Event())
    [check] = result.checks
    assert len(check.runs) == len(server.requests) <= plan.most.requests
    assert check.evidence.code != "check.obstacle.over_plan"
    return check


def test_a_call_in_the_field_passes_in_two_requests(server):
    assert checked(server, "tools", CALL).state == "passed"
    assert [request["stream"] for request in server.requests] == [True, False]


@pytest.mark.parametrize(
    ("owner", "written", "parser"),
    [
        ("vllm", HERMES, "hermes"),
        ("vllm", CODER, "qwen3_"),
        ("vllm", MISTRAL, "mistral"),
        ("vllm", LLAMA, "llama3_json"),
        ("sglang", HERMES, "qwen"),
        ("sglang", CODER, "qwen3_coder"),
        ("sglang", '[get_weather(city="Paris")]', "pythonic"),
    ],
)
def test_a_call_left_in_the_text_names_the_parser_for_its_format(server, owner, written, parser):
    check = checked(server, "tools", written, owner)
    assert check.state == "failed"
    assert f"--tool-call-parser {parser}" in check.setting


def test_a_refusal_of_tools_names_the_flags(server):
    check = checked(server, "tools", refusal(NO_PARSER))
    assert check.state == "failed"
    assert "--enable-auto-tool-choice" in check.fix


@pytest.mark.parametrize(
    "streamed", [HERMES, "", call("get_weather", '"Paris"}'), refusal("Cannot use tools with stream")]
)
def test_a_parser_that_works_only_unstreamed_fails(server, streamed):
    check = checked(server, "tools", by_mode(streamed, CALL))
    assert check.state == "failed"
    assert "stream" in check.evidence


@pytest.mark.parametrize("renders", [True, False])
def test_tools_that_the_template_drops_fail(server, renders):
    check = checked(server, "tools", "It is sunny.", template=without_tools, renders=renders)
    assert check.state == "failed"
    assert check.evidence.code == ("check_tools.not_in_prompt" if renders else "check_tools.not_counted")


def test_a_call_that_is_only_copied_does_not_prove_that_the_tools_arrive(server):
    check = checked(server, "tools", lambda asked: CALL if asked["messages"][1:] else "No.", template=without_tools)
    assert check.evidence.code == "check_tools.not_counted"


@pytest.mark.parametrize(
    "reply",
    [
        "It is sunny.",
        "",
        '<tool_call>\n{"name": "get_weather", "arguments": {"town": 3}}\n</tool_call>',
        '<tool_call>\n{"name": "forecast", "arguments": {}}\n</tool_call>',
        f"You could send this:\n```json\n{LLAMA}\n```",
        Cut('<tool_call>\n{"name": "get_wea'),
        Cut(THOUGHT),
        refusal("Failed to parse input at pos 0: <tool_call>", 500),
        refusal("Internal error", 500),
        refusal("This model's maximum context length is 64 tokens, and the functions take 80."),
    ],
)
def test_a_poor_model_or_another_error_is_no_fault_of_the_tools(server, reply):
    assert checked(server, "tools", reply).state == "could_not_test"


def test_a_bare_call_is_the_models_fault_where_it_was_shown_markers(server):
    check = checked(server, "tools", LLAMA, template=lambda asked: whole_prompt(asked) + HERMES, renders=True)
    assert check.state == "could_not_test"


@pytest.mark.parametrize(("owner", "state"), [("llamacpp", "passed"), ("vllm", "could_not_test")])
def test_a_forced_call_is_proof_only_where_it_goes_through_the_parser(server, owner, state):
    assert checked(server, "tools", lambda asked: CALL if "tool_choice" in asked else "Sunny.", owner).state == state


@pytest.mark.parametrize("name", ["tools", "tool_result"])
def test_one_count_for_every_prompt_proves_nothing(server, name):
    assert checked(server, name, "Sunny.", template=lambda _: "x" * 40).state == "could_not_test"


@pytest.mark.parametrize("renders", [True, False])
@pytest.mark.parametrize(("template", "state"), [(whole_prompt, "passed"), (without_results, "failed")])
def test_a_result_is_looked_for_in_the_prompt_or_its_count(server, template, state, renders):
    def reply(request):
        return Cut("I") if request["max_tokens"] == 1 else "I do not know."

    assert checked(server, "tool_result", reply, template=template, renders=renders).state == state


def test_a_refused_result_fails_only_where_the_tools_alone_are_taken(server):
    check = checked(server, "tool_result", lambda asked: refusal("Unknown role") if asked["messages"][1:] else "Hm")
    assert check.state == "failed"


def test_a_result_cannot_be_tested_while_tools_are_refused(server):
    check = checked(server, "tool_result", refusal(NO_PARSER))
    assert check.state == "could_not_test"
    assert "--enable-auto-tool-choice" in check.fix


@pytest.mark.parametrize(
    ("reply", "state"),
    [
        (THOUGHT | {"content": "42"}, "passed"),
        (Cut(THOUGHT), "passed"),
        (lambda asked: Cut(THOUGHT) if asked["stream"] else closed_only(asked), "passed"),
        ("42", "could_not_test"),
        (Cut("The sum of these"), "could_not_test"),
        ("<think>Let me add</think>42", "failed"),
        ("<think>\n\n</think>\n42", "failed"),
        (Cut("<think>\nLet me"), "failed"),
        (THOUGHT | {"content": "<think>Let me add</think>42"}, "failed"),
        (lambda asked: Cut("Let me") if asked["max_tokens"] < 100 else "Let me add.\n</think>\n\n42", "failed"),
        (by_mode(THOUGHT | {"content": "42"}, "<think>Let me add</think>42"), "failed"),
        ({"reasoning_content": "42"}, "failed"),
        (Cut({"reasoning_content": "[THINK]Let me"}), "failed"),
    ],
)
def test_where_the_thought_goes_decides(server, reply, state):
    check = checked(server, "reasoning", reply)
    assert check.state == state
    assert ("--reasoning-parser" in check.fix) == (state == "failed")


def closed_only(request):
    """Older parsers of vLLM leave a thought that was cut in the text, unless it is streamed."""
    return Cut("<think>Let me") if request["max_tokens"] < 100 else THOUGHT | {"content": "42"}


def test_the_reasoning_parser_fits_the_markers(server):
    assert checked(server, "reasoning", Cut("[THINK]Let me")).setting == "--reasoning-parser mistral"


@pytest.mark.parametrize(("reply", "state"), [(Cut("Let me"), "failed"), ({"reasoning_content": "42"}, "passed")])
def test_a_thought_that_the_prompt_opens_needs_no_marker(server, reply, state):
    check = checked(server, "reasoning", reply, template=lambda asked: whole_prompt(asked) + "<think>\n", renders=True)
    assert check.state == state
