"""This module decides which format a preset's run uses, given what is known of its model."""

from typing import Literal

from workbench.formats.call_format import CallFormat
from workbench.formats.learning import learn
from workbench.formats.model_format import UNTAUGHT, ModelFormat
from workbench.types.errors import InputError
from workbench.types.preset import Prompt
from workbench.types.record import ModelInfo


def model_format(prompt: Prompt | None, model: ModelInfo | None) -> ModelFormat:
    """Returns what the chat template in use teaches.

    A broken template teaches nothing: the backend that renders it says why.
    """
    source = prompt.template if prompt else ""
    if model and not source:
        source = model.template or ""
    if not source:
        return UNTAUGHT
    template_args = prompt.template_args if prompt else None
    try:
        return learn(source, template_args)
    except InputError:
        return UNTAUGHT


def declared_format(prompt: Prompt) -> CallFormat:
    call = prompt.call
    return CallFormat.between(call.opener, call.closer, as_list=call.as_list, several=call.several)


def call_format(prompt: Prompt, model: ModelInfo | None) -> CallFormat:
    """Returns the model's own format if the preset asks for it and one is taught, else the declared format."""
    native = model_format(prompt, model).calls if prompt.call.format == "native" else None
    return native or declared_format(prompt)


def tools_in(prompt: Prompt, model: ModelInfo | None) -> Literal["system", "user", "field"]:
    """Returns where the tools go. The native format leaves them to the template, if that shows them at all."""
    if prompt.call.format != "native" or prompt.tools_in == "user":
        return prompt.tools_in
    taught = model_format(prompt, model)
    template_shows_tools = taught is UNTAUGHT or taught.takes_tools
    model_takes_tools = model is None or model.takes_tools
    return "field" if template_shows_tools and model_takes_tools else "system"
