"""A preset's thinking switch and budget hold for a client of the repairing proxy."""

from functools import partial

import pytest

from tests.proxy.apis.script import Script, every_api
from tests.proxy.replies import ask
from workbench import Preset

WORDS = [f"w{number} " for number in range(30)]
QUESTION = [{"role": "user", "content": "2+2?"}]
SWITCHES = {
    "chat": ("reasoning_effort", "high", "none"),
    "responses": ("reasoning", {"effort": "high"}, {"effort": "none"}),
    "anthropic": ("thinking", {"type": "enabled", "budget_tokens": 1024}, {"type": "disabled"}),
    "ollama-chat": ("think", True, False),
}
"""Each API's own field, with its value for on and for off."""


@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
@pytest.mark.parametrize("in_text", [False, True], ids=["field", "text"])
def test_the_client_gets_the_closed_thought_once_and_then_the_answer(repairing, server, stream, in_text):
    server.route("/v1/models", {"data": [{"id": "m", "owned_by": "vllm"}]})
    thought = ["<think>", *WORDS] if in_text else [{"reasoning_content": word} for word in WORDS]
    server.reply(*thought[:4], 0.1, *thought[4:], finish="length").reply("Four", ".")
    proxy = repairing(server.url, Preset().edited({"decode.chat.thinking": 6}))
    received = ask(proxy, stream)
    assert (received.text, received.reason) == ("Four.", "stop")
    assert received.reasoning.count("w0") == 1
    assert "w9" not in received.reasoning
    run = proxy.run()
    assert (run.whole, run.delivery.failed, run.rounds[-1].thought_closed_at) == (True, False, 6)


def before_ollama(repairing, server, thinking):
    server.route("/v1/models", {"data": [{"id": "m", "owned_by": "library"}]})
    server.route("/api/version", {"version": "0.12.0"})
    return repairing(server.url, Preset().edited({"decode.chat.thinking": thinking}))


@every_api()
@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
def test_in_every_api_the_answer_follows_the_closed_thought(repairing, server, api, stream):
    server.respond(partial(api.play, Script(["Five."], reasoning="".join(WORDS))))
    server.respond(partial(api.play, Script(["Four", "."])))
    proxy = before_ollama(repairing, server, 12)
    received = api.read(proxy.root, api.request(QUESTION, stream=stream, cap=200))
    assert (received.text, received.reason) == ("Four.", "stop")
    assert received.reasoning.startswith("w0 w1")
    assert received.reasoning == proxy.run().reasoning


@every_api()
@pytest.mark.parametrize("thinking", ["on", "off"])
def test_the_presets_switch_wins_over_the_clients(repairing, server, api, thinking):
    name, on, off = SWITCHES[api.NAME]
    server.respond(partial(api.play, Script(["Four."])))
    proxy = before_ollama(repairing, server, thinking)
    opposite = {name: off if thinking == "on" else on}
    api.read(proxy.root, api.request(QUESTION, stream=False, cap=2000) | opposite)
    assert server.requests[0].get(name) == (None if thinking == "on" else off)
