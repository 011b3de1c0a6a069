"""This module decides why a round ended, by weighing the server's reason against the counts, window and text.

A "word" here is a finish reason as the server spelt it, such as "stop" or "length".
"""

import re

from workbench.backends.apis.stop_words import NO_REASON, Meaning, cause_of, meaning_of
from workbench.diagnosis.closure import shows_itself_whole
from workbench.diagnosis.counts import Limits, Tally
from workbench.diagnosis.prose import stops_mid_sentence
from workbench.messages import Message, say
from workbench.parsing.findings import finding
from workbench.parsing.reply import Reply
from workbench.types.diagnosis import Finding
from workbench.types.rounds import Ending, Failure, Signals
from workbench.types.vocabulary import UNREACHABLE, Cause

_NATURAL: tuple[Meaning, ...] = ("end_token", "complete", "stop", "stop_sequence")
_LENGTH: tuple[Meaning, ...] = ("length", "max_tokens")
_TAKEN_AS_SAID: tuple[Cause, ...] = ("context_full", "server_limit", "dropped", "filtered", "error", "unknown")
_PROXY_SECONDS = (30, 60, 100, 120, 125, 300)
"""Common proxies and gateways close a silent connection after one of these times."""
_STUCK_TAIL = re.compile(r"(.{1,16}?)\1{27}", re.DOTALL)
"""This matches a short unit 28 times in a row, such as "hahaha...". A server's loop guard ends such a reply."""
_TAIL_CHARS = 511
_MAYBE_THE_CAP = re.compile(r"failed to parse input|malformed", re.IGNORECASE)
_MESSAGE_CHARS = 400
_HINTS = {401: "check_key", 404: "check_address", 504: "gateway_gave_up", 524: "gateway_gave_up"}


def judge(signals: Signals, limits: Limits, reply: Reply, pieces: int = 0) -> tuple[Ending, list[Finding]]:
    """Returns the ending, and the findings on the server's account of it. The text came in `pieces` chunks."""
    evidence = _Evidence(signals, limits, reply, pieces)
    ending = evidence.ending()
    findings = [*evidence.mismatches(ending), *evidence.tally.dropped_prompt()]
    return ending, findings


class _Evidence:
    """This holds all that is known of one round's end, and has a method for each thing that a server may say."""

    def __init__(self, signals: Signals, limits: Limits, reply: Reply, pieces: int) -> None:
        self.signals = signals
        self.limits = limits
        self.reply = reply
        self.pieces = pieces
        self.raw = signals.finish_reason or signals.native_reason or None
        self.word, self.meaning = _best_word(signals)
        self.tally = Tally(signals.usage, limits, pieces)
        # Most endings quote these sentences as their evidence.
        self.reason = say("endings.reason", word=self.word)
        self.counts = self.tally.in_words()

    def ending(self) -> Ending:
        signals = self.signals
        if signals.failure:
            return self._after_failure(signals.failure)
        if signals.refusal:
            return self._ended_by("filtered", say("endings.refused", refusal=_sentence(signals.refusal)))
        if signals.matched_stop == "NaN happened":  # SGLang reports broken logits as a stop.
            return self._ended_by("error", self.reason, say("endings.nan"))
        if self.word in ("", NO_REASON):
            return self._after_no_reason()
        if self.meaning in _NATURAL:
            return self._after_natural_end()
        if self.meaning in _LENGTH:
            return self._after_length()
        return self._as_the_server_says()

    def mismatches(self, ending: Ending) -> list[Finding]:
        """Returns a finding if the server's reason disagrees with the evidence, and otherwise none."""
        tally = self.tally
        evidence = ending.evidence
        ended_before_the_cap = ending.cause == "server_limit" or (tally.below_cap and ending.cause == "max_tokens")
        if tally.far_over_cap or (tally.over_cap and self.meaning in _NATURAL):
            message = say("endings.cap_ignored")
            evidence = self.counts[0]
        elif self.meaning in _NATURAL and ending.cause in ("max_tokens", "context_full"):
            message = say("endings.false_stop", word=self.word)
        elif self.meaning in _LENGTH and ended_before_the_cap:
            message = say("endings.false_length", word=self.word)
        else:
            return []
        return [finding("reason_mismatch", message, evidence, channel="request")]

    def _ended_by(self, cause: Cause, *evidence: str, certain: bool = True) -> Ending:
        """Returns an ending with these sentences as its evidence. Empty ones are left out."""
        sentences = [sentence for sentence in evidence if sentence]
        return Ending(cause=cause, raw=self.raw, certain=certain, evidence=say("common.sentences", sentences=sentences))

    def _known_counts(self) -> list[Message]:
        return self.counts if self.tally.written else []

    def _as_the_server_says(self) -> Ending:
        cause: Cause = self.meaning if self.meaning in _TAKEN_AS_SAID else "cancelled"
        evidence = [self.reason, say(f"endings.means.{cause}"), *self._known_counts()]
        ending = self._ended_by(cause, *evidence, certain=cause != "unknown")
        if cause != "cancelled":
            return ending
        if self.signals.cancelled_by:
            ending.by = self.signals.cancelled_by
        elif self.meaning == "user_cancel":
            ending.by = "user"
        else:
            ending.by = "server"
        return ending

    def _after_failure(self, failure: Failure) -> Ending:
        self.raw = self.raw or failure.code or None
        cause = cause_of(failure)
        error = _failure_in_words(failure)
        sent = self.limits.sent_tokens
        window = self.limits.window
        cap = self.limits.cap
        only_the_cap_overflows = cap and sent and window and sent < window < sent + cap
        if cause == "context_full" and only_the_cap_overflows:
            return self._ended_by(cause, error, say("endings.prompt_alone_fits", sent=sent, window=window, cap=cap))
        if cause == "error" and _MAYBE_THE_CAP.search(failure.message):
            if self.tally.at_cap:
                return self._at_cap(error, *self.counts, say("endings.cap_is_likely"), certain=False)
            return self._ended_by(cause, error, say("endings.cap_is_possible"), certain=False)
        if hint := _HINTS.get(failure.status or 0):
            return self._ended_by(cause, error, say(f"endings.{hint}"))
        return self._ended_by(cause, error)

    def _after_no_reason(self) -> Ending:
        signals = self.signals
        tally = self.tally
        how_it_broke = _sentence(signals.broke) if signals.broke else ""
        if signals.cancelled_by:
            ending = self._ended_by("cancelled", say(f"endings.stopped_by.{signals.cancelled_by}"), how_it_broke)
            return ending.model_copy(update={"by": signals.cancelled_by, "raw": None})
        if signals.timed_out:
            return self._ended_by("dropped", say("endings.hung"), how_it_broke)
        if how_it_broke:
            return self._ended_by("dropped", how_it_broke, say("endings.no_reason_yet"), self._proxy_hint())
        if tally.at_cap or tally.full:
            return self._at_cap_or_window(say("endings.no_reason"), *self.counts, certain=False)
        if tally.written or self.word:
            self.raw = NO_REASON
            return self._ended_by("unknown", say("endings.whole_without_reason"), certain=False)
        if unit := _unit_repeated_at_end(self.reply.text or self.reply.reasoning):
            return self._ended_by("server_limit", say("endings.loop_guard", unit=repr(unit)), certain=False)
        return self._ended_by("dropped", say("endings.closed"), self._proxy_hint(), say("endings.see_log"))

    def _proxy_hint(self) -> str:
        """Returns a sentence if the silence before the drop was as long as a proxy's usual time-out."""
        seconds = self.signals.silence
        is_usual = any(abs(seconds - usual) <= 1.5 for usual in _PROXY_SECONDS)
        return say("endings.proxy_silence", seconds=round(seconds)) if is_usual else ""

    def _after_natural_end(self) -> Ending:
        """Returns the ending of a round that the server calls finished, which the counts may contradict."""
        matched = self.signals.matched_stop
        named_stop = matched if isinstance(matched, str) else ""
        if named_stop or self.meaning == "stop_sequence":
            return self._at_stop(named_stop)
        if self.meaning == "end_token":
            return self._ended_by("complete", say("endings.end_token"))
        if self.tally.at_cap or self.tally.full or self.signals.window_full:
            return self._finished_at_a_limit()
        if self.tally.pieces_at_cap and self._breaks_off():
            chunks = say("endings.chunks_at_cap", pieces=self.pieces, cap=self.limits.cap)
            return self._at_cap(self.reason, chunks, certain=False)
        a_stop_may_have_matched = self.meaning == "stop" and self.limits.stop and matched is None
        if not a_stop_may_have_matched:
            return self._ended_by("complete", self.reason, *self._known_counts())
        reply = self.reply
        is_only_reasoning = reply.reasoning and not reply.text.strip() and not reply.tool_calls
        if is_only_reasoning:
            return self._ended_by("stop_sequence", self.reason, say("endings.stop_in_reasoning"), certain=False)
        return self._ended_by("complete", self.reason, say("endings.end_or_stop"), certain=False)

    def _at_stop(self, named_stop: str) -> Ending:
        """Returns an ending at a stop string. If the server names none and only one was sent, it was that one."""
        stop = named_stop or None
        if stop is None and len(self.limits.stop) == 1:
            stop = self.limits.stop[0]
        evidence = say("endings.stop_matched", stop=repr(stop)) if stop else self.reason
        return self._ended_by("stop_sequence", evidence).model_copy(update={"stop": stop})

    def _finished_at_a_limit(self) -> Ending:
        """Returns a cut, unless the reply shows by its own structure that it ended just in time."""
        window_overflowed = self.signals.window_full or self.tally.over_window
        if not window_overflowed and shows_itself_whole(self.reply):
            return self._ended_by("complete", self.reason, *self.counts, say("endings.whole_at_limit"), certain=False)
        overrun = say("endings.past_window") if self.tally.over_window else ""
        return self._at_cap_or_window(self.reason, *self.counts, overrun, certain=False)

    def _breaks_off(self) -> bool:
        """Returns whether the reply stops in mid-sentence, and nothing else shows it to be whole."""
        reply = self.reply
        is_mid_sentence = not reply.tool_calls and stops_mid_sentence(reply.text or reply.reasoning)
        return is_mid_sentence and not shows_itself_whole(reply)

    def _after_length(self) -> Ending:
        """Returns the ending of a round that the server calls cut: by the cap, the window or a limit of its own."""
        limits = self.limits
        tally = self.tally
        evidence = (self.reason, *self.counts)
        if self.signals.window_full:
            return self._ended_by("context_full", *evidence, say("endings.window_said_full"))
        if self.meaning == "max_tokens":
            return self._at_cap(*evidence, certain=not tally.below_cap)
        if tally.at_cap or tally.full:
            return self._at_cap_or_window(*evidence, certain=True)
        if tally.below_cap and tally.nearly_full:
            return self._ended_by("context_full", *evidence, certain=False)
        window_ruled_out = self.signals.window_full is False or bool(limits.window and tally.total)
        cap_ruled_out = tally.below_cap or tally.far_over_cap
        if cap_ruled_out or (not limits.cap and window_ruled_out):
            conclusion = say("endings.own_limit" if window_ruled_out else "endings.own_limit_or_window")
            return self._ended_by("server_limit", *evidence, conclusion, certain=window_ruled_out)
        if self._is_too_short_for_the_window():
            return self._ended_by("server_limit", *evidence, say("endings.too_short"), certain=False)
        return self._at_cap(*evidence, certain=False)

    def _is_too_short_for_the_window(self) -> bool:
        """Returns whether a reply that came with no count cannot have filled half of the room in the window."""
        if not self.limits.auto or not self.limits.cap or self.tally.written:
            return False
        return 0 < _most_tokens(self.reply) < self.limits.cap / 2

    def _at_cap_or_window(self, *evidence: str, certain: bool) -> Ending:
        """Returns a cut by the limit that was reached. If both were, it blames the window: no larger cap would help."""
        # A count past the window shows that the window which we know of did not stop the reply.
        filled_the_window = self.tally.full and not self.tally.over_window
        if self.tally.at_cap and not filled_the_window and not self.signals.window_full:
            return self._at_cap(*evidence, certain=certain)
        return self._ended_by("context_full", *evidence, certain=certain)

    def _at_cap(self, *evidence: str, certain: bool) -> Ending:
        """Returns a cut at the cap. It blames the window if the cap was only the room that the window had left."""
        if self.limits.auto:
            return self._ended_by("context_full", *evidence, say("endings.cap_was_the_window"), certain=certain)
        return self._ended_by("max_tokens", *evidence, certain=certain)


def _best_word(signals: Signals) -> tuple[str, Meaning]:
    """Returns the reason to go by, and its meaning.

    A gateway may pass on its upstream's own word. That is the more specific, but never turns a cut into a natural end.
    """
    word = signals.finish_reason or ""
    native_word = signals.native_reason or ""
    meaning = meaning_of(word)
    native_meaning = meaning_of(native_word)
    native_says_more = native_meaning not in ("unknown", "stop")
    native_hides_a_cut = native_meaning in _NATURAL and meaning not in (*_NATURAL, "unknown")
    if not word or (native_says_more and not native_hides_a_cut):
        return native_word, native_meaning
    return word, meaning


def _unit_repeated_at_end(text: str) -> str:
    """Returns the few characters on which the text is stuck at its end, or an empty string."""
    tail_backwards = text[-_TAIL_CHARS:][::-1]
    stuck = _STUCK_TAIL.match(tail_backwards)
    if not stuck:
        return ""
    unit_backwards = stuck[1]
    return unit_backwards[::-1]


def _failure_in_words(failure: Failure) -> str:
    details = []
    if failure.status:
        details.append(f"HTTP {failure.status}")
    if failure.code and failure.code not in (UNREACHABLE, str(failure.status)):
        details.append(failure.code)
    if failure.param:
        details.append(say("endings.parameter", name=failure.param))
    if failure.retry_after is not None:
        details.append(say("endings.retry_after", seconds=failure.retry_after))
    message = _sentence(failure.message)
    return say("endings.failure", details=details, message=message) if details else message


def _most_tokens(reply: Reply) -> int:
    """Returns the most tokens that the reply can have taken, since no token is shorter than a byte."""
    return sum(len(text.encode(errors="replace")) for text in reply.channels().values())


def _sentence(text: str) -> str:
    """Returns a server's own words as one short sentence."""
    if isinstance(text, Message) and len(text) <= _MESSAGE_CHARS:
        return say("common.sentence", clause=text)
    line = " ".join(text.split())
    if not line:
        return say("endings.no_message")
    if len(line) > _MESSAGE_CHARS:
        return f"{line[:_MESSAGE_CHARS]}…"
    return line if line[-1] in ".!?。" else f"{line}."
