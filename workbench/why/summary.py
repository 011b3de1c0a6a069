"""This module puts an explanation into words."""

import math

from workbench.messages import say
from workbench.types.schemas import shortened
from workbench.why.values import SWAYS_FROM, Explanation, Question


def notes(found: Explanation, question: Question) -> list[str]:
    """Returns what a reader must know of the figures."""
    odds = found.odds
    sentences = list(odds.notes)
    if found.chosen == found.expected:
        sentences.append(say("why.note.as_expected", expected=found.expected, rival=found.rival))
    elif found.chosen not in odds.logprobs:
        sentences.append(say("why.note.not_offered", chosen=found.chosen, rival=found.rival))
    if found.chosen in odds.logprobs and found.chosen != odds.likeliest:
        sentences.append(say("why.note.not_likeliest", chosen=found.chosen, likeliest=odds.likeliest))
    if len(question.made) > 1:
        sentences.append(say("why.note.several_calls", names=question.made))
    if not question.made:
        sentences.append(say("why.note.no_choice_seen"))
    return sentences


def beyond_the_prompt(found: Explanation) -> str:
    """Says that the set-up rules out one of the two choices, so that no part can matter. Else it returns ""."""
    for name in (found.expected, found.rival):
        if found.odds.logprobs[name] == -math.inf:
            return say("why.summary.ruled_out", name=name)
    return ""


def summed_up(found: Explanation) -> str:
    """Says which part matters most, or that none does. Only a complete explanation can show that."""
    count = len(found.parts) + len(found.unmeasured)
    if not found.complete:
        code = "why.summary.stopped" if found.stopped else "why.summary.partial"
        return say(code, measured=len(found.parts), count=count)
    if not any(part.sways for part in found.parts):
        return say("why.summary.nothing_sways", count=count, least=SWAYS_FROM)
    lead = found.odds.lead(found.expected, found.rival)
    names = {"expected": found.expected, "rival": found.rival}
    if found.chosen == found.expected:
        part = min(found.parts, key=lambda part: part.effect or 0)
        code = "why.summary.rests_on" if lead + (part.effect or 0) < 0 <= lead else "why.summary.holds"
    else:
        part = max(found.parts, key=lambda part: part.effect or 0)
        if (part.effect or 0) < SWAYS_FROM:
            return say("why.summary.nothing_against", **names)
        code = "why.summary.turns" if lead <= 0 < lead + (part.effect or 0) else "why.summary.helps"
    return say(code, text=shortened(part.text), effect=part.effect, lead=lead, **names)
