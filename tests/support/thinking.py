"""Chat templates that think in the three usual ways, and the one real model here that does."""

import os
from pathlib import Path

import pytest

from tests.support.models import converted

THINKING_MODEL = "HuggingFaceTB/SmolLM3-3B"

_TURNS = """\
{% for message in messages %}<|im_start|>{{ message.role }}
{% if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}
{{- message.content }}<|im_end|>
{% endfor %}"""


def _with_cue(cue):
    return _TURNS + "{% if add_generation_prompt %}<|im_start|>assistant\n" + cue + "{% endif %}"


NO_SWITCH = _with_cue("")
ALWAYS_OPENS = _with_cue("<think>\n")
OPENS_UNLESS_OFF = _with_cue("<think>\n{% if enable_thinking is false %}\n</think>\n\n{% endif %}")
WORDS_OVERRIDE = _with_cue(
    "{% set system = messages[0].content %}"
    "{% if '/no_think' in system or (enable_thinking is false and '/think' not in system) %}"
    "<think>\n\n</think>\n{% endif %}"
)
"""A word in the system prompt overrides the switch, as in SmolLM3's template."""


@pytest.fixture(scope="session")
def thinking_gguf():
    """SmolLM3-3B at Q4_0: the file that WORKBENCH_TEST_THINKING_GGUF names, or one converted into the normal cache."""
    if named := os.environ.get("WORKBENCH_TEST_THINKING_GGUF"):
        return Path(named)
    return converted(THINKING_MODEL, "Q4_0", f"these tests need {THINKING_MODEL} from the Hugging Face hub (6 GB)")
