"""This module writes a chat template that carries tools, calls and results: in Jinja, or for Ollama's Modelfile.

Ollama learns how to parse a reply from the template itself: a call's opener is the text that follows `.ToolCalls`, and
the reasoning's markers are those around `.Thinking`. The last reply is left open, so that it can be continued.
"""

import json
from typing import NamedTuple

from workbench.fixes.setup.families import is_named
from workbench.formats.patterns import Markers


class Turns(NamedTuple):
    """This is how a family of models marks the turns of a conversation."""

    name: str
    opener: str
    """It has the slot ROLE."""
    end: str
    between: str
    models: str
    """This pattern matches the models' names, as in `Family.models`."""
    renamed: tuple[tuple[str, str], ...] = ()
    """Each of these roles goes by the name beside it."""

    def of(self, role: str) -> str:
        return self.opener.replace("ROLE", dict(self.renamed).get(role, role))


CHATML = Turns("ChatML", "<|im_start|>ROLE\n", "<|im_end|>", "\n", "qwen|qwq|smollm|hermes")
_TURNS = (
    CHATML,
    Turns("Granite", "<|start_of_role|>ROLE<|end_of_role|>", "<|end_of_text|>", "\n", "granite"),
    Turns("Llama 3", "<|start_header_id|>ROLE<|end_header_id|>\n\n", "<|eot_id|>", "", "(?<!code)llama3"),
    Turns(
        "Gemma",
        "<start_of_turn>ROLE\n",
        "<end_of_turn>",
        "\n",
        "gemma(?!4(?!b))",
        (("system", "user"), ("assistant", "model")),
    ),
)
OTHER_TURNS = r"deepseek|\bphi|stral|llama2|codellama|command|glm"
"""These models mark their turns in other ways, though some have the architecture of a family above."""


class Calls(NamedTuple):
    """This is how a template writes a call in JSON, and a tool's result."""

    call: str
    """It has the slots NAME and ARGUMENTS."""
    result_role: str
    result: str


_BEFORE_TOOLS = "You can call these tools:\n<tools>"
_AFTER_TOOLS = "\n</tools>\n\nTo call one, reply in this form:\n"
_HERMES = Calls(
    '<tool_call>\n{"name": "NAME", "arguments": ARGUMENTS}\n</tool_call>',
    "user",
    "<tool_response>\n{{ .Content }}\n</tool_response>",
)
CALLS_IN_JSON = {
    "Hermes": _HERMES,
    "Llama 3": Calls('{"name": "NAME", "parameters": ARGUMENTS}', "ipython", "{{ .Content }}"),
    "Granite 3": Calls('<|tool_call|>[{"name": "NAME", "arguments": ARGUMENTS}]', "tool", "{{ .Content }}"),
}
"""A template can teach Ollama only these families' calls. The others need a parser that it has built in."""


def turns_of(reply: str, template: str, model: str) -> Turns | None:
    """Returns the model's turns. Its name outranks the template, because that may be the very thing that is wrong."""
    for turns in _TURNS:
        if is_named(turns.models, model):
            return turns
    for text in (reply, template):
        for turns in _TURNS:
            if turns.opener.partition("ROLE")[0] in text:
                return turns
    return None


def in_jinja(turns: Turns) -> str:
    """Returns a template with Hermes calls. It is one line with no single quote, so that a shell takes it as it is."""

    def text(words: str) -> str:
        return "{{ " + json.dumps(words) + " }}"

    end = text(turns.end + turns.between)
    sample = _HERMES.call.replace("ARGUMENTS", "{...}")
    before_name, _, rest = _HERMES.call.partition("NAME")
    before_arguments, _, after_arguments = rest.partition("ARGUMENTS")
    parts = [
        "{% if tools %}" + text(turns.of("system") + _BEFORE_TOOLS),
        "{% for tool in tools %}" + text("\n") + "{{ tool | tojson }}{% endfor %}",
        text(_AFTER_TOOLS + sample) + end + "{% endif %}",
        '{% for message in messages %}{% if message.role == "tool" %}',
        text(turns.of("user") + "<tool_response>\n") + "{{ message.content }}" + text("\n</tool_response>"),
        '{% else %}{% if message.role == "assistant" %}' + text(turns.of("assistant")),
        '{% elif message.role == "system" %}' + text(turns.of("system")),
        "{% else %}" + text(turns.of("user")) + '{% endif %}{{ message.content or "" }}',
        "{% for call in message.tool_calls or [] %}" + text(before_name) + "{{ call.function.name }}",
        text(before_arguments) + "{{ call.function.arguments | tojson }}" + text(after_arguments) + "{% endfor %}",
        "{% endif %}" + end + "{% endfor %}",
        "{% if add_generation_prompt %}" + text(turns.of("assistant")) + "{% endif %}",
    ]
    return "".join(parts)


def modelfile_lines(turns: Turns, calls: Calls, reasoning: Markers | None) -> str:
    """Returns the Modelfile's lines: the template, and the stop that ends a turn."""
    end = turns.end + turns.between
    sample = calls.call.replace("ARGUMENTS", "{...}")
    call = calls.call.replace("NAME", "{{ .Function.Name }}").replace("ARGUMENTS", "{{ json .Function.Arguments }}")
    thought = ""
    if reasoning:
        thought = "{{ if .Thinking }}" + reasoning.around("{{ .Thinking }}") + "{{ end }}"
    parts = [
        "{{ if or .System .Tools }}" + turns.of("system") + "{{ .System }}{{ if .Tools }}\n\n",
        _BEFORE_TOOLS + "{{ range .Tools }}\n{{ json . }}{{ end }}" + _AFTER_TOOLS + sample,
        "{{ end }}" + end + "{{ end }}\n",
        "{{- range $index, $_ := .Messages }}\n",
        "{{- $isLast := eq (len (slice $.Messages $index)) 1 }}\n",
        '{{- if eq .Role "user" }}' + turns.of("user") + "{{ .Content }}" + end,
        '{{ else if eq .Role "tool" }}' + turns.of(calls.result_role) + calls.result + end,
        '{{ else if eq .Role "assistant" }}' + turns.of("assistant") + thought + "{{ .Content }}\n",
        "{{- if .ToolCalls }}{{ range .ToolCalls }}" + call + "{{ end }}{{ end }}\n",
        "{{- if not $isLast }}" + end + "{{ end }}{{ end }}\n",
        '{{- if and $isLast (ne .Role "assistant") }}' + turns.of("assistant") + "{{ end }}{{ end }}",
    ]
    return f'TEMPLATE """{"".join(parts)}"""\nPARAMETER stop "{turns.end}"'
