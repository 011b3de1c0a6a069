"""`diagnose`, in Python and as a command."""

import json

import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk, ChatCompletionMessage

from tests.support.commands import records
from tests.support.commands import workbench as command
from workbench import InputError, diagnose

HALF = "The answer is a long"
TOOLS = [{"name": "track", "parameters": {"type": "object", "properties": {"code": {"type": "string"}}}}]
TEMPLATE = (
    "{{ tools | tojson }}{% for m in messages %}<|{{ m.role }}|>{{ m.content or '' }}{% for c in m.tool_calls or [] %}"
    '<use>{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}</use>'
    "{% endfor %}<|end|>{% endfor %}{% if add_generation_prompt %}<|assistant|>{% endif %}"
)


def codes(diagnosis):
    return [found.code for found in diagnosis.findings]


def completion(reason, usage=None, **message):
    choice = {"index": 0, "finish_reason": reason, "message": {"role": "assistant", **message}}
    return ChatCompletion(id="c", created=1, model="m", object="chat.completion", choices=[choice], usage=usage)


def chunks(*deltas, reason):
    choices = [{"index": 0, "delta": delta} for delta in deltas] + [{"index": 0, "delta": {}, "finish_reason": reason}]
    return [
        ChatCompletionChunk(id="c", created=1, model="m", object="chat.completion.chunk", choices=[choice])
        for choice in choices
    ]


@pytest.mark.parametrize(
    ("keys", "outcome"),
    [
        ({"stop_reason": "max_tokens"}, "truncated"),
        ({"finishReason": "MAX_TOKENS"}, "truncated"),
        ({"done_reason": "length"}, "truncated"),
        ({"Stop Type": "limit"}, "truncated"),
        ({"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}, "truncated"),
        ({"response_metadata": {"finish_reason": "length"}}, "truncated"),
        ({"why": "max_tokens"}, "truncated"),
        ({"truncated": True}, "truncated"),
        ({"done": False}, "truncated"),
        ({"finish_reason": "stop", "native_finish_reason": "MAX_TOKENS"}, "truncated"),
        ({"done_reason": "stop", "num_predict": 5, "eval_count": 5}, "truncated"),
        ({"stopReason": "a_word_of_tomorrow"}, "failed"),
        ({"error": "overloaded"}, "failed"),
        ({"stop_reason": "end_turn"}, "text"),
        ({"finish_reason": "stop", "stop_reason": 128009}, "text"),
        ({"id": "length", "expect": {"finish_reason": "length"}, "tool_choice": "none"}, "text"),
    ],
)
def test_the_reason_is_read_under_any_key(keys, outcome):
    assert diagnose(HALF, **keys).outcome == outcome


def test_a_key_that_was_not_read_is_named_once(tmp_path):
    file = tmp_path / "outputs.jsonl"
    lines = [{"id": 1, "text": HALF, "halt": "budget"}, {"text": HALF, "halt": "budget", "stop_reason": "max_tokens"}]
    file.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    done = command("diagnose", file, "--json")
    assert [(line["outcome"], len(line["warnings"])) for line in records(done)] == [("text", 1), ("truncated", 1)]
    assert (done.returncode, done.stderr.count("`halt`"), done.stderr.count("`id`")) == (1, 1, 0)


@pytest.mark.parametrize("reason", ["tool_calls", "tool_use", "function_call", "TOOL_CALL"])
@pytest.mark.parametrize("text", ["", "Let me look that up."])
def test_a_reason_that_promises_a_call_needs_one(reason, text):
    found = diagnose(text, finish_reason=reason, tools=TOOLS)
    assert (found.outcome, codes(found)) == ("invalid", ["reason_mismatch"])


def test_the_sdks_completion_is_read_with_its_reason_and_usage():
    usage = {"prompt_tokens": 9, "completion_tokens": 5, "total_tokens": 14}
    assert diagnose(completion("length", content=HALF)).outcome == "truncated"
    assert diagnose(completion("length", content=HALF).choices[0]).outcome == "truncated"
    assert diagnose(completion("stop", usage, content=HALF)).outcome == "text"
    assert "reason_mismatch" in codes(diagnose(completion("stop", usage, content=HALF), max_tokens=5))
    assert diagnose(completion("stop", refusal="I cannot.")).outcome == "failed"


def test_only_a_servers_reply_can_have_left_a_call_unparsed():
    text = '<tool_call>{"name": "track", "arguments": {}}</tool_call>'
    assert codes(diagnose(completion("stop", content=text), tools=TOOLS)) == ["call_not_parsed"]
    assert codes(diagnose(text, finish_reason="stop", tools=TOOLS)) == []


def test_a_template_teaches_its_format_as_an_argument_a_key_or_an_option(tmp_path):
    line = {
        "text": '<use>{"name": "track", "arguments": {"code": "PX"}}</use>',
        "finish_reason": "stop",
        "tools": TOOLS,
    }
    found = diagnose(**line, template=TEMPLATE)
    assert (found.outcome, found.findings, codes(diagnose(**line))) == ("calls", [], ["prose_outside_call"] * 2)
    (tmp_path / "own.jinja").write_text(TEMPLATE)
    (tmp_path / "lines.jsonl").write_text(f"{json.dumps(line)}\n{json.dumps(line | {'template': '{{ 1 }}'})}\n")
    done = command("diagnose", tmp_path / "lines.jsonl", "--template", tmp_path / "own.jinja", "--json")
    assert [len(record["findings"]) for record in records(done)] == [0, 2]


@pytest.mark.parametrize(("thinking", "is_exhausted"), [(512, True), (509, True), (100, False), (0, False)])
def test_hidden_thinking_that_used_the_cap_shows_in_the_counts(thinking, is_exhausted):
    usage = {"completion_tokens": 512, "completion_tokens_details": {"reasoning_tokens": thinking}}
    codes = [found.code for found in diagnose("", finish_reason="length", usage=usage).findings]
    assert ("reasoning_exhausted" in codes) == is_exhausted


def test_a_message_alone_is_judged_like_pasted_text():
    call = {"id": "a", "type": "function", "function": {"name": "track", "arguments": '{"code": "PX"}'}}
    calling = ChatCompletionMessage(role="assistant", tool_calls=[call])
    assert [call.arguments for call in diagnose(calling, tools=TOOLS).calls] == [{"code": "PX"}]
    assert diagnose(calling, tools=TOOLS, finish_reason="length").outcome == "truncated"
    for text in ("It is in Porto.", '{"code": "P'):
        assert diagnose(ChatCompletionMessage(role="assistant", content=text)) == diagnose(text)


def test_the_sdks_chunks_are_joined():
    first = {"tool_calls": [{"index": 0, "id": "a", "function": {"name": "track", "arguments": '{"code": '}}]}
    rest = {"tool_calls": [{"index": 0, "function": {"arguments": '"PX"}'}}]}
    stream = chunks(first, rest, reason="tool_calls")
    assert [call.arguments for call in diagnose(stream, tools=TOOLS).calls] == [{"code": "PX"}]
    assert diagnose(iter(stream[:-1]), tools=TOOLS).outcome == "truncated"


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        ({"text": 5}, "text"),
        ({"text": ["a"]}, "text"),
        ({"text": {"a": 1}}, "text"),
        ({"text": "", "finish_reason": 5}, "finish_reason"),
        ({"text": "", "template": "{% if"}, "template"),
        ({"text": "", "markers": "<a>"}, "markers"),
        ({"text": "", "tool_calls": [5]}, "tool_calls"),
    ],
)
def test_a_bad_argument_is_named(arguments, field):
    with pytest.raises(InputError) as raised:
        diagnose(**arguments)
    assert raised.value.field == field
