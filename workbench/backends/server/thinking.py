"""This module works out how one server is told to think, not to think, or to think for so many tokens only."""

from dataclasses import replace

from workbench.backends.apis.chat import CHAT
from workbench.backends.apis.values import with_value
from workbench.backends.protocol import ThinkingPlan
from workbench.backends.server.knowledge import Knowledge
from workbench.formats.thinking_switch import Switched, closed_thought, switched
from workbench.messages import say
from workbench.prompt.turn import ClosedThought, Turn
from workbench.types.schemas import Json

_AFTER_A_THOUGHT = "\n"
"""With no content at all, a server would go on with the thought instead of closing it.

A model that wants a second line break can write it. SmolLM3 wants one only, and answers worse after two.
"""


class ServerThinking:
    """This is a turn's `thinking` for one server: its fields, a thought to prefill, and what it will not honour."""

    def __init__(self, turn: Turn, known: Knowledge, model: str) -> None:
        self._turn = turn
        self._known = known
        self._control = known.profile.thinking
        self._names = {"server": known.profile.title, "model": model}
        self._fields: Json = {}
        """These are the request's fields, by their dotted paths."""
        self.switch = Switched()
        self.closed = turn.closed_thought
        self.warnings: list[str] = []
        on = turn.decode.thinks
        if on is None:
            return
        if known.profile.takes_template_args:
            self._switch_template(on=on)
        else:
            self._switch_server(on=on)
        if limit := turn.decode.thought_limit:
            self._add_budget(limit)

    @property
    def plan(self) -> ThinkingPlan:
        is_open = self.switch.is_open and not self.closed and not self._turn.prefill
        sends_budget = self._control.budget in self._fields
        can_close = self._known.closes_thought and not self.closed
        return ThinkingPlan(self.switch.markers, is_open, self.closed, sends_budget, can_close)

    def laid_over(self, body: Json) -> Json:
        """Returns the request with the fields. They come last, so that they also hold against a client's own."""
        if self._turn.decode.thinks:
            body = CHAT.allowing_thinking(body)
        for path, value in self._fields.items():
            body = with_value(body, path, value)
        return body

    def prefilled(self, prefill: str) -> Json:
        """Returns the fields of the assistant's last message: any closed thought, and then the prefill."""
        closed = self.closed
        if not closed:
            return {"content": prefill}
        if self._known.prefills_reasoning:
            return {"reasoning_content": f"\n{closed.text.strip()}\n", "content": _AFTER_A_THOUGHT + prefill}
        way = self._known.profile.prefill
        is_open = self.switch.is_open and bool(way and way.follows_cue)
        return {"content": closed_thought(closed.markers, closed.text, is_open=is_open) + prefill}

    def _switch_template(self, *, on: bool) -> None:
        turn = self._turn
        source = self._known.template
        if turn.template and self._known.profile.takes_template:
            source = turn.template
        switch = switched(source, turn.messages, turn.tools, turn.template_args, on=on)
        self._fields |= {f"chat_template_kwargs.{name}": value for name, value in switch.variables.items()}
        if switch.to_close and self._known.closes_thought:
            self.closed = self.closed or ClosedThought(switch.to_close)
            switch = replace(switch, is_off=True)
        elif switch.to_close:
            self.warnings.append(say("thinking.cannot_close", server=self._names["server"]))
        self.warnings += switch.warnings(turn.decode.thinking)
        self.switch = switch

    def _switch_server(self, *, on: bool) -> None:
        fields = self._control.on if on else self._control.off
        has_budget = bool(self._turn.decode.thought_limit)
        if fields is not None:
            self._fields |= fields
        elif not has_budget:
            self.warnings.append(say("thinking.no_switch", state="on" if on else "off", **self._names))

    def _add_budget(self, limit: int) -> None:
        control = self._control
        # A prefill is preferred. llama-server's own budget puts the closer in mid-line, where SmolLM3 overlooks it
        # and goes on thinking in its answer.
        if self._known.closes_thought:
            return
        if control.budget and limit >= control.least_budget:
            self._fields |= {**control.with_budget, control.budget: limit}
        elif control.budget:
            server = self._names["server"]
            self.warnings.append(say("thinking.budget_too_small", server=server, least=control.least_budget))
        else:
            self.warnings.append(say("thinking.no_budget", **self._names))
