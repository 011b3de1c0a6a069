"""A prompt is cut into parts, each of which can be found in its editor and left out."""

import json

import pytest

from workbench.types.preset import Preset
from workbench.why.parts import parts_of, without


def texts(preset, kind):
    return [part.text for part in parts_of(preset) if part.kind == kind]


def lacking(preset, text):
    return without(preset, next(part for part in parts_of(preset) if part.text == text))


@pytest.mark.parametrize(
    ("contract", "sentence", "rest"),
    [
        ("Be brief. Use tools. Be kind.", "Use tools.", "Be brief. Be kind."),
        ("Be brief. Use tools.\n\nBe kind.", "Use tools.", "Be brief.\n\nBe kind."),
        ("Rules:\n- Be brief\n- Be kind", "- Be brief", "Rules:\n- Be kind"),
        ("Use {tools} if you can.", "if you can.", "Use {tools}"),
        ("请简短。使用工具。谢谢！", "使用工具。", "请简短。谢谢！"),
        ("Be brief.", "Be brief.", ""),
    ],
)
def test_a_sentence_leaves_no_gap_and_takes_no_slot(contract, sentence, rest):
    assert lacking(Preset().edited({"prompt.contract": contract}), sentence).prompt.contract == rest


def test_the_input_is_cut_into_words_or_chinese_characters():
    preset = Preset().edited({"input": "Mail ann@example.com, PX-4471 包裹 {{ who }}?", "variables": {"who": "Bo"}})
    assert texts(preset, "input") == ["Mail", "ann@example.com", "PX-4471", "包", "裹", "Bo"]
    assert lacking(preset, "ann@example.com").input == "Mail, PX-4471 包裹 {{ who }}?"
    assert lacking(Preset(input="Hi"), "Hi").input == " "


@pytest.mark.parametrize("escaped", [True, False])
def test_a_description_is_cut_in_the_json_as_it_is_written(escaped):
    fields = {"description": {"description": "The text.", "default": {"description": "No part."}}}
    tool = {"description": 'Say "hi" 😀. 很好。\nThen stop.', "name": "say", "parameters": {"properties": fields}}
    preset = Preset().edited({"prompt.tools": json.dumps([tool], ensure_ascii=escaped, indent=1)})
    found = [(part.tool, part.parameter, part.text) for part in parts_of(preset)]
    sentences = [("say", "", text) for text in ('Say "hi" 😀.', "很好。", "Then stop.")]
    assert found == [*sentences, ("say", "description", "The text.")]
    [rest] = lacking(preset, "很好。").prompt.offered_tools()
    assert rest["function"] == tool | {"description": 'Say "hi" 😀.\nThen stop.'}


def test_a_call_takes_its_result_with_it_and_an_example_is_switched_off():
    call = {"id": "a", "function": {"name": "f", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "Go"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "content": "42", "tool_call_id": "a"},
    ]
    examples = [{"input": "off", "enabled": False}, {"input": "on", "output": "yes"}]
    preset = Preset().edited({"prompt.messages": messages, "prompt.examples": examples})
    example, _, calling, result = parts_of(preset)
    assert [example.enabled for example in without(preset, example).prompt.examples] == [False, False]
    assert [message.role for message in without(preset, calling).prompt.messages] == ["user"]
    assert [message.content for message in without(preset, result).prompt.messages] == ["Go", "", ""]
