"""This module works on patterns: the fixed text of a format, with slots such as `{name}` for what varies."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from workbench.types.prefix import shared_length

SLOT = re.compile(r"\{(name|id|index|key|type)\}")
# Other patterns embed `MARKER.pattern`, so it turns on verbose mode for itself alone.
MARKER = re.compile(
    r"""(?x:
        <{2,3} [^<>\s]{1,40} >{2,3}                          # <<call>>
      | \[\[ [^\[\]\s"']{2,40} \]\]                          # [[call]]
      | < [^<>\s] [^<>\n]{0,100} >                           # <tool_call>, <|end|>
      | \[ [/|]? [A-Za-z] [\w |:.-]{1,40} \]                 # [TOOL_CALLS], [/THINK]
      | [⟦【〔«◁〈《⟨] [^\s⟧】〕»▷〉》⟩]{1,40} [⟧】〕»▷〉》⟩]    # ◁think▷
      | [@#$%~§]{3} /? \w{2,40}+ [@#$%~§]{3}                 # @@@call@@@
      | [@#$%~§]{2} /? \w{2,40}+ (?:[@#$%~§]{2})?            # @@call, %%call%%
    )"""
)
_ATOM = re.compile(rf"{MARKER.pattern}|{SLOT.pattern}|\w+|\s|.", re.DOTALL)
# This matches punctuation, and the words that tell an opening marker from a closing one, such as "begin" and "end".
# With those removed, both `<|call_begin|>` and `<|call_end|>` leave the name `call`.
_NOT_THE_NAME = re.compile(r"(?i)/|begin|start|end|open|close|prefix|suffix|[\W_]")


class Markers(NamedTuple):
    """The text before something and the text after it."""

    opener: str = ""
    closer: str = ""

    def around(self, text: str) -> str:
        return self.opener + text + self.closer

    def stripped(self) -> "Markers":
        return Markers(self.opener.strip(), self.closer.strip())

    def filled(self, **slots: str) -> "Markers":
        return Markers(filled(self.opener, **slots), filled(self.closer, **slots))


NO_MARKERS = Markers()


def filled(pattern: str, **slots: str) -> str:
    """Returns the pattern with the given slots filled in. Other slots stay as they are."""
    return SLOT.sub(lambda slot: slots.get(slot[1], slot[0]), pattern)


def atoms(pattern: str) -> list[str]:
    """Returns the pattern in parts that are never split: markers, slots, words and single characters."""
    return [atom[0] for atom in _ATOM.finditer(pattern)]


def markers_in(pattern: str) -> list[str]:
    return MARKER.findall(pattern)


def is_marker(text: str) -> bool:
    return bool(MARKER.fullmatch(text)) and not SLOT.search(text)


def are_partners(opener: str, closer: str) -> bool:
    """Whether two markers are named alike, as `<|call_begin|>` and `<|call_end|>` are."""
    opener_name = _NOT_THE_NAME.sub("", opener).lower()
    closer_name = _NOT_THE_NAME.sub("", closer).lower()
    return opener != closer and SequenceMatcher(None, opener_name, closer_name).ratio() > 0.8


def shared_start(one: str, other: str) -> str:
    """Returns the whole atoms that both texts start with."""
    return _shared(atoms(one), atoms(other))


def shared_end(one: str, other: str) -> str:
    """Returns the whole atoms that both texts end with."""
    one_backwards = list(reversed(atoms(one)))
    other_backwards = list(reversed(atoms(other)))
    # The shared atoms come out in reverse order, so only their length is used.
    shared_chars = len(_shared(one_backwards, other_backwards))
    start = len(one) - shared_chars
    return one[start:]


def _shared(one: Sequence[str], other: Sequence[str]) -> str:
    return "".join(one[: shared_length(one, other)])
