"""A `Statement` says whether the user's own words hold the value of an argument.

`values` gives a value the benefit of the doubt, because it only marks. This is for adding one, so it does the opposite.
"""

import re
from typing import Any

from workbench.grounding.parameters import word_set
from workbench.grounding.sources import Sources, folded

_WORD_OF_A_NAME = re.compile("[A-Z]?[a-z]+")
_LARGEST = 10**15
_FILLERS = word_set("is has use with include show get return enable allow only as in by to of for")
"""In a name such as `include_tax`, these do not say what the argument is about."""


class Statement:
    def __init__(self, text: str) -> None:
        self._said = Sources([folded(text)])

    def gives(self, name: str, value: Any, *, used: str) -> bool:
        """Says whether the text holds the value. One that the call so far has `used` is taken to be meant for that."""
        words = {word.lower() for word in _WORD_OF_A_NAME.findall(name)} - _FILLERS
        if isinstance(value, bool):
            return value and bool(words) and all(map(self._said.has_word, words))
        if isinstance(value, list):
            return bool(value) and all(self.gives(name, item, used=used) for item in value)
        taken = Sources([folded(used)])
        if isinstance(value, int | float):
            # The 2 of "we are 2 people" is no number of days, so the text must also say what is counted.
            is_named = any(map(self._said.has_word, words))
            return is_named and self._has_number(value) and not taken.has_number(value)
        if not isinstance(value, str):
            return False
        text = folded(value).strip()
        forms = (text, text.removesuffix("s"))
        return any(len(form) > 1 and self._said.quotes(form) for form in forms) and not taken.quotes(text)

    def _has_number(self, number: float) -> bool:
        # `has_number` also reads 12,000 as a list of 12 and 0.
        if number == 0:
            return self._said.quotes("0") or self._said.quotes("zero")
        return abs(number) < _LARGEST and self._said.has_number(number)
