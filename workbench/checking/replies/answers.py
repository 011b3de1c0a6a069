"""The check `answers` asks whether the server answers, streamed and not, alike, and with a turn that ends cleanly."""

from workbench.backends.apis.values import table
from workbench.backends.server.lookups import pick
from workbench.checking.obstacles import CannotTest, Obstacle, error_text
from workbench.checking.replies.asking import (
    answer_of,
    ask_for_answer,
    came_as_stream,
    is_reported_cut,
    is_reported_whole,
    quoted,
    require_reply,
    was_hung_up_on,
)
from workbench.checking.replies.template import template_fault
from workbench.checking.session import Session, has_reasoning
from workbench.fixes.setup import Fault, Seen
from workbench.messages import say
from workbench.types.record import Run
from workbench.types.server_check import Conclusion

_QUESTION = "Say hello, in one short sentence."
_CAP = 96


def check(session: Session) -> Conclusion:
    streamed = ask_for_answer(session, _QUESTION, cap=_CAP, why=say("check.answers.why_streamed"))
    # This comes after a first request, which makes a server such as Ollama load the model.
    if evidence := template_fault(session):
        return _failed(session, evidence, "turn_not_ended", streamed)
    if was_hung_up_on(streamed):
        return _fault_in(session, streamed) or Conclusion.could_not_test(say("check.answers.past_the_cap"))
    whole = _again(session, streamed, stream=False)
    # An error may be a passing one, so it has to repeat itself before it is laid on one of the two ways.
    if _is_worth_repeating(session, streamed, whole):
        streamed = _again(session, streamed, stream=True)
    elif _is_worth_repeating(session, whole, streamed):
        whole = _again(session, whole, stream=False)
    return (
        _one_way_only(session, streamed, whole)
        or _fault_in(session, streamed)
        or _fault_in(session, whole)
        or _compared(session, streamed, whole)
    )


def _is_worth_repeating(session: Session, run: Run, other: Run) -> bool:
    failed_alone = run.rounds[0].signals.failure and not other.rounds[0].signals.failure
    return bool(failed_alone and session.share.requests)


def _again(session: Session, run: Run, *, stream: bool) -> Run:
    request = dict(run.rounds[0].request)
    if not stream:
        request["stream"] = False
        request.pop("stream_options", None)
    return session.send(request, say("check.answers.why_streamed" if stream else "check.answers.why_whole"))


def _one_way_only(session: Session, streamed: Run, whole: Run) -> Conclusion | None:
    """Returns a failure if only one of the two requests got a proper reply. Raises CannotTest if neither did."""
    stream_failure = streamed.rounds[0].signals.failure
    whole_failure = whole.rounds[0].signals.failure
    if stream_failure and whole_failure:
        evidence = say("check.answers.only_errors", error=error_text(whole_failure))
        session.halted_by = Obstacle(evidence, say("check.answers.see_log"))
        raise CannotTest(evidence, session.halted_by.fix)
    if stream_failure:
        return _stream_fault(say("check.answers.stream_error", error=error_text(stream_failure)))
    if whole_failure:
        evidence = say("check.answers.whole_error", error=error_text(whole_failure))
        return Conclusion.failed(evidence, say("check.answers.see_log"))
    require_reply(whole)
    round_ = streamed.rounds[0]
    if not round_.signals.finish_reason and whole.rounds[0].signals.finish_reason:
        return _stream_fault(say("check.answers.stream_has_no_end"))
    require_reply(streamed)
    if not came_as_stream(streamed):
        return _stream_fault(say("check.answers.not_a_stream"))
    return None


def _fault_in(session: Session, run: Run) -> Conclusion | None:
    round_ = run.rounds[0]
    for finding in run.findings:
        if finding.code == "special_token_leak" and finding.channel == "text":
            token = round_.text[finding.start : finding.end]
            # Markers of reasoning that was left in the text are for the check `reasoning`.
            if token in answer_of(run):
                return _failed(session, say("check.answers.token_in_text", token=token), "turn_not_ended", run)
    if is_reported_cut(run) and _ignores_end(session):
        return _failed(session, say("check.answers.ignores_end"), "turn_not_ended", run)
    if is_reported_whole(run) and round_.reasoning.strip() and not round_.text.strip():
        conclusion = _failed(session, say("check.answers.all_reasoning"), "reasoning_in_answer", run)
        conclusion.fix = say("common.sentences", sentences=[say("check_reasoning.no_parser_fix"), conclusion.fix])
        return conclusion
    return None


def _ignores_end(session: Session) -> bool:
    """Says whether the server tells that it is set to write on past the model's end token."""
    lookups = session.profile.facts.get("ignores_end", ())
    return any(pick(lookup, table(session.look_up(lookup.path).json()), session.settings.model) for lookup in lookups)


def _compared(session: Session, streamed: Run, whole: Run) -> Conclusion:
    texts = answer_of(streamed), answer_of(whole)
    if texts[0] != texts[1]:
        return _differing(session, streamed, whole)
    if not (streamed.rounds[0].signals.finish_reason and whole.rounds[0].signals.finish_reason):
        return session.failed(say("check.answers.no_reason"), "cut_not_reported")
    if not (is_reported_whole(streamed) and is_reported_whole(whole)):
        code = "still_thinking" if has_reasoning(whole) and not texts[0] else "did_not_end"
        return Conclusion.could_not_test(say(f"check.answers.{code}", reason=whole.rounds[0].signals.finish_reason))
    if not texts[0]:
        return Conclusion.could_not_test(say("check.answers.empty"))
    return Conclusion.passed(say("check.answers.passed", text=quoted(texts[0])))


def _differing(session: Session, streamed: Run, whole: Run) -> Conclusion:
    """Two replies may differ by chance, even at temperature 0. So the difference has to repeat itself."""
    shown = {"streamed": quoted(answer_of(streamed)), "whole": quoted(answer_of(whole))}
    by_chance = Conclusion.could_not_test(say("check.answers.differs_by_chance", **shown))
    if session.share.requests < 2 or streamed.rounds[0].request.get("temperature") != 0:
        return by_chance
    for first, stream in ((streamed, True), (whole, False)):
        second = _again(session, first, stream=stream)
        require_reply(second)
        if answer_of(second) != answer_of(first):
            return by_chance
    return _stream_fault(say("check.answers.differs", **shown))


def _stream_fault(evidence: str) -> Conclusion:
    return Conclusion.failed(evidence, say("check.answers.stream_fix"))


def _failed(session: Session, evidence: str, fault: Fault, run: Run) -> Conclusion:
    return session.failed(evidence, fault, Seen(reply=run.rounds[0].text))
