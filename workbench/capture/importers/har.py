"""This module reads the chat exchanges out of a HAR file, which a browser's network panel saves."""

import base64
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from workbench.backends.apis.values import count, string, table, tables
from workbench.capture.exchange import Exchange
from workbench.capture.importers.bodies import headers_of, is_request, moment
from workbench.messages import say
from workbench.types.schemas import Json

_NOT_CHAT = ("embeddings", "tokenize", "count_tokens", "moderations", "apply-template", "/api/embed")


def is_har(value: Json) -> bool:
    return isinstance(table(value.get("log")).get("entries"), list)


def exchanges_in(har: Json) -> Iterator[Exchange]:
    """Yields the chat exchanges, among all else that the page loaded."""
    for entry in tables(har["log"]["entries"]):
        request = table(entry.get("request"))
        url = string(request.get("url"))
        body = _posted_json(request)
        if not is_request(body) or url.partition("?")[0].endswith(_NOT_CHAT):
            continue
        exchange = Exchange(say("capture.form.har"), url, body, _headers(request))
        exchange.started = moment(entry.get("startedDateTime"))
        _add_response(exchange, entry)
        yield exchange


def _posted_json(request: Json) -> Any:
    text = string(table(request.get("postData")).get("text"))
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return None


def _add_response(exchange: Exchange, entry: Json) -> None:
    response = table(entry.get("response"))
    exchange.status = count(response.get("status")) or 200
    exchange.response_headers = _headers(response)
    fault = string(response.get("_error"))
    if fault:
        exchange.broke = say("capture.note.browser_reports", fault=fault)
    lines = _content(table(response.get("content"))).splitlines(keepends=True)
    if lines:
        _add_timed(exchange, lines, table(entry.get("timings")))
    elif fault or exchange.status >= 300:
        exchange.response = []
    else:
        exchange.notes.append(say("capture.note.har_without_body"))


def _headers(message: Json) -> dict[str, str]:
    cookies = {f"{name}-cookie": value for name, value in headers_of(message.get("cookies")).items()}
    return headers_of(message.get("headers")) | cookies


def _content(content: Json) -> bytes:
    text = string(content.get("text"))
    with suppress(ValueError):
        if content.get("encoding") == "base64":
            # The padding may be missing, and too much of it does no harm.
            return base64.b64decode(text + "==")
    return text.encode()


def _add_timed(exchange: Exchange, lines: list[bytes], timings: Json) -> None:
    """Sets the response. A HAR tells only when a body began and ended, so its lines are spread evenly in between."""
    wait = _seconds(timings.get("wait"))
    receive = _seconds(timings.get("receive"))
    exchange.response = [(wait + receive * number / len(lines), line) for number, line in enumerate(lines, 1)]


def _seconds(milliseconds: Any) -> float:
    is_plausible = isinstance(milliseconds, int | float) and 0 < milliseconds < 1e9
    return milliseconds / 1000 if is_plausible else 0
