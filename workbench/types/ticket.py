"""This module defines the parts of a pasted report. Each has one role, which decides what its text is evidence of."""

from typing import Literal, get_args

from pydantic import BaseModel, Field

Role = Literal["reply", "prompt", "code", "log", "error", "wanted", "words"]
"""`wanted` is the result that the reporter expected, and `words` is what they say themselves.

A printed response object is a `log`, in which the facts of the reply have places of their own.
"""
ROLES: tuple[Role, ...] = get_args(Role)


class TicketPart(BaseModel):
    """A part is a stretch of a paste with one role. The parts of a paste are in order, and do not overlap."""

    role: Role
    start: int
    """Code points into the paste, which is not stored."""
    end: int
    guessed: bool = False
    """Neither the paste's structure, nor a label in it, nor the user gave the role. It then proves nothing."""
    by_user: bool = Field(False, exclude_if=lambda given: not given)
    """The user gave the role, as a correction."""
    digest: str = Field("", exclude_if=lambda digest: not digest)
    """A hash of a corrected part's text, by which the correction is never applied to other words."""
