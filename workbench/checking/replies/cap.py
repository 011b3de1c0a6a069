"""The check `cap` asks under which name a cap is obeyed, whether a cut is reported, and if the server has its own."""

from workbench.checking.replies.asking import (
    ask,
    came_as_stream,
    is_reported_cut,
    is_reported_whole,
    other_cap_name,
    require_reply,
    was_hung_up_on,
)
from workbench.checking.session import Session
from workbench.diagnosis.prose import stops_mid_sentence
from workbench.messages import say
from workbench.types.record import Run
from workbench.types.server_check import Conclusion

SMALL_CAP = 12
LONG_REPLY = 270
"""A server's own cap is looked for up to this many tokens, which is just past the common 256."""
STORY = "Write a very long story about a lighthouse keeper, in ten chapters."
"""Even the smallest model writes on and on for this."""

_SLACK = 2
"""Servers differ on whether the first and the last token count towards the cap."""
_NEAR_THE_WINDOW = 8


def check(session: Session) -> Conclusion:
    first = ask(session, STORY, cap=SMALL_CAP, why=say("check.cap.why_small", name=session.cap_name))
    require_reply(first)
    by_name = {session.cap_name: first}
    # If the session has already changed names, the server has refused the other one.
    if not session.other_cap_name:
        other = other_cap_name(session.cap_name)
        request = session.request(STORY, cap=SMALL_CAP)
        request[other] = request.pop(session.cap_name)
        by_name[other] = session.send(request, say("check.cap.why_small", name=other))
    obeyed = [name for name, run in by_name.items() if _is_at_cap(run)]
    if _is_past_cap(first) and not obeyed:
        return _ignored(session, first)
    if obeyed and obeyed[0] != session.cap_name:
        session.other_cap_name = obeyed[0]

    long = _long_reply(session, can_hang_up=came_as_stream(first))
    if evidence := _own_cap(session, long):
        return session.failed(evidence, "server_cap")
    if not obeyed:
        return Conclusion.could_not_test(say("check.cap.too_short", cap=SMALL_CAP))
    capped = [by_name[obeyed[0]]]
    if session.share.requests:
        capped.append(session.ask(STORY, cap=SMALL_CAP, stream=False, why=say("check.cap.why_whole")))
    if doubt := _unreported(session, capped, long):
        return doubt
    session.measure("cap_name", obeyed[0])
    sentences = [say("check.cap.obeyed", names=obeyed, cap=SMALL_CAP), *_other_names(by_name), _how_far(long)]
    return Conclusion.passed(say("common.sentences", sentences=sentences))


def _written(run: Run) -> int:
    """Returns the reply's tokens by the server's count, or else the pieces in which it came."""
    round_ = run.rounds[0]
    told = round_.signals.usage
    return told.completion_tokens if told and told.completion_tokens else len(round_.chunks)


def _is_past_cap(run: Run) -> bool:
    round_ = run.rounds[0]
    told = round_.signals.usage
    if told and told.completion_tokens:
        return told.completion_tokens > SMALL_CAP + _SLACK
    # No word is less than a token.
    return was_hung_up_on(run) or len(f"{round_.reasoning} {round_.text}".split()) > SMALL_CAP + _SLACK


def _is_at_cap(run: Run) -> bool:
    if run.rounds[0].signals.failure or _is_past_cap(run):
        return False
    return is_reported_cut(run) or _written(run) >= SMALL_CAP


def _ignored(session: Session, run: Run) -> Conclusion:
    round_ = run.rounds[0]
    if round_.usage.reasoning_tokens or round_.reasoning:
        # Some services count only the answer towards the cap.
        return Conclusion.could_not_test(say("check.cap.reasoning_past_cap", cap=SMALL_CAP))
    session.ignores_caps = True
    session.measure("cap_name", None)
    evidence = say("check.cap.ignored", cap=SMALL_CAP, tokens=max(_written(run), len(round_.text.split())))
    return Conclusion.failed(evidence, say("check.cap.ignored_fix"))


def _long_reply(session: Session, *, can_hang_up: bool) -> Run:
    """Asks for a long reply. A self-hosted server's cap may be only a default, which shows if no cap is sent."""
    request = session.request(STORY, cap=LONG_REPLY)
    if session.profile.advice == "hosted" or session.profile.output_limit or not can_hang_up:
        return session.send(request, say("check.cap.why_long"))
    del request[session.cap_name]
    return session.send(request, say("check.cap.why_uncapped"), hang_up_at=LONG_REPLY)


def _own_cap(session: Session, long: Run) -> str:
    """Returns the evidence that the server cut the long reply at a limit of its own, if it did."""
    round_ = long.rounds[0]
    told = round_.signals.usage
    written = _written(long)
    asked = round_.request.get(session.cap_name)
    if not is_reported_cut(long) or round_.signals.window_full:
        return ""
    if asked and not (told and told.completion_tokens):
        written = round_.usage.completion_tokens or 0
        if written > asked / 2:  # An estimate cannot tell this from the cap that was sent.
            return ""
    if asked and written >= asked - _SLACK:
        return ""
    window = round_.budget.window
    if window and (round_.usage.prompt_tokens or 0) + written >= window - _NEAR_THE_WINDOW:
        return ""
    if asked:
        return say("check.cap.own_cap", tokens=written, cap=asked)
    return say("check.cap.own_default", tokens=written)


def _unreported(session: Session, capped: list[Run], long: Run) -> Conclusion | None:
    """Returns a conclusion unless each of the capped replies is reported as cut."""
    for run in capped:
        require_reply(run)
        round_ = run.rounds[0]
        way = say("check.streamed" if round_.request["stream"] else "check.not_streamed")
        if _is_past_cap(run):
            evidence = say("check.cap.ignored_one_way", way=way, cap=SMALL_CAP, tokens=_written(run))
            session.ignores_caps = True
            return Conclusion.failed(evidence, say("check.cap.ignored_fix"))
        if is_reported_cut(run):
            continue
        text = round_.reasoning + round_.text
        longer = long.rounds[0].reasoning + long.rounds[0].text
        went_on = bool(text) and longer.startswith(text) and longer.strip() != text.strip()
        if went_on or (_is_at_cap(run) and stops_mid_sentence(text)):
            reason = round_.signals.finish_reason or "null"
            return session.failed(
                say("check.cap.unreported", way=way, cap=SMALL_CAP, reason=reason), "cut_not_reported"
            )
        return Conclusion.could_not_test(say("check.cap.too_short", cap=SMALL_CAP))
    return None


def _other_names(by_name: dict[str, Run]) -> list[str]:
    sentences: list[str] = []
    for name, run in by_name.items():
        if run.rounds[0].signals.failure:
            sentences.append(say("check.cap.name_refused", name=name))
        elif _is_past_cap(run):
            sentences.append(say("check.cap.name_ignored", name=name))
    return sentences


def _how_far(long: Run) -> str:
    if was_hung_up_on(long) or is_reported_whole(long) or is_reported_cut(long):
        return say("check.cap.none_of_its_own", tokens=_written(long))
    return say("check.cap.own_cap_unknown")
