"""The `openai` SDK and pydantic-ai, through the repairing proxy, in front of real llama-server and Ollama."""

from typing import Literal

import pytest

from tests.proxy.replies import ask
from workbench import Preset

pytestmark = pytest.mark.slow

CAPITAL = [{"role": "user", "content": "What is the capital of France? Answer in one sentence."}]
CALLING = {
    "prompt": {"contract": "Be brief.", "tool_choice": "required", "call": {"as_list": True}},
    "decode": {
        "tool": {"temperature": 0, "max_tokens": 8},
        "chat": {"temperature": 0, "max_tokens": 40, "stop": ["."]},
    },
    "remedies": {"constrain": True, "slim_tools": True},
}


@pytest.fixture(params=["llama_server", "ollama"])
def upstream(request):
    return request.getfixturevalue(request.param).removesuffix("/v1") + "/v1"


@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
def test_on_llama_server_a_capped_answer_comes_out_as_the_uncapped_one(repairing, llama_server, stream):
    proxy = repairing(llama_server, max_rounds=8)
    whole = ask(proxy, stream, messages=CAPITAL, temperature=0, max_tokens=100)
    joined = ask(proxy, stream, messages=CAPITAL, temperature=0, max_tokens=5)
    assert (joined.text, joined.reason, "Paris" in joined.text) == (whole.text, "stop", True)
    clean, repaired = proxy.run(), proxy.run()
    assert (clean.delivery.repairs, repaired.delivery.repairs) == ([], ["continued"])
    assert joined.usage[1] == sum(round_.usage.completion_tokens for round_ in repaired.rounds)


@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
def test_on_ollama_a_new_turn_is_not_joined_to_a_cut_answer(repairing, ollama, stream):
    """This model's template closes a prefill, so it is asked to go on. How far it gets differs between processors."""
    proxy = repairing(f"{ollama}/v1")
    cut = ask(proxy, stream, messages=CAPITAL, temperature=0, max_tokens=5)
    first, *_, last = proxy.run().rounds
    assert (cut.text[: len(first.text)], cut.text.lower().count("capital of"), last.seam.by) == (first.text, 1, "ask")
    assert cut.reason == ("stop" if cut.text.endswith(".") else "length")


def test_a_frameworks_tool_loop_runs_on_a_model_that_writes_its_calls_as_text(repairing, upstream):
    from pydantic_ai import Agent, Tool
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    proxy, asked_for = repairing(upstream, Preset.checked(CALLING)), []

    def track(code: Literal["PX-4471"]) -> str:
        """Look up where a parcel is."""
        asked_for.append(code)
        return "The parcel is in Leeds."

    async def until_it_is_used(_, tool):  # So small a model could call it for ever.
        return None if asked_for else tool

    tools = [Tool(track, prepare=until_it_is_used)]
    agent = Agent(OpenAIChatModel("m", provider=OpenAIProvider(base_url=proxy.url, api_key="none")), tools=tools)
    answer = agent.run_sync("Where is parcel PX-4471?").output
    call, reply = proxy.run(), proxy.run()
    assert (asked_for, call.delivery.repairs) == (["PX-4471"], ["larger_cap", "call_from_text"])
    assert (answer, "Leeds" in str(reply.rounds[0].request["messages"])) == (reply.text, True)
