"""A browser's HAR file."""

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
    """The chat exchanges, among all else that the page loaded."""
    for entry in tables(har["log"]["entries"]):
        request = table(entry.get("request"))
        response = table(entry.get("response"))
        url = string(request.get("url"))
        body = None
        with suppress(ValueError, RecursionError):
            body = json.loads(string(table(request.get("postData")).get("text")))
        if not is_request(body) or url.partition("?")[0].endswith(_NOT_CHAT):
            continue
        exchange = Exchange(say("capture.form.har"), url, body, _headers(request), count(response.get("status")) or 200)
        exchange.response_headers = _headers(response)
        exchange.started = moment(entry.get("startedDateTime"))
        if fault := string(response.get("_error")):
            exchange.broke = say("capture.note.browser_reports", fault=fault)
        if lines := _content(table(response.get("content"))).splitlines(keepends=True):
            _add_timed(exchange, lines, table(entry.get("timings")))
        elif fault or exchange.status >= 300:
            exchange.response = []
        else:
            exchange.notes.append(say("capture.note.har_without_body"))
        yield exchange


def _headers(message: Json) -> dict[str, str]:
    cookies = {f"{name}-cookie": value for name, value in headers_of(message.get("cookies")).items()}
    return headers_of(message.get("headers")) | cookies


def _content(content: Json) -> bytes:
    text = string(content.get("text"))
    with suppress(ValueError):
        if content.get("encoding") == "base64":
            return base64.b64decode(text + "==")
    return text.encode()


def _add_timed(exchange: Exchange, lines: list[bytes], timings: Json) -> None:
    """A HAR tells when a body began and ended, so its lines are spread evenly in between."""
    wait = _seconds(timings.get("wait"))
    receive = _seconds(timings.get("receive"))
    exchange.response = [(wait + receive * number / len(lines), line) for number, line in enumerate(lines, 1)]


def _seconds(milliseconds: Any) -> float:
    return milliseconds / 1000 if isinstance(milliseconds, int | float) and 0 < milliseconds < 1e9 else 0
