"""The many shapes of an error body, as one Failure."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from workbench.backends.apis.values import count, string, table, tables
from workbench.types.record import Failure
from workbench.types.schemas import Json


def is_error(body: Json) -> bool:
    return bool(body.get("error")) or "error" in (body.get("object"), body.get("type"))


def failure_in(body: Any) -> Failure:
    """Reads an `error` object or string, a flat error, FastAPI's `detail`, or plain text."""
    if isinstance(body, str):
        return Failure(message=string(body))
    outer = table(body) or next(iter(tables(body)), {})
    error = table(outer.get("error")) or outer
    invalid = next(iter(tables(error.get("detail"))), {})
    said = (error.get("message"), error.get("error"), error.get("detail"), invalid.get("msg"))
    message = next(filter(None, map(string, said)), "") or string(json.dumps(body, ensure_ascii=False))
    if upstream := string(table(error.get("metadata")).get("raw")):
        message = f"{message}: {upstream}"
    code = error.get("code")
    place = invalid.get("loc")
    numbers = (int(string(code)) if re.fullmatch("[0-9]{3}", string(code)) else count(code), count(error.get("status")))
    names = (code, error.get("type"), error.get("status"))
    return Failure(
        message=message,
        status=next((number for number in numbers if number and 400 <= number < 600), None),
        code=next((name for name in map(string, names) if name and not name.isdecimal()), ""),
        param=string(place[-1] if isinstance(place, list) and place else error.get("param")),
    )


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds to wait, from milliseconds, seconds or a date. Header names are in lower case."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(ValueError):
            if math.isfinite(seconds := float(headers.get(name, "")) * unit):
                return max(seconds, 0)
    with suppress(ValueError, OverflowError):
        until = parsedate_to_datetime(headers.get("retry-after", ""))
        return max(round((until.replace(tzinfo=until.tzinfo or UTC) - datetime.now(UTC)).total_seconds()), 0)
    return None
