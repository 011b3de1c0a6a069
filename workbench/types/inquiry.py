"""This module describes what a search for a run's cause found. That is stored with the run, and shown only there."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from workbench.messages.stored import ModelWithMessages

TrialResult = Literal["removes", "moves", "stays", "untested", "unfinished", "skipped"]
"""This says what a change to the request did to the fault: it `removes` it, or the fault `stays`.

`moves` is a cut that came later with a larger cap. `untested` is a change whose reruns got no answer, and `skipped` one
that had no reruns. `unfinished` is a change that has not had all its reruns, and has not shown the fault so far.
"""


class TrialSummary(ModelWithMessages):
    """A trial is one change to the request, and what came of it."""

    suspect: str
    """`unchanged`, `cap`, `window`, `tool_result`, `stop`, `streaming`, `tool_parser` or `history`."""
    change: str = ""
    result: TrialResult
    detail: str = ""
    run: str | None = None
    """The id of one of its reruns."""

    @property
    def name(self) -> str:
        """The name is the suspect's, or `as_given` for a starting request that the user had changed."""
        return "as_given" if self.suspect == "unchanged" and self.change else self.suspect


class ProvenStop(BaseModel):
    """A stop string is proven when the reply went on without it."""

    text: str
    certain: bool
    """A rerun wrote the run's very text and then this string. Otherwise its words differed."""


class Inquiry(ModelWithMessages):
    """An inquiry is the stored result of one search for a cause, which sends the request again with changes."""

    created: datetime | None = None
    """Earlier releases stored neither when a search began nor where it was sent."""
    url: str = ""
    model: str = ""
    conclusions: list[str] = []
    fix: str = ""
    fixed_run: str | None = None
    """The id of a rerun that shows the fix at work."""
    same_reply: bool = False
    """The user says that the reply is wrong though no finding shows it, so the search looked for that reply again."""
    trials: list[TrialSummary] = []
    stop: ProvenStop | None = None
    outdated: bool = False
    """The run's facts were corrected afterwards, so this no longer speaks for the run."""

    @property
    def names_a_cause(self) -> bool:
        return any(trial.result in ("removes", "moves") for trial in self.trials)
