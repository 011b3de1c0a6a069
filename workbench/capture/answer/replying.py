"""This module puts the answer to a ticket together, and ends it with a reply to the reporter."""

from dataclasses import dataclass
from typing import Literal

from workbench.fixes.remedies import remedy
from workbench.messages import Message, say
from workbench.types.record import Run
from workbench.types.schemas import Json

Hop = Literal["model", "server", "gateway", "client", "unknown", "none"]
"""With `unknown` the paste does not tell which hop is at fault, and with `none` it shows no fault."""


@dataclass(frozen=True, kw_only=True)
class TicketAnswer:
    hop: Hop
    where: Message
    """One sentence that names the hop, the tool if it is known, and how sure that is."""
    advice: list[Message]
    """What to change, the best first. It stands in for the remedies of the run's findings, and may be empty."""
    setting: str
    """The first advice's setting alone, ready to copy. It is empty where there is none that could be typed."""
    sources: list[str]
    """The addresses of the pages that the advice rests on."""
    reply: Message
    """The message to the reporter, in several lines."""

    def as_json(self) -> Json:
        """Returns what `import --json` prints under the key `answer`."""
        return dict(vars(self))


def answer_to(run: Run) -> TicketAnswer | None:
    """Returns the answer for a captured run, or None for any other.

    It quotes nothing but the run, so the answer for `to_hand_on(run, with_prompt=False)` holds nothing of the prompt.
    """
    if not run.capture or not run.rounds:
        return None
    advice = list(dict.fromkeys(remedy(finding, run) for finding in run.findings))
    where = say("answer.where.unknown")
    reply = say("common.sentences", sentences=[run.verdict, *advice])
    return TicketAnswer(hop="unknown", where=where, advice=advice, setting="", sources=[], reply=reply)
