"""This module applies what a user has corrected in a paste, and reads it back from the stored run."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from workbench.capture.exchange import Exchange
from workbench.capture.parts.roles import digest_of
from workbench.messages import say
from workbench.types.errors import InputError
from workbench.types.record import Fact, Run
from workbench.types.ticket import ROLES, Role

Corrections = Mapping[str, Sequence[str] | None]
"""These give, by kind of fact, the values that the user typed in place of those read from the paste.

An empty list sets the paste's facts of that kind aside. None withdraws an earlier correction.
"""
RoleCorrections = Mapping[tuple[int, int], Role | None]
"""These give the role that the user chose for a span of the paste, which may be a part or any selection.

A span replaces the earlier corrections that it overlaps. None only withdraws them.
"""


def roles_of(run: Run | None) -> dict[tuple[int, int], Role]:
    """Returns the roles that the user has given to spans of a run's paste."""
    parts = run.capture.parts if run and run.capture else []
    return {(part.start, part.end): part.role for part in parts if part.by_user}


def standing_roles(paste: str, known: Run | None, roles: RoleCorrections) -> dict[tuple[int, int], Role]:
    """Returns the user's roles after these corrections. Raises InputError for a span that is not in the paste.

    The same report may have come with other words around it before, so an earlier role stands only on the same text.
    """
    parts = known.capture.parts if known and known.capture else []
    earlier = [part for part in parts if part.by_user and part.digest == digest_of(paste[part.start : part.end])]
    standing = {(part.start, part.end): part.role for part in earlier}
    for (start, end), role in roles.items():
        if not 0 <= start < end <= len(paste) or role not in (*ROLES, None):
            raise InputError(say("capture.paste.no_such_part", start=start, end=end))
        standing = {span: kept for span, kept in standing.items() if span[1] <= start or span[0] >= end}
        if role == "reply":  # One reply is judged, so naming it takes back any other.
            standing = {span: kept for span, kept in standing.items() if kept != "reply"}
        if role:
            standing[start, end] = role
    return standing


def corrections_of(run: Run | None) -> dict[str, list[str]]:
    """Returns what the user has typed in place of a paste's facts, or set aside."""
    if run is None or run.capture is None:
        return {}
    corrections: dict[str, list[str]] = {kind: [] for kind in run.capture.set_aside}
    for fact in run.capture.facts:
        if fact.start is None:
            corrections.setdefault(fact.kind, []).append(fact.value)
    return corrections


def corrected(exchange: Exchange, corrections: Mapping[str, Sequence[str]]) -> Exchange:
    """Returns the exchange with the user's facts in place of those of the same kind."""
    replaced = set(corrections)
    if "reply" in corrections:
        replaced |= {"piece", "cut_off", "elision"}
    facts = [fact for fact in exchange.facts if fact.kind not in replaced]
    for kind, values in corrections.items():
        facts += [Fact(kind=kind, value=value) for value in values]
    return replace(exchange, facts=facts)
