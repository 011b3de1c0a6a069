"""The repairing proxy on /v1/responses: what is its own, beyond the tests that run on every API."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Literal

import openai
import pytest

from tests.proxy.apis import responses
from tests.proxy.apis.script import Script
from tests.proxy.replies import QUESTION, TOOLS
from tests.proxy.test_real_clients import CALLING
from tests.support.servers import Response
from workbench import Preset
from workbench.backends.apis.responses.requests import ResponsesRequest

ARGUMENTS = {"code": "PX-4471"}
LEAK = ["<tool_call>", '{"name": "track", "arguments": ', json.dumps(ARGUMENTS), "}</tool_call>"]
PATCH = {"type": "custom", "name": "patch"}
LLAMA_SERVER_LEAVES_OUT = rb', "(sequence_number|output_index|content_index)": \d+|, "output": \[\]'
MAY_STORE = {"store": None, "previous_response_id": None}
both_ways = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])


def playing(server, *scripts, **fields):
    for number, script in enumerate(scripts, 1):
        server.respond(partial(responses.play, script, **{"tag": str(number)} | fields))


def asked(proxy, stream, more_tools=(), **fields):
    body = responses.request(QUESTION, stream=stream, tools=TOOLS)
    body["tools"] += more_tools
    return responses.final_response(proxy.root, body | fields)


def kinds(response):
    return [item["type"] for item in response["output"]]


@both_ways
@pytest.mark.parametrize("words", [[], ["Let me look.", "\n"]])
def test_a_call_in_the_text_becomes_an_item_after_its_reasoning(repairing, server, stream, words):
    playing(server, Script(words + LEAK, reasoning="Hm."))
    response = asked(repairing(server.url), stream, [PATCH, {"type": "web_search"}])
    assert kinds(response) == ["reasoning", *["message"] * bool(words), "function_call"]
    assert (response["id"], response["output"][0]["encrypted_content"]) == ("resp_1", "sealed-1")
    assert json.loads(response["output"][-1]["arguments"]) == ARGUMENTS


@both_ways
def test_encrypted_reasoning_stays_with_its_attempt(repairing, server, stream):
    wrong = Script([], reasoning="First.", calls=[("track", {})])
    playing(server, wrong, Script([], reasoning="Second.", calls=[("track", ARGUMENTS)]))
    response = asked(repairing(server.url), stream)
    assert "sealed-1" not in json.dumps(response)
    reasoning, call = response["output"][-2:]
    assert (reasoning["encrypted_content"], call["id"], call["call_id"]) == ("sealed-2", "fc_2_0", "call_2_0")
    assert response["usage"]["input_tokens"] == 22


@both_ways
def test_completed_at_the_cap_is_a_cut(repairing, server, stream):
    playing(server, Script(LEAK[:2], usage=(11, 20)), Script(LEAK))
    response = asked(repairing(server.url), stream, max_output_tokens=20)
    assert kinds(response) == ["function_call"]
    assert server.requests[1]["max_output_tokens"] > 20


@both_ways
@pytest.mark.parametrize(
    ("asks", "says"),
    [
        ({}, {"store": True}),
        ({"store": True}, MAY_STORE),
        ({"previous_response_id": "resp_0"}, {"store": None}),
        ({"input": [{"type": "item_reference", "id": "msg_0"}, *QUESTION]}, {"store": None}),
    ],
)
@pytest.mark.parametrize(
    "script",
    [Script(["Let me look.", "\n", *LEAK]), Script(["<think>", "Hm.", "</think>", "Leeds."])],
    ids=["call", "reasoning"],
)
def test_a_reply_that_the_server_keeps_passes_and_says_why(repairing, server, stream, asks, says, script):
    playing(server, script, script, tag="1", **says)
    proxy = repairing(server.url)
    assert asked(proxy, stream, **asks) == asked(server, stream, **asks)
    assert proxy.run().passed_through.reason == "kept_by_server"


@both_ways
@pytest.mark.parametrize(
    ("asks", "says"), [({"store": False}, None), ({"store": True}, False), ({"store": True}, None)]
)
def test_a_reply_that_is_not_stored_is_repaired_under_its_id(repairing, server, stream, asks, says):
    playing(server, Script(LEAK), store=says)
    response = asked(repairing(server.url), stream, **asks)
    assert (kinds(response), response["id"]) == (["function_call"], "resp_1")


@both_ways
@pytest.mark.parametrize("script", [Script(LEAK), Script(["<think>", "Hm.", "</think>", *LEAK])])
def test_no_turn_goes_on_from_a_copy_that_the_server_may_have_kept(repairing, server, monkeypatch, stream, script):
    monkeypatch.setattr("workbench.proxy.repair.exchange.KEEP_ALIVE_SECONDS", 0.02)
    played = responses.play(script, {"stream": stream}, **MAY_STORE)
    if stream:
        played.parts.insert(-1, 0.1)
    server.respond(lambda _: played)
    playing(server, Script(["In Leeds."]))
    proxy = repairing(server.url)
    response = asked(proxy, stream)
    assert kinds(response)[-1] == "function_call"
    asked(proxy, stream, previous_response_id=response["id"], input="And now?")
    sent = server.requests[1]
    assert (sent["input"], sent["previous_response_id"]) == ("And now?", response["id"])
    assert response["id"] != "resp_1"


@pytest.mark.parametrize(("asks", "last"), [({}, "message"), ({"store": False}, "function_call")])
def test_a_stream_that_began_under_the_id_of_such_a_copy_passes(repairing, server, asks, last):
    played = responses.play(Script(["Let me look.", "\n", *LEAK]), {"stream": True}, **MAY_STORE)
    played.parts.insert(6, 0.1)
    server.respond(lambda _: played)
    proxy = repairing(server.url)
    response = asked(proxy, True, **asks)
    assert (kinds(response)[-1], response["id"]) == (last, "resp_1")
    assert bool(proxy.run().passed_through) == (last == "message")


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        ({"conversation": "conv_1"}, "kept_by_server"),
        ({"background": True}, "unsafe_field"),
        ({"tools": [{"type": "mcp", "server_label": "shop"}]}, "server_tools"),
        ({"input": [{"role": "assistant", "content": "It"}]}, "own_prefill"),
        ({"input": [1]}, "invalid_request"),
    ],
)
def test_a_request_that_cannot_be_repaired_safely_says_why(fields, why):
    assert ResponsesRequest({"input": "Hello."} | fields).why_passed.reason == why


@both_ways
@pytest.mark.parametrize(
    "item",
    [
        {"type": "custom_tool_call", "name": "patch", "input": "*** Begin"},
        {"type": "local_shell_call", "action": {"type": "exec", "command": ["ls"]}},
        {"type": "function_call", "namespace": "shop", "name": "stock", "arguments": "{}"},
    ],
    ids=lambda item: item["type"],
)
def test_a_call_of_another_kind_is_left_alone(repairing, server, stream, item):
    item = item | {"id": "x_1", "call_id": "call_x"}
    playing(server, Script([]), more_items=[item])
    tools = [PATCH, {"type": "local_shell"}, {"type": "namespace", "name": "shop", "tools": []}]
    assert asked(repairing(server.url), stream, tools)["output"] == [item]
    assert len(server.requests) == 1


@both_ways
def test_text_that_names_a_custom_tool_is_not_made_a_call(repairing, server, stream):
    playing(server, Script(['<tool_call>{"name": "patch", "arguments": {"input": "x"}}</tool_call>']))
    assert kinds(asked(repairing(server.url), stream, [PATCH])) == ["message"]


@pytest.mark.parametrize("script", [Script(LEAK), Script([], calls=[("track", ARGUMENTS)])], ids=["leak", "clean"])
def test_a_held_call_is_bridged_by_events(repairing, server, monkeypatch, script):
    monkeypatch.setattr("workbench.proxy.repair.exchange.KEEP_ALIVE_SECONDS", 0.02)
    body = responses.request(QUESTION, stream=True, tools=TOOLS)
    *events, last = responses.play(script, body).parts
    server.respond(lambda _: Response([*events, 0.3, last]))
    received = [event.to_dict(warnings=False) for event in repairing(server.url).sdk.responses.create(**body)]
    assert [event["type"] for event in received].count("response.in_progress") > 1
    assert kinds(responses.checked(received)) == ["function_call"]


@pytest.mark.parametrize("pause", [0, 0.3], ids=["at once", "kept alive"])
def test_a_repaired_stream_has_the_numbers_that_llama_server_leaves_out(repairing, server, monkeypatch, pause):
    monkeypatch.setattr("workbench.proxy.repair.exchange.KEEP_ALIVE_SECONDS", 0.1)
    *events, last = (
        re.sub(LLAMA_SERVER_LEAVES_OUT, b"", part) for part in responses.play(Script(LEAK), {"stream": True}).parts
    )
    server.respond(lambda _: Response([*events, pause, last]))
    assert kinds(asked(repairing(server.url), True)) == ["function_call"]


@both_ways
def test_a_preset_is_sent_as_responses_with_the_clients_reasoning(repairing, server, stream):
    playing(server, Script(LEAK))
    earlier = [
        *QUESTION,
        {"type": "reasoning", "id": "rs_0", "summary": [{"type": "summary_text", "text": "Hm."}]},
        {"type": "function_call", "id": "fc_0", "call_id": "c0", "name": "track", "arguments": '{"code": "P"}'},
        {"type": "function_call_output", "call_id": "c0", "output": "No such parcel."},
    ]
    prompt = {"contract": "Be brief.", "tools_in": "field"}
    preset = Preset.checked({"prompt": prompt, "decode": {"chat": {"temperature": 0}, "tool": {"temperature": 0}}})
    response = asked(repairing(server.url, preset), stream, input=earlier, instructions="Be kind.", store=False)
    (sent,) = server.requests
    assert (sent["input"], sent["temperature"], sent["store"]) == (earlier, 0, False)
    assert ("Be brief." in sent["instructions"], "Be kind." in sent["instructions"]) == (True, True)
    assert (sent["tools"][0]["name"], kinds(response)) == ("track", ["function_call"])


def agents_loop(proxy, stream):
    """Runs an agent of openai-agents on its defaults. Returns its answer and the codes that it looked up."""
    from agents import Agent, OpenAIProvider, RunConfig, Runner, function_tool

    asked_for = []

    @function_tool(is_enabled=lambda *_: not asked_for)  # A tiny model could call it for ever.
    def track(code: Literal["PX-4471"]) -> str:
        """Look up where a parcel is."""
        asked_for.append(code)
        return "The parcel is in Leeds."

    async def run():
        async with openai.AsyncOpenAI(base_url=proxy.url, api_key="none", max_retries=0) as client:
            config = RunConfig(model_provider=OpenAIProvider(openai_client=client), tracing_disabled=True)
            agent = Agent(name="Clerk", model="m", tools=[track])
            if not stream:
                return await Runner.run(agent, QUESTION, run_config=config)
            result = Runner.run_streamed(agent, QUESTION, run_config=config)
            async for _ in result.stream_events():
                pass
            return result

    return asyncio.run(run()).final_output, asked_for


def pydantic_loop(proxy, stream):
    """Runs an agent of pydantic-ai on its defaults. Returns what `agents_loop` does."""
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    asked_for = []

    def track(code: str) -> str:
        """Look up where a parcel is."""
        asked_for.append(code)
        return "The parcel is in Leeds."

    async def follow(_, events):
        async for _ in events:
            pass

    async def run():
        async with openai.AsyncOpenAI(base_url=proxy.url, api_key="none", max_retries=0) as client:
            agent = Agent(OpenAIResponsesModel("m", provider=OpenAIProvider(openai_client=client)), tools=[track])
            return await agent.run(QUESTION[0]["content"], event_stream_handler=follow if stream else None)

    return asyncio.run(run()).output, asked_for


def sdk_loop(proxy, stream):
    """Runs a tool loop by hand, with the `openai` SDK. Returns what `agents_loop` does."""
    parameters = {"type": "object", "properties": {"code": {"enum": ["PX-4471"]}}, "required": ["code"]}
    output = asked(proxy, stream, tools=[{"type": "function", "name": "track", "parameters": parameters}])["output"]
    result = {"type": "function_call_output", "call_id": output[-1]["call_id"], "output": "The parcel is in Leeds."}
    answer = proxy.sdk.responses.create(model="m", input=[*QUESTION, *output, result])
    return answer.output_text, [json.loads(output[-1]["arguments"])["code"]]


@both_ways
@pytest.mark.parametrize("loop", [sdk_loop, pytest.param(agents_loop, marks=pytest.mark.slow)])
def test_a_tool_loop_runs_on_a_model_that_writes_its_calls_as_text(repairing, server, loop, stream):
    playing(server, Script(LEAK), Script(["In ", "Leeds."]))
    assert loop(repairing(server.url), stream) == ("In Leeds.", ["PX-4471"])
    assert [item.get("type") for item in server.requests[1]["input"][1:]] == ["function_call", "function_call_output"]


@pytest.mark.slow
@both_ways
@pytest.mark.parametrize("loop", [agents_loop, pydantic_loop])
def test_a_tool_loop_runs_on_llama_servers_events_after_words_went_out(repairing, server, loop, stream):
    def sparse(script, tag, request):
        response = responses.play(script, request, tag, store=None)
        if stream:
            response.parts = [re.sub(LLAMA_SERVER_LEAVES_OUT, b"", part) for part in response.parts]
        return response

    server.respond(partial(sparse, Script(["Let me look.", "\n", *LEAK]), "1"))
    server.respond(partial(sparse, Script(["In ", "Leeds."]), "2"))
    assert loop(repairing(server.url), stream) == ("In Leeds.", ["PX-4471"])
    assert "<tool_call>" not in json.dumps(server.requests[1])


@pytest.mark.parametrize("names", [b"sequence_number", b"output_index", b"sequence_number|output_index"])
def test_the_accumulator_takes_a_sparse_stream_that_is_repaired_after_words(repairing, server, names):
    left_out = rb', "(%b)": \d+' % names
    events = responses.play(Script(["Let me look.", "\n", *LEAK]), {"stream": True}).parts
    parts = [re.sub(left_out, b"", part) for part in events]
    server.respond(lambda _: Response([*parts[:6], 0.05, *parts[6:]]), repeat=True)
    proxy = repairing(server.url)
    tools = responses.request(QUESTION, stream=True, tools=TOOLS)["tools"]
    for url, expected in [(server.url, ["message"]), (proxy.url, ["message", "function_call"])]:
        with proxy.sdk.with_options(base_url=url).responses.stream(model="m", input=QUESTION, tools=tools) as stream:
            assert [item.type for item in stream.get_final_response().output] == expected


@pytest.mark.slow
@pytest.mark.parametrize("upstream", ["llama_server", "ollama"])
def test_tool_loops_run_in_front_of_a_real_server(repairing, request, upstream):
    proxy = repairing(request.getfixturevalue(upstream).removesuffix("/v1") + "/v1", Preset.checked(CALLING))
    for loop in (sdk_loop, agents_loop):
        answer, asked_for = loop(proxy, True)
        call = proxy.run()
        reply = proxy.run()
        assert (asked_for, call.delivery.repairs) == (["PX-4471"], ["larger_cap", "call_from_text"])
        assert (answer, "Leeds" in str(reply.rounds[0].request["input"])) == (reply.delivery.text, True)


@both_ways
def test_two_clients_at_once_each_get_their_own_call(repairing, server, stream):
    def respond(request):
        call = json.dumps({"name": "track", "arguments": {"code": request["input"]}})
        played = responses.play(Script(["<tool_call>", call, "</tool_call>"]), request)
        played.parts.insert(-1, 0.05)
        return played if stream else Response(played.parts[-1:])

    server.respond(respond, repeat=True)
    proxy = repairing(server.url)
    codes = ["PX-1", "PX-2"]
    with ThreadPoolExecutor() as pool:
        replies = pool.map(lambda code: asked(proxy, stream, input=code), codes)
    assert [json.loads(reply["output"][0]["arguments"])["code"] for reply in replies] == codes


@pytest.mark.parametrize(
    "fields", [{"input": {"a": 1}}, {"input": [{}]}, {"previous_response_id": [1]}, {"store": "no"}, {"tools": 3}]
)
def test_wrong_input_gets_the_servers_own_error(repairing, server, fields):
    error = {"error": {"message": "Invalid request."}}
    server.respond(lambda _: Response([error], status=400))
    body = {"model": "m", "input": "Hello."} | fields
    reply = repairing(server.url).http.post("/responses", json=body)
    assert (reply.status_code, reply.json(), server.requests) == (400, error, [body])
