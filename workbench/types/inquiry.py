"""What a search for a run's cause found. It is stored with that run, so it can never be shown beside another."""

from typing import Literal

from workbench.messages.stored import Worded

TrialResult = Literal["removes", "moves", "stays", "untested", "skipped"]
"""`moves` is a cut that came later with a larger cap, and `untested` a change whose reruns got no answer."""


class TrialSummary(Worded):
    """One change to the request, and what came of it."""

    suspect: str
    """`unchanged`, `cap`, `window`, `stop`, `streaming`, `tool_parser` or `history`."""
    change: str = ""
    result: TrialResult
    detail: str = ""
    run: str | None = None
    """The id of one of its reruns."""


class Inquiry(Worded):
    conclusions: list[str] = []
    fix: str = ""
    fixed_run: str | None = None
    """The id of a rerun that shows the fix at work."""
    same_reply: bool = False
    """No finding shows the fault: it is the reply itself."""
    trials: list[TrialSummary] = []
