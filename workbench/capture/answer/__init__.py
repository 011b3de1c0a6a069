"""This package answers a ticket in the reporter's terms: the hop at fault, the setting to change, and a reply."""

from workbench.capture.answer.replying import Hop, TicketAnswer, answer_to

__all__ = ["Hop", "TicketAnswer", "answer_to"]
