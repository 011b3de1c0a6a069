"""The check `stop` asks whether a stop string ends the answer, and whether it leaves the reasoning alone.

Each string is a word of a reply that the model has already given, so the same request is bound to meet it.
"""

import re

from workbench.backends.apis.request import cap_sent
from workbench.checking.obstacles import error_text
from workbench.checking.replies.asking import answer_of, ask_for_answer, is_reported_whole, quoted, require_reply
from workbench.checking.replies.cap import STORY
from workbench.checking.session import Session, has_reasoning
from workbench.messages import say
from workbench.types.record import Run
from workbench.types.server_check import Conclusion

_CAP = 48
_OPENING_CHARS = 120
"""The word is taken from this much of a text's start, which fits in the cap."""
_WORD = re.compile(r"(?<=\S) \w+|(?<=[\u4e00-\u9fff])[\u4e00-\u9fff]{2}")
"""This matches a word with the space before it, or two Chinese characters, but neither at the very start."""


def check(session: Session) -> Conclusion:
    if "stop" in session.profile.lacks:
        return Conclusion.could_not_test(say("check.stop.not_taken"))
    if not any(map(_word_of_answer, _earlier(session))):
        require_reply(ask_for_answer(session, STORY, cap=_CAP, why=say("check.stop.why_baseline")))
    in_answer = _in_answer(session)
    if in_answer.state == "failed":
        return in_answer
    in_reasoning = _in_reasoning(session)
    if in_reasoning is None:
        return in_answer
    if in_reasoning.state != "passed":
        return in_reasoning
    evidence = say("common.sentences", sentences=[in_answer.evidence, in_reasoning.evidence])
    return Conclusion(state=in_answer.state, evidence=evidence)


def _earlier(session: Session) -> list[Run]:
    """Returns the streamed runs so far that had no stop string, those with the longest answer first."""
    requests = [(run, run.rounds[0].request) for run in session.runs]
    runs = [run for run, request in requests if request.get("stream") and "stop" not in request]
    return sorted(runs, key=lambda run: len(answer_of(run)), reverse=True)


def _word_in(text: str, elsewhere: str) -> str:
    """Returns an early word that stands neither `elsewhere` nor earlier in the text, or an empty text."""
    for match in _WORD.finditer(text[:_OPENING_CHARS]):
        if text.index(match[0]) == match.start() and match[0] not in elsewhere:
            return match[0]
    return ""


def _word_of_answer(run: Run) -> str:
    round_ = run.rounds[0]
    answer = answer_of(run)
    return _word_in(answer, round_.reasoning + round_.text.removesuffix(answer) if has_reasoning(run) else "")


def _with_stop(session: Session, baseline: Run, word: str, cap: int) -> Run:
    sent = baseline.rounds[0].request
    fields = {name: sent[name] for name in ("chat_template_kwargs",) if name in sent}
    return session.ask(sent["messages"], cap=cap, why=say("check.stop.why", stop=repr(word)), stop=[word], **fields)


def _in_answer(session: Session) -> Conclusion:
    baseline = next(filter(_word_of_answer, _earlier(session)), None)
    if baseline is None:
        return Conclusion.could_not_test(say("check.stop.no_words"))
    word = _word_of_answer(baseline)
    cap = _CAP
    if has_reasoning(baseline):
        before = baseline.rounds[0]
        cap = cap_sent(before.request) or before.usage.completion_tokens or _CAP
    run = _with_stop(session, baseline, word, cap)
    signals = run.rounds[0].signals
    if signals.failure:
        return Conclusion.could_not_test(say("check.stop.refused", error=error_text(signals.failure)))
    require_reply(run)
    answer = answer_of(run)
    if word in answer:
        code = "left_in" if answer.endswith(word) and is_reported_whole(run) else "ignored"
        return session.failed(say(f"check.stop.{code}", stop=repr(word), text=quoted(answer)), "stops_ignored")
    expected = answer_of(baseline).partition(word)[0].strip()
    if is_reported_whole(run) and (answer == expected or signals.matched_stop == word):
        return Conclusion.passed(say("check.stop.obeyed", stop=repr(word), text=quoted(answer)))
    return Conclusion.could_not_test(say("check.stop.not_met", stop=repr(word)))


def _in_reasoning(session: Session) -> Conclusion | None:
    """Returns None where no reply had reasoning in a field of its own."""
    for baseline in _earlier(session):
        before = baseline.rounds[0]
        if word := _word_in(before.reasoning, before.text):
            break
    else:
        return None
    if not session.share.requests:
        return Conclusion.could_not_test(say("check.obstacle.over_plan"))
    run = _with_stop(session, baseline, word, _CAP)
    require_reply(run)
    round_ = run.rounds[0]
    if word in round_.reasoning.rstrip().removesuffix(word):
        return Conclusion.passed(say("check.stop.spares_reasoning", stop=repr(word)))
    if round_.text.strip() or not is_reported_whole(run):
        return Conclusion.could_not_test(say("check.stop.not_met", stop=repr(word)))
    evidence = say("check.stop.cuts_reasoning", stop=repr(word))
    if session.profile.stops_cut_reasoning:
        return Conclusion.passed(say("check.stop.by_design", evidence=evidence, server=session.profile.title))
    return session.failed(evidence, "stops_in_reasoning")
