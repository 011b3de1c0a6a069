"""This module makes messages, which are English strings that can later be shown in the user's language."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

from workbench.messages.catalogue import Filler, Language, entry
from workbench.messages.renamed import FORMER_WORDS, current_code

_SPOKEN: ContextVar[Language | None] = ContextVar("language", default=None)


class Message(str):
    """A message is English that remembers its code and parameters. Logic reads `code`, and `shown` translates it.

    Concatenating or slicing one gives a plain string, so nest it as a parameter of another message instead.
    """

    code: str
    params: dict[str, Any]

    def __new__(cls, english: str, code: str, params: dict[str, Any]) -> Self:
        message = super().__new__(cls, english)
        message.code = code
        message.params = params
        return message

    def __getnewargs__(self) -> tuple[str, str, dict[str, Any]]:  # type: ignore[override]
        return str.__str__(self), self.code, self.params

    def __str__(self) -> str:
        # So `str(error)` keeps the message that the error was raised with.
        return self


def say(code: str, /, **params: Any) -> Message:
    """Returns the message of a code. A parameter is a text, a number, another message, or a list of these."""
    english = Filler("en").vformat(entry(code, "en"), (), params)
    return Message(english, code, params)


def shown(text: str, wanted: Language | None = None) -> str:
    """Returns a message in the language being spoken. Any other text, such as a model's, stays as it is."""
    wanted = wanted or language()
    if not isinstance(text, Message) or wanted == "en":
        return text
    params = {name: _shown_parameter(value, wanted) for name, value in text.params.items()}
    params |= FORMER_WORDS.get(text.code, {})
    try:
        return Filler(wanted).vformat(entry(current_code(text.code), wanted), (), params)
    except (LookupError, ValueError, TypeError, AttributeError):
        return text  # A stored message may be older than the catalogue.


def _shown_parameter(value: Any, wanted: Language) -> Any:
    if isinstance(value, list | tuple):
        return [_shown_parameter(item, wanted) for item in value]
    return shown(value, wanted) if isinstance(value, str) else value


def language() -> Language:
    """Returns the language that `speaking` set, or else that of WORKBENCH_LANGUAGE."""
    if spoken := _SPOKEN.get():
        return spoken
    configured = os.environ.get("WORKBENCH_LANGUAGE", "").lower()
    return "zh" if configured.startswith("zh") else "en"


@contextmanager
def speaking(wanted: Language) -> Iterator[None]:
    """Sets the language in which `shown` words messages, for the length of the block."""
    token = _SPOKEN.set(wanted)
    try:
        yield
    finally:
        _SPOKEN.reset(token)
