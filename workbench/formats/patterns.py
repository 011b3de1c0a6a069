"""Patterns: the fixed text of a format, with slots such as `{name}` for what varies."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from workbench.types.prefix import shared_length

SLOT = re.compile(r"\{(name|id|index|key|type)\}")
MARKER = re.compile(
    r"<{2,3}[^<>\s]{1,40}>{2,3}|\[\[[^\[\]\s\"']{2,40}\]\]|<[^<>\s][^<>\n]{0,100}>|\[[/|]?[A-Za-z][\w |:.-]{1,40}\]"
    r"|[⟦【〔«◁〈《⟨][^\s⟧】〕»▷〉》⟩]{1,40}[⟧】〕»▷〉》⟩]"
    r"|[@#$%~§]{3}/?\w{2,40}+[@#$%~§]{3}|[@#$%~§]{2}/?\w{2,40}+(?:[@#$%~§]{2})?"
)
_ATOM = re.compile(rf"{MARKER.pattern}|{SLOT.pattern}|\w+|\s|.", re.DOTALL)
_SIDE = re.compile(r"(?i)/|begin|start|end|open|close|prefix|suffix|[\W_]")


class Markers(NamedTuple):
    """The text before something and the text after it."""

    opener: str = ""
    closer: str = ""

    def around(self, text: str) -> str:
        return self.opener + text + self.closer

    def stripped(self) -> "Markers":
        return Markers(self.opener.strip(), self.closer.strip())


NO_MARKERS = Markers()


def filled(pattern: str, **slots: str) -> str:
    return SLOT.sub(lambda slot: slots.get(slot[1], slot[0]), pattern)


def atoms(pattern: str) -> list[str]:
    """The pattern in parts that are never split: markers, slots, words and single characters."""
    return [atom[0] for atom in _ATOM.finditer(pattern)]


def markers_in(pattern: str) -> list[str]:
    return MARKER.findall(pattern)


def is_marker(text: str) -> bool:
    return bool(MARKER.fullmatch(text)) and not SLOT.search(text)


def are_partners(opener: str, closer: str) -> bool:
    """Whether two markers are named alike, as `<|call_begin|>` and `<|call_end|>` are."""
    first, second = (_SIDE.sub("", marker).lower() for marker in (opener, closer))
    return opener != closer and SequenceMatcher(None, first, second).ratio() > 0.8


def shared_start(one: str, other: str) -> str:
    return _shared(atoms(one), atoms(other))


def shared_end(one: str, other: str) -> str:
    length = len(_shared(atoms(one)[::-1], atoms(other)[::-1]))
    return one[len(one) - length :]


def _shared(one: Sequence[str], other: Sequence[str]) -> str:
    return "".join(one[: shared_length(one, other)])
