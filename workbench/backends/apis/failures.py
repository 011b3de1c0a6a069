"""Servers report an error in many shapes. This module reads any of them as one `Failure`."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from workbench.backends.apis.values import count, string, table, tables
from workbench.types.rounds import Failure
from workbench.types.schemas import Json


def is_error(body: Json) -> bool:
    return bool(body.get("error")) or "error" in (body.get("object"), body.get("type"))


def failure_in(body: Any) -> Failure:
    """Reads an `error` object or string, a flat error, FastAPI's `detail`, or plain text."""
    if isinstance(body, str):
        return Failure(message=string(body))
    outer = table(body) or _first_table(body)
    error = table(outer.get("error")) or outer
    # FastAPI's `detail` can be a list of the fields that it refused, each with a `loc` and a `msg`.
    invalid_field = _first_table(error.get("detail"))
    message = _message_in(error, invalid_field) or string(json.dumps(body, ensure_ascii=False))
    provider_message = string(table(error.get("metadata")).get("raw"))  # OpenRouter passes it on here.
    if provider_message:
        message = f"{message}: {provider_message}"
    return Failure(
        message=message,
        status=_status_in(error),
        code=_code_in(error),
        param=_param_in(error, invalid_field),
    )


def _first_table(value: Any) -> Json:
    entries = tables(value)
    return entries[0] if entries else {}


def _message_in(error: Json, invalid_field: Json) -> str:
    for value in (error.get("message"), error.get("error"), error.get("detail"), invalid_field.get("msg")):
        if message := string(value):
            return message
    return ""


def _status_in(error: Json) -> int | None:
    """Returns the HTTP status that the body itself gives, as a number or as a code of three digits."""
    code = error.get("code")
    if re.fullmatch("[0-9]{3}", string(code)):
        code = int(string(code))
    for number in (count(code), count(error.get("status"))):
        if number and 400 <= number < 600:
            return number
    return None


def _code_in(error: Json) -> str:
    """Returns the error's name, such as `context_length_exceeded`. A number is no name."""
    for field in ("code", "type", "status"):
        name = string(error.get(field))
        if name and not name.isdecimal():
            return name
    return ""


def _param_in(error: Json, invalid_field: Json) -> str:
    """Returns the name of the request's field that the error is about."""
    path = invalid_field.get("loc")
    if isinstance(path, list) and path:
        return string(path[-1])
    return string(error.get("param"))


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Returns the seconds to wait, from milliseconds, seconds or a date. Header names are in lower case."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(ValueError):
            seconds = float(headers.get(name, "")) * unit
            if math.isfinite(seconds):
                return max(seconds, 0)
    with suppress(ValueError, OverflowError):
        until = parsedate_to_datetime(headers.get("retry-after", ""))
        if until.tzinfo is None:
            until = until.replace(tzinfo=UTC)
        wait = until - datetime.now(UTC)
        return max(round(wait.total_seconds()), 0)
    return None
