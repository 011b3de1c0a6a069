"""This module puts together all that one template teaches, as a `ModelFormat`."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from workbench.formats.call_format import SAMPLE, CallFormat
from workbench.formats.learning.calls import NAME, learn_calls, writes_alike
from workbench.formats.learning.described import described_format
from workbench.formats.learning.probes import ANSWER, CALLS, EOS, NAMES, SYSTEM, Prober, answer
from workbench.formats.learning.reasoning import learn_reasoning
from workbench.formats.model_format import ModelFormat
from workbench.formats.patterns import Markers, atoms, is_marker, markers_in, shared_end
from workbench.formats.templates import sandbox
from workbench.messages import say
from workbench.types.errors import InputError

_SHORTEST_END = 3


def learn(source: str, template_args: Mapping[str, Any] | None = None) -> ModelFormat:
    """Returns what a chat template teaches. Raises InputError if it does not compile, or is too slow or large."""
    learnt = _learnt(source, json.dumps(template_args or {}, default=str))
    if isinstance(learnt, str):
        raise InputError(learnt)
    return learnt


@lru_cache(maxsize=64)
def _learnt(source: str, template_args: str) -> ModelFormat | str:
    """Returns the format, or why the template is refused. That is cached too, since it may have taken seconds."""
    try:
        sandbox.check(source)
        prober = Prober(source, json.loads(template_args))
        if prober.prompt():
            return _Lesson(prober).read()
        problem = say("formats.refuses_chat", cause=prober.refusal) if prober.refusal else say("formats.shows_no_chat")
        return ModelFormat(problems=(problem,))
    except InputError as error:
        return str(error)


def _turn_ends(prober: Prober, after_answer: str, calling: str) -> tuple[str, str]:
    """Returns what ends a turn, and what ends a turn of calls if that is another marker.

    `after_answer` is what the template writes after an answer in words, and `calling` is a rendered turn of calls.
    """
    if not after_answer.strip():
        # Some templates end an answer only once another turn follows.
        later = atoms(prober.between_turns().partition(ANSWER)[2])
        starts = ("".join(later[:count]) for count in range(len(later), 0, -1))
        return next((start for start in starts if calling.endswith(start)), ""), ""
    shared = shared_end(after_answer, calling or after_answer)
    if shared.strip():
        # The model's end token may follow the marker that ends every turn.
        cue_markers = markers_in(prober.cue)
        usual = cue_markers[0] if cue_markers else EOS
        if markers_in(shared)[-2:] == [usual, EOS]:
            return shared[shared.rindex(usual) :], ""
        return _from_last_marker(shared), ""
    calls_end = _from_last_marker(calling)
    if not is_marker(calls_end.strip()):
        calls_end = ""
    return _from_last_marker(after_answer), calls_end


def _from_last_marker(text: str) -> str:
    markers = markers_in(text)
    if not markers:
        return text
    return text[text.rindex(markers[-1]) :]


def _between_outer_markers(reply: str) -> CallFormat | None:
    """Returns a format of only the reply's outer markers. The parser reads every payload it knows between any two."""
    parts = atoms(reply)
    if not parts or not is_marker(parts[0]):
        return None
    closer = parts[-1] if is_marker(parts[-1]) else ""
    return replace(CallFormat.between(parts[0], closer, several=False), name=NAME)


class _Lesson:
    """This reads a format off the turns that one template renders."""

    def __init__(self, prober: Prober) -> None:
        self.prober = prober
        self.reasoning, self.after_reasoning = learn_reasoning(prober)
        self.in_words = prober.after_question(answer())
        self.calling = prober.calling(CALLS[:1])
        self.calling_twice = prober.calling(CALLS)
        after_answer = self.in_words.rpartition(ANSWER)[2]
        self.turn_end, self.calls_end = _turn_ends(prober, after_answer, self.calling_twice or self.calling)

    def read(self) -> ModelFormat:
        prober = self.prober
        calls = self._rendered_format() if self.calling else described_format(prober.prompt(), prober.source)
        around_answer = Markers()
        if ANSWER in self.in_words:
            around_answer = Markers(*self._reply(self.in_words).split(ANSWER, 1))
        example = None
        if calls:
            example = self._reply(prober.calling([SAMPLE])) or calls.sample
        learnt = ModelFormat(
            calls=calls,
            example=example,
            reasoning=self.reasoning,
            opens_reasoning=bool(self.reasoning and prober.cue.rstrip().endswith(self.reasoning.opener)),
            answer=around_answer.stripped() if around_answer.opener.strip() else Markers(),
            after_reasoning=self.after_reasoning.removesuffix(around_answer.opener).strip(),
            end_of_turn=self._end_of_turn(),
            takes_tools=NAMES[0] in prober.prompt(),
            takes_system=SYSTEM in prober.prompt(system=True),
            takes_calls=bool(self.calling),
            system_hides_format=bool(calls and not self.calling and self._only_without_system(calls.opener)),
        )
        return replace(learnt, problems=tuple(self._problems(learnt)))

    def _only_without_system(self, text: str) -> bool:
        return text in self.prober.prompt() and text not in self.prober.prompt(system=True)

    def _reply(self, turn: str) -> str:
        """Returns what the model itself writes in a turn, less an empty reasoning block and the turn's end."""
        ending = self.calls_end if self.calls_end and ANSWER not in turn else self.turn_end
        reply = self.prober.reply(turn).removesuffix(ending)
        for marker in self.reasoning or ():
            reply = reply.lstrip().removeprefix(marker)
        return reply.strip()

    def _rendered_format(self) -> CallFormat | None:
        one_call = self._reply(self.calling)
        form = learn_calls(self.prober, one_call, self._reply(self.calling_twice))
        if form is None:
            form = _between_outer_markers(one_call)
        calls_end = self.calls_end.strip()
        if form and calls_end not in self.turn_end:
            return replace(form, end=calls_end)
        return form

    def _end_of_turn(self) -> str:
        markers = markers_in(self.turn_end)
        end = markers[0] if markers else self.turn_end.strip()
        could_be_prose = end[:1].isalnum() or len(end) < _SHORTEST_END
        return "" if end == EOS or could_be_prose else end

    def _problems(self, learnt: ModelFormat) -> Iterator[str]:
        prober = self.prober
        calls = learnt.calls
        if not learnt.takes_tools:
            yield say("formats.shows_no_tools")
        if not learnt.takes_system:
            yield say("formats.takes_no_system")
        if calls is None:
            yield say("formats.calls_not_understood" if learnt.takes_calls else "formats.teaches_no_calls")
        elif not learnt.takes_calls:
            yield say("formats.only_describes")
            if learnt.system_hides_format:
                yield say("formats.system_hides_format")
        elif calls.declared or not writes_alike(prober, calls):
            yield say("formats.values_not_understood")
