"""This module keeps the prompt out of what a run says about itself: its verdict, evidence, notes and findings.

It serves a run that is handed on without its prompt. Searching those texts for the prompt would not be enough. A
server's error or a line of a pasted ticket may quote only a part of it, or quote it escaped or encoded. And a run that
was read from a ticket may hold no prompt to search for. So every text is left out unless it is known to be harmless.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel

from workbench.backends.apis.registry import APIS
from workbench.backends.apis.request import stops_sent
from workbench.backends.apis.stop_words import meaning_of
from workbench.messages import Message, say
from workbench.types.record import Run
from workbench.types.vocabulary import UNREACHABLE

LEFT_OUT = "[left out]"

_Model = TypeVar("_Model", bound=BaseModel)

# The record's fields that are not sifted, by name. Any other field is, including one that is added later.
_REPLY_FIELDS = ("text", "reasoning", "prefill", "tool_calls", "calls", "data", "tokens", "chunks")
_NAMING_FIELDS = ("id", "parent", "run", "fixed_run", "kind", "channel", "suspect", "model")
_REBUILT_FIELDS = ("preset", "request", "url")
_UNSIFTED = {*_REPLY_FIELDS, *_NAMING_FIELDS, *_REBUILT_FIELDS}

_OWN_WORDS = re.compile(
    r"""
    JSON
    | HTTP\ \d{3}                           # HTTP 400
    | [a-z_.]+=([\d.]+|true|false|null)     # max_tokens=1024, a change that a rerun made
    """,
    re.VERBOSE,
)
_NAME = re.compile(r"[\w.\[\]-]{0,48}[\w\]]", re.ASCII)
"""This matches a name such as `context_length_exceeded` or `messages[0].content`, but no word with a full stop."""
_NOT_A_LETTER = re.compile(r"\\[nrt]|[\W_]")


class Sifter:
    """A sifter replaces with `LEFT_OUT` each text that may quote the prompt.

    It goes through a run's verdict, evidence and notes, and through the parameters of their messages.
    """

    def __init__(self, run: Run, prompt_texts: Sequence[str]) -> None:
        """The reply and the settings of `run` are taken to be harmless."""
        self._settings = set(_settings_in(run))
        self._reply = _letters(" ".join(_reply_texts(run)))
        self._prompt = _letters(" ".join(prompt_texts))

    def sifted(self, model: _Model) -> _Model:
        changes = {
            name: self._value(getattr(model, name))
            for name, field in type(model).model_fields.items()
            if name not in _UNSIFTED and not _is_closed_set(field.annotation)
        }
        return model.model_copy(update=changes)

    def _value(self, value: Any) -> Any:
        match value:
            case Message():
                return self._message(value)
            case str():
                return value if self._is_harmless(value) else LEFT_OUT
            case BaseModel():
                return self.sifted(value)
            case dict():
                return {name: self._value(item) for name, item in value.items()}
            case list():
                return [self._value(item) for item in value]
            case tuple():
                return tuple(self._value(item) for item in value)
        return value

    def _message(self, message: Message) -> str:
        """Says a message again, since its text holds its parameters too, perhaps in another case or spacing."""
        try:
            return say(message.code, **self._value(message.params))
        except (LookupError, ValueError, TypeError, AttributeError):
            return LEFT_OUT  # A stored message may be older than the catalogue.

    def _is_harmless(self, text: str) -> bool:
        return self._is_shown_anyway(text) or self._is_harmless_name(text)

    def _is_shown_anyway(self, text: str) -> bool:
        """Returns whether the text is a setting, one of the workbench's own words, or a part of the reply."""
        return text in self._settings or bool(_OWN_WORDS.fullmatch(text)) or _letters(text) in self._reply

    def _is_harmless_name(self, text: str) -> bool:
        """Returns whether the text is a name that is a known finish reason, or has no word of the prompt in it."""
        if not _NAME.fullmatch(text):
            return False
        is_known_finish_reason = meaning_of(text) != "unknown"
        return is_known_finish_reason or not self._has_word_of_prompt(text)

    def _has_word_of_prompt(self, name: str) -> bool:
        words = [word for word in re.findall(r"\w+", name) if len(word) > 1]
        return any(_letters(word) in self._prompt for word in words)


def _settings_in(run: Run) -> Iterator[str]:
    """Yields the ids, names, addresses, counts and stop strings that the run shows anyway.

    Each comes in the form that a message would quote: a count as a string, and a stop string both bare and in quotes.
    """
    yield from (UNREACHABLE, run.id, run.parent or "", run.model.name, run.model.backend)
    if run.preset and run.preset.backend.base_url:
        yield APIS["chat"].url(run.preset.backend.base_url, {})
    if run.capture:
        yield run.capture.url
    for round_ in run.rounds:
        usage = round_.usage
        yield from map(str, (round_.budget.cap, round_.budget.window, usage.prompt_tokens, usage.completion_tokens))
        for stop in stops_sent(round_.request):
            yield from (stop, repr(stop))


def _reply_texts(run: Run) -> Iterator[str]:
    yield run.text
    yield json.dumps([run.data, *(call.model_dump() for call in run.calls)], ensure_ascii=False, default=str)
    for round_ in run.rounds:
        yield from (round_.text, round_.reasoning)
        yield from (f"{call.name} {call.arguments}" for call in round_.tool_calls)


def _letters(text: str) -> str:
    """Returns the letters and digits alone, so that quotes, spacing and case do not matter."""
    return _NOT_A_LETTER.sub("", text).casefold()


def _is_closed_set(annotation: Any) -> bool:
    """Whether a field holds names from a fixed list, such as outcomes."""
    return get_origin(annotation) is Literal or any(map(_is_closed_set, get_args(annotation)))
