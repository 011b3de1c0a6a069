"""Judges a captured round. Unlike a live one, it may lack its ending, its reply, or a part of either."""

from workbench.capture.exchange import Exchange
from workbench.capture.facts.account import Account
from workbench.diagnosis.counts import Limits, Tally
from workbench.diagnosis.endings import judge
from workbench.engine.finishing import finish, settle
from workbench.messages import say
from workbench.parsing.reply import Reply
from workbench.types.record import Ending, Round, Run, Signals
from workbench.types.vocabulary import Code

_SEEMS_WHOLE = ("complete", "stop_sequence", "unknown", "dropped")
_BY_THE_TEXT = ("complete", "stop_sequence", "unknown")


def judge_capture(run: Run, round_: Round, exchange: Exchange, account: Account) -> bool:
    """Finishes the run with this round. Gives whether the capture shows the reply."""
    reply, gave_up = Reply(round_.text, round_.reasoning, round_.tool_calls), ""
    # A reason can come before the text in a body, and must not vouch for half of it.
    if (exchange.cut_off or account.has("cut_off")) and judge(round_.signals, Limits(), reply)[0].cause in _SEEMS_WHOLE:
        round_.signals, gave_up = Signals(broke=say("capture.ending.log_ends")), say("capture.verdict.log_ends")
    ending = (
        account.ending(round_) or _missing_ending(round_, exchange, account) or _hidden_cap(round_, exchange, reply)
    )
    settle(run, round_, ending=ending, stated=account.findings())
    if (
        gave_up
        or account.is_at_odds
        or (not ending and _rests_on_a_guess(round_.ending, exchange, account, run.source))
    ):
        round_.ending.certain = False
        finish(run, gave_up=gave_up)
    has_reply = exchange.response is not None or bool(round_.text) or account.shows_a_reply
    if account.has("nothing_came") and not any(reply.channels().values()):
        _conclude_empty(run)
    elif not has_reply:
        _conclude_without_reply(run, exchange, account)
    elif exchange.gaps or account.has("elision"):
        _conclude_with_gaps(run)
    if account.has("unfinished_json") and round_.ending.cause in _BY_THE_TEXT and (run.usable or not has_reply):
        run.outcome, run.calls, run.data = "truncated", [], None
        run.verdict = say("capture.verdict.unfinished_json")
    return has_reply


def _missing_ending(round_: Round, exchange: Exchange, account: Account) -> Ending | None:
    """A live stream that ends with no reason was dropped. A paste that shows none may only have left it out."""
    signals, budget = round_.signals, round_.budget
    tally = Tally(signals.usage, Limits(budget.cap, budget.window), 0)
    if signals.finish_reason or signals.failure or signals.refusal or signals.broke or tally.at_cap or tally.full:
        return None
    if exchange.response is None:
        shows_its_end = account.has("piece") and not account.has("excerpt", "elision")
    else:
        is_excerpt = not exchange.has_opening and account.has("excerpt")
        shows_its_end = not (is_excerpt or len(exchange.response) in exchange.gaps or account.has("nothing_came"))
    return None if shows_its_end else Ending(cause="unknown", certain=False, evidence=say("capture.ending.not_shown"))


def _hidden_cap(round_: Round, exchange: Exchange, reply: Reply) -> Ending | None:
    """A cut short of the window shows a limit of the server's own only if the request is known to have had no cap."""
    if exchange.request or round_.budget.cap:
        return None
    by_the_window = judge(round_.signals, Limits(window=round_.budget.window), reply)[0]
    return judge(round_.signals, Limits(), reply)[0] if by_the_window.cause == "server_limit" else None


def _rests_on_a_guess(ending: Ending, exchange: Exchange, account: Account, source: str) -> bool:
    """Part of a stream may be all that was copied, and a window that a reporter quotes may not be the one in use."""
    is_in_part = source == "import" and not exchange.broke and (exchange.response is None or not exchange.has_opening)
    return (ending.cause == "dropped" and is_in_part) or (ending.cause == "server_limit" and account.has("window"))


def _conclude_empty(run: Run) -> None:
    """The server's answer is shown, and has no reply in it."""
    if run.rounds[0].ending.cause in _BY_THE_TEXT:
        run.outcome, run.verdict = "failed", say("capture.verdict.nothing_came")


def _conclude_without_reply(run: Run, exchange: Exchange, account: Account) -> None:
    ending = run.rounds[0].ending
    _drop_findings(run, "empty_output")
    run.stages = []
    if ending.cause not in _BY_THE_TEXT:
        wanted = "server_log" if run.rounds[0].signals.failure else "reply"
        run.verdict = _both(run.verdict, say(f"capture.verdict.ask_for_{wanted}"))
        return
    _drop_findings(run, "reason_mismatch")
    run.outcome = "failed"
    if account.has("prompt_dropped"):
        run.verdict = say("capture.verdict.prompt_dropped")
    elif ending.raw:
        run.verdict = say("capture.verdict.only_a_reason", word=ending.raw)
    else:
        run.verdict = say("capture.verdict.only_a_request" if exchange.request else "capture.verdict.no_reply")


def _conclude_with_gaps(run: Run) -> None:
    """A call or JSON with a part left out can be neither trusted nor blamed."""
    if run.rounds[0].ending.cause in _BY_THE_TEXT and run.outcome != "text":
        _drop_findings(run, "unfinished_structure", "schema_violation", "lenient_json", "reason_mismatch")
        run.outcome, run.calls, run.data, run.verdict = "failed", [], None, say("capture.verdict.cannot_check")
    else:
        run.verdict = _both(run.verdict, say("capture.verdict.has_gaps"))


def _drop_findings(run: Run, *codes: Code) -> None:
    for holder in (run, run.rounds[0]):
        holder.findings = [found for found in holder.findings if found.code not in codes]


def _both(first: str, second: str) -> str:
    return say("common.sentences", sentences=[first, second])
