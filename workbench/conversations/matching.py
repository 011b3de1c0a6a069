"""This module weighs the evidence that one run goes on from another. Of several candidates, the best link wins."""

from enum import IntEnum
from typing import NamedTuple

from workbench.conversations.trail import RECENT_TURNS, Trail

RECENT_SECONDS = 600
"""A retry comes within this time. It is also how far the clocks of two logs may differ."""
_THIN_EVIDENCE_SECONDS = 3600
_TELLING_TURNS = 3
"""So many turns in a row are unlikely to be alike by chance."""
_MOST_TURNS_PUT_FIRST = 2
"""An application that shortens its history may keep the first request before the rest, or put a summary there."""


class Evidence(IntEnum):
    """These are the grounds for a link, the weakest first."""

    NONE = 0
    PREFIX = 1
    """The later request begins with the earlier one, but does not go on with its reply, or does not show that."""
    OVERLAP = 2
    """It holds the earlier reply and the turns just before that, but begins otherwise."""
    ALTERED = 3
    """It goes straight on from the earlier request, with another reply or other ids for the calls."""
    CALL_IDS = 4
    """It begins otherwise, but holds the earlier reply's calls with their ids."""
    EXACT = 5
    NAMED = 6
    """It names the earlier run or its response."""


class Link(NamedTuple):
    """Links compare by their strength."""

    evidence: int = Evidence.NONE
    depth: int = 0
    """How many turns a `PREFIX` has."""
    likeness: int = 0
    shared: int = 0
    """How many of the later request's turns are not new."""

    @property
    def strength(self) -> tuple[int, int, int]:
        return self.evidence, self.depth, self.likeness

    @property
    def is_direct(self) -> bool:
        """No step is missing between the two."""
        return self.evidence > Evidence.PREFIX

    @property
    def is_shortened(self) -> bool:
        return self.evidence in (Evidence.OVERLAP, Evidence.CALL_IDS)


def link_between(earlier: Trail, later: Trail) -> Link | None:
    """Returns how `later` goes on from `earlier`, or None if nothing shows that it does."""
    if earlier.is_alone or later.is_alone or earlier.run == later.run or _differ(earlier.name, later.name):
        return None
    if later.previous_response:
        return Link(Evidence.NAMED) if later.previous_response == earlier.response else None
    if later.is_own and later.parent == earlier.run and later.length > earlier.length:
        return Link(Evidence.NAMED, shared=earlier.length)
    if earlier.is_own != later.is_own or earlier.created > later.created + RECENT_SECONDS:
        return None
    evidence = _evidence(earlier, later)
    if not evidence:
        return None
    likeness = _likeness(earlier, later)
    if evidence == Evidence.PREFIX:
        return Link(evidence, earlier.length, likeness, earlier.length)
    return Link(evidence, 0, likeness, later.echo_at)


def is_retry(earlier: Trail, later: Trail) -> bool:
    """Says whether a run that continues no step asks again what `earlier` asked.

    Two conversations often open alike. So the first try must have failed, or the request must be deep in a tool loop.
    """
    if earlier.is_alone or later.is_alone or earlier.is_own or later.is_own or _differ(earlier.name, later.name):
        return False
    if not later.asked or (earlier.asked, earlier.system) != (later.asked, later.system):
        return False
    is_another_choice = later.parent == earlier.run
    is_soon = abs(later.created - earlier.created) <= RECENT_SECONDS
    has_cause = not earlier.is_usable or later.has_results
    return is_another_choice or (is_soon and has_cause and not _differ(earlier.trace, later.trace))


def _evidence(earlier: Trail, later: Trail) -> Evidence:
    goes_straight_on = _same(earlier.asked, later.follows)
    holds_the_reply = _same(earlier.reply, later.echo)
    ids_differ = _differ(earlier.reply_ids, later.echo_ids)
    if goes_straight_on and holds_the_reply:
        return Evidence.ALTERED if ids_differ else Evidence.EXACT
    if holds_the_reply and _same(earlier.reply_ids, later.echo_ids):
        return Evidence.CALL_IDS
    if goes_straight_on and earlier.length >= _TELLING_TURNS:
        return Evidence.ALTERED
    if holds_the_reply and not ids_differ and _overlaps(earlier, later):
        return Evidence.OVERLAP
    begins_alike = goes_straight_on or _begins_with(later, earlier)
    if begins_alike and (earlier.length >= _TELLING_TURNS or _is_same_setting(earlier, later)):
        return Evidence.PREFIX
    return Evidence.NONE


def _begins_with(later: Trail, earlier: Trail) -> bool:
    return 0 < earlier.length <= len(later.prefixes) and later.prefixes[earlier.length - 1] == earlier.asked


def _overlaps(earlier: Trail, later: Trail) -> bool:
    """Says whether what stands before the echo in `later` is how the request of `earlier` ended."""
    alike = _turns_alike(earlier, later)
    if alike >= _TELLING_TURNS:
        return True
    put_first = later.echo_at - alike
    if not alike:
        # Only the reply is in common, and many a request opens with a stock greeting.
        return not put_first and _is_same_setting(earlier, later)
    return put_first <= _MOST_TURNS_PUT_FIRST and _is_soon_after(earlier, later)


def _turns_alike(earlier: Trail, later: Trail) -> int:
    alike = 0
    for own, repeated in zip(earlier.recent, later.before_echo, strict=False):
        if own != repeated:
            break
        alike += 1
    return alike


def _is_same_setting(earlier: Trail, later: Trail) -> bool:
    if _same(earlier.name, later.name) or _same(earlier.trace, later.trace):
        return True
    is_another_trace = _differ(earlier.trace, later.trace)
    return earlier.system == later.system and _is_soon_after(earlier, later) and not is_another_trace


def _is_soon_after(earlier: Trail, later: Trail) -> bool:
    return later.created - earlier.created <= _THIN_EVIDENCE_SECONDS


def _likeness(earlier: Trail, later: Trail) -> int:
    """Returns a number that settles a tie. Each sign outweighs all those after it."""
    signs = (
        _same(earlier.name, later.name),
        _same(earlier.trace, later.trace),
        _same(earlier.reply_ids, later.echo_ids),
        earlier.system == later.system,
        earlier.model == later.model,
    )
    likeness = 0
    for sign in signs:
        likeness = 2 * likeness + sign
    return likeness * (RECENT_TURNS + 1) + _turns_alike(earlier, later)


def _same(one: int, other: int) -> bool:
    return bool(one) and one == other


def _differ(one: int, other: int) -> bool:
    return bool(one and other) and one != other
