"""A preset that is made from a request sends that request, or says where it does not."""

import json

import pytest

import workbench
from tests.support.commands import workbench as command
from tests.support.samples import KEY
from workbench.capture.importing import import_text, preset_from_paste
from workbench.host.notices import notices_to

TOOL = {"type": "function", "function": {"name": "track", "parameters": {"type": "object", "properties": {}}}}
NAMED = {"type": "function", "function": {"name": "track"}}
ASKED = {"model": "m", "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]}
IMAGE = [{"type": "text", "text": "Hi"}, {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]


def opened(request):
    notices = []
    with notices_to(notices.append):
        preset = preset_from_paste(json.dumps(request))
    return preset, [said.params.get("field") for said in notices]


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"tools": [TOOL], "tool_choice": NAMED},
        {"tools": [TOOL], "tool_choice": "required", "parallel_tool_calls": False},
        {"response_format": {"type": "json_object"}},
        {
            "messages": [
                {"role": "system", "name": "rules", "content": "A"},
                {"role": "user", "name": "b", "content": "B"},
            ]
        },
        {"temperature": 0.5, "max_tokens": 9, "stop": ["END"], "user": "u1", "logit_bias": {"5": 1}},
    ],
)
def test_what_a_preset_can_hold_is_sent_as_it_was_pasted(server, fields):
    request = ASKED | fields
    preset, changed = opened(request)
    server.reply("{}", repeat=True)
    workbench.run(preset, base_url=server.url, model="m")
    assert (server.requests[0], changed) == (request | {"stream": False}, [])


@pytest.mark.parametrize(
    ("request_", "field"),
    [
        (ASKED | {"messages": [{"role": "user", "content": IMAGE}]}, "messages.0.content.1.image_url"),
        (ASKED | {"messages": [{"role": "user", "content": "Hi", "novel": 1}]}, "messages.0.novel"),
        (ASKED | {"messages": [{"role": "developer", "content": "A"}, ASKED["messages"][1]]}, "messages.0.role"),
        (ASKED | {"tools": [TOOL, {"type": "web_search"}]}, "tools.1"),
        ({"model": "m", "instructions": "A", "input": "Hi", "reasoning": {"effort": "low"}}, "reasoning"),
        ({"contents": [{"parts": [{"text": "Hi"}, {"inlineData": {"data": "AA"}}]}]}, "contents.0.parts.1.inlineData"),
    ],
)
def test_all_else_is_listed(request_, field):
    assert list(filter(None, opened(request_)[1])) == [field]


def test_a_key_that_is_blanked_in_the_prompt_is_said():
    preset, changed = opened(ASKED | {"messages": [{"role": "user", "content": f"Use {KEY}"}]})
    assert (preset.input, len(changed)) == ("Use [key]", 1)


def test_going_on_from_an_imported_run_keeps_or_lists_its_fields(server):
    messages = [{"role": "user", "name": "ann", "content": IMAGE}]
    request = {"model": "m", "messages": messages, "response_format": {"type": "json_object"}}
    response = {"choices": [{"message": {"role": "assistant", "content": '{"a": 1}'}, "finish_reason": "stop"}]}
    (run,) = import_text(json.dumps({"request": request, "response": response}))
    server.reply('{"a": 2}')
    done = command("run", "--after", run.id, "--input", "More", "--base-url", server.url)
    assert "image_url is left out" in done.stderr
    sent = server.requests[0]
    assert (sent["response_format"], sent["messages"][0]["name"]) == ({"type": "json_object"}, "ann")


CALLED = {
    "role": "assistant",
    "content": "",
    "tool_calls": [{"id": "c", "type": "function", "function": {"name": "track", "arguments": "{}"}}],
}
WITH_RESULT = [*ASKED["messages"], CALLED, {"role": "tool", "tool_call_id": "c", "content": "In Oslo"}]


@pytest.mark.parametrize("choice", [NAMED, "required"])
def test_a_demanded_call_does_not_hold_after_its_result_and_that_is_listed(server, choice):
    preset, changed = opened(ASKED | {"messages": WITH_RESULT, "tools": [TOOL], "tool_choice": choice})
    server.reply("It is in Oslo.")
    run = workbench.run(preset, base_url=server.url, model="m")
    assert (server.requests[0].get("tool_choice", "auto"), run.outcome, changed) == ("auto", "text", ["tool_choice"])


@pytest.mark.parametrize(("setting", "sent"), [("none", None), ("auto", NAMED), ("required", NAMED)])
def test_a_named_choice_never_overrides_the_presets_own_in_silence(server, setting, sent):
    preset, _ = opened(ASKED | {"tools": [TOOL], "tool_choice": NAMED})
    server.reply("Hello.")
    run = workbench.run(preset.edited({"prompt.tool_choice": setting}), base_url=server.url, model="m")
    is_warned = any("extra request fields" in str(warning) for warning in run.warnings)
    assert (server.requests[0].get("tool_choice"), is_warned) == (sent, setting == "auto")
