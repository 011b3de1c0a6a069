"""This module switches thinking on or off through a chat template, and tells what the switch leaves undone."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from workbench.formats.learning import learn
from workbench.formats.learning.probes import QUESTION
from workbench.formats.patterns import Markers
from workbench.formats.templates.chat import render_chat
from workbench.messages import say
from workbench.types.errors import InputError
from workbench.types.schemas import Json


class _Switch(NamedTuple):
    variable: str
    on: Any
    off: Any


_BOOLEAN_NAME = re.compile(
    r"""\b(?:enable_|use_|(?P<negated>disable_|no_|skip_))?  # enable_thinking, no_think
    (?:think(?:ing)?|reasoning)(?:_enabled|_on)?\b           # thinking, reasoning_enabled
    """,
    re.VERBOSE,
)
_OTHER_SWITCHES = (
    _Switch("thinking_mode", "thinking", "chat"),
    _Switch("thinking_mode", "enabled", "disabled"),
    _Switch("thinking_budget", -1, 0),
)
_USUAL_VARIABLES = ("enable_thinking", "thinking")
"""These are sent for a template that cannot be seen. A template ignores a variable that it does not use."""


@dataclass(frozen=True)
class Switched:
    """This is what it takes to have one conversation answered with thinking, or without."""

    variables: Json = field(default_factory=dict)
    """The template's own switches, set."""
    markers: Markers | None = None
    to_close: Markers | None = None
    """The model would think all the same, unless its reply is started with an empty thought in these markers."""
    is_open: bool = False
    """The prompt ends with the opener of a thought."""
    is_off: bool = False
    """The rendered prompt shows that the variables alone keep the model from thinking."""
    warning: str = ""

    def warnings(self, thinking: int | str | None) -> list[str]:
        """Returns what to say of the setting. A budget needs no sign of thinking, since it only limits any."""
        if thinking == "on" and not self.variables and not self.markers:
            return [say("thinking.template_shows_none")]
        return [self.warning] if self.warning else []


def switched(source: str | None, messages: list[Json], tools: list[Json], variables: Json, *, on: bool) -> Switched:
    """Returns how to switch thinking. `source` is None where the template is not known."""
    unseen = Switched(dict.fromkeys(_USUAL_VARIABLES, on))
    if not source:
        return unseen
    wanted = switch_variables(source, on=on)
    unwanted = switch_variables(source, on=not on)
    try:
        markers = learn(source, variables).reasoning
        prompt = rendered_to_compare(source, messages, tools, variables | wanted).rstrip()
        opposite = rendered_to_compare(source, messages, tools, variables | unwanted).rstrip()
    except InputError:  # Whoever renders the prompt for the model says what is wrong with it.
        return unseen
    has_effect = prompt != opposite
    is_open = bool(markers and prompt.endswith(markers.opener))
    is_closed = bool(markers and _ends_with_empty_thought(prompt, markers))
    if on:
        warning = say("thinking.prompt_closes_thought") if is_closed else ""
        return Switched(wanted, markers, is_open=is_open, warning=warning)
    if is_closed or (has_effect and not is_open):
        return Switched(wanted, markers, is_off=True)
    if wanted and not markers:
        return Switched(wanted, warning=say("thinking.switch_changes_nothing"))
    return Switched(wanted, markers, to_close=markers, is_open=is_open)


def switch_variables(source: str, *, on: bool) -> Json:
    """Returns the values that switch thinking in this template. It is empty if the template has no switch."""
    return {switch.variable: switch.on if on else switch.off for switch in _switches(source)}


def closed_thought(markers: Markers, thought: str = "", *, is_open: bool = False) -> str:
    """Returns the thought between its markers, less the opener where the prompt has written that."""
    rest = f"{thought.strip()}\n{markers.closer}\n\n"
    return rest if is_open else f"{markers.opener}\n{rest}"


def _ends_with_empty_thought(prompt: str, markers: Markers) -> bool:
    """Some closers also end an ordinary turn, so the closer alone counts only if it is about thinking by name."""
    if not prompt.endswith(markers.closer):
        return False
    before = prompt.removesuffix(markers.closer).rstrip()
    return before.endswith(markers.opener) or "think" in markers.closer.lower()


@lru_cache(maxsize=64)
def _switches(source: str) -> tuple[_Switch, ...]:
    """Returns the variables that the template names, and that are seen to change its prompt."""
    question = [{"role": "user", "content": QUESTION}]
    found: dict[str, _Switch] = {}
    for switch in dict.fromkeys(_candidates(source)):
        with suppress(InputError):
            with_thinking = rendered_to_compare(source, question, [], {switch.variable: switch.on})
            without_thinking = rendered_to_compare(source, question, [], {switch.variable: switch.off})
            is_only_printed = with_thinking.replace(str(switch.on), str(switch.off)) == without_thinking
            if with_thinking != without_thinking and not is_only_printed:
                found.setdefault(switch.variable, switch)
    return tuple(found.values())


def _candidates(source: str) -> Iterator[_Switch]:
    for name in _BOOLEAN_NAME.finditer(source):
        is_negated = bool(name["negated"])
        yield _Switch(name.group(), on=not is_negated, off=is_negated)
    yield from (switch for switch in _OTHER_SWITCHES if switch.variable in source)


def rendered_to_compare(source: str, messages: list[Json], tools: list[Json], variables: Json) -> str:
    """Returns the prompt without the model's own start and end tokens, which no switch changes."""
    with_text = [message | {"content": message.get("content") or ""} for message in messages]
    return render_chat(source, with_text, tools, {"bos_token": "", "eos_token": ""} | variables)
