"""A turn as the text that the model reads, and what the chat template loses on the way."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from workbench.backends.local import sandbox
from workbench.backends.local.child_protocol import Loaded
from workbench.prompt.turn import Turn
from workbench.types.errors import InputError
from workbench.types.prefix import shared_length
from workbench.types.schemas import Json

FALLBACK = """\
{# Fallback: the model file has no chat template, so this is ChatML. #}
{% for message in messages %}
<|im_start|>{{ message.role }}
{{ message.content }}<|im_end|>
{% endfor %}
{% if add_generation_prompt %}
<|im_start|>assistant
{% endif %}"""

_REASONING_CLOSERS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel>thought": "<channel|>",
}


def _reworded(role: str) -> Callable[[Json], Json]:
    return lambda message: message | {"content": f"x{message['content']}"} if message["role"] == role else message


# If changing a part of the messages leaves the prompt as it was, the template drops that part.
_PROBES: dict[str, Callable[[Json], Json]] = {
    "the system message": _reworded("system"),
    "the tool results": _reworded("tool"),
    "the earlier tool calls": lambda message: {key: value for key, value in message.items() if key != "tool_calls"},
}


class ChatPrompt:
    """Raises InputError for a template that fails."""

    def __init__(self, turn: Turn, model: Loaded) -> None:
        self._turn, self._model = turn, model
        self._tools = turn.tools if turn.tool_choice != "none" else []
        self._source = turn.template or (model.tool_template if self._tools else None) or model.template or FALLBACK
        self._messages = [_for_templates(message) for message in turn.messages]
        self._rendered = self._render()
        if not self._rendered:
            raise InputError("prompt.template: it renders an empty prompt")
        lacks_bos = model.adds_bos and not self._rendered.startswith(model.bos)
        self.text = model.bos * lacks_bos + self._rendered

    def reasoning_closer(self) -> str:
        """The marker that ends the reasoning block which the template leaves open, if it does."""
        history = self._try(add_generation_prompt=False) or self._rendered
        cue = self._rendered[shared_length(history, self._rendered) :]
        for opener, closer in _REASONING_CLOSERS.items():
            if self._rendered.rstrip().endswith(opener) or cue.rfind(opener) > cue.rfind(closer):
                return closer
        return ""

    def warnings(self) -> Iterator[str]:
        if self._source is FALLBACK:
            yield "The model file has no chat template, so ChatML is used as a fallback. Set prompt.template."
        if self._tools and self._try(tools=None) == self._rendered:
            yield 'The chat template drops the tools, so the model never sees them. Set prompt.tools_in to "system".'
        elif self._tools and self._turn.tool_choice == "required" and not self._turn.constraint:
            yield 'A local model obeys tool_choice "required" only with remedies.constrain.'
        for part, probe in _PROBES.items():
            changed = [probe(message) for message in self._messages]
            if changed != self._messages and self._try(messages=changed) == self._rendered:
                yield f"The chat template drops {part}."
        typed = "\n".join(_strings([self._messages, self._tools]))
        if found := [token for token in self._model.control_tokens if token in typed]:
            yield f"Control tokens typed into the text will act as control tokens: {' '.join(found[:8])}"

    def _render(self, **changes: Any) -> str:
        variables = {"bos_token": self._model.bos, "eos_token": self._model.eos, "add_generation_prompt": True}
        variables |= {"tools": self._tools or None, "documents": None} | self._turn.template_args
        return sandbox.render(self._source, variables | {"messages": self._messages} | changes)

    def _try(self, **changes: Any) -> str | None:
        with suppress(InputError):
            return self._render(**changes)
        return None


def _for_templates(message: Json) -> Json:
    """Templates expect text as content, and a call's arguments as an object where the API has a string."""
    adapted = {key: value for key, value in message.items() if value is not None and value != []}
    if calls := adapted.get("tool_calls"):
        adapted["tool_calls"] = [_with_object_arguments(call) for call in calls]
    return {"role": "user", "content": ""} | adapted


def _with_object_arguments(call: Json) -> Json:
    with suppress(KeyError, TypeError, ValueError, RecursionError):
        return call | {"function": call["function"] | {"arguments": json.loads(call["function"]["arguments"])}}
    return call


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)
