"""This module names the choices of a run for the page: those on offer, the expected one, and a bar for each."""

from typing import NamedTuple

from workbench.evals.suites.case import Expected
from workbench.messages import say
from workbench.why.odds import choices_of
from workbench.why.values import NO_CALL, TOOL_NAMED_NONE, Odds, Question, choice_name

_BARS_ON_SHOW = 4
"""So many of the likeliest choices are drawn at once, besides the chosen and the expected one. The rest fold away."""


class Bar(NamedTuple):
    label: str
    probability: float
    is_bound: bool
    """The probability is only an upper bound."""
    is_chosen: bool
    is_expected: bool
    is_folded: bool


def choice_label(choice: str) -> str:
    if choice == NO_CALL:
        return say("why_page.no_call")
    return NO_CALL if choice == TOOL_NAMED_NONE else choice


def expected_choice(right_answer: Expected | None, question: Question) -> str:
    """Returns the choice that a case wants, or nothing if it names none. Of several calls, a missed one comes first."""
    if right_answer is None:
        return ""
    if not right_answer.wants_call:
        return NO_CALL
    on_offer = choices_of(question.preset)
    names = [choice_name(call.name) for call in right_answer.calls]
    wanted = [name for name in names if name in on_offer]
    missed = [name for name in wanted if name not in question.made]
    return next(iter(missed + wanted), "")


def bars(odds: Odds, question: Question, expected: str) -> list[Bar]:
    """Returns a bar for each choice, the likeliest first."""
    drawn = []
    for place, (choice, probability) in enumerate(odds.choices.items()):
        is_chosen = choice in question.made
        is_expected = choice == expected
        is_folded = place >= _BARS_ON_SHOW and not is_chosen and not is_expected
        drawn.append(Bar(choice_label(choice), probability, choice in odds.at_most, is_chosen, is_expected, is_folded))
    return drawn
