"""The set-ups of real servers that `benchmarks.setups` checks: wrong ones, each with its fault, and sound ones."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from workbench.types.preset import DEFAULT_MODEL
from workbench.types.server_check import CheckName

TINY = "HuggingFaceTB/SmolLM2-135M-Instruct"
"""Its own chat template has no tools, so a sound set-up gives it one that has."""
GRANITE = DEFAULT_MODEL
THINKER = "SmolLM3-3B"
"""This one is not fetched. Its file is an argument."""


@dataclass(frozen=True)
class Setup:
    name: str
    server: Literal["llama-server", "ollama"]
    model: str
    settings: str = ""
    """llama-server's flags, or the lines of Ollama's Modelfile."""
    fault: CheckName | None = None
    """The check that must fail. A sound set-up has none."""
    window: int = 1280
    only: CheckName | None = None
    """The model is so slow that no other check is ever made."""


def _template(text: str) -> str:
    return f'TEMPLATE """{text}"""'


_FOR_AGENTS = Path(__file__).with_name("agent_template.gotmpl").read_text().removesuffix("\n")
# An agent always offers tools. A sound template speaks of them only if there are some.
_GRANITE = _FOR_AGENTS.replace("{{ .System }}", "{{ .System }}{{ if .Tools }}").replace(
    "<|end_of_text|>", "{{ end }}<|end_of_text|>", 1
)
# Ollama learns a call's opening tag from the text after `if .ToolCalls`. Without that, it passes the call on as text.
_GRANITE_UNPARSED = _GRANITE.replace("if .ToolCalls", "if true")
_GRANITE_NO_RESULTS = _GRANITE.replace("<tool_response>\n{{ .Content }}", "<tool_response>")
_CHATML = (
    _GRANITE.replace("<|start_of_role|>", "<|im_start|>")
    .replace("<|end_of_role|>", "\n")
    .replace("<|end_of_text|>", "<|im_end|>")
)
_CHATML_JINJA = """{% if tools %}<|im_start|>system
You may call these tools:
{% for tool in tools %}{{ tool | tojson }}
{% endfor %}Write each call as <tool_call>
{"name": NAME, "arguments": OBJECT}
</tool_call><|im_end|>
{% endif %}{% for message in messages %}<|im_start|>{{ message.role }}
{{ message.content or "" }}{% for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""
_CHATML_FLAGS = shlex.join(["--jinja", "--chat-template", _CHATML_JINJA])
# SmolLM3's own template has a system prompt of 250 tokens, which takes minutes on a CPU. These have only its switch.
_THINK = "Reasoning Mode: /think"
# In a closed system turn, the switch alone gets an empty thought.
_REFLECT = "Always reason at length first, in this format: <think> Thought section </think> Solution section."
_THINKER_MODELFILE = f'SYSTEM """{_THINK}\n\n{_REFLECT}\n\n"""\n' + _template(
    "<|im_start|>system\n{{ .System }}<|im_start|>user\n{{ .Prompt }}<|im_end|>\n<|im_start|>assistant\n"
)
_THINKER_JINJA = (
    f"<|im_start|>system\n{_THINK}\n\n"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.reasoning_content %}<think>\n{{ m.reasoning_content }}\n</think>\n{% endif %}"
    "{{ m.content }}<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_THINKER_FLAGS = shlex.join(["--jinja", "--chat-template", _THINKER_JINJA, "--reasoning-format", "none"])

SETUPS = [
    Setup("llama-no-jinja", "llama-server", GRANITE, "--no-jinja", "tools"),
    Setup("llama-wrong-template", "llama-server", GRANITE, "--chat-template chatml", "tools"),
    Setup("llama-name-as-template", "llama-server", TINY, "--chat-template llama3", "answers"),
    Setup("llama-no-tool-template", "llama-server", TINY, "", "tools"),
    Setup("llama-calls-unparsed", "llama-server", GRANITE, "--skip-chat-parsing", "tools"),
    Setup("llama-endless-turn", "llama-server", TINY, "--ignore-eos", "answers"),
    Setup("llama-end-token-shown", "llama-server", TINY, "--special", "answers"),
    Setup("llama-cap", "llama-server", TINY, "--n-predict 24", "cap"),
    Setup("llama-reasoning", "llama-server", THINKER, _THINKER_FLAGS, "reasoning", only="reasoning"),
    Setup("llama-sound-tiny", "llama-server", TINY, _CHATML_FLAGS),
    Setup("llama-sound-no-prefill", "llama-server", TINY, f"{_CHATML_FLAGS} --no-prefill-assistant"),
    Setup("llama-sound-granite", "llama-server", GRANITE),
    Setup("ollama-no-tool-template", "ollama", TINY, "", "tools"),
    # Ollama does not recognise Granite's template in a GGUF file, and falls back on the bare prompt.
    Setup("ollama-no-template", "ollama", GRANITE, "", "answers"),
    Setup("ollama-endless-turn", "ollama", TINY, _template("{{ .Prompt }}"), "answers"),
    Setup("ollama-calls-unparsed", "ollama", GRANITE, _template(_GRANITE_UNPARSED), "tools"),
    Setup("ollama-results-dropped", "ollama", GRANITE, _template(_GRANITE_NO_RESULTS), "tool_result"),
    Setup("ollama-cap", "ollama", TINY, "PARAMETER num_predict 24", "cap"),
    Setup("ollama-reasoning", "ollama", THINKER, _THINKER_MODELFILE, "reasoning", only="reasoning"),
    Setup("ollama-sound-tiny", "ollama", TINY, _template(_CHATML)),
    Setup("ollama-sound-granite", "ollama", GRANITE, _template(_GRANITE)),
    Setup("ollama-silent-cut", "ollama", TINY, "", "window", window=256),
]
