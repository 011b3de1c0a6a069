"""A `SecondLook` drafts what a choice would lead to, and changes the choice before any of it is streamed.

It holds back a call whose values the model only guesses, and adds an optional argument whose value the user gave.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from workbench.backends.local.child.bias import StepBias
from workbench.backends.local.child.drafts import Drafted, Drafter, Draw
from workbench.backends.local.child.model import Logits
from workbench.backends.local.child.vocabulary import Vocabulary
from workbench.backends.local.child_protocol import Push
from workbench.grounding.parameters import Parameter
from workbench.grounding.stated import Statement
from workbench.messages import say
from workbench.types.schemas import shortened

_LEAST_ODDS_OF_A_VALUE = 0.5
_MOST_WORDS_OF_A_VALUE = 3
_LONGEST_CALL = 4096
"""So many bytes at the reply's end are searched for the values that the call holds already."""
_KEY = re.compile(
    r"""
    [^,{]* [,{] \s*         # the end of the last value, or the opening brace: `", `
    ("[^"\\]+") \s* : \s*   # `"days": `
    """,
    re.VERBOSE,
)
_NO_KEY = re.compile(r'[^,{]*[,{]\s*[^\s"]')
"""It matches where the comma turns out to lead to something else, such as a list's next item: `}, {`."""
_LAST_KEY = re.compile(r"""(\w{1,64})["']?\s?[:=>]\W{0,4}$""")
"""It finds the key with which a text ends, in any notation: `"title": "`, `title='` or `<parameter=title>`."""


Sample = Callable[[Logits], int]


class _Argument(NamedTuple):
    name: str
    value: Any


class SecondLook:
    def __init__(self, vocabulary: Vocabulary, push: Push, bias: StepBias, drafter: Drafter, draw: Draw) -> None:
        """`draw` picks tokens just as the loop will, so that an argument is written as it was checked."""
        self.remarks: list[str] = []
        """A sentence for each choice that was changed."""
        self._vocabulary = vocabulary
        self._push = push
        self._bias = bias
        self._drafter = drafter
        self._draw = draw
        self._statement = Statement(push.user_text)

    def revise(self, token: int, logits: Logits, tokens: list[int], reply: bytearray, sample: Sample) -> int:
        """Returns the token that was drawn, or another in its place. `sample` repeats that draw on other logits."""
        if self._push.per_doubt and token in self._bias.calling:
            return self._hold_back(token, logits, tokens, sample)
        closes = b"}" in self._vocabulary.pieces[token]
        if self._push.to_arguments and closes and self._bias.is_call(reply):
            return self._add_argument(token, logits, tokens, reply)
        return token

    def _hold_back(self, token: int, logits: Logits, tokens: list[int], sample: Sample) -> int:
        call = list(_first_call(self._drafter.draft(tokens, token), self._push.closer.encode()))
        odds = _least_odds(call)
        lead = self._bias.lead + self._push.amount
        penalty = self._push.per_doubt * (1 - odds)
        self._bias.weaken(penalty)
        logits[self._bias.calling] -= penalty
        drawn = sample(logits)
        if drawn in self._bias.calling:
            return token
        written = " ".join(_spelt(call).split())
        self.remarks.append(say("local.call_held_back", call=written, odds=odds, penalty=penalty, lead=lead))
        return drawn

    def _add_argument(self, token: int, logits: Logits, tokens: list[int], reply: bytearray) -> int:
        rival = max(self._going_on(token), key=lambda other: logits[other], default=None)
        if rival is None:
            return token
        behind = float(logits[token] - logits[rival])
        if behind >= self._push.to_arguments:
            return token
        argument = _sure_argument(self._drafter.draft(tokens, rival, self._draw))
        call = reply[-_LONGEST_CALL:].rpartition(self._push.toward.encode())[2].decode(errors="replace")
        if not argument or not self._statement.gives(argument.name, argument.value, used=call):
            return token
        value = shortened(json.dumps(argument.value, ensure_ascii=False))
        self.remarks.append(say("local.argument_added", name=argument.name, value=value, behind=behind))
        return rival

    def _going_on(self, token: int) -> Iterator[int]:
        """Yields the tokens that start as this one does, but lead to a key where it closes: `",` for `"}}`."""
        piece = self._vocabulary.pieces[token]
        for brace in re.finditer(b"}", piece):
            before = piece[: brace.start()]
            wanted = before + (b'"' if before.endswith(b"{") else b",")
            agreeing = self._vocabulary.agreeing_with(wanted)
            yield from (other for other in agreeing if self._vocabulary.pieces[other] == wanted)


def _spelt(draft: Iterable[Drafted]) -> str:
    return b"".join(step.chosen + step.forced for step in draft).decode(errors="replace")


def _first_call(draft: Iterator[Drafted], closer: bytes) -> Iterator[Drafted]:
    """Yields the draft as far as the call's closing marker, or all of it in a format that has none."""
    written = b""
    for step in draft:
        yield step
        written += step.chosen + step.forced
        if closer and closer in written:
            return


def _least_odds(call: list[Drafted]) -> float:
    """Returns the odds of the least likely token of a call, outside any text that the model composes."""
    least = 1.0
    start = 0
    for end, step in enumerate(call, 1):
        # Something is forced between any two values, such as a part of the next key.
        if step.forced or end == len(call):
            stretch = call[start:end]
            if not _is_composed(_spelt(call[:start]), stretch):
                least = min(least, *(part.probability for part in stretch))
            start = end
    return least


def _is_composed(before: str, stretch: list[Drafted]) -> bool:
    """There are many right ways to word a title, a message or a query, so low odds there show no guess."""
    words = b"".join(step.chosen for step in stretch).split()
    last_key = _LAST_KEY.search(before)
    return len(words) > _MOST_WORDS_OF_A_VALUE or bool(last_key and Parameter(last_key[1], {}, {}).is_composed)


def _sure_argument(draft: Iterator[Drafted]) -> _Argument | None:
    """Returns the JSON member with which the draft starts, unless the model is unsure of its value."""
    steps: list[Drafted] = []
    for step in draft:
        is_in_value = bool(_KEY.match(_spelt(steps)))
        steps.append(step)
        if argument := _whole_argument(_spelt(steps)):
            return argument
        is_unsure = is_in_value and step.probability < _LEAST_ODDS_OF_A_VALUE
        if is_unsure or _NO_KEY.match(_spelt(steps)):
            break
    return None


def _whole_argument(text: str) -> _Argument | None:
    if key := _KEY.match(text):
        with suppress(ValueError):
            value, end = json.JSONDecoder().raw_decode(text, key.end())
            # A number may go on in the next token.
            if text[end:].startswith((",", "}")):
                return _Argument(json.loads(key[1]), value)
    return None
