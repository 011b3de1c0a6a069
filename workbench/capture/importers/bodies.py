"""What a JSON value is: a request, a response, or a log entry that holds them."""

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


def is_request(value: Any) -> bool:
    return registry.is_request(table(value))


def is_response(value: Any) -> bool:
    """A whole body, one object of a stream, or an error."""
    return bool(registry.api_of_reply(table(value))) or is_bare_error(table(value))


def is_bare_error(body: Json) -> bool:
    """An error and nothing else, unlike a log entry that has an `error` field."""
    error = body.get("error")
    rest = body.keys() - {"error", "type", "request_id", "user_id", "status"}
    return body.get("object") == "error" or (not rest and isinstance(table(error).get("message", error), str))


def entry_of(entry: Json, form: str) -> Exchange | None:
    """The exchange in an object such as {"request": ..., "response": ...}, under the names that logs use."""
    fields = _plain_names(entry)
    exchange = Exchange(form, started=moment(_first(fields, "timestamp", "time", "ts", "createdat", "starteddatetime")))
    _add_details(exchange, fields, exchange.request_headers)
    for candidate in [*(fields.get(key) for key in _REQUEST_KEYS), fields.get("body"), entry]:
        if is_request(body := _unwrapped(candidate, exchange, exchange.request_headers)):
            exchange.request = body if body is not entry else _without_reply(entry)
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
    """A response as its bytes. A log may hold it as an object, as a list of chunks or lines, or as text."""
    if isinstance(body, str):
        is_stream = re.search(r'^(?:data: ?\{|\{"(?:model|id|choices)")', body, re.MULTILINE)
        return string(body).encode().splitlines(keepends=True) if is_stream or refused else []
    if isinstance(body, list):
        if any(map(is_response, body)):
            return [encoded(chunk) for chunk in tables(body)]
        return pieces_of("\n".join(map(string, body)) + "\n") if body else []
    return [encoded(body)] if is_response(body) or (refused and body) else []


def encoded(value: Any) -> bytes:
    return json.dumps(value).encode() + b"\n"


def headers_of(value: Any) -> dict[str, str]:
    pairs = table(value).items() or [(field.get("name"), field.get("value")) for field in tables(value)]
    listed = (
        [tuple(pair) for pair in value if isinstance(pair, list) and len(pair) == 2] if isinstance(value, list) else []
    )
    return {string(name).lower(): string(content) for name, content in [*pairs, *listed]}


def moment(value: Any) -> datetime | None:
    with suppress(ValueError, TypeError, OverflowError, OSError):
        if isinstance(value, str):
            return datetime.fromisoformat(value).astimezone(UTC)
        return datetime.fromtimestamp(value / 1000 if value > 1e11 else value, UTC)
    return None


def _unwrapped(value: Any, exchange: Exchange, headers: dict[str, str]) -> Any:
    """The body, where it is spelt as a string or stands beside its address, status and headers."""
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
    headers |= {"api-key": key} if (key := string(fields.get("apikey"))) else {}


def _without_reply(entry: Json) -> Json:
    """In a flat log entry, the reply stands among the request's own fields."""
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
    return next((fields[name] for name in names if fields.get(name) is not None), None)
