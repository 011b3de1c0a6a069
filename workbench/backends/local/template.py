"""This module renders a turn as the text that the model reads, and finds what the chat template loses of it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from workbench.backends.local import grammar
from workbench.backends.local.child_protocol import Loaded, ThoughtRule
from workbench.backends.local.grammar import Thinking
from workbench.formats.builtin import REASONING, THINK
from workbench.formats.learning import learn
from workbench.formats.templates.chat import render_chat
from workbench.formats.thinking_switch import Switched, closed_thought, switched
from workbench.messages import say
from workbench.prompt.turn import Turn
from workbench.types.errors import InputError, about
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


def _reworded(role: str) -> Callable[[Json], Json]:
    """Returns a function that alters the text of a message with this role, and leaves other messages alone."""

    def reword(message: Json) -> Json:
        if message["role"] != role:
            return message
        return message | {"content": f"x{message['content']}"}

    return reword


# If changing a part of the messages leaves the prompt as it was, the template drops that part.
_PROBES: dict[str, Callable[[Json], Json]] = {
    "prompt.drops_system": _reworded("system"),
    "prompt.drops_results": _reworded("tool"),
    "prompt.drops_calls": lambda message: {key: value for key, value in message.items() if key != "tool_calls"},
}


class ChatPrompt:
    """This is one turn, rendered with the model's chat template. Making it raises InputError if that fails."""

    def __init__(self, turn: Turn, model: Loaded) -> None:
        self._turn = turn
        self._model = model
        self._tools = turn.tools if turn.tool_choice != "none" else []
        tool_template = model.tool_template if self._tools else None
        self._source = turn.template or tool_template or model.template or FALLBACK
        self._messages = [_for_templates(message) for message in turn.messages]
        self._switch = Switched()
        if turn.decode.thinks is not None:
            self._switch = switched(
                self._source, self._messages, self._tools, turn.template_args, on=turn.decode.thinks
            )
        try:
            self._rendered = self._render(self._messages, self._tools)
            self._taught = learn(self._source, turn.template_args)
        except InputError as error:
            raise InputError(about("prompt.template", str(error))) from None
        if not self._rendered:
            raise InputError(about("prompt.template", say("prompt.empty_prompt")))
        lacks_bos = model.adds_bos and not self._rendered.startswith(model.bos)
        self.text = model.bos + self._rendered if lacks_bos else self._rendered

    @cached_property
    def thinking(self) -> Thinking | None:
        """How the reply may begin with reasoning: the prompt has opened a block, or the model may open one."""
        taught = self._taught
        constraint = self._turn.constraint
        history = self._try(self._messages, self._tools, add_generation_prompt=False) or self._rendered
        # The cue is what the template adds after the conversation to open the assistant's reply.
        cue = self._rendered[shared_length(history, self._rendered) :]
        candidates = [taught.reasoning, *REASONING] if taught.reasoning else REASONING
        for markers in candidates:
            ends_with_opener = self._rendered.rstrip().endswith(markers.opener)
            cue_leaves_it_open = cue.rfind(markers.opener) > cue.rfind(markers.closer)
            if ends_with_opener or cue_leaves_it_open:
                return Thinking(markers, already_open=True)
        # Where free words are allowed, any model could write reasoning. The grammar must know its markers, or a call
        # after it would pass as free words and escape the constraint.
        allows_words = bool(constraint and constraint.or_words)
        model_may_think = bool(taught.reasoning and taught.reasoning.closer not in cue)
        if allows_words or model_may_think:
            return Thinking(taught.reasoning or THINK, already_open=False, after=taught.after_reasoning)
        return None

    @property
    def in_reasoning(self) -> bool:
        return bool(self.thinking and self.thinking.already_open)

    @property
    def thinking_is_off(self) -> bool:
        return self._switch.is_off or self._switch.to_close is not None

    def thought_rule(self) -> ThoughtRule | None:
        """Returns how the token loop is to follow the thought, unless the model is left to decide."""
        decode = self._turn.decode
        if decode.thinks is None:
            return None
        markers = self.thinking.markers if self.thinking else self._taught.reasoning
        opener, closer = markers or THINK
        return ThoughtRule(opener=opener, closer=closer, already_open=self.in_reasoning, limit=decode.thought_limit)

    def grammar(self) -> str:
        """Returns the turn's constraint in Lark syntax, or an empty text if it has none."""
        constraint = self._turn.constraint
        return grammar.lark(constraint, self._model.marker_ids, self.thinking) if constraint else ""

    def warnings(self) -> Iterator[str]:
        yield from self._switch.warnings(self._turn.decode.thinking)
        if self._source is FALLBACK:
            yield say("prompt.no_template")
        if self._tools and self._try(self._messages, []) == self._rendered:
            yield say("prompt.drops_tools")
        elif self._tools and self._turn.tool_choice == "required" and not self._turn.constraint:
            yield say("prompt.required_needs_constraint")
        for code, probe in _PROBES.items():
            changed = [probe(message) for message in self._messages]
            if changed != self._messages and self._try(changed, self._tools) == self._rendered:
                yield say(code)
        typed = "\n".join(_strings([self._messages, self._tools]))
        sample_call = self._taught.calls.sample if self._taught.calls else ""
        typed_tokens = [token for token in self._model.control_tokens if token in typed and token not in sample_call]
        if typed_tokens:
            yield say("prompt.typed_control_tokens", tokens=typed_tokens[:8])

    def _render(self, messages: list[Json], tools: list[Json], **changes: Any) -> str:
        variables = {"bos_token": self._model.bos, "eos_token": self._model.eos} | self._turn.template_args
        switch = self._switch
        text = render_chat(self._source, messages, tools, variables | switch.variables | changes)
        if text and switch.to_close and changes.get("add_generation_prompt", True):
            return text + closed_thought(switch.to_close, is_open=switch.is_open)
        return text

    def _try(self, messages: list[Json], tools: list[Json], **changes: Any) -> str | None:
        """Returns the rendered prompt, or None if the template refuses these messages."""
        with suppress(InputError):
            return self._render(messages, tools, **changes)
        return None


def _for_templates(message: Json) -> Json:
    """Templates expect every message to have a role and text."""
    given = {key: value for key, value in message.items() if value is not None and value != []}
    return {"role": "user", "content": ""} | given


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings(list(value.values()))
    elif isinstance(value, list):
        for inner in value:
            yield from _strings(inner)
