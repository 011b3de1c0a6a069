"""This module defines the result of checking a server: what each check found, on what evidence, and what mends it."""

import secrets
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal, Self, get_args

from pydantic import BaseModel, Field, computed_field

from workbench.messages.stored import ModelWithMessages
from workbench.types.measured import MeasuredFact

LONG_PROMPT = 10_000
"""A long prompt has at most this many tokens unless the user allows more. It is past the usual default windows."""

CheckName = Literal["answers", "cap", "stop", "tools", "tool_result", "reasoning", "schema", "window", "prefill"]
CHECK_NAMES: tuple[CheckName, ...] = get_args(CheckName)
State = Literal["passed", "failed", "could_not_test"]


class Conclusion(ModelWithMessages):
    """This is what a check concludes. To pass and to fail both need proof, and all else is `could_not_test`."""

    state: State
    evidence: str
    fix: str = ""
    """What to change, in words."""
    setting: str = ""
    """The flag, variable or lines that `fix` speaks of, ready to copy."""
    remove: list[str] = []
    """The flags to start the server without."""

    @classmethod
    def passed(cls, evidence: str) -> Self:
        return cls(state="passed", evidence=evidence)

    @classmethod
    def failed(cls, evidence: str, fix: str, setting: str = "", remove: Sequence[str] = ()) -> Self:
        return cls(state="failed", evidence=evidence, fix=fix, setting=setting, remove=list(remove))

    @classmethod
    def could_not_test(cls, evidence: str, fix: str = "") -> Self:
        return cls(state="could_not_test", evidence=evidence, fix=fix)


class Check(Conclusion):
    """A check is a conclusion with the name of its question, and the runs that it rests on."""

    name: CheckName
    runs: list[str] = []


class Spending(BaseModel):
    requests: int = 0
    """Requests that generate. Lookups, counts and renderings cost nothing, and are not among them."""
    tokens: int = 0
    """Prompts and replies together."""


def _new_id() -> str:
    return f"check-{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(4)}"


class ServerCheck(ModelWithMessages):
    """A server check holds all the checks that were made of one server and model at one time."""

    format: Literal[1] = 1
    id: str = Field(default_factory=_new_id)
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    base_url: str
    model: str
    server: str = "generic"
    """The name of the server's profile."""
    verdict: str = ""
    checks: list[Check] = []
    measured: list[MeasuredFact] = []
    planned: Spending = Field(default_factory=Spending)
    """The most that it said it would use."""
    used: Spending = Field(default_factory=Spending)
    interrupted: bool = False
    """It was stopped, or the server ceased to answer, before every check was made."""

    def named(self, state: State) -> list[CheckName]:
        """Returns the names of the checks that are in this state."""
        return [check.name for check in self.checks if check.state == state]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def state(self) -> State:
        """The whole has passed if it ran to its end, no check failed, and at least one passed."""
        if self.named("failed"):
            return "failed"
        return "passed" if self.named("passed") and not self.interrupted else "could_not_test"
