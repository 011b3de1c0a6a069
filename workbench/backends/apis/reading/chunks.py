"""Reads chat-completion objects, streamed or whole. Every API's reply is first put in this form."""

import json
from collections.abc import Iterator
from typing import Any

from workbench.backends.apis.failures import failure_in
from workbench.backends.apis.reading.calls import Calls
from workbench.backends.apis.stop_words import NO_REASON, meaning_of
from workbench.backends.apis.values import count, string, table, tables
from workbench.backends.protocol import Delta
from workbench.messages import say
from workbench.types.record import Failure, Signals, Token, Usage
from workbench.types.schemas import Json

_REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking", "reasoning_text")
_LEAST_LOGPROB = -9999.0


class ChunkReader:
    """The state of one response."""

    def __init__(self) -> None:
        self._choices: dict[int, _Choice] = {}
        self._usage: Usage | None = None
        self._usage_is_running = False
        self._timings: Json = {}

    @property
    def has_choices(self) -> bool:
        return bool(self._choices)

    @property
    def has_reasons(self) -> bool:
        return self.has_choices and all(choice.signals.finish_reason for choice in self._choices.values())

    def read(self, body: Json) -> list[Delta]:
        deltas: list[Delta] = []
        entries = tables(body.get("choices"))
        for position, entry in enumerate(entries):
            index = count(entry.get("index"))
            index = position if index is None else index
            if index not in self._choices:
                self._choices[index] = _Choice(index)
            deltas += self._choices[index].read(entry)
        if 0 in self._choices:
            self._choices[0].read_native(body)
        places = (body, table(body.get("x_groq")), *entries)
        if usage := next(filter(None, (_usage(table(place.get("usage"))) for place in places)), None):
            self._usage = usage
            self._usage_is_running = bool(deltas)
        elif deltas and self._usage:
            self._usage.completion_tokens = None
        self._timings = table(body.get("timings")) or self._timings
        return deltas

    def close(self) -> list[Delta]:
        return [delta for choice in self._choices.values() for delta in choice.close()]

    def signals(self) -> dict[int, Signals]:
        """What each choice's own objects said."""
        choices = {index: choice.signals for index, choice in sorted(self._choices.items())} or {0: Signals()}
        for signals in choices.values():
            signals.usage = self._usage_for(signals, shared=len(choices) > 1)
        return choices

    def _usage_for(self, signals: Signals, *, shared: bool) -> Usage | None:
        # Counts that rode along with the text do not show that the reply ended.
        if not signals.finish_reason and (self._usage_is_running or not self._usage):
            return None
        cached, fresh, written = (count(self._timings.get(name)) for name in ("cache_n", "prompt_n", "predicted_n"))
        prompt = cached + fresh if cached is not None and fresh is not None else None
        if not self._usage and written is None:
            return None
        usage = self._usage.model_copy() if self._usage else Usage(prompt_tokens=prompt, completion_tokens=written)
        if usage.cached_tokens is None:
            usage.cached_tokens = cached
        if shared:  # The server gives only the sum over all choices.
            usage.completion_tokens = usage.reasoning_tokens = None
        return usage


class _Choice:
    def __init__(self, index: int) -> None:
        self.signals = Signals()
        self._index = index
        self._calls = Calls()
        self._halves: dict[str, str] = {}
        self._streamed = False
        self._custom: set[str] = set()
        """The channels of calls to custom tools. Their free text is read as the argument `input`."""

    def read(self, entry: Json) -> list[Delta]:
        whole = not self._streamed and not table(entry.get("delta")) and isinstance(entry.get("message"), dict)
        message = table(entry.get("message" if whole else "delta"))
        text, thinking = _content(message.get("content", entry.get("text")))
        deltas = [
            Delta("reasoning", self._joined("reasoning", thinking + _reasoning(message)), choice=self._index),
            Delta("text", self._joined("text", text), tokens=_tokens(entry), choice=self._index),
            *self._read_calls(message, whole=whole),
        ]
        deltas = [delta for delta in deltas if delta.text or delta.tokens or delta.call_name or delta.call_id]
        self._streamed |= bool(deltas) and not whole
        self.signals.refusal += string(message.get("refusal"))
        self._read_ending(entry)
        if whole:
            self.signals.done = True
            self.signals.finish_reason = self.signals.finish_reason or NO_REASON
        return deltas

    def read_native(self, body: Json) -> None:
        """llama-server and LM Studio put their own account beside the choices."""
        verbose = table(body.get("__verbose"))
        signals = self.signals
        native = string(verbose.get("stop_type") or table(body.get("stats")).get("stop_reason"))
        if native and signals.finish_reason:
            signals.native_reason = native
            signals.matched_stop = string(verbose.get("stopping_word")) or signals.matched_stop
            if native == "limit" and isinstance(verbose.get("truncated"), bool):
                signals.window_full = verbose["truncated"]

    def close(self) -> Iterator[Delta]:
        for channel, half in self._halves.items():
            if half:
                yield Delta(channel, string(half), choice=self._index)
        for channel in sorted(self._custom) if self.signals.finish_reason else ():
            yield Delta(channel, '"}', choice=self._index)
        for call in self._calls.all:
            if not call.id:
                yield Delta(f"tool_calls.{call.number}", "", call_id=f"call_{call.number}", choice=self._index)

    def _read_ending(self, entry: Json) -> None:
        signals = self.signals
        reason = string(entry.get("finish_reason"))
        # A filter's verdict can follow "stop", but a gateway's closing "stop" does not undo a cut.
        settled = signals.finish_reason not in (None, NO_REASON) and meaning_of(reason) in ("stop", "complete")
        if reason and reason != NO_REASON and not settled:
            signals.finish_reason = reason
        signals.native_reason = string(entry.get("native_finish_reason")) or signals.native_reason
        matched = entry.get("matched_stop", entry.get("stop_reason"))
        if "_" in string(matched) and meaning_of(string(matched)) != "unknown":  # A gateway passed Anthropic's on.
            signals.native_reason = string(matched)
        elif string(matched) or count(matched) is not None:
            signals.matched_stop = string(matched) or matched
        if entry.get("error"):
            signals.failure = failure_in(entry)
        elif reason == "abort" and "matched_stop" in entry:  # SGLang's word for a request that failed.
            signals.failure = Failure(message=say("backends.reply.aborted"))

    def _read_calls(self, message: Json, *, whole: bool) -> Iterator[Delta]:
        legacy = [{"function": message["function_call"]}] if table(message.get("function_call")) else []
        for fragment in tables(message.get("tool_calls")) or legacy:
            custom = table(fragment.get("custom"))
            function = table(fragment.get("function")) or custom or fragment
            arguments = function.get("input" if function is custom else "arguments")
            if not isinstance(arguments, str):
                arguments = "" if arguments is None else json.dumps(arguments, ensure_ascii=False)
            call_id = string(fragment.get("id"))
            name = string(function.get("name"))
            if call_id or name or arguments:
                number, call_id, name = self._calls.add(
                    count(fragment.get("index")), call_id, name, arguments, whole=whole
                )
                channel = f"tool_calls.{number}"
                if function is custom:
                    opening = "" if channel in self._custom else '{"input": "'
                    arguments = opening + json.dumps(arguments, ensure_ascii=False)[1:-1]
                    self._custom.add(channel)
                yield Delta(channel, self._joined(channel, arguments), name, call_id, choice=self._index)

    def _joined(self, channel: str, text: str) -> str:
        """Holds back the first half of a surrogate pair until the next piece."""
        text = self._halves.pop(channel, "") + text
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._halves[channel] = text[:-1], text[-1]
        return string(text)


def _content(content: Any) -> tuple[str, str]:
    """The answer and the thinking in a message's content, which is a string or a list of parts."""
    if isinstance(content, str):
        return content, ""
    return _text_of(content), "".join(_text_of(part.get("thinking")) for part in tables(content))


def _reasoning(message: Json) -> str:
    """Servers that fill two of these fields put the same text in both."""
    return next(filter(None, (_text_of(message.get(name)) for name in (*_REASONING_FIELDS, "reasoning_details"))), "")


def _text_of(value: Any) -> str:
    pieces = [value, *(part.get("text") or part.get("summary") for part in tables(value))]
    return "".join(piece for piece in pieces if isinstance(piece, str))


def _tokens(entry: Json) -> tuple[Token, ...]:
    return tuple(
        Token(
            text=string(token.get("token")),
            logprob=_logprob(token),
            alternatives=[(string(other.get("token")), _logprob(other)) for other in tables(token.get("top_logprobs"))],
        )
        for token in tables(table(entry.get("logprobs")).get("content"))
    )


def _logprob(token: Json) -> float:
    value = token.get("logprob")
    return float(value) if isinstance(value, int | float) and _LEAST_LOGPROB < value < 1 else _LEAST_LOGPROB


def _usage(usage: Json) -> Usage | None:
    def first(*values: Any) -> int | None:
        return next((number for number in map(count, values) if number is not None), None)

    prompt = first(usage.get("prompt_tokens"), usage.get("input_tokens"))
    written = first(usage.get("completion_tokens"), usage.get("output_tokens"))
    if not prompt and not written:
        return None
    reasoning = first(
        table(usage.get("completion_tokens_details")).get("reasoning_tokens"), usage.get("reasoning_tokens")
    )
    # Gemini and xAI count reasoning in the total alone.
    hidden = (count(usage.get("total_tokens")) or 0) - prompt - (written or 0) if prompt else 0
    if hidden > 0 and written is not None:
        written = written + hidden
        reasoning = reasoning or hidden
    cached = first(table(usage.get("prompt_tokens_details")).get("cached_tokens"), usage.get("prompt_cache_hit_tokens"))
    return Usage(prompt_tokens=prompt, completion_tokens=written, reasoning_tokens=reasoning, cached_tokens=cached)
