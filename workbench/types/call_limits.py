"""This module describes which calls a request allows, besides its list of tools."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CallLimits:
    names: frozenset[str] | None = None
    """These are the tools that `tool_choice` leaves. It is None where that leaves all."""
    required: bool = False
    """The reply must hold a call."""
    one_only: bool = False
    """The reply may hold at most one call."""

    @property
    def allows_none(self) -> bool:
        """Whether the request forbids every call, as `tool_choice` "none" does."""
        return self.names == frozenset()

    def allows(self, name: str) -> bool:
        return self.names is None or name in self.names


NO_LIMITS = CallLimits()
