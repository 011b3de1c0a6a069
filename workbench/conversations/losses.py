"""This module reads what a run's prompt lost, for a conversation's verdict."""

from typing import NamedTuple

from workbench.diagnosis import prompt_loss
from workbench.diagnosis.faults import all_codes
from workbench.messages import say
from workbench.types.record import Run


class Loss(NamedTuple):
    what: str
    """It is empty if the prompt lost nothing."""
    places: list[tuple[int, int]]
    """The messages that were lost whole or in part, as ranges whose end is left out."""
    is_inferred: bool = False


def loss_in(run: Run) -> Loss:
    if "prompt_dropped" not in all_codes(run):
        return Loss("", [])
    fit = next((round_.prompt_fit for round_ in run.rounds if round_.prompt_fit and round_.prompt_fit.dropped), None)
    if not fit:
        return Loss(say("conversations.verdict.lost_some"), [])
    partly = [] if fit.cut_inside is None else [(fit.cut_inside, fit.cut_inside + 1)]
    return Loss(prompt_loss.loss_in(run) or "", sorted([*fit.lost, *partly]), not fit.exact)
