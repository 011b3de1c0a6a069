"""The 135M model neither calls tools nor thinks of its own accord, and still shows how a real server is set up."""

from threading import Event

import pytest

from tests.support.servers import llama_server_with
from workbench.checking.runner import Plan, check_server
from workbench.types.preset import BackendSettings

TEMPLATE = """\
{% if tools %}<|im_start|>system
You can call these tools:
{% for tool in tools %}{{ tool | tojson }}
{% endfor %}<|im_end|>
{% endif %}{% for message in messages %}<|im_start|>{{ 'user' if message.role == 'tool' else message.role }}
{% if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}\
{{ message.content or '' }}{% for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], {"tools": "passed", "tool_result": "passed", "reasoning": "passed"}),
        (["--skip-chat-parsing"], {"tools": "failed"}),
        (["--reasoning-format", "none"], {"reasoning": "failed"}),
    ],
)
def test_on_llama_server_a_flag_is_told_from_the_model(tiny_gguf, tmp_path, flags, expected):
    template = tmp_path / "template.jinja"
    template.write_text(TEMPLATE)
    with llama_server_with(tiny_gguf, tmp_path, flags=["--chat-template-file", str(template), *flags]) as url:
        plan = Plan.of(BackendSettings(base_url=url, model="m"), only=list(expected))
        *_, result = check_server(plan, None, Event())
    assert {check.name: check.state for check in result.checks} == expected
    for check in result.checks:
        assert set(flags[:1]) <= set(check.remove)
