"""A preset that uses its model's own format: the prompt, the remedies and the reading."""

import json

import pytest

from tests.formats.templates import JSON_SHAPE, SHAPES, THOUGHT, chat
from tests.parsing.dialect_samples import TOOLS, calls_of, codes_of
from tests.support.scripted import ScriptedBackend
from workbench.prompt import steering
from workbench.types.preset import Preset
from workbench.types.record import ModelInfo

PAY = ("pay_bill", {"payee": "Ada", "amount": 12})
EXAMPLES = [
    {"input": "Pay Ada.", "calls": [{"name": PAY[0], "arguments": PAY[1]}]},
    {"input": "Sing.", "calls": [], "output": "I cannot."},
]
DECLARED = Preset(input="Send Ada 12.").edited({"prompt.tools": json.dumps(TOOLS), "prompt.examples": EXAMPLES})
NATIVE = DECLARED.edited({"prompt.call.format": "native"})
SHAPE = {shape.name: shape for shape in SHAPES}
NO_TOOLS = JSON_SHAPE.template.replace("if tools", "if false")


def run(preset, template, reply="No."):
    backend = ScriptedBackend(template=template).reply(reply)
    backend.model.backend = "local"
    return backend.run(preset, retries=0), backend.requests[0]


def said_by(role, request):
    return [message["content"] for message in request["messages"] if message["role"] == role]


@pytest.mark.parametrize("name", ["json", "own-lines", "python", "token-quotes"])
def test_examples_are_written_and_replies_read_in_the_models_own_format(name):
    shape = SHAPE[name]
    done, request = run(NATIVE, chat(shape.calls, THOUGHT), "<muse>Hm.</muse>" + shape.write(PAY))
    assert said_by("assistant", request) == [shape.write(PAY), "I cannot."]
    assert (request["tools"], said_by("system", request)) == (TOOLS, [])
    assert (calls_of(done), codes_of(done), done.warnings) == ([PAY], set(), [])


def test_the_template_shows_the_tools_even_where_the_contract_has_a_slot_for_them():
    _, request = run(NATIVE.edited({"prompt.contract": "Be brief.{tools}"}), JSON_SHAPE.template)
    assert (request["tools"], said_by("system", request)) == (TOOLS, ["Be brief."])


def test_without_native_the_declared_format_is_written_and_thinking_is_set_apart():
    listed = DECLARED.edited({"prompt.call.as_list": True})
    done, request = run(listed, chat(JSON_SHAPE.calls, THOUGHT), "<muse>Hm.</muse>" + JSON_SHAPE.write(PAY))
    call = json.dumps({"name": PAY[0], "arguments": PAY[1]})
    assert said_by("assistant", request) == [f"<tool_call>[{call}]</tool_call>", "<tool_call>[]</tool_call>"]
    assert (calls_of(done), codes_of(done)) == ([PAY], set())
    assert done.reasoning == "Hm."


def test_where_no_template_is_known_examples_travel_in_the_field():
    _, request = run(NATIVE, None)
    call, result = request["messages"][1:3]
    assert call["tool_calls"][0]["function"] == {"name": PAY[0], "arguments": json.dumps(PAY[1])}
    assert (result["role"], result["tool_call_id"]) == ("tool", call["tool_calls"][0]["id"])


@pytest.mark.parametrize(
    ("changes", "template"),
    [
        ({}, NO_TOOLS),
        ({"prompt.tools_in": "user"}, JSON_SHAPE.template),
        ({"prompt.contract": "Write {call}"}, NO_TOOLS),
    ],
    ids=["template-drops-tools", "in-the-user-turn", "slot"],
)
def test_where_the_template_does_not_show_the_format_the_prompt_does(changes, template):
    _, request = run(NATIVE.edited(changes), template)
    assert said_by("system", request)[0].count(JSON_SHAPE.write(("tool_name", {"parameter": "value"}))) == 1
    assert not request.get("tools") and "list_alarms" in json.dumps(request["messages"])


def test_a_template_that_teaches_nothing_is_said_and_the_declared_format_serves():
    done, request = run(NATIVE, chat())
    assert [warning.code for warning in done.warnings] == ["prompt.no_native_format"]
    assert said_by("assistant", request)[0].startswith("<tool_call>{")


def test_a_server_whose_model_takes_no_tools_gets_them_in_the_prompt():
    backend = ScriptedBackend().reply("No.")
    backend.model.takes_tools = False
    assert [warning.code for warning in backend.run(NATIVE).warnings] == ["prompt.no_native_format"]
    assert not backend.requests[0].get("tools") and "list_alarms" in said_by("system", backend.requests[0])[0]


def test_earlier_calls_become_text_where_the_template_would_drop_them():
    call = {"id": "a", "type": "function", "function": {"name": "list_alarms", "arguments": "{}"}}
    messages = [{"role": "user", "content": "Alarms?"}, {"role": "assistant", "tool_calls": [call]}]
    preset = NATIVE.edited({"prompt.messages": messages, "prompt.examples": []})
    assert run(preset, JSON_SHAPE.template)[1]["messages"][1]["tool_calls"] == [call]
    described = "{% if tools %}Reply <|ask|> followed by a JSON list.{% endif %}" + chat()
    assert said_by("assistant", run(preset, described)[1]) == ['<|ask|>[{"name": "list_alarms", "arguments": {}}]']


@pytest.mark.parametrize(
    ("name", "stops", "toward"), [("json", [], "<act>\n{"), ("attributes", ["</acts>"], '<acts>\n<do name="')]
)
def test_stops_and_bias_follow_the_format_and_never_cut_off_a_second_call(name, stops, toward):
    preset = NATIVE.edited({"remedies.stops": ["closer"], "remedies.bias": "call_or_decline"})
    model = ModelInfo(template=SHAPE[name].template)
    bias = steering.bias(preset, model)
    assert (steering.stops(preset, model), bias.toward, bias.against) == (stops, toward, None)
