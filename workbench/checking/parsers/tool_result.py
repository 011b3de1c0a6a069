"""The check `tool_result`: does a tool's result reach the model in the next turn?

The call is made up, so the model need not be able to write one. Its result holds a code, which is looked for in the
prompt and in the reply. Failing both, a longer result must make for a longer prompt.
"""

from workbench.checking.obstacles import error_text
from workbench.checking.parsers.calling import QUESTION, TOOLS, is_about_tools, refusal_of, turns_of_a_call
from workbench.checking.prompts import has_grown, prompt_of, seen_in, tokens_read
from workbench.checking.session import Session
from workbench.messages import say
from workbench.types.record import Run
from workbench.types.rounds import Failure
from workbench.types.server_check import Conclusion

_CODE = "4729"
_RESULT = f"Storm number {_CODE} is over the city."
_LONGER_RESULT = _RESULT + " It brings rain, hail, wind, thunder and fog." * 4
_CAP = 24
REQUESTS = 3
TOKENS = REQUESTS * (200 + _CAP)


def check(session: Session) -> Conclusion:
    run = _ask(session, _RESULT, _CAP, say("check_tool_result.why.result"))
    round_ = run.rounds[0]
    if failure := refusal_of(run):
        return _after_refusal(session, failure)
    if _CODE in round_.text + round_.reasoning:
        return Conclusion.passed(say("check_tool_result.in_reply"))
    prompt = prompt_of(session, run)
    if prompt and _CODE in prompt:
        return Conclusion.passed(say("check_tool_result.in_prompt"))
    if prompt:
        return session.failed(say("check_tool_result.not_in_prompt"), "results_not_in_prompt", seen_in(session, prompt))
    if round_.signals.failure:
        return Conclusion.could_not_test(say("check_tools.error", error=error_text(round_.signals.failure)))
    return _by_counts(session, run)


def _ask(session: Session, result: str, cap: int, why: str) -> Run:
    return session.ask(turns_of_a_call(session, result), cap=cap, why=why, tools=TOOLS)


def _without_the_call(session: Session) -> Run:
    return session.ask(QUESTION, cap=1, why=say("check_tool_result.why.without"), tools=TOOLS)


def _after_refusal(session: Session, failure: Failure) -> Conclusion:
    """The result is to blame only if the server takes the same tools without it."""
    error = error_text(failure)
    if not _without_the_call(session).rounds[0].signals.failure:
        return session.failed(
            say("check_tool_result.refused", error=error), "results_not_in_prompt", seen_in(session, None)
        )
    if not is_about_tools(failure):
        return Conclusion.could_not_test(say("check_tools.error", error=error))
    refused = session.failed(say("check_tool_result.no_tools", error=error), "tools_refused", seen_in(session, None))
    return refused.model_copy(update={"state": "could_not_test"})


def _by_counts(session: Session, run: Run) -> Conclusion:
    tokens = tokens_read(run)
    if not tokens:
        return Conclusion.could_not_test(say("check_tool_result.unknown"))
    longer = _ask(session, _LONGER_RESULT, 1, say("check_tool_result.why.longer"))
    grown = has_grown(session, run, longer)
    if grown is None and tokens_read(longer) == tokens:
        _without_the_call(session)  # Its count shows whether this server's counts mean anything.
        grown = has_grown(session, run, longer)
    if grown is None:
        return Conclusion.could_not_test(say("check_tool_result.unknown"))
    if grown:
        return Conclusion.passed(say("check_tool_result.counted", before=tokens, after=tokens_read(longer)))
    return session.failed(
        say("check_tool_result.not_counted", tokens=tokens), "results_not_in_prompt", seen_in(session, None)
    )
