"""This module reads the entries of a language from its TOML files, and fills their slots in."""

import tomllib
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from string import Formatter
from typing import Any, Literal, get_args

Language = Literal["en", "zh"]
LANGUAGES: tuple[Language, ...] = get_args(Language)


def entry(code: str, language: Language) -> str:
    """Returns the wording of a code, with its slots. Raises KeyError for a code that the language lacks."""
    return catalogue(language)[code]


@cache
def catalogue(language: Language) -> dict[str, str]:
    files = (Path(__file__).parent / language).glob("*.toml")
    areas = {file.stem: tomllib.loads(file.read_text(encoding="utf-8")) for file in files}
    return dict(_flattened(areas))


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


class Filler(Formatter):
    """A filler fills an entry's slots by the punctuation of its language."""

    def __init__(self, language: Language) -> None:
        self._language = language

    def format_field(self, value: Any, format_spec: str) -> str:
        if isinstance(value, list | tuple):
            return self._mark(format_spec or "commas").join(map(str, value))
        if "|" in format_spec:
            singular, plural = format_spec.split("|")
            wording = singular if value == 1 else plural
            return wording.replace("#", f"{value:,}")
        if format_spec == "clause":
            return self._clause(value)
        if format_spec == "sentence":
            ending = "" if value.endswith(tuple(".!?…。！？")) else self._mark("full_stop")
            return f"{value[:1].upper()}{value[1:]}{ending}"
        return format(value, format_spec)

    def _clause(self, sentence: str) -> str:
        """Returns a sentence as it stands inside another: on one line, with no full stop and no opening capital."""
        clause = " ".join(sentence.split()).rstrip(".。")
        # "The" and "A" lose their capital, and "JSON" keeps it.
        second_character = clause[1:2]
        starts_with_a_word = second_character.islower() or second_character == " "
        return clause[0].lower() + clause[1:] if starts_with_a_word else clause

    def _mark(self, name: str) -> str:
        return entry(f"punctuation.{name}", self._language)
