"""The editors of the prompt."""

import gradio as gr

from workbench.types.preset import Wording
from workbench.ui.bench.codecs import BLOCKS, JSON, MESSAGES, Codec
from workbench.ui.bench.form import Form
from workbench.ui.widgets import custom

_EXAMPLE = [
    {"key": "enabled", "label": "on", "kind": "switch"},
    {"key": "input", "label": "input"},
    {"key": "output", "label": "output"},
]
# page.css counts on the order of the roles.
_MESSAGE = [
    {"key": "role", "label": "role", "choices": ["user", "assistant", "tool", "system"]},
    {"key": "content", "label": "content"},
    {"key": "tool_calls", "label": "tool_calls, as JSON"},
    {"key": "tool_call_id", "label": "tool_call_id"},
]


def build(form: Form) -> None:
    form.editor(
        "prompt.contract", "Contract", lines=3, placeholder="The system prompt. {tools} and {schema} are slots."
    )
    _blocks(form, "prompt.examples", "Few-shot", "example", _EXAMPLE, BLOCKS)
    form.choice(
        "prompt.examples_as", "Send examples", [("as chat turns", "turns"), ("between delimiters", "delimited")]
    )
    form.editor("prompt.tools", "Tools", max_lines=7, placeholder="OpenAI-style tool definitions, as a JSON list")
    with gr.Accordion("Where tools go, and the form of a call", open=False):
        places = [("system prompt", "system"), ("user turn", "user"), ("tools field", "field")]
        form.choice("prompt.tools_in", "Tools go in the", places)
        form.choice("prompt.tool_choice", "Tool choice", ["auto", "required", "none"])
        with gr.Row():
            form.text("prompt.call.opener", "Opener")
            form.text("prompt.call.closer", "Closer")
        with gr.Row():
            form.check("prompt.call.as_list", "Calls are a list; [] declines")
            form.check("prompt.call.several", "Several calls are allowed")
    form.editor("prompt.schema", "Output schema", max_lines=7, placeholder="A JSON Schema that the reply must fit")
    _blocks(form, "prompt.messages", "Earlier messages", "message", _MESSAGE, MESSAGES)
    with gr.Accordion("Chat template", open=False):
        form.text("prompt.template", "Template", lines=2, placeholder="Jinja. Empty uses the model's own.")
        form.text("prompt.template_args", "Template arguments", JSON, placeholder='{"enable_thinking": false}')
    with gr.Accordion("Wording that the workbench adds", open=False):
        for name, field in Wording.model_fields.items():
            key = field.alias or name
            form.text(f"prompt.wording.{key}", key.replace("_", " ").capitalize(), lines=2)


def _blocks(form: Form, path: str, title: str, noun: str, fields: object, codec: Codec) -> None:
    form.heading(path, title)
    editor = custom("blocks", '<div class="blocks"></div>', form.first(path, codec), noun=noun, fields=fields)
    form.bind(path, editor, codec)
