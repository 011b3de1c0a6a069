"""This module tells an error that keeps a server from being checked from one that is evidence of how it is set up."""

import re
from dataclasses import dataclass

from workbench.messages import say
from workbench.types.rounds import Failure, Signals
from workbench.types.schemas import shortened
from workbench.types.vocabulary import UNREACHABLE

_NO_SUCH_MODEL = re.compile(
    r"""(?ix)
    model_not_found | invalid\ model | unknown\ model          # Invalid model name passed in model=x
    | model\b .{0,200}? (not\ found | not\ exist)              # The model `x` does not exist.
    """
)
_BAD_KEY = re.compile(r"(?i)api[ _-]?key")
_BAD_REQUEST = (400, 422, 501)
_UNAVAILABLE = (408, 502, 503, 504, 529)


class CannotTest(Exception):
    """This ends a check as `could_not_test`, from however deep inside it."""

    def __init__(self, evidence: str, fix: str = "") -> None:
        super().__init__(evidence)
        self.evidence = evidence
        self.fix = fix


@dataclass(frozen=True)
class Obstacle:
    """An obstacle keeps a request from showing anything of the server's set-up."""

    evidence: str
    fix: str
    may_pass: bool = False
    """A server that has answered before may well answer the next request."""


def error_text(failure: Failure) -> str:
    """Returns a server's error on one line, with its status."""
    message = shortened(" ".join(failure.message.split()))
    return f"HTTP {failure.status}: {message}" if failure.status else message


def is_refusal(failure: Failure, subject: re.Pattern[str]) -> bool:
    """Says whether an error refuses the request. A server's own breakdown does so only if it names the subject."""
    return failure.status in _BAD_REQUEST or bool(subject.search(failure.message))


def obstacle_in(signals: Signals, *, has_answered: bool, seconds: float) -> Obstacle | None:
    """Returns what kept the server from answering. `seconds` is the time-out that the request had."""
    if signals.timed_out:
        return Obstacle(say("check.obstacle.hangs", seconds=seconds), say("check.obstacle.hangs_fix"), may_pass=True)
    failure = signals.failure
    kind = _kind_of(failure, has_answered=has_answered) if failure else None
    if not failure or not kind:
        return None
    evidence = say(f"check.obstacle.{kind}", error=error_text(failure))
    return Obstacle(evidence, say(f"check.obstacle.{kind}_fix"), may_pass=kind == "unavailable")


def _kind_of(failure: Failure, *, has_answered: bool) -> str | None:
    status = failure.status
    if failure.code == UNREACHABLE:
        return "down"
    if status == 401:
        return "key"
    if status in (402, 429):
        return "rate_limit"
    if status in _UNAVAILABLE:
        return "unavailable"
    # Once the model has answered, any other error is about the request, and so is for the check to judge.
    if has_answered:
        return None
    if _NO_SUCH_MODEL.search(f"{failure.code} {failure.message}"):
        return "model"
    if status == 403 or _BAD_KEY.search(failure.message):
        return "key"
    if status in (301, 302, 307, 308, 404, 405):
        return "address"
    return None
