"""Servers send any type in any field. These accessors give an empty value in place of a wrong one."""

from typing import Any

from workbench.types.schemas import Json


def table(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def tables(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def count(value: Any) -> int | None:
    return value if type(value) is int and 0 <= value < 2**53 else None


def string(value: Any) -> str:
    """Storable as UTF-8: JSON can spell half a surrogate pair, which becomes U+FFFD."""
    return value.encode("utf-16", "surrogatepass").decode("utf-16", "replace") if isinstance(value, str) else ""
