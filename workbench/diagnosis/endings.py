"""Why a round ended. The server's word is evidence, weighed against the counts, the window and the text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from workbench.diagnosis.stop_words import NO_REASON, Meaning, cause_of, meaning_of
from workbench.parsing.findings import finding
from workbench.parsing.reply import Reply
from workbench.types.record import Ending, Failure, Finding, Signals, Usage
from workbench.types.vocabulary import UNREACHABLE, Cause

_NATURAL: tuple[Meaning, ...] = ("end_token", "complete", "stop", "stop_sequence")
_WINDOW_SLACK = 2
_NEAR = 0.9
_PROXY_SECONDS = (30, 60, 100, 120, 125, 300)
_USUAL_WINDOWS = tuple(2**power for power in range(11, 19))
_STUCK_TAIL = re.compile(r"(.{1,16}?)\1{27}", re.DOTALL)
_MAYBE_THE_CAP = re.compile(r"failed to parse input|malformed", re.IGNORECASE)
_MESSAGE_CHARS = 400

_HINTS = {
    401: "Check the key, which backend.api_key_env names.",
    404: "Check the model's name and backend.base_url, which usually ends in /v1.",
    **dict.fromkeys((504, 524), "A proxy probably gave up waiting for the server."),
}

_PLAIN: dict[Cause, str] = {
    "context_full": "the context window was full",
    "server_limit": "a limit of the server's own ended the reply",
    "dropped": "the reply was still under way when the stream ended",
    "cancelled": "the request was cancelled",
    "filtered": "a content filter ended the reply",
    "error": "generation failed",
    "unknown": "is no known reason, so the reply may be unfinished",
}


@dataclass(frozen=True)
class Limits:
    """What the request allowed, as far as it is known."""

    cap: int | None = None
    window: int | None = None
    stop: Sequence[str] = ()
    sent_tokens: int | None = None
    """The workbench's own count of the prompt."""
    sent_exact: bool = False
    auto: bool = False
    """The cap was window - prompt - margin, so a cut at it is the window's fault."""


def judge(signals: Signals, limits: Limits, reply: Reply) -> tuple[Ending, list[Finding]]:
    """The ending, and what is wrong with the server's account of the round."""
    case = _Case(signals, limits, reply)
    ending = case.ending()
    return ending, [*case.mismatches(ending), *_dropped_prompt(case.usage, limits)]


class _Case:
    """The evidence on one round."""

    def __init__(self, signals: Signals, limits: Limits, reply: Reply) -> None:
        self.signals, self.limits, self.reply = signals, limits, reply
        self.raw = signals.finish_reason or signals.native_reason or None
        self.word, self.meaning = _best_word(signals)
        self.said = f'The reason given is "{self.word}"'
        # Only the server's own counts can contradict it, and a count of zero is a placeholder.
        self.usage = signals.usage if signals.usage and signals.usage.exact else Usage()
        self.written = self.usage.completion_tokens or None
        prompt = self.usage.prompt_tokens or (limits.sent_tokens if limits.sent_exact else None)
        self.total = prompt + self.written if prompt and self.written else None

        cap, window = limits.cap, limits.window
        # Some servers count the end token, and some leave reasoning outside the cap.
        counts = (self.written, self.written - (self.usage.reasoning_tokens or 0)) if self.written else ()
        self.at_cap = bool(cap and any(cap <= count <= cap + 1 for count in counts))
        self.over_cap = bool(cap and counts and min(counts) > cap + 1)
        self.far_over_cap = bool(cap and self.over_cap and min(counts) * _NEAR > cap + 2)
        self.below_cap = bool(cap and self.written and self.written < min(cap * _NEAR, cap - 2))
        self.full = bool(window and self.total and self.total >= window - _WINDOW_SLACK)
        self.over_window = bool(window and self.total and self.total > window + _WINDOW_SLACK)

    def ending(self) -> Ending:
        signals = self.signals
        if signals.failure:
            return self._failed(signals.failure)
        if signals.refusal:
            return self._is("filtered", f"The model refused: {_sentence(signals.refusal)}")
        if signals.matched_stop == "NaN happened":
            return self._is("error", f'{self.said}, but the server adds "NaN happened": the computation broke down.')
        if self.word in ("", NO_REASON):
            return self._without_reason()
        if self.meaning in _NATURAL:
            return self._natural()
        if self.meaning in ("length", "max_tokens"):
            return self._limit()
        return self._as_said()

    def mismatches(self, ending: Ending) -> list[Finding]:
        cut = ending.cause in ("max_tokens", "context_full")
        short, evidence = self.below_cap and ending.cause == "max_tokens", ending.evidence
        if self.far_over_cap or (self.over_cap and self.meaning in _NATURAL):
            message = "The server ignored the cap; it may know the parameter by another name."
            evidence = f"It wrote {self.written} tokens under a cap of {self.limits.cap}."
        elif self.meaning in _NATURAL and cut:
            message = f'The server said "{self.word}", but the reply had reached a limit.'
        elif self.meaning in ("length", "max_tokens") and (ending.cause == "server_limit" or short):
            message = f'The server said "{self.word}" well below the limits that were set.'
        else:
            return []
        return [finding("reason_mismatch", message, evidence, channel="request")]

    def _is(self, cause: Cause, evidence: str, *, certain: bool = True) -> Ending:
        return Ending(cause=cause, raw=self.raw, certain=certain, evidence=evidence)

    def _counts(self) -> str:
        cap, window = self.limits.cap, self.limits.window
        if not self.written:
            return "no token count came" + (f" to check against the cap of {cap}" if cap else "")
        output = f"the output is {self.written} tokens" + (f" with a cap of {cap}" if cap else "")
        return output + (f" ({self.total} with the prompt, in a window of {window})" if window and self.total else "")

    def _as_said(self) -> Ending:
        cause: Cause = next((cause for cause in _PLAIN if cause == self.meaning), "cancelled")
        if cause == "unknown":
            return self._is(cause, f"{self.said}, which {_PLAIN[cause]}.", certain=False)
        counts = f" {self._counts().capitalize()}." if self.written else ""
        ending = self._is(cause, f"{self.said}: {_PLAIN[cause]}.{counts}")
        if cause == "cancelled":
            ending.by = self.signals.cancelled_by or ("user" if self.meaning == "user_cancel" else "server")
        return ending

    def _failed(self, failure: Failure) -> Ending:
        self.raw = self.raw or failure.code or None
        details = (
            f"HTTP {failure.status}" if failure.status else "",
            failure.code if failure.code not in (UNREACHABLE, str(failure.status)) else "",
            f'parameter "{failure.param}"' if failure.param else "",
            f"retry after {failure.retry_after:g} s" if failure.retry_after is not None else "",
        )
        heading = ", ".join(filter(None, details))
        evidence = f"{heading}: {_sentence(failure.message)}" if heading else _sentence(failure.message)
        cause, sent, window = cause_of(failure), self.limits.sent_tokens, self.limits.window
        if cause == "context_full" and self.limits.cap and sent and window and sent < window < sent + self.limits.cap:
            evidence += f" The prompt alone fits ({sent} of {window} tokens), so lower the cap of {self.limits.cap}."
        elif cause == "error" and _MAYBE_THE_CAP.search(failure.message):
            if self.at_cap:
                return self._at_cap(f"{evidence} The cap is the likely cause: {self._counts()}.", certain=False)
            evidence += " A cap that falls inside a character or a call gives this error too, so try a larger one."
            return self._is(cause, evidence, certain=False)
        elif failure.status in _HINTS:
            evidence += f" {_HINTS[failure.status]}"
        return self._is(cause, evidence)

    def _without_reason(self) -> Ending:
        signals = self.signals
        if signals.cancelled_by:
            evidence = f"The {signals.cancelled_by} stopped the round before it ended. {signals.broke}".strip()
            return Ending(cause="cancelled", by=signals.cancelled_by, evidence=evidence)
        if signals.broke:
            return self._is("dropped", f"{_sentence(signals.broke)} No reason had come{self._silence()}.")
        if self.at_cap or self.full:
            return self._reached(f"The server gave no reason, but {self._counts()}.", certain=False)
        if self.written or self.word:
            evidence = "The reply arrived with no reason for its end, so it may be unfinished."
            return Ending(cause="unknown", raw=NO_REASON, certain=False, evidence=evidence)
        if stuck := _STUCK_TAIL.match((self.reply.text or self.reply.reasoning)[:-512:-1]):
            evidence = f"The stream closed with no reason after a long run of {stuck[1][::-1]!r}."
            return self._is("server_limit", f"{evidence} Ollama's guard against loops ends like this.", certain=False)
        evidence = f"The stream closed with no reason and no token count{self._silence()}."
        return self._is("dropped", f"{evidence} The server's log may say why.")

    def _silence(self) -> str:
        seconds = self.signals.silence
        proxy = any(abs(seconds - usual) <= 1.5 for usual in _PROXY_SECONDS) and "time-out" not in self.signals.broke
        return f", after {seconds:.0f} s of silence: probably a proxy's limit" if proxy else ""

    def _natural(self) -> Ending:
        matched, stops, reply = self.signals.matched_stop, self.limits.stop, self.reply
        named = matched if isinstance(matched, str) and matched else None
        if named or self.meaning == "stop_sequence":
            stop = named or (stops[0] if len(stops) == 1 else None)
            ending = self._is("stop_sequence", f"The stop string {stop!r} matched." if stop else f"{self.said}.")
            return ending.model_copy(update={"stop": stop})
        if self.meaning == "end_token":
            return self._is("complete", "The model wrote its end token.")
        if self.at_cap or self.full or self.signals.window_full:
            overrun = " The server ran past the window, unless that is set too small." if self.over_window else ""
            return self._reached(f"{self.said}, but {self._counts()}.{overrun}", certain=False)
        if self.meaning == "stop" and stops and matched is None:
            if reply.reasoning and not reply.text.strip() and not reply.tool_calls:
                evidence = (
                    f"{self.said}, with reasoning and no answer: a stop string probably matched in the reasoning."
                )
                return self._is("stop_sequence", evidence, certain=False)
            return self._is("complete", f"{self.said}, which is a natural end or a stop string.", certain=False)
        return self._is("complete", f"{self.said}, and {self._counts()}." if self.written else f"{self.said}.")

    def _limit(self) -> Ending:
        limits, evidence = self.limits, f"{self.said}, and {self._counts()}."
        if self.signals.window_full:
            return self._is("context_full", f"{evidence} The server says that the window is full.")
        if self.meaning == "max_tokens":
            return self._at_cap(evidence, certain=not self.below_cap)
        if self.at_cap or self.full:
            return self._reached(evidence, certain=True)
        window_ruled_out = self.signals.window_full is False or bool(limits.window and self.total)
        if self.below_cap and limits.window and self.total and self.total >= limits.window * 0.98:
            return self._is("context_full", evidence, certain=False)
        if self.below_cap or self.far_over_cap or (not limits.cap and window_ruled_out):
            rest = "a limit of its own" if window_ruled_out else "a limit of its own, or its window is full"
            return self._is("server_limit", f"{evidence} The server has {rest}.", certain=window_ruled_out)
        if limits.auto and limits.cap and not self.written and 0 < _most_tokens(self.reply) < limits.cap / 2:
            return self._is("server_limit", f"{evidence} The text is too short to have reached it.", certain=False)
        return self._at_cap(evidence, certain=False)

    def _reached(self, evidence: str, *, certain: bool) -> Ending:
        """Where the cap and the window end together, a larger cap would not help."""
        if self.at_cap and (self.over_window or not self.full) and not self.signals.window_full:
            return self._at_cap(evidence, certain=certain)
        return self._is("context_full", evidence, certain=certain)

    def _at_cap(self, evidence: str, *, certain: bool) -> Ending:
        if self.limits.auto:
            return self._is("context_full", f"{evidence} That cap was all that the window had left.", certain=certain)
        return self._is("max_tokens", evidence, certain=certain)


def _best_word(signals: Signals) -> tuple[str, Meaning]:
    """The upstream's own word is the more specific, but it never turns a cut into a natural end."""
    word, native = signals.finish_reason or "", signals.native_reason or ""
    meaning, native_meaning = meaning_of(word), meaning_of(native)
    softens = native_meaning in _NATURAL and meaning not in (*_NATURAL, "unknown")
    if not word or (native_meaning not in ("unknown", "stop") and not softens):
        return native, native_meaning
    return word, meaning


def _dropped_prompt(usage: Usage, limits: Limits) -> list[Finding]:
    counted, sent, window = usage.prompt_tokens, limits.sent_tokens, limits.window
    if not counted or not sent:
        return []
    if (usage.cached_tokens or 0) > counted:  # This server leaves cached tokens out of its count.
        counted += usage.cached_tokens or 0
    # Servers cut an overlong prompt to the window, or to just over half of it.
    fitted = bool(window and sent > window and any(abs(counted - size) <= 16 for size in (window, window // 2)))
    share, gap = (_NEAR, 32) if limits.sent_exact or fitted else (0.45, 256)
    if not window and any(abs(counted - size) <= 4 for size in _USUAL_WINDOWS):
        share = max(share, 0.8)
    if counted > sent * share or sent - counted < gap:
        return []
    about = "" if limits.sent_exact else "about "
    evidence = f"It counted {counted} prompt tokens of {about}{sent} sent" + (
        f"; the window is {window}." if window else "."
    )
    return [finding("prompt_dropped", "The server dropped part of the prompt.", evidence, channel="request")]


def _most_tokens(reply: Reply) -> int:
    """No token is shorter than a byte."""
    texts = (reply.text, reply.reasoning, *(call.arguments for call in reply.tool_calls))
    return sum(len(text.encode(errors="replace")) for text in texts)


def _sentence(text: str) -> str:
    line = " ".join(text.split()) or "No message came"
    if len(line) > _MESSAGE_CHARS:
        return f"{line[:_MESSAGE_CHARS]}…"
    return line if line[-1] in ".!?。" else f"{line}."
