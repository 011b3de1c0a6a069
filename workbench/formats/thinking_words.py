"""This module knows the word `/think`, with which a system prompt overrules the thinking switch of some templates."""

import re

_THINK = re.compile(r"(?<![\w</])/think(?![\w/])")
"""The word stands alone, so it is neither the closer `</think>` nor a part of a path."""


def asks_to_think(text: str) -> bool:
    return bool(_THINK.search(text))


def without_thinking(text: str) -> str:
    return _THINK.sub("/no_think", text)
