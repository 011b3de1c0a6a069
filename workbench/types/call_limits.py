"""This module describes which calls a request allows, besides its list of tools."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CallLimits:
    names: frozenset[str] | None = None
    """These are the tools that `tool_choice` leaves. It is None where that leaves all."""
    required: bool = False
    one_only: bool = False

    @property
    def allows_none(self) -> bool:
        return self.names == frozenset()

    def allows(self, name: str) -> bool:
        return self.names is None or name in self.names


NO_LIMITS = CallLimits()
