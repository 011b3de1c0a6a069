"""This module searches a long text in steps for the scanner.

One search by `re` lets no other thread run, and so would stall every stream.
"""

import re

_STEP_CHARS = 4096


class SteppedSearch:
    """This search finds what `re.search` finds. A step limits where a match may begin, not what it may look at."""

    def __init__(self, pattern: str) -> None:
        self._pattern = re.compile(pattern)
        self._up_to_a_match = re.compile(rf"(?s:.{{0,{_STEP_CHARS}}}?)(?={pattern})")

    def search(self, text: str, position: int) -> re.Match[str] | None:
        for start in range(position, len(text) + 1, _STEP_CHARS):
            if lead := self._up_to_a_match.match(text, start):
                return self._pattern.match(text, lead.end())
        return None
