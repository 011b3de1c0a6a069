"""This module works out how likely a reply is to begin in each of several ways, from the odds of each next token.

It follows the model's own tokens, and ignores white space, so no join is tokenised as the model would not write it.
Once a reply is sure to be a call, tokens that fit no opening are set aside, as a grammar would do.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field, replace
from threading import Event
from typing import Protocol, runtime_checkable

from pydantic import BaseModel

from workbench.backends.protocol import Progress
from workbench.prompt.turn import Turn

_NEGLIGIBLE = math.log(0.01)
"""A way to begin is not followed if it could add less than this share to what its choices already have."""
_A_RIVAL = math.log(0.25)
"""Another spelling of the same text is followed for itself if it is at least this likely, beside the likeliest."""
_LIKELY = math.log(0.1)
_SPARE_STEPS = 64
_STEPS_FOR_AN_OPENING = 16
_MOST_BLANK_TOKENS = 3


class Opening(BaseModel, frozen=True):
    """An opening is the start of a reply, as far as is needed to tell its choice from the others."""

    choice: str
    text: str
    marker: str
    """The start of `text` that leaves no doubt that the reply is one of the openings."""


class Fork(BaseModel):
    """A fork holds the ways in which a reply may go on after its prefill."""

    openings: list[Opening]
    otherwise: str
    """The choice of a reply that begins in any other way."""
    begun: str = ""
    """The end of the prefill, where that is already a start of the openings."""


class Scores(BaseModel):
    logprobs: dict[str, float]
    """A choice that cannot be made is left out."""
    at_most: list[str] = []
    """These choices have only an upper bound, since a list of likely tokens did not reach them."""


@runtime_checkable
class Scorer(Protocol):
    """A backend with the capability `scores` is one of these."""

    def score(self, turn: Turn, fork: Fork, stop: Event) -> Generator[Progress, None, Scores | None]:
        """Returns the odds of each choice after the turn's prefill, or None if stopped. Raises WorkbenchError."""


@dataclass(frozen=True)
class Candidate:
    piece: bytes
    logprob: float
    id: int = -1


@dataclass(frozen=True)
class NextTokens:
    listed: list[Candidate]
    rest: float = -math.inf
    """The log-probability of all the other tokens together."""
    rest_may_fit: bool = False
    """The list holds only the likeliest tokens, so one that fits an opening may be missing."""


Path = tuple[Candidate, ...]
Source = Callable[[Path, set[bytes]], NextTokens]
"""A source is given the tokens so far, and the squeezed texts that may follow them."""


class Stopped(Exception):
    """A source raises this to end the walk."""


def squeezed(text: bytes) -> bytes:
    return b"".join(text.split())


def log_sum(logprobs: Iterable[float]) -> float:
    values = list(logprobs)
    largest = max(values, default=-math.inf)
    if largest == -math.inf:
        return largest
    return largest + math.log(sum(math.exp(value - largest) for value in values))


@dataclass(frozen=True)
class _Way:
    """This is an opening without its white space."""

    choice: str
    text: bytes
    marker_length: int


@dataclass(frozen=True)
class _Node:
    """A node is a start of the reply, with the ways that still fit it."""

    logprob: float
    path: Path
    written: bytes
    ways: frozenset[_Way]
    is_rival: bool = False
    """Its path has left the likeliest spelling. It may do so only once, or the paths would double at each step."""

    def __lt__(self, other: "_Node") -> bool:
        """The likelier node comes first."""
        return self.logprob > other.logprob

    @property
    def choices(self) -> set[str]:
        return {way.choice for way in self.ways}

    @property
    def is_sure(self) -> bool:
        return any(len(self.written) >= way.marker_length for way in self.ways)


def _fitting(ways: Iterable[_Way], written: bytes) -> frozenset[_Way]:
    agreeing = [way for way in ways if way.text.startswith(written[: len(way.text)])]
    finished = [way for way in agreeing if len(way.text) <= len(written)]
    # A finished opening decides, even if a longer one still fits.
    return frozenset(finished[:1] or agreeing)


def _no_mass() -> defaultdict[str, float]:
    return defaultdict(lambda: -math.inf)


@dataclass
class Walk:
    """A walk visits the starts of a reply, the likeliest first, until each choice has its probability."""

    fork: Fork
    source: Source
    _measured: defaultdict[str, float] = field(default_factory=_no_mass)
    _bounds: defaultdict[str, float] = field(default_factory=_no_mass)
    _missed: defaultdict[str, float] = field(default_factory=_no_mass)
    """The most that tokens which were not listed could have led into each choice's marker."""
    _waiting: list[_Node] = field(default_factory=list)

    def scores(self) -> Scores:
        ways = [
            _Way(opening.choice, squeezed(opening.text.encode()), len(squeezed(opening.marker.encode())))
            for opening in self.fork.openings
        ]
        begun = squeezed(self.fork.begun.encode())
        self._arrive(_Node(0, (), begun, _fitting(ways, begun)))
        steps_left = _SPARE_STEPS + _STEPS_FOR_AN_OPENING * len(ways)
        while self._waiting:
            node = heapq.heappop(self._waiting)
            if not self._matters(node):
                continue
            if steps_left:
                steps_left -= 1
                self._expand(node)
            else:
                self._bound(node.choices, node.logprob)
        return self._result()

    def _result(self) -> Scores:
        found = log_sum(self._measured[choice] for choice in self._missed)
        for choice, missed in self._missed.items():
            if missed > found + _LIKELY or self._total([choice]) == -math.inf:
                self._bound([choice], missed)
        logprobs = dict(self._measured)
        doubtful = [name for name, bound in self._bounds.items() if bound > self._measured[name] + _NEGLIGIBLE]
        for name in doubtful:
            logprobs[name] = min(0, self._total([name]))
        possible = {name: logprob for name, logprob in logprobs.items() if logprob > -math.inf}
        return Scores(logprobs=possible, at_most=doubtful)

    def _total(self, choices: Iterable[str]) -> float:
        return log_sum(mass[choice] for choice in choices for mass in (self._measured, self._bounds))

    def _matters(self, node: _Node) -> bool:
        if any(self._total([choice]) == -math.inf for choice in node.choices):
            return True
        least = self._total(node.choices)
        if not node.is_sure:
            least = min(least, self._total([self.fork.otherwise]))
        return node.logprob > least + _NEGLIGIBLE

    def _add(self, choice: str, logprob: float) -> None:
        self._measured[choice] = log_sum([self._measured[choice], logprob])

    def _bound(self, choices: Iterable[str], logprob: float) -> None:
        for choice in choices:
            self._bounds[choice] = log_sum([self._bounds[choice], logprob])

    def _arrive(self, node: _Node) -> None:
        if not node.ways:
            self._add(self.fork.otherwise, node.logprob)
        elif node.is_sure and len(node.choices) == 1:
            self._add(node.choices.pop(), node.logprob)
        else:
            heapq.heappush(self._waiting, node)

    def _expand(self, node: _Node) -> None:
        following = self.source(node.path, {way.text[len(node.written) :] for way in node.ways})
        children = [_child(node, token) for token in following.listed if token.logprob > -math.inf]
        fitting = _merged(child for child in children if child.ways)
        # The rest is a difference of rounded numbers, and can come out too small.
        least_listed = min((token.logprob for token in following.listed), default=0)
        unlisted = max(following.rest, least_listed) if following.rest_may_fit else -math.inf
        if node.is_sure:
            self._share_out(node, fitting, unlisted)
            return
        followed = _worth_following(node, fitting)
        strays = [child.logprob for child in children if not child.ways]
        strays += [child.logprob for child in fitting if child not in followed]
        self._add(self.fork.otherwise, node.logprob + log_sum([*strays, following.rest]))
        for child in followed:
            self._arrive(replace(child, logprob=node.logprob + child.logprob))
        plain = [child.choices for child in followed if child.is_sure or child.logprob > _LIKELY]
        for choice in node.choices.difference(*plain):
            self._missed[choice] = log_sum([self._missed[choice], node.logprob + unlisted])

    def _share_out(self, node: _Node, fitting: list[_Node], unlisted: float) -> None:
        """Gives all of a sure node's probability to the tokens that fit."""
        scale = node.logprob - log_sum(child.logprob for child in fitting) if fitting else node.logprob
        for child in fitting:
            self._arrive(replace(child, logprob=scale + child.logprob))
        if unlisted > -math.inf:
            choices = node.choices.difference(*(child.choices for child in fitting))
            self._bound(choices, scale + unlisted if fitting else scale)


def _worth_following(node: _Node, children: list[_Node]) -> list[_Node]:
    """Returns the ways into a marker that are likely, and for each opening the one with the longest token.

    A model that does not want to call has countless unlikely ways to spell the marker, and no walk could try them all.
    """
    followed = [child for child in children if child.is_sure or child.logprob > _LIKELY]
    advancing = [child for child in children if child.written != node.written]
    for way in node.ways:
        into_it = [child for child in advancing if way in child.ways]
        followed += sorted(into_it, key=lambda child: (len(child.written), child.logprob))[-1:]
    if not node.path:
        # Many models write a line break before a call.
        followed += sorted(child for child in children if child.written == node.written)[:1]
    return list(dict.fromkeys(followed))


def _child(node: _Node, token: Candidate) -> _Node:
    """Returns the node after a token, with that token's own probability."""
    path = (*node.path, token)
    written = node.written + squeezed(token.piece)
    latest = path[-_MOST_BLANK_TOKENS - 1 :]
    is_stuck = len(latest) > _MOST_BLANK_TOKENS and all(step.piece.isspace() for step in latest)
    ways = frozenset[_Way]() if is_stuck or not token.piece else _fitting(node.ways, written)
    return _Node(token.logprob, path, written, ways, node.is_rival)


def _merged(nodes: Iterable[_Node]) -> list[_Node]:
    """Joins the nodes that fit the same ways. The likeliest of each group stands for those that are far behind it."""
    groups: dict[object, list[_Node]] = {}
    for node in nodes:
        future = node.ways if node.is_sure else node.written
        groups.setdefault(future, []).append(node)
    merged = []
    for group in groups.values():
        likeliest, *others = sorted(group)
        least = max(_LIKELY, likeliest.logprob + _A_RIVAL)
        rivals = [replace(node, is_rival=True) for node in others if node.logprob > least and not node.is_rival]
        logprob = log_sum(node.logprob for node in [likeliest, *others[len(rivals) :]])
        merged += [replace(likeliest, logprob=logprob), *rivals]
    return merged
