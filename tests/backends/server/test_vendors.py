"""Hosted services and particular models, played from loopback with the refusals that they are known for."""

import json
import re

import pytest

from tests.support.servers import DONE, Response, call, chunk, event
from workbench import api
from workbench.fixes.offers import fixes
from workbench.host import paths
from workbench.types.profiles import PROFILES

SHIPPED = sorted(file.stem for file in paths.PRESETS.glob("*.toml") if not file.stem.endswith("-zh"))
OPENAI_FIELDS = {
    *("model", "messages", "stream", "stream_options", "tools", "tool_choice", "response_format", "stop", "seed"),
    *("temperature", "top_p", "max_tokens", "max_completion_tokens", "logprobs", "top_logprobs"),
}
TOO_LARGE = "max_tokens is too large: 127723. This model supports at most 16384 completion tokens."
FACTORIAL = {"name": "math.factorial", "parameters": {"properties": {"n": {"type": "integer"}}}}
IN_FIELD = {"prompt.tools_in": "field", "prompt.examples": []}


def cap(request):
    return request.get("max_completion_tokens") or request.get("max_tokens") or 0


def prefilled(request):
    return request["messages"][-1]["role"] == "assistant"


def openai(request):
    names = [tool["function"]["name"] for tool in request.get("tools", [])]
    return {
        "Unrecognized request argument": request.keys() - OPENAI_FIELDS,
        "Unknown message field": any("reasoning_content" in message for message in request["messages"]),
        "Invalid 'tools[0].function.name'": not all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name in names),
        "Too many stop strings": len(request.get("stop", [])) > 4,
    }


def gpt_4o(request):
    return openai(request) | {TOO_LARGE: cap(request) > 16_384}


def openai_reasoning(request):
    refused = request.keys() & {"temperature", "top_p", "stop", "max_tokens"}
    return openai(request) | {"Unsupported parameter": refused, "max_tokens is too large": cap(request) > 100_000}


def gemini(request):
    return {"Unknown name": request.keys() - (OPENAI_FIELDS - {"seed"}), "Out of range": cap(request) > 65_536}


def claude(request):
    return {
        "`temperature` and `top_p` cannot both be specified": request.keys() >= {"temperature", "top_p"},
        "This model does not support assistant message prefill": prefilled(request),
    }


def deepseek_v4(request):
    calls = [message for message in request["messages"] if message.get("tool_calls")]
    return {
        "This model does not support this tool_choice": request.get("tool_choice") == "required",
        "The reasoning_content must be passed back": any("reasoning_content" not in message for message in calls),
        "This response_format type is unavailable": "json_schema" in request.get("response_format", {}),
        "The valid range of max_tokens is [1, 65536]": cap(request) > 65_536,
    }


def dashscope(request):
    return {"Range of max_tokens should be [1, 8192]": cap(request) > 8192}


VENDORS = [
    ("openai", "gpt-4o", gpt_4o),
    ("openai", "gpt-5-mini", openai_reasoning),
    ("azure", "o4-mini", openai_reasoning),
    ("gemini", "gemini-2.5-flash", gemini),
    ("anthropic", "claude-sonnet-4-6", claude),
    ("anthropic", "claude-opus-4-7", lambda request: {"Deprecated": request.keys() & {"temperature", "top_p"}}),
    ("openrouter", "anthropic/claude-opus-4.6", claude),
    ("deepseek", "deepseek-v4-flash", deepseek_v4),
    ("dashscope", "qwen-plus", dashscope),
]
GATEWAYS = [("generic", model, objections) for _, model, objections in VENDORS]
OTHERS = [(name, "m", lambda _: {}) for name in PROFILES if name not in {row[0] for row in VENDORS}]


@pytest.fixture(autouse=True)
def no_tiktoken_download(monkeypatch):
    monkeypatch.setattr("workbench.backends.server.backend.load_encoding", lambda *_, **__: None)


def play(server, objections, *pieces):
    def respond(request):
        if said := [message for message, holds in objections(request).items() if holds]:
            return Response([{"error": {"message": said[0]}}], 400)
        return Response([*map(chunk, pieces), chunk(finish="stop"), DONE])

    server.respond(respond, repeat=True)


def warned(run, code):
    return [warning.params for warning in run.warnings if warning.code == f"backends.warning.{code}"]


@pytest.mark.parametrize(("profile", "model", "objections"), VENDORS + GATEWAYS + OTHERS)
def test_every_shipped_preset_runs(server, run, profile, model, objections):
    play(server, objections, "Fine.")
    runs = {name: run(name, profile=profile, model=model, context=128_000) for name in SHIPPED}
    refused = {name: one.signals.failure for name in runs for one in runs[name].rounds if one.signals.failure}
    assert (refused, runs["plain"].text) == ({}, "Fine.")


@pytest.mark.parametrize(("able", "in_field"), [(["completion"], False), (["completion", "tools"], True)])
def test_the_native_format_runs_on_an_ollama_model_that_takes_no_tools(server, run, able, in_field):
    server.route("/api/show", {"capabilities": able}).reply("Fine.")
    run("tool-native", profile="ollama")
    (request,) = server.requests
    assert ("tools" in request, "track_parcel" not in str(request["messages"])) == (in_field, in_field)


def test_the_run_says_what_was_left_out(server, run):
    play(server, openai_reasoning, "Fine.")
    result = run(profile="openai", model="o3", stop="END")
    assert [params["name"] for params in warned(result, "lacks")] == ["temperature", "top_p", "top_k", "stop"]


@pytest.mark.parametrize(
    ("model", "sent"), [("claude-3-5-haiku", True), ("claude-opus-4-1", False), ("claude-haiku-4-5", False)]
)
def test_top_p_gives_way_to_the_temperature_only_where_both_are_refused(server, run, model, sent):
    server.reply("Fine.")
    run(profile="anthropic", model=model)
    assert ("temperature" in server.requests[0], "top_p" in server.requests[0]) == (True, sent)


@pytest.mark.parametrize(
    ("profile", "model", "by"),
    [
        ("openrouter", "anthropic/claude-sonnet-4.5", "prefill"),
        ("openrouter", "anthropic/claude-sonnet-4.6", "ask"),
        ("openrouter", "anthropic/claude-opus-5", "ask"),
        ("openrouter", "openai/gpt-4o", "ask"),
        ("ollama", "qwen3.5:4b", "prefill"),
        *(("ollama", model, "ask") for model in ("gemma4:e2b", "glm-4.7-flash", "nemotron-3-nano")),
    ],
)
def test_a_model_that_is_known_to_take_no_prefill_is_asked(server, run, profile, model, by):
    server.reply("Yeast makes", finish="length").reply(" gas." if by == "prefill" else "Yeast makes gas.")
    result = run(profile=profile, model=model, max_rounds=1)
    assert (result.rounds[1].seam.by, result.text) == (by, "Yeast makes gas.")


@pytest.mark.parametrize(
    ("profile", "second"),
    [
        ("openrouter", lambda server: server.error(400, "This model does not support assistant message prefill.")),
        ("vllm", lambda server: server.reply({"reasoning": " gas."})),
        ("ollama", lambda server: server.reply("Let me know if you need more.")),
    ],
    ids=["refused", "answered in the reasoning", "answered with a new turn"],
)
def test_a_prefill_that_fails_against_the_profile_falls_back_to_asking(server, run, profile, second):
    second(server.reply("Knead the dough and wait for the", finish="length")).reply("wait for the gas to form.")
    result = run(profile=profile, model="claude-sonnet-4.5", max_rounds=3)
    assert (result.text, result.outcome) == ("Knead the dough and wait for the gas to form.", "text")
    assert not prefilled(server.requests[-1])


def test_an_automatic_cap_keeps_to_the_output_limit_and_a_cut_there_is_continued(server, run):
    server.reply("Yeast makes", finish="length", usage=(30, 16_384)).reply("Yeast makes gas.")
    result = run(profile="openai", model="gpt-4o", context=128_000, max_rounds=1)
    assert (cap(server.requests[0]), result.rounds[0].ending.cause) == (16_384, "max_tokens")
    assert result.text == "Yeast makes gas."


def test_openrouter_lists_the_output_limit(server, run):
    provider = {"context_length": 200_000, "max_completion_tokens": 7000}
    server.route("/v1/models", {"data": [{"id": "m", "top_provider": provider}]}).reply("Yes.")
    assert run(profile="openrouter").rounds[0].budget.cap == 7000


@pytest.mark.parametrize(
    ("status", "message", "limit"),
    [
        (400, TOO_LARGE, 16_384),
        (400, "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", 8192),
        (400, "<400> InternalError.Algo.InvalidParameter: Range of max_tokens should be [1, 2000]", 2000),
        (400, "max_tokens: 100000 > 64000, which is the maximum allowed number of output tokens", 64_000),
        (400, "It has a maxOutputTokens value of 100000 but the range is from 1 (inclusive) to 8193 (exclusive)", 8192),
        (402, "This request requires more credits, or fewer max_tokens. You can only afford 3,999.", 3999),
    ],
)
def test_a_stated_output_limit_is_the_first_fix(server, run, status, message, limit):
    server.error(status, message)
    assert fixes(run(max_tokens=100_000))[0].edits == {"decode.chat.max_tokens": limit}


def test_one_fix_drops_every_parameter_that_an_error_names(server, run):
    play(server, lambda request: {"Unknown names: top_k, repetition_penalty": request.keys() - OPENAI_FIELDS}, "Fine.")
    refused = run(settings={"decode.chat.repetition_penalty": 1.1})
    (fix,) = fixes(refused)
    assert api.run(refused.preset.edited(fix.edits)).text == "Fine."


def test_dotted_tool_names_go_out_plain_and_come_back(server, run):
    tools = json.dumps([FACTORIAL, FACTORIAL | {"name": "math_factorial"}])
    earlier = {"id": "a", "type": "function", "function": {"name": "math.factorial", "arguments": "{}"}}
    messages = [{"role": "assistant", "tool_calls": [earlier]}, {"role": "tool", "tool_call_id": "a", "content": "1"}]
    play(server, openai, call("math_factorial_2", '{"n": 5}'), call("math_factorial", '{"n": 6}', 1, "b"))
    settings = IN_FIELD | {"prompt.tools": tools, "prompt.messages": messages}
    result = run("tool-contract", profile="openai", settings=settings)
    assert [(made.name, made.arguments["n"]) for made in result.calls] == [("math.factorial", 5), ("math_factorial", 6)]
    assert "math.factorial" not in json.dumps(server.requests[0])
    assert result.rounds[0].tool_calls[0].name == "math_factorial_2"


def test_a_server_that_takes_any_name_gets_the_dotted_one(server, run):
    server.reply(call("math.factorial", '{"n": 5}'))
    result = run("tool-contract", profile="vllm", settings=IN_FIELD | {"prompt.tools": json.dumps([FACTORIAL])})
    assert server.requests[0]["tools"][0]["function"]["name"] == result.calls[0].name == "math.factorial"


@pytest.mark.parametrize(
    ("profile", "thought", "sent"),
    [("deepseek", "Look it up.", "Look it up."), ("deepseek", None, ""), ("openai", "Look it up.", None)],
)
def test_reasoning_goes_back_only_where_it_is_wanted(server, run, profile, thought, sent):
    made = {"id": "a", "type": "function", "function": {"name": "track_parcel", "arguments": "{}"}}
    messages = [
        {"role": "assistant", "tool_calls": [made], "reasoning_content": thought},
        {"role": "tool", "tool_call_id": "a", "content": "In Porto."},
    ]
    server.reply("In Porto.")
    run("tool-contract", profile=profile, settings=IN_FIELD | {"prompt.messages": messages})
    assert server.requests[0]["messages"][1].get("reasoning_content") == sent


def test_gemini_3_gets_a_stand_in_for_the_signature_of_an_earlier_call(server, run):
    made = {"id": "a", "type": "function", "function": {"name": "track_parcel", "arguments": "{}"}}
    messages = [{"role": "assistant", "tool_calls": [made]}, {"role": "tool", "tool_call_id": "a", "content": "Here."}]
    server.reply("Here.")
    run("tool-contract", profile="gemini", model="gemini-3-pro", settings=IN_FIELD | {"prompt.messages": messages})
    assert "thought_signature" in server.requests[0]["messages"][1]["tool_calls"][0]["extra_content"]["google"]


def test_deepseek_v4_is_not_required_to_call_and_may_ignore_the_temperature(server, run):
    play(server, deepseek_v4, call("track_parcel", '{"code": "A"}'))
    settings = IN_FIELD | {"prompt.tool_choice": "required"}
    result = run("tool-contract", profile="deepseek", model="deepseek-v4-pro", settings=settings)
    assert (result.outcome, warned(result, "tool_choice")[0]["choice"]) == ("calls", "required")
    assert "temperature" in [params["name"] for params in warned(result, "doubtful")]


def test_dashscope_takes_the_thinking_switch_as_a_field(server, run):
    server.reply("Fine.")
    run(profile="dashscope", settings={"prompt.template_args": {"enable_thinking": False}})
    assert server.requests[0]["enable_thinking"] is False


@pytest.mark.parametrize(
    ("base", "path", "header"),
    [
        (
            "/openai/deployments/d?api-version=2025-01-01",
            "/openai/deployments/d/chat/completions?api-version=2025-01-01",
            "api-key",
        ),
        ("/openai/deployments/d", "/openai/deployments/d/chat/completions?api-version=2024-10-21", "api-key"),
        ("/openai/v1", "/openai/v1/chat/completions", "authorization"),
    ],
)
def test_azures_addresses(server, run, base, path, header):
    server.route(path, Response([chunk("Fine.", "stop")])).reply("Fine.")
    assert run(base_url=server.root + base, profile="auto", api_key="0123456789abcdef").text == "Fine."
    seen = server.seen[-1]
    assert (seen.path, seen.headers.keys() & {"api-key", "authorization"}) == (path, {header})


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ({"message": "You passed 5000 input tokens. However, the model's context length is only 4096"}, "context_full"),
        ({"message": "Input length (9000 tokens) exceeds the maximum allowed length (8192 tokens)."}, "context_full"),
        ({"message": "input length and `max_tokens` exceed context limit: 199759 + 8192 > 200000"}, "context_full"),
        ({"message": "Range of input length should be [1, 30720]"}, "context_full"),
        ({"message": "Refused.", "code": "data_inspection_failed"}, "filtered"),
        ({"message": "Content Exists Risk"}, "filtered"),
        ({"message": "Range of max_tokens should be [1, 8192]"}, "error"),
    ],
)
def test_window_and_filter_errors_get_their_cause(server, run, error, cause):
    server.error(400, **error)
    assert run().rounds[0].ending.cause == cause


def test_geminis_spelling_of_a_filter(server, run):
    server.send(event({"choices": [{"delta": {}, "finish_reason": "content_filter: PROHIBITED_CONTENT"}]}))
    assert run(profile="gemini").rounds[0].ending.cause == "filtered"
