"""The check `prefill` finds out whether a cut reply can be continued exactly, and in which of the known forms.

The model writes a greedy reply, and is given the start of it back. A form works if the rest then comes to the letter,
or if the rendered prompt ends with that start. Counts catch a server that closes the turn, however the model goes on.
"""

import re
from dataclasses import dataclass, replace
from typing import Literal

from workbench.backends.window.sizes import tokens_seen
from workbench.checking.obstacles import error_text, is_refusal
from workbench.checking.prompts import prompt_of, seen_in
from workbench.checking.session import Session, has_reasoning
from workbench.messages import Message, say
from workbench.types.measured import NO_PREFILL, PREFILL_FORMS
from workbench.types.record import Run
from workbench.types.schemas import Json
from workbench.types.server_check import Conclusion

_MOST_FORMS = 3
REQUESTS = 2 + _MOST_FORMS
TOKENS = 300

_QUESTION = "Describe a lighthouse in a storm, in three long sentences."
_WHOLE_CAP = 28
_START_CAP = 16
_REST_CAP = 10
"""It is below the start's length, so a reply that holds the whole start cannot have written it anew."""
_PROOF_CHARS = 12
"""So many characters of the rest must come again. Later ones may differ, as a cache changes a server's sums."""
_COUNT_SLACK = 2
"""The start may take this many tokens more when it is read than when it was written. Closing a turn takes more."""
_ABOUT_TURNS = re.compile(r"(?i)assistant|role|prefill|prefix|template|last message|final_message")

_Outcome = Literal["same_rest", "rendered", "refused", "closed", "started_over", "reasoned", "lost_space", "unclear"]
_WORKS: tuple[_Outcome, ...] = ("same_rest", "rendered")


@dataclass(frozen=True)
class _Cut:
    """This is a reply that is cut after `start`, and that must go on with `rest`."""

    question: str
    start: str
    rest: str
    most_tokens: int | None = None
    """A prompt that ends with the start has no more tokens than this, if the server's counts tell."""


_KNOWN_CUT = _Cut(
    "Write the English pangram about the fox, twice.",
    "Here it is, written twice as you asked. The quick brown fox jumps over the lazy dog. The quick brown fox",
    " jumps over the lazy dog",
)
"""This stands in for the reply of a model that thinks first, or says too little."""


def check(session: Session) -> Conclusion:
    whole = session.ask(_QUESTION, cap=_WHOLE_CAP, why=say("check_window.why.whole"))
    if failure := whole.rounds[0].signals.failure:
        return Conclusion.could_not_test(say("check_window.prefill.no_reply", error=error_text(failure)))
    cut = _own_cut(session, whole) or _KNOWN_CUT
    tried: list[Message] = []
    outcomes = []
    for form in _forms(session):
        request = _request(session, cut, form)
        name = say(f"check_window.form.{form}")
        run = session.send(request, say("check_window.why.rest", form=name))
        outcome = _outcome(session, cut, run)
        failure = run.rounds[0].signals.failure
        facts = {"form": name, "text": repr(run.rounds[0].text[:60]), "error": error_text(failure) if failure else ""}
        tried.append(say(f"check_window.outcome.{outcome}", **facts))
        if outcome in _WORKS:
            session.measure("prefill", form)
            return Conclusion.passed(_sentences(say("check_window.prefill.works"), tried[-1]))
        outcomes.append(outcome)
    cost = say("check_window.prefill.cost")
    if "unclear" in outcomes:
        session.measure("prefill", None)
        return Conclusion.could_not_test(_sentences(say("check_window.prefill.unproven"), *tried, cost))
    session.measure("prefill", NO_PREFILL)
    evidence = _sentences(say("check_window.prefill.none"), *tried, cost)
    # A server that is known to take a prefill has a setting for it.
    if session.profile.prefill:
        with_advice = session.failed(evidence, "no_prefill", seen_in(session, prompt_of(session, whole)))
        if with_advice.setting:
            return with_advice.model_copy(update={"state": "passed"})
    return Conclusion.passed(evidence)


def _own_cut(session: Session, whole: Run) -> _Cut | None:
    """Returns the model's own reply, cut where a lower cap cuts it or else between two words."""
    text = whole.rounds[0].text
    if has_reasoning(whole) or len(text) < 3 * _PROOF_CHARS:
        return None
    short = session.ask(_QUESTION, cap=_START_CAP, why=say("check_window.why.start")).rounds[0]
    start = short.text.rstrip()
    if text.startswith(start) and _PROOF_CHARS <= len(start) <= len(text) - _PROOF_CHARS:
        cut = _Cut(_QUESTION, start, text[len(start) :])
        usage = short.signals.usage
        seen = tokens_seen(usage)
        if seen and usage and usage.completion_tokens:
            return replace(cut, most_tokens=seen + usage.completion_tokens + _COUNT_SLACK)
        return cut
    start = text[:-_PROOF_CHARS].rpartition(" ")[0].rstrip()
    return _Cut(_QUESTION, start, text[len(start) :]) if len(start) >= _PROOF_CHARS else None


def _forms(session: Session) -> list[str]:
    """Returns the forms to try, that of the server's profile first."""
    own = session.profile.prefill

    def is_not_the_profiles(name: str) -> bool:
        form = PREFILL_FORMS[name]
        return not own or form.message != own.message or bool(form.request) != bool(own.request)

    return sorted(PREFILL_FORMS, key=is_not_the_profiles)[:_MOST_FORMS]


def _request(session: Session, cut: _Cut, form: str) -> Json:
    way = PREFILL_FORMS[form]
    messages = [{"role": "user", "content": cut.question}, {"role": "assistant", "content": cut.start, **way.message}]
    return session.request(messages, cap=_REST_CAP, **way.request)


def _outcome(session: Session, cut: _Cut, run: Run) -> _Outcome:
    round_ = run.rounds[0]
    if failure := round_.signals.failure:
        return "refused" if is_refusal(failure, _ABOUT_TURNS) else "unclear"
    prompt = prompt_of(session, run)
    shown = prompt if prompt and cut.start in prompt else None
    seen = tokens_seen(round_.signals.usage)
    counts_a_new_turn = bool(seen and cut.most_tokens and seen > cut.most_tokens)
    is_closed = not shown.endswith(cut.start) if shown else counts_a_new_turn
    if is_closed:
        return "closed"
    added = round_.text
    if _is_echoed(cut, run):
        added = added.partition(cut.start)[2]
    elif has_reasoning(run):
        return "reasoned"
    elif added.lstrip().startswith(cut.start.lstrip()[:_PROOF_CHARS]):
        return "started_over"
    expected = cut.rest[:_PROOF_CHARS]
    if added.startswith(expected):
        return "same_rest"
    if added.lstrip().startswith(expected.strip()):
        return "lost_space"
    return "rendered" if shown and added.strip() else "unclear"


def _is_echoed(cut: _Cut, run: Run) -> bool:
    """Says whether the server put the start before the rest. One that ignores it makes the model write it again."""
    round_ = run.rounds[0]
    if cut.start not in round_.text:
        return False
    usage = round_.signals.usage
    written = usage.completion_tokens if usage else None
    was_too_long_to_write = bool(cut.most_tokens and written and written <= _REST_CAP)
    return cut is _KNOWN_CUT or was_too_long_to_write


def _sentences(*sentences: Message) -> Message:
    return say("common.sentences", sentences=list(sentences))
