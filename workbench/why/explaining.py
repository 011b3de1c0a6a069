"""This module explains a choice: it leaves out one part of the prompt at a time, and weighs the choices again."""

import json
import math
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from threading import Event

from workbench.backends.protocol import Backend, Progress
from workbench.messages import say
from workbench.types.errors import InputError, WorkbenchError, about
from workbench.types.prefix import shared_length
from workbench.types.preset import Preset
from workbench.why import summary
from workbench.why.odds import Weighing, choices_of, weigh
from workbench.why.parts import emptied, parts_of, without
from workbench.why.values import Explanation, Odds, Part, Question

MOST_PARTS = 500
"""Each part costs a reading of the prompt from there on. With more parts than this, only the odds are given."""
_TOKENS_FOR_A_WALK = 30
"""The few single steps from the prompt's end to a tool's name take about as long as reading this many tokens."""


@dataclass(frozen=True)
class _Trial:
    part: Part
    shared: int
    """How many characters the prompt without the part shares with the whole one, from the start."""
    tokens: int
    """About how many tokens must be read. It is 0 if the model never sees the part."""


def explain(
    question: Question, expected: str, backend: Backend, stop: Event, parts: Sequence[Part] | None = None
) -> Iterator[Progress | Explanation]:
    """Yields the explanation so far, once the odds are known and after each part. The last one is final.

    With `parts`, only those are tried.
    If it is stopped before the odds are known, there is none. Raises WorkbenchError, saying what is missing.
    """
    choices = choices_of(question.preset)
    if expected not in choices:
        raise InputError(about("expect", say("why.unknown_choice", name=expected, names=choices)))
    odds = yield from weigh(question, backend, stop)
    if odds:
        to_try = parts_of(question.preset) if parts is None else list(parts)
        yield from _Inquiry(question, expected, odds, to_try, backend, stop).events()


def final(events: Iterable[object]) -> Explanation:
    """Runs `explain` to its end. Raises WorkbenchError if it was stopped before it had anything to show."""
    found = None
    for event in events:
        if isinstance(event, Explanation):
            found = event
    if not found:
        raise WorkbenchError(say("why.stopped_early"))
    return found


class _Inquiry:
    def __init__(
        self, question: Question, expected: str, odds: Odds, parts: list[Part], backend: Backend, stop: Event
    ) -> None:
        self._question = question
        self._backend = backend
        self._stop = stop
        chosen = question.made[0] if question.made else odds.likeliest
        others = [name for name in odds.choices if name != expected]
        rival = chosen if chosen in others else others[0]
        self._parts = parts
        self._effects: dict[Part, float] = {}
        self._found = Explanation(chosen=chosen, expected=expected, rival=rival, odds=odds)
        self._notes = summary.notes(self._found, question)

    def events(self) -> Iterator[Progress | Explanation]:
        found = self._found
        if verdict := summary.beyond_the_prompt(found):
            yield replace(found, summary=verdict, notes=self._notes)
            return
        if bounded := sorted({found.expected, found.rival} & found.odds.at_most):
            yield replace(self._so_far(), summary=say("why.summary.only_bounded", names=bounded))
            return
        if len(self._parts) > MOST_PARTS:
            too_many = say("why.summary.too_many", count=len(self._parts), limit=MOST_PARTS)
            yield replace(self._so_far(), summary=too_many)
            return
        yield self._so_far()
        yield from self._try_all()
        found = self._so_far()
        found = replace(found, stopped=self._stop.is_set() and bool(found.unmeasured))
        yield replace(found, summary=summary.summed_up(found))

    def _try_all(self) -> Iterator[Progress | Explanation]:
        trials = self._trials()
        total = sum(trial.tokens for trial in trials)
        done = 0
        began = time.monotonic()
        for number, trial in enumerate(trials, 1):
            if self._stop.is_set():
                return
            if not trial.tokens:
                self._effects[trial.part] = 0
                continue
            if done:
                minutes = math.ceil((time.monotonic() - began) / done * (total - done) / 60)
                yield Progress(say("why.leaving_out", number=number, count=len(trials), minutes=minutes), done / total)
            else:
                yield Progress(say("why.starting", count=len(trials), tokens=total), 0)
            try:
                yield from self._measure(trial.part)
            except WorkbenchError as error:
                # What was measured is kept. A backend that has failed is not asked again.
                self._notes.append(str(error))
                return
            done += trial.tokens
            yield self._so_far()

    def _trials(self) -> list[_Trial]:
        """Returns the trials from the prompt's end to its start, so that each finds all before its part cached."""
        whole = _as_text(Weighing(self._question, self._backend))
        trials = []
        for part in self._parts:
            if self._stop.is_set():
                break
            try:
                weighing = self._without(part)
            except InputError as error:
                self._notes.append(str(error))
                continue
            text = _as_text(weighing)
            shared = shared_length(whole, text)
            unread = round(weighing.rendered.tokens * (1 - shared / len(text)))
            trials.append(_Trial(part, shared, 0 if text == whole else unread + _TOKENS_FOR_A_WALK))
        return sorted(trials, key=lambda trial: -trial.shared)

    def _without(self, part: Part) -> Weighing:
        try:
            return self._weighing(without, part)
        except InputError:
            if part.kind != "message":
                raise
            return self._weighing(emptied, part)

    def _weighing(self, edit: Callable[[Preset, Part], Preset], part: Part) -> Weighing:
        return Weighing(replace(self._question, preset=edit(self._question.preset, part)), self._backend)

    def _odds_without(self, part: Part) -> Generator[Progress, None, Odds | None]:
        try:
            return (yield from self._without(part).odds(self._stop))
        except WorkbenchError:
            if part.kind != "message":
                raise
            # A server's template can refuse roles that no longer alternate, and only the request shows that.
            return (yield from self._weighing(emptied, part).odds(self._stop))

    def _measure(self, part: Part) -> Generator[Progress]:
        found = self._found
        odds = yield from self._odds_without(part)
        if not odds or {found.expected, found.rival} & odds.at_most:
            return
        effect = odds.lead(found.expected, found.rival) - found.odds.lead(found.expected, found.rival)
        if math.isfinite(effect):
            self._effects[part] = effect

    def _so_far(self) -> Explanation:
        measured = [replace(part, effect=effect) for part, effect in self._effects.items()]
        return replace(
            self._found,
            parts=sorted(measured, key=lambda part: -abs(part.effect or 0)),
            unmeasured=[part for part in self._parts if part not in self._effects],
            notes=list(dict.fromkeys(self._notes)),
        )


def _as_text(weighing: Weighing) -> str:
    """Returns the prompt. Where the backend cannot show it, the tools and then the messages stand for it."""
    return weighing.rendered.text or json.dumps([weighing.turn.tools, weighing.turn.messages], ensure_ascii=False)
