"""This module gathers the evidence on a captured round, from which `engine/finishing.py` concludes the run.

Unlike a live round, a captured one may lack its ending, its reply, or a part of either.
"""

from dataclasses import dataclass
from functools import cached_property

from workbench.backends.apis.registry import is_request
from workbench.backends.apis.request import stops_sent, tools_sent
from workbench.backends.apis.stop_words import NO_REASON, meaning_of
from workbench.capture.complaints import Told, disputes_the_reply, told_by, told_in, topic_of
from workbench.capture.exchange import Exchange
from workbench.capture.facts.evidence import PasteEvidence
from workbench.diagnosis.counts import Limits, Tally
from workbench.diagnosis.endings import judge
from workbench.diagnosis.faults import all_codes
from workbench.diagnosis.prose import stops_mid_sentence
from workbench.diagnosis.reported import JUDGED_BY_TEXT
from workbench.engine.finishing import finish, judge_round
from workbench.messages import say
from workbench.parsing.reply import Reply
from workbench.prompt.estimate import estimate
from workbench.types.record import Run
from workbench.types.rounds import Ending, Reported, Round, Signals
from workbench.types.vocabulary import Cause


@dataclass
class CapturedRound:
    """This is a round with the exchange that it was read from, and what the words around that exchange say."""

    round: Round
    exchange: Exchange
    evidence: PasteEvidence

    @property
    def shows_the_reply(self) -> bool:
        is_left_out = self.exchange.logged and self.exchange.logged.lacks_reply
        has_body = self.exchange.response is not None and not is_left_out
        return has_body or bool(self.round.text) or self.evidence.shows_a_reply

    def add_to(self, run: Run) -> None:
        """Writes the evidence into the round, adds the round to the run, and has the run finished."""
        round_ = self.round
        if self._log_hides_the_ending():
            round_.signals = Signals(broke=say("capture.ending.log_ends"))
            run.gave_up = say("capture.verdict.log_ends")
        self._set_ending(is_doubtful=bool(run.gave_up) or self.evidence.is_at_odds)
        round_.kept = (0, len(round_.text))
        round_.findings += self.evidence.findings()
        round_.reported = self._reported(run)
        run.rounds.append(round_)
        finish(run)
        is_unexplained = run.outcome == "failed" or (self._told.code == "code_fence" and not self.shows_the_reply)
        shows_no_fault = is_unexplained and round_.ending.cause in JUDGED_BY_TEXT
        if shows_no_fault and self._told.code and self._told.code not in all_codes(run):
            round_.findings += self._told.findings()
            finish(run)

    @property
    def _reply(self) -> Reply:
        return Reply(self.round.text, self.round.reasoning, self.round.tool_calls)

    def _cause(self, window: int | None = None) -> Cause:
        """Returns the cause that the round's signals alone give."""
        ending, _ = judge(self.round.signals, Limits(window=window), self._reply)
        return ending.cause

    def _log_hides_the_ending(self) -> bool:
        """Says whether the log stops too soon to show how the reply ended.

        In a body, the finish reason may stand before the text. A "stop" then does not prove that the text which the log
        shows is whole.
        """
        is_cut_off = self.exchange.cut_off or self.evidence.has("cut_off")
        return is_cut_off and self._cause() in (*JUDGED_BY_TEXT, "dropped")

    def _set_ending(self, *, is_doubtful: bool) -> None:
        round_ = self.round
        window = round_.budget.window
        if self._window_misleads():
            round_.budget.window = None
        stated = self.evidence.ending(round_.signals) or self._missing_ending()
        judge_round(round_, estimate, stated)
        round_.budget.window = window
        if is_doubtful or (not stated and self._rests_on_a_guess()):
            round_.ending.certain = False

    def _window_misleads(self) -> bool:
        """Says whether the ending is better judged without the window."""
        # A prompt that was trimmed to the window fills it, and cuts no reply.
        if self.evidence.has("prompt_dropped") and not self.evidence.has("context_shift"):
            return meaning_of(self.round.signals.finish_reason or "") != "length"
        # A cut short of the window is the server's own only if the request is known to have had no cap.
        may_hide_a_cap = not self.exchange.request or bool(self.exchange.logged)
        cap_is_unknown = may_hide_a_cap and not self.round.budget.cap
        return cap_is_unknown and self._cause(self.round.budget.window) == "server_limit"

    def _missing_ending(self) -> Ending | None:
        """Returns an unknown ending where the paste may only have left it out. A live stream would count as dropped."""
        if self._shows_an_ending() or not self._may_omit_the_end():
            return None
        if self._may_have_stopped_while_thinking():
            return Ending(cause="stop_sequence", certain=False, evidence=say("capture.stated.stop_in_reasoning"))
        return Ending(cause="unknown", certain=False, evidence=say("capture.ending.not_shown"))

    def _may_have_stopped_while_thinking(self) -> bool:
        """Says whether a request with stop strings got reasoning that breaks off, and no answer."""
        round_ = self.round
        has_answer = round_.text.strip() or round_.tool_calls
        return bool(stops_sent(round_.request)) and not has_answer and stops_mid_sentence(round_.reasoning)

    def _shows_an_ending(self) -> bool:
        signals = self.round.signals
        is_not_recorded = self.exchange.logged and signals.finish_reason == NO_REASON
        has_reason = signals.finish_reason and not is_not_recorded
        if has_reason or signals.failure or signals.refusal or signals.broke:
            return True
        budget = self.round.budget
        tally = Tally(signals.usage, Limits(budget.cap, budget.window), 0)
        return tally.at_cap or tally.full

    def _may_omit_the_end(self) -> bool:
        """Says whether the reply's end may be missing only from the paste, and not from what the server sent."""
        exchange = self.exchange
        evidence = self.evidence
        if exchange.response is None:
            return not evidence.has("piece") or evidence.has("excerpt", "elision")
        if exchange.logged:
            return True  # Not every log records the finish reason.
        is_excerpt = not exchange.has_opening and evidence.has("excerpt")
        ends_in_a_gap = len(exchange.response) in exchange.gaps
        return is_excerpt or ends_in_a_gap or evidence.has("nothing_came")

    def _rests_on_a_guess(self) -> bool:
        exchange = self.exchange
        cause = self.round.ending.cause
        if cause == "dropped":
            # Part of a stream may be all that was copied.
            is_shown_in_part = exchange.response is None or not exchange.has_opening
            return is_shown_in_part and not exchange.broke
        if cause == "complete":
            # A gateway may hide a cut under "stop", and the reason may be that of another text than the guessed one.
            return self._told.complaint == "cut" or self.evidence.reply_is_guessed
        # A window that is quoted may not be the one in use.
        return cause == "server_limit" and self.evidence.has("window")

    def _reported(self, run: Run) -> Reported | None:
        """Returns what the round itself cannot show, or None if the report shows the round whole."""
        evidence = self.evidence
        is_empty = not any(self._reply.channels().values())
        reported = Reported(
            lacks_reply=not self.shows_the_reply,
            nothing_came=evidence.has("nothing_came") and is_empty,
            has_gaps=bool(self.exchange.gaps) or evidence.has("elision"),
            json_left_open=evidence.has("unfinished_json"),
        )
        if run.source == "import":
            self._add_what_a_report_leaves_open(reported)
        if reported == Reported():
            return None
        reported.prompt_dropped = evidence.has("prompt_dropped")
        reported.has_request = bool(self.exchange.request)
        return reported

    def _add_what_a_report_leaves_open(self, reported: Reported) -> None:
        """Fills in the fields that only a ticket or a log has. The proxy sees each exchange whole."""
        evidence = self.evidence
        ending = self.round.ending
        reported.is_ticket = bool(self.exchange.parts)
        reported.lacks_ending = ending.cause == "unknown" and ending.raw is None
        reported.is_excerpt = evidence.has("excerpt")
        reported.is_guessed = self.exchange.response is None and evidence.reply_is_guessed
        reported.may_have_tools = self._may_have_tools()
        reported.bad_arguments = evidence.has_bad_arguments
        reported.complaint = self._told.complaint
        wants_something_else = any(part.role == "wanted" for part in self.exchange.parts)
        reported.is_disputed = wants_something_else or disputes_the_reply(self.exchange.words)
        reported.topic = topic_of(self.exchange.words)

    @cached_property
    def _told(self) -> Told:
        words = self.exchange.words
        told = told_in(words)
        shows_more = self.shows_the_reply or self.round.signals.failure or topic_of(words)
        return told if told.complaint or shows_more else told_by(self.evidence.clues())

    def _may_have_tools(self) -> bool:
        """Says whether tools were offered, or may have been. Only a request that is shown whole can rule that out."""
        request = self.exchange.request
        if not request or not is_request({"model": ""} | request):
            return True
        return bool(tools_sent(request)) or self.exchange.request_is_partial
