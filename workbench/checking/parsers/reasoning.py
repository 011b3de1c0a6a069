"""The check `reasoning`: is thinking kept apart from the answer, streamed and not?

The start of a thought already shows where the server puts it, so the cap is small. Only a cut reply that shows nothing
gets more room, since a thought that the template opened may have no marker until it ends. A model that does not
think is made to, where the server takes a grammar.
"""

import json
from dataclasses import dataclass
from typing import Any, Literal

from workbench.checking.obstacles import error_text
from workbench.checking.prompts import prompt_of, seen_in
from workbench.checking.session import Session
from workbench.diagnosis.answer import joined
from workbench.engine.reader import AnswerReader
from workbench.formats.builtin import REASONING, THINK
from workbench.formats.in_use import model_format
from workbench.formats.patterns import Markers
from workbench.messages import say
from workbench.parsing.reader import read
from workbench.types.record import Run
from workbench.types.schemas import shortened
from workbench.types.server_check import Conclusion

_QUESTION = "17+25? Give only the number."
_SHORT_CAP = 16
_FORCED_CAP = 48
_LONG_CAP = 384
REQUESTS = 3
TOKENS = 3 * 30 + _SHORT_CAP + 2 * _LONG_CAP

_Place = Literal["apart", "in_answer", "opened_by_template", "other_markers", "holds_answer", "nowhere"]
"""- in_answer, opened_by_template: the thought is in the answer, with its markers or after the prompt's opener.
- other_markers: the field for reasoning still holds the model's markers, so the parser looks for others.
- holds_answer: the reply ended, and all of it is in that field.
"""


@dataclass(frozen=True)
class _Thought:
    run: Run
    place: _Place

    @property
    def is_misplaced(self) -> bool:
        return self.place not in ("apart", "nowhere")

    @property
    def written(self) -> str:
        round_ = self.run.rounds[0]
        return round_.text if self.place in ("in_answer", "opened_by_template") else round_.reasoning


def check(session: Session) -> Conclusion:
    first = session.ask(_QUESTION, cap=_SHORT_CAP, why=say("check_reasoning.why.streamed"))
    if failure := first.rounds[0].signals.failure:
        return Conclusion.could_not_test(say("check_tools.error", error=error_text(failure)))
    prompt = prompt_of(session, first)
    markers = _known_markers(session)
    streamed = _Thought(first, _place_in(first, markers, prompt))
    cap = _SHORT_CAP
    if streamed.place == "nowhere" and not prompt and first.rounds[0].ending.cause == "max_tokens":
        cap = _LONG_CAP
        longer = session.ask(_QUESTION, cap=cap, why=say("check_reasoning.why.longer"))
        streamed = _Thought(longer, _place_in(longer, markers, prompt))
    if streamed.is_misplaced:
        return _failed(session, streamed, prompt)
    if streamed.place == "nowhere":
        return _by_a_forced_thought(session, prompt)

    again = session.ask(_QUESTION, cap=cap, why=say("check_reasoning.why.unstreamed"), stream=False)
    whole = _Thought(again, _place_in(again, markers, prompt))
    if whole.is_misplaced and cap == _SHORT_CAP and again.rounds[0].ending.cause == "max_tokens":
        # Some sound parsers set a thought apart only once it is closed, unless it is streamed.
        again = session.ask(_QUESTION, cap=_LONG_CAP, why=say("check_reasoning.why.longer"), stream=False)
        whole = _Thought(again, _place_in(again, markers, prompt))
    if whole.place == "apart":
        return Conclusion.passed(say("check_reasoning.passed"))
    if whole.is_misplaced and again.rounds[0].ending.cause == "complete":
        return _failed(session, whole, prompt)
    return Conclusion.could_not_test(say("check_reasoning.only_streamed"))


def _by_a_forced_thought(session: Session, prompt: str | None) -> Conclusion:
    """Has a grammar write the thought that the model did not, if the chat template is one for a model that thinks."""
    untested = Conclusion.could_not_test(say("check_reasoning.no_thought"))
    markers = _taught_markers(session)
    parting = session.profile.parts_reasoning
    if not markers or not prompt or not session.profile.takes_grammar:
        return untested
    _, _, after_question = prompt.rpartition(_QUESTION)
    if markers.closer in after_question:  # Thinking is switched off, and no parser then looks for a thought.
        return untested
    grammar = "root ::= " + json.dumps(markers.around("Add.") + "42", ensure_ascii=False)

    def forced(why: str, **fields: Any) -> _Thought:
        run = session.ask(_QUESTION, cap=_FORCED_CAP, why=why, grammar=grammar, **fields)
        return _Thought(run, _place_in(run, (markers,), prompt))

    streamed = forced(say("check_reasoning.why.forced"))
    if streamed.place == "apart" and forced(say("check_reasoning.why.unstreamed"), stream=False).place == "apart":
        return Conclusion.passed(say("check_reasoning.passed_forced"))
    # The set-up is to blame only if the server can part these markers when a request tells it to.
    if streamed.place == "in_answer" and forced(say("check_reasoning.why.parted"), **parting).place == "apart":
        return _failed(session, streamed, prompt)
    return untested


def _taught_markers(session: Session) -> Markers | None:
    taught = model_format(None, session.backend.model).reasoning
    return taught.stripped() if taught and taught.opener and taught.closer else None


def _known_markers(session: Session) -> tuple[Markers, ...]:
    taught = _taught_markers(session)
    return (taught, *REASONING) if taught else REASONING


def _place_in(run: Run, markers: tuple[Markers, ...], prompt: str | None) -> _Place:
    round_ = run.rounds[0]
    reading = read(joined(run.rounds), AnswerReader.for_run(run).rules_for(run))
    if reading.layout.reasoning:
        return "in_answer"
    has_text = bool(round_.text.strip())
    thought = round_.reasoning.strip()
    openers = tuple(pair.opener for pair in markers if pair.opener)
    prompt_opens_thought = (prompt or "").rstrip().endswith(openers)
    if not thought and not round_.usage.reasoning_tokens:
        return "opened_by_template" if has_text and prompt_opens_thought else "nowhere"
    if has_text or not thought:
        return "apart"
    # Sound parsers have been known to leave `<think>` at the head of the field, so that one proves nothing.
    if any(pair.opener and pair != THINK and thought.startswith(pair.opener) for pair in markers):
        return "other_markers"
    # A model that never closes the thought which its prompt opened has itself given no answer.
    return "holds_answer" if round_.ending.cause == "complete" and not prompt_opens_thought else "apart"


def _failed(session: Session, thought: _Thought, prompt: str | None) -> Conclusion:
    evidence = say(f"check_reasoning.{thought.place}", reply=shortened(" ".join(thought.written.split())))
    if not thought.run.rounds[0].request.get("stream"):
        evidence = say("common.sentences", sentences=[evidence, say("check_reasoning.when_unstreamed")])
    conclusion = session.failed(evidence, "reasoning_in_answer", seen_in(session, prompt, _closed(thought.written)))
    if thought.place == "holds_answer":
        conclusion.fix = say("common.sentences", sentences=[say("check_reasoning.no_parser_fix"), conclusion.fix])
    return conclusion


def _closed(thought: str) -> str:
    """Returns a cut thought with its closer, since some families are known by that."""
    opened = (pair for pair in REASONING if pair.opener in thought and pair.closer not in thought)
    return thought + "".join(pair.closer for pair in opened)
