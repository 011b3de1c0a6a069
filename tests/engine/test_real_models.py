"""The loop on a real model, locally and behind llama-server."""

import json

import pytest

import workbench
from tests.support.servers import LLAMA_WINDOW


@pytest.mark.parametrize(
    ("question", "prefill"),
    [("Tell a long story about a lighthouse.", ""), ("请重复这句话十次：鹦鹉螺在蔚蓝的海里游。", "鹦鹉螺" * 4)],
)
def test_four_local_rounds_equal_one(tiny, question, prefill):
    settings = {"remedies.prefill": prefill}
    whole = workbench.run(tiny, question, max_tokens=48, settings=settings)
    joined = workbench.run(tiny, question, max_tokens=12, max_rounds=3, settings=settings)
    assert (joined.text, len(joined.rounds), joined.outcome) == (whole.text, 4, "truncated")
    assert "\ufffd" not in joined.text


def test_a_real_server_is_continued_by_prefill(llama_server):
    options = {"base_url": llama_server, "model": "m", "temperature": 0}
    whole = workbench.run("plain", max_tokens=20, max_rounds=0, **options)
    joined = workbench.run("plain", max_tokens=10, max_rounds=1, **options)
    assert (joined.text, joined.rounds[1].seam.by, joined.model.window) == (whole.text, "prefill", LLAMA_WINDOW)
    assert joined.rounds[0].budget.prompt == joined.rounds[0].usage.prompt_tokens
    assert {found.code for found in joined.findings} == {"cut_by_length"}


def test_the_bias_grows_with_the_number_of_tools(tiny):
    tools = json.dumps([{"name": name} for name in "abcd"])
    remedies = {"bias": "first_token", "bias_amount": -3, "bias_per_doubling": 1.25}
    run = workbench.run(tiny, max_tokens=1, settings={"prompt.tools": tools, "remedies": remedies})
    assert run.rounds[0].request["bias"]["amount"] == -0.5


@pytest.mark.parametrize("name", ["tool-tuned", "tool-tuned-zh"])
def test_the_tuned_preset_keeps_even_a_tiny_model_in_format(tiny_gguf, name):
    """Alone, this model answers in prose. The grammar leaves free only its strings, so their values are listed."""
    parameters = {"type": "object", "properties": {"code": {"enum": ["PX-4471"]}}, "required": ["code"]}
    tools = json.dumps([{"name": "track_parcel", "parameters": parameters}])
    settings = {"prompt.tools": tools, "prompt.call.several": False}
    run = workbench.run(name, model=tiny_gguf, threads=1, max_tokens=96, max_rounds=0, settings=settings)
    assert (run.usable, run.findings, run.text.startswith("<tool_call>[")) == (True, [], True)
