"""A preset's thinking budget holds for a client of the repairing proxy."""

import pytest

from tests.proxy.replies import ask
from workbench import Preset

WORDS = [f"w{number} " for number in range(30)]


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
