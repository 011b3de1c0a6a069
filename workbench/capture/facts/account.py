"""What a paste's facts say about one round, put in the terms that the diagnosis takes from a server."""

from collections import defaultdict
from collections.abc import Sequence

from workbench.backends.apis.registry import APIS
from workbench.backends.apis.stop_words import NO_REASON, cause_of, meaning_of
from workbench.capture.facts.reading import REPLY_KINDS
from workbench.capture.facts.stated import failure_of
from workbench.messages import say
from workbench.parsing.findings import finding
from workbench.types.record import Api, Ending, Fact, Failure, Finding, Round, ToolCall, Usage
from workbench.types.schemas import Json
from workbench.types.vocabulary import Cause

GAP = " […] "
"""Stands in a reply's text where the reporter left a part out."""

NATURAL = ("end_token", "complete", "stop", "stop_sequence")

_COUNTS = ("prompt_tokens", "output_tokens", "reasoning_tokens", "total_tokens")
# The first that the paste has counts. A time-out or a cancel in a log may as well belong to another request.
_STATED: dict[str, tuple[Cause, bool]] = {
    "window_full": ("context_full", True),
    "context_shift": ("context_full", True),
    "filtered": ("filtered", True),
    "dropped": ("dropped", True),
    "timed_out": ("dropped", False),
    "cancelled": ("cancelled", False),
}


class Account:
    """A fact that the user typed outranks the exchange itself, and that outranks the words around it."""

    def __init__(self, facts: Sequence[Fact]) -> None:
        self._facts = facts
        self._of: defaultdict[str, list[Fact]] = defaultdict(list)
        for fact in facts:
            self._of[fact.kind].append(fact)
        if self.has("prompt_dropped") and not self.has("context_shift"):
            self._of["window_full"] = []  # llama-server then says "truncated" of the prompt.

    def has(self, *kinds: str) -> bool:
        return any(self._of[kind] for kind in kinds)

    def last(self, kind: str) -> str:
        return self._of[kind][-1].value if self._of[kind] else ""

    @property
    def shows_a_reply(self) -> bool:
        """An empty text beside calls that are left out shows nothing."""
        shown = [fact for fact in self._facts if fact.kind in REPLY_KINDS]
        return any(fact.value for fact in shown) or (bool(shown) and not self.has("elision"))

    @property
    def is_at_odds(self) -> bool:
        """It tells of more than one request, so that what is set side by side may not belong together."""
        endings = {meaning_of(reason) in NATURAL for reason in self._reasons()}
        several_counts = len({*self._counts("output_tokens")}) > 1 and not self.has("piece")
        return len(endings) > 1 or (several_counts and not self.has("window_full", "context_shift"))

    def request(self, given: Json | None, api: Api) -> Json:
        """The request with what the user corrected. Where there is none, the settings that the paste mentions."""
        request = given or {}
        settings = {"cap": ("max_tokens", self._cap()), "stop": ("stop", self._stops())}
        for kind, (name, value) in settings.items():
            if value and (not given or self._is_typed(kind)):
                request = APIS[api].with_setting(request, name, value)
        if not given and self.has("json_wanted"):
            request = APIS[api].with_setting(request, "json_mode", "json_object")
        return request

    def window(self, known: int | None, ignored: int | None) -> int | None:
        """`ignored` is one that the request asks for in vain. Logs also name the larger size that was trained."""
        stated = min((size for size in self._counts("window") if size != ignored), default=None)
        return stated if self._is_typed("window") else known or stated

    def fill(self, round_: Round, *, has_response: bool) -> None:
        """Writes the reply and its signals into the round, except where its own response has them."""
        signals = round_.signals

        def counts(kind: str) -> bool:
            return self.has(kind) and (not has_response or self._is_typed(kind))

        if counts("reply") or not has_response:
            round_.text = self._text() or round_.text
            round_.chunks = [(0.0, "text", len(round_.text))] if round_.text else []
        if not has_response:
            round_.reasoning = self._reasoning()
            round_.tool_calls = self._calls()
            signals.refusal = self.last("refusal")
            signals.matched_stop = self.last("matched_stop") or None
        if (reasons := self._reasons()) and (
            counts("reason") or not has_response or signals.finish_reason == NO_REASON
        ):
            signals.finish_reason = min(reasons, key=_mildness)
            signals.native_reason = None
        # Without a reason, the counts in a stream are running ones, and do not show that it ended.
        lacks_counts = signals.finish_reason and not signals.usage
        if given := self._usage(_COUNTS if lacks_counts else [*filter(counts, _COUNTS)]):
            signals.usage = (signals.usage or Usage()).model_copy(update=given)
        signals.window_full = self.has("window_full", "context_shift") or signals.window_full
        if (failure := self._failure(has_reason=bool(signals.finish_reason))) and counts("error"):
            signals.failure = failure
        elif signals.failure and self.has("error"):
            signals.failure.status = signals.failure.status or failure_of(self.last("error")).status

    def ending(self, round_: Round) -> Ending | None:
        """One that an error or a log line states, unless the server's own reason or error settles it."""
        signals = round_.signals
        has_reason = signals.finish_reason not in (None, NO_REASON)
        kind = next(filter(self.has, _STATED), None)
        if not kind or signals.failure:
            return None
        cause, certain = _STATED[kind]
        if has_reason and (cause == "context_full" or not certain or _mildness(signals.finish_reason or "") < 2):
            return None
        by = "client" if cause == "cancelled" else None
        return Ending.model_validate(
            {"cause": cause, "certain": certain and not has_reason, "by": by, "evidence": self._quoted(kind)}
        )

    def findings(self) -> list[Finding]:
        findings = []
        if dropped := next(filter(self.has, ("prompt_dropped", "context_shift")), None):
            findings.append(finding("prompt_dropped", say("capture.stated.prompt_dropped"), self._quoted(dropped)))
        if self.has("unfinished_json"):
            message = say("capture.stated.unfinished_json")
            findings.append(finding("unfinished_structure", message, self._quoted("unfinished_json")))
        return findings

    def _quoted(self, kind: str) -> str:
        return say("capture.stated.quote", words=self.last(kind))

    def _is_typed(self, kind: str) -> bool:
        return any(fact.start is None for fact in self._of[kind])

    def _counts(self, kind: str) -> list[int]:
        return [int(fact.value) for fact in self._of[kind] if fact.value.isdecimal()]

    def _reasons(self) -> list[str]:
        stated = ["length"] if self.has("cap_reached") and not self._is_typed("reason") else []
        return [*(fact.value for fact in self._of["reason"]), *stated]

    def _cap(self) -> int | None:
        """Of several, as in "I raised it from 256 to 1024", the one that the output reached, or else the last."""
        caps = [cap for cap in self._counts("cap") if cap]
        reached = [cap for cap in caps if cap in self._counts("output_tokens")]
        return (reached or caps)[-1] if caps else None

    def _stops(self) -> list[str]:
        return list(dict.fromkeys(fact.value for fact in self._of["stop"]))

    def _usage(self, kinds: Sequence[str]) -> dict[str, int]:
        """From the facts of these kinds. A stream's counts only grow."""
        prompt, output, reasoning, total = (
            max(self._counts(kind), default=0) if kind in kinds else 0 for kind in _COUNTS
        )
        # Gemini leaves reasoning out of the output's count.
        if reasoning > output or (reasoning and prompt + output + reasoning == total):
            output += reasoning
        output = output or (total - prompt if total > prompt > 0 else 0)
        usage = {"prompt_tokens": prompt, "completion_tokens": output, "reasoning_tokens": reasoning}
        return {name: count for name, count in usage.items() if count}

    def _failure(self, *, has_reason: bool) -> Failure | None:
        """An error that names a cause. Any other counts only if it cannot be the mere result of something stated."""
        failures = [failure_of(fact.value) for fact in reversed(self._of["error"])]
        named = next((failure for failure in failures if cause_of(failure) != "error"), None)
        if not named and (has_reason or self.has(*_STATED, "unfinished_json")) and not self._is_typed("error"):
            return None
        return named or next((failure for failure in failures if failure.status), None) or next(iter(failures), None)

    def _text(self) -> str:
        if whole := next((fact.value for fact in reversed(self._of["reply"]) if fact.value), ""):
            return whole
        pieces = [fact for fact in self._facts if fact.kind == "piece" or (fact.kind == "elision" and fact.value)]
        return "".join(GAP if fact.kind == "elision" else fact.value for fact in pieces) if self.has("piece") else ""

    def _reasoning(self) -> str:
        texts = [fact.value for fact in self._of["reasoning"]]
        return "".join(texts if self.has("piece") else dict.fromkeys(texts))

    def _calls(self) -> list[ToolCall]:
        """A library's parsed copy of a call may have been repaired, so the raw one counts."""
        calls: list[ToolCall] = []
        for fact in self._of["call"] or self._of["parsed_call"]:
            name, _, arguments = fact.value.partition(" ")
            if not name and calls:
                calls[-1].arguments += arguments
            elif not calls or (name, arguments) != (calls[-1].name, calls[-1].arguments):
                calls.append(ToolCall(name=name, arguments=arguments))
        return calls


def _mildness(reason: str) -> int:
    meaning = meaning_of(reason)
    return 2 if meaning in NATURAL else 1 if meaning == "unknown" else 0
