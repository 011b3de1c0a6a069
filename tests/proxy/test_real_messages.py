"""A tool loop of the `anthropic` SDK, through the repairing proxy, in front of real llama-server and Ollama."""

import json

import pytest

from tests.proxy.test_messages import PARCEL, ask, kinds, with_result
from tests.support.ollama import running_ollama
from workbench import Preset

pytestmark = pytest.mark.slow

CALL = json.dumps({"name": "track", "arguments": PARCEL})
WRITTEN = f"<tool_call>{CALL}</tool_call>"
ASKING = {"role": "user", "content": "Call the tool track for PX-4471."}
SHOWN = [ASKING, {"role": "assistant", "content": WRITTEN}] * 5 + [ASKING]
"""The tiny model copies its earlier replies, and so leaves a call in its text."""


@pytest.fixture
def roomy_ollama(tiny_gguf, tmp_path):
    """The examples fill the usual small window, which would leave no room for a larger cap."""
    with running_ollama(tiny_gguf, tmp_path, window=1024) as served:
        yield served.url


@pytest.mark.parametrize("server_name", ["llama_server", "roomy_ollama"])
def test_the_server_takes_back_a_repaired_reply(repairing, request, server_name):
    upstream = request.getfixturevalue(server_name).removesuffix("/v1") + "/v1"
    proxy = repairing(upstream, Preset.checked({"prompt": {"tools_in": "system"}}))
    for stream in (True, False):
        called = ask(proxy, stream, SHOWN, temperature=0, max_tokens=20)
        run = proxy.run()
        assert run.delivery.repairs == ["larger_cap", "call_from_text"], [round_.text for round_ in run.rounds]
        assert (kinds(called), called["content"][0]["input"]) == (["tool_use"], PARCEL)
        called["content"].insert(0, {"type": "thinking", "thinking": "Hm.", "signature": ""})
        answer = ask(proxy, stream, with_result(called, [ASKING]), temperature=0, max_tokens=8)
        assert answer["usage"]["output_tokens"] > 0
        assert "Leeds" in str(proxy.run().rounds[0].request["messages"])
