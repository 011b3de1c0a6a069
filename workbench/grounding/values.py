"""This module decides whether the conversation gives a value of a call, and lists the values that it does not.

A false mark costs more than a missed one, so whatever may have been translated, summed up, worked out or composed
counts as given.
"""

import re
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Any, Literal, NamedTuple

from workbench.grounding.dates import gives_moment, is_relative
from workbench.grounding.parameters import Parameter, word_set
from workbench.grounding.sources import Sources, folded, has_other_script, squeezed
from workbench.types.schemas import Json

MOST_VALUES = 200
"""Only so many values of one call are looked at, since each may cost a search of the whole conversation."""

Origin = Literal["empty", "placeholder", "example", "description", "nowhere"]
"""Where a value seems to come from: `example` is a few-shot block, and `description` the "e.g." of a tool."""

_NO_EXAMPLES = Sources([])
_LONGEST_NUMBER = 10**40
_LONGEST_FACT = 200
_MOST_WORDS_OF_A_FACT = 6
_SHORTEST_SPELLING = 4
_YEARS = range(1990, 2100)
_CODE = re.compile(r"[A-Z]{1,5}|[A-Za-z]{1,3}|[a-z]{2}[-_][A-Za-z]{2,4}")
"""It matches a code that the model knows by heart, such as JPY, AAPL, fr or pt-BR."""
_PROSE_OR_PROGRAM = re.compile(
    r"""
      [\n=;{}*^|] | \w\( | ^import\   # x = 1, print(x) or import os
    | [。！？!?]$                     # the end of a sentence
    | ^[A-Z][a-z]+ (?: \ [a-z]+ ){2}  # the start of one: Running the tests
    """,
    re.VERBOSE,
)
_PLACEHOLDER = re.compile(
    r"""
      < [\w\ -]+ > | \[ [a-z_\ -]+ \] | \{\{? [\w\ ]+ \}\}?             # <email>, [your name] or {city}
    | (?: your | insert | enter ) [_-] [\w-]+ | your\ \w+ (?:\ \w+)?    # your_api_key or Your Name
    | \S* \b example\.(?:com|org|net) \b \S* | /?path/to/\S*
    | j(?:ohn|ane) [\ ._] doe | unknown | n/a | tbd | placeholder | string | x{3,} | \?+ | \.{3}
    | 未知 | 待定 | 张三
    """,
    re.VERBOSE,
)
_FILLERS = word_set("the of and in on at to for a an is http https www com")
_STAND_INS = word_set("all any none auto default current here me self now today latest true false null yes english")
"""These say that no particular value is meant."""


class Invention(NamedTuple):
    """An invention is a value that the conversation does not seem to give."""

    path: tuple[str | int, ...]
    value: Any
    origin: Origin


def invented_values(
    arguments: Json, parameters: Json, conversation: Sources, examples: Sources = _NO_EXAMPLES
) -> Iterator[Invention]:
    """Yields the values of a call that the conversation does not give. `parameters` is the tool's schema."""
    leaves = _leaves(arguments, Parameter("", parameters, parameters))
    for path, value, parameter in islice(leaves, MOST_VALUES):
        if _numbers_its_item(path, value):
            continue
        if origin := _origin(value, parameter, conversation, examples):
            yield Invention(path, value, origin)


def is_given(name: str, value: Any, parameters: Json, conversation: Sources) -> bool:
    """Says whether the conversation gives this argument, or the tool's schema offers it. In doubt, it does."""
    return not any(invented_values({name: value}, parameters, conversation))


def _numbers_its_item(path: tuple[str | int, ...], value: Any) -> bool:
    """Says whether the value is an `id` that only counts the items of a list, as in a list of things to do."""
    return path[-1] == "id" and len(path) > 1 and isinstance(path[-2], int) and str(value) == str(path[-2] + 1)


def _leaves(arguments: Json, root: Parameter) -> Iterator[tuple[tuple[str | int, ...], Any, Parameter]]:
    """Yields each text and number with its path, in the order in which they are written."""
    waiting: list[tuple[tuple[str | int, ...], Any, Parameter]] = [((), arguments, root)]
    while waiting:
        path, value, parameter = waiting.pop()
        if parameter.offers(value):
            continue
        if isinstance(value, dict):
            fields = islice(value.items(), MOST_VALUES)
            waiting += reversed([((*path, name), inner, parameter.field(name)) for name, inner in fields])
        elif isinstance(value, list):
            item = parameter.item()
            waiting += reversed([((*path, index), inner, item) for index, inner in enumerate(value[:MOST_VALUES])])
        elif value is not None and not isinstance(value, bool):
            yield path, value, parameter


def _origin(value: str | float, parameter: Parameter, conversation: Sources, examples: Sources) -> Origin | None:
    """Returns where the value seems to come from, or None if it counts as given."""
    written = str(value).strip()
    if not written:
        return None if parameter.may_be_empty else "empty"
    if not isinstance(value, str) and not abs(value) < _LONGEST_NUMBER:
        return None
    if conversation.quotes(written) or parameter.told.quotes(written):
        return None
    copied_from: Origin | None = None
    if examples.quotes(written):
        copied_from = "example"
    elif parameter.examples.quotes(written):
        copied_from = "description"
    if not isinstance(value, str):
        is_found = _gives_number(conversation, value, parameter)
    elif _PLACEHOLDER.fullmatch(folded(written)) or parameter.is_echoed_by(written):
        is_meant = parameter.is_chosen or (parameter.is_composed and written[0] in "<[{")
        return None if is_meant or conversation.spells(folded(written)) else copied_from or "placeholder"
    else:
        is_found = _gives_text(conversation, written, parameter, is_copied=bool(copied_from))
    return None if is_found else copied_from or "nowhere"


def _gives_number(sources: Sources, number: float, parameter: Parameter) -> bool:
    # "From rest" is 0, and "a ticket" is 1.
    if number in (-1, 0, 1) or parameter.is_a_setting or parameter.told.has_number(number):
        return True
    if sources.has_number(number):
        return True
    # A share may be given in per cent, money in cents, and a height in centimetres.
    if sources.has_number(number * 100) or (number >= 2 and _has_hundredth(sources, number)):
        return True
    if number in range(13, 24) and sources.mentions(("pm", "下午", "晚")):
        return sources.has_number(number - 12)
    is_a_year_or_timestamp = number in _YEARS or ("time" in parameter.name.lower() and number > 10**9)
    if is_a_year_or_timestamp and is_relative(sources):
        return True
    return abs(number) <= 100 and sources.has_other_language


def _has_hundredth(sources: Sources, number: float) -> bool:
    """A whole hundredth counts only beside money: a 5 in the text does not give every 500."""
    is_telling = number % 100 != 0 or sources.mentions(("dollars", "euros", "usd", "eur", "cents", "元", "块"))
    return (is_telling or sources.quotes(f"${number / 100:g}")) and sources.has_number(number / 100)


def _gives_text(sources: Sources, written: str, parameter: Parameter, *, is_copied: bool) -> bool:
    """`is_copied` says that an example holds the very same text, which then cannot pass for a composed one."""
    if len(written) > _LONGEST_FACT:
        return True
    text = folded(written)
    if not squeezed(text) or text in _STAND_INS or _CODE.fullmatch(written):
        return True
    is_prose = len(text.split()) > _MOST_WORDS_OF_A_FACT or _PROSE_OR_PROGRAM.search(written)
    is_composed = parameter.is_composed or bool(is_prose)
    if parameter.is_chosen or (is_composed and not is_copied):
        return True
    is_long_enough = len(squeezed(text)) >= _SHORTEST_SPELLING or not text.isascii()
    if is_long_enough and (sources.spells(text) or parameter.told.spells(text)):
        return True
    if (is_moment_given := gives_moment(sources, text)) is not None:
        return is_moment_given
    return _gives_parts(sources, written, parameter, is_copied=is_copied)


def _gives_parts(sources: Sources, written: str, parameter: Parameter, *, is_copied: bool) -> bool:
    """Judges a text that does not stand whole in the sources, by its numbers or its words."""
    text = folded(written)
    if re.fullmatch(r"-?\d{1,15}(\.\d+)?", text):
        return _gives_number(sources, float(text), parameter)
    if "@" in text:
        return all(sources.mentions([word]) for word in _words_of(text)) and _gives_digits(sources, text)
    if re.search(r"\d", text) and "://" not in text:
        return _gives_digits(sources, text) or (" " in text and is_relative(sources))
    # A plain word in lower case, such as "vegetarian", mostly sums up what was said.
    is_a_name = not written.islower() or parameter.is_a_fact or "://" in text
    return not (is_a_name or is_copied) or _gives_words(sources, text)


def _gives_digits(sources: Sources, text: str) -> bool:
    """Says whether the longest number in a text such as "PX-4471" or "+1 555 0100" is given."""
    numbers = re.findall(r"\d+(?:\.\d+)?", text)
    if not numbers:
        return True
    longest = max(numbers, key=len)
    # A phone number may have gained its country's code, and lost its spaces.
    is_spelt = len(longest) >= _SHORTEST_SPELLING and sources.spells(longest[-9:])
    is_a_version = text.count(".") > 1 and sources.spells(text)
    return is_spelt or is_a_version or float(longest) in (0, 1) or sources.has_number(float(longest))


def _gives_words(sources: Sources, text: str) -> bool:
    """One word is enough, since models complete a name: "Paris" becomes "Paris, France"."""
    if sources.has_other_language:
        return True
    if has_other_script(text):
        pairs = ["".join(pair) for pair in pairwise(squeezed(text))]
        is_translated = not sources.has_other_script
        return is_translated or not pairs or any(map(sources.spells, pairs))
    words = _words_of(text)
    if sources.has_other_script or not words or any(map(sources.has_word, words)):
        return True
    # "NYC" or "the USA" may be spelt out.
    initials = "".join(word[0] for word in words)
    abbreviations = [initials[:length] for length in (2, 3, 4)] + [initials[:2] + "c", initials[:2] + "a"]
    return len(words) > 1 and sources.mentions(set(abbreviations) - _FILLERS)


def _words_of(text: str) -> list[str]:
    return [word for word in re.findall("[a-z]+", text) if word not in _FILLERS]
