"""This module reads an age such as `30d`, past which runs are deleted."""

import re
from datetime import timedelta

from workbench.messages import say
from workbench.types.errors import InputError

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_AGE = re.compile(
    r"""
    ( \d{1,8} (?: \.\d{1,8} )? )  # 30 or 1.5
    [ ]?
    ( [smhdw] )                   # Only in lower case, since M might be meant as months.
    """,
    re.ASCII | re.VERBOSE,
)


def parse_age(text: str) -> timedelta:
    """Returns the age in a text such as `90m`, `12h`, `30d` or `2w`. Raises InputError, also for an age of zero."""
    match = _AGE.fullmatch(text.strip())
    age = timedelta(**{_UNITS[match[2]]: float(match[1])}) if match else None
    if not age:
        raise InputError(say("storage.not_an_age", given=text[:40]))
    return age
