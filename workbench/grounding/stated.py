"""A `Statement` says whether the user's own words hold the value of an argument.

`values` gives a value the benefit of the doubt, because it only marks. This is for adding one, so it does the opposite.
"""

import re
from typing import Any

from workbench.grounding.parameters import word_set
from workbench.grounding.refusals import wishes_in
from workbench.grounding.sources import Sources, folded

_WORD_OF_A_NAME = re.compile("[A-Z]?[a-z]+")
_LARGEST = 10**15
_FILLERS = word_set("is has use with include show get return enable allow only as in by to of for")
"""In a name such as `include_tax`, these do not say what the argument is about."""


class Statement:
    def __init__(self, text: str) -> None:
        self._text = folded(text)

    def gives(self, name: str, value: Any, *, used: str) -> bool:
        """Says whether the text asks for the value, and nowhere turns it down.

        A value that the call so far has `used` is taken to be meant for that.
        """
        if Sources([self._text]).has_other_language:  # A refusal in it would go unread.
            return False
        words = {word.lower() for word in _WORD_OF_A_NAME.findall(name)} - _FILLERS
        wishes = wishes_in(self._text, but_for=words)
        wanted = Sources([wishes.wanted])
        refused = Sources([wishes.refused])
        taken = Sources([folded(used)])

        def is_given(item: Any) -> bool:
            if isinstance(item, list):
                return bool(item) and all(map(is_given, item))
            if isinstance(item, bool):
                is_asked_for = item and bool(words) and all(map(wanted.has_word, words))
                return is_asked_for and not any(map(refused.has_word, words))
            if isinstance(item, int | float):
                # The 2 of "we are 2 people" is no number of days, so the text must also say what is counted.
                is_said = any(map(wanted.has_word, words)) and _has_number(wanted, item)
                return is_said and not (_has_number(refused, item) or taken.has_number(item))
            if not isinstance(item, str):
                return False
            text = folded(item).strip()
            return _has_text(wanted, text) and not (_has_text(refused, text) or taken.quotes(text))

        return is_given(value)


def _has_text(said: Sources, text: str) -> bool:
    return any(len(form) > 1 and said.quotes(form) for form in (text, text.removesuffix("s")))


def _has_number(said: Sources, number: float) -> bool:
    # `has_number` also reads 12,000 as a list of 12 and 0.
    if number == 0:
        return said.quotes("0") or said.quotes("zero")
    return abs(number) < _LARGEST and said.has_number(number)
