"""Every remedy as one checklist, in the order in which to try them."""

from typing import get_args

import gradio as gr

from workbench.types.vocabulary import Code
from workbench.ui.bench.form import Form
from workbench.ui.widgets import panel

_STOPS = [("the closer", "closer"), ("the end token", "end_token"), ("a blank line", "blank_line")]
_BIASES = [("the first token", "first_token"), ("call or decline", "call_or_decline")]


def build(form: Form) -> gr.HTML:
    """Gives the panel that shows what slimming changes."""
    form.heading("remedies", "")
    with form.switch("Recover from a cut", "Off, a cut fails.", "recovery.on_cut", off="fail", suggestion="continue"):
        form.choice("recovery.on_cut", "On a cut", [("continue", "continue"), ("retry with a larger cap", "retry")])
        with gr.Row():
            ways = [("the best way", "auto"), ("asking", "ask")]
            form.choice("recovery.continue_by", "Continue by", ways, scale=2)
            form.number("recovery.max_rounds", "Further rounds", "3")
    form.check("remedies.slim_tools", "Slim the tools", "Short signatures. Calls map back to the original schema.")
    slimming = panel()
    form.check("remedies.route", "Route first", "With over ten tools, one round picks a short list.")
    with form.switch(
        "Layered stops", "End the reply where it is whole.", "remedies.stops", off=[], suggestion=["closer"]
    ):
        form.several("remedies.stops", "Stop at", _STOPS)
    with form.switch("Prefill", "Start the reply for the model.", "remedies.prefill", off="", suggestion="<tool_call>"):
        form.text("remedies.prefill", "The reply starts with", lines=2)
    with form.switch("Bias one step", "Push toward a call.", "remedies.bias", off="off", suggestion="first_token"):
        form.choice("remedies.bias", "The step", _BIASES)
        with gr.Row():
            form.number("remedies.bias_amount", "Added to the logit", "2")
            form.number("remedies.bias_per_doubling", "And as the tools double", "0")
        form.text("remedies.bias_model", "Only on the model", placeholder="any")
    form.check("remedies.think_first", "Think first", "One pass to think, a second to call.")
    with form.switch("Retry", "New attempts after a bad output.", "recovery.retries", off=0, suggestion=2):
        with gr.Row():
            form.number("recovery.retries", "At most", "2")
            triggers = ["invalid", "truncated", "text", "failed", "calls", "data", *get_args(Code)]
            chosen = form.first("recovery.retry_on")
            form.bind("recovery.retry_on", gr.Dropdown(triggers, value=chosen, multiselect=True, label="On", scale=3))
        form.check("recovery.feedback", "Show the model its output and the finding")
        form.check("recovery.degrade", "Then degrade to a plain reply")
    form.check("remedies.constrain", "Constrain decoding", "A grammar from the tools or the output schema.")
    form.check("remedies.answer_after_decline", "Answer after a decline", "A further round replies in words.")
    return slimming
