"""Where the proxy leaves out its repair or its preset, the log, History and the counters say why."""

import gzip
import json
from functools import partial
from typing import get_args

import pytest

from tests.proxy.apis import responses
from tests.proxy.apis.script import Script, every_api
from tests.proxy.replies import QUESTION, TOOLS, ask
from tests.proxy.test_proxy import counted, started
from tests.support.samples import stored
from workbench.backends.apis.registry import APIS
from workbench.proxy.metrics import Increment, increments
from workbench.proxy.repair import upstream
from workbench.types.passing import PassedThrough, PassReason
from workbench.types.preset import Preset
from workbench.types.record import Run

CHAT = {"model": "m", "messages": QUESTION}
BRIEF = {"prompt": {"contract": "Be brief.", "examples": [{"input": "Hi", "output": "Hello"}]}}
PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
SHOWN = {"role": "user", "content": [{"type": "text", "text": "Whose parcel?"}, PICTURE]}


@pytest.mark.parametrize("reason", get_args(PassReason))
def test_each_reason_has_a_sentence(reason):
    why = PassedThrough.because(reason, field="audio", mib=32).why
    assert why.endswith(".") and "{" not in why


@pytest.mark.slow
def test_each_request_that_passes_through_says_why(server):
    server.reply("Leeds.", repeat=True).route("*", {"response": "Leeds.", "done": True})
    chat = "/v1/chat/completions"
    packed = {"content": gzip.compress(json.dumps(CHAT).encode()), "headers": {"Content-Encoding": "gzip"}}
    requests = [
        ("header_off", chat, {"json": CHAT, "headers": {"x-workbench-repair": "off"}}),
        ("other_api", "/api/generate", {"json": {"model": "m", "prompt": "Where?"}}),
        ("other_api", "/v1beta/models/m:generateContent", {"json": {"contents": [{"parts": [{"text": "Where?"}]}]}}),
        ("compressed", chat, packed),
        ("invalid_request", chat, {"json": CHAT | {"messages": [*QUESTION, 7]}}),
        ("own_prefill", chat, {"json": CHAT | {"messages": [*QUESTION, {"role": "assistant", "content": "In"}]}}),
        ("several_choices", chat, {"json": CHAT | {"n": 2}}),
        ("unsafe_field", chat, {"json": CHAT | {"audio": {"voice": "a"}}}),
    ]
    with started(server, "--repair") as proxy:
        replies = [proxy.client.post(path, **options) for _, path, options in requests]
        logged = [proxy.stderr.readline() for _ in requests]
        counts = counted(proxy)
    runs = {run.id: run for run in stored(len(requests))}
    for (reason, _, _), reply, line in zip(requests, replies, logged, strict=True):
        run = runs[reply.headers["x-workbench-run"]]
        assert run.passed_through.reason == reason
        assert run.verdict.count(run.passed_through.why) == 1
        assert run.passed_through.why in line
        assert counts[f"passed {reason}"] == (2 if reason == "other_api" else 1)


@pytest.mark.slow
def test_the_log_says_why_though_nothing_is_stored(server):
    server.reply("Leeds.")
    with started(server, "--repair", "--no-store") as proxy:
        proxy.client.post("/v1/chat/completions", json=CHAT | {"n": 2})
        assert "several choices" in proxy.stderr.readline()


def test_a_request_that_is_too_large_is_counted_as_that(repairing, server, monkeypatch):
    monkeypatch.setattr("workbench.proxy.server.MAX_REQUEST_BYTES", 50)
    server.reply("<think>Hm.</think>Leeds.")
    proxy = repairing(server.url)
    assert ask(proxy, False).text == "<think>Hm.</think>Leeds."
    assert 'workbench_passed_through_total{reason="too_large"} 1.0' in proxy.http.get(f"{proxy.root}/metrics").text


def test_a_reply_that_grows_too_large_says_so(repairing, server, monkeypatch):
    monkeypatch.setattr(upstream, "MAX_REPLY_CHARS", 50)
    server.reply("Leeds. " * 20)
    proxy = repairing(server.url)
    assert ask(proxy, False).text == "Leeds. " * 20
    run = Run.read(proxy.run().model_dump_json())
    assert run.passed_through.reason == "reply_too_large"
    assert run.passed_through.why in run.verdict


@every_api()
@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
def test_a_preset_holds_in_each_api(repairing, server, api, stream):
    server.respond(partial(api.play, Script(["Leeds."])))
    proxy = repairing(server.url, Preset.checked(BRIEF))
    assert api.read(proxy.root, api.request(QUESTION, stream=stream, tools=[], cap=None)).text == "Leeds."
    (sent,) = server.requests
    texts = [turn["content"] for turn in APIS[api.NAME].messages(sent)]
    assert texts == ["Be brief.", "Hi", "Hello", QUESTION[0]["content"]]
    assert Increment("preset", "applied") in increments(proxy.run())


def test_a_preset_holds_beside_an_image_and_earlier_reasoning(repairing, server):
    messages = [*QUESTION, {"role": "assistant", "content": "Which?", "reasoning": "Hm."}, SHOWN]
    server.reply("Ada's.")
    proxy = repairing(server.url, Preset.checked(BRIEF))
    ask(proxy, False, messages=messages)
    sent = server.requests[0]["messages"]
    assert (sent[0]["content"], sent[3:], proxy.run().without_preset) == ("Be brief.", messages, "")


@pytest.mark.parametrize(
    ("edits", "messages"),
    [
        ({"prompt.tools_in": "user"}, [SHOWN]),
        ({"remedies.think_first": True}, [SHOWN]),
        ({}, [{"role": "critic", "content": "Too long."}, *QUESTION]),
    ],
    ids=["tools in the image's turn", "an instruction in it", "an unknown role"],
)
def test_a_request_that_does_not_fit_is_repaired_without_the_preset_and_says_so(repairing, server, edits, messages):
    server.reply('<tool_call>{"name": "track", "arguments": {"code": "Z"}}</tool_call>')
    proxy = repairing(server.url, Preset.checked(BRIEF).edited(edits))
    assert ask(proxy, False, messages=messages, tools=TOOLS).calls == [("track", {"code": "Z"})]
    assert server.requests[0]["messages"] == messages
    run = proxy.run()
    assert run.verdict.count(f"The preset was not applied. {run.without_preset}") == 1
    assert Increment("preset", "left_out") in increments(run)


def with_images(text):
    """A user's turn with this text and an image, in each API."""
    words = [{"type": "text", "text": text}] if text else []
    source = {"type": "base64", "media_type": "image/png", "data": "AAAA"}
    inputs = [part | {"type": "input_text"} for part in words]
    return {
        "chat": {"role": "user", "content": [*words, PICTURE]},
        "responses": {"role": "user", "content": [*inputs, {"type": "input_image", "image_url": "data:,AAAA"}]},
        "anthropic": {"role": "user", "content": [*words, {"type": "image", "source": source}]},
        "ollama-chat": {"role": "user", "content": text, "images": ["AAAA"]},
    }


@every_api()
@pytest.mark.parametrize("text", ["Whose parcel?", ""], ids=["with words", "alone"])
def test_an_image_is_never_lost_and_the_preset_never_in_silence(repairing, server, api, text):
    shape = APIS[api.NAME]
    turn = with_images(text)[api.NAME]
    request = shape.with_setting(api.request(QUESTION, stream=False, tools=[], cap=None), "messages", [turn])
    server.respond(partial(api.play, Script(["Ada's."])))
    proxy = repairing(server.url, Preset.checked(BRIEF))
    proxy.http.post(proxy.root + api.PATH, json=request)
    (sent,) = server.requests
    assert shape.setting(sent, "messages")[-1] == turn
    is_applied = "Be brief." in json.dumps(sent)
    assert is_applied != bool(proxy.run().without_preset)
    assert is_applied or not text


@pytest.mark.parametrize(
    "fields", [{"tools": [{"type": "custom", "name": "patch"}]}, {"previous_response_id": "resp_0"}]
)
def test_a_preset_gives_way_to_what_it_cannot_hold_and_says_so(repairing, server, fields):
    request = responses.request(QUESTION, stream=False) | fields
    server.respond(partial(responses.play, Script(["Leeds."])))
    proxy = repairing(server.url, Preset.checked(BRIEF))
    proxy.http.post("/responses", json=request)
    assert server.requests == [request]
    assert "The preset was not applied." in proxy.run().verdict


def test_the_probe_gets_a_key_that_came_in_x_api_key(repairing, server):
    server.reply("Leeds.")
    proxy = repairing(server.url, Preset())
    proxy.http.post("/chat/completions", json=CHAT, headers={"x-api-key": "key-of-the-client"})
    assert server.seen[0].method == "GET"
    assert server.seen[0].headers["authorization"] == "Bearer key-of-the-client"
