"""Why a round ended. The server's word is evidence, weighed against the counts, the window and the text."""

import re

from workbench.backends.apis.stop_words import NO_REASON, Meaning, cause_of, meaning_of
from workbench.diagnosis.closure import shows_itself_whole
from workbench.diagnosis.counts import Limits, Tally
from workbench.diagnosis.prose import stops_mid_sentence
from workbench.messages import Message, say
from workbench.parsing.findings import finding
from workbench.parsing.reply import Reply
from workbench.types.record import Ending, Failure, Finding, Signals
from workbench.types.vocabulary import UNREACHABLE, Cause

_NATURAL: tuple[Meaning, ...] = ("end_token", "complete", "stop", "stop_sequence")
_LENGTH: tuple[Meaning, ...] = ("length", "max_tokens")
_TAKEN_AS_SAID: tuple[Cause, ...] = ("context_full", "server_limit", "dropped", "filtered", "error", "unknown")
_PROXY_SECONDS = (30, 60, 100, 120, 125, 300)
_STUCK_TAIL = re.compile(r"(.{1,16}?)\1{27}", re.DOTALL)
_MAYBE_THE_CAP = re.compile(r"failed to parse input|malformed", re.IGNORECASE)
_MESSAGE_CHARS = 400
_HINTS = {401: "check_key", 404: "check_address", 504: "gateway_gave_up", 524: "gateway_gave_up"}


def judge(signals: Signals, limits: Limits, reply: Reply, pieces: int = 0) -> tuple[Ending, list[Finding]]:
    """The ending, and what is wrong with the server's account of it. The text came in `pieces` chunks."""
    evidence = _Evidence(signals, limits, reply, pieces)
    ending = evidence.ending()
    return ending, [*evidence.mismatches(ending), *evidence.tally.dropped_prompt()]


class _Evidence:
    """All that is known of one round's end."""

    def __init__(self, signals: Signals, limits: Limits, reply: Reply, pieces: int) -> None:
        self.signals = signals
        self.limits = limits
        self.reply = reply
        self.pieces = pieces
        self.raw = signals.finish_reason or signals.native_reason or None
        self.word, self.meaning = _best_word(signals)
        self.said = say("endings.reason", word=self.word)
        self.tally = Tally(signals.usage, limits, pieces)
        self.counts = self.tally.in_words()

    def ending(self) -> Ending:
        signals = self.signals
        if signals.failure:
            return self._failed(signals.failure)
        if signals.refusal:
            return self._is("filtered", say("endings.refused", refusal=_sentence(signals.refusal)))
        if signals.matched_stop == "NaN happened":
            return self._is("error", self.said, say("endings.nan"))
        if self.word in ("", NO_REASON):
            return self._without_reason()
        if self.meaning in _NATURAL:
            return self._natural()
        return self._limit() if self.meaning in _LENGTH else self._as_said()

    def mismatches(self, ending: Ending) -> list[Finding]:
        tally = self.tally
        evidence = ending.evidence
        short = ending.cause == "server_limit" or (tally.below_cap and ending.cause == "max_tokens")
        if tally.far_over_cap or (tally.over_cap and self.meaning in _NATURAL):
            message = say("endings.cap_ignored")
            evidence = self.counts[0]
        elif self.meaning in _NATURAL and ending.cause in ("max_tokens", "context_full"):
            message = say("endings.false_stop", word=self.word)
        elif self.meaning in _LENGTH and short:
            message = say("endings.false_length", word=self.word)
        else:
            return []
        return [finding("reason_mismatch", message, evidence, channel="request")]

    def _is(self, cause: Cause, *evidence: str, certain: bool = True) -> Ending:
        sentences = [sentence for sentence in evidence if sentence]
        return Ending(cause=cause, raw=self.raw, certain=certain, evidence=say("common.sentences", sentences=sentences))

    def _as_said(self) -> Ending:
        cause: Cause = next((cause for cause in _TAKEN_AS_SAID if cause == self.meaning), "cancelled")
        counts = self.counts if self.tally.written else []
        ending = self._is(cause, self.said, say(f"endings.means.{cause}"), *counts, certain=cause != "unknown")
        if cause == "cancelled":
            ending.by = self.signals.cancelled_by or ("user" if self.meaning == "user_cancel" else "server")
        return ending

    def _failed(self, failure: Failure) -> Ending:
        self.raw = self.raw or failure.code or None
        cause = cause_of(failure)
        said = _failure_in_words(failure)
        sent = self.limits.sent_tokens
        window = self.limits.window
        cap = self.limits.cap
        if cause == "context_full" and cap and sent and window and sent < window < sent + cap:
            return self._is(cause, said, say("endings.prompt_alone_fits", sent=sent, window=window, cap=cap))
        if cause == "error" and _MAYBE_THE_CAP.search(failure.message):
            if self.tally.at_cap:
                return self._at_cap(said, *self.counts, say("endings.cap_is_likely"), certain=False)
            return self._is(cause, said, say("endings.cap_is_possible"), certain=False)
        hint = _HINTS.get(failure.status or 0)
        return self._is(cause, said, say(f"endings.{hint}") if hint else "")

    def _without_reason(self) -> Ending:
        signals = self.signals
        tally = self.tally
        broke = signals.broke and _sentence(signals.broke)
        if by := signals.cancelled_by:
            ending = self._is("cancelled", say(f"endings.stopped_by.{by}"), broke)
            return ending.model_copy(update={"by": by, "raw": None})
        if signals.timed_out:
            return self._is("dropped", say("endings.hung"), broke)
        if broke:
            return self._is("dropped", broke, say("endings.no_reason_yet"), self._silence())
        if tally.at_cap or tally.full:
            return self._reached(say("endings.no_reason"), *self.counts, certain=False)
        if tally.written or self.word:
            self.raw = NO_REASON
            return self._is("unknown", say("endings.whole_without_reason"), certain=False)
        if stuck := _STUCK_TAIL.match((self.reply.text or self.reply.reasoning)[:-512:-1]):
            return self._is("server_limit", say("endings.loop_guard", unit=repr(stuck[1][::-1])), certain=False)
        return self._is("dropped", say("endings.closed"), self._silence(), say("endings.see_log"))

    def _silence(self) -> str:
        seconds = self.signals.silence
        is_usual = any(abs(seconds - usual) <= 1.5 for usual in _PROXY_SECONDS)
        return say("endings.proxy_silence", seconds=round(seconds)) if is_usual else ""

    def _natural(self) -> Ending:
        matched = self.signals.matched_stop
        stops = self.limits.stop
        reply = self.reply
        tally = self.tally
        named = matched if isinstance(matched, str) and matched else None
        if named or self.meaning == "stop_sequence":
            stop = named or (stops[0] if len(stops) == 1 else None)
            ending = self._is("stop_sequence", say("endings.stop_matched", stop=repr(stop)) if stop else self.said)
            return ending.model_copy(update={"stop": stop})
        if self.meaning == "end_token":
            return self._is("complete", say("endings.end_token"))
        is_at_a_limit = tally.at_cap or tally.full
        if is_at_a_limit and not (self.signals.window_full or tally.over_window) and shows_itself_whole(reply):
            return self._is("complete", self.said, *self.counts, say("endings.whole_at_limit"), certain=False)
        if is_at_a_limit or self.signals.window_full:
            overrun = say("endings.past_window") if tally.over_window else ""
            return self._reached(self.said, *self.counts, overrun, certain=False)
        if tally.pieces_at_cap and self._breaks_off():
            chunks = say("endings.chunks_at_cap", pieces=self.pieces, cap=self.limits.cap)
            return self._at_cap(self.said, chunks, certain=False)
        if self.meaning == "stop" and stops and matched is None:
            if reply.reasoning and not reply.text.strip() and not reply.tool_calls:
                return self._is("stop_sequence", self.said, say("endings.stop_in_reasoning"), certain=False)
            return self._is("complete", self.said, say("endings.end_or_stop"), certain=False)
        return self._is("complete", self.said, *(self.counts if tally.written else []))

    def _breaks_off(self) -> bool:
        reply = self.reply
        is_mid_sentence = not reply.tool_calls and stops_mid_sentence(reply.text or reply.reasoning)
        return is_mid_sentence and not shows_itself_whole(reply)

    def _limit(self) -> Ending:
        limits = self.limits
        tally = self.tally
        evidence = (self.said, *self.counts)
        if self.signals.window_full:
            return self._is("context_full", *evidence, say("endings.window_said_full"))
        if self.meaning == "max_tokens":
            return self._at_cap(*evidence, certain=not tally.below_cap)
        if tally.at_cap or tally.full:
            return self._reached(*evidence, certain=True)
        if tally.below_cap and tally.nearly_full:
            return self._is("context_full", *evidence, certain=False)
        window_ruled_out = self.signals.window_full is False or bool(limits.window and tally.total)
        if tally.below_cap or tally.far_over_cap or (not limits.cap and window_ruled_out):
            rest = say("endings.own_limit" if window_ruled_out else "endings.own_limit_or_window")
            return self._is("server_limit", *evidence, rest, certain=window_ruled_out)
        if limits.auto and limits.cap and not tally.written and 0 < _most_tokens(self.reply) < limits.cap / 2:
            return self._is("server_limit", *evidence, say("endings.too_short"), certain=False)
        return self._at_cap(*evidence, certain=False)

    def _reached(self, *evidence: str, certain: bool) -> Ending:
        """Where the cap and the window end together, a larger cap would not help."""
        if self.tally.at_cap and (self.tally.over_window or not self.tally.full) and not self.signals.window_full:
            return self._at_cap(*evidence, certain=certain)
        return self._is("context_full", *evidence, certain=certain)

    def _at_cap(self, *evidence: str, certain: bool) -> Ending:
        if self.limits.auto:
            return self._is("context_full", *evidence, say("endings.cap_was_the_window"), certain=certain)
        return self._is("max_tokens", *evidence, certain=certain)


def _best_word(signals: Signals) -> tuple[str, Meaning]:
    """The upstream's own word is the more specific, but it never turns a cut into a natural end."""
    word = signals.finish_reason or ""
    native = signals.native_reason or ""
    meaning = meaning_of(word)
    native_meaning = meaning_of(native)
    softens = native_meaning in _NATURAL and meaning not in (*_NATURAL, "unknown")
    if not word or (native_meaning not in ("unknown", "stop") and not softens):
        return native, native_meaning
    return word, meaning


def _failure_in_words(failure: Failure) -> str:
    details = [
        f"HTTP {failure.status}" if failure.status else "",
        failure.code if failure.code not in (UNREACHABLE, str(failure.status)) else "",
        say("endings.parameter", name=failure.param) if failure.param else "",
        say("endings.retry_after", seconds=failure.retry_after) if failure.retry_after is not None else "",
    ]
    if details := [detail for detail in details if detail]:
        return say("endings.failure", details=details, message=_sentence(failure.message))
    return _sentence(failure.message)


def _most_tokens(reply: Reply) -> int:
    """No token is shorter than a byte."""
    return sum(len(text.encode(errors="replace")) for text in reply.channels().values())


def _sentence(text: str) -> str:
    """A server's own words, as one short sentence."""
    if isinstance(text, Message) and len(text) <= _MESSAGE_CHARS:
        return say("common.sentence", clause=text)
    if not (line := " ".join(text.split())):
        return say("endings.no_message")
    if len(line) > _MESSAGE_CHARS:
        return f"{line[:_MESSAGE_CHARS]}…"
    return line if line[-1] in ".!?。" else f"{line}."
