"""This module tells what a JSON value is: a request, a response, or a log entry that holds them."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from workbench.backends.apis import registry
from workbench.backends.apis.values import count, string, table, tables
from workbench.capture.exchange import Exchange
from workbench.types.schemas import Json

_REQUEST_KEYS = ("request", "requestbody", "req", "requestjson", "requestdata", "payload", "kwargs", "params", "input")
_RESPONSE_KEYS = (
    *("response", "responsebody", "res", "resp", "responsejson", "responsedata", "rawresponse"),
    *("chunks", "events", "stream", "sse", "completion", "result", "output"),
)
_BODY_KEYS = ("body", "json", "data", "content", "text", "payload", "chunks", "events")
_STREAM_LINE = re.compile(
    r"""
    ^(?:
        data:[ ]?\{                     # a server-sent event
        | \{"(?:model|id|choices)"      # a line of JSON, as Ollama streams it
    )
    """,
    re.MULTILINE | re.VERBOSE,
)


def is_request(value: Any) -> bool:
    return registry.is_request(table(value))


def is_response(value: Any) -> bool:
    """Whether a value is a whole response, one object of a stream, or an error."""
    return bool(registry.api_of_reply(table(value))) or is_bare_error(table(value))


def is_bare_error(body: Json) -> bool:
    """Whether a body is an error and nothing else, unlike a log entry that has an `error` field."""
    if body.get("object") == "error":
        return True
    error = body.get("error")
    message = table(error).get("message", error)
    other_fields = body.keys() - {"error", "type", "request_id", "user_id", "status"}
    return not other_fields and isinstance(message, str)


def entry_of(entry: Json, form: str) -> Exchange | None:
    """Returns the exchange in an object such as {"request": ..., "response": ...}, by the names that logs use."""
    fields = _plain_names(entry)
    exchange = Exchange(form, started=moment(_first(fields, "timestamp", "time", "ts", "createdat", "starteddatetime")))
    _add_details(exchange, fields, exchange.request_headers)
    candidates = [fields.get(key) for key in (*_REQUEST_KEYS, "body")]
    for candidate in [*candidates, entry]:
        body = _unwrapped(candidate, exchange, exchange.request_headers)
        if is_request(body):
            exchange.request = _without_reply(entry) if body is entry else body
            break
    for key in _RESPONSE_KEYS:
        body = _unwrapped(fields.get(key), exchange, exchange.response_headers)
        if pieces := pieces_of(body, refused=exchange.status >= 300):
            exchange.response = [(0, piece) for piece in pieces]
            break
        if exchange.request and body and isinstance(body, str):
            exchange.text = body
    if exchange.response is None and exchange.request and fields.get("error"):
        exchange.response = [(0, encoded({"error": fields["error"]}))]
    if exchange.response is None and exchange.status >= 300:
        exchange.response = []
    return exchange if exchange.request or exchange.response else None


def pieces_of(body: Any, *, refused: bool = False) -> list[bytes]:
    """Returns a response as its bytes. A log may hold it as an object, as a list of chunks or lines, or as text.

    `refused` means that the HTTP status was 300 or more, and then any body counts as the response.
    """
    if isinstance(body, str):
        if refused or _STREAM_LINE.search(body):
            return string(body).encode().splitlines(keepends=True)
        return []
    if not body:
        return []
    if isinstance(body, list):
        if any(map(is_response, body)):
            return [encoded(chunk) for chunk in tables(body)]
        return pieces_of("\n".join(map(string, body)) + "\n")
    return [encoded(body)] if refused or is_response(body) else []


def encoded(value: Any) -> bytes:
    return json.dumps(value).encode() + b"\n"


def headers_of(value: Any) -> dict[str, str]:
    """Returns the headers that a log holds as an object, as a list of {"name", "value"} objects, or as pairs."""
    pairs: list[Any] = list(table(value).items())
    if isinstance(value, list):
        pairs += [(field.get("name"), field.get("value")) for field in tables(value)]
        pairs += [pair for pair in value if isinstance(pair, list) and len(pair) == 2]
    return {string(name).lower(): string(content) for name, content in pairs}


def moment(value: Any) -> datetime | None:
    """Returns the time that a log gives in ISO form, in seconds or in milliseconds, or None."""
    with suppress(ValueError, TypeError, OverflowError, OSError):
        if isinstance(value, str):
            return datetime.fromisoformat(value).astimezone(UTC)
        # As seconds, 1e11 is past the year 5000, so a larger number must be milliseconds.
        seconds = value / 1000 if value > 1e11 else value
        return datetime.fromtimestamp(seconds, UTC)
    return None


def _unwrapped(value: Any, exchange: Exchange, headers: dict[str, str]) -> Any:
    """Returns the body in a value, which may be spelt as a string or stand beside other details.

    Any address, status and headers that stand beside it are added to `exchange` and `headers`.
    """
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError):
            value = json.loads(value)
    if not isinstance(value, dict) or is_request(value) or is_response(value):
        return value
    fields = _plain_names(value)
    _add_details(exchange, fields, headers)
    return _unwrapped(_first(fields, *_BODY_KEYS), exchange, headers)


def _add_details(exchange: Exchange, fields: Json, headers: dict[str, str]) -> None:
    exchange.url = string(_first(fields, "url", "endpoint", "uri", "path", "baseurl", "apibase")) or exchange.url
    exchange.status = count(_first(fields, "statuscode", "status")) or exchange.status
    headers |= headers_of(_first(fields, "headers", "requestheaders", "extraheaders"))
    if key := string(fields.get("apikey")):
        headers["api-key"] = key


def _without_reply(entry: Json) -> Json:
    """Returns the request of a flat log entry, where the reply stands among the request's own fields."""
    if settings := table(_first(_plain_names(entry), "modelparameters", "optionalparams")):
        return {name: entry[name] for name in ("model", "messages", "prompt") if name in entry} | settings
    replies = {*_RESPONSE_KEYS, "error", "headers", "url", "timestamp"} - {"stream"}
    return {
        name: value for name, value in entry.items() if _plain(name) not in replies and "header" not in _plain(name)
    }


def _plain_names(fields: Json) -> Json:
    return {_plain(name): value for name, value in fields.items()}


def _plain(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())


def _first(fields: Json, *names: str) -> Any:
    """Returns the first of the named fields that has a value."""
    return next((fields[name] for name in names if fields.get(name) is not None), None)
