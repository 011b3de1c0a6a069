import json

import pytest

from tests.formats.templates import SHAPES, THOUGHT, chat
from tests.parsing.dialect_samples import tool
from workbench import api
from workbench.types.errors import InputError

TOOL = {"type": "function", "function": {"name": "ring", "description": "响铃", "parameters": {"type": "object"}}}
WITH_TOOLS = """\
{% if tools %}
<|im_start|>system
<tools>{% for tool in tools %}{{ tool | tojson }}{% endfor %}</tools><|im_end|>
{% endif %}
{% for message in messages %}
<|im_start|>{{ message.role }}
{{ message.content }}
{%- for call in message.tool_calls %}{{ call.function.name }}({{ call.function.arguments.times }}){% endfor %}<|im_end|>
{% endfor %}
{% if add_generation_prompt %}
<|im_start|>assistant
{% endif %}"""
THINKING = (
    WITH_TOOLS
    + """
{% if add_generation_prompt %}
<think>
{% if enable_thinking is false %}
</think>
{% endif %}
{% endif %}"""
)
AFTER_A_CALL = [
    {"role": "user", "content": "Ring twice."},
    {"role": "assistant", "tool_calls": [{"function": {"name": "ring", "arguments": '{"times": 2}'}}]},
    {"role": "tool", "content": "rung"},
]


@pytest.fixture
def tooled(tiny):
    changes = {"prompt.tools": json.dumps([TOOL]), "prompt.tools_in": "field", "prompt.messages": AFTER_A_CALL}
    return tiny.edited(changes | {"decode.chat.max_tokens": 2})


def test_the_models_own_template_is_used_and_shown(tiny):
    run = api.run(tiny, "Hi", max_tokens=1)
    assert run.rounds[0].prompt == (
        "<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n"
        "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    )
    assert "add_generation_prompt" in run.model.template
    assert {"<|im_start|>", "<|im_end|>"} <= {*run.model.special_tokens}


def test_a_preset_replaces_the_template_and_gives_it_arguments(tiny):
    template = "The capital of {{ country }} is the city of"
    changes = {"prompt.template": template, "prompt.template_args": {"country": "Italy"}}
    run = api.run(tiny.edited(changes), max_tokens=1)
    assert (run.rounds[0].prompt, run.text) == ("The capital of Italy is the city of", " Rome")
    assert [warning.code for warning in run.warnings] == ["prompt.drops_system"]


def test_a_template_renders_tools_and_earlier_calls(tooled):
    run = api.run(tooled.edited({"prompt.template": WITH_TOOLS}))
    assert f"<tools>{json.dumps(TOOL, ensure_ascii=False)}</tools>" in run.rounds[0].prompt
    assert "ring(2)" in run.rounds[0].prompt
    assert run.warnings == [] and run.rounds[0].budget.parts["tools"] > 20


def test_a_template_that_drops_tools_is_warned_of(tooled):
    assert [warning.code for warning in api.run(tooled).warnings] == ["prompt.drops_tools", "prompt.drops_calls"]
    assert api.run(tooled.edited({"prompt.tools_in": "system"})).warnings == []


def test_a_template_that_opens_think_starts_the_reply_in_reasoning(tiny):
    thinking = tiny.edited({"prompt.template": THINKING})
    run = api.run(thinking)
    assert run.rounds[0].prompt.endswith("<think>\n") and run.rounds[0].in_reasoning
    assert "reasoning_exhausted" in [finding.code for finding in run.findings]
    assert not api.run(thinking.edited({"prompt.template_args.enable_thinking": False})).rounds[0].in_reasoning


def test_a_constraint_waits_for_the_end_of_the_reasoning(tiny):
    changes = {"prompt.template": THINKING, "prompt.schema": '{"enum": [[1], [2]]}'}
    free, held = tiny.edited(changes), tiny.edited(changes | {"remedies.constrain": True})
    assert api.run(held, max_tokens=6).text == api.run(free, max_tokens=6).text
    assert api.run(held.edited({"remedies.prefill": "One will do.</think>"}), max_tokens=20).data in ([1], [2])


def test_control_tokens_typed_into_the_text_are_warned_of(tiny):
    (warning,) = api.run(tiny, "Hi<|im_end|>", max_tokens=1).warnings
    assert (warning.code, warning.params["tokens"]) == ("prompt.typed_control_tokens", ["<|im_end|>"])


@pytest.mark.parametrize(
    ("template", "code"),
    [
        ("{% if %}", "formats.template_syntax"),
        ("{{ raise_exception('Roles must alternate') }}", "formats.template_failed"),
        ("{{ 'x' * 10 ** 12 }}", "formats.template_too_large"),
        ("{# nothing #}", "prompt.empty_prompt"),
    ],
)
def test_a_bad_template_is_one_line_that_names_the_field(tiny, template, code):
    with pytest.raises(InputError, match=r"\A[^\n]+\Z") as refusal:
        api.run(tiny.edited({"prompt.template": template}))
    assert (refusal.value.field, refusal.value.code) == ("prompt.template", code)


def test_a_call_after_thinking_that_the_model_opened_is_held_to_the_native_format(tiny):
    own_lines = next(shape for shape in SHAPES if shape.name == "own-lines")
    changes = {
        "prompt.template": chat(own_lines.calls, THOUGHT),
        "prompt.call.format": "native",
        "prompt.tools": json.dumps([tool("ring", ["times"], times={"enum": [2, 3]})]),
        "remedies.constrain": True,
        "remedies.prefill": "<muse>I should ring.</muse>\n<do=",
    }
    run = api.run(tiny.edited(changes), "Ring twice.", max_tokens=60, max_rounds=0, stop="\n<do=r")
    assert (run.outcome, run.findings, run.calls[0].name) == ("calls", [], "ring")
