"""This module weighs a question: it asks the backend how likely each tool is, and how likely no call."""

import math
from collections.abc import Generator
from dataclasses import replace
from threading import Event

from workbench.backends.apis.chat import CHAT
from workbench.backends.protocol import Backend, Progress
from workbench.backends.scoring import Fork, Opening, Scorer, Scores, log_sum
from workbench.backends.tool_names import names_of, plain_names
from workbench.engine import routing
from workbench.engine.planner import Planner
from workbench.formats import in_use
from workbench.messages import say
from workbench.prompt.toolset import Toolset
from workbench.prompt.turn import Bias, Turn
from workbench.types.diagnosis import Call
from workbench.types.errors import InputError, WorkbenchError
from workbench.types.preset import Preset
from workbench.why.openings import Shape, as_written, begun_in, distinct, shape_of, thinking_in
from workbench.why.values import NO_CALL, Odds, Question, choice_name

_THINKS = ""
"""This is the choice to think first. No tool has the empty name."""


def choices_of(preset: Preset) -> list[str]:
    """Returns the names of the choices. Raises InputError if no tool is on offer."""
    names = names_of(preset.prompt.offered_tools())
    if not names:
        raise InputError(_no_tools(preset))
    return [*map(choice_name, names), NO_CALL]


def _no_tools(preset: Preset) -> str:
    return say("why.tools_are_off" if preset.prompt.tools.strip() else "why.no_tools")


def missing(question: Question, backend: Backend) -> str:
    """Says what is lacking to weigh the question, or returns "". A server may know better once it is prepared."""
    if not question.preset.prompt.offered_tools():
        return _no_tools(question.preset)
    capabilities = backend.capabilities
    if capabilities.scores and isinstance(backend, Scorer):
        return ""
    if not capabilities.takes_prefill:
        return say("why.needs_prefill")
    return say("why.doubtful_prefill" if capabilities.prefill_is_doubtful else "why.needs_probabilities")


def weigh(question: Question, backend: Backend, stop: Event) -> Generator[Progress, None, Odds | None]:
    """Returns the odds of each choice, or None if stopped. Raises WorkbenchError, saying what is missing."""
    choices_of(question.preset)
    yield from backend.prepare(stop)
    if stop.is_set():
        return None
    if lack := missing(question, backend):
        raise WorkbenchError(lack)
    yield Progress(say("why.weighing"))
    return (yield from Weighing(question, backend).odds(stop))


class Weighing:
    """A weighing is one question, written out for a prepared backend. Making it raises InputError for a bad prompt."""

    def __init__(self, question: Question, backend: Backend) -> None:
        self._question = question
        self._preset = question.preset
        self._backend = backend
        self._notes: list[str] = []
        self._toolset = self._shown_tools()
        self.turn = self._first_turn()
        self.rendered = backend.render(replace(self.turn, prefill=""))
        self._taught = in_use.model_format(self._preset.prompt, backend.model)

    def odds(self, stop: Event) -> Generator[Progress, None, Odds | None]:
        backend = self._backend
        assert isinstance(backend, Scorer)
        names = self._names()
        must_call = self._server_forces()
        if must_call:
            self._notes.append(say("why.note.forced"))
        if must_call and len(set(names.values())) == 1:
            return self._as_odds(Scores(logprobs=dict.fromkeys(names.values(), 0)))
        words, shapes = self._shapes()
        prefill = words or self.turn.prefill
        if must_call:
            shapes = [replace(shape, decline="") for shape in shapes]
            prefill = prefill or shapes[0].marker
        openings = [opening for shape in shapes for opening in shape.openings(names)]
        if must_call:
            openings = [opening.model_copy(update={"marker": ""}) for opening in openings]
        thought, to_think = self._thought(prefill)
        fork = Fork(openings=openings + to_think, otherwise=NO_CALL, begun=begun_in(prefill, openings))
        self._note_steering(prefill)
        turn = replace(self.turn, prefill=thought + prefill, bias=self._bias_after_doubt())
        scores = yield from backend.score(turn, fork, stop)
        return self._as_odds(scores) if scores else None

    def _shown_tools(self) -> Toolset:
        """Returns the tools that the run was shown, which are a short list where it was routed."""
        toolset = Toolset.for_preset(self._preset)
        short = routing.short_list(self._question.routing, toolset)
        if short.shown:
            self._notes.append(say("why.note.routed", names=names_of(short.shown)))
            return short
        if self._preset.remedies.route and len(toolset.shown) > routing.MAX_TOOLS:
            self._notes.append(say("why.note.not_routed"))
        return toolset

    def _first_turn(self) -> Turn:
        planner = Planner(self._preset, self._backend)
        conversation = planner.conversation(self._toolset)
        wording = self._preset.prompt.wording
        if plan := self._question.plan:
            conversation = conversation.instructed(wording.think).followed_by(plan, wording.after_thinking)
            self._notes.append(say("why.note.own_thought"))
        elif self._preset.remedies.think_first and self._preset.expects_call():
            self._notes.append(say("why.note.no_thought"))
        return planner.steered(conversation, self._toolset).with_cap(1).whole_turn()

    def _names(self) -> dict[str, str]:
        """Maps each name that the model may write to its choice."""
        shown = names_of(self._toolset.shown)
        originals = {name: self._toolset.restore(Call(name=name, arguments={})).name for name in shown}
        if self.turn.tools and self._backend.capabilities.transport:
            originals |= {plain: originals[name] for name, plain in plain_names(shown).items()}
        limits = CHAT.call_limits(self._preset.backend.extra)
        allowed = limits.names if self._server_forces() and limits.names else originals.values()
        return {name: choice_name(original) for name, original in originals.items() if original in allowed}

    def _server_forces(self) -> bool:
        """Whether the server makes the model call. A local grammar needs no such help: it is in the scores."""
        turn = self.turn
        is_required = turn.tool_choice == "required" or CHAT.call_limits(self._preset.backend.extra).required
        asks_for_a_call = bool(turn.tools) and not turn.after_tool_result
        return is_required and asks_for_a_call and self._backend.capabilities.tool_choice

    def _shapes(self) -> tuple[str, list[Shape]]:
        """Returns the words that the run wrote before its call, and each shape in which a call may be written."""
        question = self._question
        asked_for = in_use.call_format(self._preset.prompt, self._backend.model)
        native = self._taught.calls if self.turn.tools else None
        shapes = [shape_of(form) for form in (native, asked_for) if form]
        words = ""
        written = None
        for name, choice in self._names().items():
            if question.made[:1] == (choice,) and not written:
                words, written = as_written(question.reply, name)
        if self.turn.tools and not native and not written and self.rendered.text is None:
            raise WorkbenchError(say("why.needs_format"))
        has_own_words = bool(words.strip()) and not self.turn.prefill.startswith(words)
        if has_own_words:
            self._notes.append(say("why.note.own_words"))
        else:
            words = ""
        if written:
            shapes.append(written)
        return words, distinct(shapes)

    def _thought(self, prefill: str) -> tuple[str, list[Opening]]:
        """Returns the closed thought to start the reply with. Where there is none, it may give a thought's opening."""
        question = self._question
        thinking = thinking_in(self.rendered, self._taught, thought=bool(question.thought))
        if not thinking or thinking.markers.closer in prefill:
            return "", []
        answered_at_once = bool(question.made or prefill) and not question.thought and not thinking.is_open
        if answered_at_once:
            opener = thinking.markers.opener
            return "", [Opening(choice=_THINKS, text=opener, marker=opener)]
        self._notes.append(say("why.note.own_thought" if question.thought else "why.note.no_thought"))
        return thinking.closed(question.thought), []

    def _note_steering(self, prefill: str) -> None:
        turn = self.turn
        capabilities = self._backend.capabilities
        if turn.bias and capabilities.one_step_bias:
            self._notes.append(say("why.note.bias", amount=turn.bias.amount))
        if turn.constraint:
            self._notes.append(say("why.note.grammar" if capabilities.grammar else "why.note.no_grammar"))
        if turn.prefill and prefill == turn.prefill:
            self._notes.append(say("why.note.prefill"))

    def _bias_after_doubt(self) -> Bias | None:
        """Returns the bias, less what held the run's call back. The odds would else favour a call that never came."""
        bias = self.turn.bias
        if not (bias and bias.per_doubt and self._backend.capabilities.one_step_bias):
            return bias
        penalty = self._question.held_back_by
        self._notes.append(say("why.note.held_back", penalty=penalty) if penalty else say("why.note.no_doubt"))
        return replace(bias, amount=bias.amount - penalty)

    def _as_odds(self, scores: Scores) -> Odds:
        logprobs = {name: scores.logprobs.get(name, -math.inf) for name in choices_of(self._preset)}
        at_most = frozenset(logprobs).intersection(scores.at_most)
        if all(name in at_most or logprob == -math.inf for name, logprob in logprobs.items()):
            raise WorkbenchError(say("why.nothing_fits"))
        if at_most:
            self._notes.append(say("why.note.bounds", names=sorted(at_most)))
        # The sum falls short of 1 by the choice to think. Bounds can take it past 1, which is no reason to scale.
        total = min(0, log_sum(logprobs.values()))
        shares = {name: min(0, logprob - total) for name, logprob in logprobs.items()}
        return Odds(shares, at_most, tuple(dict.fromkeys(self._notes)))
