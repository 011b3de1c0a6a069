"""This package answers a ticket in the reporter's terms: the hop at fault, the setting to change, and a reply.

`signs` reads the tools and clues from a paste, `troubles` names what the run shows, `advising` finds the hop and the
setting for each trouble, and `replying` puts the answer together.
"""

from workbench.capture.answer.advice import Hop
from workbench.capture.answer.replying import TicketAnswer, answer_to

__all__ = ["Hop", "TicketAnswer", "answer_to"]
