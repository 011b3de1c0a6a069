"""This module holds one model call as any log tells it, and makes an exchange of it."""

import json
import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from workbench.backends.apis.registry import api_of_reply, is_request, place_in_stream
from workbench.backends.apis.values import table, tables
from workbench.capture.exchange import Exchange, Logged
from workbench.capture.importers.bodies import encoded
from workbench.capture.logs.fields import object_in
from workbench.capture.logs.replies import Choice, choices_in, usage_in
from workbench.capture.logs.requests import chat_request
from workbench.messages import say
from workbench.types.record import Links
from workbench.types.rounds import Usage
from workbench.types.schemas import Json

_STATUS = re.compile(
    r"""
    (?: error\ code: | status[\ _]code[:=]? | API\ Error: | ^ )   # Error code: 429 - {...}
    \ ? (?P<status> [45]\d\d ) \b
    """,
    re.VERBOSE | re.IGNORECASE,
)
_WITHHELD = re.compile(
    r"""
      ^ (?: __REDACTED__ | redacted-by-litellm | \[REDACTED\] | <redacted> ) $    # in place of a whole text
    | litellm_truncated | <truncated\ due\ to\ size                               # where a long one was shortened
    """,
    re.VERBOSE,
)
_TRACEBACK = "Traceback (most recent call last)"


@dataclass
class LoggedCall:
    """A field is empty where the log does not record it."""

    id: str
    parent: str = ""
    """This is the id of the span, or the like, inside which the call was made."""
    trace: str = ""
    conversation: str = ""
    started: datetime | None = None
    ended: datetime | None = None
    url: str = ""
    model: str = ""
    settings: Json = field(default_factory=dict)
    has_all_settings: bool = False
    """The log is known to keep every setting, so tools that it does not list were not offered."""
    input: Any = None
    output: Any = None
    reasons: list[str] = field(default_factory=list)
    """There is one for each choice. A reason inside the output prevails."""
    usage: Usage = field(default_factory=Usage)
    error: str = ""
    error_code: str = ""
    """This is an HTTP status or an error's name."""

    def exchange(self, form: str) -> Exchange:
        """Returns the call as an exchange. `form` is the key of the sentence that names the log."""
        exchange = Exchange(say(form), url=self.url, started=self.started)
        if self.started and self.ended:
            exchange.seconds = max((self.ended - self.started).total_seconds(), 0)
        request = chat_request(self.input, self.settings, self.model)
        has_prompt = any(map(_is_kept, tables(request.get("messages"))))
        if not has_prompt:
            request.pop("messages", None)
        choices = choices_in(self.output)
        has_reply = bool(choices) and all(self._shows(choice.message, has_prompt=has_prompt) for choice in choices)
        bodies = [self._completion(choices, has_reply=has_reply)]
        if has_reply and (exact := self._in_another_api()):
            request = exact
            bodies = [object_in(self.output)]
        if self.error or self.error_code:
            came_in_part = has_reply and any(_is_kept(choice.message) for choice in choices)
            bodies = [*bodies, self._failure()] if came_in_part else [self._failure()]
            exchange.status = 200 if came_in_part else self._status() or 200
            has_reply = True  # The error is all that came.
        exchange.request = request
        exchange.request_is_partial = not self.has_all_settings and "model" not in object_in(self.input)
        exchange.response = [(exchange.seconds or 0, encoded(body)) for body in bodies]
        exchange.logged = Logged(self.id, Links(trace=self.trace, conversation=self.conversation), not has_reply)
        return exchange

    def _shows(self, message: Json, *, has_prompt: bool) -> bool:
        """Says whether the log kept the reply. An empty one counts only in a log that is seen to keep content."""
        arguments = [call["function"]["arguments"] for call in message.get("tool_calls", [])]
        if any(text is None or _WITHHELD.search(text) for text in [message["content"] or "", *arguments]):
            return False
        return has_prompt or _is_kept(message)

    def _in_another_api(self) -> Json | None:
        """Returns the request, if the log kept both bodies as they were sent in an API other than chat completions."""
        request = object_in(self.input)
        body = object_in(self.output)
        is_whole = place_in_stream(body) == "whole" and api_of_reply(body) != "chat"
        has_counts = usage_in(body) != Usage() and "usage_metadata" not in body
        return request if is_whole and has_counts and "model" in request and is_request(request) else None

    def _completion(self, choices: list[Choice], *, has_reply: bool) -> Json:
        listed = []
        reasons = dict(enumerate(self.reasons))
        for index, choice in enumerate(choices or [Choice({})]):
            message = choice.message if has_reply else {"role": "assistant"}
            reason = choice.reason or reasons.get(index)
            listed.append({"index": index, "message": message, "finish_reason": reason})
        counts = self.usage.model_dump(exclude_defaults=True) | usage_in(self.output).model_dump(exclude_defaults=True)
        if cached := counts.pop("cached_tokens", None):
            counts["prompt_tokens_details"] = {"cached_tokens": cached}
        return {"object": "chat.completion", "model": self.model, "choices": listed, "usage": counts}

    def _failure(self) -> Json:
        before, _, traceback = self.error.strip().partition(_TRACEBACK)
        message = before.strip() or traceback.rpartition("\n")[2] or self.error_code
        return {"error": {"message": message, "code": self.error_code or None, "status": self._status()}}

    def _status(self) -> int | None:
        found = _STATUS.search(self.error_code) or _STATUS.search(self.error)
        return int(found["status"]) if found else None


def _is_kept(message: Json) -> bool:
    """Says whether a message holds anything that was said, and not only its role or a mark in place of its text."""
    calls = [table(call.get("function")).get("arguments") for call in tables(message.get("tool_calls"))]
    said = [message.get(name) for name in ("content", "reasoning", "refusal")]
    texts = (value if isinstance(value, str) else json.dumps(value) for value in [*said, *calls] if value)
    return any(not _WITHHELD.fullmatch(text) for text in texts)
