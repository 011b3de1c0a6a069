"""Judges a captured round. Unlike a live one, it may lack its ending, its reply, or a part of either."""

from dataclasses import dataclass

from workbench.backends.apis.stop_words import meaning_of
from workbench.capture.exchange import Exchange
from workbench.capture.facts.account import Account
from workbench.diagnosis.counts import Limits, Tally
from workbench.diagnosis.endings import judge
from workbench.engine.finishing import finish, settle
from workbench.messages import say
from workbench.parsing.reply import Reply
from workbench.types.findings import Code
from workbench.types.record import Ending, Round, Run, Signals
from workbench.types.vocabulary import Cause

_BY_THE_TEXT: tuple[Cause, ...] = ("complete", "stop_sequence", "unknown")


@dataclass
class CapturedRound:
    run: Run
    round: Round
    exchange: Exchange
    account: Account

    @property
    def shows_the_reply(self) -> bool:
        return self.exchange.response is not None or bool(self.round.text) or self.account.shows_a_reply

    def conclude(self) -> None:
        """Finishes the run with this round."""
        run = self.run
        account = self.account
        self._settle()
        goes_by_the_text = self.round.ending.cause in _BY_THE_TEXT
        if account.has("nothing_came") and not any(self._reply.channels().values()):
            if goes_by_the_text:
                run.outcome = "failed"
                run.verdict = say("capture.verdict.nothing_came")
        elif not self.shows_the_reply:
            self._conclude_without_reply()
        elif self.exchange.gaps or account.has("elision"):
            self._conclude_with_gaps()
        if account.has("unfinished_json") and goes_by_the_text and (run.usable or not self.shows_the_reply):
            run.outcome = "truncated"
            run.calls = []
            run.data = None
            run.verdict = say("capture.verdict.unfinished_json")

    @property
    def _reply(self) -> Reply:
        return Reply(self.round.text, self.round.reasoning, self.round.tool_calls)

    def _cause(self, window: int | None = None) -> Cause:
        return judge(self.round.signals, Limits(window=window), self._reply)[0].cause

    def _settle(self) -> None:
        round_ = self.round
        account = self.account
        gave_up = ""
        # A reason can come before the text in a body, and must not vouch for half of it.
        if (self.exchange.cut_off or account.has("cut_off")) and self._cause() in (*_BY_THE_TEXT, "dropped"):
            round_.signals = Signals(broke=say("capture.ending.log_ends"))
            gave_up = say("capture.verdict.log_ends")
        window = round_.budget.window
        round_.budget.window = None if self._window_misleads() else window
        ending = account.ending(round_) or self._missing_ending()
        settle(self.run, round_, ending=ending, stated=account.findings())
        round_.budget.window = window
        if gave_up or account.is_at_odds or (not ending and self._rests_on_a_guess()):
            round_.ending.certain = False
            finish(self.run, gave_up=gave_up)

    def _window_misleads(self) -> bool:
        # A prompt that was trimmed to the window fills it, and cuts no reply.
        if self.account.has("prompt_dropped") and not self.account.has("context_shift"):
            return meaning_of(self.round.signals.finish_reason or "") != "length"
        # A cut short of the window is the server's own only if the request is known to have had no cap.
        cap_is_unknown = not self.exchange.request and not self.round.budget.cap
        return cap_is_unknown and self._cause(self.round.budget.window) == "server_limit"

    def _missing_ending(self) -> Ending | None:
        """A live stream that ends with no reason was dropped. A paste that shows none may only have left it out."""
        signals = self.round.signals
        budget = self.round.budget
        exchange = self.exchange
        has = self.account.has
        tally = Tally(signals.usage, Limits(budget.cap, budget.window), 0)
        if signals.finish_reason or signals.failure or signals.refusal or signals.broke or tally.at_cap or tally.full:
            return None
        if exchange.response is None:
            is_missing = not has("piece") or has("excerpt", "elision")
        else:
            is_excerpt = not exchange.has_opening and has("excerpt")
            is_missing = is_excerpt or len(exchange.response) in exchange.gaps or has("nothing_came")
        return Ending(cause="unknown", certain=False, evidence=say("capture.ending.not_shown")) if is_missing else None

    def _rests_on_a_guess(self) -> bool:
        """Part of a stream may be all that was copied, and a window that is quoted may not be the one in use."""
        exchange = self.exchange
        cause = self.round.ending.cause
        is_in_part = not exchange.broke and (exchange.response is None or not exchange.has_opening)
        return (cause == "dropped" and is_in_part) or (cause == "server_limit" and self.account.has("window"))

    def _conclude_without_reply(self) -> None:
        run = self.run
        ending = self.round.ending
        self._drop_findings("empty_output")
        run.stages = []
        if ending.cause not in _BY_THE_TEXT:
            wanted = "server_log" if self.round.signals.failure else "reply"
            self._add_to_verdict(say(f"capture.verdict.ask_for_{wanted}"))
            return
        self._drop_findings("reason_mismatch")
        run.outcome = "failed"
        if self.account.has("prompt_dropped"):
            run.verdict = say("capture.verdict.prompt_dropped")
        elif ending.raw:
            run.verdict = say("capture.verdict.only_a_reason", word=ending.raw)
        else:
            run.verdict = say("capture.verdict.only_a_request" if self.exchange.request else "capture.verdict.no_reply")

    def _conclude_with_gaps(self) -> None:
        """A call or JSON with a part left out can be neither trusted nor blamed."""
        run = self.run
        if self.round.ending.cause in _BY_THE_TEXT and run.outcome != "text":
            self._drop_findings("unfinished_structure", "schema_violation", "lenient_json", "reason_mismatch")
            run.outcome = "failed"
            run.calls = []
            run.data = None
            run.verdict = say("capture.verdict.cannot_check")
        else:
            self._add_to_verdict(say("capture.verdict.has_gaps"))

    def _drop_findings(self, *codes: Code) -> None:
        for holder in (self.run, self.round):
            holder.findings = [found for found in holder.findings if found.code not in codes]

    def _add_to_verdict(self, sentence: str) -> None:
        self.run.verdict = say("common.sentences", sentences=[self.run.verdict, sentence])
