"""An agent sends the same texts at each step. This module lets each be counted and fingerprinted only once."""

from collections.abc import Callable, Hashable
from typing import TypeVar

_Value = TypeVar("_Value", bound=Hashable)
_MOST_REMEMBERED = 50_000


def remembered(compute: Callable[[_Value], int]) -> Callable[[_Value], int]:
    """Caches by the argument's hash. `functools.lru_cache` would keep every long text alive."""
    results: dict[int, int] = {}

    def cached(value: _Value) -> int:
        key = hash(value)
        result = results.get(key)
        if result is None:
            if len(results) >= _MOST_REMEMBERED:
                results.clear()
            result = compute(value)
            results[key] = result
        return result

    return cached
