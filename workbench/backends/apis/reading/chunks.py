"""This module reads chat-completion objects, streamed or whole. Every API's reply is first put in this form."""

import json
from collections.abc import Iterator
from typing import Any

from workbench.backends.apis.failures import failure_in
from workbench.backends.apis.reading.calls import Calls
from workbench.backends.apis.stop_words import NO_REASON, meaning_of
from workbench.backends.apis.values import count, string, table, tables
from workbench.backends.protocol import Delta
from workbench.messages import say
from workbench.types.rounds import Failure, Signals, Token, Usage
from workbench.types.schemas import Json

_REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking", "reasoning_text", "reasoning_details")
_LEAST_LOGPROB = -9999.0
"""This stands in for a log-probability that is missing or out of range, such as minus infinity."""


class ChunkReader:
    """A ChunkReader takes the objects of one response in order, and keeps what they say of each choice."""

    def __init__(self) -> None:
        self._choices: dict[int, _Choice] = {}
        self._usage: Usage | None = None
        self._usage_is_running = False
        """The latest counts came in a chunk that also added to the reply, so they may be only the counts so far."""
        self._timings: Json = {}

    @property
    def has_choices(self) -> bool:
        return bool(self._choices)

    @property
    def has_reasons(self) -> bool:
        return self.has_choices and all(choice.signals.finish_reason for choice in self._choices.values())

    def read(self, body: Json) -> list[Delta]:
        """Returns the text and calls that one object adds to the reply."""
        deltas: list[Delta] = []
        entries = tables(body.get("choices"))
        for position, entry in enumerate(entries):
            index = count(entry.get("index"))
            if index is None:
                index = position
            if index not in self._choices:
                self._choices[index] = _Choice(index)
            deltas += self._choices[index].read(entry)
        if 0 in self._choices:
            self._choices[0].read_native(body)
        if usage := _first_usage([body, table(body.get("x_groq")), *entries]):
            self._usage = usage
            self._usage_is_running = bool(deltas)
        elif deltas and self._usage:
            # More was written after the counts came, so their count of the reply is out of date.
            self._usage.completion_tokens = None
        self._timings = table(body.get("timings")) or self._timings
        return deltas

    def close(self) -> list[Delta]:
        return [delta for choice in self._choices.values() for delta in choice.close()]

    def signals(self) -> dict[int, Signals]:
        """Returns what each choice's own objects said of its ending. There is always at least one choice."""
        choices = {index: choice.signals for index, choice in sorted(self._choices.items())}
        if not choices:
            choices = {0: Signals()}
        for signals in choices.values():
            signals.usage = self._usage_for(signals, shared=len(choices) > 1)
        return choices

    def _usage_for(self, signals: Signals, *, shared: bool) -> Usage | None:
        """Returns the counts for one choice, if they are final. `shared` says that the response has several choices."""
        # Counts that rode along with the text do not show that the reply ended.
        if not signals.finish_reason and (self._usage_is_running or not self._usage):
            return None
        # llama-server's timings have counts too, also where it sends no usage.
        cached = count(self._timings.get("cache_n"))
        fresh = count(self._timings.get("prompt_n"))
        written = count(self._timings.get("predicted_n"))
        if self._usage:
            usage = self._usage.model_copy()
        elif written is not None:
            prompt = None if cached is None or fresh is None else cached + fresh
            usage = Usage(prompt_tokens=prompt, completion_tokens=written)
        else:
            return None
        if usage.cached_tokens is None:
            usage.cached_tokens = cached
        if shared:  # The server gives only the sum over all choices.
            usage.completion_tokens = usage.reasoning_tokens = None
        return usage


class _Choice:
    """One of a response's alternative replies. Most responses have only one."""

    def __init__(self, index: int) -> None:
        self.signals = Signals()
        self._index = index
        self._calls = Calls()
        self._halves: dict[str, str] = {}
        """For each channel, the first half of a surrogate pair whose second half has not come."""
        self._streamed = False
        self._custom: set[str] = set()
        """The channels of calls to custom tools. Their free text is read as the argument `input`."""

    def read(self, entry: Json) -> list[Delta]:
        """Returns what one entry of `choices` adds. A whole `message` is not read after a stream, which it repeats."""
        has_only_message = isinstance(entry.get("message"), dict) and not table(entry.get("delta"))
        whole = has_only_message and not self._streamed
        message = table(entry.get("message" if whole else "delta"))
        text, thinking = _content(message.get("content", entry.get("text")))
        deltas = [
            Delta("reasoning", self._joined("reasoning", thinking + _reasoning(message)), choice=self._index),
            Delta("text", self._joined("text", text), tokens=_tokens(entry), choice=self._index),
            *self._read_calls(message, whole=whole),
        ]
        deltas = [delta for delta in deltas if delta.text or delta.tokens or delta.call_name or delta.call_id]
        if deltas and not whole:
            self._streamed = True
        self.signals.refusal += string(message.get("refusal"))
        self._read_ending(entry)
        if whole:
            self.signals.done = True
            self.signals.finish_reason = self.signals.finish_reason or NO_REASON
        return deltas

    def read_native(self, body: Json) -> None:
        """Reads the stop reason that llama-server and LM Studio put beside the choices."""
        verbose = table(body.get("__verbose"))
        signals = self.signals
        native = string(verbose.get("stop_type") or table(body.get("stats")).get("stop_reason"))
        if native and signals.finish_reason:
            signals.native_reason = native
            signals.matched_stop = string(verbose.get("stopping_word")) or signals.matched_stop
            if native == "limit" and isinstance(verbose.get("truncated"), bool):
                signals.window_full = verbose["truncated"]

    def close(self) -> Iterator[Delta]:
        """Yields what is still owed: held-back characters, the end of a custom call's JSON, and missing call ids."""
        for channel, half in self._halves.items():
            if half:
                yield Delta(channel, string(half), choice=self._index)
        if self.signals.finish_reason:
            for channel in sorted(self._custom):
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
        matched_text = string(matched)
        if "_" in matched_text and meaning_of(matched_text) != "unknown":
            signals.native_reason = matched_text  # A gateway passed on Anthropic's `stop_reason`, such as "end_turn".
        elif matched_text:
            signals.matched_stop = matched_text
        elif count(matched) is not None:
            signals.matched_stop = matched  # It is the id of a token.
        if entry.get("error"):
            signals.failure = failure_in(entry)
        elif reason == "abort" and "matched_stop" in entry:  # SGLang's word for a request that failed.
            signals.failure = Failure(message=say("backends.reply.aborted"))

    def _read_calls(self, message: Json, *, whole: bool) -> Iterator[Delta]:
        for fragment in _call_fragments(message):
            custom = table(fragment.get("custom"))
            function = table(fragment.get("function")) or custom or fragment
            is_custom = function is custom
            arguments = _arguments_text(function.get("input" if is_custom else "arguments"))
            call_id = string(fragment.get("id"))
            name = string(function.get("name"))
            if not (call_id or name or arguments):
                continue
            index = count(fragment.get("index"))
            number, new_id, new_name = self._calls.add(index, call_id, name, arguments, whole=whole)
            channel = f"tool_calls.{number}"
            if is_custom:
                arguments = self._as_input_argument(channel, arguments)
            yield Delta(channel, self._joined(channel, arguments), new_name, new_id, choice=self._index)

    def _as_input_argument(self, channel: str, free_text: str) -> str:
        """Returns a piece of a custom tool's free text as the next piece of `{"input": "..."}`."""
        opening = "" if channel in self._custom else '{"input": "'
        self._custom.add(channel)
        quoted = json.dumps(free_text, ensure_ascii=False)
        # The slice drops the quotation marks. `close` adds the closing one after the last piece.
        return opening + quoted[1:-1]

    def _joined(self, channel: str, text: str) -> str:
        """Returns the piece in whole characters, where a server has split a surrogate pair between two pieces.

        A first half at the end is held back, and is put in front of the channel's next piece.
        """
        text = self._halves.pop(channel, "") + text
        if "\ud800" <= text[-1:] <= "\udbff":
            self._halves[channel] = text[-1]
            text = text[:-1]
        return string(text)


def _call_fragments(message: Json) -> list[Json]:
    """Returns the entries of `tool_calls`, or else the older `function_call` in that form."""
    if fragments := tables(message.get("tool_calls")):
        return fragments
    if function := table(message.get("function_call")):
        return [{"function": function}]
    return []


def _arguments_text(arguments: Any) -> str:
    if isinstance(arguments, str):
        return arguments
    return "" if arguments is None else json.dumps(arguments, ensure_ascii=False)


def _content(content: Any) -> tuple[str, str]:
    """Returns the answer and the thinking in a message's content, which is a string or a list of parts."""
    if isinstance(content, str):
        return content, ""
    return _text_of(content), "".join(_text_of(part.get("thinking")) for part in tables(content))


def _reasoning(message: Json) -> str:
    """Returns the first reasoning field that has text. Servers that fill two of them put the same text in both."""
    for name in _REASONING_FIELDS:
        if text := _text_of(message.get(name)):
            return text
    return ""


def _text_of(value: Any) -> str:
    pieces = [value, *(part.get("text") or part.get("summary") for part in tables(value))]
    return "".join(piece for piece in pieces if isinstance(piece, str))


def _tokens(entry: Json) -> tuple[Token, ...]:
    logprobs = table(entry.get("logprobs"))
    return tuple(_token(token) for token in tables(logprobs.get("content")))


def _token(token: Json) -> Token:
    alternatives = [(string(other.get("token")), _logprob(other)) for other in tables(token.get("top_logprobs"))]
    return Token(text=string(token.get("token")), logprob=_logprob(token), alternatives=alternatives)


def _logprob(token: Json) -> float:
    value = token.get("logprob")
    if isinstance(value, int | float) and _LEAST_LOGPROB < value < 1:
        return float(value)
    return _LEAST_LOGPROB


def _first_usage(places: list[Json]) -> Usage | None:
    for place in places:
        if usage := _usage(table(place.get("usage"))):
            return usage
    return None


def _usage(usage: Json) -> Usage | None:
    """Returns the counts in a `usage` object, under whichever names the server gives them."""
    prompt = _first_count(usage.get("prompt_tokens"), usage.get("input_tokens"))
    written = _first_count(usage.get("completion_tokens"), usage.get("output_tokens"))
    if not prompt and not written:
        return None
    output_details = table(usage.get("completion_tokens_details"))
    reasoning = _first_count(output_details.get("reasoning_tokens"), usage.get("reasoning_tokens"))
    if prompt and written is not None:
        # Gemini and xAI count reasoning in the total alone.
        total = count(usage.get("total_tokens")) or 0
        hidden = total - prompt - written
        if hidden > 0:
            written += hidden
            reasoning = reasoning or hidden
    prompt_details = table(usage.get("prompt_tokens_details"))
    cached = _first_count(prompt_details.get("cached_tokens"), usage.get("prompt_cache_hit_tokens"))
    return Usage(prompt_tokens=prompt, completion_tokens=written, reasoning_tokens=reasoning, cached_tokens=cached)


def _first_count(*values: Any) -> int | None:
    for value in values:
        number = count(value)
        if number is not None:
            return number
    return None
