"""This module weighs the facts of a paste, and puts them in the terms that the diagnosis takes from a server."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from workbench.backends.apis.registry import APIS
from workbench.backends.apis.stop_words import NO_REASON, cause_of, meaning_of
from workbench.capture.facts.reading import REPLY_KINDS
from workbench.capture.facts.stated import failure_of
from workbench.messages import say
from workbench.parsing.findings import finding
from workbench.types.diagnosis import Finding, ToolCall
from workbench.types.record import Api, Fact
from workbench.types.rounds import Ending, Failure, Round, Signals, Usage
from workbench.types.schemas import Json
from workbench.types.vocabulary import Cause

GAP = " […] "
"""This stands in a reply's text where the reporter left a part out."""

NATURAL = ("end_token", "complete", "stop", "stop_sequence")
"""These are the meanings of a reason by which the model ended its reply itself."""

_COUNT_KINDS = ("prompt_tokens", "output_tokens", "reasoning_tokens", "total_tokens")


class _StatedCause(NamedTuple):
    """This is the cause of an ending that one kind of fact states, and whether such a fact is proof of it."""

    cause: Cause
    is_certain: bool


# Of these kinds of fact, the first that the paste has gives the cause. A time-out or a cancel in a log is not certain,
# since it may belong to another request.
_STATED_CAUSES = {
    "window_full": _StatedCause("context_full", is_certain=True),
    "context_shift": _StatedCause("context_full", is_certain=True),
    "filtered": _StatedCause("filtered", is_certain=True),
    "dropped": _StatedCause("dropped", is_certain=True),
    "timed_out": _StatedCause("dropped", is_certain=False),
    "cancelled": _StatedCause("cancelled", is_certain=False),
}


class _Mildness(IntEnum):
    """Mildness ranks the finish reasons. Where a paste gives several, the one with the lowest value is used."""

    FAULT = 0
    UNKNOWN = 1
    NATURAL = 2


class PasteEvidence:
    """This is what the facts of a paste say about one round.

    Where sources disagree, a correction that the user typed comes first. Next comes the request or response itself, and
    last the words around it. The kinds of fact are mostly named in `vocabulary.toml`.
    """

    def __init__(self, facts: Sequence[Fact]) -> None:
        self._facts = facts
        self._by_kind: defaultdict[str, list[Fact]] = defaultdict(list)
        for fact in facts:
            self._by_kind[fact.kind].append(fact)
        if self.has("prompt_dropped") and not self.has("context_shift"):
            self._by_kind["window_full"] = []  # llama-server then says "truncated" of the prompt.
        if self.has("empty_json"):
            self._by_kind["unfinished_json"] = []  # Nothing was open, since nothing was there.

    def has(self, *kinds: str) -> bool:
        """Says whether there is a fact of any of these kinds."""
        return any(self._by_kind[kind] for kind in kinds)

    def last(self, kind: str) -> str:
        """Returns the value of the last fact of this kind, or an empty string."""
        return self._by_kind[kind][-1].value if self.has(kind) else ""

    @property
    def shows_a_reply(self) -> bool:
        """Says whether the paste shows a reply. An empty text counts, unless the reporter left something out."""
        shown = [fact for fact in self._facts if fact.kind in REPLY_KINDS]
        if any(fact.value for fact in shown):
            return True
        return bool(shown) and not self.has("elision")

    @property
    def reply_is_guessed(self) -> bool:
        """Says whether all that is taken for the reply comes from parts whose role is a guess."""
        shown = [fact for fact in self._facts if fact.kind in REPLY_KINDS]
        return bool(shown) and all(fact.guessed for fact in shown)

    @property
    def has_bad_arguments(self) -> bool:
        """Says whether a parser refused a call's arguments for another reason than that they ended early."""
        return self.has("bad_arguments", "empty_json") and not self.has("unfinished_json")

    @property
    def is_at_odds(self) -> bool:
        """Says whether the paste tells of more than one request, so that its facts may not belong together."""
        ended_naturally = {meaning_of(reason) in NATURAL for reason in self._reasons()}
        if len(ended_naturally) > 1:
            return True
        # Several output counts are expected of a stream's pieces, and are tolerated beside a full window.
        has_several_counts = len(set(self._counts("output_tokens"))) > 1
        return has_several_counts and not self.has("piece", "window_full", "context_shift")

    def cap(self) -> int | None:
        """Returns the cap. Of several, as in "I raised it from 256 to 1024", it is the one reached, or the last."""
        caps = [cap for cap in self._counts("cap") if cap]
        reached = [cap for cap in caps if cap in self._counts("output_tokens")]
        if reached:
            return reached[-1]
        return caps[-1] if caps else None

    def stops(self) -> list[str]:
        return list(dict.fromkeys(self._values("stop")))

    def clues(self) -> list[str]:
        return self._values("clue")

    def request(self, given: Json | None, api: Api) -> Json:
        """Returns the request with what the user corrected, or, without one, the settings that the paste mentions."""
        request = given or {}
        for kind, setting, value in (("cap", "max_tokens", self.cap()), ("stop", "stop", self.stops())):
            if value and (not given or self._is_typed(kind)):
                request = APIS[api].with_setting(request, setting, value)
        if not given and self.has("json_wanted"):
            request = APIS[api].with_setting(request, "json_mode", "json_object")
        return request

    def window(self, known: int | None = None, ignored: int | None = None) -> int | None:
        """Returns the size of the window in use: the one that the user typed, else `known`, else the paste's.

        `known` comes from the server's error or the request. `ignored` is a size that the request asks for through an
        API that has no such setting.
        """
        sizes = [size for size in self._counts("window") if size != ignored]
        stated = min(sizes, default=None)  # Logs also name the larger size that the model was trained for.
        if self._is_typed("window"):
            return stated
        return known or stated

    def fill(self, round_: Round, *, has_response: bool) -> None:
        """Writes the reply and its signals into the round, except where its own response has them."""
        if not has_response or self._is_typed("reply"):
            round_.text = self._text() or round_.text
            round_.chunks = [(0.0, "text", len(round_.text))] if round_.text else []
        if not has_response:
            round_.reasoning = self._reasoning()
            round_.tool_calls = self._calls()
            round_.signals.refusal = self.last("refusal")
            round_.signals.matched_stop = self.last("matched_stop") or None
        self.fill_signals(round_.signals, has_response=has_response)

    def fill_signals(self, signals: Signals, *, has_response: bool) -> None:
        """Writes the reason, the counts and the error into the signals, except where a response gave them."""

        def prevails(kind: str) -> bool:
            return not has_response or self._is_typed(kind)

        reasons = self._reasons()
        if reasons and (prevails("reason") or signals.finish_reason == NO_REASON):
            signals.finish_reason = min(reasons, key=_mildness)
            signals.native_reason = None
        # Without a reason, the counts in a stream are running ones, and do not show that it ended.
        lacks_counts = bool(signals.finish_reason) and not signals.usage
        count_kinds = [kind for kind in _COUNT_KINDS if lacks_counts or prevails(kind)]
        if counts := self._usage(count_kinds):
            signals.usage = (signals.usage or Usage()).model_copy(update=counts)
        if self.has("window_full", "context_shift"):
            signals.window_full = True
        failure = self._failure(has_reason=bool(signals.finish_reason))
        if failure and prevails("error"):
            signals.failure = failure
        elif signals.failure and self.has("error"):
            signals.failure.status = signals.failure.status or failure_of(self.last("error")).status

    def ending(self, signals: Signals) -> Ending | None:
        """Returns the ending that an error or a log line states, unless the server's reason or error settles it."""
        kind = self._first_kind(_STATED_CAUSES)
        if not kind or signals.failure:
            return None
        stated = _STATED_CAUSES[kind]
        has_reason = signals.finish_reason not in (None, NO_REASON)
        # A gateway may send "stop" after a connection that dropped, so a firm statement outweighs a natural end.
        is_firm = stated.is_certain and stated.cause != "context_full"
        outweighs_reason = is_firm and _mildness(signals.finish_reason or "") == _Mildness.NATURAL
        if has_reason and not outweighs_reason:
            return None
        return Ending(
            cause=stated.cause,
            certain=stated.is_certain and not has_reason,
            by="client" if stated.cause == "cancelled" else None,
            evidence=self._quoted(kind),
        )

    def findings(self) -> list[Finding]:
        """Returns the faults that the paste states outright."""
        findings = []
        if kind := self._first_kind(("prompt_dropped", "context_shift")):
            message = say("capture.stated.prompt_dropped")
            findings.append(finding("prompt_dropped", message, self._quoted(kind), channel="request"))
        if self.has("unfinished_json"):
            message = say("capture.stated.unfinished_json")
            quote = self._quoted("unfinished_json")
            findings.append(finding("unfinished_structure", message, quote, channel="request"))
        elif self.has("bad_arguments") and not self.has("empty_json"):
            message = say("capture.stated.bad_arguments")
            findings.append(finding("lenient_json", message, self._quoted("bad_arguments"), channel="request"))
        return findings

    def _first_kind(self, kinds: Iterable[str]) -> str | None:
        return next((kind for kind in kinds if self.has(kind)), None)

    def _quoted(self, kind: str) -> str:
        return say("capture.stated.quote", words=self.last(kind))

    def _is_typed(self, kind: str) -> bool:
        """Says whether the user typed a fact of this kind as a correction. Such a fact has no place in the paste."""
        return any(fact.start is None for fact in self._by_kind[kind])

    def _values(self, kind: str) -> list[str]:
        return [fact.value for fact in self._by_kind[kind]]

    def _counts(self, kind: str) -> list[int]:
        return [int(value) for value in self._values(kind) if value.isdecimal()]

    def _reasons(self) -> list[str]:
        reasons = self._values("reason")
        if self.has("cap_reached") and not self._is_typed("reason"):
            reasons.append("length")
        return reasons

    def _usage(self, kinds: Sequence[str]) -> dict[str, int]:
        """Returns the fields of a `Usage` that the facts of these kinds give."""
        # A stream's counts only grow, so the largest is the last.
        largest = {kind: max(self._counts(kind), default=0) for kind in kinds}
        prompt = largest.get("prompt_tokens", 0)
        output = largest.get("output_tokens", 0)
        reasoning = largest.get("reasoning_tokens", 0)
        total = largest.get("total_tokens", 0)
        # Gemini leaves reasoning out of the output's count.
        if reasoning > output or prompt + output + reasoning == total:
            output += reasoning
        if not output and total > prompt > 0:
            output = total - prompt
        usage = {"prompt_tokens": prompt, "completion_tokens": output, "reasoning_tokens": reasoning}
        return {name: count for name, count in usage.items() if count}

    def _failure(self, *, has_reason: bool) -> Failure | None:
        """Returns the latest error that names a cause, such as a full window.

        Any other error may only be a consequence of the ending. It counts if the user typed it, or if the paste has no
        reason or other fact that explains the ending.
        """
        failures = [failure_of(error) for error in reversed(self._values("error"))]
        if not failures and self.has_bad_arguments and not self.shows_a_reply:
            failures = [Failure(message=self.last("bad_arguments") or self.last("empty_json"))]
        for failure in failures:
            if cause_of(failure) != "error":
                return failure
        may_be_a_mere_result = has_reason or self.has(*_STATED_CAUSES, "unfinished_json")
        if not failures or (may_be_a_mere_result and not self._is_typed("error")):
            return None
        return next((failure for failure in failures if failure.status), failures[0])

    def _text(self) -> str:
        """Returns the last whole reply, or else the pieces of a stream with their gaps."""
        for reply in reversed(self._values("reply")):
            if reply:
                return reply
        if not self.has("piece"):
            return ""
        pieces = []
        for fact in self._facts:
            if fact.kind == "piece":
                pieces.append(fact.value)
            elif fact.kind == "elision" and fact.value:
                pieces.append(GAP)
        return "".join(pieces)

    def _reasoning(self) -> str:
        texts = self._values("reasoning")
        if self.has("piece"):
            return "".join(texts)
        return "".join(dict.fromkeys(texts))  # A printed object may hold the same reasoning twice.

    def _calls(self) -> list[ToolCall]:
        """Returns the calls. A library's parsed copy of one may have been repaired, so the raw one counts."""
        calls: list[ToolCall] = []
        for written in self._values("call") or self._values("parsed_call"):
            name, _, arguments = written.partition(" ")
            call = ToolCall(name=name, arguments=arguments)
            # A call without a name is a streamed piece of the call before it. A call that is shown twice in a row
            # counts once.
            if calls and not name:
                calls[-1].arguments += arguments
            elif not calls or call != calls[-1]:
                calls.append(call)
        return calls


def _mildness(reason: str) -> _Mildness:
    meaning = meaning_of(reason)
    if meaning in NATURAL:
        return _Mildness.NATURAL
    return _Mildness.UNKNOWN if meaning == "unknown" else _Mildness.FAULT
