"""This module tells, with no model and no request, whether an edit of a preset changes the prompt that is rendered."""

from workbench.formats.thinking_switch import closed_thought, rendered_to_compare, switched
from workbench.prompt.compose import compose_conversation
from workbench.prompt.toolset import Toolset
from workbench.types.errors import InputError
from workbench.types.preset import Preset
from workbench.types.record import ModelInfo


def changes_prompt(preset: Preset, edited: Preset, model: ModelInfo, *, may_close_thought: bool = False) -> bool | None:
    """Returns whether the model would read another prompt under `edited`, or None if that cannot be known.

    With `may_close_thought`, the empty thought counts that `thinking = "off"` adds where the switch does nothing.
    """
    before = _prompt(preset.filled(), model, may_close_thought=may_close_thought)
    after = _prompt(edited.filled(), model, may_close_thought=may_close_thought)
    if before is None or after is None:
        return None
    return before != after


def _prompt(preset: Preset, model: ModelInfo, *, may_close_thought: bool) -> str | None:
    source = preset.prompt.template or model.template
    if not source:
        return None
    decode = preset.decode_in_use()
    variables = preset.prompt.template_args
    closing = ""
    try:
        conversation = compose_conversation(preset, Toolset.for_preset(preset), model)
        messages = conversation.messages
        if decode.thinks is not None:
            switch = switched(source, messages, conversation.tools, variables, on=decode.thinks)
            variables = variables | switch.variables
            if switch.to_close and may_close_thought:
                closing = closed_thought(switch.to_close, is_open=switch.is_open)
        return rendered_to_compare(source, messages, conversation.tools, variables) + closing
    except InputError:
        return None
