"""This module is the fast path of `values`.

It reads a short object or list of flawless JSON with the standard decoder, which is many times as fast as our own.
"""

import json
import math
from typing import Any, NamedTuple

from workbench.types.schemas import Json

MAX_NUMBER_CHARS = 300

_MOST_CHARS = 1024
"""An attempt that fails wastes no more than this. A longer value is read by its members."""


class Decoded(NamedTuple):
    value: Any
    end: int


def decode_flawless(text: str, start: int, most_depth: int) -> Decoded | None:
    """Returns the value at `start`, or None wherever the tolerant reader may have something to mend or refuse."""
    nearby = text[start : start + _MOST_CHARS]
    try:
        value, length = _DECODER.raw_decode(nearby)
    except (ValueError, RecursionError):
        return None
    brackets = nearby.count("{", 0, length) + nearby.count("[", 0, length)
    return Decoded(value, start + length) if brackets <= most_depth else None


def _members(pairs: list[tuple[str, Any]]) -> Json:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("a key is repeated")
    return members


def _integer(written: str) -> int:
    if len(written) > MAX_NUMBER_CHARS:
        raise ValueError("the number is too long")
    return int(written)


def _finite(written: str) -> float:
    number = float(written)
    if len(written) > MAX_NUMBER_CHARS or not math.isfinite(number):
        raise ValueError("the number is too long, or not finite")
    return number


_DECODER = json.JSONDecoder(object_pairs_hook=_members, parse_int=_integer, parse_float=_finite, parse_constant=_finite)
