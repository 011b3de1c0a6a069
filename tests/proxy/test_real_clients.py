"""The `openai` SDK and pydantic-ai, through the repairing proxy, in front of real llama-server and Ollama."""

from typing import Literal

import pytest

from tests.proxy.replies import ask
from workbench import Preset

pytestmark = pytest.mark.slow

CUT_TEXT = "The old lighthouse stands on a rock beside the harbour, and every night its keeper"
CUT_TOKENS = 16
WHOLE_TEXT = f"{CUT_TEXT} climbs ninety steps to light the lamp for the fishing boats."
ASKING_FOR_A_COPY = {"role": "user", "content": f"Repeat: {WHOLE_TEXT}"}
COPYING = [ASKING_FOR_A_COPY, {"role": "assistant", "content": WHOLE_TEXT}, ASKING_FOR_A_COPY]
"""The tiny model is sure of each token of a copy, so rounding on another processor does not change what it writes."""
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


def ask_for_a_copy(proxy, stream, cap):
    return ask(proxy, stream, messages=COPYING, temperature=0, max_tokens=cap)


@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
def test_a_small_cap_is_meant(repairing, upstream, stream):
    proxy = repairing(upstream)
    received = ask_for_a_copy(proxy, stream, CUT_TOKENS - 1)
    run = proxy.run()
    assert (received.text, received.reason) == (CUT_TEXT.removesuffix(" keeper"), "length")
    assert (len(run.rounds), run.delivery.repairs) == (1, [])


@pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])
def test_on_llama_server_a_capped_answer_is_continued_by_prefill(repairing, llama_server, stream):
    proxy = repairing(llama_server)
    received = ask_for_a_copy(proxy, stream, CUT_TOKENS)
    run = proxy.run()
    first, second = run.rounds
    assert (received.text, received.reason) == (WHOLE_TEXT, "stop")
    assert (first.text, second.seam.by, run.delivery.mended) == (CUT_TEXT, "prefill", ["continued"])
    assert received.usage[1] == first.usage.completion_tokens + second.usage.completion_tokens


def test_on_ollama_a_capped_answer_comes_out_whole(repairing, ollama):
    """This model's template closes a prefill, so it is asked to go on. Without a proven join, it writes again."""
    proxy = repairing(f"{ollama}/v1")
    received = ask_for_a_copy(proxy, False, CUT_TOKENS)
    run = proxy.run()
    assert (received.text, received.reason) == (WHOLE_TEXT, "stop")
    assert (run.rounds[0].text, run.rounds[1].seam.by, run.delivery.result) == (CUT_TEXT, "ask", "repaired")


def test_on_ollama_a_stream_stays_cut_where_the_join_is_not_proven(repairing, ollama):
    """The model is asked for something else, so that on no processor does it happen to repeat the last words."""
    wording = {"continue": "Forget that text.", "repeat": "What is the capital of France? Say only that, and not:"}
    proxy = repairing(f"{ollama}/v1", Preset.checked({"prompt": {"wording": wording}}))
    received = ask_for_a_copy(proxy, True, CUT_TOKENS)
    run = proxy.run()
    _, second = run.rounds
    assert (received.text, received.reason) == (CUT_TEXT, "length")
    assert (second.seam.by, second.seam.is_refused, run.delivery.result) == ("ask", True, "failed")
    assert second.text.strip()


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
