"""The loop on a real model, locally and behind llama-server."""

import json

import jsonschema
import pytest

import workbench
from tests.support.servers import LLAMA_WINDOW
from workbench.types.schemas import parameters_by_name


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


def with_short_values(tools_text):
    """Returns the tools with a limit on each value, in which a tiny model could otherwise ramble up to its cap."""
    tools = json.loads(tools_text)
    for tool in tools:
        for parameter in tool["function"]["parameters"]["properties"].values():
            if parameter["type"] == "string":
                parameter["maxLength"] = 12
            else:
                parameter.update(minimum=0, maximum=99)
    return json.dumps(tools, ensure_ascii=False)


@pytest.mark.parametrize("name", ["tool-tuned", "tool-tuned-zh"])
def test_the_tuned_preset_gets_a_valid_call_from_a_model_that_alone_writes_prose(tiny_gguf, name):
    """It has the preset's three tools, and writes the values itself. Which it picks differs between processors."""
    preset = workbench.load_preset(name)
    tools = with_short_values(preset.prompt.tools)
    preset = preset.edited({"prompt.tools": tools, "prompt.tool_choice": "required", "prompt.call.several": False})
    options = {"model": tiny_gguf, "threads": 1, "max_rounds": 0, "retries": 0}
    tuned = workbench.run(preset, max_tokens=160, **options)
    alone = workbench.run(preset.edited({"remedies": {}}), max_tokens=8, **options)
    assert (tuned.outcome, tuned.degraded) == ("calls", False)
    # So small a model may make its values up, which is rightly marked.
    assert {finding.code for finding in tuned.findings} <= {"invented_value"}
    (call,) = tuned.calls
    written = json.loads(tuned.text.removeprefix("<tool_call>").removesuffix("</tool_call>"))
    assert written == [{"name": call.name, "arguments": call.arguments}]
    jsonschema.validate(call.arguments, parameters_by_name(json.loads(tools))[call.name])
    assert alone.text and not alone.text.lstrip().startswith("<tool_call>")
