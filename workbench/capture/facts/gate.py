"""This module tells quickly that a pattern cannot match a text, from the words that every match must hold.

A pattern that ignores case is tried at each character, and the vocabulary has over a hundred. A plain search for their
words is many times faster, and rules out nearly all of them.
"""

import re
from collections.abc import Iterable
from functools import cache
from itertools import groupby
from re import _parser  # type: ignore[attr-defined]  # The standard library has no public parser for its patterns.
from typing import Any

_Needs = list["str | list[_Needs]"]
"""A match holds each of these: a word, or whatever one of several alternatives needs."""


class Gate:
    """A gate belongs to one text."""

    def __init__(self, text: str) -> None:
        lower_case = text.lower()
        self._holds = cache(lower_case.__contains__)

    def may_match(self, pattern: re.Pattern[str]) -> bool:
        return self._meets(_needs_of(pattern))

    def _meets(self, needs: _Needs) -> bool:
        return all(self._holds(need) if isinstance(need, str) else any(map(self._meets, need)) for need in needs)


@cache
def _needs_of(pattern: re.Pattern[str]) -> _Needs:
    return _needs_in(_parser.parse(pattern.pattern, pattern.flags))


def _needs_in(steps: Iterable[tuple[Any, Any]]) -> _Needs:
    needs: _Needs = []
    for operation, run in groupby(steps, key=lambda step: str(step[0])):
        arguments = [argument for _, argument in run]
        if operation == "LITERAL":
            needs.append("".join(map(chr, arguments)).lower())
        elif operation == "BRANCH":
            needs += [[_needs_in(branch) for branch in branches] for _, branches in arguments]
        elif operation == "SUBPATTERN":
            needs += [need for *_, inner in arguments for need in _needs_in(inner)]
    return needs
