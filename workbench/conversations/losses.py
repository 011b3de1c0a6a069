"""This module words what a run's prompt lost, as a phrase for a conversation's verdict."""

from typing import NamedTuple

from workbench.conversations.transcript import messages_sent, read_messages
from workbench.diagnosis.faults import all_codes
from workbench.messages import say
from workbench.types.prompt_fit import PromptFit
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
        return Loss(say("conversations.lost.some"), [])
    roles = [message.role for message in read_messages(messages_sent(run))]
    partly = [] if fit.cut_inside is None else [(fit.cut_inside, fit.cut_inside + 1)]
    return Loss(_phrase(fit, roles), sorted([*fit.lost, *partly]), not fit.exact)


def _phrase(fit: PromptFit, roles: list[str]) -> str:
    first_request = roles.index("user") if "user" in roles else None
    phrases = []
    if fit.lost_tools:
        phrases.append(say("conversations.lost.tools"))
    if fit.lost:
        phrases.append(_whole_messages(fit.lost_indexes, roles, first_request))
    if fit.cut_inside is not None:
        code = "part_of_first_request" if fit.cut_inside == first_request else "part_of_message"
        phrases.append(say(f"conversations.lost.{code}", number=fit.cut_inside + 1))
    phrase = phrases.pop()
    for earlier in reversed(phrases):
        phrase = say("conversations.lost.both", one=earlier, other=phrase)
    return phrase


def _whole_messages(lost: list[int], roles: list[str], first_request: int | None) -> str:
    if lost == [first_request]:
        return say("conversations.lost.first_request")
    gone = set(lost)
    # Servers keep the system prompt, so the messages after it count as the first.
    are_the_first = all(place in gone or role == "system" for place, role in enumerate(roles[: lost[-1]]))
    messages = say("conversations.lost.first" if are_the_first else "conversations.lost.others", count=len(lost))
    return say("conversations.lost.among_them", messages=messages) if first_request in gone else messages
