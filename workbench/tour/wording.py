"""This module words a recorded message for a room: as the catalogue has it today, and without an engineer's terms."""

from typing import Any

from workbench.messages import Message, say

_PLAIN_CLAUSES = {
    "verdict.cut.at_cap": "tour.verdict.cut",
    "verdict.cut.max_tokens": "tour.verdict.cut",
    "verdict.joined": "tour.verdict.joined",
    "verdict.data": "tour.verdict.data",
}


def reworded(text: str) -> str:
    """Says a message again, with its plain clauses. Any other text, such as a user's caption, stays as it is."""
    if not isinstance(text, Message):
        return text
    params = {name: _reworded_parameter(value) for name, value in text.params.items()}
    try:
        return say(_PLAIN_CLAUSES.get(text.code, text.code), **params)
    except (LookupError, ValueError, TypeError, AttributeError):
        return text  # A stored message may be older than the catalogue.


def _reworded_parameter(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_reworded_parameter(item) for item in value]
    return reworded(value) if isinstance(value, str) else value
